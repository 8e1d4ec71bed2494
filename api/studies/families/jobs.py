"""Job scheduling in a study: `solve` for the exact methods, and `simulate` for a policy."""

from dataclasses import replace
from functools import partial
from typing import Any

from tightcut.certificates.jobs.verdict import check as judge
from tightcut.instances.errors import InputError, suggestion
from tightcut.instances.jobs.generator import MIXES, is_workload
from tightcut.instances.jobs.loading import load_trace
from tightcut.instances.jobs.node_lists import is_inline
from tightcut.instances.jobs.problem import Objective, Problem
from tightcut.instances.jobs.trace import Trace
from tightcut.jobs.judging import check
from tightcut.jobs.modelling import formulate
from tightcut.jobs.simulating import simulate
from tightcut.jobs.solving import solve
from tightcut.jobs.stating import checked_noise, state_problem
from tightcut.reports.jobs.result import Result
from tightcut.reports.studies.run import Run
from tightcut.schedules.jobs.named import Certificate
from tightcut.schedules.jobs.solution import Schedule
from tightcut.solvers.jobs.online.placement import Placement
from tightcut.solvers.jobs.online.policies import PolicyName, PolicySource, find_policy
from tightcut.solvers.jobs.search import MethodName
from tightcut.studies.families.family import (
    Family,
    Loaded,
    Parameters,
    Posed,
    method_arguments,
    only,
    require,
)
from tightcut.studies.own_code import reference
from tightcut.studies.values import accepted_by, amount, flag, integer, one_of, text

_TRACE_KEYS = {"date_order": text, "requested_times": flag}
_PROBLEM_KEYS = {
    **dict.fromkeys(("nodes", "gpus_per_node", "first"), integer),
    **dict.fromkeys(("starved_after", "restart_cost"), amount),
    **dict.fromkeys(("cluster", "quota"), text),
}
_POLICY_KEYS = {
    "placement": one_of(Placement, "placement"),
    "noise": accepted_by(checked_noise),
    "bound": flag,
}
_EXACT_METHODS = [str(method) for method in MethodName]


def _file_in(key: str, value: str) -> str | None:
    if key in ("cluster", "quota"):
        return None if is_inline(value) else value
    return value if key == "trace" and not is_workload(value) else None


def _method(value: object) -> str:
    name: str = text(value).strip()
    if name.lower() in _EXACT_METHODS:
        return name.lower()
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


def _problem(run: Run) -> dict[str, Any]:
    return only(run.parameters, [*_PROBLEM_KEYS, "objective"]) | {"seed": run.seed}


def _stated(trace: Trace, run: Run) -> Problem:
    return state_problem(trace, run.seed, **only(run.parameters, _PROBLEM_KEYS))


def _policy(run: Run) -> PolicySource:
    """A user's class is constructed with its arguments, and a function is given them."""
    source = reference(run.method)
    if source is None or not source.arguments:
        return run.method
    own = source.load()
    with source.blamed():
        if isinstance(own, type):
            policy: object = own(**source.arguments)
        else:
            policy = partial(own, **source.arguments)
            vars(policy)["__name__"] = source.name  # For the solution file.
    return policy


def _solve(trace: Trace, run: Run) -> Any:
    if run.method in _EXACT_METHODS:
        return solve(trace, **_problem(run), **method_arguments(run))
    problem, options = only(run.parameters, _PROBLEM_KEYS), only(run.options, _POLICY_KEYS)
    return simulate(trace, _policy(run), seed=run.seed, **problem, **options)


def _has_other_data(trace: Trace, run: Run, result: Result) -> bool:
    solved, stated = result.solution.problem, _stated(trace, run)
    return (solved.jobs, solved.cluster) != (stated.jobs, stated.cluster)


def _pose(trace: Trace, run: Run) -> Posed:
    problem = _stated(trace, run)
    if not problem.is_uniform:
        raise InputError(
            "an offline method of your own is told only of equal nodes; these jobs have types, "
            "partitions, quotas or counts of nodes"
        )
    keywords = {
        "nodes": problem.cluster.nodes,
        "gpus_per_node": problem.cluster.gpus_per_node,
        "objective": run.parameters.get("objective", str(Objective.MEAN_WAIT)),
    }
    return Posed(list(problem.jobs), keywords, partial(check, trace, **_problem(run)))


def _check(run: Run) -> None:
    if run.options.get("offline"):
        raise InputError(f"offline applies to a method of your own, and not to {run.method}")
    if run.method in _EXACT_METHODS:
        for key in only(run.options, _POLICY_KEYS):
            raise InputError(f"{key} applies to a policy, and not to {run.method}")
    elif run.parameters.get("objective") == Objective.MAKESPAN:
        raise InputError(
            "a policy's value is its mean wait; put it in a sweep without objective = "
            '"makespan", and read the column result.makespan'
        )
    else:
        find_policy(_policy(run))


def _with_decoded(result: Result, schedule: Schedule, method: str) -> Result:
    own = replace(result.solution, schedule=schedule, method=method)
    return Result(own, judge(own), result.effort)


FAMILY = Family(
    instance_keys={
        "trace": text,
        "objective": one_of(Objective, "objective"),
        **_PROBLEM_KEYS,
        **_TRACE_KEYS,
    },
    method_keys={"method": _method, "offline": flag, **_POLICY_KEYS},
    file_in=_file_in,
    load=_load,
    solve=_solve,
    check=_check,
    warm_up=lambda run: {"trace": "uniform:4@1000", "nodes": 1},
    size_unit="jobs",
    solver_methods=(MethodName.MILP,),
    contents=lambda trace: trace.jobs,
    formulate=lambda trace, run, **method: formulate(trace, **_problem(run), **method),
    has_other_data=_has_other_data,
    pose=_pose,
    posed_keys=("nodes", "gpus_per_node", "objective"),
    solution_name="schedule",
    certificate_class=Certificate,
    own_options=("offline",),
    is_policy=lambda run: not run.options.get("offline"),
    with_decoded=_with_decoded,
    names={"trace": MIXES},
)
