"""Schedules that trade throughput for height and for fewer messages."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction

import numpy as np

from tightcut.certificates.collective.verdict import check_limits
from tightcut.instances.collective.problem import Collective, Operation, Problem
from tightcut.instances.collective.timing import TimeModel
from tightcut.instances.errors import CheckError
from tightcut.schedules.collective.schedule import Schedule
from tightcut.schedules.collective.solution import Solution
from tightcut.solvers.collective import methods
from tightcut.solvers.collective.latency.simulation import Simulator, Timing, fastest_among
from tightcut.solvers.collective.limits.height_proofs import HeightProver
from tightcut.solvers.collective.limits.least_height import bound_height, lower_height
from tightcut.solvers.collective.limits.mirroring import can_mirror, mirrored
from tightcut.solvers.collective.search import Options, Search

SIMULATION = "simulation"

_BUDGET = 2 / 3
# Shares of the time left: for lowering the fastest schedule, and of each height's equal part for
# the schedules with few trees and for the fastest one.
_LOWERING_SHARE, _FEW_TREES_SHARE, _FASTEST_SHARE = 0.3, 1 / 8, 3 / 4
_MOST_HEIGHTS = 6


class Frontier:
    """The search's own schedule, made shallow, and the best that are found at lower heights.

    `by_height` holds a search for each height. `others` are schedules with few trees, which send
    few messages. All are schedules of the search's problem.
    """

    def __init__(self, search: Search) -> None:
        self._search, self._clock = search, search.budget(_BUDGET)
        self.by_height: list[Search] = []
        self.others: list[Schedule] = []
        methods.solve(search, shallow=False)
        if search.best is None:
            return
        lower_height(search, thorough=True, clock=self._clock.share(_LOWERING_SHARE))
        if search.problem.whole_fabric:
            self._descend(search.usage_of(search.best).height)
        self.by_height.append(search)

    @property
    def schedules(self) -> list[Schedule]:
        return [search.best for search in reversed(self.by_height) if search.best] + self.others

    def admit(self, schedules: Iterable[Schedule]) -> None:
        """Take in those of these schedules that the checker accepts for the problem."""
        for schedule in schedules:
            with suppress(CheckError):
                check_limits(self._search.problem, schedule, self._search.usage_of(schedule))
                self.others.append(schedule)

    def _descend(self, top: int) -> None:
        problem = self._search.problem
        heights = _some_heights(HeightProver(problem, None).reach, top)
        for position, height in enumerate([*heights, top]):
            limited = replace(problem, max_height=height)
            part = 1 / (len(heights) - position + 1)
            if not problem.trees_per_root and problem.operations[0].collective.phases:
                self.others += self._with_few_trees(limited, part * _FEW_TREES_SHARE)
            if height < top and (search := self._solved(limited, part * _FASTEST_SHARE)):
                self.by_height.append(search)

    def _with_few_trees(self, problem: Problem, part: float) -> Iterator[Schedule]:
        problem = replace(problem, trees_per_root=1)
        (operation,) = problem.operations
        if (search := self._solved(problem, part)) and search.best:
            yield search.best
        if operation.collective is Collective.ALLREDUCE and can_mirror(problem):
            root = HeightProver(problem, None).centre
            shards = tuple(Fraction(node == root) for node in operation.members)
            alone = Operation(Collective.BROADCAST, operation.members, Fraction(1), shards)
            search = self._solved(replace(problem, operations=(alone,)), part)
            if search and search.best:
                yield mirrored(search.best)

    def _solved(self, problem: Problem, part: float) -> Search | None:
        if not self._clock.seconds_left:
            return None
        search = Search(
            problem, self._clock, Options(search_seconds=part * self._clock.seconds_left)
        )
        methods.solve(search, shallow=False)
        return search if search.best else None


def _some_heights(least: int, top: int) -> list[int]:
    """All from `least` to below `top`, or a few in geometric steps."""
    if top - least <= _MOST_HEIGHTS:
        return list(range(least, top))
    return sorted({round(height) for height in np.geomspace(least, top - 1, _MOST_HEIGHTS)})


def fastest_at_size(
    search: Search, schedules: list[Schedule], size: int, model: TimeModel
) -> tuple[Solution, Timing]:
    """The schedule that is fastest for a message of this size, with the search's bounds."""
    with search.effort.timing("solve"):
        search.clock.report("simulating")
        simulators = [Simulator(search.problem, schedule, model) for schedule in schedules]
        index, timing = fastest_among(simulators, size)
        chosen = search
        if schedules[index] is not search.best:
            chosen = search.related(search.problem)
            chosen.add_bounds_of(search)
            chosen.offer(schedules[index], SIMULATION)
            bound_height(chosen)
        return replace(chosen.solution, chunks=timing.chunks), timing
