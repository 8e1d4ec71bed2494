"""What jobs do at given prices, in floating point: each picks its cheapest way to run.

There is one relaxation for each bound of `certificates.jobs.prices`.
"""

from typing import NamedTuple

import numpy as np

from tightcut.certificates.jobs.resources import resource, useful_resources
from tightcut.instances.jobs.problem import Problem
from tightcut.solvers.jobs.arrays import count_up_to, drop_first, push
from tightcut.solvers.kernel import Floats, Indices, kernel

ROUNDS = 200  # On one grid of times.
_BLOCK_SIZES = 4  # Each size of block has a row of prices.


class Tariff(NamedTuple):
    """For each kind of job, its rate in each interval of `times`, and its rent up to each time.

    The rates have a last column of zeros, for all later times.
    """

    times: Floats
    rates: Floats
    paid: Floats


class Jobs(NamedTuple):
    """Jobs of one kind hold the same of every resource."""

    submits: Floats
    durations: Floats
    kinds: Indices


class Response(NamedTuple):
    """The sum of the least charges, the run time by kind and interval, and the starts tried."""

    charges: float
    use: Floats
    tries: int


class Relaxation:
    """Of the total wait. `starts` are the jobs' latest picks."""

    def __init__(self, problem: Problem) -> None:
        self.names = useful_resources(problem, _BLOCK_SIZES)
        resources = [resource(problem, name) for name in self.names]
        self.supply = np.array([supply for supply, _ in resources], float)
        by_request = np.array([held for _, held in resources], float).T
        self.held, kind_of = np.unique(by_request, axis=0, return_inverse=True)
        submits, durations = np.array([problem.submits, problem.durations], float)
        self.jobs = Jobs(submits, durations, kind_of.ravel()[np.array(problem.request_numbers)])
        self.starts, self.weights = submits.copy(), np.ones_like(submits)
        self._everyone = np.arange(len(submits))

    def respond(self, tariff: Tariff) -> Response:
        charges, tries = self._pick_starts(tariff, self._everyone)
        return Response(charges, self._use(tariff), tries)

    def step(self, size: float) -> None:
        """Move any multipliers of its own, after a response."""

    def keep(self) -> None:
        """Note that the last response gave the best bound so far."""

    def _pick_starts(
        self, tariff: Tariff, chosen: Indices, patience: float = np.inf, most: float = np.inf
    ) -> tuple[float, int]:
        return _cheapest_starts(
            tariff, self.jobs, chosen, self.weights, patience, most, self.starts
        )

    def _use(self, tariff: Tariff) -> Floats:
        use, entering = np.zeros((2, *tariff.rates.shape))
        _count_use(tariff.times, self.jobs, self.starts, use, entering)
        running: Floats = np.cumsum(entering[:, :-1], axis=1)
        return np.asarray(use[:, :-1] + running * np.diff(tariff.times))


