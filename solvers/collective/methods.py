"""The table of methods for collectives, what each accepts, and what the default picks.

The linear programming modules are imported only when they are reached, so that the main path
starts without loading a solver.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from tightcut.certificates.collective.counting import counting_size
from tightcut.formulations.collective.obstacles import (
    has_trees,
    needs_no_limits,
    needs_one_tree_collective,
)
from tightcut.formulations.collective.orbit_lp import OrbitLp
from tightcut.formulations.collective.streams import ModelTooLargeError
from tightcut.formulations.index import load
from tightcut.instances.collective.native_routes import MAX_PRICED_RANKS
from tightcut.instances.collective.problem import Collective, Problem
from tightcut.instances.errors import InputError, option
from tightcut.schedules.collective.compact import CompactSchedule
from tightcut.schedules.status import Stop
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective import native
from tightcut.solvers.collective.fallbacks import add_limiting_cut, solve_separately
from tightcut.solvers.collective.graphs.limiting_cut import least_cut, small_tree_count
from tightcut.solvers.collective.limits import within_limits
from tightcut.solvers.collective.limits.least_height import (
    MAX_GENERATED_RANKS,
    bound_height,
    lower_height,
)
from tightcut.solvers.collective.packing import combinatorial
from tightcut.solvers.collective.packing.forest import stream_problem
from tightcut.solvers.collective.search import MethodName, Options, Search
from tightcut.solvers.collective.symmetry.solving import solve_on_orbits
from tightcut.solvers.search import Method, find_method

MAX_ROUTE_ENTRIES = 4096**2
PEELING = "peeling"

_MAX_RANKS_WITH_HEIGHT_BOUND = 512  # Beyond, that proof takes longer than solving by symmetry.
_MAX_PEELED_RANKS = 16_384  # Beyond, peeling takes minutes even for one root.
_MAX_CHOSEN_TREE_COUNT = 10_000  # With more trees per root, whole numbers say nothing new.
_MAX_AUTOMATIC_MILP = 20_000  # Variables. Beyond, the MILP seldom ends within the default budget.
_MAX_GENERATED_ROUTES = 32**2  # Up to here, column generation ends before a kernel has loaded.
_CUT_LP_SHARE = 0.75  # Of the time. The rest is for peeling, should the LP not finish.

log = logging.getLogger("tightcut")


def start(problem: Problem, clock: Clock, options: Options) -> Search:
    """Refuse what cannot be done, and settle what the user left open."""
    if options.method == MethodName.AUTO and options.has_chosen_solver:
        name = MethodName.MILP if problem.trees_per_root else MethodName.FLOW_LP
        options = replace(options, method=name)
    find_method(METHODS, problem, options)
    if options.method != MethodName.AUTO:
        if options.compact:
            raise InputError(f"{option('compact')} applies to {option('method', MethodName.AUTO)}")
        _check_listable(problem, f"{option('method', MethodName.AUTO)} can use a symmetry")
    if options.method == MethodName.MILP and problem.trees_per_root is None:
        problem = replace(problem, trees_per_root=_chosen_tree_count(problem, clock.unlimited()))
        log.info(
            "assuming %d trees per root (%s)", problem.trees_per_root, option("trees_per_root")
        )
    return Search(problem, clock, options)


def solve(search: Search, shallow: bool | None = None) -> None:
    """Leave in `search` the best schedule and certificate that its method finds in time.

    Its height is then lowered: thoroughly if `shallow`, not at all if that is False, and
    otherwise a little after the default method.
    """
    if not maximise(search, shallow):
        return
    is_default = search.options.method == MethodName.AUTO
    best, ranks = search.best, len(search.problem.topology.ranks)
    if ranks**2 > MAX_ROUTE_ENTRIES:  # The search for a height, and its proof, take all pairs.
        return
    if not search.clock.overtime().seconds_left:
        return
    search.clock.report("bounding the height")
    with search.effort.timing("solve"):
        if isinstance(best, CompactSchedule) and (not shallow or best.is_stored_compactly):
            if ranks <= _MAX_RANKS_WITH_HEIGHT_BOUND:
                bound_height(search)
        elif isinstance(best, CompactSchedule) and not search.problem.native_routes:
            _lower_without_symmetry(search)
        elif shallow or (shallow is None and is_default):
            lower_height(search, thorough=bool(shallow))
        else:
            bound_height(search)


def _lower_without_symmetry(search: Search) -> None:
    """The orbits have given their least height, and their many images are slow to reroute."""
    if bound_height(search):
        return
    plain = search.related(search.problem)
    plain.add_bounds_of(search)
    with plain.until_out_of_time():
        _by_default(plain)
    if plain.algbw < search.algbw:
        lower_height(search, thorough=True)
        return
    lower_height(plain, thorough=True)
    search.add_bounds_of(plain)
    search.offer(plain.best, plain.method)


def maximise(search: Search, shallow: bool | None = False) -> bool:
    """As `solve`, up to its last stage. Return whether the height is still to be looked at."""
    is_default = search.options.method == MethodName.AUTO
    if is_default and search.problem.native_routes:
        solve_freely = partial(solve, shallow=shallow)
        return native.solve(search, solve_freely, lowers_height=shallow is not False)
    if not (is_default and _is_settled_by_symmetry(search, shallow)):
        with from_limiting_cut(search):
            METHODS[search.options.method].run(search)
    return True


def _is_settled_by_symmetry(search: Search, shallow: bool | None) -> bool:
    """Solve on the orbits. Return whether that leaves nothing for the methods that list trees."""
    problem = search.problem
    is_too_large = _route_entries(problem) > MAX_ROUTE_ENTRIES
    is_asked = isinstance(search.options, Options) and search.options.compact
    is_past_peeling = len(problem.topology.ranks) > _MAX_PEELED_RANKS
    is_compact = is_asked or is_too_large or is_past_peeling
    if is_compact or not problem.has_limits:
        with search.effort.timing("solve"), search.until_out_of_time():
            solve_on_orbits(search, is_compact=is_compact, lowers_height=shallow is not False)
    if search.best is not None:
        return is_too_large or not search.has_gap
    if is_past_peeling and search.stop is Stop.TIME_LIMIT and search.certificate.cut is not None:
        return True  # Even stating the problem for them would take seconds.
    if search.stop is Stop.FINISHED:
        reason = OrbitLp.obstacle(problem) or "too little of one was found"
        if problem.max_height and search.certificate.cut is not None:  # The orbits were solved.
            reason = f"it gave none within {option('max_height', problem.max_height)}"
        _check_listable(problem, f"a symmetry would shorten it, but {reason}")
        if is_compact:
            log.info("every tree is listed, since no symmetry is of use here")
    return False


def _route_entries(problem: Problem) -> int:
    return sum(len(op.members) * sum(map(bool, op.shards_or_equal)) for op in problem.operations)


def _check_listable(problem: Problem, remark: str) -> None:
    if (entries := _route_entries(problem)) > MAX_ROUTE_ENTRIES:
        raise InputError(
            f"a schedule would list {entries:,} routes, over the limit of {MAX_ROUTE_ENTRIES:,} "
            f"(4,096 ranks); {remark}; `bound` gives the bound alone for larger fabrics"
        )


@contextmanager
def from_limiting_cut(search: Search) -> Iterator[None]:
    """Find the limiting cut first, so that there is a proved bound however the block ends."""
    with search.effort.timing("solve"), search.until_out_of_time():
        add_limiting_cut(search)
        yield


def tighten_bound(search: Search) -> None:
    """Add link prices wherever the limiting cut may not be the whole story."""
    if search.problem.native_routes:
        _tighten_on_native_routes(search)
    elif search.problem.has_limits:
        _tighten_within_limits(search)
    elif _cut_is_tight(search.problem):
        return
    elif _route_entries(search.problem) > MAX_ROUTE_ENTRIES:
        solve_on_orbits(
            solved := search.related(search.problem), is_compact=True, lowers_height=False
        )
        search.add_bounds_of(solved)
    else:
        from tightcut.solvers.collective.lp import generation

        if has_trees(search.problem):
            with suppress(ModelTooLargeError):
                generation.add_cut_lp_bound(search, search.clock)
        else:  # The bound is proved only by finding routes, which are not wanted.
            _by_routing(routed := search.related(search.problem))
            search.add_bounds_of(routed)
            search.stop = routed.stop


def certify(search: Search, clock: Clock | None = None, *, improve: bool) -> None:
    """Find the proof that a whole model's solution lacks. With `improve`, close the gap too."""
    from tightcut.solvers.collective.lp import generation, whole_model

    if search.best is None or not search.has_gap:
        return
    if not search.problem.trees_per_root or search.certificate.prices is None:
        tighten_bound(search)
    if search.problem.trees_per_root:
        whole_model.prove_tree_count_optimal(search, clock or search.budget(1 / 2), improve=improve)
    elif improve and search.problem.has_branching_switches:
        generation.close_branching_gap(search)


