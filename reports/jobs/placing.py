"""Placement by bandwidth beside best fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

from tightcut.instances.files import FilePath
from tightcut.reports.answer import Printable, as_json
from tightcut.reports.jobs.result import Result
from tightcut.reports.jobs.text import left_out_rows, seconds, setting
from tightcut.reports.text import counted, decimal, labelled, percent, plain, table


class RatedJob(NamedTuple):
    """A job's certified allreduce algbw in GB/s under each placement; 0 if its GPUs are apart."""

    id: str
    gpus: int
    algbw: Fraction
    best_fit_algbw: Fraction


@dataclass(frozen=True, repr=False, eq=False)
class Placing(Printable):
    """What `place` returns: the `result` of placing by bandwidth, and that of `best_fit`.

    `rated` has the jobs of several GPUs that the topology covers. For `cut_short` of them the
    search stopped at a limit, so better GPUs may have been free.
    """

    result: Result
    best_fit: Result
    rated: Sequence[RatedJob]
    cut_short: int

    def __repr__(self) -> str:
        return f"<Placing: {len(self.rated)} jobs rated>"

    @property
    def gain(self) -> Fraction | None:
        """By what part the mean algbw exceeds best fit's. None if that is 0."""
        before = sum(job.best_fit_algbw for job in self.rated)
        return sum(job.algbw for job in self.rated) / before - Fraction(1) if before else None

    def save(self, path: FilePath) -> None:
        """Write the solution file of `result`."""
        self.result.save(path)

    def summary(self) -> str:
        problem = self.result.solution.problem
        lines = [f"{setting(problem)}, by {plain(self.result.method)}: placed by bandwidth"]
        if self.rated:
            groups = {str(size): jobs for size, jobs in self._by_size().items()}
            rows = (
                [name, f"{len(jobs):,}", *map(decimal, _means(jobs))]
                for name, jobs in (groups | {"all": self.rated}).items()
            )
            lines += ["", *table(["GPUs", "jobs", "GB/s", "best fit GB/s"], rows), ""]
        apart, apart_before = self._apart()
        waits = seconds(self.result.mean_wait), seconds(self.best_fit.mean_wait)
        notes = [
            ("mean wait", "{}; with best fit {}; durations are as in the trace".format(*waits))
        ]
        if self.gain is not None:
            notes.insert(0, ("gain", f"{percent(self.gain)} in mean certified allreduce algbw"))
        if apart or apart_before:
            notes.append(("no path", f"{counted(apart, 'job')}; with best fit {apart_before:,}"))
        if unrated := self._unrated():
            notes.append(("not rated", f"{counted(unrated, 'job')} wider than the topology"))
        if self.cut_short:
            notes.append(("cut short", f"the search for {counted(self.cut_short, 'job')}"))
        return "\n".join([*lines, *labelled(notes + left_out_rows(problem))])

    def to_dict(self) -> dict[str, Any]:
        keys = ("algbw", "best_fit_algbw")
        figures = {
            "gain": self.gain,
            **dict(zip(keys, _means(self.rated) if self.rated else (None, None), strict=True)),
            **dict(zip(("no_path", "best_fit_no_path"), self._apart(), strict=True)),
            "rated": len(self.rated),
            "not_rated": self._unrated(),
            "cut_short": self.cut_short,
            "rows": [
                {"gpus": size, "jobs": len(jobs), **dict(zip(keys, _means(jobs), strict=True))}
                for size, jobs in self._by_size().items()
            ],
            "result": self.result.to_dict(),
            "best_fit": self.best_fit.to_dict(),
        }
        return dict(as_json(figures))

    def _by_size(self) -> dict[int, Sequence[RatedJob]]:
        sizes = sorted({job.gpus for job in self.rated})
        return {size: [job for job in self.rated if job.gpus == size] for size in sizes}

    def _apart(self) -> tuple[int, int]:
        return sum(not j.algbw for j in self.rated), sum(not j.best_fit_algbw for j in self.rated)

    def _unrated(self) -> int:
        return sum(size > 1 for size in self.result.solution.problem.sizes) - len(self.rated)


def _means(jobs: Sequence[RatedJob]) -> tuple[Fraction, Fraction]:
    ours, theirs = sum(job.algbw for job in jobs), sum(job.best_fit_algbw for job in jobs)
    return Fraction(ours, len(jobs)), Fraction(theirs, len(jobs))
