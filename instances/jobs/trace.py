"""Jobs as they were submitted, before any cluster is chosen for them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from operator import attrgetter
from typing import Any, NamedTuple, Self

from tightcut.instances.errors import InputError, option, quoted
from tightcut.instances.exact import Number, exact, whole

Seconds = int | Fraction

MAX_JOBS = 2_000_000
MAX_SECONDS = 10**11
MICROSECONDS = 10**6

# Why a row is left out. These are keys of `left_out` in JSON.
NEVER_STARTED = "never started"
NOT_FINISHED = "not finished"
NO_GPU = "no GPU"
NO_RUN_TIME = "no run time"
JOB_STEP = "job step"
BAD_TIMES = "unusable times"
TOTAL_ROW = "row of totals"
AFTER_FIRST = "after --first"
TOO_LARGE = "too large for the cluster"
NO_SUCH_NODE = "no node of its type or partition"
OVER_QUOTA = "larger than its quota"
PART_OF_A_JOB = "part of a job"

TOTALS = ("total", "totals", "grandtotal", "sum", "summe", "gesamt")  # Labels of a last row.

ONLY_GPUS_COUNT = "that jobs wait only for GPUs, and never for CPUs or memory"


class _JobTuple(NamedTuple):
    id: str
    submit: Seconds
    duration: Seconds
    gpus: int
    estimate: Seconds | None = None
    iterations: Seconds | None = None
    model: str = ""


_DETAILS = ("nodes", "gpu_type", "partition", "user", "tenant", "recorded_wait")
_NO_DETAILS = (None, "", "", "", "", None)
_details_of = attrgetter(*_DETAILS)
JOB_FIELDS = (*_JobTuple._fields, *_DETAILS)


class Job(_JobTuple):
    """A job that needs `gpus` at once for `duration` seconds, from `submit` on.

    Policies see `estimate` in place of the duration, if there is one. Only pbs and sbs use
    `iterations`, and only sbs the name of the `model`. A job is a named tuple of these seven.

    It may ask for an equal part of its GPUs on each of so many `nodes`, for one of the types
    "a|b", and for one of the partitions "p,q". `recorded_wait` is what its log says it waited.
    These details are attributes outside the tuple, whose length programs rely on.
    """

    nodes: int | None = None
    gpu_type: str = ""
    partition: str = ""
    user: str = ""
    tenant: str = ""
    recorded_wait: Seconds | None = None

    def __new__(
        cls,
        id: str,
        submit: Seconds,
        duration: Seconds,
        gpus: int,
        estimate: Seconds | None = None,
        iterations: Seconds | None = None,
        model: str = "",
        nodes: int | None = None,
        gpu_type: str = "",
        partition: str = "",
        user: str = "",
        tenant: str = "",
        recorded_wait: Seconds | None = None,
    ) -> Self:
        job = tuple.__new__(cls, (id, submit, duration, gpus, estimate, iterations, model))
        if (details := (nodes, gpu_type, partition, user, tenant, recorded_wait)) != _NO_DETAILS:
            vars(job).update(zip(_DETAILS, details, strict=True))
        return job

    def _replace(self, **changes: Any) -> Self:
        return type(self)(**self._asdict() | vars(self) | changes)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a job cannot be changed; use _replace({name}=...)")

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Job) and _details_of(self) != _details_of(other):
            return False
        return tuple.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return tuple.__hash__(self)

    def __repr__(self) -> str:
        details = (f", {k}={v!r}" for k, v in vars(self).items() if v not in (None, ""))
        return f"{super().__repr__()[:-1]}{''.join(details)})"


fields_of = attrgetter(*JOB_FIELDS)


@dataclass(frozen=True, repr=False)
class Trace:
    """Jobs in order of submission, with the count of rows `left_out` for each reason."""

    jobs: tuple[Job, ...]
    left_out: Mapping[str, int] = field(default_factory=dict)
    assumptions: tuple[str, ...] = field(default=(), compare=False)

    def __repr__(self) -> str:
        return f"<Trace: {len(self.jobs)} jobs, {sum(self.left_out.values())} rows left out>"


class TraceBuilder:
    """Collects jobs, refusing what cannot be and counting what it leaves out."""

    def __init__(self) -> None:
        self._jobs: list[Job] = []
        self._left_out: Counter[str] = Counter()
        self._assumptions: dict[str, None] = {}

    def leave_out(self, reason: str) -> None:
        self._left_out[reason] += 1

    def assume(self, assumption: str) -> None:
        self._assumptions[assumption] = None

    def add(
        self,
        name: object,
        submit: Number,
        duration: Number,
        gpus: object,
        estimate: Number | None = None,
        iterations: Number | None = None,
        model: object = "",
        nodes: object = None,
        gpu_type: object = "",
        partition: object = "",
        user: object = "",
        tenant: object = "",
        recorded_wait: Number | None = None,
    ) -> None:
        submit, duration = self._seconds(submit, "submit"), self._seconds(duration, "duration")
        if type(gpus) is not int or gpus < 0:
            gpus = whole(str(gpus), "gpus", 0, 10**9)
        if not gpus or not duration:
            self.leave_out(NO_RUN_TIME if gpus else NO_GPU)
            return
        if len(self._jobs) == MAX_JOBS:
            raise InputError(f"the trace has more than the limit of {MAX_JOBS:,} jobs")
        if estimate is not None and not (estimate := self._seconds(estimate, "estimate")):
            raise InputError("estimate must be above zero; leave it empty if there is none")
        if iterations is not None:
            iterations = amount(iterations, "iterations", 10**18)
        spread = None if nodes is None else whole(str(nodes), "nodes", 0, 10**9) or None
        if spread and gpus % spread:
            self.assume("that a job whose GPUs do not divide among its nodes may use fewer nodes")
            spread = None
        if recorded_wait is not None:
            recorded_wait = self._seconds(recorded_wait, "recorded_wait")
        needs = submit, duration, gpus, estimate, iterations, str(model), spread
        names = str(gpu_type), str(partition), str(user), str(tenant)
        self._jobs.append(Job(str(name), *needs, *names, recorded_wait))

    def build(self, *, from_first_submit: bool = False) -> Trace:
        """The trace. Jobs that were submitted together keep the order of their adding."""
        jobs = sorted(self._jobs, key=attrgetter("submit"))
        if not jobs:
            raise no_jobs(self._left_out)
        if from_first_submit:
            first = jobs[0].submit
            jobs = [Job(job.id, simplest(job.submit - first), *fields_of(job)[2:]) for job in jobs]
        name, count = Counter(job.id for job in jobs).most_common(1)[0]
        if count > 1:
            self.assume(f"that rows with the same id, such as {quoted(name)}, are separate jobs")
        return Trace(tuple(jobs), dict(self._left_out), tuple(self._assumptions))

    def _seconds(self, value: Number, what: str) -> Seconds:
        seconds = amount(value, what)
        if MICROSECONDS % seconds.denominator == 0:
            return seconds
        self.assume("that times may be rounded to the microsecond")
        return simplest(Fraction(round(seconds * MICROSECONDS), MICROSECONDS))


def simplest(number: Seconds) -> Seconds:
    """Whole numbers as integers, which are many times faster than fractions."""
    return number.numerator if number.denominator == 1 else number


def amount(value: object, what: str, most: int = MAX_SECONDS) -> Seconds:
    """`value` as an exact number from zero to `most`."""
    number = value if type(value) is int else simplest(exact(value, what))
    if number < 0:
        raise InputError(f"{what} is negative ({_shown(number)}); correct or remove it")
    if number > most:
        unit = "; times are in seconds" if most == MAX_SECONDS else ""
        raise InputError(f"{what} is above the limit of {most:.0e}{unit}")
    return number


def no_jobs(left_out: Mapping[str, int]) -> InputError:
    reasons = f"; left out: {left_out_text(left_out)}" if left_out else ""
    return InputError(f"there is no job to schedule{reasons}")


def left_out_text(left_out: Mapping[str, int]) -> str:
    shown = {AFTER_FIRST: f"after {option('first')}"}
    return ", ".join(f"{n:,} {shown.get(reason, reason)}" for reason, n in sorted(left_out.items()))


def _shown(number: Seconds) -> str:
    return f"{float(number):g}" if number > -1e300 else quoted(number)
