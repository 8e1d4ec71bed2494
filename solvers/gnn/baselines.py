"""The partitions that GSplit (Polisetty et al., arXiv 2303.13775) compares, on the same graph."""

import logging
from collections.abc import Iterator
from dataclasses import replace

from tightcut.instances.gnn.graph import packed
from tightcut.instances.gnn.problem import Problem, Weights
from tightcut.solvers.clock import Clock
from tightcut.solvers.gnn.methods import find_partition
from tightcut.solvers.gnn.partitioning.weighted import WeightedGraph
from tightcut.solvers.gnn.sampling.presampling import Counts, Load, weights_of
from tightcut.solvers.gnn.sampling.sampler import Sampler
from tightcut.solvers.gnn.search import MethodName, PartitionOptions, PartitionSearch
from tightcut.solvers.kernel import Indices

_BASELINES = {
    "split, GSplit": (Weights.GSPLIT, MethodName.POLYNOMIAL),
    "split, Node": (Weights.NODE, MethodName.POLYNOMIAL),
    "split, Edge": (Weights.DEGREE, MethodName.POLYNOMIAL),
    "split, Rand": (Weights.UNIT, MethodName.RANDOM),
}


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
