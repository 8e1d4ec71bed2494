"""The search for the routing of one phase: the least remedy so far, and the strongest proof."""

import math
from dataclasses import dataclass
from enum import StrEnum

from tightcut.formulations.wafer.plan import RoutingPlan
from tightcut.instances.wafer.fallback import extra_traffic
from tightcut.instances.wafer.flows import Flow, Problem
from tightcut.schedules.wafer.solution import Claim, Goal, Refutation
from tightcut.solvers.clock import Clock
from tightcut.solvers.effort import Effort
from tightcut.solvers.search import Options, Search


class MethodName(StrEnum):
    AUTO = "auto"
    POLYNOMIAL = "polynomial"
    SAT = "sat"
    MILP = "milp"


TABU = "tabu"  # A step of `auto`, which a result may name as its method.


@dataclass(frozen=True)
class RoutingOptions(Options):
    """With `wants_minimal` off, a set of clashing flows is returned as it is first found."""

    goal: Goal = Goal.ROUTE
    wants_minimal: bool = True


class PhaseSearch(Search[Problem, RoutingPlan]):
    """A plan's cost is the amount of the goal's remedy that it uses; `enough` is as good as less.

    One placement serves all the phases, so for that goal the search of phase 0 covers them all.
    `hardest_method` is the one that the hardest step has needed, whether to route or to refute.
    """

    options: RoutingOptions

    def __init__(
        self,
        problem: Problem,
        clock: Clock,
        options: RoutingOptions,
        effort: Effort,
        phase: int,
        enough: int = 0,
    ) -> None:
        super().__init__(problem, clock, options, effort)
        self.goal, self.phase, self._enough = options.goal, phase, enough
        self.hardest_method: str = MethodName.POLYNOMIAL
        self._refutation: Refutation | None = None
        self._has_decided = False

    def cost_of(self, candidate: RoutingPlan) -> int:
        plan = candidate.phases[0]
        if self.goal is Goal.ROUNDS:
            return max(1, len({word[0] for word in plan.words}))
        if self.goal is Goal.MIDDLES:
            return 1 + max((middle for word in plan.words for middle in word[1:]), default=0)
        if self.goal is Goal.UNICAST:
            return sum(extra_traffic(self.flows[number]) for number in plan.unicast)
        return len(candidate.moves)

    @property
    def flows(self) -> tuple[Flow, ...]:
        return self.problem.phases[self.phase].flows

    @property
    def claim(self) -> Claim:
        """That no amount of the remedy routes the phase."""
        if self.goal is Goal.PLACEMENT:
            return Claim(0, (), 0)
        return Claim(self.phase, tuple(range(len(self.flows))), self.problem.switch.depth)

    @property
    def method(self) -> str:
        """An exact method that has decided nothing gets no credit for the greedy routing."""
        is_greedy = self.best is not None and not self._has_decided
        return MethodName.POLYNOMIAL if is_greedy else self.hardest_method

    @property
    def refutation(self) -> Refutation | None:
        return self._refutation

    @property
    def open_limits(self) -> range:
        """The amounts of the remedy that would beat the incumbent, and are not refuted."""
        if self.incumbent is None:
            return range(0)
        refuted = self._refutation and self._refutation.claim.limit
        return range(self._enough if refuted is None else refuted + 1, self.incumbent.cost)

    def record(self, decision: RoutingPlan | Refutation | None) -> None:
        """Keep a plan that costs less, or a proof for a higher limit or for fewer flows."""
        self._has_decided |= decision is not None
        if not isinstance(decision, Refutation):
            self.offer(decision)
        elif self._refutation is None or _strength(decision) > _strength(self._refutation):
            self._refutation = decision


def _strength(refutation: Refutation) -> tuple[float, int]:
    claim = refutation.claim
    return math.inf if claim.limit is None else claim.limit, -len(claim.flows)


def question_count(problem: Problem, goal: Goal) -> int:
    """How many searches a problem takes."""
    return len(problem.phases[:1] if goal is Goal.PLACEMENT else problem.phases)
