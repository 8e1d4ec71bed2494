"""Cooperative sampling: from a partition and a mini-batch to each part's plan.

Each part draws neighbours for the vertices that it owns, and asks their owners for them. What
an owner is asked for, without repeats, is its local frontier in the layer below.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from tightcut.instances.gnn.graph import integers
from tightcut.schedules.gnn.plan import NOT_CACHED, Layer, LocalIndex, Plan, ShuffleIndex
from tightcut.solvers.gnn.sampling.sampler import Batch, Lists, Sampler, Scratch, number_distinct
from tightcut.solvers.kernel import Flags, Indices, helper, kernel

# An all-to-all. It takes the vertices that the parts in this process send, by receiver and then by
# sender, and a row of counts for each sender. It returns those that arrive, and a row for each
# receiver.
Exchange = Callable[[Indices, Indices], tuple[Indices, Indices]]
Owners = NDArray[np.uint16]  # Small, to stay in the processor's cache.

_LANES, _RUN = 8, 127  # The bytes of a word, and how far each can count.


def exchange_in_memory(vertices: Indices, counts: Indices) -> tuple[Indices, Indices]:
    """The all-to-all when all parts are in this process, where nothing need move."""
    return vertices, counts.T.copy()


def choose_caches(parts: Indices, part_count: int, uses: Indices, rows: int) -> list[Indices]:
    """For each part, the `rows` of its own vertices that have the most `uses`."""
    ranking = np.argsort(-uses, kind="stable")
    return [ranking[parts[ranking] == part][:rows] for part in range(part_count)]


class Splitter:
    def __init__(self, sampler: Sampler, parts: Indices, caches: Sequence[Indices]) -> None:
        self.sampler, self.caches = sampler, caches
        self._owners = parts.astype(np.uint16)
        self._cache_slots = np.full(len(parts), NOT_CACHED, dtype=np.int32)
        self._bins, self._free = np.empty(0, np.uint16), np.empty(len(caches), np.int64)
        self._has_cache = any(map(len, caches))
        for cache in caches:
            self._cache_slots[cache] = np.arange(len(cache))

    def split(self, lists: Lists) -> tuple[Indices, Indices]:
        """The online split: for each list, its order by owner and a row of counts."""
        (vertices, starts), size = lists, len(lists.values)
        if len(self._bins) < size:
            self._bins = np.empty(2 * size, np.uint16)
        orders = np.empty(size, np.int64)
        counts = np.zeros((len(starts) - 1, len(self.caches)), np.int64)
        _group(vertices, starts, self._owners, self._bins, self._free, orders, counts.ravel())
        return orders, counts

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
            (orders, asked_counts), asked = self.split(mixed), np.empty_like(mixed.values)
            _address(*mixed, orders, asked_counts.ravel(), mixed.starts.copy(), asked)
            is_local = part is not None and not hop and not self._is_exposed[batch.targets].any()
            wanted, wanted_counts = (
                (asked, asked_counts) if is_local else exchange(asked, asked_counts)
            )
            sends, frontiers = self._answered(wanted, wanted_counts)
            receives = Lists(orders, mixed.starts).apart()
            kind = LocalIndex if is_local else ShuffleIndex
            indices = map(kind, sends.apart(), wanted_counts, receives, asked_counts)
            layers.append(list(map(Layer, indices, blocks)))
        if self._has_cache:
            slots = integers(self._cache_slots.take(frontiers.values))
        else:
            slots = np.full(len(frontiers.values), NOT_CACHED)
        by_part = zip(*reversed(layers), strict=True)
        return list(map(Plan, frontiers.apart(), Lists(slots, frontiers.starts).apart(), by_part))

    @cached_property
    def _is_exposed(self) -> Flags:
        """Whether each vertex can draw one of another part. Every process finds the same."""
        graph, owners = self.sampler.graph, self._owners
        is_foreign = owners[graph.incoming.neighbours] != np.repeat(owners, self.sampler.degrees)
        so_far = np.append(0, np.cumsum(is_foreign, dtype=np.uint32))
        return np.diff(so_far[graph.incoming.offsets]) > 0

    def _answered(self, wanted: Indices, counts: Indices) -> tuple[Lists, Lists]:
        """Each owner's rows to send, in place of `wanted`, and its next local frontier."""
        distinct = np.empty(len(wanted) + 1, np.int64)
        starts, ends = np.zeros(len(counts) + 1, np.int64), np.zeros(len(counts) + 1, np.int64)
        scratch = self.sampler.scratch(len(wanted))
        _deduplicate(wanted, counts.ravel(), starts, distinct, ends, *scratch)
        return Lists(wanted, starts), Lists(distinct[: ends[-1]], ends)


