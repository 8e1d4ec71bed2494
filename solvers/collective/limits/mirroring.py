"""An allreduce whose two halves use the same trees, so that only one needs searching for."""

from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from tightcut.certificates.collective.schedule import check_schedule
from tightcut.instances.collective.problem import Collective, Operation, Phase, Problem
from tightcut.schedules.collective.schedule import Schedule


class Part(NamedTuple):
    """What is searched: a whole problem, or the broadcasting half of an allreduce."""

    problem: Problem
    schedule: Schedule
    is_half: bool = False

    def algbw_for(self, whole: Fraction) -> Fraction:
        """The algbw that this part needs for the whole to have `whole`."""
        return 2 * whole if self.is_half else whole

    def completed(self, schedule: Schedule) -> Schedule:
        return mirrored(schedule) if self.is_half else schedule


def can_mirror(problem: Problem) -> bool:
    """Whether every broadcasting tree serves for reducing as well."""
    copying = problem.branching_switches(Phase.BROADCAST)
    return problem.topology.is_duplex and copying <= problem.branching_switches(Phase.REDUCE)


def mirrored(half: Schedule) -> Schedule:
    reducing = [tree._replace(phase=Phase.REDUCE) for tree in half.trees]
    return Schedule(half.routes, [*reducing, *half.trees])


def broadcasting_half(problem: Problem, schedule: Schedule) -> Part:
    """An allreduce's second phase, as an allgather."""
    (operation,) = problem.operations
    trees = [tree for tree in schedule.trees if tree.phase is Phase.BROADCAST]
    shards = dict.fromkeys(operation.members, Fraction(0))
    for tree in trees:
        shards[tree.root] += tree.share
    gather = Operation(Collective.ALLGATHER, operation.members, Fraction(1), (*shards.values(),))
    return Part(replace(problem, operations=(gather,)), Schedule(schedule.routes, trees), True)


def part_to_search(problem: Problem, schedule: Schedule, algbw: Fraction | None = None) -> Part:
    """The half, if it fits in half of each link; otherwise the whole, whose `algbw` may be known.

    Even mirrored trees may not, since they can load a cable's two directions unequally.
    """
    operation, whole = problem.whole_fabric, Part(problem, schedule)
    if operation and operation.collective is Collective.ALLREDUCE and can_mirror(problem):
        half = broadcasting_half(problem, schedule)
        if _algbw(half) >= half.algbw_for(algbw or _algbw(whole)):
            return half
    return whole


def _algbw(part: Part) -> Fraction:
    return check_schedule(part.problem, part.schedule).algbw(part.problem.topology)