class StarvationRelaxation(Relaxation):
    """Of the number of starved jobs. A job starts in time, or else pays 1 and holds nothing."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.weights[:] = 0
        self._patience = float(problem.starved_after * problem.ticks_per_second)

    def respond(self, tariff: Tariff) -> Response:
        charges, tries = self._pick_starts(tariff, self._everyone, self._patience, 1.0)
        return Response(charges, self._use(tariff), tries)


class PreemptiveRelaxation(Relaxation):
    """Of the total wait, if jobs may run in pieces. Only the checker adds the restart cost."""

    def respond(self, tariff: Tariff) -> Response:
        use, count = np.zeros_like(tariff.rates), len(tariff.times)
        heap = np.zeros(count), np.zeros(count, np.int64)
        charges, tries = _cheapest_pieces(tariff, self.jobs, *heap, np.zeros(count), use)
        return Response(charges, use[:, :-1], tries)


@kernel(
    compile_seconds=1.5,
    steps=lambda tariff, chosen: 2 * len(chosen) * len(tariff.times) * ROUNDS,
    indexes_only=True,
)
def _cheapest_starts(
    tariff: Tariff,
    jobs: Jobs,
    chosen: Indices,
    weights: Floats,
    patience: float,
    most: float,
    starts: Floats,
) -> tuple[float, int]:
    """No job waits longer than `patience`. One that would pay `most` gets the start -1."""
    times = tariff.times
    steps = len(times) - 1
    total, tries = 0.0, 0
    for job in chosen:
        submit, duration, weight = jobs.submits[job], jobs.durations[job], weights[job]
        rates, paid = tariff.rates[jobs.kinds[job]], tariff.paid[jobs.kinds[job]]
        # Slide the job later, stopping whenever its start or its end enters a new interval.
        first, last = count_up_to(times, submit) - 1, count_up_to(times, submit + duration) - 1
        start, least, starts[job] = submit, most, -1.0
        while weight * (start - submit) < least:
            tries += 1
            charge = weight * (start - submit) + paid[last] - paid[first]
            charge += rates[last] * (start + duration - times[last])
            charge -= rates[first] * (start - times[first])
            if charge < least:
                least, starts[job] = charge, start
            if first == steps or start >= submit + patience:
                break
            by_end = times[last + 1] - duration if last < steps else np.inf
            start = min(by_end, times[first + 1], submit + patience)
            if start == by_end:
                last += 1
            elif start == times[first + 1]:
                first += 1
        total += least
    return total, tries


@kernel(compile_seconds=0.7, steps=lambda starts: 20 * len(starts) * ROUNDS, indexes_only=True)
def _count_use(times: Floats, jobs: Jobs, starts: Floats, use: Floats, entering: Floats) -> None:
    """`entering` counts the jobs that start in each interval, less those that end in it.

    `use` corrects that for the parts of the first and last intervals in which they run.
    """
    for job in range(len(starts)):
        if starts[job] >= 0:
            kind, start, end = jobs.kinds[job], starts[job], starts[job] + jobs.durations[job]
            first, last = count_up_to(times, start) - 1, count_up_to(times, end) - 1
            entering[kind][first] += 1
            entering[kind][last] -= 1
            use[kind][first] -= start - times[first]
            use[kind][last] += end - times[last]


@kernel(
    compile_seconds=2,
    steps=lambda tariff, jobs: 4 * len(jobs.kinds) * len(tariff.times) * ROUNDS,
    indexes_only=True,
)
def _cheapest_pieces(
    tariff: Tariff, jobs: Jobs, keys: Floats, intervals: Indices, held: Floats, use: Floats
) -> tuple[float, int]:
    """As the checker does it. The intervals that a job holds are a heap, the dearest first."""
    times = tariff.times
    steps = len(times) - 1
    total, tries = 0.0, 0
    for job in range(len(jobs.kinds)):
        submit, duration, kind = jobs.submits[job], jobs.durations[job], jobs.kinds[job]
        rates, first = tariff.rates[kind], count_up_to(times, submit) - 1
        missing, rent, waiting, size = duration, 0.0, 0.0, 0
        least, best_wait, dearest = np.inf, 0.0, np.inf
        for k in range(first, steps + 1):
            if waiting >= least:
                break
            tries += 4  # It takes the checker as long as four starts.
            length = times[k + 1] - max(times[k], submit) if k < steps else duration
            taken = min(length, missing)
            missing, rent = missing - taken, rent + rates[k] * taken
            while not missing:
                if waiting + rent < least:
                    least, best_wait = waiting + rent, waiting
                    dearest = max(-keys[0] if size else 0.0, rates[k])
                if taken >= length or not size or -keys[0] <= rates[k]:
                    break
                swapped = min(held[intervals[0]], length - taken)
                held[intervals[0]] -= swapped
                rent += (rates[k] + keys[0]) * swapped
                taken, waiting = taken + swapped, waiting + swapped
                if not held[intervals[0]]:
                    size = drop_first(keys, intervals, size)
            waiting += length - taken
            if taken:
                held[k], size = taken, push(keys, intervals, size, -rates[k], k)
        total += least
        end, missing = submit + duration + best_wait, duration
        for is_dearest in (False, True):
            k = first
            while k < steps and times[k] < end:
                if rates[k] <= dearest and (rates[k] == dearest) == is_dearest:
                    taken = min(min(times[k + 1], end) - max(times[k], submit), missing)
                    use[kind][k] += taken
                    missing -= taken
                k += 1
    return total, tries
