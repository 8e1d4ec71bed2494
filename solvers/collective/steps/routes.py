"""The quickest routes for short messages, spread over the paths that are equally quick."""

from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from tightcut.instances.collective.timing import TimeModel
from tightcut.instances.collective.topology import Topology
from tightcut.schedules.collective.schedule import Route

_SHORT_MESSAGE = 1024  # Bytes. Enough that of two paths with one delay, the wider is quicker.
_TIE = 1e-10  # Relative. Sums of the same costs in another order differ by less.


class UnreachableError(Exception):
    """An algorithm needs a route that the fabric does not have."""


class Routes:
    """Routes between nodes, through ranks too where that is quicker.

    `pace` is each link's seconds a byte, and `delay` its seconds. A pair keeps its first route.
    """

    def __init__(self, topology: Topology, model: TimeModel) -> None:
        self.topology, self.model = topology, model
        ends = np.array([link[:2] for link in topology.links], np.int32)
        self.pace = np.array([1e-9 / float(link.bandwidth) for link in topology.links])
        self.delay = np.array(model.link_delays(topology))
        from_rank = np.array([node.is_compute for node in topology.nodes])[ends[:, 0]]
        self.overhead = float(model.overhead) * from_rank
        self._cost = self.delay + self.overhead + _SHORT_MESSAGE * self.pace
        self._targets, count = ends[:, 1], len(topology.nodes)
        order = np.argsort(ends[:, 0], kind="stable")
        self.leaving = np.split(order, np.searchsorted(ends[order, 0], range(1, count)))
        inward = csr_array((self._cost, (ends[:, 1], ends[:, 0])), shape=(count, count))
        self._time_to = dict(
            zip(topology.ranks, dijkstra(inward, indices=topology.ranks), strict=True)
        )
        self._uses = [0.0] * len(topology.links)
        self._known: dict[tuple[int, int], Route] = {}
        self._ways: dict[tuple[int, int], list[int]] = {}

    @cached_property
    def backward(self) -> "Routes":
        """The same on the fabric with every link turned round. Reductions are planned there."""
        if self.topology.is_duplex:
            return self
        links = (k._replace(source=k.target, target=k.source) for k in self.topology.links)
        return Routes(replace(self.topology, links=tuple(links)), self.model)

    def seconds(self, start: int, rank_node: int) -> float:
        """How long a short message takes when nothing is in its way."""
        return float(self._time_to[rank_node][start])

    def between(self, start: int, rank_node: int) -> Route:
        if (route := self._known.get((start, rank_node))) is None:
            nodes, uses = [start], self._uses
            while nodes[-1] != rank_node:
                link = min(self._quickest_links(nodes[-1], rank_node), key=uses.__getitem__)
                uses[link] += 1
                nodes.append(self.topology.links[link].target)
            route = self._known[start, rank_node] = tuple(nodes)
        return route

    def links_of(self, route: Route) -> list[int]:
        return [self.topology.link_index[ends] for ends in pairwise(route)]

    def _quickest_links(self, node: int, goal: int) -> list[int]:
        if (ways := self._ways.get((node, goal))) is None:
            links, left = self.leaving[node], self._time_to[goal]
            if left[node] == np.inf:
                raise UnreachableError
            onward = left[self._targets[links]]
            is_quickest = (onward < left[node]) & (
                onward + self._cost[links] <= left[node] * (1 + _TIE)
            )
            ways = self._ways[node, goal] = links[is_quickest].tolist()
        return ways
