"""Packs a few trees by local search, where peeling has failed and there are many switches.

A broadcast over rails is the usual case: each box must be entered once through each NIC, and
peeling would have to learn that box by box.
"""

import numpy as np

from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.graphs.graph import PackedTree, Packing, indices
from tightcut.solvers.collective.local_search.arrays import Lagrangian
from tightcut.solvers.collective.local_search.rerouting import Rerouter
from tightcut.solvers.collective.local_search.tree_set import TreeSet

_MAX_NODES_IN_ALL = 1_000_000
_FIRST_PRICE = 2  # Of the narrowest arc, so that the first trees spare it.
_PATIENCE = 100  # Long, since what follows a failure is far slower.


def pack_by_rerouting(packing: Packing, clock: Clock) -> list[PackedTree] | None:
    """None if there are too many trees, or they do not come to fit."""
    graph, count, height = packing.graph, sum(packing.supply), len(packing.graph.terminals)
    if count * graph.size > _MAX_NODES_IN_ALL:
        return None
    roots = np.repeat(range(graph.size), packing.supply).tolist()
    capacity = indices([min(amount, count * height) for amount in packing.capacity])
    scarcity = 1 / np.maximum(capacity, 1)
    prices = _FIRST_PRICE * scarcity / scarcity.max()
    trees = TreeSet(graph, roots, [1] * count)
    lagrangian = Lagrangian(np.zeros_like(capacity), capacity, prices, 1.0)

    def may_go_on() -> bool:
        clock.step("packing trees")
        return True

    if not trees.lower(lagrangian, height, np.arange(count), may_go_on):
        return None
    if not Rerouter([trees], lagrangian, height).fit(clock, patience=_PATIENCE):
        return None
    pairs = zip(roots, trees.trees.routes, strict=True)
    return [PackedTree(root, 1, trees.routes_of(routes)) for root, routes in pairs]
