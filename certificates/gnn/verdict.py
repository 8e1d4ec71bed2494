"""The checker's judgement of a partition. Every figure is worked out here, from the problem."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import chain, compress
from operator import ne

from tightcut.certificates.claims import check_claims
from tightcut.certificates.gnn.flow import flow_bound
from tightcut.certificates.gnn.placement import ShuffleTime, check_placement
from tightcut.certificates.gnn.programs import (
    obstacle_to_balance,
    packing_program,
    splitting_program,
)
from tightcut.certificates.gnn.spectral import spectral_bound
from tightcut.certificates.gnn.squares import squares_bound
from tightcut.certificates.proof_tree import proved_bound
from tightcut.instances.errors import CheckError
from tightcut.instances.gnn.problem import Problem, Weights
from tightcut.schedules.gnn.solution import Certificate, Solution
from tightcut.schedules.status import Status


@dataclass(frozen=True)
class Verdict:
    """`bounds` has the bound that each kind of proof shows. `obstacle` explains infeasibility."""

    status: Status
    cut: int | None = None
    loads: tuple[int, ...] = ()
    bounds: Mapping[str, int] = field(default_factory=dict)
    obstacle: str | None = None
    shuffle: ShuffleTime | None = None

    @property
    def bound(self) -> int | None:
        return None if self.obstacle else max([0, *self.bounds.values()])

    @property
    def figures(self) -> dict[str, Status | int | None]:
        """What a file stores for its readers."""
        return {"status": self.status, "cut": self.cut, "bound": self.bound}


def check(solution: Solution, claims: Mapping[str, object] | None = None) -> Verdict:
    """Raise `CheckError` unless the partition, every proof and every claimed figure hold."""
    verdict = _judge(solution)
    check_claims(claims or {}, verdict.figures)
    return verdict


def _judge(solution: Solution) -> Verdict:
    problem, certificate = solution.problem, solution.certificate
    _check_weights(problem)
    if solution.parts is None and solution.placement is not None:
        raise CheckError("there is a placement, but no partition")
    if certificate.packing is not None:
        if solution.parts is not None:
            raise CheckError("there is both a partition and a proof that none exists")
        if proved_bound(packing_program(problem), certificate.packing) is not None:
            raise CheckError("the proof tree does not show that balance is impossible")
        obstacle = f"the vertex weights cannot be packed into parts of {problem.limit:,}"
        return Verdict(Status.INFEASIBLE, obstacle=obstacle)
    if solution.parts is None:
        if counted := obstacle_to_balance(problem):
            return Verdict(Status.INFEASIBLE, obstacle=counted)
        return Verdict(Status.UNKNOWN, bounds=proved_bounds(problem, certificate))
    cut, loads = _measure(problem, solution.parts)
    verdict = Verdict(Status.FEASIBLE, cut, loads, proved_bounds(problem, certificate))
    if (verdict.bound or 0) > cut:
        raise CheckError(f"the bound {verdict.bound} is above the cut {cut}")
    if solution.placement is not None:
        verdict = replace(verdict, shuffle=check_placement(solution.placement, problem.part_count))
    return replace(verdict, status=Status.OPTIMAL) if verdict.bound == cut else verdict


def _check_weights(problem: Problem) -> None:
    """The weights that follow from the graph must do so. Sampled and given ones are data."""
    kind, count = problem.weights, len(problem.ids)
    if kind in (Weights.GSPLIT, Weights.GIVEN):
        return
    expected = [1] * count
    if kind is Weights.DEGREE:
        degrees = Counter(chain(problem.tails, problem.heads))
        expected = [degrees[vertex] for vertex in range(count)]
    if set(problem.edge_weights) - {1} or (
        kind is not Weights.NODE and list(problem.vertex_weights) != expected
    ):
        raise CheckError(f'the weights are not those that "{kind}" gives this graph')


def _measure(problem: Problem, parts: Sequence[int]) -> tuple[int, tuple[int, ...]]:
    """The cut and the weight of each part, if the partition is one and is balanced."""
    if len(parts) != len(problem.ids):
        raise CheckError(f"there are {len(parts):,} part numbers for {len(problem.ids):,} vertices")
    if min(parts) < 0 or max(parts) >= problem.part_count:
        raise CheckError(f"a part number is outside 0 to {problem.part_count - 1}")
    loads = [0] * problem.part_count
    for part, weight in zip(parts, problem.vertex_weights, strict=True):
        loads[part] += weight
    if max(loads) > problem.limit:
        raise CheckError(
            f"part {loads.index(max(loads))} weighs {max(loads):,}, "
            f"above the limit of {problem.limit:,}"
        )
    part_of = list(parts).__getitem__
    is_cut = map(ne, map(part_of, problem.tails), map(part_of, problem.heads))
    return sum(compress(problem.edge_weights, is_cut)), tuple(loads)


def proved_bounds(problem: Problem, certificate: Certificate) -> dict[str, int]:
    """Weights are whole, so each bound is rounded up."""
    bounds: dict[str, Fraction] = {}
    if certificate.flow is not None:
        bounds["flow"] = flow_bound(problem, certificate.flow)
    if certificate.sdp is not None:
        bounds["sdp"] = squares_bound(problem, certificate.sdp)
    if certificate.spectral is not None:
        bounds["spectral"] = spectral_bound(problem, certificate.spectral)
    if certificate.tree is not None:
        bound = proved_bound(splitting_program(problem), certificate.tree)
        if bound is None:
            raise CheckError("the proof tree of the cut must end in a bound")
        bounds["tree"] = bound
    return {kind: max(0, math.ceil(bound)) for kind, bound in bounds.items()}
