"""Wafer switches in a study: `route` and `remedy`."""

from typing import Any

from tightcut.instances.errors import InputError
from tightcut.instances.wafer.generator import Pattern, random_flows
from tightcut.instances.wafer.loading import load_problem
from tightcut.reports.studies.run import Run
from tightcut.schedules.wafer.file import problem_to_json
from tightcut.schedules.wafer.solution import Goal
from tightcut.solvers.wafer.search import MethodName
from tightcut.studies.families.family import (
    Family,
    Loaded,
    Parameters,
    method_arguments,
    only,
    require,
)
from tightcut.studies.values import integer, one_of, several, text
from tightcut.wafer.parallelism import strategy_flows
from tightcut.wafer.routing import remedy, route

# The ways to state the flows, and the further keys that each takes.
_SOURCES = {"flows": (), "strategy": ("ports",), "pattern": ("ports", "group")}


def _flows(parameters: Parameters, seed: int) -> Any:
    if len(given := only(parameters, _SOURCES)) != 1:
        raise InputError("give one of the keys flows, strategy and pattern")
    (source,) = given
    for key in only(parameters, ("ports", "group")):
        if key not in _SOURCES[source]:
            raise InputError(f"the key {key!r} does not go with {source}")
    if source == "strategy":
        return strategy_flows(parameters["strategy"], ports=parameters.get("ports"))
    if source == "pattern":
        require(parameters, "ports", "group", "middles")
        return random_flows(parameters["ports"], parameters["group"], parameters["pattern"], seed)
    return parameters["flows"]


def _load(parameters: Parameters, seed: int) -> Loaded:
    problem = load_problem(_flows(parameters, seed), **only(parameters, ("middles", "dead")))
    goal = parameters.get("goal", Goal.ROUTE)
    return Loaded(problem_to_json(problem), problem.switch.ports, goal * (goal != Goal.ROUTE))


def _solve(flows: Any, run: Run) -> Any:
    if (goal := run.parameters.get("goal", Goal.ROUTE)) == Goal.ROUTE:
        return route(flows, **method_arguments(run))
    return remedy(flows, goal, seed=run.seed, **method_arguments(run))


FAMILY = Family(
    instance_keys={
        "flows": text,
        "strategy": text,
        "pattern": one_of(Pattern, "pattern"),
        **dict.fromkeys(("ports", "group", "middles"), integer),
        "dead": several,
        "goal": one_of(Goal, "goal"),
    },
    method_keys={"method": one_of(MethodName, "method")},
    file_in=lambda key, value: value if key == "flows" else None,
    load=_load,
    solve=_solve,
    check=lambda run: None,
    # Colouring fails on this one, so the exact methods are loaded too.
    warm_up=lambda run: {"pattern": "separate", "ports": 8, "group": 2, "middles": 2},
    size_unit="ports",
    solver_methods=(MethodName.MILP,),
)
