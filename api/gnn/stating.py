"""From the arguments of the public functions to a splitting problem."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple, TypedDict, Unpack

from tightcut.instances.errors import choose, option
from tightcut.instances.exact import Number, whole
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
from tightcut.solvers.gnn.sampling.presampling import (
    SAMPLED_WEIGHTS,
    Counts,
    Load,
    presample,
    weights_of,
)
from tightcut.solvers.gnn.sampling.sampler import Sampler

log = logging.getLogger("tightcut")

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
    directed: bool
    format: str | None
    vertices: int | None


_DEFAULTS: dict[str, Any] = {
    "weights": "gsplit",
    "imbalance": "0.03",
    "fanouts": (15, 15, 15),
    "batch_size": 1024,
    "load": "edges",
}


class Stated(NamedTuple):
    """`counts` are those of pre-sampling, if there was any."""

    weighted: WeightedGraph
    sampler: Sampler
    counts: Counts | None


def state_problem(
    source: GraphSource,
    parts: int,
    seed: int,
    clock: Clock,
    needs_counts: bool = False,
    **options: Unpack[ProblemOptions],
) -> Stated:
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
    graph = load_graph(source, **reading)
    part_count = checked_part_count(parts, len(graph.ids))
    train = packed(load_training_set(graph, given["train"], seed)) if "train" in given else None
    sampling = checked_sampling(chosen["fanouts"], chosen["batch_size"], train)

    is_sampled = weights in SAMPLED_WEIGHTS
    assumptions = list(graph.assumptions)
    has_own = graph.edge_weights is not None or graph.vertex_weights is not None
    if has_own and "weights" not in given:
        own = option("weights", Weights.GIVEN)
        assumptions.append(f"that the graph's own weights do not count ({own})")
    if is_sampled or needs_counts:
        usual = {
            "train": "that every vertex is a training target",
            "fanouts": f"fan-outs of {','.join(map(str, sampling.fanouts))}",
            "batch_size": f"mini-batches of {sampling.batch_size} targets",
        }
        assumptions += [
            f"{text} ({option(name)})" for name, text in usual.items() if name not in given
        ]
    for assumption in assumptions:
        log.info("assuming %s", assumption)

    sampler, counts = Sampler(graph, sampling, seed), None
    if is_sampled or needs_counts:
        counts = presample(sampler, clock.share(1 / 3), epochs)
    loads, costs = weights_of(sampler, counts, weights, load)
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
    return Stated(WeightedGraph(problem, graph), sampler, counts)
