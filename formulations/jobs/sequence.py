"""From an order of jobs and their nodes to a schedule."""

from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from tightcut.instances.jobs.problem import Problem
from tightcut.schedules.jobs.solution import Schedule


class Step(NamedTuple):
    """A job, how many GPUs it takes of each of its nodes, and a tick that it must wait for."""

    job: int
    taken: Mapping[int, int]
    not_before: int | Fraction = 0


def schedule_in_order(problem: Problem, steps: Iterable[Step]) -> Schedule:
    """Start each job as early as its step, submission and nodes, and the job before it, allow."""
    per_node = problem.cluster.gpus_per_node
    now: int | Fraction = 0
    ready, starts = [now] * problem.cluster.gpus, [now] * len(problem.jobs)
    gpus: list[Sequence[int]] = [()] * len(problem.jobs)
    for job, taken, not_before in steps:
        chosen = []
        for node, count in sorted(taken.items()):
            on_node = range(node * per_node, (node + 1) * per_node)
            chosen += sorted(on_node, key=ready.__getitem__)[:count]
        now = max(now, not_before, problem.submits[job], *(ready[gpu] for gpu in chosen))
        for gpu in chosen:
            ready[gpu] = now + problem.durations[job]
        starts[job], gpus[job] = now, sorted(chosen)
    return Schedule(starts, gpus)
