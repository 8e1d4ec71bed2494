"""Trees and transfers as hops between the nodes that handle their data."""

from typing import NamedTuple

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
    def __init__(self, topology: Topology, schedule: Schedule) -> None:
        self._routes = schedule.routes
        self._compute = set(topology.ranks)
        self._relayed = [not self._compute.isdisjoint(route[1:-1]) for route in schedule.routes]

    def hops(self, part: Tree | Transfer) -> Hops:
        indices = part.routes if isinstance(part, Tree) else [part.route]
        routes = [self._routes[index] for index in indices]
        forks = {route[0] for route in routes} - self._compute
        hops = Hops([routes[0][0]], [0], [0], [()])
        stop_of = {routes[0][0]: 0}
        for index, route in zip(indices, routes, strict=True):
            parent, start, last = stop_of[route[0]], 0, len(route) - 1
            for position in range(1 if forks or self._relayed[index] else last, last + 1):
                node = route[position]
                if node in self._compute or (node in forks and node not in stop_of):
                    hops.nodes.append(node)
                    hops.parents.append(parent)
                    hops.depths.append(hops.depths[parent] + 1)
                    hops.paths.append(route[start : position + 1])
                    stop_of[node] = parent = len(hops.nodes) - 1
                    start = position
        return hops
