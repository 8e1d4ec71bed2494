"""The frontier of steps against bandwidth."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

from tightcut.instances.errors import InputError
from tightcut.instances.files import FilePath, check_writable, make_folder
from tightcut.reports.answer import Printable, as_json
from tightcut.reports.collective import fabric_text
from tightcut.reports.collective.result import Result
from tightcut.reports.collective.rounds import rounds_keys
from tightcut.reports.collective.summary import why_stopped
from tightcut.reports.text import decimal, labelled, table
from tightcut.schedules.collective.rounds import Budget
from tightcut.schedules.status import Status, Stop


class ParetoPoint(NamedTuple):
    """A budget, and what the checker makes of it. `result` holds the schedule and the proofs.

    `algbw` is that of steps which do not overlap, and no schedule with as few steps beats `bound`.
    It is proved that there is no schedule within any of the budgets in `refuted`.
    """

    chunks: int
    steps: int
    rounds: int
    status: Status
    algbw: Fraction | None
    bound: Fraction | None
    refuted: Sequence[Budget]
    result: Result

    @classmethod
    def of(cls, result: Result) -> "ParetoPoint":
        assert result.verdict.rounds is not None
        status, budget, algbw, bound, refuted = result.verdict.rounds
        return cls(*budget, status, algbw, bound, refuted, result)


@dataclass(frozen=True)
class Pareto(Printable):
    """What `pareto` returns: a point for each number of steps, or for the budget asked about."""

    points: Sequence[ParetoPoint]

    def save(self, folder: FilePath) -> None:
        """Write a solution file for each point that has an answer."""
        answered = {
            str(Path(folder, f"steps-{p.steps}-chunks-{p.chunks}-rounds-{p.rounds}.json")): p.result
            for p in self.points
            if p.status is not Status.UNKNOWN
        }
        if not answered:
            raise InputError(f"{folder}: there is no schedule or proof to save")
        make_folder(folder)
        for path in answered:
            check_writable(path)
        for path, result in answered.items():
            result.save(path)

    def summary(self) -> str:
        rows, notes = [], []
        for point in self.points:
            rates = ("" if own is None else decimal(own) for own in (point.algbw, point.bound))
            counts = map(str, (point.steps, point.chunks, point.rounds))
            rows.append([*counts, *rates, str(point.status), point.result.method])
            notes += [("none", f"with {own}, proved") for own in point.refuted]
            if point.result.stop is not Stop.FINISHED:
                notes.append(("stopped", f"at {point.steps} steps: {_why(point.result)}"))
        notes.append(("model", "synchronous steps, no latency; switches only forward; GB/s"))
        titles = "steps", "chunks", "rounds", "algbw", "bound", "status", "method"
        title = f"{fabric_text.title(self.points[0].result.solution.problem)}: steps and rounds"
        return "\n".join([title, *table(titles, rows, labels=0), *labelled(notes)])

    def to_dict(self) -> dict[str, Any]:
        points = [
            rounds_keys(verdict) | {"method": result.method, "stop": result.stop}
            for *_, result in self.points
            if (verdict := result.verdict.rounds)
        ]
        first = self.points[0].result
        keys = {"collective": first.collective, "ranks": first.ranks, "points": points}
        return dict(as_json(keys | {"assumptions": first.assumptions}))


def _why(result: Result) -> str:
    if result.stop is Stop.GAVE_UP:
        return "the exact model would be too large"
    return why_stopped(result.solution)
