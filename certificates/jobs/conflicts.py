"""Prices strengthened by conflict cuts, which count the jobs that queue behind a wide one.

A job is wide if it needs over half of the GPUs, so no two wide jobs run together. Let a wide job
run from s to s + p, and let job j be too large to run beside it. If s < r_j + p_j then j cannot
end before s, so it waits through all of that run that lies after its submission r_j. Wide runs do
not overlap, so these forced waits add up to at most the wait of j.

Each job therefore bills a share of its wait to the wide jobs that force it, and bears only the
rest itself. Any shares from 0 to 1 give a valid bound, for schedules without pre-emption.
"""

from bisect import bisect_right
from collections.abc import Sequence
from functools import cache
from itertools import accumulate

from tightcut.certificates.jobs.prices import Market
from tightcut.instances.errors import CheckError
from tightcut.instances.jobs.problem import Problem
from tightcut.schedules.jobs.solution import ConflictCuts


class _Bills:
    """What the jobs that cannot run beside a wide job of some size charge it."""

    def __init__(self, problem: Problem, shares: Sequence[int], size: int) -> None:
        spare = problem.cluster.gpus - size
        jobs = [j for j, share in enumerate(shares) if share and problem.sizes[j] > spare]
        self.submits = [problem.submits[j] for j in jobs]
        self._shares = list(accumulate((shares[j] for j in jobs), initial=0))
        self._moments = list(accumulate((shares[j] * problem.submits[j] for j in jobs), initial=0))
        ends = sorted((problem.submits[j] + problem.durations[j], shares[j]) for j in jobs)
        self.ends = [end for end, _ in ends]
        self._ended = list(accumulate((share for _, share in ends), initial=0))

    def of_run(self, start: int, duration: int) -> int:
        """All submitted jobs wait through the run, but for those that could have ended before."""
        spared = duration * self._ended[bisect_right(self.ends, start)]
        return self._waited_by(start + duration) - self._waited_by(start) - spared

    def _waited_by(self, moment: int) -> int:
        count = bisect_right(self.submits, moment)
        return self._shares[count] * moment - self._moments[count]


def wait_bound_with_cuts(problem: Problem, cuts: ConflictCuts) -> int:
    """No schedule has a total wait of fewer ticks."""
    market, shares = Market(problem, cuts.prices), cuts.shares
    scale = market.denominator
    if problem.restart_cost is not None:
        raise CheckError("conflict cuts do not hold where jobs may be pre-empted")
    if len(shares) != len(problem.jobs) or not all(0 <= share <= scale for share in shares):
        raise CheckError("conflict cuts need a share from 0 to 1 for each job")
    bills_for = cache(lambda size: _Bills(problem, shares, size))
    total = 0
    for job, (size, share) in enumerate(zip(problem.sizes, shares, strict=True)):
        if 2 * size > problem.cluster.gpus:
            total += _least_wide_charge(market, job, share, bills_for(size))
        else:
            total += market.least_charge(job, problem.submits[job], scale - share)
    return max(0, -((market.supply_rent - total) // scale))


def _least_wide_charge(market: Market, job: int, share: int, bills: _Bills) -> int:
    """Bills turn upwards only where the run ends at a submission, and drop at an earliest end."""
    submit, duration = market.problem.submits[job], market.problem.durations[job]
    rent, weight = market.rent_of(job), market.denominator - share

    def charge(start: int) -> int:
        own_bill = share * duration * (start < submit + duration)  # It is no rival of its own.
        paid = rent.of_run(start, duration) + bills.of_run(start, duration) - own_bill
        return (start - submit) * weight + paid

    least = charge(submit)
    turning_points = [*rent.turning_points(duration), (bills.submits, duration), (bills.ends, 0)]
    for moments, lead in turning_points:
        for k in range(bisect_right(moments, submit + lead), len(moments)):
            if (moments[k] - lead - submit) * weight >= least:
                break
            least = min(least, charge(moments[k] - lead))
    return least
