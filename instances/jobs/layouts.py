"""The tables of jobs that are recognised, and what a row of each means."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

from tightcut.instances.errors import InputError, quoted
from tightcut.instances.jobs import trace
from tightcut.instances.jobs.node_lists import gpus_in
from tightcut.instances.jobs.times import Cells
from tightcut.instances.jobs.trace import MICROSECONDS, Seconds, TraceBuilder
from tightcut.instances.tables import column_key, unguarded

_ABSENT = {"", "unknown", "none", "null", "nan", "nat", "na", "n/a", "#n/a", "-"}
_NAMES = ("gpu_type", "partition", "user", "tenant")


@dataclass
class Row:
    """One row, by field. Reading it adds a job to `builder`, or leaves it out."""

    cells: Mapping[str, str]
    line: int
    reader: Cells
    builder: TraceBuilder
    requested_times: bool

    def has(self, field: str) -> bool:
        return self.cells.get(field, "").lower() not in _ABSENT

    def number(self, field: str) -> Seconds:
        return self.reader.number(self._required(field), field)

    def span(self, field: str) -> Seconds:
        return self.reader.span(self._required(field), field)

    def moment(self, field: str) -> Seconds:
        return self.reader.moment(self._required(field), field)

    def add(
        self,
        submit: Seconds,
        duration: Seconds,
        gpus: Seconds,
        estimate: Seconds | None = None,
        **further: Any,
    ) -> None:
        """`further` fields of the job go before those that the row has under the same name."""
        cells = self.cells
        own: dict[str, Any] = {f: unguarded(cells[f]) for f in _NAMES if f in cells and self.has(f)}
        for field in ("iterations", "nodes"):
            if field in cells and field not in further and self.has(field):
                own[field] = self.number(field)
        if "recorded_wait" in cells and self.has("recorded_wait"):
            own["recorded_wait"] = self.span("recorded_wait")
        if "cpus" in cells:
            self.builder.assume(trace.ONLY_GPUS_COUNT)
        name, model = cells.get("id") or f"line-{self.line}", unguarded(cells.get("model", ""))
        self.builder.add(
            unguarded(name), submit, duration, gpus, estimate, model=model, **own | further
        )

    def _required(self, field: str) -> str:
        if not self.cells[field]:
            raise InputError(f"{field} is empty; fill it in or remove the row")
        return self.cells[field]


class Layout(NamedTuple):
    """Each field's possible titles, the usual one first. "a|b" in `required` asks for either."""

    name: str
    titles: Mapping[str, str]
    required: str
    read: Callable[[Row], None]
    has_dates: bool = False

    def positions(self, columns: list[str]) -> dict[str, int]:
        found = {}
        for field, titles in self.titles.items():
            if title := next((t for t in titles.split() if column_key(t) in columns), None):
                found[field] = columns.index(column_key(title))
        return found

    def missing(self, columns: Collection[str]) -> list[str]:
        """The usual title of each required column that is not there."""
        choices = (
            " ".join(self.titles[field] for field in either.split("|")).split()
            for either in self.required.split()
        )
        return [titles[0] for titles in choices if not {*map(column_key, titles)} & {*columns}]


def _read_plain(row: Row) -> None:
    estimate = row.span("estimate") if row.has("estimate") else None
    row.add(row.moment("submit"), row.span("duration"), row.number("gpus"), estimate)


def _read_helios_slice(row: Row) -> None:
    row.builder.assume("that submit_time is in microseconds, as it is in this layout")
    submit = Fraction(row.number("submit"), MICROSECONDS)
    row.add(submit, row.span("duration"), row.number("gpus"))


def _read_logged(
    row: Row, gpus: Seconds | None = None, estimate: Seconds | None = None, **further: Any
) -> None:
    """A row with the moments of submission, start and end."""
    if "start" in row.cells and not row.has("start"):
        row.builder.leave_out(trace.NEVER_STARTED)
    elif "end" in row.cells and not row.has("end"):
        row.builder.leave_out(trace.NOT_FINISHED)
    else:
        gpus = row.number("gpus") if gpus is None else gpus
        submit = row.moment("submit")
        wait = row.moment("start") - submit if "start" in row.cells else -1
        recorded = (
            wait if wait >= 0 else None
        )  # A requeue or a change of the clocks can undercut 0.
        row.add(submit, _run_time(row), gpus, estimate, recorded_wait=recorded, **further)


def _run_time(row: Row) -> Seconds:
    # Slurm's own count is right even across a change of the clocks.
    if "elapsed" in row.cells:
        return _slurm_span(row, "elapsed")
    if "start" not in row.cells:
        raise InputError("the run time needs the column Elapsed, or both Start and End")
    if (duration := row.moment("end") - row.moment("start")) < 0:
        raise InputError(
            f"the duration is negative: the end {quoted(row.cells['end'])} is before the start "
            f"{quoted(row.cells['start'])}; correct or remove the row"
        )
    return duration


