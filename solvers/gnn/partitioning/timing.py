"""Searches for the partition with the least modelled time, which is that of the slowest GPU.

Each stage of a mini-batch lasts as long as its greatest load. A part's load varies from one
mini-batch to the next, and so the expected greatest is a smooth function of the expected loads x.
Near balance it is about

    mean(x) + sum over the K parts of (x - mean(x))^2 / (2 K t),

with t of the order of that variation. The mean is fixed, so the searches lower the sums of squares
of all stages, plus the time of the shuffles: first as a multiple of the cut, and then as rows.
"""

from collections.abc import Callable

import numpy as np

from tightcut.instances.gnn.graph import integers
from tightcut.solvers.clock import Clock
from tightcut.solvers.gnn.partitioning.annealing import Schedule, anneal
from tightcut.solvers.gnn.partitioning.balancing import enforce_balance
from tightcut.solvers.gnn.partitioning.multilevel import clusters_of
from tightcut.solvers.gnn.partitioning.shuffle_refinement import MAX_CHANCES, ShuffleModel
from tightcut.solvers.gnn.partitioning.weighted import (
    Arrays,
    WeightedGraph,
    contracted,
    sums_by_part,
)
from tightcut.solvers.gnn.sampling.expected_time import Workload
from tightcut.solvers.kernel import Floats, Indices

_VARIATION = 0.04  # t, over the mean load.
# Whole clusters move where single vertices would each have to cut their edges. There are this many
# for each part, if each then has some vertices. Annealing them may take this schedule.
_CLUSTERS_PER_PART, _LEAST_CLUSTER, _CLUSTER_SCHEDULE = 128, 4, Schedule(3.0, 1000)
_MOST_EDGES_FOR_REFINING = 2_000_000  # Beyond this, clustering and counting rows take too long.
_MEAN_COST = 64  # Edge costs are whole numbers, on a scale that keeps the small ones apart.
# An exchange without rows costs no latency, which no price for a row can express. The targets' own
# layer has the fewest rows, so the starts take turns to make it dearer by these factors.
_TOP_LAYER_FACTORS = (1, 4, 16, 64)


class TimeSearch:
    def __init__(self, weighted: WeightedGraph, workload: Workload) -> None:
        self._weighted, self._workload, self._count = weighted, workload, workload.part_count
        self._is_small = len(weighted.costs) <= _MOST_EDGES_FOR_REFINING
        totals = workload.stages.sum(axis=0)
        self._spread: Floats = workload.stages / np.sqrt(2 * _VARIATION * totals)
        self._clusters: Indices | None = None

    def start(
        self, begin: Callable[[Arrays], Indices], number: int, schedule: Schedule, seed: int
    ) -> Indices | None:
        """A balanced partition with even stages and cheap shuffles, or None.

        `begin` gives a first partition, of a graph whose vertices and edges weigh their time.
        """
        weighted, count = self._weighted, self._count
        graph, seconds_per_cost = self._graph(_TOP_LAYER_FACTORS[number % len(_TOP_LAYER_FACTORS)])
        timed = graph._replace(loads=self._workload.weights)
        parts, spread = begin(timed), self._spread / np.sqrt(seconds_per_cost)
        wanted = min(_CLUSTERS_PER_PART * count, len(parts) // _LEAST_CLUSTER)
        if schedule.passes and self._is_small and wanted > count:
            if self._clusters is None:
                self._clusters = clusters_of(timed, wanted, seed)
            cells, clusters = np.unique(self._clusters * count + parts, return_inverse=True)
            coarse = contracted(graph, clusters, len(cells))
            passes = min(schedule.passes * len(parts) // len(cells), _CLUSTER_SCHEDULE.passes)
            own = _CLUSTER_SCHEDULE._replace(passes=passes)
            theirs = sums_by_part(spread, clusters, len(cells))
            parts = anneal(coarse, cells % count, count, own, seed, theirs)[clusters]
        return enforce_balance(weighted, anneal(graph, parts, count, schedule, seed, spread), seed)

    def _graph(self, top_factor: float) -> tuple[Arrays, float]:
        """The problem's graph, with each edge's time if cut for its cost; and the unit of that."""
        weighted, workload, rows = self._weighted, self._workload, self._weighted.graph.adjacency
        row_seconds = workload.row_seconds / self._count  # The GPUs send side by side.
        row_seconds[0] *= top_factor
        seconds = workload.cut_seconds(row_seconds)
        unit = (seconds.sum() or workload.stages.sum()) / (_MEAN_COST * len(seconds) + 1)
        costs = (1 + integers(seconds / unit))[rows.edges]
        limit = weighted.problem.limit
        return Arrays(rows.offsets, rows.neighbours, costs, weighted.loads, limit), float(unit)

    def refined(self, parts: Indices, seed: int, clock: Clock) -> Indices:
        """`parts`, annealed with the rows that the busiest GPUs shuffle in place of the cut."""
        workload = self._workload
        if not self._is_small or workload.counts.computed.size * self._count > MAX_CHANCES:
            return parts
        model = ShuffleModel(self._weighted, workload.sampler, workload.counts)
        return model.refined(parts, seed, clock, workload.row_seconds, self._spread)
