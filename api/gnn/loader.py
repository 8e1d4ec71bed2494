"""`SplitLoader`: the sampler, for a model of the user's own."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, distributed

from tightcut.gnn.opening import opened
from tightcut.gnn.planning import parts_of, sampler_of, splitter_of
from tightcut.instances.errors import InputError
from tightcut.instances.exact import Number
from tightcut.instances.files import FilePath
from tightcut.instances.gnn.datasets import as_dataset
from tightcut.instances.gnn.graph import integers
from tightcut.instances.gnn.vertex_data import load_training_set
from tightcut.reports.gnn.result import Result
from tightcut.runtimes.gnn.shuffle import FeatureStore, exchange_vertices, group_device
from tightcut.schedules.gnn.plan import Block, IndexArray, Layer
from tightcut.solvers.gnn.sampling.sampler import Stream


class Split(NamedTuple):
    """One part's share of a mini-batch of `batch_size` targets.

    `features` go into the first of the `layers`. The last gives a row for each of the `targets`,
    which are positions in the partition's `ids`.
    """

    features: Tensor
    layers: tuple[Layer, ...]
    targets: IndexArray
    batch_size: int


class Edges(NamedTuple):
    """A layer as PyG takes it: `conv((rows, rows[: size[1]]), edge_index, edge_attr[e_id])`.

    `edge_index` has positions in the mixed frontier, the sources first. `e_id` has each edge's
    column in the user's own `edge_index`, if the loader was given that.
    """

    edge_index: Tensor
    e_id: Tensor | None
    size: tuple[int, int]


class SplitLoader:
    """This process's share of each mini-batch. Its part is its rank in torch.distributed.

    `features` is an array, a memory map or a tensor with a row for each vertex; only the rows of
    this part are read. It keeps the share `cache` of all vertices on its device. Every process
    must give the same seed, and go through the same epochs.

    `features` may also be PyG's `Data` or an OGB folder, which then supplies the `edge_index` too.
    """

    def __init__(
        self,
        partition: Result | FilePath,
        features: Any,
        *,
        cache: Number = 0,
        seed: int = 0,
        edge_index: Any = None,
    ) -> None:
        result = opened(partition)
        if not distributed.is_initialized() or distributed.get_world_size() != result.part_count:
            raise InputError(
                f"this partition needs torch.distributed with {result.part_count} processes; "
                "call init_process_group under torchrun first"
            )
        if dataset := as_dataset(features):
            features = dataset.features()
            edge_index = dataset.edges()[0] if edge_index is None else edge_index
        self._columns = None if edge_index is None else _Columns(edge_index, len(result.ids))
        if len(features) != len(result.ids):
            raise InputError(f"{len(features):,} rows of features for {len(result.ids):,} vertices")
        sampler, self._part = sampler_of(result, seed), distributed.get_rank()
        self._splitter = splitter_of(sampler, parts_of(result), result.part_count, cache)
        self._store = FeatureStore(features, self._splitter.caches[self._part])

    def epoch(self, number: int, targets: Any = None) -> Iterator[Split]:
        """One pass over the training set, or over other `targets`, given as ids or a mask."""
        sampler = self._splitter.sampler
        chosen = (
            None if targets is None else load_training_set(sampler.graph, targets, sampler.seed)
        )
        for batch in sampler.epoch(Stream.FRESH, number, chosen):
            (plan,) = self._splitter.plans(batch, self._part, exchange_vertices)
            features = self._store.load(plan.inputs, plan.cache_slots)
            yield Split(features, plan.layers, plan.targets, len(batch.targets))

    def edges(self, block: Block) -> Edges:
        """A layer's block for PyTorch Geometric's layers."""
        targets = np.repeat(np.arange(len(block.local)), np.diff(block.offsets))
        ends, ids = np.stack([block.sources, targets]), None
        if self._columns is not None:
            ids = torch.as_tensor(self._columns.of(*block.mixed[ends]), device=group_device())
        size = len(block.mixed), len(block.local)
        return Edges(torch.as_tensor(ends, device=group_device()), ids, size)


class _Columns:
    """Finds edges in an `edge_index`: the first that runs the same way, or else the other way."""

    def __init__(self, edge_index: Any, vertices: int) -> None:
        ends = np.asarray(torch.as_tensor(edge_index).cpu())
        if ends.ndim != 2 or len(ends) != 2 or np.any((ends < 0) | (ends >= vertices)):
            raise InputError(f"expected an edge_index of shape (2, edges), below {vertices:,}")
        (sources, targets), self._vertices = integers(ends), vertices
        keys = np.concatenate([targets * vertices + sources, sources * vertices + targets])
        self._keys, firsts = np.unique(np.append(keys, vertices**2), return_index=True)
        self._ids = firsts % max(len(sources), 1)

    def of(self, sources: IndexArray, targets: IndexArray) -> IndexArray:
        places = np.searchsorted(self._keys, keys := targets * self._vertices + sources)
        if np.any(self._keys[places] != keys):
            raise InputError("this edge_index is not that of the graph that was partitioned")
        return self._ids[places]
