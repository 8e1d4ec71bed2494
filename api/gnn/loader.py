"""`SplitLoader`: the sampler, for a model of the user's own."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from torch import Tensor, distributed

from tightcut.gnn.opening import opened
from tightcut.gnn.planning import parts_of, sampler_of, splitter_of
from tightcut.instances.errors import InputError
from tightcut.instances.exact import Number
from tightcut.instances.files import FilePath
from tightcut.instances.gnn.vertex_data import load_training_set
from tightcut.reports.gnn.result import Result
from tightcut.runtimes.gnn.shuffle import FeatureStore, exchange_vertices
from tightcut.schedules.gnn.plan import IndexArray, Layer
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


class SplitLoader:
    """This process's share of each mini-batch. Its part is its rank in torch.distributed.

    `features` is an array, a memory map or a tensor with a row for each vertex; only the rows of
    this part are read. It keeps the share `cache` of all vertices on its device. Every process
    must give the same seed, and go through the same epochs.
    """

    def __init__(
        self, partition: Result | FilePath, features: Any, *, cache: Number = 0, seed: int = 0
    ) -> None:
        result = opened(partition)
        if not distributed.is_initialized() or distributed.get_world_size() != result.part_count:
            raise InputError(
                f"this partition needs torch.distributed with {result.part_count} processes; "
                "call init_process_group under torchrun first"
            )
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
            (plan,) = self._splitter.plans(batch, [self._part], exchange_vertices)
            yield Split(self._store.load(plan), plan.layers, plan.targets, len(batch.targets))
