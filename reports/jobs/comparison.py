"""Policies side by side, over seeds."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from tightcut.certificates.jobs.schedule import Metrics
from tightcut.instances.files import FilePath, make_folder
from tightcut.reports.answer import Printable
from tightcut.reports.jobs.result import Result
from tightcut.reports.jobs.text import (
    amount,
    covered_schedules,
    file_stems,
    left_out_rows,
    seconds,
    setting,
)
from tightcut.reports.text import labelled, table

_FIGURES = (*Metrics._fields, "mean_wait_gap", "makespan_gap")
# Each column's title, figure, and the unit that it is shown in.
_Columns = tuple[tuple[str, str, float], ...]
_TABLES: tuple[_Columns, ...] = (
    (
        ("mean wait s", "mean_wait", 1),
        ("gap %", "mean_wait_gap", 0.01),
        ("p95 s", "p95_wait", 1),
        ("p99 s", "p99_wait", 1),
        ("longest s", "max_wait", 1),
    ),
    (
        ("starved", "starved", 1),
        ("variance h^2", "wait_variance", 3600**2),
        ("utilization %", "utilization", 0.01),
        ("jobs/h", "jobs_per_hour", 1),
        ("fragmentation", "fragmentation", 1),
        ("makespan gap %", "makespan_gap", 0.01),
    ),
)


class Interval(NamedTuple):
    """A mean over seeds, and half the width of its 95% confidence interval; None for one seed."""

    mean: float
    margin: float | None

    def text(self, unit: float = 1) -> str:
        margin = "" if self.margin is None else f" ± {amount(self.margin / unit)}"
        return amount(self.mean / unit) + margin


def interval(samples: Sequence[float]) -> Interval:
    """By Student's t."""
    if len(samples) < 2:
        return Interval(samples[0], None)
    from scipy.special import stdtrit

    error = statistics.stdev(samples) / math.sqrt(len(samples))
    return Interval(statistics.fmean(samples), float(stdtrit(len(samples) - 1, 0.975)) * error)


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Printable):
    """`results[policy]` has a checked result for each of `seeds`."""

    results: Mapping[str, Sequence[Result]]
    seeds: Sequence[int]

    def __repr__(self) -> str:
        return f"<Comparison: {len(self.results)} policies, {len(self.seeds)} seeds>"

    def interval(self, policy: str, figure: str) -> Interval:
        """A figure of `Result`, or "mean_wait_gap" or "makespan_gap", over the seeds."""
        return interval([_sample(result, figure) for result in self.results[policy]])

    def save(self, folder: FilePath) -> None:
        """Write each schedule into `folder`, as POLICY-SEED.json."""
        make_folder(folder)
        for stem, results in zip(file_stems(self.results), self.results.values(), strict=True):
            for seed, result in zip(self.seeds, results, strict=True):
                result.save(Path(folder, f"{stem}-{seed}.json"))

    def summary(self) -> str:
        first = next(iter(self.results))
        problem = self.results[first][0].solution.problem
        title = f"{setting(problem)}, simulated"
        if len(self.seeds) > 1:
            title += f" with {len(self.seeds)} seeds: means and 95% confidence intervals"
        lines = [title]
        tables = list(_TABLES)
        if further := self._further_columns():
            tables.append(further)
        for columns in tables:
            rows = (
                [policy, *(self.interval(policy, name).text(unit) for _, name, unit in columns)]
                for policy in self.results
            )
            lines += ["", *table(["policy", *(title for title, _, _ in columns)], rows)]
        wait, span = (self.interval(first, f"{n}_bound").text() for n in ("mean_wait", "makespan"))
        notes = [
            ("bounds", f"no schedule has a mean wait below {wait} s, or a makespan below {span} s"),
            ("gap", "the most that any schedule could save, as a part of the policy's figure"),
            ("starved", f"waited more than {seconds(problem.starved_after)}"),
            *left_out_rows(problem),
        ]
        if problem.restart_cost is not None:
            notes.insert(1, ("they cover", covered_schedules(problem)))
        if logged := self.results[first][0].recorded:
            mean, _, p95, longest = map(seconds, logged.recorded)
            notes.insert(
                0, ("recorded", f"the log's mean wait is {mean}, p95 {p95}, longest {longest}")
            )
        return "\n".join([*lines, "", *labelled(notes)])

    def _further_columns(self) -> _Columns:
        """Those that only some problems have."""
        first = next(iter(self.results.values()))[0]
        columns = {
            ("fairness", "fairness", 1): first.fairness,
            ("error against the log s", "recorded_error", 1): first.recorded,
            ("pre-emptions", "preemptions", 1): first.solution.problem.restart_cost,
        }
        return tuple(column for column, basis in columns.items() if basis is not None)

    def to_dict(self) -> dict[str, Any]:
        policy, (first, *_) = next(iter(self.results.items()))
        shared = (
            "jobs",
            "nodes",
            "gpus_per_node",
            "node_groups",
            "quotas",
            "left_out",
            "assumptions",
        )
        figures = [*_FIGURES, *(name for _, name, _ in self._further_columns())]
        recorded = first.to_dict().get("recorded")
        bounds = ("mean_wait_bound", "makespan_bound")
        return {
            **{key: value for key, value in first.to_dict().items() if key in shared},
            **({"recorded": recorded["recorded"]} if recorded else {}),
            "seeds": list(self.seeds),
            **{name: self.interval(policy, name)._asdict() for name in bounds},
            "rows": [
                {"policy": name} | {f: self.interval(name, f)._asdict() for f in figures}
                for name in self.results
            ],
        }


def _sample(result: Result, figure: str) -> float:
    if figure == "recorded_error" and result.recorded:
        return float(result.recorded.mean_error)
    value = getattr(result, name := figure.removesuffix("_gap"))
    if name == figure:
        return float(value)
    return float((value - getattr(result, f"{name}_bound")) / (value or 1))
