"""A k-hop neighbour sampler.

What a vertex draws depends only on the seed, the mini-batch, the layer and the vertex. So any
process draws the same neighbours for it, and the parts' samples add up to one device's sample.
"""

from collections.abc import Iterator
from enum import IntEnum
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tightcut.instances.gnn.graph import Graph, integers
from tightcut.instances.gnn.problem import ALL_NEIGHBOURS, Sampling
from tightcut.schedules.gnn.plan import Block
from tightcut.solvers.kernel import Flags, Indices, helper, kernel

# Pre-sampling takes at least so many mini-batches, unless it is told how many epochs.
LEAST_PRESAMPLED = 100

Scratch = NDArray[np.uint32]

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


class Lists(NamedTuple):
    """Several lists in one array, so that a kernel takes all in one call."""

    values: Indices
    starts: Indices  # And the end of the last.

    def apart(self) -> list[Indices]:
        return [self.values[start:end] for start, end in pairwise(self.starts.tolist())]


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
        draws = {f: np.minimum(self.degrees, f).astype(np.min_scalar_type(f)) for f in self.fanouts}
        self._draws = [draws[fanout] for fanout in self.fanouts]
        self.renew_scratch()

    def renew_scratch(self) -> None:
        """A copy that is to sample on another thread needs arrays of its own to work in."""
        self._firsts, self._places = np.empty(len(self.degrees), np.uint32), np.empty(0, np.uint32)
        self._is_drawn = np.zeros(int(self.degrees.max()), dtype=np.bool_)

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

    def blocks(
        self, frontiers: Lists, batch: Batch, hop: int, counts: Indices = _NO_COUNTS
    ) -> tuple[list[Block], Lists]:
        """For each frontier, the layer `hop` steps below the targets; and their mixed frontiers.

        `counts` gains 1 at each slot drawn.
        """
        (vertices, starts), rows = frontiers, self.graph.incoming
        count, edges = len(starts) - 1, int(self._draws[hop].take(vertices).sum())
        mixed = np.empty(min(count * len(self._firsts), len(vertices) + edges) + 1, np.int64)
        offsets, sources = np.empty(len(vertices) + count, np.int64), np.empty(edges, np.int64)
        cuts = np.zeros((3, count + 1), np.int64)
        _sample_blocks(
            *(rows.offsets, rows.neighbours, vertices, starts, batch.keys[hop], self.fanouts[hop]),
            *(mixed, offsets, sources, cuts[0], cuts[1], cuts[2]),
            *(counts, self._is_drawn, *self.scratch(len(vertices) + edges)),
        )
        pairs = pairwise(cuts.T.tolist())
        blocks = [Block(mixed[a:x], offsets[b:y], sources[c:z]) for (a, b, c), (x, y, z) in pairs]
        return blocks, Lists(mixed[: cuts[0, -1]], cuts[0])

    def scratch(self, size: int) -> tuple[Scratch, Scratch]:
        """What `number_distinct` needs for so many vertices. It is kept for the next call."""
        if len(self._places) < size:
            self._places = np.empty(2 * size, np.uint32)
        return self._firsts, self._places

    def sample(self, batch: Batch, counts: Indices = _NO_COUNTS) -> list[Block]:
        """The mini-batch as one device would run it, from the inputs up."""
        blocks, frontier = [], Lists(batch.targets, integers([0, len(batch.targets)]))
        for hop in range(len(self.fanouts)):
            (block,), frontier = self.blocks(frontier, batch, hop, counts)
            blocks.append(block)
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
    fanout: int,
    is_drawn: Flags,
    offsets: Indices,
    slots: Indices,
) -> int:
    """Fill `slots` with places in the adjacency, by Floyd's algorithm for a random subset.

    Each vertex's end goes into `offsets`, and the last is returned.
    """
    offsets[0] = 0
    for i in range(len(frontier)):  # A loop of its own lets the cache misses overlap.
        vertex = frontier[i]
        offsets[i + 1] = offsets[i] + min(row_offsets[vertex + 1] - row_offsets[vertex], fanout)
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
    return int(offsets[len(frontier)])


@helper
def number_distinct(
    vertices: Indices, distinct: Indices, size: int, firsts: Scratch, places: Scratch
) -> int:
    """Append the new `vertices` to the first `size` of `distinct`, and return how many it has then.

    Each of `vertices` becomes its position there. One pass notes where each vertex first occurs,
    and a second reads that. So no cache miss waits for another, and no branch asks what is new.
    `distinct` has a spare entry. Unsigned indices spare the compiled code a test of their sign.
    """
    known = size
    for i in range(len(vertices) - 1, -1, -1):
        firsts[np.uint64(vertices[np.uint64(i)])] = known + i
    for i in range(known):
        firsts[np.uint64(distinct[i])], places[i] = i, i
    for i in range(len(vertices)):
        vertex = vertices[i]
        first = firsts[np.uint64(vertex)]
        distinct[np.uint64(size)], places[np.uint64(known + i)] = vertex, size
        vertices[i] = places[np.uint64(first)]
        size += int(first == known + i)
    return size


@kernel(
    compile_seconds=2,
    steps=lambda sources, counts: 12 * len(sources) * (LEAST_PRESAMPLED if len(counts) else 1),
    indexes_only=True,
)
def _sample_blocks(
    row_offsets: Indices,
    neighbours: NDArray[np.int32],
    frontiers: Indices,
    starts: Indices,
    key: np.uint64,
    fanout: int,
    mixed: Indices,
    offsets: Indices,
    sources: Indices,
    mixed_starts: Indices,
    offset_starts: Indices,
    source_starts: Indices,
    counts: Indices,
    is_drawn: Flags,
    firsts: Scratch,
    places: Scratch,
) -> None:
    """Write the blocks one after another, and where each starts in the three arrays."""
    for block in range(len(starts) - 1):
        frontier = frontiers[starts[block] : starts[block + 1]]
        own_mixed, own_offsets = mixed[mixed_starts[block] :], offsets[offset_starts[block] :]
        drawn = sources[source_starts[block] :]
        drawn = drawn[: _draw(row_offsets, frontier, key, fanout, is_drawn, own_offsets, drawn)]
        for i in range(len(drawn) if len(counts) else 0):
            counts[drawn[i]] += 1
        for i in range(len(drawn)):
            drawn[i] = neighbours[drawn[i]]
        for i in range(len(frontier)):
            own_mixed[i] = frontier[i]
        size = number_distinct(drawn, own_mixed, len(frontier), firsts, places)
        mixed_starts[block + 1] = mixed_starts[block] + size
        offset_starts[block + 1] = offset_starts[block] + len(frontier) + 1
        source_starts[block + 1] = source_starts[block] + len(drawn)
