"""Schedules and prices as users see and build them: by job id, in seconds on the trace's clock."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from tightcut.instances.errors import CheckError, quoted, some, suggestion
from tightcut.instances.exact import Number, common_scale, exact, whole
from tightcut.instances.jobs.cluster import MAX_GPUS
from tightcut.instances.jobs.problem import Problem
from tightcut.instances.jobs.trace import MICROSECONDS, Job, Seconds, amount
from tightcut.schedules.given import GIVEN, as_in_a_file, expect, faults_of, listed
from tightcut.schedules.jobs import solution
from tightcut.schedules.jobs.file import (
    MAX_PRICE_STEPS,
    MAX_RESOURCES,
    decode_solution,
    encode_solution,
)
from tightcut.schedules.jobs.solution import (
    ConflictCuts,
    Prices,
    ResourceName,
    Schedule,
    Solution,
    StateProof,
)


class Run(NamedTuple):
    """When a job starts, in seconds on the trace's clock, and on which GPUs."""

    job: Job
    start: Seconds
    gpus: tuple[int, ...]


class Stint(NamedTuple):
    """A time for which a job holds some GPUs without a break."""

    job: Job
    start: Seconds
    end: Seconds
    gpus: tuple[int, ...]


class Price(NamedTuple):
    """From `start` to `end`, a block of `gpus` costs `rate` seconds of waiting each second.

    Or else a GPU does, `within` a quota such as "tenant:vision" or nodes such as "nodes:0-3,8".
    """

    start: Number
    end: Number
    rate: Number
    gpus: int = 1
    within: str = ""


class Certificate(NamedTuple):
    """Evidence for a bound. Any `prices` give one on the mean wait; where they overlap they add.

    `proof` lists the states of a complete search, as a result hands it out. It relies on the
    prices that it came with. `cuts` and `starvation_prices`, too, are as a result hands them out.
    """

    prices: Sequence[Price] = ()
    proof: StateProof | None = None
    cuts: ConflictCuts | None = None
    starvation_prices: Prices | None = None


def name_certificate(certificate: solution.Certificate, problem: Problem) -> Certificate:
    times, rates, denominator = certificate.prices or Prices((), {}, 1)
    spans = list(pairwise(map(problem.to_seconds, times)))
    prices = (
        Price(start, end, Fraction(rate, denominator), *((1, h) if isinstance(h, str) else (h,)))
        for h, steps in rates.items()
        for (start, end), rate in zip(spans, steps, strict=True)
        if rate
    )
    return Certificate(tuple(prices), *certificate[1:])


def number_certificate(given: object, problem: Problem) -> solution.Certificate:
    """The inverse of `name_certificate`, for what a user gives. It checks form, not proofs."""
    certificate = expect(given, Certificate, "tightcut.jobs.Certificate")
    prices = [expect(p, Price, "tightcut.jobs.Price") for p in listed(certificate.prices, "prices")]
    steps = _steps(prices, problem) if prices else None
    if all(part is None for part in certificate[1:]):
        return solution.Certificate(steps)
    unplaced = Schedule(problem.submits, [()] * len(problem.jobs))
    numbered = solution.Certificate(steps, *certificate[1:])
    with as_in_a_file():
        text = encode_solution(Solution(problem, unplaced, GIVEN, numbered), {})
        return decode_solution(text.decode())[0].certificate


def _steps(prices: Sequence[Price], problem: Problem) -> Prices:
    def tick(moment: Number) -> int:
        if (ticks := problem.to_ticks(exact(moment, "a price's time"))).denominator != 1:
            step = Fraction(1, problem.ticks_per_second)
            raise CheckError(f"{quoted(moment)} is not a multiple of the trace's step, {step} s")
        return int(ticks)

    rates, denominator = common_scale(exact(price.rate, "a rate") for price in prices)
    changes: dict[ResourceName, dict[int, int]] = defaultdict(lambda: defaultdict(int))
    for price, rate in zip(prices, rates, strict=True):
        if rate < 0 or (start := tick(price.start)) >= (end := tick(price.end)):
            raise CheckError(f"{quoted(price)} is negative, or does not end after it starts")
        own = changes[price.within or whole(price.gpus, "the GPUs of a block", 1, MAX_GPUS)]
        own[start] += rate
        own[end] -= rate
    times = sorted({time for own in changes.values() for time in own})
    if len(times) > MAX_PRICE_STEPS + 1 or len(changes) > MAX_RESOURCES:
        raise CheckError(f"the limits are {MAX_PRICE_STEPS:,} steps and {MAX_RESOURCES} resources")
    steps = {h: list(accumulate(own[time] for time in times[:-1])) for h, own in changes.items()}
    return Prices(times, steps, denominator)


def number_runs(
    given: object, problem: Problem
) -> tuple[list[int | Fraction], list[list[int]] | None]:
    """Each job's start in ticks, and its GPUs unless no job is given any.

    Jobs that share an id are taken in order of submission.
    """
    if isinstance(given, Mapping):
        pairs = given.items()
        given = [(job, *run) if isinstance(run, tuple | list) else (job, run) for job, run in pairs]
    unscheduled: dict[str, deque[int]] = defaultdict(deque)
    for index, job in enumerate(problem.jobs):
        unscheduled[job.id].append(index)
    starts, placed = dict[int, int | Fraction](), dict[int, list[int]]()
    for item in listed(given, "the schedule"):
        if len(row := listed(item, "a run")) not in (2, 3):
            raise CheckError(f"a run is a job, its start and perhaps its GPUs, not {quoted(item)}")
        index = _take(row[0], unscheduled, problem)
        with faults_of(f"job {quoted(problem.jobs[index].id)}"):
            starts[index] = problem.to_ticks(_start(row[1]))
            if len(row) == 3 and row[2] is not None:
                last = problem.cluster.gpus - 1
                placed[index] = [whole(gpu, "a GPU", 0, last) for gpu in listed(row[2], "its GPUs")]
    if missing := [name for name, left in unscheduled.items() if left]:
        raise CheckError(f"the schedule leaves out {some(missing)}")
    jobs = range(len(problem.jobs))
    if placed and (unplaced := [problem.jobs[j].id for j in jobs if j not in placed]):
        raise CheckError(f"no GPUs are given for {some(unplaced)}; place every job, or none")
    return [starts[j] for j in jobs], [placed[j] for j in jobs] if placed else None


def _start(value: object) -> Seconds:
    """A solution file holds no finer and no later time."""
    if MICROSECONDS % (start := amount(value, "its start", 10**18)).denominator:
        raise CheckError(f"its start must be whole microseconds, not {quoted(value)}")
    return start


def _take(job: Any, unscheduled: Mapping[str, deque[int]], problem: Problem) -> int:
    """The position of a job, given as itself or by its id, which then counts as scheduled."""
    name = str(job.id if isinstance(job, Job) else job)
    if name not in unscheduled:
        raise CheckError(f"there is no job {quoted(name)} to run{suggestion(name, unscheduled)}")
    if not (left := unscheduled[name]):
        raise CheckError(f"job {quoted(name)} is run twice")
    index = left[0]
    if isinstance(job, Job) and problem.jobs[index] != job:
        # A job from a solution file lacks some fields.
        index = max(left, key=lambda j: (problem.jobs[j] == job, problem.jobs[j][:4] == job[:4]))
    left.remove(index)
    return index
