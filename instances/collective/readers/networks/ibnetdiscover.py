"""An InfiniBand network from `ibnetdiscover`: its usual form, that of -p, or an ibsim net file.

Each cable is listed from both ends. Only an adapter's description ties it to a host.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from fractions import Fraction

from tightcut.instances.collective.hardware.catalogue import INFINIBAND_LANES
from tightcut.instances.collective.hardware.hints import natural_order
from tightcut.instances.collective.hardware.network import Cable, Network, Nics
from tightcut.instances.errors import InputError, located, option, quoted, some

_FLAGS = re.IGNORECASE | re.ASCII
_HEADER = re.compile(r'(Switch|Ca|Hca|Rt)\s+\d+\s+"([^"]+)"[^#]*(?:#\s*"(.*)")?', _FLAGS)
_PORT = re.compile(r'\[(\d{1,4})\][^"#]*"([^"]+)"\s*\[(\d{1,4})\]([^#]*)(?:#(.*))?', _FLAGS)
_END = r"(CA|SW|RT)\s+\d+\s+(\d{1,4})\s+(0x[0-9a-f]+)"
_PORT_ROW = re.compile(rf"{_END}\s+(\S+\s+\S+)\s+-\s+{_END}\s+\(\s*'(.*?)' - '(.*)'\s*\)", _FLAGS)
_RATE = re.compile(r"\b(1|2|4|8|12)x\s*([A-Z]DR(?:10)?)\b", _FLAGS)
_ANY_RECORD = re.compile(rf'^[ \t>]*((Switch|Ca|Hca)\s+\d+\s+["\u201c]|{_END})', _FLAGS | re.M)
_NO_HOST_NAME = re.compile(r"$|(MT\d+|Mellanox|NVIDIA|ConnectX\S*|QLogic|\(none\))(\s|$)", _FLAGS)
_DEFAULT_HOST_NAME = re.compile(r"(localhost(\.localdomain)?|ubuntu)(\s|$)", _FLAGS)
_MANAGER = re.compile(r"ufm(?![a-z])", _FLAGS)

_End = tuple[str, int]  # A node's id and its port.


@dataclass
class Node:
    is_switch: bool
    description: str | None


@dataclass
class Listing:
    """The file's records: `nodes` by id, the far end of each port, and each end's rate.

    `mentions` has the line and the comment of the first port that leads to each node.
    """

    nodes: dict[str, Node] = field(default_factory=dict)
    peers: dict[_End, _End] = field(default_factory=dict)
    rates: dict[tuple[_End, _End], dict[_End, Fraction | None]] = field(default_factory=dict)
    mentions: dict[str, tuple[int, str]] = field(default_factory=dict)

    def add_cable(self, near: _End, far: _End, rate_text: str) -> None:
        for end, other in ((near, far), (far, near)):
            if self.peers.setdefault(end, other) != other:
                raise InputError(
                    f"port {end[1]} of {quoted(end[0])} leads both to {quoted(other[0])} port "
                    f"{other[1]} and to {quoted(self.peers[end][0])} port {self.peers[end][1]}; "
                    "save the output again"
                )
        found = _RATE.search(rate_text)
        lane = INFINIBAND_LANES.get(found[2].upper()) if found else None
        rate = int(found[1]) * lane if found and lane else None
        self.rates.setdefault((min(near, far), max(near, far)), {})[near] = rate


def looks_like_ibnetdiscover(text: str) -> bool:
    return bool(_ANY_RECORD.search(text))


def read_ibnetdiscover(text: str, nics: Nics) -> Network:
    return network_of(_parse(text), nics)


def network_of(listing: Listing, nics: Nics) -> Network:
    network = Network()
    names = _switch_names(listing)
    network.switches = dict.fromkeys(sorted(names.values(), key=natural_order), False)
    engines = {
        node_id
        for node_id, node in listing.nodes.items()
        if not node.is_switch and "aggregation node" in (node.description or "").lower()
    }
    for (near, _), (far, _) in listing.peers.items():
        if near in engines and far in names:
            network.switches[names[far]] = True
    if engines:
        network.assumptions.append(
            f"aggregation nodes ({len(engines)}) are no hosts but parts of switches, which add "
            f"and copy only with {option('in_network', True)}"
        )
    adapters = _adapters(listing, engines, network.assumptions)
    network.hosts = sorted({host for host, _ in adapters.values()}, key=natural_order)
    if not network.hosts:
        raise InputError("the file lists no host adapter; save all of the output")
    ends = {node_id: (name, "") for node_id, name in names.items()} | adapters
    _add_cables(network, listing, ends, nics.rate)
    return network


def _parse(text: str) -> Listing:
    listing, current = Listing(), None
    for number, raw in enumerate(re.sub("[\u201c\u201d]", '"', text).splitlines(), start=1):
        line = raw.strip().lstrip("> \t")
        with located(f"line {number}"):
            if header := _HEADER.match(line):
                current = header[2]
                listing.nodes[current] = Node(header[1].lower() in ("switch", "rt"), header[3])
            elif current and (port := _PORT.match(line)):
                rate = (port[5] or "").rpartition('"')[2]
                listing.add_cable((current, int(port[1])), (port[2], int(port[3])), rate)
                listing.mentions.setdefault(port[2], (number, port[5] or ""))
            elif row := _PORT_ROW.match(line):
                for kind, guid, description in (row.group(1, 3, 8), row.group(5, 7, 9)):
                    listing.nodes[guid.lower()] = Node(kind.upper() != "CA", description)
                near, far = (row[3].lower(), int(row[2])), (row[7].lower(), int(row[6]))
                listing.add_cable(near, far, row[4])
            elif re.match(rf"\[\d|{_END}.* - (CA|SW)|(Switch|Ca|Hca)\s+\d", line, _FLAGS):
                raise InputError(f"{quoted(line)} is damaged or cut off; save the output again")
    for node_id, (number, comment) in listing.mentions.items():
        if node_id.upper().startswith("H-") and (described := re.search('"(.*)"', comment)):
            listing.nodes.setdefault(node_id, Node(False, described[1]))
        if node_id not in listing.nodes:
            raise InputError(
                f"line {number}: {quoted(node_id)} has no record of its own, so the file is cut "
                "off; save all of `ibnetdiscover`"
            )
    return listing


def _switch_names(listing: Listing) -> dict[str, str]:
    """From "MF0;leaf7:MQM9701/U1" comes leaf7. Switches that share a name get their id too."""
    names = {}
    for node_id, node in listing.nodes.items():
        if node.is_switch:
            name = (node.description or "").strip() or node_id
            managed = re.fullmatch(r"MF\d+;([^:]+):[^/]*(.*?)(/U1)?", name, _FLAGS)
            names[node_id] = managed[1] + managed[2] if managed else name
    uses = Counter(names.values())
    return {key: name if uses[name] == 1 else f"{name} {key}" for key, name in names.items()}


def _adapters(
    listing: Listing, engines: set[str], assumptions: list[str]
) -> dict[str, tuple[str, str]]:
    """For each adapter that belongs to a compute host, that host and the adapter's own name."""
    described = {
        node_id: (node.description or "").strip()
        for node_id, node in listing.nodes.items()
        if not node.is_switch and node_id not in engines
    }
    named = {
        node_id: (text.split()[0], " ".join(text.split()[1:]))
        for node_id, text in described.items()
        if not (_NO_HOST_NAME.match(text) or _DEFAULT_HOST_NAME.match(text))
    }
    if not named:
        assumptions.append("each adapter is a host of its own, since none carries a host name")
        return {node_id: (node_id, "") for node_id in described}
    if nameless := [text for node_id, text in described.items() if node_id not in named]:
        assumptions.append(
            f"the {len(nameless)} adapters with no host name ({some(sorted(set(nameless)))}) are "
            "idle; set their node descriptions to include them"
        )
    managers = {host for host, _ in named.values() if _MANAGER.search(host)}
    if managers == {host for host, _ in named.values()}:
        return named
    if managers:
        assumptions.append(f"the fabric managers ({some(sorted(managers))}) run no ranks")
    return {node_id: end for node_id, end in named.items() if end[0] not in managers}


