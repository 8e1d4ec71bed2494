"""GNN partitions in a study: `load_graph` and `partition`."""

from dataclasses import replace
from typing import Any

from tightcut.certificates.gnn.verdict import check
from tightcut.gnn.partitioning import partition
from tightcut.gnn.stating import state_problem
from tightcut.instances.errors import InputError
from tightcut.instances.exact import whole
from tightcut.instances.gnn.generator import GRAPH_NAMES, is_graph_name, named_graph
from tightcut.instances.gnn.graph import packed
from tightcut.instances.gnn.loading import Format, load_graph
from tightcut.instances.gnn.problem import MAX_VERTICES, Weights
from tightcut.reports.gnn.result import Result
from tightcut.reports.studies.run import Run
from tightcut.solvers.clock import Clock
from tightcut.solvers.gnn.sampling.presampling import Load
from tightcut.solvers.gnn.search import Bound, MethodName, Objective
from tightcut.studies.families.family import (
    Family,
    Loaded,
    Parameters,
    method_arguments,
    only,
    require,
)
from tightcut.studies.values import amount, flag, integer, one_of, several, text

_GRAPH_KEYS = {"directed": flag, "format": one_of(Format, "format"), "vertices": integer}
_PROBLEM_KEYS = {
    "weights": one_of(Weights, "weights"),
    "imbalance": amount,
    "train": text,
    "fanouts": several,
    "batch_size": integer,
    "epochs": integer,
    "load": one_of(Load, "load"),
    "feature_width": integer,
    "hidden": integer,
    "cache": amount,
}


def _file_in(key: str, value: str) -> str | None:
    if key == "graph":
        return None if is_graph_name(value) else value
    is_training_file = key == "train" and not value.rstrip().endswith("%")
    return value if is_training_file or key == "assignment" else None


def _load(parameters: Parameters, seed: int) -> Loaded:
    require(parameters, "graph", "parts")
    name = parameters["graph"]
    source = named_graph(name, seed) if is_graph_name(name) else name
    graph = load_graph(source, **only(parameters, _GRAPH_KEYS))
    # With unit weights every option is checked, and nothing is sampled.
    options: dict[str, Any] = only(parameters, _PROBLEM_KEYS) | {"weights": Weights.UNIT}
    state_problem(graph, parameters["parts"], seed, Clock(), **options)
    return Loaded(graph, len(graph.ids), "cut")


def _solve(graph: Any, run: Run) -> Any:
    problem = only(run.parameters, [*_PROBLEM_KEYS, "parts"])
    how = {"objective": Objective.CUT, **method_arguments(run)}  # A study compares cuts.
    return partition(graph, seed=run.seed, **problem, **how)


def _check(run: Run) -> None:
    if ("assignment" in run.options) != (run.method == MethodName.GIVEN):
        raise InputError('assignment goes with method = "given", and with no other')


def _with_decoded(result: Result, parts: Any, method: str) -> Result:
    own = replace(result.solution, parts=packed(parts), method=method)
    return Result(own, check(own), result.effort)


def _variant(result: Any, run: Run) -> str:
    """A time limit can cut the pre-sampling short, which changes the weights."""
    batches = result.solution.problem.batches
    return "" if batches is None else f"batches={batches}"


FAMILY = Family(
    instance_keys={"graph": text, "parts": integer, **_PROBLEM_KEYS, **_GRAPH_KEYS},
    method_keys={
        "method": one_of(MethodName, "method"),
        "bound": one_of(Bound, "bound"),
        "objective": one_of(Objective, "objective"),
        "roots": lambda value: whole(integer(value), "roots", 1, MAX_VERTICES),
        "assignment": text,
    },
    file_in=_file_in,
    load=_load,
    solve=_solve,
    check=_check,
    warm_up=lambda run: (
        {"graph": "grid:3x4", "parts": 2, "epochs": 1} | only(run.parameters, ["weights"])
    ),
    size_unit="vertices",
    solver_methods=(MethodName.MILP,),
    with_decoded=_with_decoded,
    names={"graph": GRAPH_NAMES},
    variant=_variant,
)
