"""GSplit's baselines (arXiv 2303.13775) and rival designs, costed on the same mini-batches."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tightcut.instances.gnn.graph import packed
from tightcut.instances.gnn.problem import Problem, Weights
from tightcut.solvers.clock import Clock
from tightcut.solvers.gnn.methods import find_partition
from tightcut.solvers.gnn.partitioning.weighted import WeightedGraph
from tightcut.solvers.gnn.sampling import cost_model
from tightcut.solvers.gnn.sampling.cost_model import Machine
from tightcut.solvers.gnn.sampling.presampling import Counts, Load, weights_of
from tightcut.solvers.gnn.sampling.sampler import Batch, Sampler
from tightcut.solvers.gnn.sampling.splitting import Splitter, choose_caches
from tightcut.solvers.gnn.search import MethodName, PartitionOptions, PartitionSearch
from tightcut.solvers.kernel import Indices

_BASELINES = {
    "split, GSplit": (Weights.GSPLIT, MethodName.POLYNOMIAL),
    "split, Node": (Weights.NODE, MethodName.POLYNOMIAL),
    "split, Edge": (Weights.DEGREE, MethodName.POLYNOMIAL),
    "split, Rand": (Weights.UNIT, MethodName.RANDOM),
}
_RIVALS = {
    "data parallel (DGL style)": cost_model.data_parallel,
    "distributed cache (Quiver style)": cost_model.distributed_cache,
    "push-pull (P3 style)": cost_model.push_pull,
}


class Row(NamedTuple):
    """Means over the mini-batches. `cross_share` is the part of the edges that is cut."""

    name: str
    rows_loaded: float
    host_rows: float
    edges: float
    bytes_shuffled: float
    imbalance: float
    modelled_seconds: float
    cross_share: float | None = None


def baseline_partitions(
    problem: Problem, sampler: Sampler, counts: Counts, clock: Clock
) -> Iterator[tuple[str, Indices]]:
    for name, (weights, method) in _BASELINES.items():
        loads, costs = map(packed, weights_of(sampler, counts, weights, Load.EDGES))
        own = replace(problem, vertex_weights=loads, edge_weights=costs)
        options = PartitionOptions(method, seed=sampler.seed)
        find_partition(search := PartitionSearch(WeightedGraph(own, sampler.graph), clock, options))
        if search.best is None:
            log = logging.getLogger("tightcut")
            log.info("leaving out '%s', whose weights could not be balanced", name)
        else:
            yield name, search.best


@dataclass(frozen=True)
class Trial:
    """Mini-batches to compare on. `uses` says how often pre-sampling loaded each vertex."""

    sampler: Sampler
    batches: Sequence[Batch]
    gpus: int
    uses: Indices
    cache_rows: int
    machine: Machine

    def rows(self, partitions: Mapping[str, Indices], clock: Clock) -> tuple[Row, ...]:
        rows: list[Row] = []
        for name, parts in partitions.items():
            clock.step("splitting mini-batches", len(rows) / (len(partitions) + 1))
            rows.append(self._split_row(name, parts))
        clock.step("sampling for the other designs", len(rows) / (len(partitions) + 1))
        return (*rows, *self._rival_rows())

    def _split_row(self, name: str, parts: Indices) -> Row:
        caches = choose_caches(parts, self.gpus, self.uses, self.cache_rows)
        splitter, costs, crossing = Splitter(self.sampler, parts, caches), [], 0
        for plans in map(splitter.plans, self.batches):
            costs.append(cost_model.split_parallel(self.machine, plans))
            for part, plan in enumerate(plans):
                for _, block in plan.layers:
                    crossing += int(np.sum((parts[block.mixed] != part)[block.sources]))
        row = Row(name, *np.mean(costs, axis=0).tolist())
        return row._replace(cross_share=crossing / max(sum(cost.edges for cost in costs), 1))

    def _rival_rows(self) -> list[Row]:
        """Each vertex draws the same neighbours as in the split, so chance favours no design."""
        ranking = np.argsort(np.argsort(-self.uses, kind="stable"))
        costs = []
        for targets, keys in self.batches:
            samples = [
                self.sampler.sample(Batch(t, keys)) for t in np.array_split(targets, self.gpus)
            ]
            costs.append(
                [f(self.machine, samples, ranking, self.cache_rows) for f in _RIVALS.values()]
            )
        means = np.mean(costs, axis=0).tolist()
        return [Row(name, *mean) for name, mean in zip(_RIVALS, means, strict=True)]
