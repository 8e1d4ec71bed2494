"""Packs a few trees on a large graph without switches, by Lovász's method with local tests.

Let S[i] be the nodes that tree i has reached. The trees can be completed if and only if every node
set is entered by as many free arcs as there are trees that have not reached it (Edmonds). Giving a
tree an arc into z can break that only for sets that hold z, so one flow into z tests the arc. A set
never regains slack, so an arc that fails is barred to that tree for good.

Nodes get all their trees in turn, outwards from the root. The trees therefore advance side by side,
and every search ends within a few arcs.
"""

from typing import NamedTuple

import numpy as np

from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.graphs.graph import Graph, PackedTree, Packing, grouped, indices
from tightcut.solvers.kernel import Indices, helper, kernel

MAX_TREES = 62  # A set of trees is the bits of one integer.
_NODES_BETWEEN_LOOKS = 1024  # At the clock.
_NONE = -1


class _Network(NamedTuple):
    """The arcs into node v are arcs_in[first_in[v] : first_in[v + 1]], and likewise out of it."""

    tail: Indices
    head: Indices
    first_in: Indices
    arcs_in: Indices
    first_out: Indices
    arcs_out: Indices


class _Forest(NamedTuple):
    free: Indices  # By arc: its capacity that no tree has taken.
    barred: Indices  # By arc: a set of trees.
    reached_by: Indices  # By node: a set of trees.
    entering: Indices  # By tree and node: the arc.
    depth: Indices  # By tree and node.


class _Search(NamedTuple):
    """A search runs backwards from a node. Tree i stands in it as the node `size + i`."""

    queue: Indices
    seen_in: Indices  # By node: the last search that reached it,
    onward: Indices  # the node from which it did,
    arc: Indices  # and by which arc, if any.
    flow: Indices  # By arc. It counts only if `flow_in` is the present test.
    flow_in: Indices
    outlet: Indices  # By tree: the node at which its unit of flow starts.
    counts: Indices  # Of the searches, and of the tests.


def applies_to(packing: Packing) -> bool:
    graph = packing.graph
    has_one_root = sum(map(bool, packing.supply)) == 1
    return has_one_root and sum(packing.supply) <= MAX_TREES and len(graph.terminals) == graph.size


def pack_by_local_flows(packing: Packing, clock: Clock) -> list[PackedTree]:
    """
    >>> ring = Graph(3, indices([0, 1, 2, 1, 2, 0]), indices([1, 2, 0, 0, 1, 2]), np.arange(3))
    >>> [tree.routes for tree in pack_by_local_flows(Packing(ring, [1] * 6, [2, 0, 0]), Clock())]
    [[(0, 1), (1, 2)], [(0, 2), (2, 1)]]
    """
    graph, count = packing.graph, sum(packing.supply)
    root, size, arcs = packing.supply.index(count), graph.size, len(graph.tail)
    by_head, by_tail = grouped(graph.head, size), grouped(graph.tail, size)
    network = _Network(graph.tail, graph.head, *by_head, *by_tail)
    forest = _Forest(
        indices([min(amount, count) for amount in packing.capacity]),
        *(np.zeros(shape, np.int64) for shape in (arcs, size, (count, size), (count, size))),
    )
    forest.reached_by[root] = (1 << count) - 1
    lengths = (*[size + count] * 4, arcs, arcs, count, 2)
    search = _Search(*(np.zeros(length, np.int64) for length in lengths))
    order = _outwards(graph, root)
    for start in range(0, size, _NODES_BETWEEN_LOOKS):
        clock.step("packing trees", start / size)
        is_packed = _complete(network, forest, search, order[start : start + _NODES_BETWEEN_LOOKS])
        assert is_packed, "the packing meets Edmonds' condition"
    trees = []
    for entering, depth in zip(forest.entering, forest.depth, strict=True):
        used = entering[np.argsort(depth, kind="stable")[1:]]
        ends = (graph.node_objects[end[used]] for end in (graph.tail, graph.head))
        trees.append(PackedTree(root, 1, list(zip(*ends, strict=True))))
    return trees


def _outwards(graph: Graph, root: int) -> Indices:
    """The nodes, in the order of a breadth-first search."""
    first, arcs = grouped(graph.tail, graph.size)
    starts, heads = first.tolist(), graph.head[arcs].tolist()
    order, seen = [root], {root}
    for node in order:
        new = [head for head in heads[starts[node] : starts[node + 1]] if head not in seen]
        order += new
        seen.update(new)
    return indices(order)


