"""The route that a runtime takes between two ranks, which no schedule can choose.

NCCL and its kin take NVLink or xGMI if there is one, else PCIe, else the network. A fabric does
not name the kinds of its links, so the rule is read from its shape: of the routes that pass only
through switches, the native ones have the fewest links, and among those the widest narrowest link.
Several may tie, as over the spines of a fat tree.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import pairwise

from tightcut.instances.collective.topology import Topology

Route = tuple[int, ...]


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
        self._widest = len(rates)
        self._onward: list[dict[int, int]] = [{} for _ in topology.nodes]
        self._backward: list[dict[int, int]] = [{} for _ in topology.nodes]
        for source, target, bandwidth, _ in topology.links:
            self._onward[source][target] = self._backward[target][source] = width_of[bandwidth]
        self._searched: dict[int, dict[int, tuple[int, int]]] = {}

    def route(self, sender: int, receiver: int) -> Route | None:
        """One native route, or None. Ties are spread over the receivers."""
        return next(self.routes(sender, receiver), None)

    def routes(self, sender: int, receiver: int) -> Iterator[Route]:
        """All the native routes of a pair."""
        reached = self._reached_from(sender)
        if receiver == sender or receiver not in reached:
            return
        needed = reached[receiver][1]

        def ending_at(node: int) -> Iterator[Route]:
            if node == sender:
                yield (sender,)
                return
            before = [
                tail
                for tail, width in self._backward[node].items()
                if (tail == sender or self._forwards[tail])
                and tail in reached
                and reached[tail][0] == reached[node][0] - 1
                and min(width, reached[tail][1]) >= needed
            ]
            first = receiver % len(before)
            for tail in before[first:] + before[:first]:
                yield from ((*route, node) for route in ending_at(tail))

        yield from ending_at(receiver)

    def is_native(self, route: Sequence[int]) -> bool:
        """Whether a route of the fabric, from one rank to another, is one that a runtime takes."""
        width = min(self._onward[tail][head] for tail, head in pairwise(route))
        is_forwarded = all(self._forwards[node] for node in route[1:-1])
        best = self._reached_from(route[0]).get(route[-1])
        return is_forwarded and best == (len(route) - 1, width)

    def links_of(self, route: Sequence[int]) -> tuple[int, ...]:
        return tuple(self._topology.link_index[step] for step in pairwise(route))

    def _reached_from(self, sender: int) -> dict[int, tuple[int, int]]:
        """For each node, the fewest links to it and the greatest width with so few."""
        if sender not in self._searched:
            reached, layer, depth = {sender: (0, self._widest)}, [sender], 0
            while layer:
                widths: dict[int, int] = {}
                for tail in layer:
                    so_far = reached[tail][1]
                    for head, width in self._onward[tail].items():
                        if head not in reached:
                            widths[head] = max(widths.get(head, 0), min(so_far, width))
                depth += 1
                reached |= {node: (depth, width) for node, width in widths.items()}
                layer = [node for node in widths if self._forwards[node]]
            self._searched[sender] = reached
        return self._searched[sender]
