"""Finds prices for `certificates.jobs.prices`, by subgradient ascent in floating point.

At given prices each job picks its cheapest start. Prices then rise where the picks overfill a
resource and fall elsewhere. They span many orders of magnitude, so the steps (by Adam's rule) are
on their logarithms. The grid of times starts coarse and is refined. Effort is counted in starts
tried and not in seconds, so the result does not depend on the machine.
"""

from contextlib import suppress

import numpy as np

from tightcut.instances.jobs.problem import Problem
from tightcut.schedules.jobs.solution import ConflictCuts, Prices, Schedule
from tightcut.solvers.clock import Clock, OutOfTimeError
from tightcut.solvers.jobs.bounds.adam import Adam
from tightcut.solvers.jobs.bounds.conflict_cuts import CutRelaxation, has_wide_jobs
from tightcut.solvers.jobs.bounds.relaxations import (
    ROUNDS,
    PreemptiveRelaxation,
    Relaxation,
    StarvationRelaxation,
    Tariff,
)
from tightcut.solvers.kernel import Floats

_GRIDS = (16, 64, 256, 1024, 4096)  # Their intervals. Each starts from the prices of the last.
_MAX_TRIES_ON_A_GRID = 100_000_000  # This ends a grid, unless its rounds are over first.
_MAX_TRIES_TO_CHECK = 8_000_000  # The checker repeats one round, in Python.
# A round moves a price by about this part of itself, which shrinks geometrically on each grid.
_FIRST_STEP, _LAST_STEP = 0.5, 0.01
_LEAST_RATE = 1e-5  # Of the greatest. A price that fell further would take too long to recover.
_DENOMINATOR = 1 << 40


class Ascent:
    """`prices` are the best found, if any prove a `bound` above zero. `starts` are their picks."""

    def __init__(self, relaxation: Relaxation) -> None:
        self._relaxation = relaxation
        self.prices: Prices | None = None
        self.bound, self.starts = 0.0, relaxation.jobs.submits

    def run(self, schedule: Schedule, cost: float, clock: Clock) -> "Ascent":
        """A good `schedule` lays the grid, and its `cost` sets the scale of the first prices."""
        relaxation, starts = self._relaxation, np.array(schedule.starts, dtype=float)
        events = np.unique([relaxation.jobs.submits, starts, starts + relaxation.jobs.durations])
        times = events[[0, -1]]
        rates = np.full((len(relaxation.names), 1), cost / (relaxation.supply[0] * events[-1]))
        with suppress(OutOfTimeError):
            for level, steps in enumerate(_GRIDS if cost else ()):
                places = np.linspace(0, len(events) - 1, steps + 1)
                finer = np.unique(np.interp(places, np.arange(len(events)), events).round())
                rates = rates[:, np.searchsorted(times, finer[:-1], side="right") - 1]
                times = finer
                rates, tries = self._climb(times, rates, clock, level / len(_GRIDS))
                # The next grid has four times the tries, and is no use far finer than the events.
                if 4 * tries > _MAX_TRIES_TO_CHECK or steps > 8 * len(events):
                    break
        return self

    def _climb(self, times: Floats, rates: Floats, clock: Clock, done: float) -> tuple[Floats, int]:
        """The best rates on one grid, by resource and interval, and the tries in its last round."""
        relaxation, lengths, adam = self._relaxation, np.diff(times), Adam()
        capacity = np.outer(relaxation.supply, lengths)
        best, best_bound, earlier_bound, spent, rounds = rates, -np.inf, self.bound, 0, 0
        try:
            while (part := max(rounds / ROUNDS, spent / _MAX_TRIES_ON_A_GRID)) < 1:
                clock.step("pricing time", done + part / len(_GRIDS))
                by_kind, paid = np.zeros((2, len(relaxation.held), len(times)))
                by_kind[:, :-1] = relaxation.held @ rates
                paid[:, 1:] = np.cumsum(by_kind[:, :-1] * lengths, axis=1)
                charges, use, tries = relaxation.respond(Tariff(times, by_kind, paid))
                if (bound := charges - (rates * capacity).sum()) > best_bound:
                    best, best_bound = rates, bound
                if bound > self.bound:
                    self.bound, self.starts = bound, relaxation.starts.copy()
                    relaxation.keep()
                step = _FIRST_STEP * (_LAST_STEP / _FIRST_STEP) ** part
                relaxation.step(step)
                excess = relaxation.held.T @ use / capacity - 1
                rates = rates * np.exp(step * adam.direction(excess))
                rates = np.maximum(rates, _LEAST_RATE * rates.max())
                spent, rounds = spent + tries + use.size, rounds + 1
        finally:
            if self.bound > earlier_bound:
                by_name = dict(zip(relaxation.names, map(_whole, best), strict=True))
                self.prices = Prices([int(time) for time in times], by_name, _DENOMINATOR)
        return best, tries


def price_waits(problem: Problem, schedule: Schedule, clock: Clock) -> Ascent:
    kind = Relaxation if problem.restart_cost is None else PreemptiveRelaxation
    return Ascent(kind(problem)).run(schedule, float(sum(schedule.waits(problem))), clock)


def find_cuts(problem: Problem, schedule: Schedule, clock: Clock) -> ConflictCuts | None:
    """Prices with conflict cuts, where there are wide jobs and the cuts hold."""
    if problem.restart_cost is not None or not has_wide_jobs(problem):
        return None
    relaxation = CutRelaxation(problem)
    prices = Ascent(relaxation).run(schedule, float(sum(schedule.waits(problem))), clock).prices
    return prices and ConflictCuts(prices, _whole(relaxation.best_shares))


def price_starvation(problem: Problem, schedule: Schedule, clock: Clock) -> Prices | None:
    patience = problem.starved_after * problem.ticks_per_second
    starved = sum(wait > patience for wait in schedule.waits(problem))
    return Ascent(StarvationRelaxation(problem)).run(schedule, starved, clock).prices


def _whole(values: Floats) -> list[int]:
    return [int(value * _DENOMINATOR) for value in values.tolist()]
