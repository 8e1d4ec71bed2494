"""The fewest hops between nodes. A hop ends at a terminal; switches on the way are free."""

import numpy as np
from numpy.typing import NDArray

from tightcut.solvers.collective.graphs.graph import Graph, grouped
from tightcut.solvers.kernel import Flags, Indices, kernel

FAR = 30_000  # Stands for unreachable, with room to add to it in 16 bits.

Hops = NDArray[np.int16]


def hops_from(graph: Graph, starts: Indices, is_open: Flags | None = None) -> Hops:
    """A row for each start, with the hops from it to every node over the open arcs, or FAR."""
    return _search(graph, graph.tail, graph.head, starts, is_open)


def hops_to(graph: Graph, ends: Indices, is_open: Flags | None = None) -> Hops:
    """A row for each terminal in `ends`, with the hops to it from every node, or FAR."""
    hops = _search(graph, graph.head, graph.tail, ends, is_open)
    # Going backwards counts the terminal at which a hop starts, and a switch has none.
    return np.where(graph.is_terminal | (hops == FAR), hops, hops + 1).astype(np.int16)


def hops_by_peers(graph: Graph, starts: Indices, peers: Flags | None) -> Hops:
    """As `hops_from`, but a hop may join only `peers`, if they are given."""
    if peers is None:
        return hops_from(graph, starts)
    is_hop = np.zeros_like(peers)
    is_hop[graph.terminals] = (hops_from(graph, graph.terminals) == 1) & graph.is_terminal
    return hops_among(is_hop & peers, starts)


def hops_among(peers: Flags, starts: Indices) -> Hops:
    """As `hops_from`, where a hop may join only those nodes that are `peers`."""
    tail, head = (ends.copy() for ends in np.nonzero(peers))
    return hops_from(Graph(len(peers), tail, head, np.arange(len(peers))), starts)


def _search(
    graph: Graph, tail: Indices, head: Indices, starts: Indices, is_open: Flags | None
) -> Hops:
    if is_open is not None:
        tail, head = tail[is_open], head[is_open]
    first, order = grouped(tail, graph.size)
    hops = np.full((len(starts), graph.size), FAR, dtype=np.int16)
    queues = np.empty((2, graph.size), dtype=np.int64)
    _count_hops(first, head[order], graph.is_terminal, np.array(starts), hops, *queues)
    return hops


@kernel(
    compile_seconds=1, steps=lambda starts, onward: len(starts) * len(onward), indexes_only=True
)
def _count_hops(
    first: Indices,
    onward: Indices,
    is_terminal: Flags,
    starts: Indices,
    hops: Hops,
    terminals: Indices,
    switches: Indices,
) -> None:
    """Breadth first over the terminals. Each empties a stack of the switches behind it."""
    for row in range(len(starts)):
        own = hops[row]
        own[starts[row]], terminals[0] = 0, starts[row]
        reached, scanned, stacked = 1, 0, 0
        while stacked or scanned < reached:
            if stacked:
                stacked -= 1
                node = switches[stacked]
            else:
                node = terminals[scanned]
                scanned += 1
            for slot in range(first[node], first[node + 1]):
                target = onward[slot]
                if own[target] != FAR:
                    continue
                own[target] = own[node] + is_terminal[target]
                if is_terminal[target]:
                    terminals[reached] = target
                    reached += 1
                else:
                    switches[stacked] = target
                    stacked += 1
