"""The greatest throughput on the routes that a runtime takes.

A bound for free routes still holds, so a free schedule that meets it once it is moved onto native
routes is optimal. Only where that fails are trees generated, priced by native routes alone.
"""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction

from tightcut.certificates.collective.orbits import check_symmetry
from tightcut.formulations.collective.streams import ModelTooLargeError
from tightcut.instances.collective.native_routes import (
    MAX_PRICED_MEMBERS,
    MAX_PRICED_RANKS,
    is_priced_natively,
)
from tightcut.instances.collective.problem import Problem
from tightcut.instances.errors import CheckError
from tightcut.schedules.collective.compact import CompactSchedule, is_stored_compactly
from tightcut.schedules.collective.schedule import ScheduleBuilder
from tightcut.schedules.collective.symmetry import Symmetry
from tightcut.schedules.status import Stop
from tightcut.solvers.collective.graphs.excerpts import Excerpt, independent_excerpts
from tightcut.solvers.collective.limits import within_limits
from tightcut.solvers.collective.limits.least_height import MAX_GENERATED_RANKS, peers_of
from tightcut.solvers.collective.search import MethodName, Options, Search
from tightcut.solvers.collective.symmetry.solving import solve_on_orbits

IN_PARTS = "groups apart"

_MOST_RANKS_IN_PARTS = 4096  # The checker makes a graph for each group.


def solve(search: Search, solve_freely: Callable[[Search], None], *, lowers_height: bool) -> bool:
    """Return whether the schedule is a new one, and not the free one moved."""
    problem = search.problem
    if problem.has_branching_switches and problem.bars_relays and len(problem.operations) > 1:
        _solve_in_parts(search, solve_freely)
        return False
    solve_freely(
        free := Search(problem.with_any_routes, search.clock, search.options, search.effort)
    )
    take_bounds(search, free)
    search.offer(free.best, free.method)
    if (moved := search.best) is None or not search.has_gap:
        return False
    if len(problem.topology.ranks) > MAX_PRICED_RANKS and not is_priced_natively(problem):
        search.stop = Stop.GAVE_UP
        return False
    with search.effort.timing("solve"), search.until_out_of_time():
        _generate(search, is_stored_compactly(free.best), lowers_height)
        if problem.has_limits and search.has_gap:
            _generate_within_limits(search)
    if not search.has_gap:
        search.stop = Stop.FINISHED
    return search.best is not moved


def take_bounds(search: Search, free: Search) -> None:
    search.add_bounds_of(free)
    search.stop, search.free_bound = free.stop, free.bound


def _solve_in_parts(search: Search, solve: Callable[[Search], None]) -> None:
    """Many groups on switches that copy and add, which a symmetry cannot solve.

    So they are solved as if the switches only forwarded, and then in sets that share no link.
    """
    problem, clock = search.problem, search.clock
    solve(
        plain := Search(
            problem.without_branching, clock.share(1 / 2), search.options, search.effort
        )
    )
    search.add_cut(plain.certificate.cut)
    search.add_prices(plain.certificate.prices, symmetry=_kept(problem, plain.certificate.symmetry))
    search.stop = plain.stop
    if isinstance(best := plain.best, CompactSchedule):
        is_kept, stored = _kept(problem, best.symmetry), best.is_stored_compactly
        best = (
            CompactSchedule(problem, best.base, best.symmetry, stored) if is_kept else best.listed
        )
    search.offer(best, plain.method)
    if best is None or not search.has_gap:
        return
    search.stop = Stop.GAVE_UP
    if len(problem.topology.ranks) > _MOST_RANKS_IN_PARTS:
        return
    if max(len(operation.members) for operation in problem.operations) > MAX_PRICED_MEMBERS:
        return
    parts = independent_excerpts(problem)
    distinct = list(dict.fromkeys(part.problem for part in parts))
    if any(len(own.topology.ranks) > MAX_PRICED_MEMBERS for own in distinct):
        return
    solved, budget = dict[Problem, Search](), search.budget(1 / 4)
    for done, own in enumerate(distinct):
        share = budget.share(1 / (len(distinct) - done))
        solved[own] = Search(own.with_any_routes, share, Options(MethodName.AUTO), search.effort)
        solve(solved[own])
    builder = ScheduleBuilder()
    for part in parts:
        if (schedule := solved[part.problem].best) is None:
            return
        part.add_to(builder, schedule)
    search.offer(builder.build(), IN_PARTS)

    def bound_on_all(part: Excerpt) -> Fraction:
        return solved[part.problem].bound / sum(problem.operations[g].size for g in part.groups)

    slowest = min(parts, key=bound_on_all)
    for proof in slowest.priced_in(problem.topology, solved[slowest.problem].certificate):
        search.add_prices(proof.prices, proof.moats)
    if not search.has_gap:
        search.stop = Stop.FINISHED


def _kept(problem: Problem, symmetry: Symmetry | None) -> Symmetry | None:
    """A symmetry of the plain fabric, if it also keeps what the switches can do."""
    try:
        return symmetry if symmetry and check_symmetry(problem, symmetry) else None
    except CheckError:
        return None


def _generate(search: Search, is_compact: bool, lowers_height: bool) -> None:
    """Solve with no limit but the rule, on switches that only forward."""
    problem, is_branching = search.problem, search.problem.has_branching_switches
    plain = replace(problem.with_any_trees, max_peers=None, max_height=None)
    relaxed = search.related(plain.without_branching if is_branching else plain)
    if not is_branching:
        relaxed.add_prices(search.certificate.prices, symmetry=search.certificate.symmetry)
    with relaxed.until_out_of_time():
        solve_on_orbits(relaxed, is_compact=is_compact, lowers_height=lowers_height)
        if relaxed.has_gap:
            from tightcut.solvers.collective.lp.generation import by_column_generation

            relaxed.offer(None if is_branching else search.best, search.method)
            try:
                by_column_generation(relaxed, relaxed.budget(1 / 2 if problem.has_limits else 1))
            except ModelTooLargeError:
                relaxed.stop = Stop.GAVE_UP
    if relaxed.stop is not Stop.FINISHED:
        search.stop = relaxed.stop
    best = relaxed.best
    if not is_branching:
        search.add_bounds_of(relaxed)
    elif isinstance(best, CompactSchedule):  # Its symmetry may not keep what the switches can do.
        best = best.listed
    if not problem.trees_per_root:
        search.offer(best, relaxed.method)


def _generate_within_limits(search: Search) -> None:
    problem, best = search.problem, search.best
    if best and not problem.trees_per_root and len(problem.topology.ranks) <= MAX_GENERATED_RANKS:
        peers = peers_of(problem, best) if problem.max_peers else None
        within_limits.generate(search, peers, search.budget(3 / 4))
