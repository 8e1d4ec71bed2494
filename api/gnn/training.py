"""`train`: real training, measured by stage, with one process for each part."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tightcut.gnn.opening import opened
from tightcut.gnn.planning import parts_of, sampler_of, splitter_of
from tightcut.gnn.stating import DEFAULT_CACHE, cache_rows
from tightcut.instances.collective.loading import TopologySource, load_topology
from tightcut.instances.errors import InputError, choose, option, quoted
from tightcut.instances.exact import Number, exact, positive, whole
from tightcut.instances.files import FilePath
from tightcut.instances.gnn.features import load_features
from tightcut.instances.gnn.graph import integers
from tightcut.instances.gnn.vertex_data import NO_LABEL, load_labels
from tightcut.reports.gnn.execution import Training
from tightcut.reports.gnn.result import Result
from tightcut.runtimes import emulation, processes
from tightcut.runtimes.gnn.meter import STAGES
from tightcut.runtimes.processes import Backend
from tightcut.solvers.clock import Clock, Progress
from tightcut.solvers.gnn.sampling.presampling import presample
from tightcut.solvers.gnn.sampling.sampler import Sampler
from tightcut.solvers.kernel import Indices

_USUAL_SCALE = "1e-4"  # 100 GB/s become 10 MB/s, which one core can carry.
_MAX_WIDTH = 1 << 16
_MAX_EPOCHS = 1_000_000


class Model(StrEnum):
    SAGE = "sage"
    GAT = "gat"


class Mode(StrEnum):
    SPLIT = "split"
    DATA_PARALLEL = "data-parallel"
    DISTRIBUTED_CACHE = "distributed-cache"


def train(
    partition: Result | FilePath,
    features: Any,
    labels: Any,
    *,
    model: str = "sage",
    mode: str = "split",
    epochs: int = 30,
    hidden: int = 64,
    learning_rate: Number = 0.01,
    weight_decay: Number = 0.0005,
    dropout: Number = 0.5,
    cache: Number = DEFAULT_CACHE,
    emulate: TopologySource | None = None,
    scale: Number | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Training:
    """Train a node classifier over torch.distributed, and check it against a single process.

    The processes are started on this machine, unless this is one that torchrun has started.

    Args:
        features: An array or sparse matrix with a row for each vertex, or their file.
        labels: A class for each vertex, or a file, which may also name the splits. Both
            may be PyG's `Data` or an OGB folder.
        model: "sage" or "gat". It has a layer for each fan-out of the partition.
        mode: "split", or for comparison "data-parallel" or "distributed-cache". These take only
            the number of parts from the partition. All draw the same samples, and learn the same.
        cache: The share of all vertices whose features each part keeps on its device.
        emulate: A fabric with a rank for each part, to be built on this machine from rate-limited
            links. Linux only. Without it the processes talk over loopback.
        scale: The emulated rates over the real ones; by default 1e-4. Computing is not scaled.
    """
    processes.require(Backend.TORCH)
    request = {
        "models": [chosen := choose(Model, model, "model")],
        "mode": (sharing := choose(Mode, mode, "mode")),
        "epochs": whole(epochs, option("epochs"), 1, _MAX_EPOCHS),
        "hidden": whole(hidden, option("hidden"), 1, _MAX_WIDTH),
        "learning_rate": float(positive(learning_rate, option("learning_rate"))),
        "weight_decay": _below_one(weight_decay, option("weight_decay")),
        "dropout": _below_one(dropout, option("dropout")),
    }
    clock = Clock(progress=progress)
    clock.report("checking the partition")
    result = opened(partition)
    clock.report("reading the features and labels")
    sampler, links = sampler_of(result, seed), _links(result, emulate, scale)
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
    clock.report("choosing the cached rows")
    cached = _cached(result, sampler, sharing, cache)
    clock.step(f"training in {result.part_count} processes")
    with links as network:
        by_vertex = {"labels": classes, "cached": cached, **named}
        found = in_processes(result, sampler, request, table, by_vertex, network)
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
        mode=str(sharing),
        is_emulated=emulate is not None,
        batches=len(found["losses"]) * -(-len(named["train"]) // sampler.batch_size),
        seconds=dict(zip(STAGES, (found["seconds"] / result.part_count).tolist(), strict=True)),
        bytes_sent=dict(zip(STAGES, map(int, found["bytes_sent"]), strict=True)),
        rows_loaded=int(found["rows_loaded"]),
        host_rows=int(found["host_rows"]),
        edges=int(found["edges"]),
    )


def _links(
    result: Result, fabric: TopologySource | None, scale: Number | None
) -> AbstractContextManager[processes.Network | None]:
    """The emulated fabric, if any. Part p is its rank p, or runs where `place` has put it."""
    if fabric is None:
        if scale is not None:
            raise InputError(f"{option('scale')} applies only with {option('emulate')}")
        return nullcontext()
    if processes.launched_rank(Backend.TORCH) is not None:
        raise InputError(f"{option('emulate')} starts its own processes; use no launcher")
    topology, ranks = load_topology(fabric), result.ranks or range(result.part_count)
    if len(topology.ranks) <= max(ranks):
        raise InputError(f"the parts need {max(ranks) + 1} ranks, not {len(topology.ranks)}")
    factor = float(positive(_USUAL_SCALE if scale is None else scale, option("scale")))
    emulation.check_possible(topology, factor)

    @contextmanager
    def built() -> Iterator[processes.Network]:
        with emulation.emulated(topology, emulation.fixed_routes(topology, {}), factor) as network:
            yield network._replace(namespaces=[network.namespaces[rank] for rank in ranks])

    return built()


def _cached(result: Result, sampler: Sampler, mode: Mode, cache: Number) -> Indices:
    """The vertices whose features are on some device."""
    if mode is Mode.SPLIT:
        return np.concatenate(
            splitter_of(sampler, parts_of(result), result.part_count, cache).caches
        )
    rows = cache_rows(cache, len(result.ids))
    rows *= result.part_count if mode is Mode.DISTRIBUTED_CACHE else 1
    return np.argsort(-presample(sampler, Clock()).loaded, kind="stable")[:rows]


def in_processes(
    result: Result,
    sampler: Sampler,
    request: Mapping[str, object],
    features: NDArray[np.float32],
    by_vertex: Mapping[str, Indices],
    network: processes.Network | None = None,
) -> dict[str, NDArray[Any]]:
    """Run `worker.work` for each part. In a split, it gets its own vertices' features only."""
    parts, is_split = parts_of(result), request["mode"] == Mode.SPLIT
    graph, sampling = sampler.graph, result.solution.problem.sampling
    request = {**request, "seed": sampler.seed}
    request |= {"fanouts": sampling.fanouts, "batch_size": sampling.batch_size}
    shared = {"tails": graph.tails, "heads": graph.heads, "parts": parts, **by_vertex}
    if graph.directions is not None:
        shared["directions"] = graph.directions

    def arrays(part: int) -> processes.Arrays:
        return {**shared, "features": features[parts == part] if is_split else features}

    rank = processes.launched_rank(Backend.TORCH)
    if rank is None:
        inputs = [arrays(part) for part in range(result.part_count)]
        return processes.run_ranks(Backend.TORCH, "tightcut.gnn.worker", request, inputs, network)[
            0
        ]
    if os.environ["WORLD_SIZE"] != str(result.part_count):
        raise InputError(f"start one process for each of the {result.part_count} parts")
    from tightcut.gnn.worker import work

    with processes.torch_group():
        return work(request, arrays(rank))


def _below_one(value: Number, what: str) -> float:
    if not 0 <= (number := exact(value, what)) < 1:
        raise InputError(f"{what} must be from 0 to below 1, not {quoted(value)}")
    return float(number)
