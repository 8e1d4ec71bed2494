"""ForestColl's polynomial tree packing (Zhao et al., NSDI 2026).

Switches are split off, trees are grown in batches on the terminals that remain, and each arc is
mapped back to the physical routes that it stands for.

A batch is m equal partial trees on a node set R. By Edmonds' theorem the batches can all be
finished if each node set can be entered by those that have no node in it. An arc (x, y) leaving
R may join as many trees of the batch as keep that true, which one maximum flow from x to y tells.
"""

from dataclasses import dataclass

import numpy as np

from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.graphs.graph import Graph, PackedTree, Packing, grouped, indices
from tightcut.solvers.collective.graphs.min_cut import MinCuts
from tightcut.solvers.collective.packing.edge_splitting import remove_switches
from tightcut.solvers.kernel import Amounts, amounts


@dataclass
class _Batch:
    copies: int
    nodes: list[int]  # In the order of their joining, the root first.
    arcs: list[int]


def pack_by_forestcoll(packing: Packing, clock: Clock) -> list[PackedTree]:
    direct, routed = remove_switches(packing, clock)
    ends = list(zip(direct.graph.tail.tolist(), direct.graph.head.tolist(), strict=True))
    return [
        PackedTree(batch.nodes[0], copies, routes)
        for batch in _grow_batches(direct, clock)
        for copies, routes in routed.draw([ends[arc] for arc in batch.arcs], batch.copies)
    ]


def _grow_batches(packing: Packing, clock: Clock) -> list[_Batch]:
    graph, total = packing.graph, sum(packing.supply)
    capacity = amounts(packing.capacity, sum(packing.capacity) + 2 * total)
    first_out, arcs_out = grouped(graph.tail, graph.size)
    waiting = [_Batch(copies, [root], []) for root, copies in enumerate(packing.supply) if copies]
    finished: list[_Batch] = []
    done = 0
    while waiting:
        batch = waiting.pop()
        auxiliary, reached = _AuxiliaryNetwork(graph, waiting, capacity), set(batch.nodes)
        # An arc that is refused enters a tight cut, which stays tight: one pass is enough.
        for sender in batch.nodes:
            clock.step("growing trees", done / total)
            for arc in arcs_out[first_out[sender] : first_out[sender + 1]].tolist():
                receiver = int(graph.head[arc])
                if receiver in reached or not capacity[arc]:
                    continue
                copies = auxiliary.spare(sender, receiver, min(batch.copies, int(capacity[arc])))
                if not copies:
                    continue
                if copies < batch.copies:
                    waiting.append(_Batch(batch.copies - copies, [*batch.nodes], [*batch.arcs]))
                    batch.copies, auxiliary = copies, _AuxiliaryNetwork(graph, waiting, capacity)
                capacity[arc] -= copies
                batch.arcs.append(arc)
                batch.nodes.append(receiver)
                reached.add(receiver)
        finished.append(batch)
        done += batch.copies
    return finished


class _AuxiliaryNetwork:
    """The network in which each waiting batch is a source with arcs to the nodes that it has."""

    def __init__(self, graph: Graph, waiting: list[_Batch], capacity: Amounts) -> None:
        started = [batch for batch in waiting if batch.arcs]
        feeds = [
            (graph.size + i, node, b.copies) for i, b in enumerate(started) for node in b.nodes
        ]
        tail = np.concatenate([graph.tail, indices([feed[0] for feed in feeds])])
        head = np.concatenate([graph.head, indices([feed[1] for feed in feeds])])
        self._min_cuts = MinCuts(Graph(graph.size + len(started), tail, head, graph.terminals))
        self._capacity = capacity
        self._feeds = np.array([feed[2] for feed in feeds], dtype=capacity.dtype)
        self._supply = np.array([0] * graph.size + [b.copies for b in started], capacity.dtype)
        for batch in waiting:
            if not batch.arcs:
                self._supply[batch.nodes[0]] += batch.copies
        self._waiting_copies = sum(batch.copies for batch in waiting)

    def spare(self, sender: int, receiver: int, most: int) -> int:
        """The flow from `sender` that `receiver` can draw beyond the waiting batches' needs."""
        need, supply = self._waiting_copies + most, self._supply.copy()
        supply[sender] = need
        capacity = np.concatenate([self._capacity, self._feeds])
        short = self._min_cuts.cuts_below(capacity, supply, need, indices([receiver]))
        return short[0].inflow - self._waiting_copies if short else most
