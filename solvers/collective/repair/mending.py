"""A schedule after a fault: first the bound, then the old schedule mended to meet it."""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from tightcut.certificates.collective.peers import peers_by_rank
from tightcut.instances.collective.faults import Remains
from tightcut.instances.collective.problem import Collective, Problem
from tightcut.schedules.collective.compact import CompactSchedule, is_stored_compactly
from tightcut.schedules.collective.schedule import Schedule
from tightcut.schedules.collective.solution import Solution
from tightcut.schedules.status import Stop
from tightcut.solvers.clock import OutOfTimeError
from tightcut.solvers.collective import methods
from tightcut.solvers.collective.graphs.quick_cut import quick_cut
from tightcut.solvers.collective.limits.least_height import bound_height
from tightcut.solvers.collective.repair.detours import Detours
from tightcut.solvers.collective.repair.listing import listed
from tightcut.solvers.collective.repair.patchwork import Patchwork
from tightcut.solvers.collective.search import MethodName, Options, Search
from tightcut.solvers.collective.symmetry.solving import solve_on_orbits

REPAIR, DETOURS = "repair", "detours"
MORE_HOPS = 2

_NEAR = Fraction(991, 1000)  # Of the bound. Within 1%, the old routes are worth more than the rest.
# The parts of the bound that are aimed at in turn. At the last, whatever results is taken.
_GOALS = (Fraction(1), _NEAR, Fraction(19, 20), Fraction(17, 20), Fraction(2, 3), Fraction(1, 2))
_SCANS, _SCANS_PER_ROUTE = 1_000_000, 8  # Arcs that the detours for one goal may look at.
_NEAR_SCANS = 8  # So many times more for the goal that is within 1%.
_RESHARINGS = 8  # Turns of the shares and the routes.
_FEW_TREES = 1000  # Up to here a large schedule's trees can get shares one by one.
_FEW_RANKS = 64  # Up to here a search within the limits, from nothing, takes seconds.
_SEARCH_SECONDS = 2  # For each stage of that search that may never end.
_BOUND_SHARE = 1 / 2  # Of the time, so that some is left for mending.
_MOST_ROUTES = 5_000_000  # In a schedule that is mended, for the sake of memory.


class Limits(NamedTuple):
    height: int
    peers: int


class Mended(NamedTuple):
    """A solution, with the part of the traffic that is `kept` or the reason why it is a new one."""

    solution: Solution
    kept: Fraction | None = None
    why_new: str | None = None


def mend(search: Search, remains: Remains, old: Schedule, limits: Limits) -> Mended:
    """A schedule within the limits or, if none is found, one beyond them."""
    problem, is_compact, work = search.problem, is_stored_compactly(old), None
    solved, reason = None, _obstacle(problem, old)
    try:
        search.clock.overtime().step("listing the old schedule")
        if isinstance(old, CompactSchedule) and not reason:
            old = listed(old, _MOST_ROUTES, search.clock.overtime()) or old
    except OutOfTimeError:
        return Mended(replace(search.solution, stop=Stop.TIME_LIMIT))
    if not reason and (isinstance(old, CompactSchedule) or old.route_uses > _MOST_ROUTES):
        reason = f"the old one has over {_MOST_ROUTES:,} routes"
    if reason:
        _solve_anew(search, problem, is_compact)
        return Mended(search.solution, why_new=reason)
    with search.effort.timing("solve"):
        for found in _bounds(search):
            solved = found
            with search.until_out_of_time():
                for patched in _patches(search, remains, old, limits, work):
                    work = patched
            if work and work.algbw >= search.bound * _NEAR:
                break
    schedule = work.schedule() if work else None
    if len(problem.topology.ranks) > _FEW_RANKS and work:
        if not (solved and work.algbw < solved.algbw * _NEAR and _is_within(solved, limits)):
            # It is not offered, which would walk every tree once more.
            return Mended(replace(search.solution, schedule=schedule, method=REPAIR), work.kept)
        search.offer(solved.best, solved.method)
    elif len(problem.topology.ranks) <= _FEW_RANKS:
        search.offer(schedule, REPAIR)
        if search.algbw < search.bound * _NEAR and search.clock.seconds_left:
            within = replace(problem, max_height=limits.height, max_peers=limits.peers)
            _solve_anew(search, within if problem.whole_fabric else problem, False, limits)
        bound_height(search)
    if search.best is None:
        if not (solved and search.offer(solved.best, solved.method)) and search.clock.seconds_left:
            _solve_anew(search, problem, is_compact)
        return Mended(search.solution, why_new="none was found within the limits on its shape")
    if work and search.best is schedule:
        return Mended(search.solution, work.kept)
    return Mended(search.solution, why_new="the old one could not be mended to run as fast")


def relieved(search: Search, plain: Schedule) -> Schedule:
    """A schedule of the search's own problem, with traffic moved off its overloaded links."""
    problem, best = search.problem, None
    same = [{n: n for n in range(len(own))} for own in (problem.topology.nodes, problem.operations)]
    limits = Limits(search.usage_of(plain).height + MORE_HOPS, len(problem.topology.ranks))
    with search.until_out_of_time():
        for work in _patches(search, Remains(problem, *same), plain, limits, None):
            best = work
    return best.schedule() if best else plain


