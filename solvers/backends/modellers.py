"""Any installed solver for a Pyomo or CVXPY model, behind one outcome."""

import logging
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import TimeoutExpired
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from tightcut.formulations.model import is_cvxpy
from tightcut.instances.errors import InputError, option, quoted
from tightcut.schedules.status import Stop
from tightcut.solvers.backends.solver_options import Options, parse_solver, solver_spelling
from tightcut.solvers.clock import Clock, now
from tightcut.solvers.effort import Effort, SolverStatistics

DEFAULT_SOLVER = "highs"

# CVXPY takes the options of these solvers in a dictionary, and those of the others as keywords.
_CVXPY_OPTION_GROUPS = {
    "highs": "highs_options",
    "scip": "scip_params",
    "scipy": "scipy_options",
    "cplex": "cplex_params",
}

# What the interfaces of HiGHS, SCIP and Gurobi call their figures, and what CVXPY passes on.
_NODES = ("mip_node_count", "NNodes", "NodeCount")
_ITERATIONS = ("simplex_iteration_count", "ipm_iteration_count", "IterCount", "BarIterCount")
_SECONDS = ("highs_time", "scip_time", "gurobi_time")


class Outcome(NamedTuple):
    """If `has_solution`, the model's variables hold it. `bound` is the solver's word only."""

    stop: Stop
    has_solution: bool
    bound: float | None = None


class _Report(NamedTuple):
    """An outcome, and what else the solver has said. Objectives are in the model's units."""

    outcome: Outcome
    seconds: float | None = None
    nodes: float | None = None
    iterations: float | None = None


def solve_model(
    model: Any,
    solver: str,
    clock: Clock,
    effort: Effort | None = None,
    as_value: Callable[[float], float | None] = float,
) -> Outcome:
    """Solve to a zero gap, within the clock's time. `solver` may have options after a colon.

    The solver's statistics are added to `effort`. `as_value` turns the model's objective into the
    value that a result reports, or into None where it stands for none.
    """
    start = now()
    report = _run(model, solver, clock)
    if effort is not None:
        stop, has_solution, bound = report.outcome
        incumbent = _objective_value(model) if has_solution else None
        call = SolverStatistics(
            name=solver_spelling(solver),
            status=stop,
            incumbent=None if incumbent is None else as_value(incumbent),
            bound=None if bound is None else as_value(bound),
            seconds=now() - start,
            reported_seconds=report.seconds,
            nodes=None if report.nodes is None else int(report.nodes),
            iterations=None if report.iterations is None else int(report.iterations),
        )
        effort.add_solver_call(call)
    return report.outcome


def _run(model: Any, solver: str, clock: Clock) -> _Report:
    name, own = parse_solver(solver)
    try:
        with _quietly():
            return (_solve_cvxpy if is_cvxpy(model) else _solve_pyomo)(model, name, own, clock)
    except InputError:
        raise
    except Exception as error:  # Each solver refuses an option in a way of its own.
        if not own:
            raise
        raise InputError(f"{name} has failed with {quoted(own)}: {error}") from None


def model_size(model: Any) -> tuple[int, int]:
    """The numbers of variables and constraints."""
    if is_cvxpy(model):
        return sum(v.size for v in model.variables()), sum(c.size for c in model.constraints)
    return model.nvariables(), model.nconstraints()


@contextmanager
def _quietly() -> Iterator[None]:
    """Pyomo logs to standard output, and CVXPY warns, of things that the outcome reports."""
    logger = logging.getLogger("pyomo")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


def _missing(name: str, library: str, installed: list[str]) -> InputError:
    found = ", ".join(sorted(installed))
    return InputError(
        f"{library} finds no solver {quoted(name)}; install it, or use one of {found}"
    )


def _finite(number: object) -> float | None:
    return float(number) if isinstance(number, int | float) and math.isfinite(number) else None


def _reported(figures: Any, *names: str) -> float | None:
    """The sum of those of the figures that the solver has given. Below zero stands for none."""
    found = (_finite(getattr(figures, name, None)) for name in names)
    given = [number for number in found if number is not None and number >= 0]
    return sum(given) if given else None


def _objective_value(model: Any) -> float | None:
    """Of the solution that the model holds."""
    if is_cvxpy(model):
        value = model.objective.value
        return None if value is None else _finite(float(value))
    import pyomo.environ as pyo

    objective = next(model.component_data_objects(pyo.Objective, active=True), None)
    with _quietly():
        return None if objective is None else _finite(pyo.value(objective, exception=False))


