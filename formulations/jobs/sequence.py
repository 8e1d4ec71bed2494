"""From an order of jobs and their nodes to a schedule, in whole ticks."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from tightcut.instances.jobs.problem import Problem
from tightcut.schedules.jobs.solution import Schedule


class Step(NamedTuple):
    """A job, and how many GPUs it takes of each of its nodes."""

    job: int
    taken: Mapping[int, int]


def schedule_in_order(problem: Problem, steps: Iterable[Step]) -> Schedule:
    """Start each job as early as its submission, its nodes and the job before it allow."""
    per_node, now = problem.cluster.gpus_per_node, 0
    ready = [0] * problem.cluster.gpus
    starts = [0] * len(problem.jobs)
    gpus: list[Sequence[int]] = [()] * len(problem.jobs)
    for job, taken in steps:
        chosen = []
        for node, count in sorted(taken.items()):
            on_node = range(node * per_node, (node + 1) * per_node)
            chosen += sorted(on_node, key=ready.__getitem__)[:count]
        now = max(now, problem.submits[job], *(ready[gpu] for gpu in chosen))
        for gpu in chosen:
            ready[gpu] = now + problem.durations[job]
        starts[job], gpus[job] = now, sorted(chosen)
    return Schedule(starts, gpus)
