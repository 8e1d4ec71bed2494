"""The Lagrangian bound on total wait, which puts prices on capacity over time.

Let each job pay rent for its blocks while it runs. No schedule pays more in all than the rent of
the whole cluster for all time, so

    total wait >= sum over jobs of the least (wait + rent) at any start - the cluster's rent.

Any prices from zero up give a valid bound. Amounts here are multiplied by their denominator.
"""

from bisect import bisect_right
from collections.abc import Sequence
from functools import cache
from itertools import accumulate, pairwise

from tightcut.certificates.jobs.capacity import blocks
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
        self.falls = [time for time, (before, after) in changes if after < before]
        self.rises = [time for time, (before, after) in changes if after > before]
        self.total = self._paid[-1]

    def until(self, moment: int) -> int:
        k = bisect_right(self._times, moment) - 1
        return self._paid[k] + self._rates[k] * (moment - self._times[k]) if k >= 0 else 0


class Market:
    """Checked prices, and what jobs pay at them."""

    def __init__(self, problem: Problem, prices: Prices) -> None:
        times, rates, self.denominator = prices
        if self.denominator < 1 or not times or any(a >= b for a, b in pairwise(times)):
            raise CheckError("prices need a denominator above zero, and times that increase")
        for block, steps in rates.items():
            if block < 1 or len(steps) != len(times) - 1 or any(rate < 0 for rate in steps):
                raise CheckError(f"blocks of {block} need a price from zero up for each interval")
        self._problem, self._prices = problem, prices
        self.block_rents = {block: Rent(times, steps) for block, steps in rates.items()}
        self._rent_of_size = cache(self._rent)

    def least_charge(self, job: int, earliest: int) -> int:
        """The least that a job's wait and rent add up to, if it starts at `earliest` or later.

        The sum is piecewise linear in the start. It can turn upwards only where the job starts
        as the price falls or ends as it rises, and it is never below the wait alone.
        """
        submit, duration = self._problem.submits[job], self._problem.durations[job]
        rent, scale = self._rent_of_size(self._problem.sizes[job]), self.denominator
        until = rent.until
        least = (earliest - submit) * scale + until(earliest + duration) - until(earliest)
        for moments, lead in ((rent.falls, 0), (rent.rises, duration)):
            for k in range(bisect_right(moments, earliest + lead), len(moments)):
                start = moments[k] - lead
                if (waiting := (start - submit) * scale) >= least:
                    break
                least = min(least, waiting + until(start + duration) - until(start))
        return least

    def wait_bound(self) -> int:
        """No schedule has a total wait of fewer ticks.

        Some best schedule starts every job at a whole tick, so the bound may be rounded up.
        """
        charges = sum(map(self.least_charge, range(len(self._problem.jobs)), self._problem.submits))
        supply = self._rent(self._problem.cluster.gpus).total
        return max(0, -((supply - charges) // self.denominator))

    def _rent(self, gpus: int) -> Rent:
        rates = [0] * (len(self._prices.times) - 1)
        for block, steps in self._prices.rates.items():
            held = blocks(self._problem.cluster, gpus, block)
            rates = [rate + held * step for rate, step in zip(rates, steps, strict=True)]
        return Rent(self._prices.times, rates)
