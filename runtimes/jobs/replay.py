"""Plays a schedule through, as a cluster manager would: each job locks its GPUs, and frees them."""

from typing import NamedTuple

from tightcut.instances.jobs.problem import Problem
from tightcut.schedules.jobs.solution import Schedule

_END, _SUBMIT, _START = range(3)  # Their order within one moment.


class Playback(NamedTuple):
    """`completed` jobs found themselves queued and their GPUs free, and ran to their end."""

    completed: int
    peak_gpus: int
    peak_queue: int


def play(problem: Problem, schedule: Schedule) -> Playback:
    events = []
    for job, start in enumerate(schedule.starts):
        end = start + problem.durations[job]
        events += [(problem.submits[job], _SUBMIT, job), (start, _START, job), (end, _END, job)]
    events.sort()
    queued: set[int] = set()
    running: set[int] = set()
    free = set(range(problem.cluster.gpus))
    completed = peak_gpus = peak_queue = 0
    now = events[0][0]
    for moment, kind, job in events:
        if moment > now:
            peak_gpus = max(peak_gpus, problem.cluster.gpus - len(free))
            peak_queue, now = max(peak_queue, len(queued)), moment
        gpus = set(schedule.gpus[job])
        if kind == _SUBMIT:
            queued.add(job)
        elif kind == _START and job in queued and gpus <= free and len(gpus) == problem.sizes[job]:
            queued.remove(job)
            running.add(job)
            free -= gpus
        elif kind == _END and job in running:
            free |= gpus
            completed += 1
    return Playback(completed, peak_gpus, peak_queue)
