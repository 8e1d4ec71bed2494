"""The checker's verdict on a solution: its status, and every figure recomputed."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from tightcut.certificates.collective.counting import counting_bound
from tightcut.certificates.collective.cut import cut_bound
from tightcut.certificates.collective.prices import price_bound
from tightcut.certificates.collective.schedule import Usage, check_schedule
from tightcut.instances.collective.problem import Problem
from tightcut.instances.errors import CheckError, quoted
from tightcut.schedules.collective.file import Claims
from tightcut.schedules.collective.solution import Certificate, Solution
from tightcut.schedules.status import Status


class ProvedBound(NamedTuple):
    """No schedule in the class `covers` beats `value`, as shown by the `evidence` named."""

    value: Fraction
    covers: str
    evidence: str


@dataclass(frozen=True)
class Verdict:
    status: Status
    bound: ProvedBound | None
    algbw: Fraction | None = None
    usage: Usage | None = None

    @property
    def figures(self) -> dict[str, object]:
        """What a solution file may claim."""
        return {
            "status": self.status,
            "algbw": self.algbw,
            "bound": self.bound and self.bound.value,
            "height": self.usage and self.usage.height,
        }


def check(solution: Solution, claims: Claims | None = None) -> Verdict:
    """Judge a solution. `optimal` means that its algbw equals a proved bound, as fractions."""
    problem = solution.problem
    bound = best_bound(problem, solution.certificate)
    verdict = Verdict(Status.UNKNOWN, bound)
    if solution.schedule is not None:
        usage = check_schedule(problem, solution.schedule)
        algbw = usage.algbw(problem.topology)
        if bound and algbw > bound.value:
            raise CheckError(f"the algbw {quoted(algbw)} exceeds the bound {quoted(bound.value)}")
        status = Status.OPTIMAL if bound and algbw == bound.value else Status.FEASIBLE
        verdict = Verdict(status, bound, algbw, usage)
    for key, claimed in reversed([*(claims or {}).items()]):
        if claimed != (found := verdict.figures[key]):
            raise CheckError(
                f"the file claims {key} {quoted(claimed)}, but it is {str(found)[:60]}"
            )
    return verdict


def best_bound(problem: Problem, certificate: Certificate) -> ProvedBound | None:
    """The least bound that a certificate proves; among equal ones, that for the widest class."""
    return min(_bounds(problem, certificate), key=lambda bound: bound.value, default=None)


def _bounds(problem: Problem, certificate: Certificate) -> Iterator[ProvedBound]:
    count = problem.trees_per_root
    counted = f"schedules with {count} tree{'' if count == 1 else 's'} per root"
    if certificate.cut is not None:
        covers = counted if count else "all schedules"
        yield ProvedBound(cut_bound(problem, certificate.cut), covers, "cut")
    if certificate.prices is not None:
        uses_trees = any(operation.collective.phases for operation in problem.operations)
        value = price_bound(problem, certificate.prices, certificate.moats)
        yield ProvedBound(value, "tree schedules" if uses_trees else "all routings", "link prices")
    if certificate.counting is not None:
        yield ProvedBound(counting_bound(problem, certificate.counting), counted, "proof tree")
