"""The least of a remedy that makes flows routable, by bisection between a proof and a routing."""

from typing import NamedTuple

from tightcut.formulations.wafer.plan import Found
from tightcut.instances.wafer.fallback import extra_traffic
from tightcut.schedules.status import Stop
from tightcut.schedules.wafer.solution import Claim, Goal, Refutation, Routing, Solution
from tightcut.solvers.clock import Clock
from tightcut.solvers.wafer import first_remedies
from tightcut.solvers.wafer.deciding import decide
from tightcut.solvers.wafer.search import Job, Method

_FIRST_REMEDY = {
    Goal.ROUNDS: first_remedies.hold_back,
    Goal.MIDDLES: first_remedies.add_middles,
    Goal.UNICAST: first_remedies.fall_back,
    Goal.PLACEMENT: first_remedies.swap_workers,
}


class _Bracket(NamedTuple):
    best: Found | None
    proof: Refutation | None


def remedy(job: Job) -> Solution:
    problem, goal = job.problem, job.goal
    # One placement serves all the phases, so it is one question. The others have one a phase.
    questions = len(problem.phases[:1] if goal is Goal.PLACEMENT else problem.phases)
    floor = 1 if goal in (Goal.ROUNDS, Goal.MIDDLES) else 0
    found, proofs = list[Found](), list[Refutation]()
    for phase in range(questions):
        share = job.clock.within(job.clock.seconds_left / min(3, questions - phase))
        best, proof = _bisect(job, phase, floor, share)
        if proof and proof.claim.limit is None:
            return Solution(problem, goal, None, [proof], method=job.used)
        if proof and goal is Goal.MIDDLES:  # No other phase need do with less than this one.
            floor, proofs = (proof.claim.limit or 0) + 1, []
        found += [best] if best else []
        proofs += [proof] if proof else []
    routing = _routing(job, found) if len(found) == questions else None
    return Solution(problem, goal, routing, proofs, method=job.used, stop=job.stop)


def _routing(job: Job, found: list[Found]) -> Routing:
    switch = job.problem.switch
    if job.goal is Goal.MIDDLES:
        switch = switch.with_middles(max((_cost(job, 0, one) for one in found), default=1))
    phases = [plan.rounds(switch) for one in found for plan in one.plans]
    return Routing(switch.middles, phases, found[0].moves if found else {})


def _cost(job: Job, phase: int, found: Found) -> int:
    plan = found.plans[0]
    if job.goal is Goal.ROUNDS:
        return max(1, len({word[0] for word in plan.words}))
    if job.goal is Goal.MIDDLES:
        return 1 + max((middle for word in plan.words for middle in word[1:]), default=0)
    if job.goal is Goal.UNICAST:
        return sum(extra_traffic(job.problem.phases[phase].flows[f]) for f in plan.unicast)
    return len(found.moves)


def _bisect(job: Job, phase: int, floor: int, clock: Clock) -> _Bracket:
    """Limits that prove too hard are stepped round: first below them, and then above."""
    job.clock.report("applying the remedy greedily")
    best, proof = _FIRST_REMEDY[job.goal](job, phase), None
    if job.method is Method.POLYNOMIAL:
        if best is None or _cost(job, phase, best) > floor:
            job.stop = Stop.GAVE_UP
        return _Bracket(best, None)
    claim = Claim(0, (), 0) if job.goal is Goal.PLACEMENT else job.claim(phase)
    if best is None:
        decision = decide(job, claim, clock.within(clock.seconds_left / 2))
        if not isinstance(decision, Found):
            return _Bracket(None, decision)
        best = decision
    earlier_stop, low, high = job.stop, floor, _cost(job, phase, best)
    hard = list[int]()
    while clock.seconds_left:
        below = range(low, min([high, *(limit for limit in hard if limit >= low)]))
        above = range(max([low, *(limit + 1 for limit in hard if limit < high)]), high)
        if not (open_limits := below or above):
            break
        limit = open_limits[len(open_limits) // 2]
        if job.goal is Goal.PLACEMENT:  # Each further move allowed makes the search much harder.
            limit = min(limit, open_limits[0] + 1 + low // 4)
        seconds = clock.seconds_left / (1 if high - low == 1 else 4)
        decision = decide(job, claim._replace(limit=limit), clock.within(seconds))
        if isinstance(decision, Found):
            best, high = decision, _cost(job, phase, decision)
        elif decision:
            proof, low = decision, limit + 1
        else:
            hard.append(limit)
    if low >= high:
        job.stop = earlier_stop
    elif not clock.seconds_left:
        job.stop = Stop.TIME_LIMIT
    return _Bracket(best, proof)
