"""A compiled k-hop neighbour sampler.

What a vertex draws depends only on the seed, the mini-batch, the layer and the vertex. So any
process draws the same neighbours for it, and the parts' samples add up to one device's sample.
"""

from collections.abc import Iterator
from enum import IntEnum
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tightcut.instances.gnn.graph import Graph, integers
from tightcut.instances.gnn.problem import ALL_NEIGHBOURS, Sampling
from tightcut.schedules.gnn.plan import Block
from tightcut.solvers.kernel import Indices, helper, kernel

_NO_COUNTS = np.empty(0, dtype=np.int64)


class Stream(IntEnum):
    """Independent sequences of mini-batches, so that nothing is judged on those it was made for."""

    PRESAMPLING = 0
    FRESH = 1
    EVALUATION = 2


class Batch(NamedTuple):
    """The target vertices, and a random key for each layer from the targets down."""

    targets: Indices
    keys: NDArray[np.uint64]


class Sampler:
    """Draws at most `fanout` in-neighbours of each vertex, uniformly and without replacement."""

    def __init__(self, graph: Graph, sampling: Sampling, seed: int) -> None:
        self.graph, self.seed, self.batch_size = graph, seed, sampling.batch_size
        everyone = np.arange(len(graph.ids))
        self.train = everyone if sampling.train is None else integers(sampling.train)
        self.degrees = np.diff(graph.incoming.offsets)
        most = int(self.degrees.max())
        self.fanouts = [most if f == ALL_NEIGHBOURS else min(f, most) for f in sampling.fanouts]
        self._places = np.full(len(graph.ids), -1, dtype=np.int32)
        self._is_drawn = np.zeros(most, dtype=np.bool_)

    @property
    def batches_per_epoch(self) -> int:
        return -(-len(self.train) // self.batch_size)

    def epoch(self, stream: Stream, number: int, targets: Indices | None = None) -> Iterator[Batch]:
        """The targets, by default the training set, shuffled and cut into mini-batches."""
        rng = np.random.default_rng([self.seed, stream, number])
        order = rng.permutation(self.train if targets is None else targets)
        for start in range(0, len(order), self.batch_size):
            keys = rng.integers(2**64, size=len(self.fanouts), dtype=np.uint64)
            yield Batch(order[start : start + self.batch_size], keys)

    def batches(self, stream: Stream) -> Iterator[Batch]:
        """Epoch after epoch, without end."""
        return (batch for number in count() for batch in self.epoch(stream, number))

    def block(
        self, frontier: Indices, batch: Batch, hop: int, counts: Indices = _NO_COUNTS
    ) -> Block:
        """The layer `hop` steps below the targets. `counts` gains 1 at each slot drawn."""
        offsets = np.zeros(len(frontier) + 1, dtype=np.int64)
        np.cumsum(np.minimum(self.degrees[frontier], self.fanouts[hop]), out=offsets[1:])
        sources = np.empty(offsets[-1], dtype=np.int64)
        rows = self.graph.incoming
        _draw(rows.offsets, frontier, batch.keys[hop], offsets, self._is_drawn, sources)
        if len(counts):
            _tally(counts, sources)
        mixed = _number(frontier, rows.neighbours, sources, self._places)
        return Block(mixed, offsets, sources)

    def sample(self, batch: Batch, counts: Indices = _NO_COUNTS) -> list[Block]:
        """The mini-batch as one device would run it, from the inputs up."""
        blocks, frontier = [], batch.targets
        for hop in range(len(self.fanouts)):
            blocks.append(self.block(frontier, batch, hop, counts))
            frontier = blocks[-1].mixed
        return blocks[::-1]


@helper
def _scrambled(state: np.uint64) -> np.uint64:
    """The output function of the SplitMix64 generator."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@kernel(compile_seconds=0, steps=lambda: 1)
def _draw(
    row_offsets: Indices,
    frontier: Indices,
    key: np.uint64,
    offsets: Indices,
    is_drawn: NDArray[np.bool_],
    slots: Indices,
) -> None:
    """Fill `slots` with places in the adjacency, by Floyd's algorithm for a random subset."""
    for i, vertex in enumerate(frontier):
        first, start, wanted = row_offsets[vertex], offsets[i], offsets[i + 1] - offsets[i]
        degree = row_offsets[vertex + 1] - first
        if wanted == degree:
            for j in range(degree):
                slots[start + j] = first + j
            continue
        state = _scrambled(key ^ np.uint64(vertex))
        for j in range(wanted):
            last = degree - wanted + j
            state += np.uint64(0x9E3779B97F4A7C15)
            pick = np.int64((_scrambled(state) >> np.uint64(11)) * 2.0**-53 * (last + 1))
            pick = last if is_drawn[pick] else pick
            is_drawn[pick] = True
            slots[start + j] = first + pick
        for j in range(wanted):
            is_drawn[slots[start + j] - first] = False


@kernel(compile_seconds=0, steps=lambda: 1)
def _tally(counts: Indices, slots: Indices) -> None:
    for slot in slots:
        counts[slot] += 1


@kernel(compile_seconds=0, steps=lambda: 1)
def _number(
    frontier: Indices, neighbours: NDArray[np.int32], slots: Indices, places: NDArray[np.int32]
) -> Indices:
    """The frontier and then the new vertices drawn. `slots` become positions among these."""
    mixed = np.empty(min(len(places), len(frontier) + len(slots)), dtype=np.int64)
    for size, vertex in enumerate(frontier):
        mixed[size], places[vertex] = vertex, size
    size = len(frontier)
    for i in range(len(slots)):  # A loop of its own lets the cache misses overlap.
        slots[i] = neighbours[slots[i]]
    for i in range(len(slots)):
        vertex = slots[i]
        if places[vertex] < 0:
            mixed[size], places[vertex] = vertex, size
            size += 1
        slots[i] = places[vertex]
    for vertex in mixed[:size]:
        places[vertex] = -1
    return mixed[:size]
