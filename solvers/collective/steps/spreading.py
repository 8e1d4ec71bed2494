"""Spreading: hops that bring each piece to each rank just once. Run backwards, they sum it."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

from tightcut.schedules.collective.schedule import Route
from tightcut.schedules.collective.steps import StepBuilder


class Hop(NamedTuple):
    step: int
    route: Route
    pieces: int


def cut_shards(shards: Sequence[Fraction], lanes: int = 1) -> tuple[list[Fraction], list[int]]:
    """Each shard in a piece for each lane, and the set of each rank's piece in lane 0."""
    pieces, first = list[Fraction](), []
    for shard in shards:
        first.append(bool(shard) << len(pieces))
        pieces += [shard / lanes] * (lanes if shard else 0)
    return pieces, first


def add_spreading(builder: StepBuilder, hops: Iterable[Hop], first_step: int = 0) -> None:
    for step, route, pieces in hops:
        builder.send(first_step + step, route, pieces)


def add_summing(builder: StepBuilder, hops: Iterable[Hop]) -> None:
    """Add hops that were planned on the reversed fabric, backwards, in the steps before 0."""
    for step, route, pieces in hops:
        builder.send(-1 - step, route[::-1], pieces, adds=True)
