"""The Lagrangian bounds, which put prices on resources over time.

Let each job pay rent for what it holds while it runs. No schedule pays more in all than the rent
of the whole supply for all time, so

    total wait >= sum over jobs of the least (wait + rent) at any start - the supply's rent.

Any prices from zero up give a valid bound. Amounts here are multiplied by their denominator.
"""

import heapq
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate, pairwise

from tightcut.certificates.jobs.resources import resource
from tightcut.instances.errors import CheckError
from tightcut.instances.jobs.problem import Problem
from tightcut.schedules.jobs.solution import Prices


class Rent:
    """A rate that is constant between `times`, and zero outside them."""

    def __init__(self, times: Sequence[int], rates: Sequence[int]) -> None:
        self._times, self._rates = times, [*rates, 0]
        steps = (rate * (b - a) for rate, (a, b) in zip(rates, pairwise(times), strict=True))
        self._paid = list(accumulate(steps, initial=0))
        changes = list(zip(times, pairwise([0, *rates, 0]), strict=True))
        self._falls = [time for time, (before, after) in changes if after < before]
        self._rises = [time for time, (before, after) in changes if after > before]
        self.total = self._paid[-1]

    def until(self, moment: int) -> int:
        k = bisect_right(self._times, moment) - 1
        return self._paid[k] + self._rates[k] * (moment - self._times[k]) if k >= 0 else 0

    def of_run(self, start: int, duration: int) -> int:
        return self.until(start + duration) - self.until(start)

    def turning_points(self, duration: int) -> list[tuple[Sequence[int], int]]:
        """A run's rent is piecewise linear in its start, and can turn upwards only where the run
        starts as the rate falls or ends as it rises: at these moments, less the lead beside them.
        """
        return [(self._falls, 0), (self._rises, duration)]

    def stretches(self, start: int, tail: int) -> Iterator[tuple[int, int]]:
        """The rate and the length of each stretch from `start` on, and of a free `tail`."""
        for k in range(bisect_right(self._times, start), len(self._times)):
            yield self._rates[k - 1] if k else 0, self._times[k] - start
            start = self._times[k]
        yield 0, tail


class Market:
    """Checked prices, and what jobs pay at them."""

    def __init__(self, problem: Problem, prices: Prices) -> None:
        times, rates, self.denominator = prices
        if self.denominator < 1 or not times or any(a >= b for a, b in pairwise(times)):
            raise CheckError("prices need a denominator above zero, and times that increase")
        for name, steps in rates.items():
            if len(steps) != len(times) - 1 or any(rate < 0 for rate in steps):
                raise CheckError(f"resource {name} needs a price from zero up for each interval")
        self.problem, self._prices = problem, prices
        self._resources = [resource(problem, name) for name in rates]
        self.rents = {name: Rent(times, steps) for name, steps in rates.items()}
        self.supply_rent = self._rent([supply for supply, _ in self._resources]).total
        self._rent_of_request = cache(lambda r: self._rent([h[r] for _, h in self._resources]))

    def rent_of(self, job: int) -> Rent:
        return self._rent_of_request(self.problem.request_numbers[job])

    def least_charge(self, job: int, earliest: int, weight: int | None = None) -> int:
        """The least that a job's wait and rent add up to, if it starts at `earliest` or later.

        A tick of waiting costs `weight`, if that is given. The sum is never below the wait alone.
        """
        submit, duration = self.problem.submits[job], self.problem.durations[job]
        rent, scale = self.rent_of(job), self.denominator if weight is None else weight
        until = rent.until
        least = (earliest - submit) * scale + until(earliest + duration) - until(earliest)
        for moments, lead in rent.turning_points(duration):
            for k in range(bisect_right(moments, earliest + lead), len(moments)):
                start = moments[k] - lead
                if (waiting := (start - submit) * scale) >= least:
                    break
                least = min(least, waiting + until(start + duration) - until(start))
        return least

    def wait_bound(self) -> int:
        """No schedule has a total wait of fewer ticks.

        Without pre-emption some best schedule starts every job at a whole tick, so the bound is
        rounded up. With it, a job either runs in one piece or also waits for a restart.
        """
        problem, scale = self.problem, self.denominator
        charges = list(map(self.least_charge, range(len(problem.jobs)), problem.submits))
        if problem.restart_cost is None:
            return max(0, -((self.supply_rent - sum(charges)) // scale))
        total = sum(map(self._least_charge_in_pieces, range(len(charges)), charges))
        return max(0, (total - self.supply_rent) // scale)

    def starved_bound(self) -> int:
        """No schedule starves fewer jobs. Here a price is in starved jobs, not in ticks.

        A job starts in time and pays rent, or else counts as one. With pre-emption, one that is
        in time still runs for all but `patience` of the span from its submission to its last end.
        """
        problem, total = self.problem, 0
        patience = -(-problem.starved_after * problem.ticks_per_second // 1)
        for job, submit in enumerate(problem.submits):
            rent, duration = self.rent_of(job), problem.durations[job]
            if problem.restart_cost is not None:
                least = rent.of_run(submit, duration + patience)
                for rate, length in _dearest(rent, submit, duration + patience, patience):
                    least -= rate * length
            else:
                starts = [submit, submit + patience]
                for moments, lead in rent.turning_points(duration):
                    low, high = (bisect_right(moments, start + lead) for start in starts[:2])
                    starts += [moment - lead for moment in moments[low:high]]
                least = min(rent.of_run(start, duration) for start in starts)
            total += min(least, self.denominator)
        return max(0, -((self.supply_rent - total) // self.denominator))

    def _least_charge_in_pieces(self, job: int, least: int) -> int:
        """The lesser of `least` and the charge of a job that is pre-empted at least once.

        A job that ends at t runs at best in the cheapest ticks before t. So as t grows, each new
        tick takes the place of the dearest one held, if it is cheaper.
        """
        problem, scale = self.problem, self.denominator
        missing = problem.durations[job]
        held: list[tuple[int, int]] = []  # A heap of (-rate, ticks).
        rent, waiting = 0, problem.restart_ticks * scale
        for rate, length in self.rent_of(job).stretches(problem.submits[job], missing):
            if waiting >= least:
                break
            taken = min(length, missing)
            missing, rent = missing - taken, rent + rate * taken
            if not missing:
                least = min(least, waiting + rent)
            while taken < length and held and -held[0][0] > rate:
                saving, ticks = heapq.heappop(held)
                swapped = min(ticks, length - taken)
                if swapped < ticks:
                    heapq.heappush(held, (saving, ticks - swapped))
                taken, rent = taken + swapped, rent + (rate + saving) * swapped
                waiting += swapped * scale
                least = min(least, waiting + rent)
            waiting += (length - taken) * scale
            if taken:
                heapq.heappush(held, (-rate, taken))
        return least

    def _rent(self, amounts: Sequence[int]) -> Rent:
        rates = [0] * (len(self._prices.times) - 1)
        for held, steps in zip(amounts, self._prices.rates.values(), strict=True):
            rates = [rate + held * step for rate, step in zip(rates, steps, strict=True)]
        return Rent(self._prices.times, rates)


def _dearest(rent: Rent, start: int, span: int, ticks: int) -> Iterator[tuple[int, int]]:
    """The rates and lengths of the dearest `ticks` within a `span` from `start`."""
    within = []
    for rate, length in rent.stretches(start, span):
        within.append((rate, min(length, span)))
        if (span := span - length) <= 0:
            break
    for rate, length in sorted(within, reverse=True):
        yield rate, min(length, ticks)
        ticks -= min(length, ticks)
