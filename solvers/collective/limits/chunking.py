"""Schedules whose trees and routes each carry a whole number of equal chunks."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise

import numpy as np

from tightcut.certificates.collective.schedule import check_schedule
from tightcut.instances.collective.problem import Collective, Phase, Problem
from tightcut.schedules.collective.schedule import Schedule, Transfer, Tree
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.limits.fitting import ScheduleFitter
from tightcut.solvers.collective.limits.least_height import lower_height, peers_of
from tightcut.solvers.collective.limits.mirroring import broadcasting_half, mirrored
from tightcut.solvers.collective.packing import combinatorial
from tightcut.solvers.collective.search import Search
from tightcut.solvers.kernel import Floats

_WORK_PER_ROUTE = 20  # For each algbw that is tried, as `Rerouter` counts it.
_BISECTIONS = 5
_NEAR = Fraction(99, 100)
_REROUTING_ROUNDS = 12
_POWER = 24  # The sum of so high a power of the links' use stands in for its maximum.


def in_whole_chunks(problem: Problem, schedule: Schedule, chunks: int, clock: Clock) -> Schedule:
    """The best that is found with every share a multiple of 1 / chunks, starting from `schedule`.

    For a collective of one phase without limits, no such schedule is faster.
    """
    search = Search(problem.with_any_trees, clock)
    if schedule.transfers:
        return _rerouted(problem, schedule, chunks)
    (operation,), goal = problem.operations, search.usage_of(schedule).algbw(problem.topology)
    if not problem.has_limits:
        shards = apportioned(operation.shards_or_equal, chunks)
        fixed = replace(operation, shards=tuple(Fraction(count, chunks) for count in shards))
        counted = Problem(problem.without_branching.topology, (fixed,), math.gcd(*shards))
        search.offer(combinatorial.schedule_by_peeling(counted, clock))
        is_exact = operation.collective is not Collective.ALLREDUCE
        if search.best and (is_exact or _is_in_turn(counted, goal, clock)):
            return search.best
    search.offer(_fitted(search.problem, _rounded(problem, schedule, chunks), chunks, goal, clock))
    assert search.best is not None
    return search.best


def in_turn(problem: Problem, clock: Clock) -> Schedule:
    """The best allreduce with equal shards whose phases use the same trees."""
    plain = problem.with_any_trees.without_branching
    whole = combinatorial.schedule_by_peeling(plain, clock)
    half = broadcasting_half(plain, whole)
    lower = mirrored(made_shallow(half.problem, half.schedule, clock))
    # The whole's halves may have filled each other's spare room. On a tie the lower is first.
    return max(lower, whole, key=lambda own: check_schedule(plain, own).algbw(plain.topology))


def made_shallow(problem: Problem, schedule: Schedule, clock: Clock) -> Schedule:
    """As fast, in the same chunks, and lower where that costs little."""
    search = Search(problem.with_any_trees.without_branching, clock)
    search.offer(schedule)
    lower_height(search, thorough=not schedule.trees)  # For routes that is quick and exact.
    return search.best or schedule


def apportioned(shares: Sequence[Fraction], total: int) -> list[int]:
    """Whole numbers in nearly the proportion of `shares`, by largest remainders."""
    exact = [share * total / sum(shares) for share in shares]
    counts = [int(amount) for amount in exact]
    by_remainder = sorted(range(len(exact)), key=lambda i: counts[i] - exact[i])
    for index in by_remainder[: total - sum(counts)]:
        counts[index] += 1
    return counts


def _is_in_turn(problem: Problem, algbw: Fraction, clock: Clock) -> bool:
    """Whether reducing and then spreading, with these shards, comes near to the algbw."""
    return (
        problem.topology.is_duplex and combinatorial.algbw_in_turn(problem, clock) >= algbw * _NEAR
    )


def _rounded(problem: Problem, schedule: Schedule, chunks: int) -> Schedule:
    (operation,) = problem.operations
    by_root: dict[tuple[int, Phase], list[Tree]] = defaultdict(list)
    for tree in schedule.trees:
        by_root[tree.root, tree.phase].append(tree)
    first = operation.collective.phases[0]
    shards = [
        sum((t.share for t in by_root[root, first]), Fraction(0)) for root in operation.members
    ]
    trees = []
    for phase in operation.collective.phases:
        for root, total in zip(operation.members, apportioned(shards, chunks), strict=True):
            own = by_root[root, phase]
            for tree, count in zip(own, apportioned([t.share for t in own], total), strict=True):
                if count:
                    trees.append(tree._replace(share=Fraction(count, chunks)))
    return Schedule(schedule.routes, trees)


def _fitted(
    problem: Problem, start: Schedule, chunks: int, goal: Fraction, clock: Clock
) -> Schedule:
    """Mend what rounding has overloaded, bisecting for the algbw."""
    peers = peers_of(problem, start) if problem.max_peers else None
    ranks = len(problem.topology.ranks)
    count = chunks * len(problem.operations[0].collective.phases)
    fitter = ScheduleFitter(
        problem.without_branching, start, Fraction(1, chunks), count, peers, keep_routes=True
    )
    if not fitter.lower(problem.max_height or ranks, clock):
        return start
    fitter.keep()
    reached, failed = fitter.algbw(), goal
    for attempt in range(_BISECTIONS):
        aim = (reached + failed) / 2 if attempt else goal
        if reached < aim:
            fitter.aim_at(aim)
            if fitter.fit(clock, _WORK_PER_ROUTE * count * ranks):
                fitter.keep()
                reached = fitter.algbw()
            else:
                failed = aim
    return fitter.schedule() or start


def _rerouted(problem: Problem, schedule: Schedule, chunks: int) -> Schedule:
    """Round each pair's routes, then move chunks between them to ease the busiest links."""
    topology, routes = problem.topology, schedule.routes
    by_pair: dict[tuple[int, int], list[Transfer]] = defaultdict(list)
    for transfer in schedule.transfers:
        by_pair[routes[transfer.route][0], routes[transfer.route][-1]].append(transfer)
    links = {
        t.route: [topology.link_index[step] for step in pairwise(routes[t.route])]
        for t in schedule.transfers
    }
    counts: dict[int, int] = {}
    for own in by_pair.values():
        shares = [transfer.share for transfer in own]
        rounded = apportioned(shares, int(sum(shares) * chunks))
        counts |= zip((transfer.route for transfer in own), rounded, strict=True)
    bandwidth = np.array([float(link.bandwidth) for link in topology.links])
    load = np.zeros(len(topology.links))
    for route, count in counts.items():
        np.add.at(load, links[route], count)
    for _ in range(_REROUTING_ROUNDS):
        room = bandwidth * (load / bandwidth).max()
        for own in (own for own in by_pair.values() if len(own) > 1):
            for old in (transfer.route for transfer in own if counts[transfer.route]):
                np.subtract.at(load, links[old], 1)
                costs = [_cost_of_a_chunk(load[links[t.route]], room[links[t.route]]) for t in own]
                new = own[costs.index(min(costs))].route
                np.add.at(load, links[new], 1)
                counts[old] -= 1
                counts[new] += 1
    return Schedule(routes, (), [Transfer(r, Fraction(n, chunks)) for r, n in counts.items() if n])


def _cost_of_a_chunk(load: Floats, room: Floats) -> float:
    return float((((load + 1) / room) ** _POWER - (load / room) ** _POWER).sum())
