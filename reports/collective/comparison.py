"""Every method that applies, and the baselines, on one problem."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

from tightcut.certificates.collective.schedule import check_schedule
from tightcut.instances.collective.problem import Problem
from tightcut.instances.errors import CheckError
from tightcut.reports.answer import Printable, as_json
from tightcut.reports.collective.gains import gain_text
from tightcut.reports.collective.result import Result
from tightcut.reports.text import decimal, percent, table
from tightcut.solvers.collective.baselines.schedules import baselines
from tightcut.solvers.effort import Effort

BASELINE, SKIPPED = "baseline", "skipped"

_TITLES = (
    *("method", "status", "GB/s", "gap", "vars", "rows"),
    *("build s", "solve s", "check s", "trees", "height"),
)


@dataclass(frozen=True)
class Row:
    """One method or baseline. `gap` is to the best bound that any method proved for the problem."""

    name: str
    status: str
    algbw: Fraction | None = None
    gap: Fraction | None = None
    variables: int | None = None
    constraints: int | None = None
    build_seconds: float | None = None
    solve_seconds: float | None = None
    check_seconds: float | None = None
    trees: int | None = None
    height: int | None = None
    note: str = ""
    result: Result | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Comparison(Printable):
    """What `compare` returns: the `rows`, and the best `bound` proved."""

    rows: tuple[Row, ...]
    bound: Fraction | None

    def summary(self) -> str:
        """The table that `tightcut compare` prints."""
        lines = table(_TITLES, map(_cells, self.rows), labels=2)
        notes = [f"{row.name}: {row.note}" for row in self.rows if row.note]
        bound = f"{decimal(self.bound)} GB/s" if self.bound else "none"
        footer = f"algbw is modelled; gaps are to the best proved bound, {bound}"
        return "\n".join([*self._verdict(), *lines, "", footer, *notes])

    def _verdict(self) -> list[str]:
        ours = [row.algbw for row in self.rows if row.algbw and row.status != BASELINE]
        theirs = {row.name: row.algbw for row in self.rows if row.algbw and row.status == BASELINE}
        if not (ours and theirs):
            return []
        name = max(theirs, key=theirs.__getitem__)
        return [gain_text(max(ours) / theirs[name], name, f"{decimal(theirs[name])} GB/s"), ""]

    def to_dict(self) -> dict[str, Any]:
        """What `tightcut compare --json` prints."""
        rows = [{k: as_json(v) for k, v in vars(row).items() if k != "result"} for row in self.rows]
        return {"bound": as_json(self.bound), "rows": rows}


def method_row(name: str, result: Result, effort: Effort, note: str = "") -> Row:
    return Row(
        name,
        str(result.status),
        result.algbw,
        variables=effort.variables,
        constraints=effort.constraints,
        build_seconds=effort.seconds["build"],
        solve_seconds=effort.seconds["solve"],
        check_seconds=effort.seconds["check"],
        trees=result.trees,
        height=result.height,
        note=note,
        result=result,
    )


def baseline_rows(problem: Problem) -> Iterator[Row]:
    free = problem.without_limits.with_any_trees
    for baseline in baselines(problem):
        if not baseline.variants:
            yield Row(baseline.name, SKIPPED, note="the fabric does not have the shape for it")
            continue
        usages = ((check_schedule(free, one, relays=True), one) for one in baseline.variants)
        usage, schedule = max(usages, key=lambda pair: pair[0].algbw(problem.topology))
        algbw = usage.algbw(problem.topology)
        yield Row(baseline.name, BASELINE, algbw, trees=len(schedule.trees), height=usage.height)


def compared(rows: Iterable[Row], bounds: Iterable[Fraction], *, is_restricted: bool) -> Comparison:
    """Set the gaps, after making sure that the methods agree.

    `bounds` are those proved for the problem as stated. If it `is_restricted` in trees, height or
    peers, the baselines lie outside it and may beat them.
    """
    listed, bound = list(rows), min(bounds, default=None)
    for row in listed:
        is_covered = not (is_restricted and row.status == BASELINE)
        if bound and row.algbw and row.algbw > bound and is_covered:
            raise CheckError(
                f"the methods disagree: {row.name} reaches {row.algbw}, "
                f"and another proved that nothing exceeds {bound}"
            )
    gaps = [max(Fraction(0), 1 - r.algbw / bound) if bound and r.algbw else None for r in listed]
    return Comparison(
        tuple(replace(r, gap=gap) for r, gap in zip(listed, gaps, strict=True)), bound
    )


def _cells(row: Row) -> list[str]:
    def count(number: int | None) -> str:
        return "" if number is None else f"{number:,}"

    seconds = (row.build_seconds, row.solve_seconds, row.check_seconds)
    return [
        row.name,
        row.status,
        decimal(row.algbw) if row.algbw else "",
        "" if row.gap is None else percent(row.gap),
        count(row.variables),
        count(row.constraints),
        *("" if value is None else f"{value:.3f}" for value in seconds),
        count(row.trees),
        count(row.height),
    ]
