"""A fabric: compute nodes and switches, joined by directed links with exact bandwidths."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

from tightcut.instances.errors import InputError, quoted, suggestion
from tightcut.instances.exact import Number, exact, positive, whole

Name = str | int

# Well above real fabrics, and checked before a file or a preset can fill the memory.
MAX_NODES = 200_000
MAX_LINKS = 2_000_000
MAX_CABLES = 4096  # In parallel between two nodes.
MIN_BANDWIDTH = Fraction(1, 10**9)  # One byte a second.
MAX_BANDWIDTH = Fraction(10**7)  # GB/s. More is taken for a rate in the wrong unit.


class Node(NamedTuple):
    """A compute node, or a switch that forwards and may also copy (`multicast`) or add."""

    name: Name
    is_compute: bool = True
    multicast: bool = False
    reduce: bool = False
    latency: Fraction | None = None


class Link(NamedTuple):
    """One direction of a cable. Its ends are positions in `Topology.nodes`; GB/s and seconds."""

    source: int
    target: int
    bandwidth: Fraction
    latency: Fraction | None = None


@dataclass(frozen=True, repr=False)
class Topology:
    """A fabric, as `tightcut.load_topology` returns it.

    Ranks follow the order of the compute nodes. `assumptions` lists each figure that the source
    did not give, with the option that overrides it. `origin` says what that source was.

    The solvers need none of the rest: `cable_shares` divides a link that is made of parallel
    cables among them, and `capable_switches` are those whose hardware could copy and add.
    """

    nodes: tuple[Node, ...]
    links: tuple[Link, ...]
    assumptions: tuple[str, ...] = field(default=(), compare=False)
    origin: str = field(default="", compare=False)
    cable_shares: Mapping[tuple[Name, Name], tuple[Fraction, ...]] = field(
        default_factory=dict, compare=False
    )
    capable_switches: frozenset[Name] = field(default=frozenset(), compare=False)

    def __repr__(self) -> str:
        ranks = len(self.ranks)
        return f"<Topology: {ranks} ranks, {len(self.nodes) - ranks} switches>"

    @cached_property
    def ranks(self) -> tuple[int, ...]:
        """The position in `nodes` of each rank."""
        return tuple(index for index, node in enumerate(self.nodes) if node.is_compute)

    @cached_property
    def names(self) -> tuple[Name, ...]:
        return tuple(node.name for node in self.nodes)

    @cached_property
    def link_index(self) -> dict[tuple[int, int], int]:
        """The position in `links` of the link from one node to another."""
        return {(link.source, link.target): index for index, link in enumerate(self.links)}

    @cached_property
    def is_duplex(self) -> bool:
        """Whether every link has an equal one in the opposite direction."""
        kinds = {(a, b): (rate, latency) for a, b, rate, latency in self.links}
        return all(kinds.get((b, a)) == kind for (a, b), kind in kinds.items())

    @cached_property
    def node_index(self) -> dict[str, int]:
        """The position of each node, by its name as text."""
        return {str(name): index for index, name in enumerate(self.names)}

    def find(self, name: Name) -> int:
        """The position of the node called `name`."""
        return _position(self.node_index, name)

    def cables_of(self, link: Link) -> list[Fraction]:
        """The rates of the parallel cables that make up a link."""
        shares = self.cable_shares.get((self.names[link.source], self.names[link.target]))
        return [link.bandwidth * share for share in shares] if shares else [link.bandwidth]

    def with_ranks(self, ranks: Iterable[int]) -> Topology:
        """Only these ranks, renumbered in this order. The others go, with their links."""
        kept = self.rank_nodes(ranks)
        kept += tuple(index for index, node in enumerate(self.nodes) if not node.is_compute)
        moved = {old: new for new, old in enumerate(kept)}
        links = tuple(
            link._replace(source=moved[link.source], target=moved[link.target])
            for link in self.links
            if link.source in moved and link.target in moved
        )
        return replace(self, nodes=tuple(self.nodes[index] for index in kept), links=links)

    def rank_nodes(self, ranks: Iterable[int]) -> tuple[int, ...]:
        """The positions in `nodes` of distinct ranks."""
        return tuple(self.ranks[rank] for rank in distinct_ranks(ranks, len(self.ranks)))

    def with_bandwidth(self, a: Name, b: Name, rate: Number, *, one_way: bool = False) -> Topology:
        """The link between `a` and `b` at `rate`: GB/s, or a share of its rate such as "50%"."""
        links = list(self.links)
        for index in self.links_between(a, b, one_way):
            new_rate = rate
            if isinstance(rate, str) and rate.strip().endswith("%"):
                percent = positive(rate.strip()[:-1], "the percentage")
                new_rate = links[index].bandwidth * percent / 100
            links[index] = links[index]._replace(bandwidth=checked_bandwidth(new_rate))
        return replace(self, links=tuple(links))

    def without_link(self, a: Name, b: Name, *, one_way: bool = False) -> Topology:
        """The fabric without the link between `a` and `b`, or only its direction from `a`."""
        gone = self.links_between(a, b, one_way)
        kept = (link for index, link in enumerate(self.links) if index not in gone)
        return replace(self, links=tuple(kept))

    def with_smart_switches(self, patterns: Iterable[str]) -> Topology:
        """Switches whose names match a pattern such as "nvswitch*" now copy and add."""

        nodes = list(self.nodes)
        switches = {str(node.name): i for i, node in enumerate(nodes) if not node.is_compute}
        for pattern in patterns:
            matches = [name for name in switches if name == pattern or fnmatchcase(name, pattern)]
            if not matches:
                hint = suggestion(pattern, switches)
                raise InputError(f"no switch is called {quoted(pattern)}{hint}")
            for name in matches:
                nodes[switches[name]] = nodes[switches[name]]._replace(multicast=True, reduce=True)
        return replace(self, nodes=tuple(nodes))

    def links_between(self, a: Name, b: Name, one_way: bool) -> list[int]:
        """The positions in `links` of the link from `a` to `b`, and of its opposite."""
        start, end = self.find(a), self.find(b)
        directions = [(start, end)] if one_way else [(start, end), (end, start)]
        found = [self.link_index[pair] for pair in directions if pair in self.link_index]
        if not found:
            peers = [quoted(self.names[link.target]) for link in self.links if link.source == start]
            known = ", ".join(peers[:8]) + (", ..." if len(peers) > 8 else "")
            raise InputError(
                f"there is no link from {quoted(a)} to {quoted(b)}; "
                f"{quoted(a)} sends to {known or 'nothing'}"
            )
        return found


class TopologyBuilder:
    """Collects nodes and links, refusing what cannot be. Parallel links add up."""

    def __init__(self) -> None:
        self._nodes: list[Node] = []
        self._index: dict[str, int] = {}
        self._links: dict[tuple[int, int], Link] = {}
        self._cables: dict[tuple[int, int], list[Fraction]] = {}
        self._cable_count = 0
        self._capable: set[Name] = set()

    def add_node(self, node: Node) -> Name:
        if str(node.name) in self._index:
            raise InputError(f"the node {quoted(node.name)} is listed twice; rename one")
        check_size(len(self._nodes) + 1, 0)
        self._index[str(node.name)] = len(self._nodes)
        self._nodes.append(node)
        return node.name

    def add_compute(self, name: Name) -> Name:
        return self.add_node(Node(name))

    def add_switch(self, name: Name, *, smart: bool = False, capable: bool = False) -> Name:
        """A `smart` switch copies and adds. A `capable` one could, if that were turned on."""
        if capable:
            self._capable.add(name)
        return self.add_node(Node(name, is_compute=False, multicast=smart, reduce=smart))

    def add_link(
        self,
        a: Name,
        b: Name,
        bandwidth: object,
        latency: object = None,
        *,
        one_way: bool = False,
        cables: int = 1,
    ) -> None:
        """Add `cables` parallel cables of this bandwidth each."""
        start, end = _position(self._index, a), _position(self._index, b)
        if start == end:
            raise InputError(f"{quoted(a)} is linked to itself; remove that link")
        rate, delay = checked_bandwidth(bandwidth), checked_latency(latency)
        bundle = rate if cables == 1 else checked_bandwidth(rate * cables)
        for pair in [(start, end)] if one_way else [(start, end), (end, start)]:
            link = Link(pair[0], pair[1], bundle, delay)
            if parallel := self._links.get(pair):
                self._cables.setdefault(pair, [parallel.bandwidth])
                delays = [known for known in (parallel.latency, delay) if known is not None]
                total = checked_bandwidth(parallel.bandwidth + bundle)
                link = Link(*pair, total, max(delays, default=None))
            if parallel or cables > 1:
                self._cables.setdefault(pair, []).extend([rate] * cables)
                self._cable_count += cables
            self._links[pair] = link
        check_size(0, max(len(self._links), self._cable_count))

    def build(self, assumptions: Sequence[str] = ()) -> Topology:
        shares = {
            (self._nodes[a].name, self._nodes[b].name): _shares(rates)
            for (a, b), rates in self._cables.items()
        }
        return Topology(
            tuple(self._nodes),
            tuple(self._links.values()),
            tuple(dict.fromkeys(assumptions)),
            cable_shares=shares,
            capable_switches=frozenset(self._capable),
        )


def _shares(rates: list[Fraction]) -> tuple[Fraction, ...]:
    if rates.count(rates[0]) == len(rates):
        return (Fraction(1, len(rates)),) * len(rates)
    total = sum(rates)
    return tuple(rate / total for rate in rates)


def _position(index: dict[str, int], name: Name) -> int:
    if (position := index.get(str(name))) is None:
        raise InputError(f"there is no node {quoted(name)}{suggestion(name, index)}")
    return position


def check_size(nodes: int, links: int) -> None:
    if nodes > MAX_NODES:
        raise InputError(f"the fabric has more than the limit of {MAX_NODES:,} nodes")
    if links > MAX_LINKS:
        raise InputError(f"the fabric has more than the limit of {MAX_LINKS:,} directed links")


def checked_bandwidth(value: object, what: str = "bandwidth") -> Fraction:
    rate = positive(value, what)
    is_plain = rate.denominator == 1 and rate.numerator <= MAX_BANDWIDTH.numerator
    if not (is_plain or MIN_BANDWIDTH <= rate <= MAX_BANDWIDTH):
        raise InputError(
            f"{what} {quoted(value)} is outside the range from {float(MIN_BANDWIDTH):g} to "
            f"{float(MAX_BANDWIDTH):g}; the unit is GB/s, so 400 Gb/s is 50"
        )
    return rate


def checked_latency(value: object) -> Fraction | None:
    if value is None:
        return None
    latency = exact(value, "latency")
    if not 0 <= latency <= 3600:
        raise InputError(f"latency must be from 0 to 3600 seconds, not {quoted(value)}")
    return latency


def distinct_ranks(ranks: Iterable[int], count: int) -> list[int]:
    """`ranks` as a list, if each is below `count` and none is repeated."""
    if isinstance(ranks, str) or not isinstance(ranks, Iterable):
        raise InputError(f"ranks must be a list of rank numbers, not {quoted(ranks)}")
    chosen: dict[int, None] = {}
    for rank in ranks:
        if (number := whole(rank, "a rank", 0, count - 1)) in chosen:
            raise InputError(f"rank {number} is listed twice")
        chosen[number] = None
    return list(chosen)
