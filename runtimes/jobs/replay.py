"""Plays a schedule through, as a cluster manager would: each job locks its GPUs, and frees them."""

from collections.abc import Sequence
from typing import NamedTuple

from tightcut.instances.jobs.problem import Problem
from tightcut.schedules.jobs.solution import Schedule, Ticks

_END, _PAUSE, _SUBMIT, _START = range(4)  # Their order within one moment.


class Playback(NamedTuple):
    """`completed` jobs found themselves queued and their GPUs free, and ran to their end."""

    completed: int
    peak_gpus: int
    peak_queue: int


def play(problem: Problem, schedule: Schedule) -> Playback:
    events: list[tuple[Ticks, int, int, Sequence[int]]] = [
        (submit, _SUBMIT, job, ()) for job, submit in enumerate(problem.submits)
    ]
    ends = schedule.ends(problem)
    for start, end, job, held in schedule.stints(problem):
        if start < end:
            last = _END if end == ends[job] else _PAUSE
            events += [(start, _START, job, held), (end, last, job, held)]
    events.sort()
    queued: set[int] = set()
    running: set[int] = set()
    free = set(range(problem.cluster.gpus))
    completed = peak_gpus = peak_queue = 0
    now = events[0][0]
    for moment, kind, job, held in events:
        if moment > now:
            peak_gpus = max(peak_gpus, problem.cluster.gpus - len(free))
            peak_queue, now = max(peak_queue, len(queued)), moment
        gpus = set(held)
        if kind == _SUBMIT:
            queued.add(job)
        elif kind == _START and job in queued and gpus <= free and len(gpus) == problem.sizes[job]:
            queued.remove(job)
            running.add(job)
            free -= gpus
        elif kind in (_END, _PAUSE) and job in running:
            running.remove(job)
            free |= gpus
            completed += kind == _END
            if kind == _PAUSE:
                queued.add(job)
    return Playback(completed, peak_gpus, peak_queue)
