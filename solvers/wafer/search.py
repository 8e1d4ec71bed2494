"""One request to the routers, with its options and what it has cost."""

from dataclasses import dataclass, field
from enum import StrEnum

from tightcut.instances.files import FilePath
from tightcut.instances.wafer.flows import Problem
from tightcut.schedules.status import Stop
from tightcut.schedules.wafer.solution import Claim, Goal
from tightcut.solvers.backends.modellers import DEFAULT_SOLVER
from tightcut.solvers.clock import Clock
from tightcut.solvers.effort import Effort

DEFAULT_SECONDS = 30


class Method(StrEnum):
    AUTO = "auto"
    POLYNOMIAL = "polynomial"
    SAT = "sat"
    MILP = "milp"


@dataclass
class Job:
    """`used` is the method that the hardest step has needed.

    With `wants_minimal` off, a set of clashing flows is returned as the search first finds it.
    """

    problem: Problem
    goal: Goal = Goal.ROUTE
    method: Method = Method.AUTO
    clock: Clock = field(default_factory=Clock)
    solver: str = DEFAULT_SOLVER
    model_path: FilePath | None = None
    seed: int = 0
    wants_minimal: bool = True
    effort: Effort = field(default_factory=Effort)
    used: Method = Method.POLYNOMIAL
    stop: Stop = Stop.FINISHED

    def claim(self, phase: int, limit: int | None = None) -> Claim:
        """That all the flows of a phase cannot be routed."""
        numbers = tuple(range(len(self.problem.phases[phase].flows)))
        return Claim(phase, numbers, self.problem.switch.depth, limit)
