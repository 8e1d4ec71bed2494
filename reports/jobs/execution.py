"""The outcome of replaying a schedule of jobs."""

from dataclasses import dataclass
from typing import Any

from tightcut.reports.answer import Printable
from tightcut.reports.text import counted


@dataclass(frozen=True)
class Execution(Printable):
    """What `tightcut.run` returns for a schedule of jobs."""

    jobs: int
    completed: int
    peak_gpus: int
    peak_queue: int

    @property
    def correct(self) -> bool:
        return self.completed == self.jobs

    def summary(self) -> str:
        return (
            f"{'correct' if self.correct else 'WRONG'}: {self.completed:,} of "
            f"{counted(self.jobs, 'job')} ran in a replay, with at most "
            f"{counted(self.peak_gpus, 'GPU')} in use and {self.peak_queue:,} waiting"
        )

    def to_dict(self) -> dict[str, Any]:
        return {"correct": self.correct, **vars(self)}