def _tighten_on_native_routes(search: Search) -> None:
    """Only a schedule shows whether the rule costs anything, so one is found and left aside."""
    if len(search.problem.topology.ranks) > MAX_PRICED_RANKS:
        tighten_bound(free := search.related(search.problem.with_any_routes))
        native.take_bounds(search, free)
        return
    solve(solved := Search(search.problem, search.clock, Options(), search.effort), shallow=False)
    search.add_bounds_of(solved)
    search.stop = solved.stop


def _tighten_within_limits(search: Search) -> None:
    problem = search.problem
    tighten_bound(free := search.related(problem.without_limits))
    search.add_bounds_of(free)
    search.stop, is_small = free.stop, len(problem.topology.ranks) <= MAX_GENERATED_RANKS
    if within_limits.add_quick_bounds(search) and problem.max_height and is_small:
        relaxed = search.related(problem.with_any_trees)
        relaxed.add_bounds_of(search)
        within_limits.generate(relaxed, None, search.budget(1 / 2))
        search.add_bounds_of(relaxed)


def _cut_is_tight(problem: Problem) -> bool:
    one_phase = len(problem.operations) == 1 == len(problem.operations[0].collective.phases)
    return one_phase and not combinatorial.has_overdrawn_switches(problem)


def _chosen_tree_count(problem: Problem, clock: Clock) -> int:
    """A small K at which whole trees reach the cut bound, or 1 if none is known."""
    if not _cut_is_tight(problem):
        return 1
    rates = stream_problem(problem, 0, problem.operations[0].collective.phases[0])
    count = small_tree_count(rates, least_cut(rates, clock).rate, clock)
    return count if count <= _MAX_CHOSEN_TREE_COUNT else 1


