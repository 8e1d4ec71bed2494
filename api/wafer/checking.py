"""What `tightcut.verify` and `tightcut.run` do with a routing."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from tightcut.certificates.claims import check_claims
from tightcut.certificates.wafer.verdict import check, check_wafer
from tightcut.instances.errors import InputError
from tightcut.reports.wafer.execution import Execution
from tightcut.reports.wafer.result import Result, WaferResult
from tightcut.schedules.status import Status
from tightcut.schedules.wafer.file import decode_solution
from tightcut.schedules.wafer.solution import Solution
from tightcut.solvers.clock import Progress

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def verify_text(text: str) -> Result | WaferResult:
    solution, claims = decode_solution(text)
    result = (
        Result(solution, check(solution))
        if isinstance(solution, Solution)
        else WaferResult(solution, check_wafer(solution))
    )
    check_claims(claims, {name: getattr(result, name) for name in claims})
    return result


def run(
    result: Result | WaferResult,
    *,
    inputs: Sequence[ArrayLike] | None = None,
    length: int | None = None,
    dtype: str | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Execution:
    from tightcut.runtimes.wafer.trial import run_trial

    if result.status not in (Status.OPTIMAL, Status.FEASIBLE):
        raise InputError(f"this result is {result.status}, and has no routing")
    on_step = progress and partial(progress, "running")
    return Execution(*run_trial(result.solution, inputs, length, dtype, seed, on_step))
