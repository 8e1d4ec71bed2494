"""Checks a schedule of jobs, and measures it."""

from collections import Counter, defaultdict
from fractions import Fraction
from typing import NamedTuple

from tightcut.instances.errors import CheckError, quoted
from tightcut.instances.jobs.problem import Problem
from tightcut.schedules.jobs.solution import Schedule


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


def check_schedule(problem: Problem, schedule: Schedule) -> None:
    """Each job runs once, whole, not before its submission, on GPUs that it has to itself."""
    if not len(problem.jobs) == len(schedule.starts) == len(schedule.gpus):
        raise CheckError("the schedule does not run each job exactly once")
    per_node, all_gpus = problem.cluster.gpus_per_node, problem.cluster.gpus
    last_on: dict[int, tuple[int | Fraction, int]] = {}

    def fault(index: int, text: str) -> CheckError:
        return CheckError(f"job {quoted(problem.jobs[index].id)} {text}")

    for j in sorted(range(len(problem.jobs)), key=schedule.starts.__getitem__):
        start, gpus, size = schedule.starts[j], schedule.gpus[j], problem.sizes[j]
        if start < problem.submits[j]:
            raise fault(j, "starts before it is submitted")
        if not size == len(gpus) == len(set(gpus)):
            raise fault(j, f"needs {size} distinct GPUs, and is given {quoted(list(gpus))}")
        if min(gpus) < 0 or max(gpus) >= all_gpus:
            raise fault(j, "uses a GPU that the cluster does not have")
        if size > 1:
            by_node = Counter(gpu // per_node for gpu in gpus)
            if sum(count < per_node for count in by_node.values()) > 1:
                raise fault(j, "is scattered: all of its nodes but one must be whole")
        held = (start + problem.durations[j], j)
        for gpu in gpus:
            if gpu in last_on and last_on[gpu][0] > start:
                other = quoted(problem.jobs[last_on[gpu][1]].id)
                raise fault(j, f"starts on GPU {gpu} while job {other} still runs there")
            last_on[gpu] = held


def measure(problem: Problem, schedule: Schedule) -> Metrics:
    """The figures of a schedule that has passed `check_schedule`."""
    count, tick = len(problem.jobs), Fraction(1, problem.ticks_per_second)
    waits = sorted(s - submit for s, submit in zip(schedule.starts, problem.submits, strict=True))
    span = max(s + duration for s, duration in zip(schedule.starts, problem.durations, strict=True))
    work = sum(g * duration for g, duration in zip(problem.sizes, problem.durations, strict=True))
    total, squares = sum(waits), sum(wait * wait for wait in waits)
    too_long = problem.starved_after * problem.ticks_per_second

    def percentile(rank: int) -> Fraction:
        return waits[(rank * count - 1) // 100] * tick

    # What the nodes in use hold and no job has is exactly the free part of partly used nodes.
    stranded = _busy_node_time(problem, schedule) - Fraction(work, problem.cluster.gpus_per_node)
    return Metrics(
        mean_wait=total * tick / count,
        makespan=span * tick,
        utilization=Fraction(work, span * problem.cluster.gpus),
        starved=sum(wait > too_long for wait in waits),
        jobs_per_hour=3600 * count / (span * tick),
        p95_wait=percentile(95),
        p99_wait=percentile(99),
        max_wait=percentile(100),
        wait_variance=(count * squares - total**2) * tick**2 / (count * (count - 1) or 1),
        fragmentation=stranded / span,
    )


def _busy_node_time(problem: Problem, schedule: Schedule) -> int | Fraction:
    """The time for which a node runs any job, summed over the nodes."""
    per_node = problem.cluster.gpus_per_node
    busy_until: defaultdict[int, int | Fraction] = defaultdict(int)
    total: int | Fraction = 0
    for j in sorted(range(len(problem.jobs)), key=schedule.starts.__getitem__):
        start, end = schedule.starts[j], schedule.starts[j] + problem.durations[j]
        for node in {gpu // per_node for gpu in schedule.gpus[j]}:
            if end > busy_until[node]:
                total += end - max(start, busy_until[node])
                busy_until[node] = end
    return total
