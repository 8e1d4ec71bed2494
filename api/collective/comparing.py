"""`compare`."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Unpack

from tightcut.collective.solving import checked
from tightcut.collective.stating import ProblemOptions, state_problem
from tightcut.formulations.collective.streams import ModelTooLargeError
from tightcut.instances.collective.loading import TopologySource
from tightcut.instances.collective.problem import Problem
from tightcut.instances.errors import choose, option
from tightcut.reports.collective.comparison import (
    SKIPPED,
    Comparison,
    Row,
    baseline_rows,
    compared,
    method_row,
)
from tightcut.solvers.backends.modellers import DEFAULT_SOLVER
from tightcut.solvers.backends.solver_options import solver_spelling
from tightcut.solvers.clock import Clock, Progress
from tightcut.solvers.collective.methods import METHODS, solve, start
from tightcut.solvers.collective.search import MethodName, Options, Search
from tightcut.solvers.kernel import always_compiling


@always_compiling()
def compare(
    topology: TopologySource,
    collective: str | None = None,
    *,
    methods: Sequence[str] | None = None,
    solver: str = DEFAULT_SOLVER,
    time_limit: float | None = 60,
    progress: Progress | None = None,
    **options: Unpack[ProblemOptions],
) -> Comparison:
    """Run `methods` (all that apply, by default) and the baselines on one problem.

    `time_limit` is for each method. The other arguments are as for `solve`. Raises `CheckError`
    if one method's schedule beats a bound that another has proved.
    """
    problem = state_problem(topology, collective, **options)
    chosen = [choose(MethodName, name, "method") for name in methods or ()]
    rows: list[Row] = []
    bounds: list[Fraction] = []
    for method in chosen or [m for m in MethodName if not METHODS[m].obstacle(problem)]:
        own_solver = solver_spelling(solver) if METHODS[method].takes_solver else DEFAULT_SOLVER
        own_progress = _named(method, progress)
        _warm_up(problem, method, Clock(progress=own_progress))
        try:
            search = start(
                problem, Clock.start(time_limit, own_progress), Options(method, own_solver)
            )
            solve(search)
        except ModelTooLargeError as error:
            rows.append(Row(str(method), SKIPPED, note=str(error)))
            continue
        result, note = checked(search), ""
        if search.problem.trees_per_root != problem.trees_per_root:
            note = f"its status is for {option('trees_per_root', search.problem.trees_per_root)}"
        elif result.bound:
            bounds.append(result.bound)
        if result.stop != "finished" and result.status != "optimal":
            note = f"stopped early ({result.stop}){'; ' if note else ''}{note}"
        rows.append(method_row(str(method), result, search.effort, note))
    rows += baseline_rows(problem)
    is_restricted = bool(problem.trees_per_root) or problem.has_limits or problem.native_routes
    return compared(rows, bounds, is_restricted=is_restricted)


def _warm_up(problem: Problem, method: MethodName, clock: Clock) -> None:
    """Run the method on two ranks, so that its times leave out loading libraries and kernels."""
    pair = state_problem("mesh:2", problem.operations[0].collective)
    if not METHODS[method].obstacle(pair):
        solve(Search(pair, clock, Options(method)))


def _named(method: MethodName, progress: Progress | None) -> Progress | None:
    if progress is None:
        return None
    return lambda stage, done: progress(f"{method}: {stage}", done)
