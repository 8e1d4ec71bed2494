"""An instance generator, a method and a formulation of your own, for own-study.toml."""

import networkx as nx
import pyomo.environ as pyo


def small_world(n, seed):
    """A generator returns whatever `tightcut.gnn.partition` takes as a graph."""
    return nx.connected_watts_strogatz_graph(n, 4, 0.2, seed=seed)


def breadth_first(graph, parts, limit):
    """A method: fill one part after another, in the order of a breadth-first search."""
    assignment, part, load = {}, 0, 0
    for vertex in nx.bfs_tree(graph, min(graph)):
        weight = graph.nodes[vertex]["weight"]
        if load + weight > limit and part < parts - 1:
            part, load = part + 1, 0
        assignment[vertex], load = part, load + weight
    return assignment


def pinned(formulation):
    """A formulation: the parts are alike, so vertex 0 may as well be in the first."""
    model = formulation.model
    model.pinned = pyo.Constraint(expr=model.owns[0, 0] == 1)
