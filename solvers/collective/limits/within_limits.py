"""The greatest throughput within a limit on height, on peers, or on both."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction

from tightcut.certificates.collective.cut import crossing
from tightcut.certificates.collective.peers import are_too_few, peer_cut_bound
from tightcut.certificates.collective.verdict import best_bound, check_limits
from tightcut.instances.collective.problem import Problem
from tightcut.instances.errors import CheckError
from tightcut.schedules.collective.schedule import Schedule, Tree
from tightcut.schedules.collective.solution import HeightProof
from tightcut.schedules.status import Stop
from tightcut.solvers.clock import Clock, OutOfTimeError
from tightcut.solvers.collective.limits.height_proofs import HeightProver, rules_out
from tightcut.solvers.collective.limits.least_height import MAX_GENERATED_RANKS
from tightcut.solvers.collective.limits.mirroring import Part, part_to_search
from tightcut.solvers.collective.limits.rerouting import (
    MAX_ROUTES,
    Negotiation,
    is_negotiable,
    largest_unit,
    units_in,
)
from tightcut.solvers.collective.search import Job, Method
from tightcut.solvers.kernel import Flags

NEGOTIATION = "negotiation"

_SEARCH_SECONDS = 45
_USUAL_ROUTES = 100_000
_MOST_PIECES = 128  # Into which a tree is cut, on average.
_POOREST_RANKS = 4
_CLOSE_ENOUGH = Fraction(499, 500)


def bound_within_limits(job: Job) -> bool:
    """Add the quick proofs. Return whether a schedule may exist."""
    problem = job.problem
    if problem.max_peers:
        job.certificate = replace(job.certificate, cut=_tightest_peer_cut(job))
        if are_too_few(problem):
            return False
    if problem.max_height:
        prover = HeightProver(problem, job.certificate.cut)
        _add_proof(job, prover.best_proof(min(problem.max_height, len(problem.topology.ranks))))
        if problem.max_height < prover.reach:
            return False
    return True


def solve_within_limits(job: Job, method: Method, solve_freely: Callable[[Job], None]) -> None:
    """Start from the best schedule without the limits, which `solve_freely` finds."""
    problem = job.problem
    free = replace(job, problem=problem.without_limits)
    if not bound_within_limits(job):
        return
    try:
        solve_freely(free)
    finally:
        job.certificate, job.method, job.stop = free.certificate, free.method, free.stop
        bound_within_limits(job)
    if free.schedule is None:
        return
    if method is Method.AUTO and _is_within(job, problem, free.schedule):
        job.schedule = free.schedule
        return
    clock, peers = job.search_monitor(_SEARCH_SECONDS), None
    if problem.max_peers and problem.max_peers < len(problem.topology.ranks) - 1:
        from tightcut.solvers.collective.limits.peer_choice import choose_peers

        peers = choose_peers(problem, job.usage_of(free.schedule).loads, clock)
        if peers is None:
            job.stop = Stop.GAVE_UP
            return
    is_small = len(problem.topology.ranks) <= MAX_GENERATED_RANKS
    can_generate = not problem.trees_per_root and (
        is_small or method is not Method.AUTO or not free.schedule.trees
    )
    if method is Method.AUTO and free.schedule.trees:
        job.method = NEGOTIATION
        share = 0.3 if can_generate else 1
        own = clock.within(share * clock.seconds_left)
        _negotiate(job, free.schedule, peers, own, is_final=not can_generate)
    if can_generate and job.has_gap:
        generate_within_limits(job, peers, clock)
    if job.has_gap and not clock.seconds_left:
        job.stop = Stop.TIME_LIMIT


def generate_within_limits(job: Job, peers: Flags | None, clock: Clock) -> None:
    from tightcut.formulations.collective.tree_lp import TreeLp
    from tightcut.solvers.collective.limits.limited_generation import LimitedGeneration
    from tightcut.solvers.collective.lp.generation import record_model

    problem = job.problem
    with job.effort.timing("build"):
        model = TreeLp(problem)
    height = problem.max_height or len(problem.topology.ranks)
    generation = LimitedGeneration(model, height, peers)
    if job.offer(generation.reach(_goal(job), clock)):
        job.method = Method.COLUMN_GENERATION
    record_model(job, model.program)
    _add_proof(job, generation.proof)


def _negotiate(
    job: Job, start: Schedule, peers: Flags | None, clock: Clock, *, is_final: bool
) -> None:
    """Aim at the bound. If that fails and nothing else will be tried, bisect for the algbw."""
    part = part_to_search(job.problem, start)
    if not is_negotiable(part.problem, part.schedule):
        part = _one_tree_a_root(job.problem)
    problem, schedule, goal = part.problem, part.schedule, part.algbw_for(_goal(job))
    unit, ranks = largest_unit(problem, schedule), len(problem.topology.ranks)
    # Odd rates make the unit tiny, and a tree for each unit would then take minutes.
    most = min(MAX_ROUTES // ranks, _MOST_PIECES * len(schedule.trees))
    count = min(
        units_in(problem, unit), most, max(_USUAL_ROUTES // ranks, 16 * len(schedule.trees))
    )
    if not problem.trees_per_root and (is_final or peers is not None):
        finer = max(1, min(8, _USUAL_ROUTES // (count * ranks)))
        unit, count = unit / finer, count * finer
    negotiation = Negotiation(problem, schedule, unit, count, peers, keep_routes=peers is None)
    negotiation.aim_at(goal)
    if peers is not None:
        negotiation.start_prices(job.usage_of(start).loads)
    if not negotiation.lower(problem.max_height or ranks, clock.unlimited()):
        return
    negotiation.keep()
    reached, failed, aim = negotiation.algbw(), goal, goal
    with suppress(OutOfTimeError):
        while reached < goal:
            negotiation.aim_at(aim)
            share = 0.6 if aim == goal else 0.3
            with suppress(OutOfTimeError):
                negotiation.fit(clock.within(share * clock.seconds_left), math.inf)
            if (now := negotiation.algbw()) > reached:
                negotiation.keep()
                reached = now
            if now < aim:
                failed = aim
            if not is_final or reached >= failed * _CLOSE_ENOUGH:
                break
            clock.step("searching for the best throughput")
            aim = Fraction(math.sqrt(reached * failed))
    if fitted := negotiation.schedule():
        job.offer(part.completed(fitted))


def _one_tree_a_root(problem: Problem) -> Part:
    """Trees without routes, to start from where the free schedule cannot be cut into units."""
    (operation,) = problem.operations
    shards = zip(operation.members, operation.shards_or_equal, strict=True)
    trees = [
        Tree(root, phase, shard, [])
        for root, shard in shards
        for phase in operation.collective.phases
        if shard
    ]
    return Part(problem, Schedule([], trees))


def _goal(job: Job) -> Fraction:
    bound = best_bound(job.problem, job.certificate)
    assert bound is not None
    return bound.value


def _is_within(job: Job, limits: Problem, schedule: Schedule) -> bool:
    try:
        check_limits(limits, schedule, job.usage_of(schedule))
    except CheckError:
        return False
    return True


def _add_proof(job: Job, proof: HeightProof | None) -> None:
    """Keep the proof if it lowers the bound."""
    if proof is None or proof.height != job.problem.max_height:
        return
    if rules_out(job.problem, proof, _goal(job)):
        job.certificate = replace(job.certificate, heights=[proof])


def _tightest_peer_cut(job: Job) -> frozenset[int] | None:
    """The limiting cut, or one around a rank that has more direct links than peers."""
    problem, topology = job.problem, job.problem.topology
    everything = frozenset(range(len(topology.nodes)))
    sides = [job.certificate.cut] if job.certificate.cut is not None else []
    sides += [frozenset([rank]) for rank in _poorest_ranks(problem, inward=False)]
    sides += [everything - {rank} for rank in _poorest_ranks(problem, inward=True)]
    crossed = [side for side in sides if crossing(problem, side)]
    return min(crossed, key=lambda side: peer_cut_bound(problem, side))


def _poorest_ranks(problem: Problem, *, inward: bool) -> list[int]:
    """Those with the least bandwidth, when each uses only as many direct links as it has peers."""
    ranks = problem.topology.ranks
    direct: dict[int, list[Fraction]] = {rank: [] for rank in ranks}
    switched = dict.fromkeys(ranks, Fraction(0))
    for source, target, bandwidth, _ in problem.topology.links:
        near, far = (target, source) if inward else (source, target)
        if near in direct and far in direct:
            direct[near].append(bandwidth)
        elif near in direct:
            switched[near] += bandwidth

    def usable(rank: int) -> Fraction:
        return switched[rank] + sum(sorted(direct[rank], reverse=True)[: problem.max_peers])

    return sorted(ranks, key=usable)[:_POOREST_RANKS]
