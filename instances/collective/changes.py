"""Changes to a fabric's links: failures, and cables that could be added."""

import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from tightcut.instances.collective.problem import Problem
from tightcut.instances.collective.readers.graphs.edge_list import edge_rows
from tightcut.instances.collective.topology import MAX_CABLES, Link, Name, Topology, TopologyBuilder
from tightcut.instances.collective.units import parse_rate, split_quantity
from tightcut.instances.errors import InputError, located, quoted
from tightcut.instances.exact import Number, positive, whole
from tightcut.instances.files import FilePath, read_text

# New bandwidths, by position in `Topology.links`. A link at zero keeps its position.
Changes = Mapping[int, Fraction]


def changed(problem: Problem, changes: Changes) -> Problem:
    links = list(problem.topology.links)
    for index, bandwidth in changes.items():
        links[index] = links[index]._replace(bandwidth=bandwidth)
    return replace(problem, topology=replace(problem.topology, links=tuple(links)))


def both_ways(topology: Topology, index: int) -> list[int]:
    """A link, and its opposite if it has one."""
    link = topology.links[index]
    opposite = topology.link_index.get((link.target, link.source))
    return [index] if opposite is None else [index, opposite]


class Outage(NamedTuple):
    """One cable between two `nodes`, or one switch. `bandwidth` is what goes, one way."""

    nodes: tuple[Name, ...]
    bandwidth: Fraction
    changes: Changes


def single_outages(topology: Topology) -> Iterator[Outage]:
    """Every failure of one cable or one switch.

    Equal parallel cables count once. Unless the fabric is full duplex, each direction fails alone.
    """
    names, attached = topology.names, defaultdict(list)
    for index, link in enumerate(topology.links):
        attached[link.source].append(index)
        attached[link.target].append(index)
        if link.source < link.target or not topology.is_duplex:
            links = both_ways(topology, index) if topology.is_duplex else [index]
            for rate in dict.fromkeys(topology.cables_of(link)):
                left = dict.fromkeys(links, link.bandwidth - rate)
                yield Outage((names[link.source], names[link.target]), rate, left)
    for position, node in enumerate(topology.nodes):
        if not node.is_compute:
            own = [topology.links[index] for index in attached[position]]
            total = sum((link.bandwidth for link in own if link.source == position), Fraction(0))
            yield Outage((node.name,), total, dict.fromkeys(attached[position], Fraction(0)))


class Candidate(NamedTuple):
    """A full-duplex cable that could be added between two nodes, up to `most` times."""

    a: int
    b: int
    rate: Fraction
    cost: Fraction = Fraction(1)
    most: int = MAX_CABLES


def parallel_candidates(topology: Topology) -> list[Candidate]:
    """For each two linked nodes, a candidate like the fastest cable between them."""
    rates: dict[tuple[int, int], Fraction] = {}
    for link in topology.links:
        pair = min(link[:2]), max(link[:2])
        rates[pair] = max([rates.get(pair, Fraction(0)), *topology.cables_of(link)])
    return [Candidate(a, b, rate) for (a, b), rate in rates.items()]


def candidate(topology: Topology, entry: Sequence[Number]) -> Candidate:
    """The candidate for (source, target, bandwidth), perhaps with its cost and its supply."""
    if isinstance(entry, str) or not isinstance(entry, Sequence) or not 3 <= len(entry) <= 5:
        raise InputError(f"expected (source, target, bandwidth, cost, most), not {quoted(entry)}")
    defaults: list[Number] = [1, MAX_CABLES]
    a, b, rate, cost, most = list(entry) + defaults[len(entry) - 3 :]
    ends = topology.find(str(a)), topology.find(str(b))
    if ends[0] == ends[1]:
        raise InputError(f"{quoted(a)} is linked to itself; remove that link")
    limit = whole(most, "most", 0, MAX_CABLES)
    return Candidate(*ends, parse_rate(rate), positive(cost, "cost"), limit)


def read_candidates(path: FilePath, topology: Topology) -> tuple[list[Candidate], list[str]]:
    """The rows of an edge list with the further columns cost and most, and what was assumed."""
    with located(path):
        (rows, assumptions), found = edge_rows(read_text(path)), []
        for row in rows:
            with located(f"line {row.line}"):
                if row.rate is None:
                    raise InputError("the bandwidth is missing")
                price = row.cells.get("cost", "1").strip("$\u20ac\u00a3 \u00a0")
                cost, unit = split_quantity(price, "cost", row.delimiter)
                if unit:
                    raise InputError(f"the cost must be a plain number, not {quoted(price)}")
                most = row.cells.get("most", MAX_CABLES)
                found.append(candidate(topology, (row.source, row.target, row.rate, cost, most)))
    if not all("cost" in row.cells for row in rows):
        assumptions.append("a candidate with no cost costs 1 (a column cost)")
    return found, assumptions


def with_room_for(problem: Problem, candidates: Sequence[Candidate]) -> Problem:
    """The problem with a link at zero wherever a candidate would make a new one."""
    topology = problem.topology
    pairs = dict.fromkeys(pair for a, b, *_ in candidates for pair in ((a, b), (b, a)))
    new = tuple(Link(*pair, Fraction(0)) for pair in pairs if pair not in topology.link_index)
    return replace(problem, topology=replace(topology, links=topology.links + new))


def additions(
    topology: Topology, candidates: Sequence[Candidate], counts: Sequence[int]
) -> Changes:
    """The new bandwidths of the links, after `counts[j]` cables of candidate j are added."""
    changes: dict[int, Fraction] = {}
    for cable, count in zip(candidates, counts, strict=True):
        for index in both_ways(topology, topology.link_index[cable[:2]]) if count else ():
            before = changes.get(index, topology.links[index].bandwidth)
            changes[index] = before + count * cable.rate
    return changes


def with_cables(topology: Topology, added: Sequence[tuple[Candidate, int]]) -> Topology:
    """The fabric with each candidate added as many times as stands beside it, cable by cable."""
    builder, names = TopologyBuilder(), topology.names
    for node in topology.nodes:
        builder.add_node(node)
    for link in topology.links:
        for rate in topology.cables_of(link):
            ends = names[link.source], names[link.target]
            builder.add_link(*ends, rate, link.latency, one_way=True)
    for cable, count in added:
        builder.add_link(names[cable.a], names[cable.b], cable.rate, cables=count)
    built = builder.build()
    return replace(topology, links=built.links, cable_shares=built.cable_shares)


def with_slow_links(topology: Topology, count: int, seed: int) -> Topology:
    """The fabric with `count` links, drawn at random, at half their rate."""
    cables, names = [link for link in topology.links if link.source < link.target], topology.names
    for link in random.Random(seed).sample(cables, whole(count, "slow_links", 0, len(cables))):
        topology = topology.with_bandwidth(names[link.source], names[link.target], "50%")
    return topology
