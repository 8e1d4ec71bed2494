"""The relaxation behind `certificates.jobs.conflicts`, whose notation it keeps."""

from typing import NamedTuple

import numpy as np

from tightcut.instances.jobs.problem import Problem
from tightcut.solvers.jobs.arrays import count_up_to
from tightcut.solvers.jobs.bounds.adam import Adam
from tightcut.solvers.jobs.bounds.relaxations import ROUNDS, Jobs, Relaxation, Response, Tariff
from tightcut.solvers.kernel import Floats, Indices, kernel

# Shares move by their log-odds, up to this. A job that bore none of its wait would try every start.
_MAX_LOG_ODDS = 5


class _Bills(NamedTuple):
    """The rivals' submissions and earliest ends in order, each followed by infinity.

    The others are running sums from zero: of shares, of shares x submissions, of shares by end.
    """

    submits: Floats
    ends: Floats
    shares: Floats
    moments: Floats
    ended: Floats


def has_wide_jobs(problem: Problem) -> bool:
    return 2 * max(problem.sizes) > problem.cluster.gpus


class CutRelaxation(Relaxation):
    """A job's share rises while wide jobs force more wait on it than it picks, and else falls."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        sizes, gpus = np.array(problem.sizes), problem.cluster.gpus
        self._narrow = np.flatnonzero(2 * sizes <= gpus)
        self._ends = self.jobs.submits + self.jobs.durations
        self._classes = []  # The wide jobs of one size, and their rivals by submission and by end.
        for size in np.unique(sizes[2 * sizes > gpus]):
            rivals = np.flatnonzero(sizes + size > gpus)
            by_end = rivals[np.argsort(self._ends[rivals], kind="stable")]
            self._classes.append((np.flatnonzero(sizes == size), rivals, by_end))
        self._is_rival = sizes + sizes.max() > gpus
        self._log_odds, self._adam = np.zeros(len(sizes)), Adam()
        self.best_shares = self._shares = 0.5 * self._is_rival

    def respond(self, tariff: Tariff) -> Response:
        self.weights, submits, shares = 1 - self._shares, self.jobs.submits, self._shares
        charges, tries = self._pick_starts(tariff, self._narrow)
        for wide, rivals, by_end in self._classes:
            moments = (np.append(times, np.inf) for times in (submits[rivals], self._ends[by_end]))
            sums = map(_sums, (shares[rivals], shares[rivals] * submits[rivals], shares[by_end]))
            bills = _Bills(*moments, *sums)
            own = _cheapest_wide_starts(tariff, self.jobs, wide, shares, bills, self.starts)
            charges, tries = charges + own[0], tries + own[1]
        return Response(charges, self._use(tariff), tries)

    def keep(self) -> None:
        self.best_shares = self._shares

    def step(self, size: float) -> None:
        submits, durations, _ = self.jobs
        excess = submits - self.starts
        for wide, rivals, _ in self._classes:
            wide = wide[np.argsort(self.starts[wide], kind="stable")]
            starts, lengths = self.starts[wide], durations[wide]
            in_the_way = _sums(lengths)[np.searchsorted(starts, self._ends[rivals])]
            done = _since(starts, submits[rivals]) - _since(starts + lengths, submits[rivals])
            excess[rivals] += in_the_way - done
            excess[wide] -= lengths * (starts < self._ends[wide])
        self._log_odds += size * self._adam.direction(excess)
        self._log_odds = self._log_odds.clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS)
        self._shares = self._is_rival / (1 + np.exp(-self._log_odds))


def _sums(values: Floats) -> Floats:
    return np.concatenate([[0], np.cumsum(values)])


def _since(events: Floats, moments: Floats) -> Floats:
    """For each moment, the total time since those of the events that are past."""
    events = np.sort(events)
    past = np.searchsorted(events, moments)
    return np.asarray(past * moments - _sums(events)[past])


@kernel(
    compile_seconds=1.5,
    steps=lambda tariff, wide: 8 * len(wide) * len(tariff.times) * ROUNDS,
    indexes_only=True,
)
def _cheapest_wide_starts(
    tariff: Tariff, jobs: Jobs, wide: Indices, shares: Floats, bills: _Bills, starts: Floats
) -> tuple[float, int]:
    """Slide each job later, stopping wherever its rent or its bills change their slope."""
    times = tariff.times
    steps = len(times) - 1
    total, tries = 0.0, 0
    for job in wide:
        submit, duration, weight = jobs.submits[job], jobs.durations[job], 1 - shares[job]
        rates, paid = tariff.rates[jobs.kinds[job]], tariff.paid[jobs.kinds[job]]
        start, end, least = submit, submit + duration, np.inf
        first, last = count_up_to(times, start) - 1, count_up_to(times, end) - 1
        before, by_end = count_up_to(bills.submits, start), count_up_to(bills.submits, end)
        ended = count_up_to(bills.ends, start)
        while weight * (start - submit) < least:
            tries += 1
            charge = weight * (start - submit) + paid[last] - paid[first]
            charge += rates[last] * (end - times[last]) - rates[first] * (start - times[first])
            charge += bills.shares[by_end] * end - bills.moments[by_end]
            charge -= bills.shares[before] * start - bills.moments[before]
            charge -= duration * (bills.ended[ended] + shares[job] * (start < submit + duration))
            if charge < least:
                least, starts[job] = charge, start
            start = min(bills.submits[by_end] - duration, bills.ends[ended])
            if first < steps:
                start = min(start, times[first + 1])
            if last < steps:
                start = min(start, times[last + 1] - duration)
            if start == np.inf:
                break
            end = start + duration
            while first < steps and times[first + 1] <= start:
                first += 1
            while last < steps and times[last + 1] - duration <= start:
                last += 1
            while bills.submits[before] <= start:
                before += 1
            while bills.submits[by_end] - duration <= start:
                by_end += 1
            while bills.ends[ended] <= start:
                ended += 1
        total += least
    return total, tries
