"""Routes for the baselines: cheap paths that avoid the links already in use."""

import heapq
from collections.abc import Callable, Iterable, Sequence, Set
from itertools import pairwise

from tightcut.instances.collective.problem import Phase
from tightcut.instances.collective.topology import Topology
from tightcut.schedules.collective.schedule import Route


class NoRouteError(Exception):
    """A baseline needs a route that the fabric does not have."""


class Router:
    """A link costs the cube of the congestion with one more route on it. Ranks may relay."""

    def __init__(self, topology: Topology, phase: Phase) -> None:
        self._onward: list[dict[int, int]] = [{} for _ in topology.nodes]
        for index, (source, target, *_) in enumerate(topology.links):
            tail, head = (target, source) if phase is Phase.REDUCE else (source, target)
            self._onward[tail][head] = index
        self._to_switches = [
            [(head, link) for head, link in links.items() if not topology.nodes[head].is_compute]
            for links in self._onward
        ]
        self._slowness = [1 / float(link.bandwidth) for link in topology.links]
        self.uses = [0] * len(topology.links)

    def route(self, start: int, goals: Set[int]) -> Route:
        """Take the cheapest route to the nearest of the `goals`."""
        return self._cheapest(start, goals, lambda node: self._onward[node].items())

    def direct_route(self, start: int, goals: Set[int]) -> Route:
        """The same through switches alone, if that is possible. It is far quicker to find."""

        def onward(node: int) -> Iterable[tuple[int, int]]:
            links = self._onward[node]
            return [*self._to_switches[node], *((g, links[g]) for g in goals if g in links)]

        try:
            return self._cheapest(start, goals, onward)
        except NoRouteError:
            return self.route(start, goals)

    def _cheapest(
        self, start: int, goals: Set[int], onward: Callable[[int], Iterable[tuple[int, int]]]
    ) -> Route:
        cost, before, queue = {start: 0.0}, {start: start}, [(0.0, start)]
        while queue:
            so_far, node = heapq.heappop(queue)
            if node in goals:
                nodes = [node]
                while nodes[-1] != start:
                    nodes.append(before[nodes[-1]])
                for head, tail in pairwise(nodes):
                    self.uses[self._onward[tail][head]] += 1
                return tuple(reversed(nodes))
            for head, link in onward(node) if so_far == cost[node] else ():
                further = so_far + ((1 + self.uses[link]) * self._slowness[link]) ** 3
                if head not in cost or further < cost[head]:
                    cost[head], before[head] = further, node
                    heapq.heappush(queue, (further, head))
        raise NoRouteError

    def ring(
        self, members: Sequence[int], first: int = 0, *, is_closed: bool = True
    ) -> list[Route]:
        """A ring that goes on each time to the nearest member that it lacks.

        Unless it `is_closed`, its last hop is only named: it carries nothing, and takes no link.
        """
        start = members[first % len(members)]
        left, routes = set(members) - {start}, list[Route]()
        while left:
            routes.append(self.route(routes[-1][-1] if routes else start, left))
            left.remove(routes[-1][-1])
        last = routes[-1][-1]
        return [*routes, self.route(last, {start}) if is_closed else (last, start)]

    def links_of(self, route: Route) -> list[int]:
        return [self._onward[tail][head] for tail, head in pairwise(route)]

    def congestion(self) -> float:
        """The most routes per unit of bandwidth on any link."""
        return max(
            uses * slowness for uses, slowness in zip(self.uses, self._slowness, strict=True)
        )
