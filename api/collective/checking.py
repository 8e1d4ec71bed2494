"""What `tightcut.verify` and `tightcut.run` do with a collective."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from tightcut.certificates.collective.verdict import check
from tightcut.instances.errors import InputError, choose, located, quoted
from tightcut.instances.files import FilePath, read_text
from tightcut.reports.collective.result import Result
from tightcut.schedules.collective.file import KIND, decode_solution
from tightcut.schedules.envelope import kind_of
from tightcut.solvers.clock import Progress

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from tightcut.runtimes.collective.execution.trial import Execution


def verify_text(text: str) -> Result:
    solution, claims = decode_solution(text)
    return Result(solution, check(solution, claims))


def collective_result(source: Result | FilePath) -> Result:
    """A result that has a schedule. A file is verified first."""
    if not isinstance(source, Result):
        with located(source):
            text = read_text(source)
            if (kind := kind_of(text)) != KIND:
                raise InputError(f"this is a {quoted(kind)} solution, not that of a collective")
            source = verify_text(text)
    if source.solution.schedule is None:
        raise InputError(f"this result is {source.status}, and has no schedule")
    return source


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
    from tightcut.runtimes.collective.execution.trial import run_trial
    from tightcut.runtimes.processes import Backend

    solution = collective_result(result).solution
    assert solution.schedule is not None
    return run_trial(
        solution.problem,
        solution.schedule,
        backend=choose(Backend, backend, "back end"),
        inputs=inputs,
        length=length,
        dtype=dtype,
        chunks=chunks,
        usual_chunks=solution.chunks,
        seed=seed,
        on_step=progress and partial(progress, "running"),
    )
