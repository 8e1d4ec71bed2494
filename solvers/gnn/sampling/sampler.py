"""A k-hop neighbour sampler.

What a vertex draws depends only on the seed, the mini-batch, the layer and the vertex. So any
process draws the same neighbours for it, and the parts' samples add up to one device's sample.
"""

from collections.abc import Iterator
from enum import IntEnum
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tightcut.instances.gnn.graph import Adjacency, Graph, integers
from tightcut.instances.gnn.problem import ALL_NEIGHBOURS, Sampling
from tightcut.schedules.gnn.plan import Block
from tightcut.solvers.kernel import Flags, Indices, helper, kernel

# Pre-sampling takes at least so many mini-batches, unless it is told how many epochs.
LEAST_PRESAMPLED = 100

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
    """Draws at most `fanout` in-neighbours of each vertex, uniformly and without replacement.

    >>> star = Graph(range(5), tails=integers([0, 0, 0, 0]), heads=integers([1, 2, 3, 4]))
    >>> sampler = Sampler(star, Sampling(fanouts=(2,), batch_size=1, train=[0]), seed=0)
    >>> (block,) = sampler.sample(next(sampler.batches(Stream.FRESH)))
    >>> block.local.tolist(), len(block.sources)
    ([0], 2)
    """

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
        mixed = np.empty(min(len(self._places), len(frontier) + len(sources)), dtype=np.int64)
        rows, scratch = self.graph.incoming, (self._is_drawn, self._places)
        size = _sample_block(
            rows, frontier, batch.keys[hop], Block(mixed, offsets, sources), counts, *scratch
        )
        return Block(mixed[:size], offsets, sources)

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


@helper
def _draw(
    row_offsets: Indices,
    frontier: Indices,
    key: np.uint64,
    offsets: Indices,
    is_drawn: Flags,
    slots: Indices,
) -> None:
    """Fill `slots` with places in the adjacency, by Floyd's algorithm for a random subset."""
    for i in range(len(frontier)):
        vertex = frontier[i]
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
            pick = int((_scrambled(state) >> np.uint64(11)) * 2.0**-53 * (last + 1))
            pick = last if is_drawn[pick] else pick
            is_drawn[pick] = True
            slots[start + j] = first + pick
        for j in range(wanted):
            is_drawn[slots[start + j] - first] = False


@helper
def number_distinct(
    vertices: Indices, distinct: Indices, size: int, places: NDArray[np.int32]
) -> int:
    """Append the new `vertices` to the first `size` of `distinct`, and return how many it has then.

    Each of `vertices` becomes its position there. `places` is -1 throughout, before and after.
    """
    for i in range(size):
        places[distinct[i]] = i
    for i in range(len(vertices)):
        vertex = vertices[i]
        if places[vertex] < 0:
            distinct[size], places[vertex] = vertex, size
            size += 1
        vertices[i] = places[vertex]
    for i in range(size):
        places[distinct[i]] = -1
    return size


@kernel(
    compile_seconds=2,
    steps=lambda block, counts: 12 * len(block.sources) * (LEAST_PRESAMPLED if len(counts) else 1),
    indexes_only=True,
)
def _sample_block(
    rows: Adjacency,
    frontier: Indices,
    key: np.uint64,
    block: Block,
    counts: Indices,
    is_drawn: Flags,
    places: NDArray[np.int32],
) -> int:
    """Fill in the block's `sources` and `mixed`, and return the size of the mixed frontier."""
    mixed, sources = block.mixed, block.sources
    _draw(rows.offsets, frontier, key, block.offsets, is_drawn, sources)
    for i in range(len(sources) if len(counts) else 0):
        counts[sources[i]] += 1
    for i in range(len(sources)):  # A loop of its own lets the cache misses overlap.
        sources[i] = rows.neighbours[sources[i]]
    for i in range(len(frontier)):
        mixed[i] = frontier[i]
    return number_distinct(sources, mixed, len(frontier), places)
