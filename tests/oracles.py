"""Answers by brute force, which share no code with the product."""

from collections import Counter
from fractions import Fraction
from itertools import combinations, combinations_with_replacement, pairwise, product
from math import inf

import networkx as nx
from scipy.optimize import linprog


def graph_of(data, reverse=False):
    graph = nx.DiGraph()
    graph.add_nodes_from(node["id"] for node in data["nodes"])
    for edge in data["edges"]:
        ends = edge["source"], edge["target"]
        for a, b in [ends] if data["directed"] else [ends, ends[::-1]]:
            known = graph.edges[a, b]["rate"] if graph.has_edge(a, b) else 0
            graph.add_edge(a, b, rate=known + Fraction(str(edge["bandwidth"])))
    return graph.reverse() if reverse else graph


def compute_nodes(data):
    return [node["id"] for node in data["nodes"] if node["kind"] == "compute"]


def subsets(items):
    items = list(items)
    return (set(c) for size in range(len(items) + 1) for c in combinations(items, size))


def least_cut_ratio(data, shards, reverse=False):
    """The least bandwidth leaving a node set over the data that starts in it, over all sets."""
    graph, gpus = graph_of(data, reverse), compute_nodes(data)
    ratios = []
    for side in subsets(graph):
        held = Fraction(
            sum(s for gpu, s in zip(gpus, shards, strict=True) if gpu in side), sum(shards)
        )
        if held and not side >= set(gpus):
            leaving = sum(r for a, b, r in graph.edges(data="rate") if a in side and b not in side)
            ratios.append(leaving / held)
    return min(ratios)


def all_trees(data, root, reverse=False, height=inf):
    """The uses of the real links by every tree from `root`, its switches only forwarding."""
    graph, gpus = graph_of(data, reverse), compute_nodes(data)
    ways_in = [
        [
            path
            for start in gpus
            if start != gpu
            for path in nx.all_simple_paths(
                graph.subgraph({*graph} - {*gpus} | {start, gpu}), start, gpu
            )
        ]
        for gpu in gpus
        if gpu != root
    ]
    found = set()
    for paths in product(*ways_in):
        tree = nx.DiGraph((path[0], path[-1]) for path in paths)
        if nx.is_arborescence(tree) and nx.dag_longest_path_length(tree) <= height:
            steps = (step[::-1] if reverse else step for path in paths for step in pairwise(path))
            found.add(tuple(sorted(steps)))
    return [Counter(steps) for steps in sorted(found)]


def best_tree_packing(data, collective, height=inf):
    """The optimum of allgather or allreduce as an LP over every tree, in floating point."""
    graph, gpus = graph_of(data), compute_nodes(data)
    phases = [True, False] if collective == "allreduce" else [False]
    trees = [(g, p, uses) for g in gpus for p in phases for uses in all_trees(data, g, p, height)]
    if not trees:
        return 0
    if collective == "allreduce":
        sums = [[(r == g) * (1 if p else -1) for r, p, _ in trees] for g in gpus]
    else:
        sums = [[(r == g) - (r == gpus[0]) for r, _, _ in trees] for g in gpus]
    answer = linprog(
        [-(not p) for _, p, _ in trees],
        A_ub=[[uses[edge] for _, _, uses in trees] for edge in graph.edges],
        b_ub=[float(rate) for _, _, rate in graph.edges(data="rate")],
        A_eq=sums,
        b_eq=[0] * len(sums),
    )
    return -answer.fun


def best_with_tree_count(data, collective, count):
    """The best algbw over every choice of `count` trees for each root and phase."""
    graph, gpus = graph_of(data), compute_nodes(data)
    phases = [True, False] if collective == "allreduce" else [False]
    choices = [
        [sum(pick, Counter()) for pick in combinations_with_replacement(trees, count)]
        for trees in (all_trees(data, gpu, reverse=phase) for gpu, phase in product(gpus, phases))
    ]
    best, seen = Fraction(0), set()

    def extend(uses, done):
        nonlocal best
        rate = min((graph.edges[edge]["rate"] / n for edge, n in uses.items()), default=inf)
        state = done, frozenset(uses.items())
        if rate <= best or state in seen:  # More trees never raise the rate.
            return
        seen.add(state)
        if done == len(choices):
            best = rate
            return
        for choice in choices[done]:
            extend(uses + choice, done + 1)

    extend(Counter(), 0)
    return best * count * len(gpus)


def best_all_to_all(data, demands, height=inf):
    """The optimum as an LP over every simple path, in floating point."""
    graph, gpus = graph_of(data), compute_nodes(data)
    pairs = [(i, j) for i in range(len(gpus)) for j in range(len(gpus)) if i != j]
    paths = [
        (p, {*pairwise(q)})
        for p in pairs
        for q in nx.all_simple_paths(graph, gpus[p[0]], gpus[p[1]])
        if sum(node in gpus for node in q[1:]) <= height
    ]
    largest = max(map(sum, demands))
    answer = linprog(
        [-1] + [0] * len(paths),
        A_ub=[[0] + [edge in steps for _, steps in paths] for edge in graph.edges],
        b_ub=[float(rate) for _, _, rate in graph.edges(data="rate")],
        A_eq=[[-demands[i][j] / largest] + [p == (i, j) for p, _ in paths] for i, j in pairs],
        b_eq=[0] * len(pairs),
    )
    return -answer.fun


def link_loads(document):
    """What a solution file puts on each link, per unit of message."""
    loads = Counter()
    parts = [(t["routes"], t["phase"], t["share"]) for t in document["trees"]]
    parts += [([t["route"]], "broadcast", t["share"]) for t in document.get("transfers", [])]
    for routes, phase, share in parts:
        for index in routes:
            for step in pairwise(document["routes"][index]):
                loads[step[::-1] if phase == "reduce" else step] += Fraction(share)
    return loads