def _by_default(search: Search) -> None:
    try:
        _by_best_method(search)
    except ModelTooLargeError:
        solve_separately(search)


def _by_best_method(search: Search) -> None:
    problem = search.problem
    if problem.has_limits:
        within_limits.solve(search, _by_default)
    elif _cut_is_tight(problem) or problem.trees_per_root:
        _by_peeling(search)
        if problem.trees_per_root:
            _close_counting_gap(search)
    elif not needs_one_tree_collective(problem):
        _by_best_split(search)
    elif has_trees(problem):
        _by_cut_lp(search)
    else:
        _by_routing(search)


def _by_peeling(search: Search) -> None:
    schedule = combinatorial.schedule_by_peeling(
        search.problem, search.clock, search.note_time_limit
    )
    search.offer(schedule, PEELING)


def _by_routing(search: Search) -> None:
    from tightcut.solvers.collective.exchange import solving

    gap = search.options.gap if isinstance(search.options, Options) else 0.0
    is_large = _route_entries(search.problem) > _MAX_GENERATED_ROUTES
    if (gap or is_large) and solving.applies_to(search.problem) and search.bound:
        solving.solve(search, gap)
    else:
        _by_column_generation(search)


def _by_best_split(search: Search) -> None:
    """Solve the cut LP. Equal shards give smaller and shallower trees, so they win a tie."""
    from tightcut.solvers.collective.lp import generation

    problem, in_turn = search.problem, None
    is_allreduce = problem.operations[0].collective is Collective.ALLREDUCE
    if is_allreduce and not combinatorial.has_overdrawn_switches(problem):
        in_turn = combinatorial.algbw_in_turn(problem, search.clock)
    with search.until_out_of_time():
        generation.by_cut_lp(search, search.clock.share(_CUT_LP_SHARE), in_turn)
    if search.best is None or search.algbw < (in_turn or 0):  # A symmetry may have left one.
        _by_peeling(search)


def _close_counting_gap(search: Search) -> None:
    """Whole trees can fall short of the cut in an allreduce, or where rounding unbalances."""
    is_small = counting_size(search.problem) <= _MAX_AUTOMATIC_MILP
    if is_small and not search.has_gap:
        return
    tighten_bound(search)
    if is_small and search.has_gap:
        _by_whole_model(MethodName.MILP, search, search.budget(1 / 2))


def _by_forestcoll(search: Search) -> None:
    search.offer(combinatorial.schedule_by_forestcoll(search.problem, search.clock))


def _by_whole_model(name: MethodName, search: Search, clock: Clock | None = None) -> None:
    from tightcut.solvers.collective.lp import whole_model

    formulated = whole_model.build_model(search, name)
    share = 1 / 2 if name is MethodName.MILP else 1  # The rest is for the proof.
    whole_model.solve_and_decode(search, formulated, name, (clock or search.clock).share(share))
    certify(search, clock, improve=True)


def _by_cut_lp(search: Search) -> None:
    from tightcut.solvers.collective.lp import generation

    generation.by_cut_lp(search, search.clock)


def _by_column_generation(search: Search) -> None:
    from tightcut.solvers.collective.lp import generation

    if search.problem.has_limits:
        within_limits.solve(search, _by_default)
        return
    generation.by_column_generation(search)
    if search.problem.has_branching_switches and search.has_gap:
        tighten_bound(search)


def _needs_one_tree_collective_without_limits(problem: Problem) -> str | None:
    return needs_one_tree_collective(problem) or needs_no_limits(problem)


def _obstacle_to(place: str) -> Callable[[Problem], str | None]:
    """What a model says of a problem. It is imported only when asked."""
    return lambda problem: load(f"formulations.collective.{place}").obstacle(problem)


METHODS: dict[str, Method[Search]] = {
    MethodName.AUTO: Method(_by_default),
    MethodName.POLYNOMIAL: Method(_by_forestcoll, _needs_one_tree_collective_without_limits),
    MethodName.FLOW_LP: Method(
        partial(_by_whole_model, MethodName.FLOW_LP),
        _obstacle_to("flow_lp:FlowLp"),
        takes_solver=True,
        writes_model=True,
    ),
    MethodName.CUT_LP: Method(_by_cut_lp, _obstacle_to("cut_lp:CutLp"), writes_model=True),
    MethodName.COLUMN_GENERATION: Method(
        _by_column_generation, _obstacle_to("tree_lp:TreeLp"), writes_model=True
    ),
    MethodName.MILP: Method(
        partial(_by_whole_model, MethodName.MILP),
        _obstacle_to("tree_milp:TreeMilp"),
        takes_solver=True,
        writes_model=True,
    ),
}
