"""One root's trees on a graph without switches, against networkx's flows."""

import random

import networkx as nx
import numpy as np
import pytest

import tightcut
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.graphs.graph import Graph, Packing, indices
from tightcut.solvers.collective.packing.by_local_flows import pack_by_local_flows
from tightcut.solvers.kernel import Kernel, always_compiling

from harness import cases


def tight_packing(seed):
    """As many trees as the least cut allows, on the union of some random arborescences."""
    rng, graph = random.Random(seed), nx.DiGraph()
    size = rng.randint(3, 14)
    for _ in range(rng.randint(1, 6)):
        order = [0, *rng.sample(range(1, size), size - 1)]
        for place in range(1, size):
            arc = order[rng.randrange(max(0, place - 2), place)], order[place]
            graph.add_edge(*arc, capacity=graph.edges.get(arc, {"capacity": 0})["capacity"] + 1)
    count = min(nx.maximum_flow_value(graph, 0, sink) for sink in range(1, size))
    tail, head, capacity = zip(*graph.edges(data="capacity"), strict=True)
    arcs = Graph(size, indices(tail), indices(head), np.arange(size))
    return graph, Packing(arcs, capacity, [count] + [0] * (size - 1))


@pytest.mark.parametrize("seed", cases(range(300), quick=30))
def test_the_trees_use_up_a_graph_that_has_no_arc_to_spare(seed):
    graph, packing = tight_packing(seed)
    trees = pack_by_local_flows(packing, Clock())
    assert len(trees) == packing.supply[0]
    for tree in trees:
        reached = {0}
        for sender, receiver in tree.routes:
            assert sender in reached
            reached.add(receiver)
            graph.edges[sender, receiver]["capacity"] -= 1
        assert reached == set(graph)
    assert {left for _, _, left in graph.edges(data="capacity")} == {0}


@pytest.mark.slow
def test_compiled_and_interpreted_trees_are_the_same(monkeypatch):
    packings = [tight_packing(seed)[1] for seed in range(20)]
    with always_compiling():
        compiled = [pack_by_local_flows(packing, Clock()) for packing in packings]
    monkeypatch.setattr(Kernel, "is_disabled", True)
    assert compiled == [pack_by_local_flows(packing, Clock()) for packing in packings]


@pytest.mark.parametrize("collective", ["broadcast", "reduce"])
def test_a_torus_gets_a_low_tree_for_each_link_of_a_node(collective):
    result = tightcut.solve("torus:5x5x4", collective, root=17, shallow=False)
    assert (result.status, result.algbw, result.trees) == ("optimal", 6 * 50, 6)
    assert result.height <= 2 * (2 + 2 + 2)  # Twice the diameter.