@kernel(compile_seconds=1.5, steps=lambda network: 500 * len(network.tail), indexes_only=True)
def _complete(network: _Network, forest: _Forest, search: _Search, nodes: Indices) -> bool:
    """Bring every tree to each of these nodes. Return whether that can be done."""
    trees = len(forest.depth)
    for node in nodes:
        tree = 0
        while forest.reached_by[node] != (1 << trees) - 1:
            if not forest.reached_by[node] >> tree & 1:
                arc = _first_arc_towards(network, forest, search, tree, node)
                if arc == _NONE:
                    return False
                _try_arc(network, forest, search, tree, arc)
            tree = (tree + 1) % trees
    return True


@helper
def _first_arc_towards(
    network: _Network, forest: _Forest, search: _Search, tree: int, node: int
) -> int:
    """The first arc of a shortest path from the tree to a node, and of those the highest up."""
    search.counts[0] += 1
    search.queue[0], search.seen_in[node] = node, search.counts[0]
    scanned, reached, best, depth = 0, 1, _NONE, forest.depth[tree]
    while best == _NONE and scanned < reached:
        for position in range(scanned, scanned := reached):
            near = search.queue[position]
            for slot in range(network.first_in[near], network.first_in[near + 1]):
                arc = network.arcs_in[slot]
                far = network.tail[arc]
                if not forest.free[arc] or forest.barred[arc] >> tree & 1:
                    continue
                if not forest.reached_by[far] >> tree & 1:
                    reached = _reach(search, far, near, arc, reached)
                elif best == _NONE or depth[far] < depth[network.tail[best]]:
                    best = arc
    return best


@helper
def _try_arc(network: _Network, forest: _Forest, search: _Search, tree: int, arc: int) -> None:
    """Give the tree the arc if the other trees can then still reach its head, or else bar it."""
    node, trees = network.head[arc], len(forest.depth)
    forest.free[arc] -= 1
    absent = ((1 << trees) - 1) & ~forest.reached_by[node] & ~(1 << tree)
    search.counts[1] += 1
    unsent = absent
    while unsent:
        sender = _augment(network, forest, search, node, absent, unsent)
        if sender == _NONE:
            forest.free[arc] += 1
            forest.barred[arc] |= 1 << tree
            return
        unsent &= ~(1 << sender)
    forest.reached_by[node] |= 1 << tree
    forest.entering[tree][node] = arc
    forest.depth[tree][node] = forest.depth[tree][network.tail[arc]] + 1


@helper
def _augment(
    network: _Network, forest: _Forest, search: _Search, sink: int, absent: int, unsent: int
) -> int:
    """Send `sink` a unit from one of the `unsent` trees, and return which.

    The other `absent` trees have sent theirs, and may now have to send it from elsewhere.
    """
    size, test = len(forest.reached_by), search.counts[1]
    search.counts[0] += 1
    search.queue[0], search.seen_in[sink] = sink, search.counts[0]
    scanned, reached = 0, 1
    while scanned < reached:
        near = search.queue[scanned]
        scanned += 1
        if near >= size:
            reached = _reach(search, search.outlet[near - size], near, _NONE, reached)
            continue
        for tree in range(len(forest.depth) if forest.reached_by[near] & absent else 0):
            if (forest.reached_by[near] & absent) >> tree & 1:
                reached = _reach(search, size + tree, near, _NONE, reached)
                if unsent >> tree & 1:
                    _push(network, search, size, size + tree, sink)
                    return tree
        for slot in range(network.first_in[near], network.first_in[near + 1]):
            arc = network.arcs_in[slot]
            if search.flow[arc] * (search.flow_in[arc] == test) < forest.free[arc]:
                reached = _reach(search, network.tail[arc], near, arc, reached)
        for slot in range(network.first_out[near], network.first_out[near + 1]):
            arc = network.arcs_out[slot]
            if search.flow_in[arc] == test and search.flow[arc]:
                reached = _reach(search, network.head[arc], near, arc, reached)
    return _NONE


@helper
def _reach(search: _Search, node: int, onward: int, arc: int, reached: int) -> int:
    """Queue a node unless it has been seen. Return the length of the queue."""
    if search.seen_in[node] == search.counts[0]:
        return reached
    search.seen_in[node], search.queue[reached] = search.counts[0], node
    search.onward[node], search.arc[node] = onward, arc
    return reached + 1


@helper
def _push(network: _Network, search: _Search, size: int, node: int, sink: int) -> None:
    """One unit of flow, along the search's path from `node` to `sink`."""
    while node != sink:
        arc = search.arc[node]
        if node >= size:
            search.outlet[node - size] = search.onward[node]
        elif arc != _NONE:
            if search.flow_in[arc] != search.counts[1]:
                search.flow[arc], search.flow_in[arc] = 0, search.counts[1]
            search.flow[arc] += 1 if network.tail[arc] == node else -1
        node = search.onward[node]
