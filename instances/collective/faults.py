"""What has broken in a fabric, by name or pattern, and what is then left of a problem."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from fractions import Fraction
from itertools import count
from typing import NamedTuple

from tightcut.instances.collective.hardware.hostlist import expand_hostlist
from tightcut.instances.collective.point_to_point import Pattern, root_and_shards
from tightcut.instances.collective.problem import Group, Operation, Problem, make_problem
from tightcut.instances.collective.topology import Topology, checked_bandwidth
from tightcut.instances.collective.units import parse_rate
from tightcut.instances.errors import InputError, located, option, quoted, suggestion
from tightcut.instances.exact import positive

Texts = str | Iterable[str] | None


def with_faults(
    topology: Topology, remove: Texts = None, set_link: Texts = None, remove_link: Texts = None
) -> Topology:
    """The fabric with links set ("A,B=RATE") or removed ("A,B"), and without some nodes.

    The ranks that are left keep their order.
    """
    for text in _each(set_link, "set_link"):
        with located(f"{option('set_link')} {quoted(text)}"):
            ends, equals, rate = text.rpartition("=")
            if not equals:
                raise InputError("write the two nodes and the rate, as in gpu0,nvswitch0=150")
            topology = _with_rate(topology, _links_named(topology, ends), rate.strip())
    for text in _each(remove_link, "remove_link"):
        with located(f"{option('remove_link')} {quoted(text)}"):
            cut = _links_named(topology, text)
        links = (link for index, link in enumerate(topology.links) if index not in cut)
        topology = replace(topology, links=tuple(links))
    gone: set[int] = set()
    for text in _each(remove, "remove"):
        with located(f"{option('remove')} {quoted(text)}"):
            gone |= nodes_named(topology, text)
    return _without_nodes(topology, gone) if gone else topology


def with_spares_last(topology: Topology, spare: Texts) -> tuple[Topology, int]:
    """The fabric with the named GPUs as its last ranks, and the number of the others."""
    idle: set[int] = set()
    for text in _each(spare, "spare"):
        with located(f"{option('spare')} {quoted(text)}"):
            if (named := nodes_named(topology, text)).isdisjoint(topology.ranks):
                raise InputError("a spare is a GPU or a host, not a switch")
        idle |= named.intersection(topology.ranks)
    order = sorted(range(len(topology.ranks)), key=lambda rank: topology.ranks[rank] in idle)
    return topology.with_ranks(order) if idle else topology, len(order) - len(idle)


def nodes_named(topology: Topology, text: str) -> set[int]:
    """The nodes that a name, a host's name, a pattern such as "leaf*" or a Slurm list means."""
    if text in topology.node_index:
        return {topology.node_index[text]}
    by_name, found = _nodes_by_name(topology), set[int]()
    for word in expand_hostlist(text) or [text]:
        names = [word] if word in by_name else [n for n in by_name if fnmatchcase(n, word)]
        if not names:
            raise InputError(f"there is no node {quoted(word)}{suggestion(word, by_name)}")
        found.update(*map(by_name.__getitem__, names))
    return found


def _nodes_by_name(topology: Topology) -> Mapping[str, list[int]]:
    """Each node under its own name, and under its host's. Hosts without names are numbered."""
    by_name = defaultdict(list)
    for name, node in topology.node_index.items():
        by_name[name].append(node)
        if "/" in name:
            by_name[name.partition("/")[0]].append(node)
    if len(by_name) == len(topology.nodes) and not any(n.startswith("host") for n in by_name):
        from tightcut.instances.collective.shared_memory import hosts_of  # It loads networkx.

        numbers = defaultdict[int, int](count().__next__)
        for node, host in zip(topology.ranks, hosts_of(topology), strict=True):
            by_name[f"host{numbers[host]}"].append(node)
    return by_name


def _each(texts: Texts, keyword: str) -> Iterator[str]:
    for text in [texts] if isinstance(texts, str | int) else texts or ():
        if not isinstance(text, str | int):
            raise InputError(f"{option(keyword)} takes text or a list of texts, not {quoted(text)}")
        yield str(text).strip()