def _obstacle(problem: Problem, old: Schedule) -> str | None:
    if not isinstance(old, CompactSchedule) and old.sends:
        return "the old one goes in steps"
    if problem.trees_per_root:
        return "mending would split its equal trees"
    return "its trees branch in switches" if problem.has_branching_switches else None


def _bounds(search: Search) -> Iterator[Search | None]:
    """Prove a bound, and then if asked a tighter one. Yield any new solution that it has taken.

    One fault leaves most of a symmetry, on which the linear programs are small.
    """
    problem, clock, known = search.problem, search.clock, None
    if not clock.seconds_left:
        search.add_cut(quick_cut(problem))
        search.stop = Stop.TIME_LIMIT
        yield None
        return
    if not (problem.native_routes and problem.bars_relays):  # There the rule nearly always costs.
        free = Search(
            problem.with_any_routes, clock.share(_BOUND_SHARE), search.options, search.effort
        )
        is_cut = len(problem.operations) == 1 == len(problem.operations[0].collective.phases)
        if not (is_cut or problem.has_limits):
            with free.until_out_of_time():
                solve_on_orbits(free, is_compact=True, lowers_height=False)
        if free.best is None or free.has_gap:
            with methods.from_limiting_cut(free):
                methods.tighten_bound(free)
        search.add_bounds_of(free)
        search.stop, known = free.stop, search.bound
        yield None
    if problem.native_routes and (known is None or clock.seconds_left):
        options = Options(MethodName.AUTO, search_seconds=_SEARCH_SECONDS, compact=True)
        solved = Search(problem.without_limits, clock.share(_BOUND_SHARE), options, search.effort)
        methods.solve(solved, shallow=None if problem.bars_relays else False)
        search.add_bounds_of(solved)
        search.stop = solved.stop
        if known is None or search.bound < known:
            yield solved


def _patches(
    search: Search, remains: Remains, old: Schedule, limits: Limits, known: Patchwork | None
) -> Iterator[Patchwork]:
    """The old schedule mended for lower goals until it meets one. Each is faster than the last."""
    bound, clock, operations = search.bound, search.clock, search.problem.operations
    has_shares = any(operation.collective is Collective.ALLREDUCE for operation in operations)
    is_large = max(len(operation.members) for operation in operations) > _FEW_RANKS
    most_scans = _SCANS + _SCANS_PER_ROUTE * old.route_uses
    reached = known.algbw if known else Fraction(0)
    # A large allreduce meets its bound only with shares that are right to the last digit.
    for goal in _GOALS[has_shares and is_large :]:
        if reached >= bound * min(goal, _NEAR):
            return
        (clock if reached else clock.overtime()).step("pruning the old schedule")
        work = Patchwork(remains, old, bound)
        detours = Detours(work, *limits, goal * bound)
        if not detours.complete(clock if reached else clock.overtime()):
            return
        with search.until_out_of_time():
            if goal == 1:
                detours.fit(clock, detours.scans + most_scans)
            else:
                scans = most_scans * (_NEAR_SCANS if goal == _NEAR else 1)
                _fit_with_new_shares(search, detours, float(1 - goal), scans, first=has_shares)
        if (algbw := work.algbw) > reached:
            reached = algbw
            yield work


def _fit_with_new_shares(
    search: Search, detours: Detours, margin: float, scans: int, *, first: bool
) -> None:
    """Turns of new shares and of detours, each with more effort. The shares may come `first`."""
    work, is_small = detours.work, len(search.problem.topology.ranks) <= _FEW_RANKS
    for turn in range(_RESHARINGS):
        by_tree = is_small or (turn > 0 and len(work.parts) <= _FEW_TREES)
        if (first or (turn and by_tree)) and work.algbw < search.bound:
            from tightcut.solvers.collective.repair.resharing import reshare  # It loads SciPy.

            reshare(work, detours.rooms, margin, search.clock, by_tree=by_tree)
            detours.reprice(range(len(work.loads)))
        if detours.fit(search.clock, detours.scans + scans / _RESHARINGS, 1 + turn):
            return


def _is_within(search: Search, limits: Limits) -> bool:
    if (found := search.best) is None:
        return False
    if isinstance(found, CompactSchedule):
        peers = found.most_peers
    else:
        peers = max(map(len, peers_by_rank(search.problem.topology, found).values()))
    return peers <= limits.peers and search.usage_of(found).height <= limits.height


def _solve_anew(
    search: Search, problem: Problem, is_compact: bool, limits: Limits | None = None
) -> None:
    options = Options(MethodName.AUTO, search_seconds=_SEARCH_SECONDS, compact=is_compact)
    methods.solve(fresh := Search(problem, search.clock, options, search.effort))
    if problem == search.problem:
        search.add_bounds_of(fresh)
    if (found := fresh.best) is None:
        search.stop = fresh.stop
        return
    if limits:
        if not _is_within(fresh, limits):
            return
        if fresh.algbw * _NEAR <= search.algbw and fresh.algbw < search.bound * _NEAR:
            return
    search.offer(found, fresh.method)
