"""The route that a runtime takes between two ranks, which no schedule can choose.

NCCL and its kin take NVLink or xGMI if there is one, else PCIe, else the network. A fabric does
not name the kinds of its links, so the rule is read from its shape: of the routes that pass only
through switches, the native ones have the fewest links, and among those the widest narrowest link.
Several may tie, as over the spines of a fat tree.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from tightcut.instances.collective.problem import Problem
from tightcut.instances.collective.topology import Topology

Route = tuple[int, ...]
_Ports = frozenset[tuple[int, int]]  # A node's neighbours, each with the width of the link to it.
_Reached = dict[int, tuple[int, int]]

# The route graph grows as ranks times links. Stored bounds depend on this, so it is format.
MAX_PRICED_RANKS = 512


class RouteGraph(NamedTuple):
    """A graph whose paths from one rank to another are the native routes, or chains of them.

    Its vertex v is the fabric's node `nodes[v]`: first each node itself, of which the switches have
    no arcs, and then copies of switches. An arc is its tail, its head and the link that it uses.
    """

    nodes: Sequence[int]
    arcs: Sequence[tuple[int, int, int]]


class NativeRoutes:
    """Nodes are positions in `Topology.nodes`. With `relays`, routes may pass through ranks too.

    >>> from tightcut import load_topology
    >>> fabric = load_topology("dgx-a100:2")
    >>> [[fabric.names[node] for node in NativeRoutes(fabric).route(0, to)] for to in (1, 8)]
    [['gpu0', 'nvswitch0', 'gpu1'], ['gpu0', 'network', 'gpu8']]
    """

    def __init__(self, topology: Topology, *, relays: bool = False) -> None:
        self._topology = topology
        self._forwards = [relays or not node.is_compute for node in topology.nodes]
        # Only the order of the bandwidths matters, and whole numbers compare faster.
        rates: list[Fraction] = sorted({link.bandwidth for link in topology.links})
        width_of = {rate: width for width, rate in enumerate(rates)}
        self._onward: list[dict[int, int]] = [{} for _ in topology.nodes]
        self._backward: list[dict[int, int]] = [{} for _ in topology.nodes]
        for source, target, bandwidth, _ in topology.links:
            self._onward[source][target] = self._backward[target][source] = width_of[bandwidth]
        self._forwarding = [
            [(head, width) for head, width in own.items() if self._forwards[head]]
            for own in self._onward
        ]
        self._searched: dict[_Ports, _Reached] = {}

    def route(self, sender: int, receiver: int) -> Route | None:
        """One native route, or None. Ties are spread over the receivers."""
        return next(self.routes(sender, receiver), None)

    def routes(self, sender: int, receiver: int) -> Iterator[Route]:
        """All the native routes of a pair."""
        if receiver == sender or (best := self._best(sender, receiver)) is None:
            return
        reached, needed = self._reached_from(sender), best[1]

        def ending_at(node: int) -> Iterator[Route]:
            if node in self._onward[sender]:
                yield sender, node
                return
            before = self._before(reached, node, needed)
            first = receiver % len(before)
            for tail in before[first:] + before[:first]:
                yield from ((*route, node) for route in ending_at(tail))

        yield from ending_at(receiver)

    def is_native(self, route: Sequence[int]) -> bool:
        """Whether a route of the fabric, from one rank to another, is one that a runtime takes."""
        width = min(self._onward[tail][head] for tail, head in pairwise(route))
        is_forwarded = all(self._forwards[node] for node in route[1:-1])
        best = route[0] != route[-1] and self._best(route[0], route[-1])
        return is_forwarded and best == (len(route) - 1, width)

    def links_of(self, route: Sequence[int]) -> tuple[int, ...]:
        return tuple(self._topology.link_index[step] for step in pairwise(route))

    def unfolded(self) -> RouteGraph:
        """Ranks with the same links out share their copies of the switches."""
        nodes, arcs = list(range(len(self._topology.nodes))), list[tuple[int, int, int]]()
        index, entries = self._topology.link_index, dict[_Ports, list[tuple[int, int]]]()
        for sender in self._topology.ranks:
            if (ports := self._ports(sender)) not in entries:
                entries[ports] = self._unfold(sender, nodes, arcs)
            arcs += [(sender, copy, index[sender, node]) for node, copy in entries[ports]]
        return RouteGraph(nodes, arcs)

    def _unfold(
        self, sender: int, nodes: list[int], arcs: list[tuple[int, int, int]]
    ) -> list[tuple[int, int]]:
        """Copy each switch once for each width that is needed beyond it. Return the first nodes."""
        reached, index = self._reached_from(sender), self._topology.link_index
        copies: dict[tuple[int, int], int] = {}
        queue = [
            (rank, best[1], rank)
            for rank in self._topology.ranks
            if (best := self._best(sender, rank))
        ]
        first = []
        for node, needed, copy in queue:
            if node in self._onward[sender]:
                first.append((node, copy))
                continue
            for tail in self._before(reached, node, needed):
                if (tail, needed) not in copies:
                    copies[tail, needed] = len(nodes)
                    queue.append((tail, needed, len(nodes)))
                    nodes.append(tail)
                arcs.append((copies[tail, needed], copy, index[tail, node]))
        return first

    def _before(self, reached: _Reached, node: int, needed: int) -> list[int]:
        """The nodes from which a shortest route that is this wide enters the node."""
        tails = [(tail, w) for tail, w in self._backward[node].items() if tail in reached]
        fewest = min(reached[tail][0] for tail, _ in tails)
        return [t for t, w in tails if reached[t][0] == fewest and min(w, reached[t][1]) >= needed]

    def _best(self, sender: int, receiver: int) -> tuple[int, int] | None:
        """The fewest links of a route, and the greatest width with so few."""
        if receiver in self._onward[sender]:
            return 1, self._onward[sender][receiver]
        reached = self._reached_from(sender)
        ways = [
            (reached[tail][0] + 1, min(width, reached[tail][1]))
            for tail, width in self._backward[receiver].items()
            if tail in reached
        ]
        return min(ways, key=lambda way: (way[0], -way[1]), default=None)

    def _ports(self, sender: int) -> _Ports:
        return frozenset(self._onward[sender].items())

    def _reached_from(self, sender: int) -> _Reached:
        """As `_best`, for each node that forwards. Senders with equal links out share it."""
        if (ports := self._ports(sender)) not in self._searched:
            widths = {node: width for node, width in ports if self._forwards[node]}
            reached, depth = _Reached(), 0
            while layer := widths:
                depth, widths = depth + 1, {}
                reached |= {node: (depth, width) for node, width in layer.items()}
                for tail, so_far in layer.items():
                    for head, width in self._forwarding[tail]:
                        if head not in reached:
                            widths[head] = max(widths.get(head, 0), min(so_far, width))
            self._searched[ports] = reached
        return self._searched[ports]


def route_graph(problem: Problem) -> RouteGraph | None:
    """The graph in which a problem's routes are priced, or None for the fabric itself.

    Prices on the fabric itself bound native schedules too, but less tightly.
    """
    is_priced = problem.native_routes and len(problem.topology.ranks) <= MAX_PRICED_RANKS
    return _unfolded(problem.topology) if is_priced and not problem.has_branching_switches else None


@lru_cache(maxsize=1)
def _unfolded(topology: Topology) -> RouteGraph:
    return NativeRoutes(topology).unfolded()
