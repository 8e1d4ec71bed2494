"""`train`: real split-parallel training, with one process for each part."""

import math
import os
from collections.abc import Mapping
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tightcut.gnn.opening import opened
from tightcut.gnn.planning import DEFAULT_CACHE, parts_of, sampler_of, splitter_of
from tightcut.instances.errors import InputError, choose, option, quoted
from tightcut.instances.exact import Number, exact, positive, whole
from tightcut.instances.files import FilePath
from tightcut.instances.gnn.features import load_features
from tightcut.instances.gnn.graph import integers
from tightcut.instances.gnn.vertex_data import NO_LABEL, load_labels
from tightcut.reports.gnn.execution import Training
from tightcut.reports.gnn.result import Result
from tightcut.runtimes import processes
from tightcut.runtimes.processes import Backend
from tightcut.solvers.clock import Clock, Progress
from tightcut.solvers.gnn.sampling.splitting import Splitter
from tightcut.solvers.kernel import Indices

_MAX_WIDTH = 1 << 16
_MAX_EPOCHS = 1_000_000


class Model(StrEnum):
    SAGE = "sage"
    GAT = "gat"


def train(
    partition: Result | FilePath,
    features: Any,
    labels: Any,
    *,
    model: str = "sage",
    epochs: int = 30,
    hidden: int = 64,
    learning_rate: Number = 0.01,
    weight_decay: Number = 0.0005,
    dropout: Number = 0.5,
    cache: Number = DEFAULT_CACHE,
    seed: int = 0,
    progress: Progress | None = None,
) -> Training:
    """Train a node classifier over torch.distributed, and check it against a single process.

    The processes are started on this machine, unless this is one that torchrun has started.

    Args:
        features: An array or sparse matrix with a row for each vertex, or their file.
        labels: A class for each vertex, or a file, which may also name the splits.
        model: "sage" or "gat". It has a layer for each fan-out of the partition.
        cache: The share of all vertices whose features each part keeps on its device.
    """
    processes.require(Backend.TORCH)
    request = {
        "models": [chosen := choose(Model, model, "model")],
        "epochs": whole(epochs, option("epochs"), 1, _MAX_EPOCHS),
        "hidden": whole(hidden, option("hidden"), 1, _MAX_WIDTH),
        "learning_rate": float(positive(learning_rate, option("learning_rate"))),
        "weight_decay": _below_one(weight_decay, option("weight_decay")),
        "dropout": _below_one(dropout, option("dropout")),
    }
    result = opened(partition)
    sampler = sampler_of(result, seed)
    table, (classes, splits) = (
        load_features(sampler.graph, features),
        load_labels(sampler.graph, labels),
    )
    named = {name: splits.get(name, integers([])) for name in ("validation", "test")}
    has_own_set = result.solution.problem.sampling.train is not None
    named["train"] = sampler.train if has_own_set else splits.get("train", sampler.train)
    named = {name: members[classes[members] != NO_LABEL] for name, members in named.items()}
    for name in ("validation", "test"):  # No accuracy is measured on what was trained on.
        named[name] = np.setdiff1d(named[name], named["train"])
    if not len(named["train"]):
        raise InputError("no training vertex has a label")
    splitter = splitter_of(sampler, parts_of(result), result.part_count, cache)
    Clock(progress=progress).step(f"training in {result.part_count} processes")
    found = in_processes(result, splitter, request, table, {"labels": classes, **named})
    validation, test = (None if math.isnan(a) else a for a in found["accuracies"].tolist())
    prefix = "weights."
    return Training(
        model=str(chosen),
        processes=result.part_count,
        losses=tuple(found["losses"].tolist()),
        validation_accuracy=validation,
        test_accuracy=test,
        difference=float(found[f"{chosen}_difference"]),
        weights={k.removeprefix(prefix): v for k, v in found.items() if k.startswith(prefix)},
    )


def in_processes(
    result: Result,
    splitter: Splitter,
    request: Mapping[str, object],
    features: NDArray[np.float32],
    by_vertex: Mapping[str, Indices],
) -> dict[str, NDArray[Any]]:
    """Run `worker.work` for each part, which gets the features of its own vertices only."""
    sampler, parts = splitter.sampler, parts_of(result)
    graph, sampling = sampler.graph, result.solution.problem.sampling
    request = {**request, "seed": sampler.seed}
    request |= {"fanouts": sampling.fanouts, "batch_size": sampling.batch_size}
    shared = {"tails": graph.tails, "heads": graph.heads, "parts": parts, **by_vertex}
    shared["cached"] = np.concatenate(splitter.caches)
    if graph.directions is not None:
        shared["directions"] = graph.directions

    def arrays(part: int) -> processes.Arrays:
        return {**shared, "features": features[parts == part]}

    rank = processes.launched_rank(Backend.TORCH)
    if rank is None:
        inputs = [arrays(part) for part in range(result.part_count)]
        return processes.run_ranks(Backend.TORCH, "tightcut.gnn.worker", request, inputs)[0]
    if os.environ["WORLD_SIZE"] != str(result.part_count):
        raise InputError(f"start one process for each of the {result.part_count} parts")
    from tightcut.gnn.worker import work

    with processes.torch_group():
        return work(request, arrays(rank))


def _below_one(value: Number, what: str) -> float:
    if not 0 <= (number := exact(value, what)) < 1:
        raise InputError(f"{what} must be from 0 to below 1, not {quoted(value)}")
    return float(number)