def traffic(plans: Sequence[Plan]) -> Indices:
    """The rows that each part sends to each other one, by layer: [layer, sender, receiver]."""
    counts = np.array([[layer.shuffle.send_counts for layer in plan.layers] for plan in plans])
    between: Indices = counts.swapaxes(0, 1) * (1 - np.eye(len(plans), dtype=np.int64))
    return between


@helper
def _look_up(vertices: Indices, owners: Owners, bins: Owners, counts: Indices) -> None:
    """Counters in memory wait for each other, so few parts are counted in the bytes of a word."""
    if len(counts) > _LANES:
        for i in range(len(vertices)):
            bins[i] = owners[vertices[i]]
            counts[bins[i]] += 1
        return
    for start in range(0, len(vertices), _RUN):
        lanes = 0
        for i in range(start, min(start + _RUN, len(vertices))):
            owner = owners[np.uint64(vertices[np.uint64(i)])]
            bins[np.uint64(i)], lanes = owner, lanes + (1 << 8 * owner)
        for each in range(len(counts)):
            counts[each] += lanes >> 8 * each & 255


@helper
def _place(bins: Owners, free: Indices, order: Indices) -> None:
    """`free` has the next place for each owner."""
    if len(free) > _LANES:
        for i in range(len(bins)):
            order[free[bins[i]]] = i
            free[bins[i]] += 1
        return
    for start in range(0, len(bins), _RUN):
        lanes = 0
        for i in range(start, min(start + _RUN, len(bins))):
            owner = bins[np.uint64(i)]
            order[np.uint64(free[owner] + (lanes >> 8 * owner & 255))] = i
            lanes += 1 << 8 * owner
        for each in range(len(free)):
            free[each] += lanes >> 8 * each & 255


@kernel(compile_seconds=0.6, steps=lambda vertices: 12 * len(vertices), indexes_only=True)
def _group(
    vertices: Indices,
    starts: Indices,
    owners: Owners,
    bins: Owners,
    free: Indices,
    orders: Indices,
    counts: Indices,
) -> None:
    """A counting sort of each list by owner."""
    for number in range(len(starts) - 1):
        start, end = starts[number], starts[number + 1]
        own, own_counts = vertices[start:end], counts[number * len(free) : (number + 1) * len(free)]
        _look_up(own, owners, bins, own_counts)
        for each in range(len(free)):
            free[each], start = start, start + own_counts[each]
        _place(bins[: len(own)], free, orders)


@kernel(compile_seconds=0.2, steps=lambda vertices: 2 * len(vertices), indexes_only=True)
def _address(
    vertices: Indices,
    starts: Indices,
    orders: Indices,
    counts: Indices,
    ends: Indices,
    sent: Indices,
) -> None:
    """Lay out `sent` by receiver and then by sender. `ends` begins as a copy of `starts`."""
    senders, done = len(starts) - 1, 0
    receivers = len(counts) // senders
    for receiver in range(receivers):
        for sender in range(senders):
            count, first = counts[sender * receivers + receiver], ends[sender]
            own, order = vertices[starts[sender] :], orders[first : first + count]
            piece = sent[done:]
            for i in range(count):
                piece[i] = own[np.uint64(order[i])]
            ends[sender], done = first + count, done + count


@kernel(compile_seconds=0.3, steps=lambda wanted: 2 * len(wanted), indexes_only=True)
def _deduplicate(
    wanted: Indices,
    counts: Indices,
    starts: Indices,
    distinct: Indices,
    distinct_starts: Indices,
    firsts: Scratch,
    places: Scratch,
) -> None:
    """`number_distinct` on what each part is asked for. Both kinds of starts are filled in."""
    width = len(counts) // (len(starts) - 1)
    for part in range(len(starts) - 1):
        starts[part + 1] = starts[part]
        for count in counts[part * width : (part + 1) * width]:
            starts[part + 1] += count
        own, first = wanted[starts[part] : starts[part + 1]], distinct_starts[part]
        size = number_distinct(own, distinct[first:], 0, firsts, places)
        distinct_starts[part + 1] = first + size
