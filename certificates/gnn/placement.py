"""Checks the time that the shuffles take when the parts are placed on a fabric."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from tightcut.certificates.collective.verdict import check
from tightcut.instances.collective.problem import Group, make_problem
from tightcut.instances.errors import CheckError
from tightcut.schedules.gnn.solution import Placement
from tightcut.schedules.status import Status


class ShuffleTime(NamedTuple):
    """Seconds for the forward shuffles of a mean mini-batch, in the steady-state bandwidth model.

    `status` is optimal if no schedule is faster on these ranks.
    """

    seconds: Fraction
    status: Status


def rank_demands(
    traffic: Sequence[Sequence[int]], ranks: Sequence[int], rank_count: int
) -> list[list[int]]:
    """The traffic between ranks. Ranks without a part can only relay."""
    demands = [[0] * rank_count for _ in range(rank_count)]
    for sender, row in zip(ranks, traffic, strict=True):
        for receiver, rows in zip(ranks, row, strict=True):
            demands[sender][receiver] = rows if sender != receiver else 0
    return demands


def check_placement(placement: Placement, part_count: int) -> ShuffleTime:
    topology, ranks = placement.shuffle.problem.topology, placement.ranks
    if {len(ranks), len(placement.traffic), *map(len, placement.traffic)} != {part_count}:
        raise CheckError(
            "the placement needs a rank, and a row and column of traffic, for each part"
        )
    if len(set(ranks) & set(range(len(topology.ranks)))) != part_count:
        raise CheckError("the placement must give each part a rank of its own")
    demands = rank_demands(placement.traffic, ranks, len(topology.ranks))
    expected = make_problem(topology, [Group("alltoall", demands=demands)], None)
    if placement.shuffle.problem.operations != expected.operations:
        raise CheckError("the shuffle's schedule is not for the traffic between these ranks")
    if placement.shuffle.problem != expected:
        raise CheckError("the shuffle has a limit on its routes, so its bound covers too few")
    verdict = check(placement.shuffle)
    if not verdict.algbw:
        raise CheckError("the shuffle has no schedule")
    message_bytes = Fraction(max(map(sum, demands)) * placement.row_bytes, placement.batches)
    return ShuffleTime(message_bytes / (verdict.algbw * 10**9), verdict.status)
