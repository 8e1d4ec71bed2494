"""The multilevel partitioners. Neither promises balance, which `balancing` enforces afterwards."""

from fractions import Fraction

import numpy as np

from tightcut.instances.gnn.graph import integers
from tightcut.solvers.gnn.partitioning import multilevel
from tightcut.solvers.gnn.partitioning.weighted import WeightedGraph
from tightcut.solvers.kernel import Indices

# Either library may be built on 32-bit integers, and multiplies sums of weights by small factors.
_MAX_SUM = 1 << 29
# With less room METIS can hardly move a vertex. It cuts less if it is balanced afterwards.
_LEAST_SLACK = Fraction(3, 100)


def multilevel_partition(library: str, weighted: WeightedGraph, seed: int) -> Indices:
    """`library` is "metis" or "kahip"."""
    adjacency, problem = weighted.graph.adjacency, weighted.problem
    rows = multilevel.Rows(
        adjacency.offsets,
        integers(adjacency.neighbours),
        _rescaled(weighted.loads),
        _rescaled(weighted.slot_costs),
    )
    slack = min(max(problem.imbalance, _LEAST_SLACK), Fraction(problem.part_count))
    return multilevel.partition(library, rows, problem.part_count, int(1000 * slack), seed)


def _rescaled(weights: Indices) -> Indices:
    """Positive weights in nearly the same proportion, whose sum the libraries can hold."""
    total = int(weights.sum())
    if weights.all() and total <= _MAX_SUM:
        return weights
    return np.maximum(integers(np.rint(weights * min(_MAX_SUM / max(total, 1), 1000))), 1)
