"""Cooperative sampling: from a partition and a mini-batch to each part's plan.

Each part draws neighbours for the vertices that it owns, and asks their owners for them. What
an owner is asked for, without repeats, is its local frontier in the layer below.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from tightcut.schedules.gnn.plan import NOT_CACHED, Layer, Plan, ShuffleIndex
from tightcut.solvers.gnn.sampling.sampler import Batch, Sampler, number_distinct
from tightcut.solvers.kernel import Indices, kernel

# Vertices grouped by the part that they go to or come from, and the size of each group.
Message = tuple[Indices, Indices]
# An all-to-all: from what the parts in this process send, to what they receive.
Exchange = Callable[[list[Message]], list[Message]]

_BINS = 4  # For each part in the counting sort, so that no increment waits for the one before.


def exchange_in_memory(sent: list[Message]) -> list[Message]:
    """The all-to-all when all parts are in this process."""
    pieces = [
        [values[start:end] for start, end in pairwise([0, *accumulate(counts.tolist())])]
        for values, counts in sent
    ]
    received = map(np.concatenate, zip(*pieces, strict=True))
    return list(zip(received, np.array([counts for _, counts in sent]).T.copy(), strict=True))


def choose_caches(parts: Indices, part_count: int, uses: Indices, rows: int) -> list[Indices]:
    """For each part, the `rows` of its own vertices that have the most `uses`."""
    ranking = np.argsort(-uses, kind="stable")
    return [ranking[parts[ranking] == part][:rows] for part in range(part_count)]


class Splitter:
    def __init__(self, sampler: Sampler, parts: Indices, caches: Sequence[Indices]) -> None:
        self.sampler, self.caches = sampler, caches
        self._owners = parts.astype(np.int16)  # Small, to stay in the processor's cache.
        self._places = np.full(len(parts), -1, dtype=np.int32)
        self._cache_slots = np.full(len(parts), NOT_CACHED)
        for cache in caches:
            self._cache_slots[cache] = np.arange(len(cache))

    def split(self, vertices: Indices) -> tuple[Indices, Indices]:
        """The online split: the order that groups `vertices` by owner, and each owner's count."""
        order, counts = np.empty_like(vertices), np.zeros(len(self.caches), np.int64)
        scratch = np.empty(len(vertices), np.uint16), np.zeros(_BINS * len(counts), np.uint32)
        _group(vertices, self._owners, *scratch, order, counts)
        return order, counts

    def plans(
        self,
        batch: Batch,
        own_parts: Sequence[int] | None = None,
        exchange: Exchange = exchange_in_memory,
    ) -> list[Plan]:
        """The plans of the parts in this process, which by default are all."""
        own_parts = range(len(self.caches)) if own_parts is None else own_parts
        frontiers = [batch.targets[self._owners[batch.targets] == part] for part in own_parts]
        layers: list[list[Layer]] = [[] for _ in own_parts]
        for hop in range(len(self.sampler.fanouts)):
            blocks = [self.sampler.block(frontier, batch, hop) for frontier in frontiers]
            splits = [self.split(block.mixed) for block in blocks]
            pairs = zip(blocks, splits, strict=True)
            requests = exchange([(block.mixed[order], counts) for block, (order, counts) in pairs])
            for i, (wanted, wanted_counts) in enumerate(requests):
                distinct, send = np.empty_like(wanted), wanted.copy()
                frontiers[i] = distinct[: _deduplicate(send, distinct, self._places)]
                layers[i].append(Layer(ShuffleIndex(send, wanted_counts, *splits[i]), blocks[i]))
        return [
            Plan(inputs, self._cache_slots[inputs], tuple(reversed(own_layers)))
            for inputs, own_layers in zip(frontiers, layers, strict=True)
        ]


def traffic(plans: Sequence[Plan]) -> Indices:
    """The rows that each part sends to each other one, by layer: [layer, sender, receiver]."""
    counts = np.array([[layer.shuffle.send_counts for layer in plan.layers] for plan in plans])
    between: Indices = counts.swapaxes(0, 1) * (1 - np.eye(len(plans), dtype=np.int64))
    return between


@kernel(compile_seconds=0.3, steps=lambda vertices: 8 * len(vertices), indexes_only=True)
def _group(
    vertices: Indices,
    owners: NDArray[np.int16],
    bins: NDArray[np.uint16],
    free: NDArray[np.uint32],
    order: Indices,
    counts: Indices,
) -> None:
    """A counting sort by owner. Unsigned indices spare the compiled code a test of their sign."""
    for i in range(len(vertices)):
        chosen = np.uint16(_BINS * owners[np.uint64(vertices[i])] + i % _BINS)
        bins[i] = chosen
        free[chosen] += 1
    start = 0
    for each in range(len(free)):
        counts[each // _BINS] += free[each]
        free[each], start = start, start + free[each]
    for i in range(len(vertices)):
        chosen = bins[i]
        place = free[chosen]
        order[place], free[chosen] = i, place + 1


@kernel(compile_seconds=0.1, steps=lambda wanted: 2 * len(wanted), indexes_only=True)
def _deduplicate(wanted: Indices, distinct: Indices, places: NDArray[np.int32]) -> int:
    return number_distinct(wanted, distinct, 0, places)
