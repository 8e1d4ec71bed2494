"""From a result to the record of a run, with the credit where it is due.

A solving function returns the best that it knows. If its solver stalls, that may be a heuristic's
solution, or one that the search for a proof has come upon. A study compares methods, so it records
the method's own solution, under the same proved bound, and notes the other as a fallback.
"""

import re
from collections.abc import Collection
from fractions import Fraction
from typing import Any

from msgspec.structs import replace

from tightcut.reports.studies.run import Outcome, Run
from tightcut.schedules.status import Status, Stop
from tightcut.solvers.effort import Statistics
from tightcut.studies.families.family import Family, only
from tightcut.studies.own_code import reference

_FIELDS_OF_RUN = ("status", "stop", "value", "bound", "gap", "objective", "solver_bound")


def recorded(family: Family, run: Run, result: Any) -> tuple[Run, Any]:
    """The run with its figures, and the result to save if the run names a solution file."""
    if isinstance(result, Statistics):  # Nothing was found, and nothing proved.
        stop = Stop.GAVE_UP if result.solver is None else result.solver.status
        run = replace(
            run,
            outcome=Outcome.ANSWERED,
            stop=stop,
            stages=only(result.seconds, ("build", "method")),
        )
        return _with_solver(run, result), None
    effort, statistics = result.effort, result.statistics
    run = replace(
        run,
        outcome=Outcome.ANSWERED,
        stop=result.stop,
        exact_bound=None if result.bound is None else str(result.bound),
        variant=family.variant(result, run),
        solver_bound=effort.solver_bound,
        stages=effort.seconds,
        variables=statistics.variables,
        constraints=statistics.constraints,
    )
    if family.has_solver(run):
        run = _with_solver(run, statistics)
    if _is_a_fallback(run, result):
        value = None if result.value is None else float(result.value)
        run = replace(run, fallback=result.method, fallback_value=value)
        if effort.decoded is None or family.with_decoded is None:
            return run, None
        result = family.with_decoded(result, effort.decoded, run.method)
    has_solution, figures = result.status is not Status.UNKNOWN, _figures(result.to_dict())
    if _is_own(run):
        figures["method"] = run.options.get("formulation", run.method)
    if result.model is not None:
        of_model = _figures(result.model.to_dict(), left_out=())
        figures |= {f"model_{key}": of_model.get(key) for key in ("status", "value", "bound")}
    return replace(
        run,
        status=result.status,
        exact_value=None if result.value is None else str(result.value),
        figures=figures,
        solution=f"solutions/{run.id}.json.gz" if has_solution else None,
    ), result


def _with_solver(run: Run, statistics: Statistics) -> Run:
    if (solver := statistics.solver) is None:
        return run
    return replace(
        run,
        solver_status=solver.status,
        solver_incumbent=solver.incumbent,
        solver_bound=solver.bound,
        solver_seconds=solver.seconds,
        solver_nodes=solver.nodes,
        solver_iterations=solver.iterations,
    )


def _is_own(run: Run) -> bool:
    return "formulation" in run.options or reference(run.method) is not None


def _is_a_fallback(run: Run, result: Any) -> bool:
    """Whether another method has made the solution, because the one under test fell short.

    "auto" stands for all of them. With a `size`, the simulator picks among many schedules.
    """
    if run.method in ("auto", result.method) or "size" in run.options or _is_own(run):
        return False
    has_solution = result.status in (Status.OPTIMAL, Status.FEASIBLE)
    return has_solution and (run.solver_status is not None or result.stop is not Stop.FINISHED)


def _figures(keys: dict[str, Any], left_out: Collection[str] = _FIELDS_OF_RUN) -> dict[str, Any]:
    """The single numbers and words of `--json`, with fractions as floats for plotting."""
    return {
        key: float(Fraction(value))
        if isinstance(value, str) and re.fullmatch(r"-?[0-9]+(/[0-9]+)?", value)
        else value
        for key, value in keys.items()
        if isinstance(value, int | float | str) and key not in left_out
    }
