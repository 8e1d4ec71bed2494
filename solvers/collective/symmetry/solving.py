"""A collective solved on the orbits of its symmetry: first the algbw, then the least height."""

import math
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction

import numpy as np

from tightcut.certificates.collective.cut import crossing
from tightcut.certificates.collective.orbits import check_symmetry
from tightcut.formulations.collective.orbit_lp import OrbitLp, Quotient
from tightcut.instances.collective.problem import Collective, Problem
from tightcut.schedules.collective.compact import MAX_LISTED_ROUTES, CompactSchedule
from tightcut.schedules.collective.symmetry import Symmetry
from tightcut.solvers.clock import OutOfTimeError
from tightcut.solvers.collective.fallbacks import add_limiting_cut
from tightcut.solvers.collective.limits.mirroring import can_mirror
from tightcut.solvers.collective.search import Search
from tightcut.solvers.collective.symmetry.coloured_graph import components
from tightcut.solvers.collective.symmetry.coupling import coupled
from tightcut.solvers.collective.symmetry.finder import find_symmetry
from tightcut.solvers.collective.symmetry.generation import Generation, Master
from tightcut.solvers.collective.symmetry.lanes import in_lanes

SYMMETRY = "symmetry"

# With more orbits, the methods for any fabric are faster where they apply.
_MOST_ROOT_ORBITS, _MOST_LINK_ORBITS = 16, 200
_MOST_ORBITS_IF_COMPACT = 4000  # Of roots and links together.
_MOST_IMAGES_PER_RANK = 4  # In a listed schedule, of each tree of the base.
_FEW_RANKS = 128  # Up to here the cut LP settles an allreduce at once.
_MANY_TREES = 12  # For each member and phase.
_MOST_DENSE_RANKS = 1024  # Prices that differ by direction are checked on a matrix of all pairs.
_RATES_TRIED = 4  # The commonest link rates, each of which marks the edge of a box or a rack.
# For each height, pricing may pass over so many links, or else over all of them so many times:
# more for the least height, which a torus attains.
_HEIGHT_WORK, _HEIGHT_PASSES, _LATER_PASSES = 600_000, 24, 6


def solve_on_orbits(search: Search, *, is_compact: bool, lowers_height: bool) -> None:
    """Offer the best schedule that the symmetry keeps, unless there is too little of it to help.

    Unless `is_compact`, the schedule must also be small enough to list.
    """
    problem, clock = search.problem, search.clock
    if OrbitLp.obstacle(problem):
        return
    if not is_compact and all(op.collective.is_rooted for op in problem.operations):
        return  # With one root, peeling gives far fewer trees.
    symmetry = find_symmetry(problem, clock)
    ranks = problem.topology.ranks
    most_images = _MOST_IMAGES_PER_RANK * len(ranks)
    # Around a fault, many elements fix the same ranks, and each would add its own image to a list.
    has_images = is_compact or math.prod(symmetry.orders(ranks)) <= most_images
    is_coupled = not has_images and len(ranks) > _FEW_RANKS and _is_mirrored_allreduce(problem)
    if not symmetry.shifts or not (has_images or is_coupled):
        return
    if not (quotient := _quotient(problem, symmetry, is_compact)):
        return
    cut = min(_simple_cuts(quotient), key=lambda pair: pair[0])[1]
    search.add_cut(cut)
    if len(ranks) == len(problem.topology.nodes) and not _has_one_phase(problem):
        # On a torus equal prices are the best, and the program's own would take long to settle.
        search.add_prices(
            dict.fromkeys(range(len(quotient.row_of)), Fraction(1)), symmetry=symmetry
        )
    generation = Generation(quotient, cut)
    reach = generation.start(clock)
    master = generation.master(None, clock)
    with search.until_out_of_time():
        generation.improve(master, float(search.bound), search.budget())
    _add_bound(search, master, symmetry)
    if lowers_height or problem.max_height:
        master = _lowest(search, generation, master, reach)

    clock.report("choosing few trees")
    master = generation.with_few_trees(master, clock)
    clock.report("checking the orbits")
    schedule = CompactSchedule(problem, master.base(clock), symmetry)
    if is_compact:
        search.offer(schedule, SYMMETRY)
        return
    for listable in in_lanes(schedule):
        listable.is_stored_compactly = False
        if is_coupled:
            _offer_coupled(search, listable, most_images)
        elif _is_worth_listing(listable):
            search.offer(listable, SYMMETRY)
        if not search.has_gap:
            return


