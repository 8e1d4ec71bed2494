"""Collectives in which each byte goes from one rank to one other, as all-to-all demands."""

from collections.abc import Sequence
from enum import StrEnum
from fractions import Fraction

Demands = tuple[tuple[Fraction, ...], ...]


class Pattern(StrEnum):
    SEND_RECEIVE = "send-receive"
    GATHER = "gather"
    SCATTER = "scatter"


def chain_demands(count: int) -> Demands:
    """Each member sends a whole message to the next, as the stages of a pipeline do."""
    nothing = (Fraction(0),) * count
    return (*((*nothing[:to], Fraction(1), *nothing[to + 1 :]) for to in range(1, count)), nothing)


def rooted_demands(pattern: Pattern, root: int, shards: Sequence[Fraction]) -> Demands:
    """Each member's shard goes to the root in a gather, and comes from it in a scatter."""
    nothing = (Fraction(0),) * len(shards)
    if pattern is Pattern.SCATTER:
        return tuple(tuple(shards) if i == root else nothing for i in range(len(shards)))
    return tuple((*nothing[:root], shard, *nothing[root + 1 :]) for shard in shards)


def root_and_shards(pattern: Pattern, demands: Demands) -> tuple[int, tuple[Fraction, ...]]:
    """What `rooted_demands` was given.

    >>> root_and_shards(Pattern.GATHER, rooted_demands(Pattern.GATHER, 1, [3, 4]))
    (1, (3, 4))
    """
    rows = demands if pattern is Pattern.SCATTER else zip(*demands, strict=True)
    return next((root, row) for root, row in enumerate(rows) if any(row))
