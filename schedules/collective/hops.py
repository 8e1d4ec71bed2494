"""Trees and transfers as hops between the nodes that handle their data."""

from collections.abc import Iterable, Set
from fractions import Fraction
from typing import NamedTuple

from tightcut.instances.collective.problem import Problem
from tightcut.instances.collective.topology import Topology
from tightcut.schedules.collective.schedule import Route, Schedule, Transfer, Tree


class Hops(NamedTuple):
    """Stop 0 is the root. Stop i > 0 is `nodes[i]`, fed from stop `parents[i]` along `paths[i]`.

    The stops are the compute nodes on the routes, and the switches where the tree branches.
    Parents come first.
    """

    nodes: list[int]
    parents: list[int]
    depths: list[int]
    paths: list[Route]


class HopFinder:
    """Finds the `Hops` of a schedule's trees and transfers.

    Without `in_switches`, the compute node above a switch does its copying and adding.
    """

    def __init__(self, topology: Topology, schedule: Schedule, *, in_switches: bool = True) -> None:
        self._in_switches = in_switches
        self._routes = schedule.routes
        self._compute = set(topology.ranks)
        self._relayed = [not self._compute.isdisjoint(route[1:-1]) for route in schedule.routes]

    def hops(self, part: Tree | Transfer) -> Hops:
        indices = part.routes if isinstance(part, Tree) else [part.route]
        routes = [self._routes[index] for index in indices]
        forks = {route[0] for route in routes} - self._compute
        may_fork = bool(forks)
        if forks and not self._in_switches:
            routes, forks = from_compute_nodes(routes, self._compute), set()
        hops = Hops([routes[0][0]], [0], [0], [()])
        stop_of = {routes[0][0]: 0}
        for index, route in zip(indices, routes, strict=True):
            parent, start, last = stop_of[route[0]], 0, len(route) - 1
            for position in range(1 if may_fork or self._relayed[index] else last, last + 1):
                node = route[position]
                if node in self._compute or (node in forks and node not in stop_of):
                    hops.nodes.append(node)
                    hops.parents.append(parent)
                    hops.depths.append(hops.depths[parent] + 1)
                    hops.paths.append(route[start : position + 1])
                    stop_of[node] = parent = len(hops.nodes) - 1
                    start = position
        return hops


def from_compute_nodes(routes: Iterable[Route], compute: Set[int]) -> list[Route]:
    """A tree's routes, each traced back from the switch where it starts to a compute node.

    >>> from_compute_nodes([(0, 9, 1), (9, 2)], compute={0, 1, 2})
    [(0, 9, 1), (0, 9, 2)]
    """
    feeding: dict[int, Route] = {}
    whole = []
    for route in routes:
        whole.append(route := feeding.get(route[0], route[:1]) + route[1:])
        start = 0
        for position, node in enumerate(route):
            if node in compute:
                start = position
            else:
                feeding.setdefault(node, route[start : position + 1])
    return whole


def traffic_spared(problem: Problem, schedule: Schedule) -> Fraction:
    """The link traffic, per unit of message, that branching in switches spares.

    The comparison is with the same trees, each route sent from the last compute node above it.
    """
    compute, spared = set(problem.topology.ranks), Fraction(0)
    for tree in schedule.trees if problem.has_branching_switches else ():
        routes = [schedule.routes[index] for index in tree.routes]
        links = sum(map(len, from_compute_nodes(routes, compute))) - sum(map(len, routes))
        spared += links * tree.share * problem.operations[tree.group].size
    return spared
