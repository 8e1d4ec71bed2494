"""Searches for the partition with the least modelled time, which is that of the slowest GPU.

Each stage of a mini-batch lasts as long as its greatest load. A part's load varies from one
mini-batch to the next, and so the expected greatest is a smooth function of the expected loads x.
Near balance it is about

    mean(x) + sum over the K parts of (x - mean(x))^2 / (2 K t),

with t of the order of that variation. The mean is fixed, so the searches lower the sums of squares
of all stages, plus the time of the shuffles: first as a multiple of the cut, and then as rows.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from tightcut.instances.gnn.graph import integers
from tightcut.solvers.clock import Clock
from tightcut.solvers.gnn.partitioning.annealing import Schedule
from tightcut.solvers.gnn.partitioning.balancing import enforce_balance
from tightcut.solvers.gnn.partitioning.cycles import MOST_EDGES_FOR_CYCLES, cycle
from tightcut.solvers.gnn.partitioning.shuffle_refinement import MAX_CHANCES, ShuffleModel
from tightcut.solvers.gnn.partitioning.weighted import (
    Arrays,
    WeightedGraph,
    contracted,
    sums_by_part,
)
from tightcut.solvers.gnn.sampling.expected_time import Workload
from tightcut.solvers.kernel import Floats, Indices

_VARIATION = 0.03  # t, over the mean load.
_MEAN_COST = 64  # Edge costs are whole numbers, on a scale that keeps the small ones apart.
# An exchange without rows costs no latency, which no price for a row can express. The targets' own
# layer has the fewest rows, so the starts take turns to make it dearer by these factors.
_TOP_LAYER_FACTORS = (1, 4, 16, 64)


class TimeSearch:
    def __init__(self, weighted: WeightedGraph, workload: Workload) -> None:
        self._weighted, self._workload, self._count = weighted, workload, workload.part_count
        totals = workload.stages.sum(axis=0)
        self._spread: Floats = workload.stages / np.sqrt(2 * _VARIATION * totals)

    def start(
        self,
        begin: Callable[[Arrays], Indices],
        number: int,
        schedule: Schedule,
        seed: int,
        clock: Clock,
    ) -> Indices | None:
        """A balanced partition with even stages and cheap shuffles, or None.

        `begin` gives a first partition, of a graph whose vertices and edges weigh their time.
        """
        graph, spread = self._graph(number)
        parts = begin(graph._replace(loads=self._workload.weights))
        parts = cycle(graph, parts, self._count, schedule, seed, clock, spread)
        return enforce_balance(self._weighted, parts, seed)

    def with_targets_enclosed(
        self, parts: Indices, schedule: Schedule, seed: int, clock: Clock
    ) -> Indices | None:
        """A partition near `parts` in which each target has all its neighbours at home, or None.

        The targets' layer then needs no exchange. That can be had if the training set is sparse.
        """
        weighted, clusters = self._weighted, self._enclosures
        if clusters is None:
            return None
        count = int(clusters.max()) + 1
        (graph, spread), heaviest = self._graph(0), np.argsort(weighted.loads)
        coarse, spread = contracted(graph, clusters, count), sums_by_part(spread, clusters, count)
        start = np.empty(count, np.int64)
        start[clusters[heaviest]] = parts[heaviest]  # Each follows its heaviest vertex.
        found = cycle(coarse, start, self._count, schedule, seed, clock, spread)[clusters]
        return found if weighted.is_balanced(found) else None

    @cached_property
    def _enclosures(self) -> Indices | None:
        """The components of the edges that end in targets, if each fits in a part."""
        weighted, sampler = self._weighted, self._workload.sampler
        rows, size = weighted.graph.incoming, len(weighted.loads)
        is_drawable = np.repeat(np.isin(np.arange(size), sampler.train), sampler.degrees)
        entries = is_drawable.astype(np.float64), rows.neighbours.copy(), rows.offsets.copy()
        stars = csr_array(entries, (size, size))
        stars.eliminate_zeros()
        clusters = integers(connected_components(stars, directed=False)[1])
        fits = np.bincount(clusters, weighted.loads).max() <= weighted.problem.limit
        return clusters if fits else None

    def _graph(self, start: int) -> tuple[Arrays, Floats]:
        """The problem's graph, in which an edge costs its time if cut; and the stages to match."""
        weighted, workload, rows = self._weighted, self._workload, self._weighted.graph.adjacency
        row_seconds = workload.row_seconds / self._count  # The GPUs send side by side.
        row_seconds[0] *= _TOP_LAYER_FACTORS[start % len(_TOP_LAYER_FACTORS)]
        seconds = workload.cut_seconds(row_seconds)
        unit = (seconds.sum() or workload.stages.sum()) / (_MEAN_COST * len(seconds) + 1)
        costs = (1 + integers(seconds / unit))[rows.edges]
        graph = Arrays(rows.offsets, rows.neighbours, costs, weighted.loads, weighted.problem.limit)
        return graph, self._spread / np.sqrt(unit)

    def refined(self, parts: Indices, seed: int, clock: Clock) -> Indices:
        """`parts`, annealed with the rows that the busiest GPUs shuffle in place of the cut."""
        workload, is_large = self._workload, len(self._weighted.costs) > MOST_EDGES_FOR_CYCLES
        chances = workload.counts.computed.size * self._count
        if is_large or chances > MAX_CHANCES or not clock.seconds_left:
            return parts
        model = ShuffleModel(self._weighted, workload.sampler, workload.counts)
        return model.refined(parts, seed, clock, workload.row_seconds, self._spread)
