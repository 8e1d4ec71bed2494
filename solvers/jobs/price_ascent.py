"""Finds prices for `certificates.jobs.prices`, by subgradient ascent in floating point.

At given prices each job picks its cheapest start. Prices then rise where the picks overfill the
cluster and fall elsewhere. They span many orders of magnitude, so the steps (by
Adam's rule) are on their logarithms. The grid of times starts coarse and is refined. Effort is
counted in starts tried and not in seconds, so the result does not depend on the machine.
"""

import numpy as np

from tightcut.certificates.jobs.capacity import blocks, useful_blocks
from tightcut.instances.jobs.problem import Problem
from tightcut.schedules.jobs.solution import Prices, Schedule
from tightcut.solvers.clock import Clock, OutOfTimeError
from tightcut.solvers.kernel import Floats, Indices, helper, kernel

_BLOCK_SIZES = 4  # Each size of block has a row of prices.
_GRIDS = (16, 64, 256, 1024, 4096)  # Their intervals. Each starts from the prices of the last.
_ROUNDS, _MAX_TRIES_ON_A_GRID = 200, 100_000_000  # Whichever comes first ends a grid.
_MAX_TRIES_TO_CHECK = 8_000_000  # The checker repeats one round, in Python.
# A round moves a price by about this part of itself, which shrinks geometrically on each grid.
_FIRST_STEP, _LAST_STEP = 0.5, 0.01
# Adam averages the subgradient over about 5 rounds, and its square over about 20.
_MOMENTUM, _SQUARE_WEIGHT = 0.8, 0.05
_LEAST_RATE = 1e-5  # Of the greatest. A price that fell further would take too long to recover.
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
            # The next grid has four times the tries, and is no use far finer than the events.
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
        self.blocks = useful_blocks(problem, _BLOCK_SIZES)
        self._supply = np.array([float(blocks(cluster, cluster.gpus, h)) for h in self.blocks])
        self._held = np.array([[float(blocks(cluster, g, h)) for h in self.blocks] for g in sizes])
        self.best: Prices | None = None
        self._best_bound = 0.0

    def climb(self, times: Floats, rates: Floats, clock: Clock, done: float) -> tuple[Floats, int]:
        """The best rates on one grid, by block and interval, and the tries in its last round."""
        capacity = np.outer(self._supply, np.diff(times))
        mean, square = np.zeros_like(rates), np.zeros_like(rates)
        best, best_bound, spent, rounds = rates, -np.inf, 0, 0
        try:
            while (part := max(rounds / _ROUNDS, spent / _MAX_TRIES_ON_A_GRID)) < 1:
                clock.step("pricing time", done + part / len(_GRIDS))
                charges, use, tries = self._relax(times, self._held @ rates)
                if (bound := charges - (rates * capacity).sum()) > best_bound:
                    best, best_bound = rates, bound
                excess = self._held.T @ use / capacity - 1
                mean += (1 - _MOMENTUM) * (excess - mean)
                square += max(_SQUARE_WEIGHT, 1 / (rounds + 1)) * (excess**2 - square)
                step = _FIRST_STEP * (_LAST_STEP / _FIRST_STEP) ** part
                rates = rates * np.exp(step * mean / (np.sqrt(square) + 1e-9))
                rates = np.maximum(rates, _LEAST_RATE * rates.max())
                spent, rounds = spent + tries + use.size, rounds + 1
        finally:
            if best_bound > self._best_bound:
                whole = [[int(rate * _DENOMINATOR) for rate in row] for row in best.tolist()]
                by_block = dict(zip(self.blocks, whole, strict=True))
                self.best = Prices([int(time) for time in times], by_block, _DENOMINATOR)
                self._best_bound = best_bound
        return best, tries

    def _relax(self, times: Floats, rates: Floats) -> tuple[float, Floats, int]:
        """The sum of the jobs' least charges, their run time by size and interval, and the tries.

        `rates[size]` is what a job of that size pays for a tick in each interval.
        """
        paid, use, entering = np.zeros((3, len(rates), len(times)))
        paid[:, 1:] = np.cumsum(rates * np.diff(times), axis=1)
        jobs = self.submits, self.durations, self._size_of
        charges, tries = _cheapest_starts(times, rates, paid, *jobs, use, entering)
        return charges, use[:, :-1] + np.cumsum(entering[:, :-1], axis=1) * np.diff(times), tries


@kernel(
    compile_seconds=1.5,
    steps=lambda times, submits: 2 * len(submits) * len(times) * _ROUNDS,
    indexes_only=True,
)
def _cheapest_starts(
    times: Floats,
    rates_by_size: Floats,
    paid_by_size: Floats,
    submits: Floats,
    durations: Floats,
    size_of: Indices,
    use: Floats,
    entering: Floats,
) -> tuple[float, int]:
    """`entering` counts the jobs that start in each interval, less those that end in it.

    `use` corrects that for the parts of the first and last intervals in which they run.
    """
    steps = len(times) - 1
    total, tries = 0.0, 0
    for job in range(len(submits)):
        size, submit, duration = size_of[job], submits[job], durations[job]
        rates, paid = rates_by_size[size], paid_by_size[size]
        # Slide the job later, stopping whenever its start or its end enters a new interval.
        first, last = _interval(times, submit), _interval(times, submit + duration)
        start, least, best = submit, np.inf, (submit, first, last)
        while start - submit < least:
            tries += 1
            charge = start - submit + paid[last] - paid[first]
            if last < steps:
                charge += rates[last] * (start + duration - times[last])
            if first < steps:
                charge -= rates[first] * (start - times[first])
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
        entering[size][first] += 1
        entering[size][last] -= 1
        use[size][first] -= start - times[first]
        use[size][last] += start + duration - times[last]
    return total, tries


@helper
def _interval(times: Floats, moment: float) -> int:
    """The last k with times[k] <= moment."""
    low, high = 0, len(times)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if times[middle] <= moment else (low, middle)
    return low
