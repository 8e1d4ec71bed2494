"""The links and routes on which a GPU program's messages travel."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from copy import copy
from itertools import islice

from tightcut.instances.collective.native_routes import NativeRoutes
from tightcut.instances.collective.timing import TimeModel
from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import InputError

_MOST_TIED_ROUTES = 16

Links = tuple[int, ...]
Pair = tuple[int, int]


class Fabric:
    """A topology's links as times, and the routes between `ranks`, which are node positions.

    Ranks relay between a pair that no cable or switch joins; see `joins`.
    """

    def __init__(
        self, topology: Topology, model: TimeModel, ranks: Sequence[int] | None = None
    ) -> None:
        self.topology, self.model, self.ranks = topology, model, ranks or topology.ranks
        self.pace = [1e-9 / float(link.bandwidth) for link in topology.links]
        self.delay = model.link_delays(topology)
        self.overhead = [
            float(model.overhead) * topology.nodes[link.source].is_compute
            for link in topology.links
        ]
        self.native = NativeRoutes(topology)
        self._relayed = NativeRoutes(topology, relays=True)
        self._routes: dict[Pair, list[Links]] = {}
        self._latencies: dict[Pair, float] = {}

    def narrowed(self, topology: Topology) -> Fabric:
        """With the same routes, and the bandwidths of a topology that has the same links."""
        other = copy(self)
        other.pace = [1e-9 / float(link.bandwidth) for link in topology.links]
        return other

    def routes(self, sender: int, receiver: int) -> list[Links]:
        if (sender, receiver) not in self._routes:
            ends = self.ranks[sender], self.ranks[receiver]
            found = [*islice(self.native.routes(*ends), _MOST_TIED_ROUTES)]
            if not found:
                found = [*islice(self._relayed.routes(*ends), _MOST_TIED_ROUTES)]
            if not found:
                raise InputError(f"the topology has no route from rank {sender} to rank {receiver}")
            self._routes[sender, receiver] = [*map(self.native.links_of, found)]
        return self._routes[sender, receiver]

    def joins(self, sender: int, receiver: int) -> bool:
        """Whether the pair has a native route."""
        return self.native.route(self.ranks[sender], self.ranks[receiver]) is not None

    def latency(self, sender: int, receiver: int) -> float:
        if (pair := (sender, receiver)) not in self._latencies:
            self._latencies[pair] = sum(self.delay[link] for link in self.routes(*pair)[0])
        return self._latencies[pair]

    def loads(self, traffic: Mapping[Pair, float]) -> dict[int, float]:
        """The amount on each link, from the amounts between ranks."""
        loads: dict[int, float] = defaultdict(float)
        for pair, amount in traffic.items():
            for route in (routes := self.routes(*pair)):
                for link in route:
                    loads[link] += amount / len(routes)
        return loads

    def busiest(self, traffic: Mapping[Pair, float]) -> float:
        """The seconds that the busiest link needs for these bytes."""
        return self.longest(self.loads(traffic))

    def longest(self, loads: Mapping[int, float]) -> float:
        return max((load * self.pace[link] for link, load in loads.items()), default=0)

    def switch_links(self, members: Sequence[int]) -> dict[int, Pair]:
        """Each member's links up to and down from the one switch that joins them all."""
        nodes, index = [self.ranks[rank] for rank in members], self.topology.link_index
        routes = [self.native.route(nodes[0], node) for node in nodes[1:]]
        for switch in {route[1] for route in routes[:1] if route and len(route) == 3}:
            if all((node, switch) in index and (switch, node) in index for node in nodes):
                return {
                    rank: (index[node, switch], index[switch, node])
                    for rank, node in zip(members, nodes, strict=True)
                }
        raise InputError("the program has a switch channel for ranks that no one switch joins")