def _add_cables(
    network: Network, listing: Listing, ends: dict[str, tuple[str, str]], default: Fraction | None
) -> None:
    doubts: dict[str, list[str]] = {}
    for ((near, near_port), (far, far_port)), by_end in listing.rates.items():
        if near not in ends or far not in ends:
            continue
        (a, a_adapter), (b, b_adapter) = ends[near], ends[far]
        label, rates = f"{a}[{near_port}] to {b}[{far_port}]", set(filter(None, by_end.values()))
        if a == b:
            doubts.setdefault("cables that loop back ({}) carry nothing", []).append(label)
            continue
        rate = min(rates, default=default)
        if rate is None:
            raise InputError(
                f"the cable {quoted(label)} has no rate; give {option('load_topology.link_rate')}"
            )
        if not rates:
            remedy = option("load_topology.link_rate")
            doubt = f"cables with no rate ({{}}) carry {float(rate):g} GB/s ({remedy})"
            doubts.setdefault(doubt, []).append(label)
        if len(rates) > 1:
            doubt = (
                f"cables whose ends disagree ({{}}) run at the lower rate ({option('set_link')})"
            )
            doubts.setdefault(doubt, []).append(label)
        if len(by_end) == 1:
            doubt = (
                f"cables that only one end lists ({{}}) work both ways ({option('remove_link')})"
            )
            doubts.setdefault(doubt, []).append(label)
        network.cables.append(Cable(a, b, rate, a_adapter or near, b_adapter or far))
    network.assumptions += [doubt.format(some(labels, 2)) for doubt, labels in doubts.items()]
