"""The time model's delays as whole numbers of ticks, and the quickest ways through a fabric."""

import heapq
from collections.abc import Iterable, Iterator, Set
from fractions import Fraction

from tightcut.certificates.collective.prices import Onward
from tightcut.instances.collective.topology import Topology
from tightcut.instances.exact import common_scale


class Delays:
    """`of_link[e]` ticks pass between being ready to send on link e and reaching its far end.

    That is the link's delay, its far end's, and the overhead if a rank is the sender.
    """

    def __init__(self, topology: Topology, latency: Fraction, overhead: Fraction) -> None:
        self.topology, nodes, links = topology, topology.nodes, topology.links
        own = [latency if link.latency is None else link.latency for link in links]
        ticks, self.per_second = common_scale([*(n.latency or 0 for n in nodes), *own, overhead])
        self.overhead = ticks[-1]
        self.of_link = [
            delay + ticks[link.target] + self.overhead * nodes[link.source].is_compute
            for link, delay in zip(links, ticks[len(nodes) : -1], strict=True)
        ]
        self.onward: Onward = [[] for _ in nodes]
        self.backward: Onward = [[] for _ in nodes]
        for link, delay in zip(links, self.of_link, strict=True):
            self.onward[link.source].append((link.target, delay))
            self.backward[link.target].append((link.source, delay))

    def after(self, sources: Iterable[int]) -> dict[int, int]:
        """The earliest that anything from the sources can be at each node."""
        return {node: ticks for ticks, node, _ in nearest_first(self.onward, sources)}

    def before(self, sinks: Iterable[int]) -> dict[int, int]:
        """The least time from each node to one of the sinks."""
        return {node: ticks for ticks, node, _ in nearest_first(self.backward, sinks)}


def nearest_first(
    onward: Onward, starts: Iterable[int], stops: Set[int] = frozenset()
) -> Iterator[tuple[int, int, int]]:
    """Dijkstra's algorithm: (distance, node, the start nearest to it). No path leaves a stop."""
    queue = sorted((0, start, start) for start in set(starts))
    best = {start: 0 for _, start, _ in queue}
    while queue:
        so_far, node, start = reached = heapq.heappop(queue)
        if so_far > best[node]:
            continue
        yield reached
        for neighbour, length in () if node in stops else onward[node]:
            if neighbour not in best or so_far + length < best[neighbour]:
                best[neighbour] = so_far + length
                heapq.heappush(queue, (so_far + length, neighbour, start))
