"""Checks a schedule of jobs, and measures it."""

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from operator import itemgetter
from typing import NamedTuple

from tightcut.instances.errors import CheckError, quoted
from tightcut.instances.jobs.problem import Problem
from tightcut.schedules.jobs.solution import Schedule, Stint, Ticks


class Metrics(NamedTuple):
    """Times are seconds. Averages over time run from the first submission to the last end."""

    mean_wait: Fraction
    makespan: Fraction
    utilization: Fraction
    starved: int
    jobs_per_hour: Fraction
    p95_wait: Fraction
    p99_wait: Fraction
    max_wait: Fraction
    wait_variance: Fraction
    fragmentation: Fraction


def check_schedule(problem: Problem, schedule: Schedule) -> list[Stint]:
    """Each job runs whole, not before its submission, on fitting GPUs that it has to itself.

    Returns the stints in order of start.
    """
    if not len(problem.jobs) == len(schedule.starts) == len(schedule.gpus):
        raise CheckError("the schedule does not run each job exactly once")
    _check_pauses(problem, schedule)
    stints = sorted(schedule.stints(problem), key=itemgetter(0))
    hosts = [] if problem.is_uniform else [set(request.hosts) for request in problem.requests]
    last_on: dict[int, Stint] = {}
    for stint in stints:
        start, _, j, gpus = stint
        size = problem.sizes[j]
        if start < problem.submits[j]:
            raise _fault(problem, j, "starts before it is submitted")
        if not size == len(gpus) == len(set(gpus)):
            given = quoted(list(gpus))
            raise _fault(problem, j, f"needs {size} distinct GPUs, and is given {given}")
        if min(gpus) < 0 or max(gpus) >= problem.cluster.gpus:
            raise _fault(problem, j, "uses a GPU that the cluster does not have")
        if size > 1:
            _check_shape(problem, j, gpus)
        if hosts and not hosts[problem.request_numbers[j]].issuperset(problem.cluster.taken(gpus)):
            raise _fault(problem, j, "uses a node that is not of its GPU type or partition")
        for gpu in gpus:
            if gpu in last_on and last_on[gpu].end > start:
                other = quoted(problem.jobs[last_on[gpu].job].id)
                raise _fault(problem, j, f"starts on GPU {gpu} while job {other} still runs there")
            last_on[gpu] = stint
    if problem.quotas:
        _check_quotas(problem, stints)
    return stints


def _fault(problem: Problem, job: int, text: str) -> CheckError:
    return CheckError(f"job {quoted(problem.jobs[job].id)} {text}")


def _check_pauses(problem: Problem, schedule: Schedule) -> None:
    """Every stint does some of the job's work, after its restart."""
    for job, pauses in schedule.pauses.items():
        if problem.restart_cost is None:
            raise _fault(problem, job, "is pre-empted, but the problem has no restart cost")
        working_from = schedule.starts[job]
        left: Ticks = problem.durations[job]
        for stop, resume, _ in pauses:
            left -= stop - working_from
            if not (working_from <= stop <= resume and left > 0):
                raise _fault(problem, job, "is pre-empted while it is not at work")
            working_from = resume + problem.restart_ticks


def _check_shape(problem: Problem, job: int, gpus: Sequence[int]) -> None:
    taken, sizes = problem.cluster.taken(gpus), problem.cluster.sizes
    if spread := problem.request(job).spread:
        if set(taken.values()) != {len(gpus) // spread}:
            raise _fault(problem, job, f"needs an equal part on each of {spread} nodes")
    elif sum(count < sizes[node] for node, count in taken.items()) > 1:
        raise _fault(problem, job, "is scattered: all of its nodes but one must be whole")


def _check_quotas(problem: Problem, stints: Sequence[Stint]) -> None:
    held = Counter[str]()
    changes = [(s.start, len(s.gpus), s.job) for s in stints]
    for _, change, job in sorted(changes + [(s.end, -len(s.gpus), s.job) for s in stints]):
        for holder in problem.request(job).holders:
            held[holder] += change
            if held[holder] > problem.quotas[holder]:
                raise _fault(problem, job, f"takes {quoted(holder)} over its quota")


def percentile(ordered: Sequence[Ticks], rank: int) -> Ticks:
    """By nearest rank."""
    return ordered[(rank * len(ordered) - 1) // 100]


def measure(problem: Problem, schedule: Schedule) -> Metrics:
    """The figures of a schedule, or the `CheckError` of `check_schedule`."""
    stints = check_schedule(problem, schedule)
    count, tick = len(problem.jobs), Fraction(1, problem.ticks_per_second)
    waits, span = sorted(schedule.waits(problem)), max(schedule.ends(problem))
    work = sum(g * duration for g, duration in zip(problem.sizes, problem.durations, strict=True))
    total, squares = sum(waits), sum(wait * wait for wait in waits)
    too_long = problem.starved_after * problem.ticks_per_second

    return Metrics(
        mean_wait=total * tick / count,
        makespan=span * tick,
        utilization=Fraction(work, span * problem.cluster.gpus),
        starved=sum(wait > too_long for wait in waits),
        jobs_per_hour=3600 * count / (span * tick),
        p95_wait=percentile(waits, 95) * tick,
        p99_wait=percentile(waits, 99) * tick,
        max_wait=waits[-1] * tick,
        wait_variance=(count * squares - total**2) * tick**2 / (count * (count - 1) or 1),
        fragmentation=_stranded_node_time(problem, stints) / span,
    )


def _stranded_node_time(problem: Problem, stints: Sequence[Stint]) -> Fraction:
    """The free part of the nodes that run any job, summed over nodes and time."""
    sizes, node_of = problem.cluster.sizes, problem.cluster.node_of
    busy_until: list[Ticks] = [0] * len(sizes)
    idle = busy_until.copy()  # The GPU time of each node while it is in use, less that of its jobs.
    for start, end, _, gpus in stints:
        for gpu in gpus:
            node = node_of[gpu]
            idle[node] -= end - start
            if end > busy_until[node]:
                idle[node] += (end - max(start, busy_until[node])) * sizes[node]
                busy_until[node] = end
    return sum(map(Fraction, idle, sizes), Fraction(0))
