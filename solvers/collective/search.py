"""One request to solve a collective, as the methods see it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from fractions import Fraction

from tightcut.certificates.collective.prices import price_bound
from tightcut.certificates.collective.schedule import Usage, check_schedule
from tightcut.certificates.collective.verdict import best_bound
from tightcut.instances.collective.problem import Problem
from tightcut.instances.errors import CheckError
from tightcut.instances.files import FilePath
from tightcut.schedules.collective.schedule import Schedule
from tightcut.schedules.collective.solution import Certificate, Moat, Solution
from tightcut.schedules.status import Stop
from tightcut.solvers.backends.modellers import DEFAULT_SOLVER
from tightcut.solvers.clock import Clock
from tightcut.solvers.effort import Effort

# How long a search that may never close its gap goes on, if the user sets no time limit.
DEFAULT_SEARCH_SECONDS = 30


class Method(StrEnum):
    AUTO = "auto"
    POLYNOMIAL = "polynomial"
    FLOW_LP = "flow-lp"
    CUT_LP = "cut-lp"
    COLUMN_GENERATION = "column-generation"
    MILP = "milp"


@dataclass
class Job:
    """A method records its best schedule and certificate here as it goes.

    So whenever the time runs out, `solution` is what there is to show.
    """

    problem: Problem
    clock: Clock
    solver: str = DEFAULT_SOLVER
    model_path: FilePath | None = None
    effort: Effort = field(default_factory=Effort)
    method: str = ""
    schedule: Schedule | None = None
    certificate: Certificate = field(default_factory=Certificate)
    stop: Stop = Stop.FINISHED
    chunks: int | None = None
    search_seconds: float | None = None
    _walked: tuple[Schedule, Usage] | None = None

    @property
    def solution(self) -> Solution:
        return Solution(
            self.problem, self.schedule, self.certificate, self.method, self.stop, self.chunks
        )

    def search_monitor(self, seconds: float = DEFAULT_SEARCH_SECONDS) -> Clock:
        if self.search_seconds is not None:
            return self.clock.within(self.search_seconds)
        is_unlimited = math.isinf(self.clock.deadline)
        return self.clock.within(seconds) if is_unlimited else self.clock

    def algbw_of(self, schedule: Schedule | None) -> Fraction:
        if schedule is None:
            return Fraction(0)
        return self.usage_of(schedule).algbw(self.problem.topology)

    def usage_of(self, schedule: Schedule) -> Usage:
        """The last one is remembered, since large schedules take long to walk."""
        if self._walked is None or self._walked[0] is not schedule:
            self._walked = schedule, check_schedule(self.problem, schedule)
        return self._walked[1]

    def offer(self, schedule: Schedule) -> bool:
        """Keep the schedule if it is the best so far, and say whether it is."""
        if self.schedule is not None and self.algbw_of(schedule) <= self.algbw_of(self.schedule):
            return False
        self.schedule = schedule
        return True

    def add_prices(self, prices: Mapping[int, Fraction] | None, moats: Sequence[Moat] = ()) -> None:
        """Keep the prices if they prove the least bound yet. A changed model's may prove none."""
        if not prices:
            return
        try:
            bound = price_bound(self.problem, prices, moats)
        except CheckError:
            return
        known = self.certificate
        if known.prices is None or bound < price_bound(self.problem, known.prices, known.moats):
            self.certificate = replace(known, prices=prices, moats=moats)

    @property
    def has_gap(self) -> bool:
        bound = best_bound(self.problem, self.certificate)
        return bound is None or self.algbw_of(self.schedule) < bound.value
