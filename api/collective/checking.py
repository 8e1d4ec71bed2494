"""What `tightcut.verify` and `tightcut.run` do with a collective."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from tightcut.certificates.collective.verdict import check
from tightcut.instances.errors import InputError, quoted
from tightcut.reports.collective.result import Result
from tightcut.schedules.collective.file import decode_solution
from tightcut.solvers.monitor import Progress

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from tightcut.runtimes.collective.trial import Execution


def verify_text(text: str) -> Result:
    solution, claims = decode_solution(text)
    return Result(solution, check(solution, claims))


def run(
    result: Result,
    *,
    inputs: Sequence[ArrayLike] | None = None,
    backend: str = "local",
    length: int | None = None,
    dtype: str | None = None,
    chunks: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Execution:
    from tightcut.runtimes.collective.trial import run_trial

    if backend != "local":
        raise InputError(f"the back end {quoted(backend)} is not available; use local")
    solution = result._solution
    if solution.schedule is None:
        raise InputError("this result has no schedule to run")
    return run_trial(
        solution.problem,
        solution.schedule,
        inputs=inputs,
        length=length,
        dtype=dtype,
        chunks=chunks,
        seed=seed,
        on_step=progress and partial(progress, "running"),
    )
