"""The greatest throughput on the routes that a runtime takes.

A bound for free routes still holds, so a free schedule that meets it once it is moved onto native
routes is optimal. Only where that fails are trees generated, priced by native routes alone.
"""

from collections.abc import Callable
from dataclasses import replace

from tightcut.formulations.collective.streams import ModelTooLargeError
from tightcut.instances.collective.native_routes import MAX_PRICED_RANKS, is_priced_natively
from tightcut.schedules.collective.compact import CompactSchedule, is_stored_compactly
from tightcut.schedules.status import Stop
from tightcut.solvers.collective.limits import within_limits
from tightcut.solvers.collective.limits.least_height import MAX_GENERATED_RANKS, peers_of
from tightcut.solvers.collective.search import Search
from tightcut.solvers.collective.symmetry.solving import solve_on_orbits


def solve(search: Search, solve_freely: Callable[[Search], None], *, lowers_height: bool) -> bool:
    """Return whether the schedule is a new one, and not the free one moved."""
    problem = search.problem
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
