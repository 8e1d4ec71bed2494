"""Packs a few trees by negotiation, where peeling has failed and there are many switches.

A broadcast over rails is the usual case: each box must be entered once through each NIC, and
peeling would have to learn that box by box.
"""

import numpy as np

from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.graphs.graph import PackedTree, Packing, indices
from tightcut.solvers.collective.local_search.ruin_and_recreate import Charges
from tightcut.solvers.collective.local_search.tree_set import Grove, update_prices

_MAX_NODES_IN_ALL = 1_000_000
_MOST_ROUNDS = 2_000
_FIRST_PRICE = 2


def pack_by_negotiation(packing: Packing, clock: Clock) -> list[PackedTree] | None:
    """None if there are too many trees, or they do not come to fit."""
    graph, count = packing.graph, sum(packing.supply)
    if count * graph.size > _MAX_NODES_IN_ALL:
        return None
    roots = np.repeat(range(graph.size), packing.supply).tolist()
    grove = Grove(graph, roots, [1] * count)
    height, random = len(graph.terminals), np.random.default_rng(0)
    capacity = indices([min(amount, count * height) for amount in packing.capacity])
    scarcity = 1 / np.maximum(capacity, 1)
    load, price = np.zeros_like(capacity), _FIRST_PRICE * scarcity / scarcity.max()
    charges = Charges(load, capacity, price, 1.0)
    if not grove.lower(charges, height, np.arange(count)):
        return None
    for _ in range(_MOST_ROUNDS):
        if (load <= capacity).all():
            pairs = zip(roots, grove.trees.routes, strict=True)
            return [PackedTree(root, 1, grove.routes_of(routes)) for root, routes in pairs]
        clock.step("packing trees")
        update_prices(charges)
        grove.improve(charges, height, random.permutation(count))
    return None
