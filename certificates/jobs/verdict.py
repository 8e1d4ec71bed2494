"""The checker's entry point for job schedules."""

from collections.abc import Mapping
from fractions import Fraction
from typing import NamedTuple

from tightcut.certificates.claims import check_claims
from tightcut.certificates.jobs.conflicts import wait_bound_with_cuts
from tightcut.certificates.jobs.prices import Market
from tightcut.certificates.jobs.resources import makespan_bound
from tightcut.certificates.jobs.schedule import Metrics, measure
from tightcut.certificates.jobs.states import check_proof
from tightcut.instances.errors import CheckError
from tightcut.instances.jobs.problem import Objective, Problem
from tightcut.schedules.jobs.solution import Certificate, Solution
from tightcut.schedules.status import Status


class Bounds(NamedTuple):
    """What no schedule can beat, even one that knows every job in advance. Times are seconds."""

    mean_wait: Fraction
    makespan: Fraction
    starved: int


class Verdict(NamedTuple):
    metrics: Metrics
    bounds: Bounds
    value: Fraction
    bound: Fraction

    @property
    def status(self) -> Status:
        return Status.OPTIMAL if self.value == self.bound else Status.FEASIBLE

    @property
    def figures(self) -> dict[str, Status | Fraction | int]:
        """All that a file may claim."""
        bounds = {f"{name}_bound": value for name, value in self.bounds._asdict().items()}
        return {"status": self.status, **self.metrics._asdict(), "bound": self.bound, **bounds}


def check(solution: Solution, claims: Mapping[str, object] | None = None) -> Verdict:
    """Verify the schedule, the certificate and any claims, or raise `CheckError`."""
    verdict = judge(solution, proved_bounds(solution.problem, solution.certificate))
    check_claims(claims or {}, verdict.figures)
    return verdict


def proved_bounds(problem: Problem, certificate: Certificate) -> Bounds:
    prices, proof, cuts, starvation_prices = certificate
    ticks = {
        Objective.MEAN_WAIT: Market(problem, prices).wait_bound() if prices else 0,
        Objective.MAKESPAN: makespan_bound(problem),
    }
    if cuts:
        with_cuts = wait_bound_with_cuts(problem, cuts)
        ticks[Objective.MEAN_WAIT] = max(ticks[Objective.MEAN_WAIT], with_cuts)
    if proof:
        check_proof(problem, proof, prices)
        ticks[proof.objective] = max(ticks[proof.objective], proof.target)
    return Bounds(
        Fraction(ticks[Objective.MEAN_WAIT], problem.ticks_per_second * len(problem.jobs)),
        Fraction(ticks[Objective.MAKESPAN], problem.ticks_per_second),
        Market(problem, starvation_prices).starved_bound() if starvation_prices else 0,
    )


def judge(solution: Solution, bounds: Bounds) -> Verdict:
    """Verify a schedule against what `proved_bounds` gave for its problem and certificate."""
    metrics = measure(solution.problem, solution.schedule)
    if any(getattr(metrics, name) < bound for name, bound in bounds._asdict().items()):
        raise CheckError("the schedule beats a proved bound, so the checker has a fault")
    if solution.objective is Objective.MEAN_WAIT:
        return Verdict(metrics, bounds, metrics.mean_wait, bounds.mean_wait)
    return Verdict(metrics, bounds, metrics.makespan, bounds.makespan)
