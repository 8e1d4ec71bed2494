"""Cooperative sampling: from a partition and a mini-batch to each part's plan.

Each part draws neighbours for the vertices that it owns, and asks their owners for them. What
an owner is asked for, without repeats, is its local frontier in the layer below.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from tightcut.runtimes.gnn.local import all_to_all
from tightcut.schedules.gnn.plan import NOT_CACHED, Layer, Plan, ShuffleIndex
from tightcut.solvers.gnn.sampling.sampler import Batch, Sampler
from tightcut.solvers.kernel import Indices, kernel

# Vertices grouped by the part that they go to or come from, and the size of each group.
Message = tuple[Indices, Indices]
# An all-to-all: from what the parts in this process send, to what they receive.
Exchange = Callable[[list[Message]], list[Message]]


def exchange_in_memory(sent: list[Message]) -> list[Message]:
    """The all-to-all when all parts are in this process."""
    values, counts = zip(*sent, strict=True)
    return list(zip(all_to_all(values, counts), np.array(counts).T.copy(), strict=True))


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
        return _group(vertices, self._owners, len(self.caches))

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
            requests = exchange(
                [
                    (b.mixed[order], counts)
                    for b, (order, counts) in zip(blocks, splits, strict=True)
                ]
            )
            for i, (wanted, wanted_counts) in enumerate(requests):
                frontiers[i], send = _merge(wanted, self._places)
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


@kernel(compile_seconds=0, steps=lambda: 1)
def _group(
    vertices: Indices, owners: NDArray[np.int16], part_count: int
) -> tuple[Indices, Indices]:
    """A counting sort. Each part has four bins, so that no increment waits for the one before."""
    bins, free = np.empty(len(vertices), np.uint16), np.zeros(4 * part_count, np.uint32)
    for i in range(len(vertices)):
        chosen = np.uint16(4 * owners[np.uint64(vertices[i])] + (i & 3))
        bins[i] = chosen
        free[chosen] += 1
    counts, start = np.zeros(part_count, dtype=np.int64), 0
    for each in range(len(free)):
        counts[each // 4] += free[each]
        free[each], start = start, start + free[each]
    order = np.empty(len(vertices), dtype=np.int64)
    for i in range(len(vertices)):
        chosen = bins[i]
        place = free[chosen]
        order[place], free[chosen] = i, place + 1
    return order, counts


@kernel(compile_seconds=0, steps=lambda: 1)
def _merge(wanted: Indices, places: NDArray[np.int32]) -> tuple[Indices, Indices]:
    """The distinct vertices, and the position among them of each one wanted."""
    distinct, positions, size = np.empty_like(wanted), np.empty_like(wanted), 0
    for i, vertex in enumerate(wanted):
        if places[vertex] < 0:
            distinct[size], places[vertex] = vertex, size
            size += 1
        positions[i] = places[vertex]
    for vertex in distinct[:size]:
        places[vertex] = -1
    return distinct[:size], positions
