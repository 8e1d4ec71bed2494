"""Cooperative sampling: from a partition and a mini-batch to each part's plan.

Each part draws neighbours for the vertices that it owns, and asks their owners for them. What
an owner is asked for, without repeats, is its local frontier in the layer below.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from tightcut.instances.gnn.graph import integers
from tightcut.schedules.gnn.plan import NOT_CACHED, Layer, Plan, ShuffleIndex
from tightcut.solvers.gnn.sampling.sampler import Batch, Lists, Sampler, number_distinct
from tightcut.solvers.kernel import Indices, helper, kernel

# An all-to-all. It takes the vertices that the parts in this process send, part after part and
# grouped by receiver, with a row of counts for each part. It returns a new array and counts, alike.
Exchange = Callable[[Indices, Indices], tuple[Indices, Indices]]

_FEW_PARTS = 8  # Up to here, a pass for each part is faster than a counting sort.


def exchange_in_memory(vertices: Indices, counts: Indices) -> tuple[Indices, Indices]:
    """The all-to-all when all parts are in this process."""
    ends = pairwise([0, *accumulate(counts.ravel().tolist())])
    pieces, size = [vertices[start:end] for start, end in ends], len(counts)
    arriving = [piece for receiver in range(size) for piece in pieces[receiver::size]]
    return np.concatenate(arriving), counts.T.copy()


def choose_caches(parts: Indices, part_count: int, uses: Indices, rows: int) -> list[Indices]:
    """For each part, the `rows` of its own vertices that have the most `uses`."""
    ranking = np.argsort(-uses, kind="stable")
    return [ranking[parts[ranking] == part][:rows] for part in range(part_count)]


class Splitter:
    def __init__(self, sampler: Sampler, parts: Indices, caches: Sequence[Indices]) -> None:
        self.sampler, self.caches = sampler, caches
        self._owners = parts.astype(np.int16)  # Small, to stay in the processor's cache.
        self._places = np.full(len(parts), -1, dtype=np.int32)
        self._cache_slots = np.full(len(parts), NOT_CACHED, dtype=np.int32)
        self._bins, self._free = np.empty(0, np.uint16), np.empty(len(caches), np.int64)
        self._grouped, self._has_cache = np.empty(0, np.int64), any(map(len, caches))
        for cache in caches:
            self._cache_slots[cache] = np.arange(len(cache))

    def split(self, lists: Lists) -> tuple[Indices, Indices]:
        """The online split: for each list, its order by owner and a row of counts."""
        (vertices, starts), size = lists, len(lists.values)
        if len(self._bins) < size:
            self._bins, self._grouped = np.empty(2 * size, np.uint16), np.empty(2 * size, np.int64)
        orders = np.empty(size + 1, np.int64)
        counts = np.zeros((len(starts) - 1, len(self.caches)), np.int64)
        _group(vertices, starts, self._owners, self._bins, self._free, orders, counts.ravel())
        return orders[:size], counts

    def plans(
        self, batch: Batch, part: int | None = None, exchange: Exchange = exchange_in_memory
    ) -> list[Plan]:
        """The plans of all parts, or of the one `part` that is in this process."""
        order, (shares,) = self.split(Lists(batch.targets, integers([0, len(batch.targets)])))
        targets, starts = batch.targets[order], integers([0, *accumulate(shares.tolist())])
        if part is not None:
            targets, starts = targets[starts[part] : starts[part + 1]], integers([0, shares[part]])
        frontiers, layers = Lists(targets, starts), []
        for hop in range(len(self.sampler.fanouts)):
            blocks, mixed = self.sampler.blocks(frontiers, batch, hop)
            orders, asked_counts = self.split(mixed)
            _reorder(*mixed, orders, asked := self._grouped[: len(orders)])
            wanted, wanted_counts = exchange(asked, asked_counts)
            distinct, cuts = (
                np.empty(len(wanted) + 1, np.int64),
                np.zeros((2, len(starts)), np.int64),
            )
            _deduplicate(wanted, wanted_counts.ravel(), cuts[0], distinct, cuts[1], self._places)
            frontiers = Lists(distinct[: cuts[1, -1]], cuts[1])
            sends, receives = Lists(wanted, cuts[0]).apart(), Lists(orders, mixed.starts).apart()
            indices = map(ShuffleIndex, sends, wanted_counts, receives, asked_counts)
            layers.append(list(map(Layer, indices, blocks)))
        slots = np.full(len(frontiers.values), NOT_CACHED)
        if self._has_cache:
            slots[:] = self._cache_slots.take(frontiers.values)
        by_part = zip(*reversed(layers), strict=True)
        return list(map(Plan, frontiers.apart(), Lists(slots, frontiers.starts).apart(), by_part))


def traffic(plans: Sequence[Plan]) -> Indices:
    """The rows that each part sends to each other one, by layer: [layer, sender, receiver]."""
    counts = np.array([[layer.shuffle.send_counts for layer in plan.layers] for plan in plans])
    between: Indices = counts.swapaxes(0, 1) * (1 - np.eye(len(plans), dtype=np.int64))
    return between


@helper
def _sift(bins: NDArray[np.uint16], order: Indices, counts: Indices) -> None:
    """A pass without branches for each bin. `order` has a spare entry."""
    end = 0
    for each in range(len(counts)):
        start = end
        for i in range(len(bins)):
            order[np.uint64(end)] = i
            end += int(bins[i] == each)
        counts[each] = end - start


@helper
def _counting_sort(
    bins: NDArray[np.uint16], order: Indices, counts: Indices, free: Indices
) -> None:
    for chosen in bins:
        counts[chosen] += 1
    start = 0
    for each in range(len(counts)):
        free[each], start = start, start + counts[each]
    for i in range(len(bins)):
        order[free[bins[i]]] = i
        free[bins[i]] += 1


@kernel(compile_seconds=0.5, steps=lambda vertices: 8 * len(vertices), indexes_only=True)
def _group(
    vertices: Indices,
    starts: Indices,
    owners: NDArray[np.int16],
    bins: NDArray[np.uint16],
    free: Indices,
    orders: Indices,
    counts: Indices,
) -> None:
    """Each list by owner. Unsigned indices spare the compiled code a test of their sign."""
    size = len(free)
    for number in range(len(starts) - 1):
        start, own = starts[number], vertices[starts[number] : starts[number + 1]]
        for i in range(len(own)):
            bins[i] = owners[np.uint64(own[i])]
        order, own_counts = orders[start:], counts[number * size : (number + 1) * size]
        if size <= _FEW_PARTS:
            _sift(bins[: len(own)], order, own_counts)
        else:
            _counting_sort(bins[: len(own)], order, own_counts, free)


@kernel(compile_seconds=0.1, steps=lambda vertices: len(vertices), indexes_only=True)
def _reorder(vertices: Indices, starts: Indices, orders: Indices, grouped: Indices) -> None:
    for number in range(len(starts) - 1):
        start, end = starts[number], starts[number + 1]
        own, order, own_grouped = vertices[start:end], orders[start:end], grouped[start:end]
        for i in range(len(own)):
            own_grouped[i] = own[np.uint64(order[i])]


@kernel(compile_seconds=0.3, steps=lambda wanted: 2 * len(wanted), indexes_only=True)
def _deduplicate(
    wanted: Indices,
    counts: Indices,
    starts: Indices,
    distinct: Indices,
    distinct_starts: Indices,
    places: NDArray[np.int32],
) -> None:
    """`number_distinct` on what each part is asked for. Both kinds of starts are filled in."""
    width = len(counts) // (len(starts) - 1)
    for part in range(len(starts) - 1):
        starts[part + 1] = starts[part]
        for count in counts[part * width : (part + 1) * width]:
            starts[part + 1] += count
        own, first = wanted[starts[part] : starts[part + 1]], distinct_starts[part]
        distinct_starts[part + 1] = first + number_distinct(own, distinct[first:], 0, places)