def _pyomo_solver(name: str) -> tuple[Any, bool] | None:
    """The solver if it is installed, and whether it has Pyomo's newer interface."""
    import pyomo.environ as pyo
    from pyomo.contrib.solver.common.factory import SolverFactory

    for candidate in (name, f"{name}_direct"):
        if candidate in SolverFactory and (solver := SolverFactory(candidate)).available():
            return solver, True
    # Pyomo would take an unknown name for a program to run, and "_neos" for a remote server.
    if name in pyo.SolverFactory and not name.startswith("_"):
        try:
            solver = pyo.SolverFactory(name)
            return (solver, False) if solver.available(exception_flag=False) else None
        except (TypeError, AttributeError, RuntimeError):
            return None
    return None


def _solve_pyomo(model: Any, name: str, own: Options, clock: Clock) -> _Report:
    import pyomo.environ as pyo

    found = _pyomo_solver(name)
    if found is None:
        usual = ("highs", "scip", "cbc", "glpk", "gurobi", "cplex", "xpress", "mosek")
        raise _missing(name, "Pyomo", [other for other in usual if _pyomo_solver(other)])
    solver, is_newer = found
    (solver.config.solver_options if is_newer else solver.options).update(own)
    is_linear = not any(v.is_integer() for v in model.component_data_objects(pyo.Var))
    suffix = model.component("dual")
    if suffix is not None:
        suffix.clear()
        suffix.direction = pyo.Suffix.IMPORT if is_linear else pyo.Suffix.LOCAL
    seconds = None if math.isinf(clock.seconds_left) else clock.seconds_left
    return (_run_newer if is_newer else _run_classic)(solver, model, seconds)


def _run_newer(solver: Any, model: Any, seconds: float | None) -> _Report:
    options = {"rel_gap": 0, "abs_gap": 0} if "rel_gap" in solver.config else {}
    results = solver.solve(
        model,
        time_limit=seconds,
        load_solutions=False,
        raise_exception_on_nonoptimal_result=False,
        **options,
    )
    stop = {
        "convergenceCriteriaSatisfied": Stop.FINISHED,
        "maxTimeLimit": Stop.TIME_LIMIT,
        "provenInfeasible": Stop.INFEASIBLE,
        "infeasibleOrUnbounded": Stop.INFEASIBLE,
    }.get(results.termination_condition.name, Stop.GAVE_UP)
    has_solution = results.solution_status.name in ("optimal", "feasible")
    if has_solution:
        results.solution_loader.load_vars()
        suffix = model.component("dual")
        if stop is Stop.FINISHED and suffix is not None and suffix.import_enabled():
            try:
                suffix.update(results.solution_loader.get_duals())
            except (NotImplementedError, RuntimeError):  # Not every interface offers duals.
                suffix.clear()
    return _Report(
        Outcome(stop, has_solution, _finite(results.objective_bound)),
        _reported(results.timing_info, *_SECONDS),
        _reported(results.extra_info, *_NODES),
        _reported(results.extra_info, *_ITERATIONS),
    )


def _run_classic(solver: Any, model: Any, seconds: float | None) -> _Report:
    import pyomo.environ as pyo

    limit = {} if seconds is None else {"timelimit": max(1, math.ceil(seconds))}
    with TemporaryDirectory() as folder:
        log = Path(folder, "log")
        try:
            results = solver.solve(model, load_solutions=False, logfile=str(log), **limit)
        except TimeoutExpired:
            return _Report(Outcome(Stop.TIME_LIMIT, False))
        if solver.name == "glpk" and "NO PRIMAL FEASIBLE" in log.read_text():  # Pyomo misses this.
            return _Report(Outcome(Stop.INFEASIBLE, False))
    condition = results.solver.termination_condition.name
    stop = {
        "optimal": Stop.FINISHED,
        "maxTimeLimit": Stop.TIME_LIMIT,
        "infeasible": Stop.INFEASIBLE,
        "infeasibleOrUnbounded": Stop.INFEASIBLE,
    }.get(condition, Stop.GAVE_UP)
    if seconds is not None and condition in ("feasible", "intermediateNonInteger"):
        stop = Stop.TIME_LIMIT
    has_solution = len(results.solution) > 0 and condition in (
        "optimal",
        "maxTimeLimit",
        "feasible",
    )
    if has_solution:
        results.solver.status = pyo.SolverStatus.ok
        model.solutions.load_from(results)
    objective = next(model.component_data_objects(pyo.Objective, active=True))
    bound = (
        results.problem.lower_bound if objective.is_minimizing() else results.problem.upper_bound
    )
    counts = results.solver.statistics
    return _Report(
        Outcome(stop, has_solution, _finite(bound)),
        _reported(results.solver, "wallclock_time"),
        _reported(counts.branch_and_bound, "number_of_created_subproblems"),
        _reported(counts.black_box, "number_of_iterations"),
    )


