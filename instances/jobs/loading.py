"""From whatever describes jobs (a workload's name, a file, a list) to a trace, and back to CSV."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any, TypeAlias

from tightcut.instances.errors import InputError, choose, located, option, quoted, spelt
from tightcut.instances.exact import whole
from tightcut.instances.files import FilePath, read_text, write_whole
from tightcut.instances.jobs.generator import MIXES, generate, is_workload
from tightcut.instances.jobs.layouts import LAYOUTS, Layout, Row
from tightcut.instances.jobs.logs import is_swf, read_philly_log, read_swf
from tightcut.instances.jobs.times import Cells, DateOrder, date_order_of
from tightcut.instances.jobs.trace import (
    JOB_FIELDS,
    TOTAL_ROW,
    TOTALS,
    Job,
    Trace,
    TraceBuilder,
    fields_of,
)
from tightcut.instances.tables import Table, column_key, csv_bytes, decimal_mark, find_table

TraceSource: TypeAlias = Trace | FilePath | Iterable[Sequence[Any] | Mapping[str, Any]]

MAX_SEED = 2**63 - 1
_OWNERS = ("user", "tenant", "partition")  # These may be called "sum" and mean no total.
_SPREADSHEET_DAYS = (25_569, 73_051)  # 1970 to 2100


def load_trace(
    source: TraceSource,
    *,
    seed: int = 0,
    date_order: str | None = None,
    requested_times: bool = False,
) -> Trace:
    """Jobs from a file, a workload such as "mixed:1000", a data frame, or jobs, tuples or dicts.

    Args:
        source: A file is recognised by its content: the plain CSV, `sacct -P`, SWF, or a Philly,
            Helios, Acme or Alibaba 2023 layout.
        seed: For a generated workload.
        date_order: "day-first" or "month-first", for dates such as 01/02/2024.
        requested_times: Take the time limits in sacct or SWF as the estimates.
    """
    order = None if date_order is None else choose(DateOrder, date_order, "date order")
    if not isinstance(source, str | os.PathLike):
        if order or requested_times:
            raise InputError(
                f"{option('date_order')} and {option('requested_times')} apply only to a file"
            )
        return source if isinstance(source, Trace) else _from_rows(source)
    with located(source):
        if is_workload(source):
            if order:
                raise InputError(f"{option('date_order')} applies only to a file")
            trace = generate(str(source), whole(seed, "the seed", 0, MAX_SEED))
        else:
            trace = _read(source, order, requested_times)
        unknown = sum(job.estimate is None for job in trace.jobs) if requested_times else 0
        if unknown == len(trace.jobs):
            raise InputError(f"{option('requested_times')} needs the time limits of sacct or SWF")
    if unknown:
        exact = f"that the {unknown:,} jobs without a time limit have exact estimates"
        return replace(trace, assumptions=(*trace.assumptions, exact))
    return trace


def save_trace(trace: Trace, path: FilePath) -> None:
    """Write the plain CSV, with those further columns that any job has."""
    fields = [f for f in JOB_FIELDS if any(getattr(j, f) not in (None, "") for j in trace.jobs)]
    header = ["job_id" if field == "id" else field for field in fields]
    rows = ([_cell(getattr(job, field)) for field in fields] for job in trace.jobs)
    write_whole(path, csv_bytes([header, *rows]))


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None else f"{Decimal(value.numerator) / value.denominator:f}"


def _from_rows(rows: Any) -> Trace:
    if hasattr(rows, "columns") and hasattr(rows, "notna"):  # A data frame. Its gaps are NaN.
        rows = [row.dropna().to_dict() for _, row in rows.astype(object).iterrows()]
    if not isinstance(rows, Iterable):
        raise InputError(f"expected a path, a workload or jobs, not {type(rows).__name__}")
    builder = TraceBuilder()
    for position, row in enumerate(rows):
        with located(f"the job at position {position}"):
            try:
                if isinstance(row, Job):
                    job = row
                elif isinstance(row, Mapping):
                    job = Job(**{"id" if key == "job_id" else key: row[key] for key in row})
                else:
                    job = Job(*[] if isinstance(row, str) else row)
            except TypeError:
                fields = ", ".join(JOB_FIELDS)
                raise InputError(f"{quoted(row)} needs the first four of {fields}") from None
            builder.add(*fields_of(job))
    return builder.build()


def _read(path: FilePath, order: DateOrder | None, requested_times: bool) -> Trace:
    if str(path) != "-" and not os.path.lexists(path):
        raise InputError(f"no such file or workload; the workloads are {', '.join(MIXES)}")
    text = read_text(path).replace("\r\n", "\n").replace("\r", "\n")
    if re.match(r'\s*{\s*"format":\s*"tightcut/', text):
        verify = spelt("`tightcut verify`", "`tightcut.verify()`")
        raise InputError(f"this is a solution file; give it to {verify}")
    text = _without_pipes_in_names(text)
    if table := find_table(text, lambda columns: not _nearest(columns).missing(columns)):
        return _read_table(table, order, requested_times)
    if text.lstrip().startswith(("[", "{")):
        return read_philly_log(text, order)
    if is_swf(text):
        return read_swf(text, requested_times)
    if table := find_table(text, lambda columns: len(_found(_nearest(columns), columns)) > 1):
        layout = _nearest(table.columns)
        missing = " and ".join(layout.missing(table.columns))
        raise InputError(f"the header lacks {missing}, which the {layout.name} layout needs")
    raise InputError(
        "not a trace that tightcut reads: expected a header with job_id,submit,duration,gpus, "
        "the output of sacct -P, SWF, or a Philly, Helios, Acme or Alibaba 2023 file"
    )


def _without_pipes_in_names(text: str) -> str:
    """sacct quotes nothing, so the surplus separators of a row are taken for part of its name."""
    header = re.search(r"(?im)^(?:[^|\n]*\|)*?JobName\|.*$|^.*\|JobName$", text[:100_000])
    if not header:
        return text
    titles = [column_key(title) for title in header[0].split("|")]
    place, lines = titles.index("jobname"), text[header.end() :].split("\n")
    for number, line in enumerate(lines):
        if len(cells := line.split("|")) >= len(titles):
            cells[place : place + 1 + len(cells) - len(titles)] = ["name"]
            lines[number] = "|".join(cells)
    return text[: header.end()] + "\n".join(lines)


def _found(layout: Layout, columns: Collection[str]) -> Collection[str]:
    return layout.positions(list(dict.fromkeys(columns)))


def _nearest(columns: Collection[str]) -> Layout:
    """The first layout that is complete, or else the one that comes closest."""
    complete = (layout for layout in LAYOUTS if not layout.missing(columns))
    return next(complete, None) or max(
        reversed(LAYOUTS), key=lambda layout: len(_found(layout, columns))
    )


def _read_table(table: Table, order: DateOrder | None, requested_times: bool) -> Trace:
    layout = _nearest(table.columns)
    positions = layout.positions(table.columns)
    columns, rows = table.columns, []
    twins = [(k, columns.index(c)) for k, c in enumerate(columns) if c in columns[:k]]
    for line, row in table.rows:
        for twin, first in twins:
            if first in positions.values() and row[twin] != row[first]:
                title = quoted(columns[first])
                raise InputError(f"line {line}: two columns are called {title}; remove one")
        rows.append((line, {field: row[k] for field, k in positions.items()}))

    builder = TraceBuilder()
    if rows and any(column_key(rows[-1][1][f]) in TOTALS for f in positions if f not in _OWNERS):
        builder.leave_out(TOTAL_ROW)
        rows.pop()

    def column(*fields: str) -> Iterator[str]:
        return (cells[field] for _, cells in rows for field in fields if field in cells)

    numbers = column("submit", "start", "end", "duration", "gpus", "estimate", "iterations")
    order = order or date_order_of(column("submit", "start", "end"))
    reader = Cells(table.delimiter, decimal_mark(numbers), order)
    try:
        for line, cells in rows:
            layout.read(Row(cells, line, reader, builder, requested_times))
    except InputError as error:
        raise InputError(f"line {line}: {error}") from None
    if reader.lacks_seconds:
        builder.assume("0 seconds where a time shows none; a spreadsheet may have dropped them")
    trace = builder.build(from_first_submit=reader.has_dates)
    low, high = _SPREADSHEET_DAYS
    if layout.has_dates and all(low <= job.submit <= high for job in trace.jobs):
        raise InputError(
            f"line {rows[0][0]}: the submit time {quoted(rows[0][1]['submit'])} looks like a "
            "spreadsheet's count of days; format the times as dates, and save again"
        )
    return trace
