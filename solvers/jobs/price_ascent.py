"""Finds prices for `certificates.jobs.prices`, by ascent on its bound in floating point.

At given prices each job picks its cheapest start. Prices then rise where the picks overfill the
cluster and fall elsewhere. They span many orders of magnitude, so the steps are on their
logarithms, with momentum. The grid of times starts coarse and is refined. Effort is counted in
starts tried and not in seconds, so the result does not depend on the machine.
"""

import numpy as np

from tightcut.certificates.jobs.capacity import blocks, telling_blocks
from tightcut.instances.jobs.problem import Problem
from tightcut.schedules.jobs.solution import Prices, Schedule
from tightcut.solvers.clock import Clock, OutOfTimeError
from tightcut.solvers.kernel import Floats, Indices, helper, kernel

_BLOCK_SIZES = 4
_GRIDS = (16, 64, 256, 1024, 4096)
_ROUNDS = 200
_MAX_TRIES_ON_A_GRID = 100_000_000
_MAX_TRIES_TO_CHECK = 8_000_000  # The checker repeats one round, in Python.
_FIRST_STEP, _LAST_STEP = 0.5, 0.01
_MOMENTUM = 0.8
_DENOMINATOR = 1 << 40


def find_prices(problem: Problem, schedule: Schedule, clock: Clock) -> Prices | None:
    """The best prices found, if any prove that jobs must wait. A good `schedule` lays the grid."""
    starts = np.array(schedule.starts, dtype=float)
    ascent = _Ascent(problem)
    total_wait = float((starts - ascent.submits).sum())
    if not total_wait:
        return None
    events = np.unique([ascent.submits, starts, starts + ascent.durations])
    times = events[[0, -1]]
    rates = np.full((len(ascent.blocks), 1), total_wait / (problem.cluster.gpus * events[-1]))
    try:
        for level, steps in enumerate(_GRIDS):
            places = np.linspace(0, len(events) - 1, steps + 1)
            finer = np.unique(np.interp(places, np.arange(len(events)), events).round())
            rates = rates[:, np.searchsorted(times, finer[:-1], side="right") - 1]
            times = finer
            rates, tries = ascent.climb(times, rates, clock, level / len(_GRIDS))
            if 4 * tries > _MAX_TRIES_TO_CHECK or steps > 8 * len(events):
                break
    except OutOfTimeError:
        pass
    return ascent.best


class _Ascent:
    def __init__(self, problem: Problem) -> None:
        cluster = problem.cluster
        self.submits = np.array(problem.submits, dtype=float)
        self.durations = np.array(problem.durations, dtype=float)
        sizes, self._size_of = np.unique(problem.sizes, return_inverse=True)
        self.blocks = telling_blocks(problem, _BLOCK_SIZES)
        self._supply = np.array([float(blocks(cluster, cluster.gpus, h)) for h in self.blocks])
        self._held = np.array([[float(blocks(cluster, g, h)) for h in self.blocks] for g in sizes])
        self.best: Prices | None = None
        self._best_bound = 0.0

    def climb(self, times: Floats, rates: Floats, clock: Clock, done: float) -> tuple[Floats, int]:
        """The best rates on one grid, by block and interval, and the tries in its last round."""
        capacity = np.outer(self._supply, np.diff(times))
        drift, spread = np.zeros_like(rates), np.zeros_like(rates)
        best, best_bound, spent, rounds = rates, -np.inf, 0, 0
        try:
            while (part := max(rounds / _ROUNDS, spent / _MAX_TRIES_ON_A_GRID)) < 1:
                clock.step("pricing time", done + part / len(_GRIDS))
                charges, use, tries = _cheapest_starts(
                    times, self._held @ rates, self.submits, self.durations, self._size_of
                )
                if (bound := charges - (rates * capacity).sum()) > best_bound:
                    best, best_bound = rates, bound
                excess = self._held.T @ use / capacity - 1
                drift += (1 - _MOMENTUM) * (excess - drift)
                spread += max(0.05, 1 / (rounds + 1)) * (excess**2 - spread)
                step = _FIRST_STEP * (_LAST_STEP / _FIRST_STEP) ** part
                rates = rates * np.exp(step * drift / (np.sqrt(spread) + 1e-9))
                rates = np.maximum(rates, 1e-5 * rates.max())
                spent, rounds = spent + tries + use.size, rounds + 1
        finally:
            if best_bound > self._best_bound:
                whole = [[int(rate * _DENOMINATOR) for rate in row] for row in best.tolist()]
                by_block = dict(zip(self.blocks, whole, strict=True))
                self.best = Prices([int(time) for time in times], by_block, _DENOMINATOR)
                self._best_bound = best_bound
        return best, tries


@kernel(compile_seconds=0, steps=lambda: 1)
def _cheapest_starts(
    times: Floats, rates: Floats, submits: Floats, durations: Floats, size_of: Indices
) -> tuple[float, Floats, int]:
    """The sum of the jobs' least charges, their run time by size and interval, and the tries.

    `rates[size]` is what a job of that size pays for a tick in each interval.
    """
    sizes, steps = rates.shape
    paid = np.zeros((sizes, steps + 1))
    for size in range(sizes):
        paid[size, 1:] = np.cumsum(rates[size] * np.diff(times))
    use, entering = np.zeros((sizes, steps + 1)), np.zeros((sizes, steps + 1))
    total, tries = 0.0, 0
    for job in range(len(submits)):
        size, submit, duration = size_of[job], submits[job], durations[job]
        # Slide the job later, stopping whenever its start or its end enters a new interval.
        first, last = _interval(times, submit), _interval(times, submit + duration)
        start, least, best = submit, np.inf, (submit, first, last)
        while start - submit < least:
            tries += 1
            charge = start - submit + paid[size, last] - paid[size, first]
            if last < steps:
                charge += rates[size, last] * (start + duration - times[last])
            if first < steps:
                charge -= rates[size, first] * (start - times[first])
            if charge < least:
                least, best = charge, (start, first, last)
            if first == steps:
                break
            if last < steps and times[last + 1] - duration <= times[first + 1]:
                last += 1
                start = times[last] - duration
            else:
                first += 1
                start = times[first]
        total += least
        start, first, last = best
        entering[size, first] += 1
        entering[size, last] -= 1
        use[size, first] -= start - times[first]
        use[size, last] += start + duration - times[last]
    for size in range(sizes):
        use[size, :steps] += np.cumsum(entering[size, :steps]) * np.diff(times)
    return total, use[:, :steps].copy(), tries


@helper
def _interval(times: Floats, moment: float) -> int:
    """The last k with times[k] <= moment."""
    low, high = 0, len(times)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if times[middle] <= moment else (low, middle)
    return low
