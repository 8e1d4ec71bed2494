"""The checker's verdict on a solution: its status, and every figure recomputed."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

from tightcut.certificates.claims import check_claims
from tightcut.certificates.collective.compact import check_compact_or_listed
from tightcut.certificates.collective.counting import counting_bound
from tightcut.certificates.collective.cut import cut_bound
from tightcut.certificates.collective.heights import height_bound
from tightcut.certificates.collective.latency.rounds import RoundsVerdict, check_rounds
from tightcut.certificates.collective.latency.time_bound import check_time_proof
from tightcut.certificates.collective.native import check_native
from tightcut.certificates.collective.peers import has_too_few_peers, peer_cut_bound, peers_by_rank
from tightcut.certificates.collective.prices import price_bound
from tightcut.certificates.collective.relays import check_no_relays
from tightcut.certificates.collective.schedule import Usage
from tightcut.instances.collective.native_routes import is_priced_natively
from tightcut.instances.collective.problem import Problem
from tightcut.instances.errors import CheckError, quoted
from tightcut.schedules.collective.schedule import Schedule
from tightcut.schedules.collective.solution import Certificate, Claims, HeightProof, Solution
from tightcut.schedules.status import Status

_WITHOUT_RELAYS = " that relay through no rank outside their group"


class ProvedBound(NamedTuple):
    """No schedule in the class `covers` beats `value`, as shown by the `evidence` named."""

    value: Fraction
    covers: str
    evidence: str
    prices: Mapping[int, Fraction] | None = None

    @property
    def covers_steps(self) -> bool:
        """Whether it holds for step schedules, which need not be made of trees.

        Those of an all-to-all do move each block along routes, so they are routings.
        """
        return self.covers.startswith(("all ", "schedules with at most"))


@dataclass(frozen=True)
class Verdict:
    """What is proved. No tree schedule as fast as this one has a height below `height_bound`."""

    status: Status
    bound: ProvedBound | None
    algbw: Fraction | None = None
    usage: Usage | None = None
    height_bound: int | None = None
    rounds: RoundsVerdict | None = None

    @property
    def figures(self) -> dict[str, object]:
        """What a solution file may claim. The status is last, so a wrong figure is named first."""
        return {
            "algbw": self.algbw,
            "bound": self.bound and self.bound.value,
            "height": self.usage and self.usage.height,
            "height_bound": self.height_bound,
            "status": self.status,
        }


def check(solution: Solution, claims: Claims | None = None) -> Verdict:
    """Judge a solution. `optimal` means that its algbw equals a proved bound, as fractions.

    Only a bound that covers the schedule's own kind counts.
    """
    problem, certificate = solution.problem, solution.certificate
    by_height = _bounds_by_height(problem, certificate)
    bounds = list(_bounds(problem, certificate, by_height))
    if solution.schedule is not None and solution.schedule.sends:
        by_height, bounds = [], [bound for bound in bounds if bound.covers_steps]
    bound = _least(bounds)
    verdict = Verdict(Status.INFEASIBLE if bound and not bound.value else Status.UNKNOWN, bound)
    if solution.schedule is not None:
        usage = check_compact_or_listed(problem, solution.schedule)
        check_limits(problem, solution.schedule, usage)
        algbw = usage.algbw(problem.topology)
        if bound and algbw > bound.value:
            raise CheckError(f"the algbw {quoted(algbw)} exceeds the bound {quoted(bound.value)}")
        algbw = min(algbw, solution.pace or algbw)
        least_height = 1 + max((p.height for p, most in by_height if most < algbw), default=0)
        if usage.height < least_height:
            raise CheckError(f"the height {usage.height} is below the bound {least_height}")
        status = Status.OPTIMAL if bound and algbw == bound.value else Status.FEASIBLE
        verdict = Verdict(status, bound, algbw, usage, least_height)
    if solution.rounds:
        rounds = check_rounds(problem, solution.schedule, solution.rounds, bound and bound.value)
        verdict = replace(verdict, rounds=rounds)
        if rounds.status is Status.INFEASIBLE:
            none = ProvedBound(Fraction(0), f"schedules with {rounds.budget}", "refutation")
            verdict = replace(verdict, status=rounds.status, bound=none)
    if solution.time_proof:
        check_time_proof(problem.with_any_routes, solution.time_proof, certificate.moats)
    check_claims({key: (claims or {}).get(key) for key in verdict.figures}, verdict.figures)
    return verdict


def best_bound(problem: Problem, certificate: Certificate) -> ProvedBound | None:
    """The least bound that a certificate proves; among equal ones, that for the widest class."""
    height = problem.max_height
    applying = [proof for proof in certificate.heights if height and height <= proof.height]
    by_height = _bounds_by_height(problem, replace(certificate, heights=applying))
    return _least(_bounds(problem, certificate, by_height))


def check_limits(problem: Problem, schedule: Schedule, usage: Usage) -> None:
    if problem.bars_relays:
        check_no_relays(problem, schedule)
    if problem.native_routes:
        check_native(problem.topology, schedule)
    if problem.max_height is not None and usage.height > problem.max_height:
        raise CheckError(f"the height {usage.height} is over the limit of {problem.max_height}")
    if problem.max_peers is not None:
        for node, peers in peers_by_rank(problem.topology, schedule).items():
            if len(peers) > problem.max_peers:
                name = quoted(problem.topology.names[node])
                raise CheckError(f"{name} has {len(peers)} peers, over the limit")


def _least(bounds: Iterable[ProvedBound]) -> ProvedBound | None:
    return min(bounds, key=lambda bound: bound.value, default=None)


def _bounds_by_height(
    problem: Problem, certificate: Certificate
) -> list[tuple[HeightProof, Fraction]]:
    return [(proof, height_bound(problem, proof)) for proof in certificate.heights]


def _bounds(
    problem: Problem, certificate: Certificate, by_height: list[tuple[HeightProof, Fraction]]
) -> Iterator[ProvedBound]:
    uses_trees = any(operation.collective.phases for operation in problem.operations)
    count = problem.trees_per_root
    counted = f"schedules with {count} tree{'' if count == 1 else 's'} per root"
    is_priced = certificate.prices is not None or by_height
    native = " on native routes" if is_priced and is_priced_natively(problem) else ""
    if certificate.cut is not None:
        covers = counted if count else "all schedules"
        covers += _WITHOUT_RELAYS * problem.bars_relays
        yield ProvedBound(cut_bound(problem, certificate.cut), covers, "cut")
    if certificate.prices is not None:
        value = price_bound(problem, certificate.prices, certificate.moats, certificate.symmetry)
        covers = ("tree schedules" if uses_trees else "all routings") + native
        ranks = len(problem.topology.ranks)
        if problem.bars_relays:
            covers += _WITHOUT_RELAYS
        elif any(op.collective.phases and len(op.members) < ranks for op in problem.operations):
            covers += " that branch at no rank outside their group"
        yield ProvedBound(value, covers, "link prices", certificate.prices)
    if certificate.counting is not None:
        yield ProvedBound(counting_bound(problem, certificate.counting), counted, "proof tree")
    kind = "tree schedules" if uses_trees else "routings"
    for (height, prices, _), value in by_height:
        if problem.max_height is not None and problem.max_height <= height:
            covers = f"{kind}{native} of height at most {height}"
            if count and problem.operations[0].shards is None:  # The proof relies on equal shards.
                covers = f"{counted}{native} and height at most {height}"
            yield ProvedBound(value, covers, "link prices" if value else "count of hops", prices)
    if problem.max_peers is not None:
        covers = f"schedules with at most {problem.max_peers} peer{'s' * (problem.max_peers > 1)}"
        if certificate.cut is not None:
            yield ProvedBound(peer_cut_bound(problem, certificate.cut), f"{covers} a rank", "cut")
        if has_too_few_peers(problem):
            within = f" and height at most {problem.max_height}" if problem.max_height else ""
            yield ProvedBound(Fraction(0), f"{covers} a rank{within}", "count of ranks in reach")
