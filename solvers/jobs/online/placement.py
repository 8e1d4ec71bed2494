"""Which free GPUs a job gets. Every rule keeps to the shape that `Cluster` describes."""

from collections.abc import Callable, Sequence
from enum import StrEnum
from functools import partial

from tightcut.instances.jobs.problem import Cluster

# From a job's size, how many GPUs it may take on each node, and each node's free GPUs in order,
# to the GPUs that it gets. It is called only for a job that fits.
Placer = Callable[[int, list[int], Sequence[list[int]]], Sequence[int]]


class Placement(StrEnum):
    BEST_FIT = "best-fit"
    FIRST_FIT = "first-fit"


def widest(room: list[int], per_node: int) -> int:
    """The largest job that fits: all empty nodes and the roomiest other. Any smaller one fits.

    >>> widest([8, 3, 8, 5], per_node=8)
    21
    """
    most = max(room)
    if most < per_node:
        return most
    return room.count(per_node) * per_node + max(set(room) - {per_node}, default=0)


def placer(cluster: Cluster, placement: Placement) -> Placer:
    return partial(_fit, cluster.gpus_per_node, placement is Placement.BEST_FIT)


def _fit(
    per_node: int, is_best: bool, size: int, room: list[int], free: Sequence[list[int]]
) -> list[int]:
    """The first empty nodes, and for the rest the first node with room or the one with least."""
    whole, rest = divmod(size, per_node)
    gpus: list[int] = []
    if whole:
        room, node = room.copy(), 0
        for _ in range(whole):
            node = room.index(per_node, node)
            room[node] = 0
            gpus += free[node]
    if rest:
        enough = [count for count in set(room) if count >= rest]
        node = room.index(min(enough)) if is_best else min(map(room.index, enough))
        gpus += free[node][:rest]
    return gpus
