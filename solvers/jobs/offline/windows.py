"""Exact re-solving of windows: a few jobs move in time on their nodes, and all others stay.

Put the window's jobs in any order, and start each at the first time at which it fits. Some order
gives a best schedule, so branch and bound over the orders solves the window.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from tightcut.formulations.jobs.sequence import Step, schedule_in_order
from tightcut.instances.jobs.problem import Problem
from tightcut.schedules.jobs.solution import Schedule
from tightcut.solvers.clock import Clock, OutOfTimeError
from tightcut.solvers.kernel import Indices

WINDOW_JOBS = 6  # Each further job makes a window about four times as slow.

_Needs = dict[int | str, int]  # GPUs by node and by quota.


class _Profile(NamedTuple):
    """`free[r, k]` is what is left of the rth resource from `times[k]` to the next time."""

    times: Indices
    free: Indices

    def first_fit(self, submit: int, duration: int, needs: Indices) -> int:
        full = np.flatnonzero((self.free < needs[:, None]).any(axis=0))
        full = full[self.times[full + 1] > submit]
        starts = np.concatenate([[submit], self.times[full + 1]])
        is_gap = np.append(starts[:-1] + duration <= self.times[full], True)
        return int(starts[is_gap.argmax()])

    def with_run(self, start: int, duration: int, needs: Indices) -> "_Profile":
        times = np.union1d(self.times, [start, start + duration])
        free = self.free[:, np.searchsorted(self.times, times, side="right") - 1]
        free[:, (start <= times) & (times < start + duration)] -= needs[:, None]
        return _Profile(times, free)


def solve_windows(problem: Problem, schedule: Schedule, clock: Clock) -> Schedule:
    """Solve a window round each job that waits, the longest wait first, while there is time."""
    windows = _Windows(problem, schedule)
    waits = windows.starts - windows.submits
    waiting = np.argsort(-waits, kind="stable")[: np.count_nonzero(waits)].tolist()
    with suppress(OutOfTimeError):
        for done, job in enumerate(waiting):
            clock.step("solving windows", done / len(waiting))
            windows.solve(windows.around(job), clock)
    starts = windows.starts.tolist()
    order = sorted(range(len(starts)), key=starts.__getitem__)
    return schedule_in_order(problem, (Step(j, windows.taken[j], starts[j]) for j in order))


class _Windows:
    def __init__(self, problem: Problem, schedule: Schedule) -> None:
        self._problem, self.taken = problem, list(map(problem.cluster.taken, schedule.gpus))
        times = problem.submits, problem.durations, schedule.starts
        self.submits, self._durations, self.starts = np.array(times, np.int64)

    def around(self, job: int) -> list[int]:
        """The job, and the largest that run on its nodes or quotas before it could have ended."""
        end, needs = self.starts[job] + self._durations[job], self._needs(job)
        near = self._running(self.submits[job], end)
        rivals = [j for j in near if j != job and needs.keys() & self._needs(j).keys()]
        rivals.sort(key=lambda j: -self._problem.sizes[j] * self._problem.durations[j])
        return [job, *rivals[: WINDOW_JOBS - 1]]

    def solve(self, jobs: list[int], clock: Clock) -> None:
        submits, durations = self._problem.submits, self._problem.durations
        least = sum(int(self.starts[j]) - submits[j] for j in jobs)
        resources = list(dict.fromkeys(name for j in jobs for name in self._needs(j)))
        needs = {j: np.array([self._needs(j).get(name, 0) for name in resources]) for j in jobs}

        def branch(profile: _Profile, placed: dict[int, int], waited: int) -> None:
            nonlocal least
            if not clock.seconds_left:
                raise OutOfTimeError
            left = [j for j in jobs if j not in placed]
            firsts = {j: profile.first_fit(submits[j], durations[j], needs[j]) for j in left}
            bound = waited + sum(start - submits[j] for j, start in firsts.items())
            if not left and bound < least:
                least, self.starts[list(placed)] = bound, list(placed.values())
            for j, start in firsts.items():
                # A job is passed over if another could run from start to end before it.
                if bound < least and all(start < s + durations[k] for k, s in firsts.items()):
                    after = profile.with_run(start, durations[j], needs[j])
                    branch(after, placed | {j: start}, waited + start - submits[j])

        # No job of a better schedule waits as long as all of them do now.
        last = max(submits[j] + durations[j] for j in jobs) + least
        branch(self._others(jobs, resources, min(submits[j] for j in jobs), last), {}, 0)

    def _others(self, jobs: list[int], names: list[int | str], first: int, last: int) -> _Profile:
        others = [j for j in self._running(first, last) if j not in jobs]
        rows = [[needs.get(name, 0) for name in names] for needs in map(self._needs, others)]
        held = np.array(rows, np.int64).reshape(-1, len(names))
        starts, ends = self.starts[others], self.starts[others] + self._durations[others]
        times = np.unique(np.concatenate([[first], starts, ends]))
        changes = np.zeros((len(times), len(names)), np.int64)
        np.subtract.at(changes, np.searchsorted(times, starts), held)
        np.add.at(changes, np.searchsorted(times, ends), held)
        sizes, quotas = self._problem.cluster.sizes, self._problem.quotas
        changes[0] += [quotas[name] if isinstance(name, str) else sizes[name] for name in names]
        return _Profile(times, changes.cumsum(axis=0).T)

    def _running(self, first: int, last: int) -> list[int]:
        is_running = (self.starts < last) & (self.starts + self._durations > first)
        return list(np.flatnonzero(is_running).tolist())

    def _needs(self, job: int) -> _Needs:
        gpus, _, _, holders = self._problem.request(job)
        return dict([*self.taken[job].items(), *((holder, gpus) for holder in holders)])
