"""The route that a runtime takes between two ranks, which no schedule can choose.

NCCL and its kin take NVLink or xGMI if there is one, else PCIe, else the network. A fabric does
not name the kinds of its links, so the rule is read from its shape: of the routes that pass only
through switches, the native ones have the fewest links, and among those the widest narrowest link.
Several may tie, as over the spines of a fat tree.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise, permutations
from typing import Any, NamedTuple, TypeVar
from weakref import finalize

from tightcut.instances.collective.problem import Problem
from tightcut.instances.collective.topology import Topology
from tightcut.instances.exact import common_scale

Route = tuple[int, ...]
_Ports = frozenset[tuple[int, int]]  # A node's neighbours, each with the width of the link to it.
_Way = tuple[int, int]  # The links of a route, and its width.
_Amount = TypeVar("_Amount", Fraction, float)

# A route graph grows as senders times links, so there is one only for a fabric, or else for a group
# without relays, of up to so many ranks. Stored bounds depend on these, so they are format.
MAX_PRICED_RANKS, MAX_PRICED_MEMBERS = 512, 72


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
        self._ranks, self._size = topology.ranks, len(topology.nodes)
        self._index = topology.link_index
        self._forwards = [relays or not node.is_compute for node in topology.nodes]
        # Only the order of the bandwidths matters, and whole numbers compare faster.
        rates = {id(link.bandwidth): link.bandwidth for link in topology.links}
        order = {rate: width for width, rate in enumerate(sorted(set(rates.values())))}
        width_of = {key: order[rate] for key, rate in rates.items()}
        self._rates, _ = common_scale(order)  # By width, and in whole numbers.
        self._onward: list[dict[int, int]] = [{} for _ in topology.nodes]
        self._backward: list[dict[int, int]] = [{} for _ in topology.nodes]
        for source, target, rate, _ in topology.links:
            self._onward[source][target] = self._backward[target][source] = width_of[id(rate)]
        self._forwarding, self._feeding = (
            [[step for step in own.items() if self._forwards[step[0]]] for own in links]
            for links in (self._onward, self._backward)
        )
        self._fewest: dict[tuple[int, int], int | None] = {}
        self._beyond: dict[_Ports, dict[int, _Way]] = {}
        self._searched: dict[int, dict[int, _Way]] = {}

    @staticmethod
    def of(topology: Topology) -> "NativeRoutes":
        """One for as long as the fabric lasts, so that its searches are shared."""
        if (key := id(topology)) not in _known:  # A fabric takes long to hash.
            _known[key] = NativeRoutes(topology)
            finalize(topology, _known.pop, key)
        return _known[key]

    def route(self, sender: int, receiver: int) -> Route | None:
        """One native route, or None. Ties are spread over the receivers."""
        return next(self.routes(sender, receiver), None)

    def routes(self, sender: int, receiver: int) -> Iterator[Route]:
        """All the native routes of a pair."""
        if receiver == sender or (best := self._best(sender, receiver)) is None:
            return
        needed = best[1]

        def ending_at(node: int) -> Iterator[Route]:
            if node in self._onward[sender]:
                yield sender, node
                return
            before = self._before(sender, node, needed)
            first = receiver % len(before)
            for tail in before[first:] + before[:first]:
                yield from ((*route, node) for route in ending_at(tail))

        yield from ending_at(receiver)

    def joins(self, sender: int, receiver: int) -> bool:
        return self._best(sender, receiver) is not None

    def fewest_links(self, start: int, end: int) -> int | None:
        """From any node to another, through nodes that forward."""
        if (start, end) not in self._fewest:
            self._fewest[start, end] = best[0] if (best := self._best(start, end)) else None
        return self._fewest[start, end]

    def is_native(self, route: Sequence[int]) -> bool:
        """Whether a route of the fabric, from one rank to another, is one that a runtime takes."""
        width = min(self._onward[tail][head] for tail, head in pairwise(route))
        is_forwarded = all(self._forwards[node] for node in route[1:-1])
        best = route[0] != route[-1] and self._best(route[0], route[-1])
        return is_forwarded and best == (len(route) - 1, width)

    def links_of(self, route: Sequence[int]) -> tuple[int, ...]:
        return tuple(self._index[step] for step in pairwise(route))

    def links_among(self, ranks: Sequence[int]) -> set[int]:
        """The links of all the native routes between these ranks."""
        return set(self.spread(dict.fromkeys(permutations(ranks, 2), 1.0)))

    def spread(self, amounts: Mapping[tuple[int, int], _Amount]) -> dict[int, _Amount]:
        """Each link's load if each pair's amount is spread over all its native routes, if any.

        As with adaptive routing, what enters a switch is shared among links by their rates.
        """
        loads: dict[int, Any] = defaultdict(int)
        # By depth, and whoever sent it: what goes from a port to a switch by routes of some width.
        waiting: dict[int, dict[tuple[int, int, int], Any]] = defaultdict(lambda: defaultdict(int))
        for (sender, receiver), amount in amounts.items():
            if receiver in self._onward[sender]:
                loads[self._index[sender, receiver]] += amount
            elif ways := self._ways(sender, receiver):
                best = min((way for _, _, way in ways), key=_preference)
                tied = [(port, tail) for port, tail, way in ways if way == best]
                part = amount / len(tied)
                for port, tail in tied:
                    loads[self._index[sender, port]] += part
                    loads[self._index[tail, receiver]] += part
                    waiting[best[0] - 2][port, tail, best[1]] += part
        for depth in range(max(waiting, default=0), 0, -1):
            for (port, node, needed), amount in waiting[depth].items():
                reached = self._reached_from(port)
                feeding = [
                    (tail, self._rates[width])
                    for tail, width in self._feeding[node]
                    if (way := reached.get(tail)) and way[0] == depth - 1
                    if min(width, way[1]) >= needed
                ]
                unit = amount / sum(rate for _, rate in feeding)
                for tail, rate in feeding:
                    loads[self._index[tail, node]] += (part := unit * rate)
                    waiting[depth - 1][port, tail, needed] += part
        return loads

    def unfolded(self, ranks: Sequence[int] | None = None) -> RouteGraph:
        """The routes among these ranks, or all. Those with the same links out share the copies."""
        nodes, arcs = list(range(self._size)), list[tuple[int, int, int]]()
        ranks, entries = ranks or self._ranks, dict[_Ports, list[tuple[int, int]]]()
        for sender in ranks:
            if (ports := frozenset(self._onward[sender].items())) not in entries:
                entries[ports] = self._unfold(sender, ranks, nodes, arcs)
            arcs += [(sender, copy, self._index[sender, node]) for node, copy in entries[ports]]
        return RouteGraph(nodes, arcs)

    def _unfold(
        self, sender: int, ranks: Sequence[int], nodes: list[int], arcs: list[tuple[int, int, int]]
    ) -> list[tuple[int, int]]:
        """Copy each switch once for each width that is needed beyond it. Return the first nodes."""
        copies: dict[tuple[int, int], int] = {}
        queue = [(rank, best[1], rank) for rank in ranks if (best := self._best(sender, rank))]
        first = []
        for node, needed, copy in queue:
            if node in self._onward[sender]:
                first.append((node, copy))
                continue
            for tail in self._before(sender, node, needed):
                if (tail, needed) not in copies:
                    copies[tail, needed] = len(nodes)
                    queue.append((tail, needed, len(nodes)))
                    nodes.append(tail)
                arcs.append((copies[tail, needed], copy, self._index[tail, node]))
        return first

    def _before(self, sender: int, node: int, needed: int) -> list[int]:
        """The nodes from which a shortest route that is this wide enters the node."""
        ways = self._ways(sender, node)
        fewest = min(links for _, _, (links, _) in ways)
        tails = (tail for _, tail, (links, width) in ways if links == fewest and width >= needed)
        return list(dict.fromkeys(tails))

    def _best(self, sender: int, receiver: int) -> _Way | None:
        """The fewest links of a route, and the greatest width with so few."""
        if receiver in self._onward[sender]:
            return 1, self._onward[sender][receiver]
        ways = (way for _, _, way in self._ways(sender, receiver))
        return min(ways, key=_preference, default=None)

    def _ways(self, sender: int, node: int) -> list[tuple[int, int, _Way]]:
        """The best route by each port of the sender, and each node that feeds this one."""
        ports = [(p, width, self._reached_from(p)) for p, width in self._forwarding[sender]]
        return [
            (port, tail, (way[0] + 2, min(first, way[1], last)))
            for tail, last in self._feeding[node]
            for port, first, reached in ports
            if (way := reached.get(tail))
        ]

    def _reached_from(self, port: int) -> dict[int, _Way]:
        """As `_best`, from one node that forwards to each of the others."""
        if port not in self._searched:
            if (first := frozenset(self._forwarding[port])) not in self._beyond:
                self._beyond[first] = self._search(dict(first))
            self._searched[port] = self._beyond[first] | {port: (0, len(self._rates))}
        return self._searched[port]

    def _search(self, widths: dict[int, int]) -> dict[int, _Way]:
        """Breadth first, from links of these widths. The leaves of a pod have the same ones."""
        reached, depth = dict[int, _Way](), 1
        while layer := widths:
            reached |= {node: (depth, width) for node, width in layer.items()}
            depth, widths = depth + 1, {}
            for tail, so_far in layer.items():
                for head, width in self._forwarding[tail]:
                    if head not in reached and widths.get(head, -1) < so_far:
                        widths[head] = max(widths.get(head, 0), min(so_far, width))
        return reached


_known: dict[int, NativeRoutes] = {}


def _preference(way: _Way) -> tuple[int, int]:
    return way[0], -way[1]


def is_priced_natively(problem: Problem, group: int | None = None) -> bool:
    """Whether there is a route graph for this group, or else for any."""
    if not problem.native_routes:
        return False
    operations = problem.operations if group is None else [problem.operations[group]]
    if problem.bars_relays and any(len(op.members) <= MAX_PRICED_MEMBERS for op in operations):
        return True
    return len(problem.topology.ranks) <= MAX_PRICED_RANKS and not problem.has_branching_switches


def route_graph(problem: Problem, group: int | None = None) -> RouteGraph | None:
    """The graph in which one group's routes are priced, or all. None for the fabric itself.

    Prices on the fabric itself bound native schedules too, but less tightly. A switch in which
    trees branch cannot be copied, so there a group's graph only lacks the links that it cannot use.
    """
    topology, is_own = problem.topology, group is not None and not problem.relay
    if not is_priced_natively(problem, group):
        return None
    ranks = problem.operations[group or 0].members if is_own else topology.ranks
    if not problem.has_branching_switches:
        is_small = is_own or len(ranks) <= MAX_PRICED_RANKS
        return _unfolded(NativeRoutes.of(topology), ranks) if is_small else None
    if not is_own:
        return None
    links = sorted(NativeRoutes.of(topology).links_among(ranks))
    return RouteGraph(range(len(topology.nodes)), [(*topology.links[e][:2], e) for e in links])


@lru_cache(maxsize=2)
def _unfolded(routes: NativeRoutes, ranks: tuple[int, ...]) -> RouteGraph:
    return routes.unfolded(ranks)
