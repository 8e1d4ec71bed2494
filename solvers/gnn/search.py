"""One splitting problem on its way to a solution."""

from dataclasses import dataclass, field
from enum import StrEnum

from tightcut.instances.files import FilePath
from tightcut.instances.gnn.graph import packed
from tightcut.instances.gnn.problem import Problem
from tightcut.schedules.gnn.solution import Certificate, Solution
from tightcut.schedules.status import Stop
from tightcut.solvers.backends.modellers import DEFAULT_SOLVER
from tightcut.solvers.clock import Clock
from tightcut.solvers.effort import Effort
from tightcut.solvers.gnn.partitioning.weighted import WeightedGraph
from tightcut.solvers.kernel import Indices


class Method(StrEnum):
    AUTO = "auto"
    POLYNOMIAL = "polynomial"
    METIS = "metis"  # Another name for the polynomial method.
    KAHIP = "kahip"
    RANDOM = "random"
    MILP = "milp"
    GIVEN = "given"


class Bound(StrEnum):
    AUTO = "auto"
    FLOW = "flow"
    SDP = "sdp"
    TREE = "tree"
    NONE = "none"


class Objective(StrEnum):
    CUT = "cut"
    SHUFFLE = "shuffle"


@dataclass
class Job:
    weighted: WeightedGraph
    clock: Clock
    method: Method
    seed: int = 0
    solver: str = DEFAULT_SOLVER
    model_path: FilePath | None = None
    effort: Effort = field(default_factory=Effort)
    parts: Indices | None = None
    certificate: Certificate = field(default_factory=Certificate)
    stop: Stop = Stop.FINISHED

    @property
    def problem(self) -> Problem:
        return self.weighted.problem

    @property
    def solution(self) -> Solution:
        parts = None if self.parts is None else packed(self.parts)
        return Solution(self.problem, parts, self.certificate, self.method, self.stop)

    def offer(self, parts: Indices | None) -> bool:
        """Keep a partition if it is balanced and the best so far, and say whether it was."""
        if parts is None or not self.weighted.is_balanced(parts):
            return False
        if self.parts is not None and self.weighted.cut(parts) >= self.weighted.cut(self.parts):
            return False
        self.parts = parts
        return True

    def search_time(self, usual_seconds: float) -> Clock:
        """For a search that may never end: the user's time limit, or else the usual time."""
        has_limit = self.clock.deadline < float("inf")
        return self.clock if has_limit else self.clock.within(usual_seconds)
