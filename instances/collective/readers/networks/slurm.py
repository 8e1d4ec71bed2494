"""A network from Slurm's topology.conf, in its tree or its block form.

The file says what hangs from what, but gives no cable counts. So each host is taken to put all
its NICs on its leaf, and each switch to have as much bandwidth upwards as downwards.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from tightcut.instances.collective.hardware.generators import oversubscription
from tightcut.instances.collective.hardware.hints import Hints, natural_order
from tightcut.instances.collective.hardware.hostlist import expand_hostlist
from tightcut.instances.collective.hardware.network import Cable, Network, Nics
from tightcut.instances.collective.reachability import components
from tightcut.instances.collective.topology import check_size
from tightcut.instances.collective.units import parse_rate
from tightcut.instances.errors import InputError, located, option, quoted, some, suggestion
from tightcut.instances.exact import whole

_KEYS = ("switchname", "blockname", "nodes", "switches", "linkspeed", "blocksizes")
_KEY = re.compile(r"(?<![^\s;])(\w+)\s*=")
_ENTRY = re.compile(r"^[ \t>]*(Switch|Block|Ring)Name\s*=", re.IGNORECASE | re.MULTILINE)


@dataclass
class Switch:
    line: int
    hosts: list[str] = field(default_factory=list)
    switches: list[str] = field(default_factory=list)
    speed: str = ""
    is_block: bool = False


@dataclass
class Listing:
    """The entries of a file, by name."""

    switches: dict[str, Switch] = field(default_factory=dict)
    block_sizes: list[int] = field(default_factory=list)
    links: int = 0

    def add(self, name: str, switch: Switch, hosts: str, children: str) -> None:
        """`hosts` and `children` are host lists."""
        if name in self.switches:
            raise InputError(f"{quoted(name)} is already on line {self.switches[name].line}")
        below = (list(dict.fromkeys(expand_hostlist(names))) for names in (hosts, children))
        switch.hosts, switch.switches = below
        self.links += 2 * (len(switch.hosts) + len(switch.switches))
        check_size(0, self.links)
        self.switches[name] = switch


def looks_like_slurm(text: str) -> bool:
    return bool(_ENTRY.search(text))


def read_slurm(text: str, nics: Nics, hints: Hints) -> Network:
    return network_of(_parse(text), nics, hints)


def network_of(listing: Listing, nics: Nics, hints: Hints) -> Network:
    switches, network = listing.switches, Network()
    for switch in switches.values():
        for child in switch.switches:
            if child not in switches:
                hint = suggestion(child, switches)
                raise InputError(
                    f"line {switch.line}: no line names the switch {quoted(child)}{hint}"
                )
    network.blocks = {h: name for name, s in switches.items() if s.is_block for h in s.hosts}
    if network.blocks:
        _add_block_levels(switches, listing.block_sizes)
        network.assumptions.append("each block has one leaf switch, and switches join the blocks")
    if hints.add_root or network.blocks:
        _add_root(switches)
    network.switches = dict.fromkeys(switches, False)
    _add_hosts(network, switches, nics, hints)
    _add_uplinks(network, switches, hints)
    return network


def check_joined(network: Network) -> None:
    parts = components(network.hosts, ((cable.a, cable.b) for cable in network.cables))
    if len(parts) > 1:
        raise InputError(
            f"no switch joins the {len(parts)} parts that hold {some([p[0] for p in parts])}; give "
            f"{option('add_root', True)} to put one above them, or choose a part with "
            f"{option('keep_hosts')}"
        )


def _entries(text: str) -> Iterator[tuple[int, str]]:
    """The logical lines, without comments, each with the number of its first line."""
    pending, start = "", 0
    for number, raw in enumerate([*text.splitlines(), ""], start=1):
        line, start = pending + raw.partition("#")[0].strip().lstrip("> "), start or number
        if line.endswith("\\"):
            pending = line[:-1]
            continue
        yield start, line
        pending, start = "", 0


def _parse(text: str) -> Listing:
    listing = Listing()
    for number, line in _entries(text):
        with located(f"line {number}"):
            if re.match(r"include\s", line, re.IGNORECASE):
                raise InputError("Include is not followed; put that file's lines in its place")
            before, *pieces = _KEY.split(line)
            if not pieces or before.strip():
                if listing.switches and re.search(r"[=\[]|name", line, re.IGNORECASE):
                    raise InputError(f"{quoted(line)} is no entry; end a continued line with \\")
                continue  # A title or a prompt.
            fields = _fields(pieces)
            if "blocksizes" in fields:
                listing.block_sizes = [
                    whole(size.strip(), "a block size", 1, 10**9)
                    for size in fields["blocksizes"].split(",")
                ]
                continue
            name = fields.get("switchname") or fields.get("blockname")
            if not name:
                raise InputError("the line has no SwitchName or BlockName")
            switch = Switch(
                number, speed=fields.get("linkspeed", ""), is_block="blockname" in fields
            )
            listing.add(name, switch, fields.get("nodes", ""), fields.get("switches", ""))
    return listing


def _fields(pieces: list[str]) -> dict[str, str]:
    fields = {}
    for key, value in zip(pieces[::2], pieces[1::2], strict=True):
        if key.lower() == "ringname":
            raise InputError("rings are not read; describe one as an edge list, or use ring:N")
        if key.lower() not in _KEYS:
            raise InputError(f"unknown key {quoted(key)}{suggestion(key, _KEYS)}")
        if key.lower() in fields:
            raise InputError(f"{key} stands twice on the line")
        fields[key.lower()] = value.strip().strip('";')
    return fields


def _tops(switches: dict[str, Switch]) -> list[str]:
    children = {child for switch in switches.values() for child in switch.switches}
    return [name for name in switches if name not in children]


def _add_switch(switches: dict[str, Switch], name: str, children: list[str]) -> None:
    while name in switches:
        name += "+"
    switches[name] = Switch(0, switches=children)


def _add_root(switches: dict[str, Switch]) -> None:
    if len(tops := _tops(switches)) > 1:
        _add_switch(switches, "root", tops)


def _add_block_levels(switches: dict[str, Switch], sizes: list[int]) -> None:
    """For each of BlockSizes after the first, add switches that join runs of smaller blocks."""
    for smaller, size in pairwise(sizes):
        if size <= smaller or size % smaller:
            raise InputError(f"BlockSizes: {size} is no multiple of the {smaller} before it")
        tops, each = _tops(switches), size // smaller
        for start in range(0, len(tops), each) if len(tops) > 1 else ():
            _add_switch(switches, f"blocks-of-{size}-{start // each}", tops[start : start + each])


def _add_hosts(network: Network, switches: dict[str, Switch], nics: Nics, hints: Hints) -> None:
    leaves = defaultdict(list)
    for name, switch in switches.items():
        for host in switch.hosts:
            leaves[host].append(name)
    if not leaves:
        raise InputError("no line lists any Nodes")
    check_size(len(leaves) * len(nics.names), 0)
    rates = {name: _rate(s, nics, hints, network) for name, s in switches.items() if s.hosts}
    network.hosts = sorted(leaves, key=natural_order)
    for host, own in leaves.items():
        for turn in range(max(len(own), len(nics.names))):
            leaf, nic = own[turn % len(own)], nics.names[turn % len(nics.names)]
            network.cables.append(Cable(host, leaf, rates[leaf], nic))
    if shared := [host for host, own in leaves.items() if len(own) > 1]:
        network.assumptions.append(
            f"the hosts that stand under several leaves ({some(shared)}) have cables to each "
            f"({option('remove_link')})"
        )


def _rate(leaf: Switch, nics: Nics, hints: Hints, network: Network) -> Fraction:
    """Slurm gives LinkSpeed no unit, so it counts only where it states its own."""
    if hints.link_rate is None and re.search(r"[a-z]$", leaf.speed, re.IGNORECASE):
        with located(f"line {leaf.line}"):
            return parse_rate(leaf.speed, "LinkSpeed")
    if nics.rate is None:
        cause = "LinkSpeed has no unit" if leaf.speed else "the file gives no rates"
        raise InputError(
            f"{cause}; give the rate of a host's cable as "
            f"{option('load_topology.link_rate', '400Gbps')}"
        )
    if leaf.speed:
        network.assumptions.append(
            f"a host's cable carries {float(nics.rate):g} GB/s, not LinkSpeed "
            f"({option('load_topology.link_rate')})"
        )
    return nics.rate


def _add_uplinks(network: Network, switches: dict[str, Switch], hints: Hints) -> None:
    ratio, parents = oversubscription(hints), defaultdict(list)
    downwards: dict[str, Fraction] = defaultdict(Fraction)
    for cable in network.cables:
        downwards[cable.b] += cable.rate
    for name, switch in switches.items():
        for child in switch.switches:
            parents[child].append(name)
    try:
        order = [*TopologicalSorter({n: s.switches for n, s in switches.items()}).static_order()]
    except CycleError as error:
        raise InputError(f"the switches {some(error.args[1][1:])} stand above themselves") from None
    for name in order:
        upwards = downwards[name] / (ratio if switches[name].hosts else 1)
        for parent in parents[name] if upwards else ():
            network.cables.append(Cable(name, parent, upwards / len(parents[name])))
            downwards[parent] += upwards / len(parents[name])
    if hints.oversubscription is None and any(parents.values()):
        network.assumptions.append(
            f"each switch has as much bandwidth upwards as downwards ({option('oversubscription')})"
        )
