"""What `tightcut.verify` and `tightcut.run` do with a partition."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from tightcut.certificates.gnn.verdict import check
from tightcut.instances.errors import InputError, located, quoted
from tightcut.instances.files import FilePath, read_text
from tightcut.reports.answer import Answer
from tightcut.reports.gnn.result import Result
from tightcut.schedules.envelope import kind_of
from tightcut.schedules.gnn.file import KIND, decode_solution
from tightcut.solvers.monitor import Progress

if TYPE_CHECKING:
    from tightcut.reports.gnn.execution import Execution


def verify_text(text: str) -> Result:
    solution, claims = decode_solution(text)
    return Result(solution, check(solution, claims))


def opened(source: Result | FilePath) -> Result:
    """A result that has a partition. A file is verified first."""
    if isinstance(source, str | os.PathLike):
        with located(source):
            text = read_text(source)
            if not text.lstrip().startswith("{"):
                raise InputError("not a solution file; `tightcut gnn partition -o` writes one")
            if (kind := kind_of(text)) != KIND:
                raise InputError(f"this solution is of the kind {quoted(kind)}, and no partition")
            source = verify_text(text)
    if isinstance(source, Answer) and source.kind != KIND:
        raise InputError(f"this solution is of the kind {quoted(source.kind)}, and no partition")
    if not isinstance(source, Result):
        raise InputError(f"expected a partition or its file, not {type(source).__name__}")
    if source.cut is None:
        raise InputError(f"this result is {source.status}, and has no partition")
    return source


def run(
    result: Result, *, backend: str = "local", seed: int = 0, progress: Progress | None = None
) -> Execution:
    from tightcut.gnn.running import run_partition

    return run_partition(opened(result), backend, seed, progress)
