"""The search for a partition: its options, the least cut so far, and the strongest proof."""

import math
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

from tightcut.certificates.gnn.verdict import proved_bounds
from tightcut.instances.gnn.graph import packed
from tightcut.instances.gnn.problem import Problem
from tightcut.schedules.gnn.solution import Certificate, Solution
from tightcut.solvers.clock import Clock
from tightcut.solvers.effort import Effort
from tightcut.solvers.gnn.partitioning.weighted import WeightedGraph
from tightcut.solvers.kernel import Indices
from tightcut.solvers.search import Options, Search

# On so few vertices the cut can often be proved least, and a mini-batch takes only latency.
MOST_SMALL_VERTICES = 300


class MethodName(StrEnum):
    AUTO = "auto"
    POLYNOMIAL = "polynomial"
    METIS = "metis"  # Another name for the polynomial method.
    KAHIP = "kahip"
    MTKAHYPAR = "mtkahypar"
    RANDOM = "random"
    MILP = "milp"
    GIVEN = "given"


class Bound(StrEnum):
    AUTO = "auto"
    FLOW = "flow"
    SPECTRAL = "spectral"
    SDP = "sdp"
    TREE = "tree"
    NONE = "none"


class Objective(StrEnum):
    CUT = "cut"
    SHUFFLE = "shuffle"
    TIME = "time"


@dataclass(frozen=True)
class PartitionOptions(Options):
    """`roots` is the number of flows in the bound. `assignment` is for the method "given"."""

    bound: Bound = Bound.AUTO
    roots: int | None = None
    assignment: Any = None
    objective: Objective = Objective.CUT


@dataclass
class _Proof:
    """Checking takes long on a large graph, so it waits until the bound is asked for."""

    problem: Problem
    certificate: Certificate
    flow_bound: float | None = None  # If given, it is believed until the final check.

    @cached_property
    def strength(self) -> tuple[int, bool, bool]:
        """The bound. A tie goes to the proof that is simpler to check: flows, then squares."""
        if self.flow_bound is not None:
            return math.ceil(self.flow_bound * (1 - 1e-9)), True, False
        bounds = proved_bounds(self.problem, self.certificate)
        return max(bounds.values(), default=0), "flow" in bounds, "sdp" in bounds


class PartitionSearch(Search[Problem, Indices]):
    """A candidate is the part of each vertex. If it is balanced, its cost is the cut."""

    options: PartitionOptions

    def __init__(
        self,
        weighted: WeightedGraph,
        clock: Clock,
        options: PartitionOptions,
        effort: Effort | None = None,
    ) -> None:
        super().__init__(weighted.problem, clock, options, effort)
        self.weighted = weighted
        self.estimate: float | None = None  # A bound in floating point, which is not proved.
        self._proof = _Proof(self.problem, Certificate())

    def cost_of(self, candidate: Indices) -> int | None:
        return self.weighted.cut(candidate) if self.weighted.is_balanced(candidate) else None

    @property
    def cut(self) -> int:
        """The incumbent's cut, or 0 if there is none."""
        return 0 if self.incumbent is None else int(self.incumbent.cost)

    @property
    def bound(self) -> int:
        """The best that has been proved."""
        return self._proof.strength[0]

    @property
    def has_gap(self) -> bool:
        return self.bound < self.cut

    @property
    def solution(self) -> Solution:
        parts = None if self.best is None else packed(self.best)
        return Solution(self.problem, parts, self._proof.certificate, self.method, self.stop)

    def restarted_from(self, parts: Indices) -> "PartitionSearch":
        """A new search, for a partition that is preferred on other grounds than its cut."""
        search = PartitionSearch(self.weighted, self.clock, self.options, self.effort)
        search.offer(parts, self.method)
        search.stop = self.stop
        return search

    def offer_proof(self, certificate: Certificate, flow_bound: float | None = None) -> None:
        """Keep the stronger proof only. The other would make the file slower to verify."""
        proof = _Proof(self.problem, certificate, flow_bound)
        if self._proof.certificate == Certificate() or proof.strength >= self._proof.strength:
            self._proof = proof