def _slurm_span(row: Row, field: str) -> Seconds:
    cell = row.cells[field]
    return row.reader.span(f"0:{cell}", field) if cell.count(":") == 1 else row.span(field)


def _read_alibaba(row: Row) -> None:
    if row.has("share") and 0 < row.number("share") < 1000:
        row.builder.assume("that a pod which asks for part of a GPU holds all of it")
    _read_logged(row, nodes=1)


def _read_sacct(row: Row) -> None:
    if "." in row.cells.get("id", ""):
        row.builder.leave_out(trace.JOB_STEP)
        return
    if row.cells.get("state", "").upper().startswith(("RUNNING", "SUSPENDED")):
        row.builder.leave_out(trace.NOT_FINISHED)
        return
    if row.cells.get("allocated") == "" and not (row.has("start") and row.has("resources")):
        has_run = row.has("start") and row.cells["start"] != row.cells.get("end")
        row.builder.leave_out(trace.NO_GPU if has_run else trace.NEVER_STARTED)
        return
    resources = row.cells.get("allocated") or row.cells["resources"]
    if resources.endswith("+"):
        raise InputError(f"sacct has cut {quoted(resources)} short; run it again with -P")
    gpus, types = gpus_in(resources)
    further: dict[str, Any] = {"gpu_type": "|".join(types)}
    if nodes := re.search(r"(?:^|,)node=(\d{1,9})(?=,|$)", resources):
        further["nodes"] = int(nodes[1])
    elif not row.cells.get("nodes", "").isdecimal():  # A pending job may show a range.
        further["nodes"] = None
    if gpus and re.search(r"(?:^|,)(cpu|mem)=", resources):
        row.builder.assume(trace.ONLY_GPUS_COUNT)
    if gpus and row.has("eligible") and row.cells["eligible"] != row.cells["submit"]:
        row.builder.assume("that jobs which were held or had dependencies could start at once")
    estimate = None
    if row.requested_times and row.cells.get("limit_minutes", "")[:1].isdigit():
        estimate = 60 * row.number("limit_minutes")
    elif row.requested_times and row.cells.get("limit", "")[:1].isdigit():
        estimate = _slurm_span(row, "limit")
    _read_logged(row, gpus, estimate or None, **further)


# Acme's own `duration` may count from the submission, so its timestamps come first.
LAYOUTS = (
    Layout(
        "Helios or Acme",
        {"id": "job_id", "submit": "submit_time", "gpus": "gpu_num"}
        | {"start": "start_time", "end": "end_time", "nodes": "node_num", "cpus": "cpu_num"}
        | {"user": "user", "tenant": "vc"},
        "submit gpus start end",
        _read_logged,
        has_dates=True,
    ),
    Layout(
        "Helios slice",
        {"id": "job_id", "submit": "submit_time", "duration": "duration_s", "gpus": "num_chips"}
        | {"nodes": "num_nodes", "gpu_type": "chip_type", "user": "user", "tenant": "tenant"},
        "submit duration gpus",
        _read_helios_slice,
    ),
    Layout(
        "Philly",
        {"id": "jobid", "submit": "timestamp", "duration": "duration", "gpus": "num_gpus"}
        | {"tenant": "cluster vc"},
        "submit duration gpus",
        _read_plain,
        has_dates=True,
    ),
    Layout(
        "Alibaba 2023",
        {"id": "name", "submit": "creation_time", "gpus": "num_gpu", "share": "gpu_milli"}
        | {"start": "scheduled_time", "end": "deletion_time"}
        | {"gpu_type": "gpu_spec", "cpus": "cpu_milli"},
        "submit gpus start end",
        _read_alibaba,
    ),
    Layout(
        "sacct",
        {"id": "JobID JobIDRaw", "submit": "Submit", "start": "Start", "end": "End"}
        | {"elapsed": "ElapsedRaw Elapsed", "state": "State"}
        | {"allocated": "AllocTRES", "resources": "AllocGRES ReqTRES ReqGRES"}
        | {"limit_minutes": "TimelimitRaw", "limit": "Timelimit", "eligible": "Eligible"}
        | {"nodes": "NNodes AllocNodes", "partition": "Partition"}
        | {"user": "User", "tenant": "Account"},
        "submit elapsed|end allocated|resources",
        _read_sacct,
        has_dates=True,
    ),
    Layout(
        "plain",
        {"id": "job_id id job name", "submit": "submit submit_s submit_time submitted arrival"}
        | {"duration": "duration duration_s duration_seconds", "gpus": "gpus num_gpus gpu_count"}
        | {"estimate": "estimate estimate_s", "iterations": "iterations", "model": "model"}
        | {field: field for field in ("nodes", "recorded_wait", *_NAMES)},
        "submit duration gpus",
        _read_plain,
    ),
)
