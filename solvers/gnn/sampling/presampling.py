"""Pre-sampling, and the weights that it and the baselines give to vertices and edges.

Expectation is linear, so the expected load of a part and the expected number of sampled edges
between parts are sums of per-vertex and per-edge expectations, which counts estimate.
"""

from concurrent.futures import ThreadPoolExecutor
from copy import copy
from enum import StrEnum
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tightcut.instances.errors import InputError, option, quoted
from tightcut.instances.gnn.graph import integers
from tightcut.instances.gnn.problem import MAX_TOTAL_WEIGHT, Weights
from tightcut.solvers.clock import Clock
from tightcut.solvers.gnn.sampling.sampler import LEAST_PRESAMPLED, Batch, Sampler, Stream
from tightcut.solvers.kernel import Floats, Indices

# Unless the epochs are given, so many are sampled. A large graph stops sooner, after so many edges.
DEFAULT_EPOCHS, ENOUGH_DRAWS = 10, 300_000_000
SAMPLED_WEIGHTS = (Weights.NODE, Weights.GSPLIT)
_LEAST_EDGES_FOR_THREADS = 1_000_000  # On fewer, a mini-batch is too short to hand over.


class Load(StrEnum):
    """What a vertex's pre-sampled weight counts."""

    EDGES = "edges"
    VERTICES = "vertices"
    TIME = "time"


class Counts(NamedTuple):
    """Over `batches` mini-batches: how often each vertex was computed in each layer from the
    targets down, how often it was an input, and how often each edge was drawn, either way.
    """

    batches: int
    computed: Indices
    loaded: Indices
    drawn: Indices


def presample(sampler: Sampler, clock: Clock, epochs: int | None = None) -> Counts:
    """If the time runs out, the counts so far are returned."""
    graph, per_epoch = sampler.graph, sampler.batches_per_epoch
    planned = per_epoch * (epochs or max(DEFAULT_EPOCHS, -(-LEAST_PRESAMPLED // per_epoch)))
    threads = 2 if len(graph.tails) >= _LEAST_EDGES_FOR_THREADS else 1
    tallies = [_Tally(sampler) for _ in range(threads)]
    waiting, batches, draws = islice(sampler.batches(Stream.PRESAMPLING), planned), 0, 0
    with ThreadPoolExecutor(threads) as pool:
        each = pool.map if threads > 1 else map
        while turn := [*islice(waiting, threads)]:
            batches, draws = batches + len(turn), draws + sum(each(_Tally.add, tallies, turn))
            done = max(batches / planned, 0 if epochs else draws / ENOUGH_DRAWS)
            if done >= 1 or not clock.seconds_left:
                break
            clock.report("pre-sampling", done)
    total, *others = tallies
    for other in others:
        total.computed += other.computed
        total.loaded += other.loaded
        total.by_slot += other.by_slot
    drawn = np.bincount(graph.incoming.edges, total.by_slot, len(graph.tails))
    return Counts(batches, total.computed, total.loaded, integers(drawn))


class _Tally:
    """The counts of one thread. Draws are counted by their slots in the adjacency."""

    def __init__(self, sampler: Sampler) -> None:
        self._sampler, graph = copy(sampler), sampler.graph
        self._sampler.renew_scratch()
        self.computed = np.zeros((len(sampler.fanouts), len(graph.ids)), dtype=np.int64)
        self.loaded = np.zeros(len(graph.ids), dtype=np.int64)
        self.by_slot = np.zeros(len(graph.incoming.edges), dtype=np.int64)

    def add(self, batch: Batch) -> int:
        """Sample and count one mini-batch. Return how many edges it drew."""
        blocks = self._sampler.sample(batch, self.by_slot)
        for hop, block in enumerate(reversed(blocks)):
            self.computed[hop, block.local] += 1
        self.loaded[blocks[0].mixed] += 1
        return sum(len(block.sources) for block in blocks)


def draw_chances(sampler: Sampler, counts: Counts) -> Floats:
    """The chance that a vertex draws a given neighbour: [vertex, layer from the targets down]."""
    per_neighbour = np.divide.outer(sampler.fanouts, np.maximum(sampler.degrees, 1))
    chances: Floats = counts.computed / counts.batches * np.minimum(per_neighbour, 1)
    return np.ascontiguousarray(chances.T)


def weights_of(
    sampler: Sampler, counts: Counts | None, weights: Weights, load: Load
) -> tuple[Indices, Indices]:
    """The weights of the vertices and of the edges. Only the sampled kinds need `counts`."""
    graph, ones = sampler.graph, np.ones_like(sampler.graph.tails)
    if weights is Weights.GIVEN:
        if graph.vertex_weights is None and graph.edge_weights is None:
            raise InputError(f"the graph has no weights of its own; change {option('weights')}")
        return (
            _whole(graph.vertex_weights, len(graph.ids), "vertex"),
            _whole(graph.edge_weights, len(graph.tails), "edge"),
        )
    if weights not in SAMPLED_WEIGHTS:
        degrees = np.diff(graph.adjacency.offsets)
        return degrees if weights is Weights.DEGREE else np.ones_like(degrees), ones
    assert counts is not None
    work = counts.computed
    if load is Load.EDGES:
        work = work * np.minimum.outer(sampler.fanouts, sampler.degrees)
    return work.sum(axis=0), counts.drawn if weights is Weights.GSPLIT else ones


def _whole(given: NDArray[np.float64] | None, count: int, what: str) -> Indices:
    if given is None:
        return np.ones(count, dtype=np.int64)
    if len(faulty := given[~((given >= 0) & (given == np.floor(given)))]):
        raise InputError(
            f"the {what} weight {quoted(faulty[0])} is not a whole number from 0 up; "
            "scale the weights"
        )
    if given.sum() > MAX_TOTAL_WEIGHT:
        raise InputError(f"the {what} weights add up to more than {MAX_TOTAL_WEIGHT:,}")
    return integers(given)
