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
    """Start each job as early as its step, submission, nodes, quotas and predecessor allow."""
    now: int | Fraction = 0
    ready, starts = [now] * problem.cluster.gpus, [now] * len(problem.jobs)
    gpus: list[Sequence[int]] = [()] * len(problem.jobs)
    quotas = {h: [now] * min(q, problem.cluster.gpus) for h, q in problem.quotas.items()}
    for job, taken, not_before in steps:
        chosen = []
        for node, count in sorted(taken.items()):
            chosen += sorted(problem.cluster.gpus_of[node], key=ready.__getitem__)[:count]
        now = max(now, not_before, problem.submits[job], *(ready[gpu] for gpu in chosen))
        size, own = len(chosen), [quotas[holder] for holder in problem.request(job).holders]
        now = max([now, *(free_at[size - 1] for free_at in own)])
        for free_at in own:
            free_at[:] = sorted([now + problem.durations[job]] * size + free_at[size:])
        for gpu in chosen:
            ready[gpu] = now + problem.durations[job]
        starts[job], gpus[job] = now, sorted(chosen)
    return Schedule(starts, gpus)