def _cvxpy_options(name: str, seconds: float, is_mixed_integer: bool) -> dict[str, Any]:
    options: dict[str, Any] = {}
    if name == "HIGHS":
        # On flow models the interior point method with crossover far outruns the simplex.
        options["highs_options"] = {"mip_rel_gap": 0} if is_mixed_integer else {"solver": "ipm"}
    if name in ("SCS", "OSQP"):  # First-order methods stop too early for exact recovery.
        options |= {"eps_abs": 1e-9, "eps_rel": 1e-9}
    if math.isinf(seconds):
        return options
    seconds = max(seconds, 1e-6)  # To some solvers zero means no limit.
    by_solver: dict[str, dict[str, Any]] = {
        "SCIP": {"scip_params": {"limits/time": seconds}},
        "SCIPY": {"scipy_options": {"method": "highs", "time_limit": seconds}},
        "SCS": {"time_limit_secs": seconds},
        "CBC": {"maximumSeconds": math.ceil(seconds)},
        "GUROBI": {"TimeLimit": seconds},
        "CPLEX": {"cplex_params": {"timelimit": seconds}},
        "MOSEK": {"mosek_params": {"MSK_DPAR_OPTIMIZER_MAX_TIME": seconds}},
        **{solver: {"time_limit": seconds} for solver in ("HIGHS", "CLARABEL", "OSQP")},
    }
    if name not in by_solver:
        raise InputError(
            f"{option('time_limit')} cannot be passed to {name.lower()}; leave one of them out"
        )
    return options | by_solver[name]


def _solve_cvxpy(model: Any, name: str, own: Options, clock: Clock) -> _Report:
    import cvxpy as cp

    if name.upper() not in cp.installed_solvers():
        raise _missing(name, "CVXPY", [solver.lower() for solver in cp.installed_solvers()])
    options = _cvxpy_options(name.upper(), clock.seconds_left, model.is_mixed_integer())
    group = _CVXPY_OPTION_GROUPS.get(name)
    options |= {group: options.get(group, {}) | own} if group and own else own
    early = Stop.GAVE_UP if math.isinf(clock.seconds_left) else Stop.TIME_LIMIT
    try:
        model.solve(solver=name.upper(), **options)
    except (cp.SolverError, KeyError) as error:  # Also how some interfaces report a time-out.
        if own and isinstance(error, KeyError) and clock.seconds_left:
            raise
        return _Report(Outcome(early if not clock.seconds_left else Stop.GAVE_UP, False))
    stats = model.solver_stats
    return _Report(
        _cvxpy_outcome(model, early, clock),
        _reported(stats, "solve_time"),
        _reported(stats.extra_stats, *_NODES),
        _reported(stats, "num_iters"),
    )


def _cvxpy_outcome(model: Any, early: Stop, clock: Clock) -> Outcome:
    """`early` is why the solver has stopped if it has not finished."""
    import cvxpy as cp

    if model.status in (cp.INFEASIBLE, cp.INFEASIBLE_INACCURATE, "infeasible_or_unbounded"):
        return Outcome(Stop.INFEASIBLE, False)
    if model.status == cp.OPTIMAL or (model.status == cp.OPTIMAL_INACCURATE and clock.seconds_left):
        return Outcome(Stop.FINISHED, True, _finite(model.value))
    return Outcome(early, _holds_feasible_point(model))


def _holds_feasible_point(model: Any) -> bool:
    """A solver that is stopped hands CVXPY its last iterate, feasible or not."""
    import numpy as np

    if any(variable.value is None for variable in model.variables()):
        return False
    return all(np.max(constraint.violation()) <= 1e-6 for constraint in model.constraints)
