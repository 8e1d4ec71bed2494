"""The search for the best schedule knowing every job in advance, and for a bound on it."""

import math
from dataclasses import dataclass
from enum import StrEnum

from tightcut.instances.jobs.problem import Objective, Problem
from tightcut.schedules.jobs.solution import (
    Certificate,
    ConflictCuts,
    Prices,
    Schedule,
    Solution,
    StateProof,
)
from tightcut.solvers.clock import Clock
from tightcut.solvers.effort import Effort
from tightcut.solvers.search import Options, Search


class MethodName(StrEnum):
    AUTO = "auto"
    MILP = "milp"


@dataclass(frozen=True)
class ScheduleOptions(Options):
    objective: Objective = Objective.MEAN_WAIT


class ScheduleSearch(Search[Problem, Schedule]):
    """A schedule's cost is its total wait or its makespan, in ticks."""

    options: ScheduleOptions

    def __init__(
        self, problem: Problem, clock: Clock, options: ScheduleOptions, effort: Effort | None = None
    ) -> None:
        super().__init__(problem, clock, options, effort)
        self._certificate = Certificate()

    def cost_of(self, candidate: Schedule) -> int:
        if self.options.objective is Objective.MEAN_WAIT:
            return math.ceil(sum(candidate.waits(self.problem)))
        return math.ceil(max(candidate.ends(self.problem)))

    @property
    def cutoff(self) -> int:
        """The cost to beat. Every method begins with a policy's schedule."""
        assert self.incumbent is not None
        return int(self.incumbent.cost)

    @property
    def certificate(self) -> Certificate:
        return self._certificate

    @property
    def solution(self) -> Solution:
        assert self.best is not None
        objective = self.options.objective
        return Solution(
            self.problem, self.best, self.method, self.certificate, objective, self.stop
        )

    def add_evidence(
        self,
        prices: Prices | None = None,
        proof: StateProof | None = None,
        cuts: ConflictCuts | None = None,
    ) -> None:
        """None is ever replaced: a proof by states is final, and relies on the prices."""
        held = self._certificate
        self._certificate = Certificate(
            held.prices or prices, held.proof or proof, held.cuts or cuts
        )
