"""A problem's symmetry, from its graph alone. Names and the order of the nodes play no part."""

import numpy as np

from tightcut.instances.collective.problem import Problem
from tightcut.schedules.collective.symmetry import Symmetry
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.symmetry.automorphisms import STAGE, free_shifts
from tightcut.solvers.collective.symmetry.coloured_graph import ColouredGraph, numbered
from tightcut.solvers.collective.symmetry.twins import fold_twins
from tightcut.solvers.kernel import Indices

_HIGHEST_TIER = 4  # Switches further than this from every rank count as one tier.


def find_symmetry(problem: Problem, clock: Clock) -> Symmetry:
    """Fold the twins, search what is left, and lift every shift back to the whole fabric."""
    clock.step(STAGE)
    graph = ColouredGraph.of(problem)
    folded, folds = fold_twins(graph, _tiers(problem, graph))
    shifts = free_shifts(folded, clock)
    for fold in reversed(folds):
        shifts = [fold.turn(), *map(fold.lifted, shifts)]
    return Symmetry([shift[: len(problem.topology.nodes)].tolist() for shift in shifts])


def _tiers(problem: Problem, graph: ColouredGraph) -> Indices:
    """Switches go by their distance from the ranks and their widest link, which a fault spares."""
    topology = problem.topology
    distance = np.where(graph.is_rank, 0, _HIGHEST_TIER)
    for _ in range(_HIGHEST_TIER):
        np.minimum.at(distance, graph.tail, distance[graph.head] + 1)
    widest = np.zeros(graph.size)
    rates = [link.bandwidth.numerator / link.bandwidth.denominator for link in topology.links]
    np.maximum.at(widest, [link.source for link in topology.links], rates)
    widest[distance != 1] = 0
    if len(problem.operations) > 1:
        widest[len(topology.nodes) :] = [-len(op.members) for op in problem.operations]
    return numbered(zip(distance.tolist(), widest.tolist(), strict=True))
