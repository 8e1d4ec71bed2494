"""Links by what they are to an operator, such as "every GPU's NIC". Roles are read from names."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from tightcut.instances.collective.topology import Topology
from tightcut.reports.collective.bottleneck import NamedLink
from tightcut.reports.text import first_few, plain

# What a rank's link is called, by the name of the switch at its other end.
_PORTS = (
    ("nvswitch|nvlink", "NVLink"),
    ("pci|cpu|numa|socket", "PCIe link"),
    ("nic|mlx|hca|network|leaf|rail|^tor", "NIC"),
)
_MOST_NAMES, _MOST_ROLES = 4, 3

_Role = tuple[str, str, str]  # What it is called, whose it is, and the kind of its other end.


def roles_text(links: Iterable[NamedLink], topology: Topology) -> str:
    """A phrase for each role among the links, the commonest first, whatever their direction."""
    chosen = {frozenset(map(topology.find, link[:2])) for link in links}
    kinds = [_kind(name) for name in topology.names]
    is_rank = [node.is_compute for node in topology.nodes]
    cables: dict[_Role, list[tuple[int, int]]] = defaultdict(list)
    for a, b in dict.fromkeys(tuple(sorted(link[:2])) for link in topology.links):
        near, far = (b, a) if (not is_rank[b], kinds[b]) < (not is_rank[a], kinds[a]) else (a, b)
        port = _port(kinds[far]) if is_rank[near] and not is_rank[far] else None
        role = (port, kinds[near], "") if port else ("link", kinds[near], kinds[far])
        cables[role].append((near, far))
    phrases = []
    for role, alike in cables.items():
        if own := [cable for cable in alike if frozenset(cable) in chosen]:
            phrases.append((-len(own), _phrase(role, own, len(alike), topology)))
    return "; ".join(first_few([text for _, text in sorted(phrases)], _MOST_ROLES))


def _kind(name: object) -> str:
    """A node's name without its host and its number.

    >>> _kind("dgx-07/gpu3"), _kind("leaf-1-2"), _kind(5)
    ('GPU', 'leaf', 'node')
    """
    kind = re.sub(r"[-_.:,]*\d+", "", plain(name).rpartition("/")[2]) or "node"
    return "GPU" if kind.lower() == "gpu" else kind


def _port(switch: str) -> str | None:
    return next((port for words, port in _PORTS if re.search(words, switch.lower())), None)


def _phrase(role: _Role, own: Sequence[tuple[int, int]], alike: int, topology: Topology) -> str:
    (noun, owner, other), names = role, topology.names
    if len(own) == alike > 1:
        return f"every {owner}-to-{other} link" if other else f"every {owner}'s {noun}"
    if other and len(own) == 1:
        return f"the link between {plain(names[own[0][0]])} and {plain(names[own[0][1]])}"
    owners = list(dict.fromkeys(plain(names[near]) for near, _ in own))
    whose = ", ".join(first_few(owners, _MOST_NAMES))
    if other:
        return f"{len(own):,} of the {alike:,} {owner}-to-{other} links, at {whose}"
    return f"the {noun}{'s' * (len(own) > 1)} of {whose}"
