"""What `tightcut.verify` and `tightcut.run` do with a partition."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tightcut.gnn.opening import opened, verify_text
from tightcut.reports.gnn.result import Result
from tightcut.solvers.clock import Progress

if TYPE_CHECKING:
    from tightcut.reports.gnn.execution import Execution


__all__ = ["run", "verify_text"]


def run(
    result: Result, *, backend: str = "local", seed: int = 0, progress: Progress | None = None
) -> Execution:
    from tightcut.gnn.running import run_partition

    return run_partition(opened(result), backend, seed, progress)
