"""One machine: its GPUs, the NVLink or xGMI between them, its PCIe tree and its NICs.

PCIe bridges and NUMA nodes are switches, whose link upwards is shared by everything below. Only
the part of that tree which carries traffic enters a fabric: all of it if NVLink does not join all
the GPUs, and otherwise just the way from each NIC to its nearest GPUs.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from tightcut.instances.collective.hardware.catalogue import GpuModel
from tightcut.instances.collective.hardware.hints import Hints, Rate, matching
from tightcut.instances.collective.reachability import components
from tightcut.instances.collective.topology import (
    MAX_BANDWIDTH,
    Node,
    Topology,
    TopologyBuilder,
    distinct_ranks,
)
from tightcut.instances.errors import InputError, option, some

CPU_INTERCONNECT = "cpu-interconnect"
UNLIMITED = Rate(MAX_BANDWIDTH)


class Wire(NamedTuple):
    a: str
    b: str
    rate: Rate
    latency: Fraction | None = None


class Uplink(NamedTuple):
    parent: str
    rate: Rate


class Port(NamedTuple):
    """A NIC as the network sees it: the node that it hangs from, and the rate of the way there."""

    name: str
    node: str
    limit: Rate


@dataclass
class UsedPart:
    """The part of a host that carries traffic. A switch is marked if it can copy and add."""

    switches: dict[str, bool]
    wires: list[Wire]
    ports: list[Port] = field(default_factory=list)

    @property
    def assumptions(self) -> list[str]:
        return [text for wire in self.wires for text in wire.rate.assumed]


@dataclass
class Host:
    """One machine. `wires` and `switches` join its GPUs, and `uplinks` is its PCIe tree.

    `nics` are leaves of that tree, with their rates if known. `nic_assumptions` are reported only
    if the host joins a network. `stated` has the nodes as a `Topology` gave them, if one did.
    """

    gpus: list[str]
    model: GpuModel | None = None
    switches: dict[str, bool] = field(default_factory=dict)
    wires: list[Wire] = field(default_factory=list)
    uplinks: dict[str, Uplink] = field(default_factory=dict)
    cpus: set[str] = field(default_factory=set)
    nics: dict[str, Fraction | None] = field(default_factory=dict)
    assumptions: list[str] = field(default_factory=list)
    nic_assumptions: list[str] = field(default_factory=list)
    stated: dict[str, Node] = field(default_factory=dict)

    @classmethod
    def of(cls, topology: Topology) -> "Host":
        """Any fabric as the inside of one machine."""
        if not topology.is_duplex:
            raise InputError("a host's links must be the same both ways")
        names = [str(name) for name in topology.names]
        host = cls([names[node] for node in topology.ranks])
        host.switches = {
            str(node.name): node.name in topology.capable_switches
            for node in topology.nodes
            if not node.is_compute
        }
        host.stated = {str(node.name): node for node in topology.nodes}
        host.wires = [
            Wire(names[link.source], names[link.target], Rate(link.bandwidth), link.latency)
            for link in topology.links
            if link.source < link.target
        ]
        host.assumptions += topology.assumptions
        return host

    def add_gpu_switch(self, rates: dict[str, Rate]) -> None:
        name = f"nvswitch{len(self.switches)}"
        self.switches[name] = bool(self.model and self.model.in_network)
        self.wires += [Wire(gpu, name, rate) for gpu, rate in rates.items()]

    def add_cpu(self, name: str, rate: Rate) -> None:
        self.cpus |= {name, CPU_INTERCONNECT}
        self.uplinks[name] = Uplink(CPU_INTERCONNECT, rate)

    def add_nic(self, name: str, speed: Fraction | None, uplink: Uplink) -> None:
        self.nics[name], self.uplinks[name] = speed, uplink

    def topology(self, ranks: Iterable[int] | None = None) -> Topology:
        """The host by itself, with only the chosen GPUs."""
        count = len(self.gpus)
        gpus = [
            self.gpus[r] for r in distinct_ranks(range(count) if ranks is None else ranks, count)
        ]
        used, builder = self.used_part(gpus, []), TopologyBuilder()
        for gpu in gpus:
            builder.add_compute(gpu)
        for switch, is_capable in used.switches.items():
            builder.add_switch(switch, capable=is_capable)
        for wire in used.wires:
            builder.add_link(wire.a, wire.b, wire.rate.value, wire.latency)
        return builder.build(used.assumptions + self.assumptions)

    def choose_nics(self, hints: Hints) -> list[str]:
        """The NICs for the network: the fastest, and of those the nearest to GPUs."""
        if not self.nics:
            for rank, gpu in enumerate(self.gpus):
                given = hints.given_rate("pcie")
                self.add_nic(f"nic{rank}", None, Uplink(gpu, Rate(given) if given else UNLIMITED))
            self.nic_assumptions.append(
                f"each GPU has a NIC of its own ({option('nics')} picks some)"
            )
        if hints.nics is not None:
            return matching(hints.nics, self.nics, "nics")
        below = self._gpus_below(self.gpus)

        def merit(nic: str) -> tuple[Fraction, int]:
            way = self._way_to_gpus(nic, below)
            return self.nics[nic] or Fraction(0), -len(self.cpus.intersection(way))

        best = max(map(merit, self.nics))
        if others := [nic for nic in self.nics if merit(nic) != best]:
            self.nic_assumptions.append(
                f"the slower or more distant NICs {some(others)} carry no GPU traffic "
                f"({option('nics')})"
            )
        return [nic for nic in self.nics if nic not in others]

    def used_part(self, gpus: Sequence[str], nics: Sequence[str]) -> UsedPart:
        """What carries traffic when only these GPUs and NICs are in use."""
        present = {*gpus, *self.switches}
        wires = [wire for wire in self.wires if {wire.a, wire.b} <= present]
        degree = Counter(end for wire in wires for end in wire[:2])
        idle = {switch for switch in self.switches if degree[switch] < 2}
        used = UsedPart(
            {name: is_capable for name, is_capable in self.switches.items() if name not in idle},
            [wire for wire in wires if idle.isdisjoint(wire[:2])],
        )
        is_joined = len(components(gpus, ((wire.a, wire.b) for wire in wires))) <= 1
        ways = [] if is_joined else [self._ancestry(device) for device in (*gpus, *nics)]
        below = self._gpus_below(gpus)
        for nic in nics if is_joined else ():
            ways.append(way := self._way_to_gpus(nic, below))
            ways += [up[: up.index(way[-1]) + 1] for up in map(self._ancestry, below[way[-1]])]
        kept = dict.fromkeys(node for way in ways for node in way[:-1])
        tree = _UsedTree(self, kept, used)
        for top in [node for node in tree.children if node not in kept]:
            tree.add_top(top, may_pair=is_joined)
        used.ports.sort(key=lambda port: nics.index(port.name))
        return used

    def _ancestry(self, node: str) -> list[str]:
        way = [node]
        while way[-1] in self.uplinks:
            way.append(self.uplinks[way[-1]].parent)
        return way

    def _gpus_below(self, gpus: Sequence[str]) -> dict[str, list[str]]:
        below = defaultdict(list)
        for gpu in gpus:
            for node in self._ancestry(gpu):
                below[node].append(gpu)
        return below

    def _way_to_gpus(self, nic: str, below: dict[str, list[str]]) -> list[str]:
        way = self._ancestry(nic)
        return next((way[: i + 1] for i, node in enumerate(way) if below[node]), way)


class _UsedTree:
    """Copies the `kept` nodes of a PCIe tree into `used`, merging links that are in series."""

    def __init__(self, host: Host, kept: Iterable[str], used: UsedPart) -> None:
        self.host, self.used = host, used
        self.children: dict[str, list[str]] = {}
        for node in kept:
            self.children.setdefault(host.uplinks[node].parent, []).append(node)

    def branch(self, node: str, rate: Rate) -> tuple[str, Rate]:
        """The first device or fork from `node` downwards, and the rate of the way to it."""
        while node not in self.host.gpus and len(self.children.get(node, ())) == 1:
            (node,) = self.children[node]
            rate = self.host.uplinks[node].rate.then(rate)
        return node, rate

    def branches(self, node: str) -> list[tuple[str, Rate]]:
        below = self.children.get(node, ())
        return [self.branch(child, self.host.uplinks[child].rate) for child in below]

    def add_top(self, top: str, *, may_pair: bool) -> None:
        """With `may_pair`, a switch with as many NICs as GPUs gives each GPU its own NIC."""
        top, _ = self.branch(top, UNLIMITED)
        branches = self.branches(top)
        gpus = [branch for branch in branches if branch[0] in self.host.gpus]
        nics = [branch for branch in branches if branch[0] in self.host.nics]
        if may_pair and 2 * len(gpus) == 2 * len(nics) == len(branches):
            for (gpu, down), (nic, up) in zip(gpus, nics, strict=True):
                self.used.ports.append(Port(nic, gpu, down.then(up)))
        else:
            self.add(top)

    def add(self, node: str) -> None:
        if node not in self.host.gpus:
            self.used.switches[node] = False
        for child, rate in self.branches(node):
            if child in self.host.nics:
                self.used.ports.append(Port(child, node, rate))
            else:
                self.used.wires.append(Wire(child, node, rate))
                self.add(child)
