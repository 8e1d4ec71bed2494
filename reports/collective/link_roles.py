"""Links by what they are to an operator, such as "every GPU's NIC". Roles are read from names."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from fractions import Fraction
from functools import lru_cache

from tightcut.instances.collective.problem import Problem
from tightcut.instances.collective.topology import Topology
from tightcut.reports.collective.bottleneck import Bottleneck, NamedLink
from tightcut.reports.text import first_few, plain

# What a rank's link is called, by the name of the switch at its other end.
_PORTS = (
    ("nvswitch|nvlink", "NVLink"),
    ("pci|cpu|numa|socket", "PCIe link"),
    ("nic|mlx|hca|network|leaf|rail|^tor", "NIC"),
)
_MOST_NAMES, _MOST_ROLES = 4, 3

_Role = tuple[str, str, str]  # What it is called, whose it is, and the kind of its other end.
_Cable = tuple[int, int]


def roles_text(links: Iterable[NamedLink], topology: Topology) -> str:
    """A phrase for each role among the links, the commonest first, whatever their direction."""
    return _text(_cables_by_role(topology), _ends(links, topology), topology)


def full_roles_text(
    limit: Bottleneck,
    problem: Problem,
    loads: Sequence[Fraction],
    algbw: Fraction,
    own_text: Callable[[], str],
) -> str:
    """A proof needs only one of many alike hosts, so this adds the others that are as full.

    A cable is full if either direction is at this algbw. Those of idle ranks do not count.
    """
    topology, (over, under) = problem.topology, algbw.as_integer_ratio()
    cables, chosen = _cables_by_role(topology), _ends(limit.links, topology)
    index, groups_of = topology.link_index, {node: set[int]() for node in topology.ranks}
    for group, operation in enumerate(problem.operations):
        for node in operation.members:
            groups_of[node].add(group)

    def is_full(link: int | None) -> bool:
        if link is None:
            return False
        load, rate = loads[link], topology.links[link].bandwidth
        return load.numerator * over * rate.denominator == rate.numerator * under * load.denominator

    alike = {cable for own in cables.values() if not chosen.isdisjoint(own) for cable in own}
    full = {(a, b) for a, b in alike if is_full(index.get((a, b))) or is_full(index.get((b, a)))}
    if all(groups_of.get(near) == set() for near, _ in alike - full):
        return _text(cables, alike, topology)
    within = {(a, b) for a, b in alike if groups_of.get(a, set()) & groups_of.get(b, set())}
    if chosen & alike <= within <= full:
        return "every link between two GPUs of a group"
    if len(more := full - chosen) >= len(chosen & alike):
        return f"{own_text()}; as full: {_text(cables, more, topology)}"
    return own_text()


def _ends(links: Iterable[NamedLink], topology: Topology) -> set[_Cable]:
    ends = [(topology.find(link.source), topology.find(link.target)) for link in links]
    return {*ends, *((b, a) for a, b in ends)}


def _cables_by_role(topology: Topology) -> dict[_Role, list[_Cable]]:
    kinds = [_kind(name) for name in topology.names]
    hosts = [str(name).rpartition("/")[0] for name in topology.names]
    ports = {kind: _port(kind) for kind in set(kinds)}
    # Of a cable's ends, a rank comes first, and then whatever is inside a host.
    order = [
        (not n.is_compute, not host, k)
        for n, host, k in zip(topology.nodes, hosts, kinds, strict=True)
    ]
    cables: dict[_Role, list[_Cable]] = defaultdict(list)
    for a, b in dict.fromkeys((a, b) if a < b else (b, a) for a, b, _, _ in topology.links):
        near, far = (b, a) if order[b] < order[a] else (a, b)
        is_rank, to_switch = not order[near][0], order[far][0]
        port = ports[kinds[far]] if is_rank and to_switch else None
        if hosts[near] and not hosts[far] and to_switch and port != "NVLink":
            role = "NIC", kinds[near] if is_rank else "host", ""
        else:
            role = (port, kinds[near], "") if port else ("link", kinds[near], kinds[far])
        cables[role].append((near, far))
    return cables


def _text(cables: Mapping[_Role, Sequence[_Cable]], chosen: Set[_Cable], topology: Topology) -> str:
    phrases = []
    for role, alike in cables.items():
        if own := [cable for cable in alike if cable in chosen]:
            phrases.append((-len(own), _phrase(role, own, len(alike), topology)))
    return "; ".join(first_few([text for _, text in sorted(phrases)], _MOST_ROLES))


def _kind(name: object) -> str:
    """A node's name without its host and its number.

    >>> _kind("dgx-07/gpu3"), _kind("leaf-1-2"), _kind(5)
    ('GPU', 'leaf', 'node')
    """
    return _without_numbers(str(name).rpartition("/")[2])


@lru_cache(maxsize=4096)
def _without_numbers(name: str) -> str:
    kind = re.sub(r"[-_.:,]*\d+", "", plain(name)) or "node"
    return "GPU" if kind.lower() == "gpu" else kind


def _port(switch: str) -> str | None:
    return next((port for words, port in _PORTS if re.search(words, switch.lower())), None)


def _phrase(role: _Role, own: Sequence[_Cable], alike: int, topology: Topology) -> str:
    (noun, owner, other), names = role, topology.names
    if len(own) == alike > 1:
        return f"every {owner}-to-{other} link" if other else f"every {owner}'s {noun}"
    if other and len(own) == 1:
        return f"the link between {plain(names[own[0][0]])} and {plain(names[own[0][1]])}"
    links, index = topology.links, topology.link_index

    def rate(cable: _Cable) -> float:
        return min(float(links[index[k]].bandwidth) for k in (cable, cable[::-1]) if k in index)

    # A slow link is likely to be the one that has broken, so it comes first.
    owners = list(dict.fromkeys(plain(names[near]) for near, _ in sorted(own, key=rate)))
    whose = ", ".join(first_few(owners, _MOST_NAMES))
    if other:
        return f"{len(own):,} of the {alike:,} {owner}-to-{other} links, at {whose}"
    return f"the {noun}{'s' * (len(own) > 1)} of {whose}"
