"""Runs of one problem that cannot both be right.

A heuristic that falls short of the optimum disagrees with nothing: it has claimed no more.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

from msgspec.structs import replace

from tightcut.reports.studies.run import Run
from tightcut.schedules.status import Status, Stop

_SOLVER_TOLERANCE = 1e-4  # Relative, and far above what floating point explains.


class Disagreement(NamedTuple):
    """The `first` run has a verified solution that the `second` rules out."""

    first: Run
    second: Run
    reason: str


def find_disagreements(runs: Sequence[Run]) -> list[Disagreement]:
    by_problem = defaultdict(list)
    for run in runs:
        by_problem[run.problem, run.variant].append(run)
    return [
        Disagreement(first, second, reason)
        for rivals in by_problem.values()
        for first, second in permutations(rivals, 2)
        if (reason := _contradiction(first, second))
    ]


def _contradiction(first: Run, second: Run) -> str | None:
    if first.status not in (Status.OPTIMAL, Status.FEASIBLE):
        return None
    if second.status is Status.INFEASIBLE:
        return f"{first.approach} has a solution, but {second.approach} proves that there is none"
    if "formulation" in second.options:  # Its solver speaks of a model that may ask for more.
        second = replace(second, stop=None, solver_status=None, solver_bound=None)
    is_unproved = second.stop is Stop.INFEASIBLE and second.status is Status.UNKNOWN
    if is_unproved or second.solver_status is Stop.INFEASIBLE:
        return f"{first.approach} has a solution, but the solver of {second.approach} reports none"
    if first.value is None:
        return None
    sign, reaches = 1 if first.is_maximised else -1, f"{first.approach} reaches {first.value}"
    if second.bound is not None and sign * (first.value - second.bound) > 0:
        return f"{reaches}, beyond the bound of {second.bound} that {second.approach} proves"
    claimed = second.solver_bound
    if claimed is not None and sign * (first.value - claimed) > _SOLVER_TOLERANCE * max(
        1, abs(claimed)
    ):
        return f"{reaches}, beyond the unproved bound of {claimed:g} from {second.approach}"
    return None
