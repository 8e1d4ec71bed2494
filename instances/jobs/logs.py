"""The two logs that are no tables with a header: SWF, and Philly's JSON."""

import re
from itertools import islice
from typing import Any

import msgspec

from tightcut.instances.errors import InputError, located, quoted
from tightcut.instances.jobs import trace
from tightcut.instances.jobs.times import Cells, DateOrder, date_order_of
from tightcut.instances.jobs.trace import Trace, TraceBuilder
from tightcut.instances.tables import is_comment

_SWF_FIELDS = 18
_SWF_LINE = re.compile(r"(?m)^[ \t]*[^;#\s].*$")
_UNKNOWN = -1
_PART_STATUSES = ("2", "3", "4")  # Of a job that was checkpointed or swapped out.


def is_swf(text: str) -> bool:
    """Whether one of the first lines is a job: a title may stand above it."""
    lines = (match[0].split() for match in islice(_SWF_LINE.finditer(text), 5))
    return any(_is_swf_job(fields) for fields in lines)


def _is_swf_job(fields: list[str]) -> bool:
    """Some logs add fields of their own, after the standard's."""
    if len(fields) <= _SWF_FIELDS:
        return len(fields) == _SWF_FIELDS and fields[0].isdecimal()
    return all(re.fullmatch(r"-?[\d.]+", field) for field in fields[:_SWF_FIELDS])


def read_swf(text: str, requested_times: bool) -> Trace:
    """The Standard Workload Format, in which -1 is unknown."""
    builder, cells, has_begun = TraceBuilder(), Cells(" "), False
    builder.assume("that each processor in the SWF file is a GPU")
    whole_jobs: set[str] = set()
    parts: dict[str, list[list[Any]]] = {}
    for number, line in enumerate(text.split("\n"), 1):
        fields = line.partition(";")[0].split()
        if not fields or is_comment(fields[0]) or not (has_begun or fields[0].isdecimal()):
            continue
        has_begun = True
        with located(f"line {number}"):
            if len(fields) < _SWF_FIELDS:
                raise InputError(f"a job in SWF has {_SWF_FIELDS} fields, not {len(fields)}")
            submit, wait, run, given, asked, limit = (
                cells.number(fields[field - 1], f"field {field}") for field in (2, 3, 4, 5, 8, 9)
            )
            gpus = asked if given == _UNKNOWN else given
            user, group, partition = (fields[k - 1].replace("-1", "") for k in (12, 13, 16))
            estimate = limit if requested_times and limit > 0 else None
            job = [fields[0], submit, run, 0 if gpus == _UNKNOWN else gpus, estimate, None, ""]
            job += [None, "", partition, user, group, wait if wait >= 0 else None]
            if fields[10] in _PART_STATUSES:
                parts.setdefault(fields[0], []).append(job)
            else:
                whole_jobs.add(fields[0])
                _add_swf_job(job, builder)
    for name, (first, *later) in parts.items():
        for _ in range(len(later) + (name in whole_jobs)):
            builder.leave_out(trace.PART_OF_A_JOB)
        if name not in whole_jobs:
            builder.assume("that the parts of a checkpointed job run as one")
            first[2] += sum(max(part[2], 0) for part in later)
            with located(f"job {quoted(name)}"):
                _add_swf_job(first, builder)
    return builder.build()


def _add_swf_job(job: list[Any], builder: TraceBuilder) -> None:
    _, submit, run, *_ = job
    if _UNKNOWN in (submit, run):
        builder.leave_out(trace.NEVER_STARTED if run == _UNKNOWN else trace.BAD_TIMES)
    else:
        builder.add(*job)


class _Server(msgspec.Struct):
    gpus: list[str]


class _Attempt(msgspec.Struct):
    start_time: str | None = None
    end_time: str | None = None
    detail: list[_Server] = []


class _PhillyJob(msgspec.Struct):
    jobid: str
    submitted_time: str
    attempts: list[_Attempt] = []
    user: str | None = None
    vc: str | None = None


def read_philly_log(text: str, order: DateOrder | None) -> Trace:
    """Philly's `cluster_job_log`."""
    try:
        logged = msgspec.json.decode(text, type=list[_PhillyJob])
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"JSON, but not Philly's cluster_job_log: {error}") from None
    order = order or date_order_of(job.submitted_time for job in logged)
    builder, cells = TraceBuilder(), Cells(order=order)
    for job in logged:
        with located(f"job {quoted(job.jobid)}"):
            _add_philly_job(job, cells, builder)
    return builder.build(from_first_submit=True)


def _add_philly_job(job: _PhillyJob, cells: Cells, builder: TraceBuilder) -> None:
    def is_known(time: str | None) -> bool:
        return time not in (None, "", "None")

    started = [attempt for attempt in job.attempts if is_known(attempt.start_time)]
    if not started or not is_known(started[-1].end_time):
        builder.leave_out(trace.NOT_FINISHED if started else trace.NEVER_STARTED)
        return
    spans = [
        cells.moment(str(end), "end_time") - cells.moment(str(start), "start_time")
        for start, end in ((attempt.start_time, attempt.end_time) for attempt in started)
        if is_known(end)
    ]
    if min(spans) < 0:  # The times have no zone, so a change of the clocks can cause this.
        builder.leave_out(trace.BAD_TIMES)
        return
    if len(job.attempts) > 1:
        builder.assume("that a job's finished attempts run as one, on the GPUs of the last")
    gpus = sum(len(server.gpus) for server in started[-1].detail)
    submit = cells.moment(job.submitted_time, "submitted_time")
    wait = cells.moment(str(started[0].start_time), "start_time") - submit
    builder.add(
        *(job.jobid, submit, sum(spans), gpus),
        nodes=len(started[-1].detail),
        user=job.user or "",
        tenant=job.vc or "",
        recorded_wait=wait if wait >= 0 else None,
    )