def _links_named(topology: Topology, text: str) -> set[int]:
    """Names may hold commas themselves, so prefer a split that gives two known nodes."""
    splits = [
        (text[: mark.start()].strip(), text[mark.end() :].strip(), mark[0] != ",")
        for mark in re.finditer(r",(?![^\[]*\])|-?>", text)
    ]
    if not splits:
        raise InputError("write the two nodes with a comma between them, as in gpu0,gpu1")
    known = topology.node_index
    a, b, one_way = max(splits, key=lambda split: sum(name in known for name in split[:2]))
    if a in known and b in known:
        return set(topology.links_between(a, b, one_way))
    near, far = nodes_named(topology, a), nodes_named(topology, b)
    found = {
        index
        for (source, target), index in topology.link_index.items()
        if (source in near and target in far) or (not one_way and source in far and target in near)
    }
    if not found:
        raise InputError(f"there is no link from {quoted(a)} to {quoted(b)}")
    return found


def _with_rate(topology: Topology, indices: Iterable[int], rate: str) -> Topology:
    links, is_share = list(topology.links), rate.endswith("%")
    amount = positive(rate[:-1], "the percentage") / 100 if is_share else parse_rate(rate)
    for index in indices:
        bandwidth = links[index].bandwidth * amount if is_share else amount
        links[index] = links[index]._replace(bandwidth=checked_bandwidth(bandwidth))
    return replace(topology, links=tuple(links))


def _without_nodes(topology: Topology, gone: set[int]) -> Topology:
    kept = [node for node in range(len(topology.nodes)) if node not in gone]
    moved = {old: new for new, old in enumerate(kept)}
    links = tuple(
        link._replace(source=moved[link.source], target=moved[link.target])
        for link in topology.links
        if link.source in moved and link.target in moved
    )
    return replace(topology, nodes=tuple(topology.nodes[node] for node in kept), links=links)


class Remains(NamedTuple):
    """A problem after a fault, and the new position of each node and group that is left."""

    problem: Problem
    nodes: dict[int, int]
    groups: dict[int, int]


def remains_of(problem: Problem, fabric: Topology) -> Remains:
    """The same collectives among the ranks that are left, whose shards keep their proportions.

    A group is lost with its root, or when it has nothing left to move.
    """
    names, index = problem.topology.node_index, fabric.node_index
    nodes = {node: index[name] for name, node in names.items() if name in index}
    rank_at = {node: rank for rank, node in enumerate(fabric.ranks)}
    ranks = {old: rank_at[new] for old, new in nodes.items() if new in rank_at}
    left = {g: own for g, op in enumerate(problem.operations) if (own := _group_left(op, ranks))}
    if not left:
        raise InputError("nothing is left to schedule: the root is gone, or all ranks but one")
    operations = make_problem(fabric, list(left.values())).operations
    remaining = replace(problem, topology=fabric, operations=operations)
    return Remains(remaining, nodes, {old: new for new, old in enumerate(left)})


def _group_left(operation: Operation, ranks: Mapping[int, int]) -> Group | None:
    members, demands, pattern = operation.members, operation.demands, operation.pattern
    alive = [i for i, node in enumerate(members) if node in ranks]
    group = Group(operation.name, [ranks[members[i]] for i in alive], operation.size)
    if len(alive) < 2:
        return None
    if pattern is Pattern.SEND_RECEIVE:
        return group
    if demands and not any(demands[i][j] for i in alive for j in alive if i != j):
        return None
    if demands and pattern:
        root, shards = root_and_shards(pattern, demands)
        return replace(group, root=ranks[members[root]], shards=[shards[i] for i in alive])
    if demands:
        return replace(group, demands=[[demands[i][j] for j in alive] for i in alive])
    if operation.shards is None:
        return group
    parts: list[Fraction] = [operation.shards[i] for i in alive]
    if not any(parts):
        return None
    if operation.collective.is_rooted:
        return replace(group, root=ranks[members[operation.root]])
    return replace(group, shards=parts)
