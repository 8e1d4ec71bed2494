"""What a trace holds, whatever cluster it is to run on."""

from collections import Counter
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate
from typing import Any

from tightcut.instances.files import FilePath
from tightcut.instances.jobs.loading import save_trace
from tightcut.instances.jobs.trace import Seconds, Trace, left_out_text
from tightcut.reports.answer import Printable, as_json
from tightcut.reports.jobs.text import amount, seconds
from tightcut.reports.text import counted, labelled


@dataclass(frozen=True)
class Description(Printable):
    """Demand is the GPUs that would be in use if no job had to wait."""

    trace: Trace

    def save(self, path: FilePath) -> None:
        save_trace(self.trace, path)

    def summary(self) -> str:
        figures = self._figures()
        mean, peak = amount(figures["mean_demand"]), figures["peak_demand"]
        rows = [
            ("largest", counted(figures["largest"], "GPU")),
            ("demand", f"{mean} GPUs on average and {peak:,} at the peak, if no job waits"),
        ]
        if self.trace.left_out:
            rows.append(("left out", left_out_text(self.trace.left_out)))
        title = f"{counted(figures['jobs'], 'job')} over {seconds(figures['span'])}"
        return "\n".join([title, *labelled(rows)])

    def to_dict(self) -> dict[str, Any]:
        return dict(as_json(self._figures()))

    def _figures(self) -> dict[str, Any]:
        jobs, changes = self.trace.jobs, Counter[Seconds]()
        for job in jobs:
            changes[job.submit] += job.gpus
            changes[job.submit + job.duration] -= job.gpus
        span = Fraction(max(changes) - min(changes))
        return {
            "jobs": len(jobs),
            "span": span,
            "largest": max(job.gpus for job in jobs),
            "mean_demand": sum(job.gpus * job.duration for job in jobs) / span,
            "peak_demand": max(accumulate(changes[moment] for moment in sorted(changes))),
            "left_out": self.trace.left_out,
            "assumptions": self.trace.assumptions,
        }
