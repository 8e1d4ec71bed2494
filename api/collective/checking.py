"""`verify` and `run`. Neither loads a solver."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from tightcut.certificates.collective.verdict import check
from tightcut.instances.errors import InputError, located, quoted
from tightcut.instances.files import FilePath, read_text
from tightcut.reports.collective.result import Result
from tightcut.schedules.collective.file import KIND, decode_solution
from tightcut.schedules.envelope import kind_of
from tightcut.solvers.monitor import Progress

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from tightcut.runtimes.collective.trial import Execution


def verify(path: FilePath) -> Result:
    """Open a solution file and prove it again from its contents alone.

    Raises `CheckError` if the schedule, the certificate or a stored figure is wrong, and
    `InputError` if the file cannot be read as a solution.
    """
    with located(path):
        text = read_text(path)
        if (kind := kind_of(text)) != KIND:
            raise InputError(f"the kind {quoted(kind)} is unknown to this version of tightcut")
        solution, claims = decode_solution(text)
        return Result(solution, check(solution, claims))


def run(
    schedule: Result | FilePath,
    inputs: Sequence[ArrayLike] | None = None,
    *,
    backend: str = "local",
    length: int | None = None,
    dtype: str | None = None,
    chunks: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Execution:
    """Execute a schedule on real arrays, and compare the outputs with NumPy's.

    Args:
        schedule: A result, or a solution file, which is verified first.
        inputs: One array for each rank. By default they are random, from `seed`.
        backend: "local" runs every rank's program in this process.
        length: The elements in the message; by default enough for every tree to carry some.
        dtype: The name of a NumPy integer or float type; "int64" by default.
        chunks: How many pieces each tree's data is pipelined in.
    """
    from tightcut.runtimes.collective.trial import run_trial

    if backend != "local":
        raise InputError(f"the back end {quoted(backend)} is not available; use local")
    solution = (schedule if isinstance(schedule, Result) else verify(schedule))._solution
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
