"""The bounds on a job schedule, as the duals of linear relaxations. Times are in ticks."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial
from itertools import pairwise

from tightcut.certificates.jobs.prices import Market
from tightcut.certificates.jobs.resources import resource, useful_resources
from tightcut.certificates.jobs.verdict import Verdict, proved_bounds
from tightcut.instances.jobs.problem import Objective, Problem
from tightcut.reports.proofs.files import Bundle
from tightcut.reports.proofs.statement import Draft, Statement
from tightcut.schedules.jobs.solution import Certificate, Prices, ResourceName, Solution
from tightcut.schedules.linear_program import Exact

_FREE = Prices([0], {}, 1)


def add_proofs(bundle: Bundle, solution: Solution, verdict: Verdict) -> None:
    problem, schedule, certificate = solution.problem, solution.schedule, solution.certificate
    prices = certificate.prices if problem.restart_cost is None else None
    if verdict.bounds != proved_bounds(problem, Certificate(prices)):
        reason = "it is proved by induction over states, which neither VIPR nor DRAT can express"
        if not certificate.proof:
            reason = "only tightcut checks conflict cuts, pre-emption and counts of starved jobs"
        bound = f"{verdict.bound} s"
        if verdict.bounds.starved:
            bound = f"{verdict.bounds.starved} starved jobs"
        bundle.left_out.append(f"the bound of {bound}: {reason}")
    makers: dict[Objective, Callable[[], Statement]] = {
        Objective.MAKESPAN: partial(_makespan, problem, schedule.ends(problem))
    }
    if prices or not verdict.metrics.mean_wait:
        total_wait = partial(_total_wait, problem, schedule.starts, prices or _FREE)
        makers[Objective.MEAN_WAIT] = total_wait
    for objective, make in makers.items():
        bundle.add_first(str(objective), [(f"the bound on {objective}", make)])


def _in_ticks(problem: Problem, what: str) -> str:
    return f"{what} in ticks of {Fraction(1, problem.ticks_per_second)} s"


def _total_wait(problem: Problem, starts: Sequence[Exact], prices: Prices) -> Statement:
    """Each job is spread over some starts, and the blocks held in an interval are within supply.

    What a job holds in each interval is linear in its start, between the moments at which it
    starts or ends at one of the prices' times. So any start is a mix of two such moments, or is
    after the last. The total wait is whole, as some best schedule's is.
    """
    draft, market, times = Draft(), Market(problem, prices), prices.times
    waited = math.ceil(sum(starts) - sum(problem.submits))
    total = draft.variable("total_wait", waited, cost=1, integer=True)
    waits: dict[int, Exact] = {total: 1}
    held = defaultdict[tuple[ResourceName, int], dict[int, Exact]](dict)
    resources = {name: resource(problem, name) for name in prices.rates}
    for j, (submit, duration) in enumerate(zip(problem.submits, problem.durations, strict=True)):
        turns = {time - lead for time in times for lead in (0, duration) if time - lead > submit}
        moments = [submit, *sorted(turns)]
        mix, spread = _as_mix(starts[j], moments), {}
        sizes = {name: own.held[problem.request_numbers[j]] for name, own in resources.items()}
        for start in moments:
            share = draft.variable(f"starts[{j},{start}]", mix.get(start, 0))
            spread[share], waits[share] = 1, submit - start
            end = start + duration
            first, last = bisect_right(times, start) - 1, bisect_right(times, end)
            running = range(max(0, first), min(last, len(times) - 1))
            for block, rates in prices.rates.items():
                for k in running:
                    overlap = min(end, times[k + 1]) - max(start, times[k])
                    if rates[k] and sizes[block] and overlap > 0:
                        draft.reserve(1)
                        held[block, k][share] = sizes[block] * overlap
        draft.row(f"runs[{j}]", spread, market.least_charge(j, submit), lower=1, upper=1)
    draft.row("waiting", waits, prices.denominator, lower=0)
    for (block, k), terms in held.items():
        supply = resources[block].supply * (times[k + 1] - times[k])
        draft.row(f"supply[{block},{k}]", terms, -prices.rates[block][k], upper=supply)
    if not market.wait_bound():
        draft.duals.clear()  # Poor prices prove less than that no wait is negative.
    model = "a relaxation of job schedules: the GPU time used in each interval is within supply"
    objective = _in_ticks(problem, "the total wait")
    return draft.finish(model, objective, solved=True, unit=prices.denominator)


def _as_mix(start: Exact, moments: Sequence[int]) -> dict[int, Exact]:
    for before, after in pairwise(moments):
        if start < after:
            late = Fraction(start - before) / (after - before)
            return {before: 1 - late, after: late}
    return {moments[-1]: 1}


def _makespan(problem: Problem, ends: Sequence[Exact]) -> Statement:
    """left[j] is how long job j runs after a moment, by which no schedule can have ended.

    That is at least what it would have left had it started when submitted. The blocks that these
    times need must fit between the moment and the makespan. Without pre-emption, some best
    schedule has a whole one.
    """
    draft, (block, moment) = Draft(), _tightest_moment(problem)
    is_whole = problem.restart_cost is None
    last_end = math.ceil(max(ends)) if is_whole else max(ends)
    makespan = draft.variable("makespan", last_end, cost=1, integer=is_whole)
    supply, held = resource(problem, block)
    terms = {makespan: supply}
    for j, (submit, duration) in enumerate(zip(problem.submits, problem.durations, strict=True)):
        least, left = (max(0, min(duration, end - moment)) for end in (submit + duration, ends[j]))
        variable = draft.variable(f"left[{j}]", left, least, duration)
        terms[variable] = -held[problem.request_numbers[j]]
    draft.row(f"supply[{block},{moment}]", terms, 1, lower=supply * moment)
    model = f"a relaxation of job schedules: the work left at tick {moment} must fit before the end"
    return draft.finish(model, _in_ticks(problem, "the makespan"), solved=True, unit=supply)


def _tightest_moment(problem: Problem) -> tuple[ResourceName, int]:
    """The resource and the moment from which `makespan_bound` has its bound."""
    found = []
    for block in useful_resources(problem, most=4):
        supply, held = resource(problem, block)
        rises = defaultdict[int, int](int)  # In the blocks that are held, as time runs backwards.
        for submit, duration, request in zip(
            problem.submits, problem.durations, problem.request_numbers, strict=True
        ):
            rises[submit + duration] += held[request]
            rises[submit] -= held[request]
        due = running = later = 0
        for moment in sorted(rises, reverse=True):
            due += running * (later - moment)
            found.append((moment + Fraction(due, supply), block, moment))
            running, later = running + rises[moment], moment
    return max(found, key=lambda entry: entry[0])[1:]
