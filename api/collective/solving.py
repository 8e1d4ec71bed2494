"""`solve` and `bound`."""

import logging
from contextlib import suppress
from dataclasses import replace
from typing import Unpack

from tightcut.certificates.collective.verdict import check
from tightcut.collective.stating import ProblemOptions, state_problem
from tightcut.formulations.collective.streams import ModelTooLargeError
from tightcut.instances.collective.loading import TopologySource
from tightcut.instances.collective.problem import Problem
from tightcut.instances.collective.profile import ProfileSource, load_profile
from tightcut.instances.collective.timing import TimeModel, parse_size
from tightcut.instances.errors import InputError, choose, option
from tightcut.instances.exact import Number
from tightcut.instances.files import FilePath
from tightcut.reports.collective.result import Result
from tightcut.reports.collective.timings import Simulation
from tightcut.schedules.collective.solution import Solution
from tightcut.solvers.backends.model_files import check_model_path
from tightcut.solvers.backends.modellers import DEFAULT_SOLVER
from tightcut.solvers.backends.solver_options import solver_spelling
from tightcut.solvers.clock import Clock, Progress
from tightcut.solvers.collective import methods
from tightcut.solvers.collective.search import MethodName, Options, Search, parse_gap
from tightcut.solvers.collective.time_bounds import TimeBounds

_FRONTIER_SECONDS = 40  # For trees of lower heights, where the user sets no time limit.


def solve(
    topology: TopologySource,
    collective: str | None = None,
    *,
    method: str = "auto",
    shallow: bool | None = None,
    compact: bool = False,
    size: Number | None = None,
    latency: Number | None = None,
    overhead: Number | None = None,
    profile: ProfileSource | None = None,
    solver: str = DEFAULT_SOLVER,
    time_limit: float | None = None,
    gap: Number = 0,
    write_model: FilePath | None = None,
    progress: Progress | None = None,
    **options: Unpack[ProblemOptions],
) -> Result:
    """The schedule with the greatest throughput, checked in exact arithmetic.

    Args:
        topology: A `Topology`, or anything that `load_topology` takes.
        collective: "allgather" (the default), "reduce-scatter", "allreduce", "broadcast",
            "reduce", "alltoall", "gather", "scatter" or "send-receive".
        root: The rank at the root of a broadcast, reduce, gather or scatter; 0 by default.
        shards: Each rank's relative share of an allgather, reduce-scatter, gather or scatter.
        demands: The relative amounts of an all-to-all, a row for each sender, or their file.
        groups: Collectives that run at once on groups of ranks, each a `Group`, or their file.
        relay: False keeps each group's data off the ranks outside that group.
        trees_per_root: Find the best schedule with this many equal trees at each root.
        max_height: The most hops in a row from one rank to another.
        max_peers: The most other ranks that any one may send to or receive from.
        native_routes: Between two ranks, use only the routes that a runtime takes.
        shallow: True spends bounded time on the least height at the same throughput, and False
            none. By default the method "auto" spends a little.
        compact: Store the trees of one root of each orbit, and the symmetry that gives the rest.
            Beyond 4,096 ranks that is always so.
        size: Bytes, such as "64MB". Return the schedule, of trees or of steps, and the chunks
            with the least simulated time for a message of this size. It may have less throughput.
        latency: With `size`, the delay of each link that has none of its own, such as "2us".
        overhead: With `size`, the time that a rank spends on each message that it sends.
        profile: With `size`, what `calibrate` has fitted, or its file. The result is then for the
            fabric at the rates that it delivers.
        method: "auto", "polynomial", "flow-lp", "cut-lp", "column-generation" or "milp".
        solver: For "flow-lp" and "milp", any solver that Pyomo or CVXPY finds.
        time_limit: Seconds, after which the best that has been found is returned.
        gap: Lets an all-to-all by the method "auto" stop once it is proved to be within this
            part of its bound, such as 0.01 or "1%". Other searches go on to the optimum.
        write_model: A .lp or .mps file to write the method's model to.
        progress: Called now and then with the stage and the part of it done, or None.
    """
    clock = Clock.start(time_limit, progress)
    if write_model is not None:
        check_model_path(write_model)
    problem = state_problem(topology, collective, **options)
    chosen = Options(choose(MethodName, method, "method"), solver_spelling(solver), write_model)
    chosen = replace(chosen, compact=compact, gap=parse_gap(gap))
    if size is None:
        if (latency, overhead, profile) != (None, None, None):
            raise InputError(
                f"{option('latency')}, {option('overhead')} and {option('profile')} apply to a "
                f"simulation; give {option('size')} too"
            )
        methods.solve(search := methods.start(problem, clock, chosen), shallow)
        return checked(search)
    size, (problem, model) = parse_size(size), in_time(problem, latency, overhead, profile)
    # Imported here, since the search at a size loads SciPy.
    from tightcut.solvers.collective.latency.contest import TREE_SHARE, Contest
    from tightcut.solvers.collective.latency.portfolio import solution_of

    search = methods.start(problem, clock.share(TREE_SHARE), chosen)
    seconds = clock.seconds_left if clock.is_limited else _FRONTIER_SECONDS
    contest = Contest(search, model, [size], seconds, clock)
    choice, rival_seconds = contest.fastest_beside_rivals(size)
    if choice is None:
        return checked(search)
    simulation = Simulation.of(problem, model, choice.timing, choice.height, choice.schedule)
    simulation = simulation.beside(rival_seconds)
    clock.report("bounding the time")
    proof = TimeBounds(problem.with_any_routes, model, search.certificate).at(size)
    solution = replace(solution_of(search, choice), time_proof=proof)
    return replace(checked(search, solution), simulation=simulation)


def bound(
    topology: TopologySource,
    collective: str | None = None,
    *,
    time_limit: float | None = None,
    progress: Progress | None = None,
    **options: Unpack[ProblemOptions],
) -> Result:
    """The proved bound and the bottleneck, without a schedule. Arguments are as for `solve`."""
    clock = Clock.start(time_limit, progress)
    return bound_of(state_problem(topology, collective, **options), clock)


def bound_of(problem: Problem, clock: Clock) -> Result:
    search = Search(problem, clock, Options(method=""))
    with methods.from_limiting_cut(search), suppress(ModelTooLargeError):
        methods.tighten_bound(search)
    return checked(search)


def in_time(
    problem: Problem, latency: Number | None, overhead: Number | None, profile: ProfileSource | None
) -> tuple[Problem, TimeModel]:
    """The problem on its fabric as a profile has found it, and the rest of the time model."""
    known, launch = problem.topology.assumptions, 0.0
    if profile is not None:
        fitted = load_profile(profile)
        problem, launch = (
            replace(problem, topology=fitted.applied_to(problem.topology)),
            fitted.launch,
        )
    model = replace(TimeModel.of(problem.topology, latency, overhead), launch=launch)
    for assumption in (*problem.topology.assumptions[len(known) :], *model.assumptions):
        logging.getLogger("tightcut").info("assuming %s", assumption)
    return problem, model


def checked(search: Search, solution: Solution | None = None) -> Result:
    """The one way from a solver's work to a result. By default that is of its incumbent."""
    search.clock.report("checking")
    with search.effort.timing("check"):
        solution = solution or search.solution
        verdict = check(solution)
    search.effort.spare_seconds = search.clock.overtime().seconds_left
    return Result(solution, verdict, search.effort)
