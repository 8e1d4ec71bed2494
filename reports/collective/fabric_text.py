"""Cuts, links and proved ranges in the user's own names, shortened to fit a line."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from tightcut.certificates.collective.verdict import check
from tightcut.instances.collective.problem import Problem
from tightcut.instances.collective.topology import Name, Topology
from tightcut.instances.errors import CheckError
from tightcut.reports.collective.bottleneck import Bottleneck, NamedLink, find_bottleneck
from tightcut.reports.collective.link_roles import roles_text
from tightcut.reports.text import counted, decimal, first_few, plain, rate
from tightcut.schedules.collective.solution import Certificate, Solution
from tightcut.schedules.status import Status

if TYPE_CHECKING:
    from tightcut.solvers.collective.design.what_if import Throughput

_RARER = 3  # A rate that is not so many times rarer than the usual one is part of the design.


def title(problem: Problem) -> str:
    return f"{problem.name} on {counted(len(problem.topology.ranks), 'rank')}"


def status_of(throughput: Throughput) -> Status:
    if throughput.is_exact:
        return Status.OPTIMAL
    return Status.FEASIBLE if throughput.attained else Status.UNKNOWN


def throughput_text(throughput: Throughput) -> str:
    if throughput.is_exact:
        return f"{rate(throughput.bound)}, proved optimal for {throughput.covers}"
    least = f"at least {decimal(throughput.attained)} and " if throughput.attained else ""
    return f"{least}at most {rate(throughput.bound)}; that this is attained is not proved"


def throughput_keys(problem: Problem, throughput: Throughput) -> dict[str, Any]:
    return {
        "status": status_of(throughput),
        "algbw": throughput.attained,
        "bound": throughput.bound,
        "covers": throughput.covers,
        "collective": problem.name,
        "ranks": len(problem.topology.ranks),
        "assumptions": problem.topology.assumptions,
    }


def bottleneck_of(problem: Problem, certificate: Certificate) -> Bottleneck:
    solution = Solution(problem, None, certificate)
    if (found := find_bottleneck(solution, check(solution))) is None:
        raise CheckError("the certificate bounds nothing")
    return found._replace(links=tuple(link for link in found.links if link.bandwidth))


def bottleneck_keys(limit: Bottleneck) -> dict[str, Any]:
    return limit._asdict() | {"bandwidth": limit.bandwidth}


def bottleneck_text(limit: Bottleneck, topology: Topology) -> str:
    """What to widen. All the links of one node are named by it, and any others by their role."""
    links, total = counted(len(limit.links), "link"), f"{decimal(limit.bandwidth)} GB/s in all"
    side = by_host(limit.nodes, topology)
    if len(side) == 1 or not limit.links:
        links += f" {'into' if limit.inward else 'out of'} {', '.join(first_few(side, 6))}"
    elif side:
        links += " inwards" if limit.inward else " outwards"
    if len(limit.nodes) == 1 or not limit.links:
        return f"{links} ({total})"
    return f"{roles_text(limit.links, topology)} ({links}, {total})"


def by_host(nodes: Sequence[Name], topology: Topology, *, ranks_only: bool = False) -> list[str]:
    """The nodes' names, with just its host's name for a host all of whose nodes are listed."""
    every = (node.name for node in topology.nodes if node.is_compute or not ranks_only)
    sizes = Counter(str(name).partition("/")[0] for name in every)
    listed = Counter(str(name).partition("/")[0] for name in nodes)
    hosts = (str(name).partition("/")[0] for name in nodes)
    short = (h if listed[h] == sizes[h] > 1 else str(n) for h, n in zip(hosts, nodes, strict=True))
    return list(dict.fromkeys(short))


def hosts_text(nodes: Sequence[Name], topology: Topology) -> str:
    """The first few GPUs, with just its host's name for a host all of whose GPUs are listed."""
    return ", ".join(first_few([*map(plain, by_host(nodes, topology, ranks_only=True))], 6))


def link_lines(links: Sequence[NamedLink], most: int, joint: str = "->") -> list[str]:
    return first_few([f"{a} {joint} {b}  {decimal(speed)} GB/s" for a, b, speed in links], most)


def pattern(name: Name) -> str:
    """A name with # for each of its numbers, so that names of one kind are equal."""
    return re.sub(r"\d+", "#", plain(name))


def link_census(links: Iterable[NamedLink]) -> list[tuple[int, NamedLink]]:
    """How many links there are of each kind, with the first as an example."""
    kinds = defaultdict(list)
    for link in links:
        kinds[pattern(link.source), pattern(link.target), link.bandwidth].append(link)
    return sorted(((len(alike), alike[0]) for alike in kinds.values()), key=lambda row: -row[0])


def slow_links(topology: Topology) -> dict[int, Fraction]:
    """The links that are slower than most of their like, by position, with the rate of those."""
    kinds, rates = (
        [*map(pattern, topology.names)],
        defaultdict[tuple[str, str], Counter[Fraction]](Counter),
    )
    for source, target, speed, _ in topology.links:
        rates[kinds[source], kinds[target]][speed] += 1
    usual = {kind: max(counts, key=lambda r: (counts[r], r)) for kind, counts in rates.items()}
    return {
        index: usual[kind]
        for index, (source, target, speed, _) in enumerate(topology.links)
        if speed < usual[kind := (kinds[source], kinds[target])]
        and _RARER * rates[kind][speed] <= rates[kind][usual[kind]]
    }


def signed_percent(part: Fraction) -> str:
    return f"{float(100 * part):+.3g}%"
