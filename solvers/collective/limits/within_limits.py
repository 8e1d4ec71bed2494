"""The greatest throughput within a limit on height, on peers, or on both."""

import math
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction

from tightcut.certificates.collective.cut import crossing
from tightcut.certificates.collective.peers import has_too_few_peers, peer_cut_bound
from tightcut.instances.collective.problem import Problem
from tightcut.schedules.collective.schedule import Schedule, Tree
from tightcut.schedules.collective.solution import HeightProof
from tightcut.schedules.status import Stop
from tightcut.solvers.clock import Clock, OutOfTimeError
from tightcut.solvers.collective.limits.fitting import (
    MAX_ROUTES,
    ScheduleFitter,
    can_be_fitted,
    largest_unit,
    units_in,
)
from tightcut.solvers.collective.limits.height_proofs import HeightProver, rules_out
from tightcut.solvers.collective.limits.least_height import MAX_GENERATED_RANKS
from tightcut.solvers.collective.limits.mirroring import Part, part_to_search
from tightcut.solvers.collective.local_search.ruin_and_recreate import ruin_and_recreate
from tightcut.solvers.collective.search import MethodName, Search
from tightcut.solvers.kernel import Flags

REROUTING = "negotiation"  # As results name it.

_REROUTING_SHARE = 0.3  # Of the time, where column generation follows.
_FIRST_AIM_SHARE, _LATER_AIM_SHARE = 0.6, 0.3  # The first aim is the bound, which is often met.
_USUAL_ROUTES = 100_000  # A round over so many takes about 0.1 s.
_LEAST_PIECES, _MOST_PIECES = 16, 128  # Into which a tree may be cut, on average.
_MOST_REFINEMENT = 8  # Of the unit, since finer trees fit more easily.
_POOREST_RANKS = 4  # Around which a cut is tried.
_CLOSE_ENOUGH = Fraction(499, 500)  # Where the bisection for the algbw ends.


def add_quick_bounds(search: Search) -> bool:
    """Add the proofs that need no linear program. Return whether a schedule may exist."""
    problem = search.problem
    if problem.max_peers:
        search.add_cut(_tightest_peer_cut(search))
        if has_too_few_peers(problem):
            return False
    if problem.max_height:
        prover = HeightProver(problem, search.certificate.cut)
        _add_proof(search, prover.best_proof(min(problem.max_height, len(problem.topology.ranks))))
        return problem.max_height >= prover.reach
    return True


def solve(search: Search, solve_freely: Callable[[Search], None]) -> None:
    """Start from the best schedule without the limits, which `solve_freely` finds."""
    problem, is_auto = search.problem, search.options.method == MethodName.AUTO
    relaxation = search.related(problem.without_limits)
    if not add_quick_bounds(search):
        return
    with relaxation.until_out_of_time():
        solve_freely(relaxation)
    search.add_bounds_of(relaxation)
    search.stop, free = relaxation.stop, relaxation.best
    if free is None or (is_auto and search.offer(free, relaxation.method)):
        return
    clock, peers = search.budget(3 / 4), None
    if problem.max_peers and problem.max_peers < len(problem.topology.ranks) - 1:
        from tightcut.solvers.collective.limits.peer_choice import choose_peers

        search.clock.overtime().step("choosing peers")
        peers = choose_peers(problem, relaxation.usage_of(free).loads, clock)
        if peers is None:
            search.stop = Stop.GAVE_UP
            return
    is_small = len(problem.topology.ranks) <= MAX_GENERATED_RANKS
    can_generate = not problem.trees_per_root and (is_small or not is_auto or not free.trees)
    if is_auto and free.trees:
        own = clock.share(_REROUTING_SHARE if can_generate else 1)
        _reroute(search, free, peers, own, is_final=not can_generate)
    if can_generate and search.has_gap:
        generate(search, peers, clock)
    if search.has_gap and not clock.seconds_left:
        search.stop = Stop.TIME_LIMIT


def generate(search: Search, peers: Flags | None, clock: Clock) -> None:
    from tightcut.formulations.collective.tree_lp import TreeLp
    from tightcut.solvers.collective.limits.limited_generation import LimitedGeneration
    from tightcut.solvers.collective.lp.generation import record_model

    problem = search.problem
    with search.effort.timing("build"):
        model = TreeLp(problem)
    height = problem.max_height or len(problem.topology.ranks)
    generation = LimitedGeneration(model, height, peers)
    search.offer(generation.reach(search.bound, clock), MethodName.COLUMN_GENERATION)
    record_model(search, model)
    _add_proof(search, generation.proof)


def _reroute(
    search: Search, start: Schedule, peers: Flags | None, clock: Clock, *, is_final: bool
) -> None:
    """Aim at the bound. If that fails and nothing else will be tried, bisect for the algbw."""
    search.clock.overtime().step("cutting the trees up")
    ruin_and_recreate.compile_soon()
    part = part_to_search(search.problem, start)
    if not can_be_fitted(part.problem, part.schedule):
        part = _one_tree_a_root(search.problem)
    problem, schedule, goal = part.problem, part.schedule, part.algbw_for(search.bound)
    unit, ranks = largest_unit(problem, schedule), len(problem.topology.ranks)
    # Odd rates make the unit tiny, and a tree for each unit would then take minutes.
    most = min(MAX_ROUTES // ranks, _MOST_PIECES * len(schedule.trees))
    count = min(
        units_in(problem, unit),
        most,
        max(_USUAL_ROUTES // ranks, _LEAST_PIECES * len(schedule.trees)),
    )
    if not problem.trees_per_root and (is_final or peers is not None):
        finer = max(1, min(_MOST_REFINEMENT, _USUAL_ROUTES // (count * ranks)))
        unit, count = unit / finer, count * finer
    fitter = ScheduleFitter(problem, schedule, unit, count, peers, keep_routes=peers is None)
    fitter.aim_at(goal)
    if peers is not None:
        fitter.start_prices(search.usage_of(start).loads)
    if not fitter.lower(problem.max_height or ranks, search.clock.overtime()):
        return
    fitter.keep()
    reached, failed, aim = fitter.algbw(), goal, goal
    with suppress(OutOfTimeError):
        while reached < goal:
            fitter.aim_at(aim)
            share = _FIRST_AIM_SHARE if aim == goal else _LATER_AIM_SHARE
            with suppress(OutOfTimeError):
                fitter.fit(clock.share(share))
            if (now := fitter.algbw()) > reached:
                fitter.keep()
                reached = now
            if now < aim:
                failed = aim
            if not is_final or reached >= failed * _CLOSE_ENOUGH:
                break
            clock.step("searching for the best throughput")
            aim = Fraction(math.sqrt(reached * failed))
    if fitted := fitter.schedule():
        search.offer(part.completed(fitted), REROUTING)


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


def _add_proof(search: Search, proof: HeightProof | None) -> None:
    """Keep the proof if it lowers the bound."""
    if proof is None or proof.height != search.problem.max_height:
        return
    if rules_out(search.problem, proof, search.bound):
        search.add_height_proof(proof)


def _tightest_peer_cut(search: Search) -> frozenset[int] | None:
    """The limiting cut, or one around a rank that has more direct links than peers."""
    problem, topology = search.problem, search.problem.topology
    everything = frozenset(range(len(topology.nodes)))
    sides = [search.certificate.cut] if search.certificate.cut is not None else []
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
