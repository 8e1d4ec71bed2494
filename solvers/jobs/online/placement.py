"""Which free GPUs a job gets. Every rule keeps to the shape that `Request` describes."""

from collections.abc import Callable, Sequence
from enum import StrEnum
from functools import partial

from tightcut.instances.jobs.cluster import Cluster, Request
from tightcut.instances.jobs.problem import Problem

# From a job's request, how many GPUs it may take on each node, and each node's free GPUs in order,
# to the GPUs that it gets. It is called only for a job that fits.
Placer = Callable[[Request, list[int], Sequence[list[int]]], Sequence[int]]


class Placement(StrEnum):
    BEST_FIT = "best-fit"
    FIRST_FIT = "first-fit"


def widest(room: list[int], per_node: int) -> int:
    """The largest job that fits: all empty nodes and the roomiest other. Any smaller one fits.

    >>> widest([8, 3, 8, 5], per_node=8)
    21
    """
    counts = {0, *room}  # Few differ, and this is faster than comparing every node's.
    if per_node not in counts:
        return max(counts)
    return room.count(per_node) * per_node + max(counts - {per_node})


def placer(problem: Problem, placement: Placement) -> Placer:
    is_best = placement is Placement.BEST_FIT
    if problem.is_uniform:
        return partial(_fit_uniform, problem.cluster.gpus_per_node, is_best)
    return partial(_fit, problem.cluster, is_best)


def choose_nodes(
    request: Request, room: Sequence[int], sizes: Sequence[int], *, is_best: bool = True
) -> dict[int, int]:
    """How many GPUs of which nodes a request that fits gets.

    Without a spread it fills the largest empty nodes, until one node has room for the rest.

    >>> choose_nodes(Request(11, 0, (0, 1, 2, 3)), [4, 8, 3, 2], sizes=[4, 8, 8, 8])
    {1: 8, 2: 3}
    """
    gpus, spread, hosts, _ = request
    ordered = sorted(hosts, key=room.__getitem__) if is_best else hosts
    if spread:
        each = gpus // spread
        return dict.fromkeys([node for node in ordered if room[node] >= each][:spread], each)
    empty = sorted((node for node in hosts if room[node] == sizes[node]), key=lambda n: -sizes[n])
    taken: dict[int, int] = {}
    for node in empty:
        if sizes[node] >= gpus:
            break
        if any(gpus <= room[other] < sizes[other] for other in hosts):
            break
        taken[node] = sizes[node]
        gpus -= sizes[node]
    return taken | {next(n for n in ordered if room[n] >= gpus and n not in taken): gpus}


def _fit(
    cluster: Cluster, is_best: bool, request: Request, room: list[int], free: Sequence[list[int]]
) -> list[int]:
    taken = choose_nodes(request, room, cluster.sizes, is_best=is_best)
    return [gpu for node, count in taken.items() for gpu in free[node][:count]]


def _fit_uniform(
    per_node: int, is_best: bool, request: Request, room: list[int], free: Sequence[list[int]]
) -> list[int]:
    """The first empty nodes, and for the rest the first node with room or the one with least."""
    whole, rest = divmod(request.gpus, per_node)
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
