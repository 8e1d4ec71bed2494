"""`formulate`, for splitting."""

from dataclasses import replace
from functools import partial
from typing import Unpack

from tightcut.formulations.gnn.splitting_milp import SplittingMilp
from tightcut.formulations.index import find_model
from tightcut.formulations.model import Model
from tightcut.gnn.judging import judge
from tightcut.gnn.partitioning import checked
from tightcut.gnn.stating import ProblemOptions, state_problem
from tightcut.instances.exact import whole
from tightcut.instances.gnn.graph import integers
from tightcut.instances.gnn.loading import GraphSource
from tightcut.instances.gnn.problem import MAX_SEED
from tightcut.modelling import Attempt, Formulation
from tightcut.reports.gnn.result import Findings, Result
from tightcut.schedules.envelope import Kind
from tightcut.solvers.clock import Clock
from tightcut.solvers.gnn.partitioning.weighted import WeightedGraph
from tightcut.solvers.gnn.search import PartitionOptions, PartitionSearch


def formulate(
    graph: GraphSource,
    parts: int,
    *,
    method: str | type[Model] = "milp",
    seed: int = 0,
    **options: Unpack[ProblemOptions],
) -> Formulation[Result]:
    """The integer program, or a `Model` of your own, unsolved. The rest is as for `partition`."""
    seed = whole(seed, "the seed", 0, MAX_SEED)
    weighted = state_problem(graph, parts, seed, Clock(), **options).weighted
    model = find_model(Kind.GNN, method, weighted.problem)
    return Formulation(partial(model, weighted.problem), SplittingMilp, partial(_judged, weighted))


def _judged(weighted: WeightedGraph, model: Model, attempt: Attempt) -> Result:
    has_solution, stop, clock, effort = attempt
    if isinstance(model, SplittingMilp) and model.exact:
        weighted = replace(weighted, problem=model.changed_problem())
    search = PartitionSearch(weighted, clock, PartitionOptions(model.label), effort)
    search.stop = stop
    if not has_solution:
        return checked(search, Findings())
    decoded = model.decode()
    return judge(search, integers(decoded) if isinstance(model, SplittingMilp) else decoded)
