"""GNN partitions in a study: `load_graph` and `partition`."""

from dataclasses import replace
from typing import Any
from zlib import crc32

from tightcut.certificates.gnn.verdict import check
from tightcut.gnn.judging import judge
from tightcut.gnn.modelling import formulate
from tightcut.gnn.partitioning import partition
from tightcut.gnn.stating import state_problem
from tightcut.instances.errors import InputError
from tightcut.instances.exact import whole
from tightcut.instances.gnn.generator import GRAPH_NAMES, is_graph_name, named_graph
from tightcut.instances.gnn.graph import Graph, packed
from tightcut.instances.gnn.loading import Format, load_graph
from tightcut.instances.gnn.problem import MAX_VERTICES, Problem, Weights
from tightcut.reports.gnn.result import Result
from tightcut.reports.studies.run import Run
from tightcut.schedules.gnn.named import Certificate
from tightcut.solvers.clock import Clock
from tightcut.solvers.gnn.bounds.proving import check_bound_size
from tightcut.solvers.gnn.partitioning.weighted import WeightedGraph
from tightcut.solvers.gnn.sampling.presampling import Load
from tightcut.solvers.gnn.search import (
    Bound,
    MethodName,
    Objective,
    PartitionOptions,
    PartitionSearch,
)
from tightcut.studies.families.family import (
    Family,
    Loaded,
    Parameters,
    Posed,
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
    source = named_graph(name, seed) if isinstance(name, str) and is_graph_name(name) else name
    graph = load_graph(source, **only(parameters, _GRAPH_KEYS))
    # With unit weights every option is checked, and nothing is sampled.
    options: dict[str, Any] = only(parameters, _PROBLEM_KEYS) | {"weights": Weights.UNIT}
    state_problem(graph, parameters["parts"], seed, Clock(), **options)
    return Loaded(graph, len(graph.ids), "cut")


def _problem(run: Run) -> dict[str, Any]:
    return only(run.parameters, [*_PROBLEM_KEYS, "parts"]) | {"seed": run.seed}


def _stated(graph: Graph, run: Run) -> WeightedGraph:
    return state_problem(graph, clock=Clock(), **_problem(run)).weighted


def _solve(graph: Graph, run: Run) -> Any:
    how = {"objective": Objective.CUT, **method_arguments(run)}  # A study compares cuts.
    return partition(graph, **_problem(run), **how)


def _has_other_data(graph: Graph, run: Run, result: Result) -> bool:
    def data(problem: Problem) -> object:
        return list(problem.vertex_weights), list(problem.edge_weights), problem.limit

    return data(result.solution.problem) != data(_stated(graph, run).problem)


def _pose(graph: Graph, run: Run) -> Posed:
    """The graph is pre-sampled once, so the method and the checker see the same weights."""
    import networkx as nx

    weighted = _stated(graph, run)
    problem, ids = weighted.problem, weighted.problem.ids
    posed: nx.Graph[Any] = nx.Graph()
    for vertex, weight in zip(ids, problem.vertex_weights, strict=True):
        posed.add_node(vertex, weight=weight)
    edges = zip(problem.tails, problem.heads, problem.edge_weights, strict=True)
    posed.add_weighted_edges_from((ids[u], ids[v], weight) for u, v, weight in edges)
    bound = Bound(run.options.get("bound", Bound.AUTO))
    how = PartitionOptions("given", seed=run.seed, bound=bound, roots=run.options.get("roots"))
    check_bound_size(problem, how)

    def checked(parts: Any, certificate: Any, time_limit: float | None, prove: bool = True) -> Any:
        search = PartitionSearch(weighted, Clock.start(time_limit), how)
        return judge(search, parts, certificate, prove=prove)

    return Posed(posed, {"parts": problem.part_count, "limit": problem.limit}, checked)


def _contents(graph: Graph) -> object:
    arrays = graph.tails, graph.heads, graph.directions, graph.vertex_weights, graph.edge_weights
    return list(graph.ids), [None if each is None else crc32(each.tobytes()) for each in arrays]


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
    contents=_contents,
    formulate=lambda graph, run, **method: formulate(graph, **_problem(run), **method),
    has_other_data=_has_other_data,
    pose=_pose,
    posed_keys=("parts", "limit"),
    solution_name="assignment",
    certificate_class=Certificate,
    own_options=("bound", "roots"),
    with_decoded=_with_decoded,
    names={"graph": GRAPH_NAMES},
    variant=_variant,
)
