"""Wafer switches in a study: `route` and `remedy`."""

from copy import deepcopy
from functools import partial
from typing import Any

from tightcut.instances.errors import InputError
from tightcut.instances.wafer.design import PRESETS
from tightcut.instances.wafer.generator import Pattern, random_flows
from tightcut.instances.wafer.loading import load_flows
from tightcut.instances.wafer.tree import Wafer
from tightcut.reports.studies.run import Run
from tightcut.schedules.wafer.file import problem_to_json, wafer_to_json
from tightcut.schedules.wafer.named import Certificate
from tightcut.schedules.wafer.solution import Goal
from tightcut.solvers.wafer.search import MethodName
from tightcut.studies.families.family import (
    Family,
    Loaded,
    Parameters,
    Posed,
    method_arguments,
    only,
    require,
)
from tightcut.studies.values import integer, one_of, several, text
from tightcut.wafer.judging import check
from tightcut.wafer.modelling import formulate
from tightcut.wafer.parallelism import strategy_flows
from tightcut.wafer.routing import remedy, route

# The ways to state the flows, and the further keys that each takes.
_SOURCES = {"flows": (), "strategy": ("ports",), "pattern": ("ports", "group")}
_WAFER_KEYS = ("wafer", "npus", "per_switch", "uplinks")


def _flows(parameters: Parameters, seed: int) -> Any:
    if len(given := only(parameters, _SOURCES)) != 1:
        raise InputError("give one of the keys flows, strategy and pattern")
    (source,) = given
    for key in only(parameters, ("ports", "group")):
        if key not in _SOURCES[source]:
            raise InputError(f"the key {key!r} does not go with {source}")
    if source == "strategy":
        dead = ["dead"] if only(parameters, _WAFER_KEYS) else []  # Workers avoid dead NPUs.
        keys = ["ports", "middles", *_WAFER_KEYS, *dead]
        return strategy_flows(parameters["strategy"], **only(parameters, keys))
    if source == "pattern":
        require(parameters, "ports", "group", "middles")
        return random_flows(parameters["ports"], parameters["group"], parameters["pattern"], seed)
    return parameters["flows"]


def _load(parameters: Parameters, seed: int) -> Loaded:
    hardware: Any = only(parameters, ("middles", "dead", *_WAFER_KEYS))
    problem = load_flows(_flows(parameters, seed), hardware)
    goal = parameters.get("goal", Goal.ROUTE)
    if isinstance(problem, Wafer):
        return Loaded(wafer_to_json(problem), problem.npus, goal * (goal != Goal.ROUTE))
    return Loaded(problem_to_json(problem), problem.switch.ports, goal * (goal != Goal.ROUTE))


def _remedy(run: Run) -> str | None:
    goal: str = run.parameters.get("goal", Goal.ROUTE)
    return None if goal == Goal.ROUTE else goal


def _solve(flows: Any, run: Run) -> Any:
    if (by := _remedy(run)) is None:
        return route(flows, **method_arguments(run))
    return remedy(flows, by, seed=run.seed, **method_arguments(run))


def _formulate(flows: Any, run: Run, **method: Any) -> Any:
    """For the fewest rounds, the model may take as many as colouring does."""
    if "wafer" in flows or len(flows["phases"]) != 1 or _remedy(run) not in (None, Goal.ROUNDS):
        raise InputError(
            "a formulation is of one phase on one switch, with the goal route or rounds"
        )
    if _remedy(run) is None:
        return formulate(flows, **method)
    most = remedy(flows, Goal.ROUNDS, method=MethodName.POLYNOMIAL).value or 0
    return formulate(flows, rounds=max(2, int(most)), **method)


def _pose(flows: Any, run: Run) -> Posed:
    """The method gets a copy, so that what it does to the flows is not what is checked."""
    goal = str(run.parameters.get("goal", Goal.ROUTE))
    return Posed(deepcopy(flows), {"goal": goal}, partial(check, flows, by=_remedy(run)))


FAMILY = Family(
    instance_keys={
        "flows": text,
        "strategy": text,
        "pattern": one_of(Pattern, "pattern"),
        **dict.fromkeys(("ports", "group", "middles", "npus", "per_switch", "uplinks"), integer),
        "wafer": text,
        "dead": several,
        "goal": one_of(Goal, "goal"),
    },
    method_keys={"method": one_of(MethodName, "method")},
    file_in=lambda key, value: (
        value if key == "flows" or (key == "wafer" and value not in PRESETS) else None
    ),
    load=_load,
    solve=_solve,
    check=lambda run: None,
    # Colouring fails on this one, so the exact methods are loaded too.
    warm_up=lambda run: {"pattern": "separate", "ports": 8, "group": 2, "middles": 2},
    size_unit="ports",
    contents=lambda flows: flows,
    formulate=_formulate,
    has_other_data=lambda flows, run, result: (
        "wafer" not in flows and problem_to_json(result.solution.problem) != flows
    ),
    pose=_pose,
    posed_keys=("goal",),
    solution_name="routing",
    certificate_class=Certificate,
    solver_methods=(MethodName.MILP,),
)
