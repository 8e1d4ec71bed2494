"""Each graph algorithm alone, against networkx or brute force."""

import random
from fractions import Fraction
from itertools import permutations

import networkx as nx
import numpy as np
import pytest

from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.graphs.arborescences import Arborescences
from tightcut.solvers.collective.graphs.graph import Graph, Packing, indices
from tightcut.solvers.collective.graphs.hop_distance import FAR, hops_from, hops_to
from tightcut.solvers.collective.graphs.limiting_cut import (
    RateProblem,
    least_cut,
    least_cut_by_bisection,
)
from tightcut.solvers.collective.graphs.min_cut import MinCuts
from tightcut.solvers.collective.packing.by_rerouting import pack_by_rerouting
from tightcut.solvers.collective.packing.forestcoll import pack_by_forestcoll
from tightcut.solvers.collective.packing.peeling import pack_by_peeling
from tightcut.solvers.kernel import amounts

from oracles import subsets

SEEDS = range(12)


def network(seed, scale=1):
    """A random digraph, its arcs' capacities, and a supply at each node."""
    rng = random.Random(seed)
    size = rng.randint(3, 8)
    arcs = [arc for arc in permutations(range(size), 2) if rng.random() < 0.5] or [(0, 1)]
    terminals = rng.sample(range(size), rng.randint(2, size))
    graph = Graph(size, *map(indices, zip(*arcs, strict=True)), indices(terminals))
    capacity = [rng.randint(1, 9) * scale + rng.randint(0, 1) for _ in arcs]
    supply = [rng.randint(1, 6) * scale * (node in terminals) for node in range(size)]
    return graph, dict(zip(arcs, capacity, strict=True)), supply


def inflow(capacity, supply, inside):
    entering = sum(c for (a, b), c in capacity.items() if a not in inside and b in inside)
    return entering + sum(supply[node] for node in inside)


def maximum_flow(capacity, supply, sink):
    graph = nx.DiGraph((a, b, {"capacity": c}) for (a, b), c in capacity.items())
    graph.add_edges_from(("source", v, {"capacity": s}) for v, s in enumerate(supply))
    return nx.maximum_flow_value(graph, "source", sink)


@pytest.mark.parametrize("scale", [1, 10**30])
@pytest.mark.parametrize("seed", SEEDS)
def test_the_first_cut_is_a_minimum_one(seed, scale):
    graph, capacity, supply = network(seed, scale)
    least = min(maximum_flow(capacity, supply, sink) for sink in graph.terminals.tolist())
    cuts = MinCuts(graph).violated_cuts([*capacity.values()], supply)
    assert (cuts[0].inflow if cuts else sum(supply)) == least
    for nodes, amount in cuts:
        assert inflow(capacity, supply, {*nodes.tolist()}) == amount < sum(supply)
        assert graph.is_terminal[nodes].any()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_flow_is_feasible_and_meets_its_cut(seed):
    graph, capacity, supply = network(seed)
    sink, need = int(graph.terminals[0]), sum(supply)
    arrays = amounts([*capacity.values()], need), amounts(supply, need)
    flow, cut = MinCuts(graph).flow(*arrays, need, sink)
    sent = np.bincount(graph.tail, flow, graph.size) - np.bincount(graph.head, flow, graph.size)
    assert all(flow <= arrays[0])
    assert all(0 <= sent[node] <= supply[node] for node in range(graph.size) if node != sink)
    value = supply[sink] - sent[sink]
    assert value == maximum_flow(capacity, supply, sink)
    assert value == (need if cut is None else inflow(capacity, supply, {*cut.tolist()}))


@pytest.mark.parametrize("find", [least_cut, least_cut_by_bisection])
@pytest.mark.parametrize("seed", SEEDS)
def test_the_least_ratio_over_all_cuts(seed, find):
    graph, capacity, weight = network(seed)
    ratios = [
        Fraction(inflow(capacity, [0] * graph.size, inside), outside)
        for inside in subsets(range(graph.size))
        if inside & {*graph.terminals.tolist()}
        if (outside := sum(w for node, w in enumerate(weight) if node not in inside))
    ]
    rates = RateProblem(graph, [*map(Fraction, capacity.values())], weight)
    assert find(rates, Clock()).rate == min(ratios)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_cheapest_arborescence_from_every_root(seed):
    size = 2 + seed % 6
    costs = np.random.default_rng(seed).integers(1, 20, (size, size)).astype(float)
    np.fill_diagonal(costs, np.inf)
    cheapest = Arborescences(costs)
    for root in range(size):
        allowed = (arc for arc in permutations(range(size), 2) if arc[1] != root)
        graph = nx.DiGraph((*arc, {"weight": costs[arc]}) for arc in allowed)
        arcs = cheapest.arcs(root)
        assert sum(costs[arc] for arc in arcs) == nx.minimum_spanning_arborescence(graph).size(
            "weight"
        )
        reached = [root, *(head for _, head in arcs)]
        assert sorted(reached) == list(range(size))
        assert all(tail in reached[: i + 1] for i, (tail, _) in enumerate(arcs))


@pytest.mark.parametrize("seed", SEEDS)
def test_hops_count_the_terminals_entered(seed):
    graph, capacity, _ = network(seed)
    reference = nx.DiGraph((a, b, {"weight": int(graph.is_terminal[b])}) for a, b in capacity)
    reference.add_nodes_from(range(graph.size))
    hops = dict(nx.all_pairs_dijkstra_path_length(reference))
    terminals, nodes = graph.terminals.tolist(), range(graph.size)
    onward, back = hops_from(graph, graph.terminals), hops_to(graph, graph.terminals)
    assert onward.tolist() == [[hops[t].get(v, FAR) for v in nodes] for t in terminals]
    assert back.tolist() == [[hops[v].get(t, FAR) for v in nodes] for t in terminals]


@pytest.mark.parametrize("pack", [pack_by_peeling, pack_by_forestcoll, pack_by_rerouting])
@pytest.mark.parametrize("seed", range(6))
def test_hidden_arborescences_are_packed_again(seed, pack):
    """The capacities are the union of random trees, so there is a packing and no room to spare."""
    rng, size = random.Random(seed), 5
    hidden, supply = [], [0] * size
    for _ in range(4):
        order = rng.sample(range(size), size)
        supply[order[0]] += 1
        hidden += [(rng.choice(order[:i]), order[i]) for i in range(1, size)]
    arcs = sorted(set(hidden))
    graph = Graph(size, *map(indices, zip(*arcs, strict=True)), np.arange(size))
    used, roots = [], [0] * size
    for root, copies, routes in pack(Packing(graph, [*map(hidden.count, arcs)], supply), Clock()):
        tree = nx.DiGraph(list(routes))
        assert nx.is_arborescence(tree)
        assert (len(tree), tree.in_degree(root)) == (size, 0)
        used += [*tree.edges] * copies
        roots[root] += copies
    assert (sorted(used), roots) == (sorted(hidden), supply)
