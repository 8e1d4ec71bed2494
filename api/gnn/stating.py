"""From the arguments of the public functions to a splitting problem."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple, TypedDict, Unpack

from tightcut.instances.errors import InputError, choose, option, quoted
from tightcut.instances.exact import Number, exact, whole
from tightcut.instances.gnn.datasets import as_dataset
from tightcut.instances.gnn.graph import packed
from tightcut.instances.gnn.loading import GraphSource, load_graph
from tightcut.instances.gnn.problem import (
    Problem,
    Weights,
    checked_imbalance,
    checked_part_count,
    checked_sampling,
)
from tightcut.instances.gnn.vertex_data import load_training_set
from tightcut.solvers.clock import Clock
from tightcut.solvers.gnn.partitioning.weighted import WeightedGraph
from tightcut.solvers.gnn.sampling.cost_model import Machine
from tightcut.solvers.gnn.sampling.expected_time import Workload
from tightcut.solvers.gnn.sampling.presampling import (
    SAMPLED_WEIGHTS,
    Load,
    presample,
    weights_of,
)
from tightcut.solvers.gnn.sampling.sampler import Sampler
from tightcut.solvers.gnn.search import MOST_SMALL_VERTICES, Objective

log = logging.getLogger("tightcut")

DEFAULT_CACHE = "0.05"
_MAX_WIDTH = 10**6
_MAX_EPOCHS = 1_000_000


class ProblemOptions(TypedDict, total=False):
    """The keywords that say what is to be read, balanced and cut. `partition` describes them."""

    weights: str | None
    imbalance: Number | None
    train: Any
    fanouts: Sequence[int] | str | None
    batch_size: int | None
    epochs: int | None
    load: str | None
    feature_width: int | None
    hidden: int | None
    cache: Number | None
    directed: bool
    format: str | None
    vertices: int | None


_DEFAULTS: dict[str, Any] = {
    "weights": "gsplit",
    "imbalance": "0.03",
    "fanouts": (15, 15, 15),
    "batch_size": 1024,
    "load": "edges",
    "feature_width": Machine.feature_width,
    "hidden": Machine.hidden,
    "cache": DEFAULT_CACHE,
}


class Stated(NamedTuple):
    """`workload` has the counts of pre-sampling, if there was any."""

    weighted: WeightedGraph
    workload: Workload | None
    objective: Objective


def cache_rows(cache: Number, vertices: int) -> int:
    """The rows that each GPU caches, from their share of all vertices."""
    share = exact(cache, option("cache"))
    if not 0 <= share <= 1:
        raise InputError(
            f"{option('cache')} is a share of the vertices from 0 to 1, not {quoted(cache)}"
        )
    return int(share * vertices)


def state_problem(
    source: GraphSource,
    parts: int,
    seed: int,
    clock: Clock,
    objective: Objective | None = Objective.CUT,
    **options: Unpack[ProblemOptions],
) -> Stated:
    """Without an `objective` it is time, or on a small graph the cut."""
    for keyword in options:
        if keyword not in ProblemOptions.__annotations__:
            raise TypeError(f"got an unexpected keyword argument {keyword!r}")
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    chosen = _DEFAULTS | given
    weights = choose(Weights, chosen["weights"], "weights")
    load = choose(Load, chosen["load"], "load")
    imbalance = checked_imbalance(chosen["imbalance"])
    epochs = whole(given["epochs"], option("epochs"), 1, _MAX_EPOCHS) if "epochs" in given else None
    reading = {name: given[name] for name in ("directed", "format", "vertices") if name in given}
    clock.report("reading the graph")
    graph = load_graph(source, **reading)
    if objective is None:
        objective = Objective.CUT if len(graph.ids) <= MOST_SMALL_VERTICES else Objective.TIME
    part_count = checked_part_count(parts, len(graph.ids))
    has_own_split = "train" not in given and (own := as_dataset(source)) and "train" in own.splits()
    if has_own_split:
        given["train"] = source
        graph = graph.assuming(f"the dataset's own training set ({option('train')})")
    train = packed(load_training_set(graph, given["train"], seed)) if "train" in given else None
    sampling = checked_sampling(chosen["fanouts"], chosen["batch_size"], train)

    widths = {n: whole(chosen[n], option(n), 1, _MAX_WIDTH) for n in ("feature_width", "hidden")}
    cached = cache_rows(chosen["cache"], len(graph.ids))

    is_sampled, needs_counts = weights in SAMPLED_WEIGHTS, objective is not Objective.CUT
    assumptions = list(graph.assumptions)
    has_own = graph.edge_weights is not None or graph.vertex_weights is not None
    if has_own and "weights" not in given:
        remedy = option("weights", Weights.GIVEN)
        assumptions.append(f"that the graph's own weights do not count ({remedy})")
    if is_sampled or needs_counts:
        usual = {
            "train": "that every vertex is a training target",
            "fanouts": f"fan-outs of {','.join(map(str, sampling.fanouts))}",
            "batch_size": f"mini-batches of {sampling.batch_size} targets",
        }
        if objective is Objective.TIME or load is Load.TIME:
            usual["feature_width"] = f"rows of {widths['feature_width']} features"
            usual["hidden"] = f"hidden rows of {widths['hidden']} numbers"
            usual["cache"] = f"that a GPU caches {DEFAULT_CACHE} of all rows"
        assumptions += [
            f"{text} ({option(name)})" for name, text in usual.items() if name not in given
        ]
    for assumption in assumptions:
        log.info("assuming %s", assumption)

    clock.report("indexing the graph")
    sampler, counts, workload = Sampler(graph, sampling, seed), None, None
    if is_sampled or needs_counts:
        counts = presample(sampler, clock.share(1 / 3), epochs)
        workload = Workload(sampler, counts, Machine(**widths), part_count, cached)
    loads, costs = weights_of(sampler, counts, weights, load)
    if workload is not None and is_sampled and load is Load.TIME:
        loads = workload.weights
    problem = Problem(
        graph.ids,
        packed(graph.tails),
        packed(graph.heads),
        packed(loads),
        packed(costs),
        part_count,
        imbalance,
        weights,
        sampling,
        batches=counts.batches if counts is not None and is_sampled else None,
        directions=None if graph.directions is None else packed(graph.directions),
        assumptions=tuple(assumptions),
    )
    return Stated(WeightedGraph(problem, graph), workload, objective)