def _is_worth_listing(schedule: CompactSchedule) -> bool:
    """On a small fabric, peeling finds a few trees at once where uneven lanes make thousands."""
    ranks, base = len(schedule.problem.topology.ranks), schedule.base
    sources = sum(len(op.members) * len(op.collective.phases) for op in schedule.problem.operations)
    if ranks <= _FEW_RANKS and schedule.image_count * len(base.trees) > _MANY_TREES * sources:
        return False
    return schedule.image_count * base.route_uses <= MAX_LISTED_ROUTES


def _offer_coupled(search: Search, schedule: CompactSchedule, most_trees: int) -> None:
    usage = search.usage_of(schedule)
    is_faster = usage.algbw(search.problem.topology) > search.algbw
    if is_faster and (listed := coupled(schedule, most_trees, search.clock)):
        search.note_usage(listed, usage)
        search.offer(listed, SYMMETRY)


def _is_mirrored_allreduce(problem: Problem) -> bool:
    operation = problem.whole_fabric
    return bool(operation and operation.collective is Collective.ALLREDUCE) and can_mirror(problem)


def _has_one_phase(problem: Problem) -> bool:
    return len(problem.operations) == 1 == len(problem.operations[0].collective.phases)


def _quotient(problem: Problem, symmetry: Symmetry, is_compact: bool) -> Quotient | None:
    orbits = check_symmetry(problem, symmetry)
    roots, links = len(set(orbits.seats.values())), len(set(orbits.links))
    if is_compact:
        is_small = roots + links <= _MOST_ORBITS_IF_COMPACT
    else:
        is_small = roots <= _MOST_ROOT_ORBITS and links <= _MOST_LINK_ORBITS
    return Quotient(problem, orbits) if is_small else None


def _simple_cuts(quotient: Quotient) -> Iterator[tuple[float, frozenset[int]]]:
    """Cuts around a root and what the wider links join to it, each with about its bound."""
    problem = quotient.problem
    size = len(problem.topology.nodes)
    tail, head = np.array([link[:2] for link in problem.topology.links]).T
    rate = np.array([float(bandwidth) for bandwidth in quotient.bandwidths])[quotient.row_of]
    rates, counts = np.unique(rate, return_counts=True)
    roots = [root for _, root in quotient.seat_sizes][:_MOST_ROOT_ORBITS]
    for least in {rates[-1], *rates[np.argsort(-counts, kind="stable")[:_RATES_TRIED]]}:
        label = components(size, tail[rate > least], head[rate > least])
        for own in set(label[roots].tolist()):
            for inside in (label != own, label == own):
                side = frozenset(np.flatnonzero(inside).tolist())
                if share := crossing(problem, side):
                    yield rate[inside[tail] & ~inside[head]].sum() / float(share), side


def _add_bound(search: Search, master: Master, symmetry: Symmetry) -> None:
    """Prove what the simple cuts have not. A cut is preferred, since it covers all schedules."""
    problem, quotient = search.problem, master.model.quotient
    if master.reaches(search.bound):
        return
    if _has_one_phase(problem) and not problem.native_routes:
        add_limiting_cut(search)
        return
    search.clock.report("proving the bound")
    prices, rows = master.prices(), quotient.row_of
    candidates = [prices]
    if quotient.is_duplex and any(operation.collective.phases for operation in problem.operations):
        opposite = {rows[link]: rows[other] for link, other in enumerate(quotient.opposite)}
        even = [(price + prices[opposite[row]]) / Fraction(2) for row, price in enumerate(prices)]
        is_small = max(len(op.members) for op in problem.operations) <= _MOST_DENSE_RANKS
        candidates = [even, prices] if is_small and even != prices else [even]
    for own in candidates:
        if not master.reaches(search.bound):
            priced = {row for row, price in enumerate(own) if price}
            by_link = {link: own[row] for link, row in enumerate(rows) if row in priced}
            search.add_prices(by_link, symmetry=symmetry)


def _lowest(search: Search, generation: Generation, best: Master, reach: int) -> Master:
    """A master as fast as `best` and as low as is found. The least height is tried first."""
    clock, algbw, limit = search.clock, best.algbw, search.problem.max_height
    passing = len(generation.row_of) * len(generation.sources)
    work = max(_HEIGHT_WORK, _HEIGHT_PASSES * passing)
    low, step, most = reach, 1, max(_HEIGHT_WORK, _LATER_PASSES * passing)
    with suppress(OutOfTimeError):
        while low < best.used_height:
            height = min(low + step - 1, (low + best.used_height - 1) // 2)
            master = generation.master(height, clock)
            generation.improve(master, algbw, clock, work if height == reach else most)
            if master.reaches(algbw):
                best = master
            else:
                low, step = height + 1, step + (height > reach) * step
    if limit and reach <= limit < best.used_height:
        best = generation.master(limit, clock)
        with search.until_out_of_time():
            generation.improve(best, algbw, clock, work)
    return best
