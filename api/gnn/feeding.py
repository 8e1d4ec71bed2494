"""The ways in which `train` shares a mini-batch between processes. All compute the same step."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, distributed

from tightcut.runtimes.gnn.meter import meter
from tightcut.runtimes.gnn.shuffle import FeatureStore, exchange_rows, exchange_vertices
from tightcut.runtimes.processes import Arrays
from tightcut.schedules.gnn.plan import NOT_CACHED, Block, ShuffleIndex
from tightcut.solvers.gnn.sampling.sampler import Batch, Sampler
from tightcut.solvers.gnn.sampling.splitting import Splitter
from tightcut.solvers.kernel import Indices


class Share(NamedTuple):
    """This process's work on a mini-batch. `rows` are the features of the vertices `inputs`."""

    rows: Tensor
    inputs: Indices
    layers: Sequence[tuple[ShuffleIndex | None, Block]]

    @property
    def targets(self) -> Indices:
        own: Indices = self.layers[-1][1].local
        return own


class SplitFeed:
    """The features are those of this part's vertices only."""

    def __init__(self, sampler: Sampler, arrays: Arrays) -> None:
        parts, cached, self._part = arrays["parts"], arrays["cached"], distributed.get_rank()
        caches = [cached[parts[cached] == part] for part in range(distributed.get_world_size())]
        self._splitter = Splitter(sampler, parts, caches)
        own_rows = np.cumsum(parts == self._part) - 1
        self._store = FeatureStore(arrays["features"], caches[self._part], own_rows)

    def __call__(self, batch: Batch) -> Share:
        with meter.stage("sample"):
            (plan,) = self._splitter.plans(batch, self._part, exchange_vertices)
        with meter.stage("load"):
            return Share(self._store.load(plan.inputs, plan.cache_slots), plan.inputs, plan.layers)


class DataParallelFeed:
    """Each process samples its share of the targets, and can read all features from its host.

    `cached` lists rows from the hottest down. Either all processes cache all of them, or with
    `is_dealt` they are dealt round, and fetched from the peer that has them.
    """

    def __init__(self, sampler: Sampler, arrays: Arrays, *, is_dealt: bool) -> None:
        self._sampler, self._is_dealt = sampler, is_dealt
        self._rank, self._size = distributed.get_rank(), distributed.get_world_size()
        cached, count, hands = arrays["cached"], len(arrays["parts"]), self._size if is_dealt else 1
        self._holders, self._slots = np.full(count, self._rank), np.full(count, NOT_CACHED)
        self._slots[cached] = np.arange(len(cached)) // hands
        if is_dealt:
            self._holders[cached] = np.arange(len(cached)) % hands
        self._store = FeatureStore(arrays["features"], cached[self._rank % hands :: hands])

    def __call__(self, batch: Batch) -> Share:
        with meter.stage("sample"):
            targets = np.array_split(batch.targets, self._size)[self._rank]
            sample = self._sampler.sample(Batch(targets, batch.keys))
        inputs = sample[0].mixed
        with meter.stage("load"):
            rows = self._from_holders(inputs) if self._is_dealt else self._own(inputs)
        return Share(rows, inputs, [(None, block) for block in sample])

    def _own(self, vertices: Indices) -> Tensor:
        return self._store.load(vertices, self._slots[vertices])

    def _from_holders(self, inputs: Indices) -> Tensor:
        with meter.stage("sample"):
            holders = self._holders[inputs]
            order, counts = (
                np.argsort(holders, kind="stable"),
                np.bincount(holders, None, self._size),
            )
            wanted, (wanted_counts,) = exchange_vertices(inputs[order], counts[None])
        arrived = exchange_rows(self._own(wanted), wanted_counts.tolist(), counts.tolist())
        places = torch.as_tensor(order, device=arrived.device)
        return torch.empty_like(arrived).index_copy(0, places, arrived)
