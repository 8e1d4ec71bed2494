"""Job scheduling in a study: `solve` for the exact methods, and `simulate` for a policy."""

from dataclasses import replace
from typing import Any

from tightcut.certificates.jobs.verdict import check
from tightcut.instances.errors import InputError, suggestion
from tightcut.instances.jobs.generator import MIXES, is_workload
from tightcut.instances.jobs.loading import load_trace
from tightcut.instances.jobs.node_lists import is_inline
from tightcut.instances.jobs.problem import Objective
from tightcut.jobs.simulating import simulate
from tightcut.jobs.solving import solve
from tightcut.jobs.stating import checked_noise, state_problem
from tightcut.reports.jobs.result import Result
from tightcut.reports.studies.run import Run
from tightcut.schedules.jobs.solution import Schedule
from tightcut.solvers.jobs.online.placement import Placement
from tightcut.solvers.jobs.online.policies import PolicyName, find_policy
from tightcut.solvers.jobs.search import MethodName
from tightcut.studies.families.family import (
    Family,
    Loaded,
    Parameters,
    method_arguments,
    only,
    require,
)
from tightcut.studies.values import accepted_by, amount, flag, integer, one_of, text

_TRACE_KEYS = {"date_order": text, "requested_times": flag}
_PROBLEM_KEYS = {
    **dict.fromkeys(("nodes", "gpus_per_node", "first"), integer),
    **dict.fromkeys(("starved_after", "restart_cost"), amount),
    **dict.fromkeys(("cluster", "quota"), text),
}
_EXACT_METHODS = [str(method) for method in MethodName]


def _file_in(key: str, value: str) -> str | None:
    if key == "method":
        path = value.rpartition(":")[0]
        return path if path.endswith(".py") else None
    if key in ("cluster", "quota"):
        return None if is_inline(value) else value
    return value if key == "trace" and not is_workload(value) else None


def _method(value: object) -> str:
    name: str = text(value).strip()
    if name.lower() in _EXACT_METHODS:
        return name.lower()
    if _file_in("method", name):
        return name
    try:
        return find_policy(name).name
    except InputError as error:
        hint = "" if ":" in name else suggestion(name, [*_EXACT_METHODS, *map(str, PolicyName)])
        raise InputError(f"{error}; the exact methods are auto and milp{hint}") from None


def _load(parameters: Parameters, seed: int) -> Loaded:
    require(parameters, "trace", "cluster" if "cluster" in parameters else "nodes")
    trace = load_trace(parameters["trace"], seed=seed, **only(parameters, _TRACE_KEYS))
    problem = state_problem(trace, seed, **only(parameters, _PROBLEM_KEYS))
    return Loaded(trace, len(problem.jobs), parameters.get("objective", str(Objective.MEAN_WAIT)))


def _solve(trace: Any, run: Run) -> Any:
    if run.method in _EXACT_METHODS:
        problem = only(run.parameters, [*_PROBLEM_KEYS, "objective"])
        return solve(trace, seed=run.seed, **problem, **method_arguments(run))
    problem = only(run.parameters, _PROBLEM_KEYS)
    return simulate(trace, run.method, seed=run.seed, **problem, **run.options)


def _check(run: Run) -> None:
    if run.method in _EXACT_METHODS:
        for key in run.options:
            raise InputError(f"{key} applies to a policy, and not to {run.method}")
    elif run.parameters.get("objective") == Objective.MAKESPAN:
        raise InputError(
            "a policy's value is its mean wait; put it in a sweep without objective = "
            '"makespan", and read the column result.makespan'
        )
    else:
        find_policy(run.method)


def _with_decoded(result: Result, schedule: Schedule, method: str) -> Result:
    own = replace(result.solution, schedule=schedule, method=method)
    return Result(own, check(own), result.effort)


FAMILY = Family(
    instance_keys={
        "trace": text,
        "objective": one_of(Objective, "objective"),
        **_PROBLEM_KEYS,
        **_TRACE_KEYS,
    },
    method_keys={
        "method": _method,
        "placement": one_of(Placement, "placement"),
        "noise": accepted_by(checked_noise),
        "bound": flag,
    },
    file_in=_file_in,
    load=_load,
    solve=_solve,
    check=_check,
    warm_up=lambda run: {"trace": "uniform:4@1000", "nodes": 1},
    size_unit="jobs",
    solver_methods=(MethodName.MILP,),
    with_decoded=_with_decoded,
    names={"trace": MIXES},
)
