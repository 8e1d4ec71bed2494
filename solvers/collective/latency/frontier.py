"""Schedules that trade throughput for height and for fewer messages."""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction

import numpy as np

from tightcut.instances.collective.problem import Collective, Operation, Problem
from tightcut.schedules.collective.schedule import Schedule
from tightcut.schedules.status import Stop
from tightcut.solvers.collective import methods
from tightcut.solvers.collective.limits.height_proofs import HeightProver
from tightcut.solvers.collective.limits.least_height import lower_height
from tightcut.solvers.collective.limits.mirroring import can_mirror, mirrored
from tightcut.solvers.collective.search import Options, Search
from tightcut.solvers.collective.steps.shortlist import MOST_MESSAGES

# Shares of the time left: for lowering the fastest schedule, and of each height's equal part for
# the schedules with few trees and for the fastest one.
_LOWERING_SHARE, _FEW_TREES_SHARE, _FASTEST_SHARE = 0.3, 1 / 8, 3 / 4
_MOST_HEIGHTS = 6


class Frontier:
    """The search's own schedule, made shallow, and the best that are found at lower heights.

    `by_height` holds a search for each height. `others` are schedules with few trees, which send
    few messages. All are schedules of the search's problem. `is_cut_short` says whether the clock
    ended any of these searches.
    """

    def __init__(self, search: Search, seconds: float) -> None:
        """`seconds` is for all but the search's own schedule."""
        self.by_height: list[Search] = []
        self.others: list[Schedule] = []
        methods.solve(search, shallow=False)
        self._search, self._clock = search, search.clock.within(seconds)
        self.is_cut_short = search.stop is Stop.TIME_LIMIT
        self.is_outsized = search.best is not None and search.best.route_uses > MOST_MESSAGES
        if search.best is None:
            return
        if self.is_outsized:  # Each further schedule would take as long.
            self.by_height = [search]
            return
        lower_height(search, thorough=True, clock=self._clock.share(_LOWERING_SHARE))
        if search.problem.whole_fabric:
            self._descend(search.usage_of(search.best).height)
        self.by_height.append(search)

    @property
    def schedules(self) -> list[Schedule]:
        return [search.best for search in reversed(self.by_height) if search.best] + self.others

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
            self.is_cut_short = True
            return None
        search = Search(
            problem, self._clock, Options(search_seconds=part * self._clock.seconds_left)
        )
        methods.solve(search, shallow=False)
        self.is_cut_short |= search.stop is Stop.TIME_LIMIT
        return search if search.best else None


def _some_heights(least: int, top: int) -> list[int]:
    """All from `least` to below `top`, or a few in geometric steps."""
    if top - least <= _MOST_HEIGHTS:
        return list(range(least, top))
    return sorted({round(height) for height in np.geomspace(least, top - 1, _MOST_HEIGHTS)})
