"""The network between hosts, and the cluster that it makes with a description of one host."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import NamedTuple

from tightcut.instances.collective.hardware.hints import Hints, natural_order
from tightcut.instances.collective.hardware.host import Host, Port, UsedPart
from tightcut.instances.collective.topology import Node, Topology, TopologyBuilder, check_size
from tightcut.instances.errors import InputError, option


class Nics(NamedTuple):
    """The NICs that each host brings to a network, and their rate if that is known."""

    names: Sequence[str] = ("nic0",)
    rate: Fraction | None = None

    @classmethod
    def of(cls, host: Host | None, hints: Hints) -> Nics:
        given = hints.given_rate("link")
        if host is None:
            return cls(rate=given)
        names = host.choose_nics(hints)
        if not names:
            raise InputError(f"{option('nics')} names no NIC")
        speeds = [speed for name in names if (speed := host.nics[name])]
        return cls(names, given or min(speeds, default=None))


class Cable(NamedTuple):
    """`parallel` equal full-duplex cables. An end that is a host names its adapter."""

    a: str
    b: str
    rate: Fraction
    a_adapter: str = ""
    b_adapter: str = ""
    parallel: int = 1
    latency: Fraction | None = None


@dataclass
class Network:
    """Hosts, switches and cables. A switch is marked if it can copy and add.

    `blocks` gives each host's Slurm block, if it has one. `stated` is as in `Host`.
    """

    hosts: list[str] = field(default_factory=list)
    switches: dict[str, bool] = field(default_factory=dict)
    cables: list[Cable] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)
    blocks: dict[str, str] = field(default_factory=dict)
    stated: dict[str, Node] = field(default_factory=dict)

    @classmethod
    def of(cls, topology: Topology) -> Network:
        """Any fabric as a network: its compute nodes are the hosts, with an adapter a cable."""
        inside = Host.of(topology)
        network = cls(inside.gpus, inside.switches, assumptions=inside.assumptions)
        network.stated = inside.stated
        for link in topology.links:
            for rate in topology.cables_of(link) if link.source < link.target else ():
                a, b = (str(topology.names[end]) for end in link[:2])
                adapter = f"cable{len(network.cables)}"
                network.cables.append(Cable(a, b, rate, adapter, adapter, latency=link.latency))
        return network

    def with_hosts(self, hosts: list[str]) -> Network:
        kept = {*hosts, *self.switches}
        cables = [cable for cable in self.cables if cable.a in kept and cable.b in kept]
        return replace(self, hosts=hosts, cables=cables)

    def topology(self) -> Topology:
        """The network by itself, with each host as one rank."""
        builder = TopologyBuilder()
        for host in self.hosts:
            builder.add_compute(host)
        self._add_cables(builder, {})
        return builder.build([*self.assumptions, f"each host is one rank ({option('host')})"])

    def with_inside(self, host: Host, nics: Nics) -> Topology:
        """The cluster in which every host is a copy of `host`. Nodes are called HOST/NODE."""
        used = host.used_part(host.gpus, nics.names)
        if len(used.ports) < len(nics.names):
            raise InputError(
                f"a NIC of the host reaches none of its GPUs; leave it out with {option('nics')}"
            )
        check_size(len(self.hosts) * (len(host.gpus) + len(used.switches)), 0)
        builder = TopologyBuilder()
        assumptions = [*used.assumptions, *host.assumptions, *host.nic_assumptions]
        for name in self.hosts:
            for gpu in host.gpus:
                builder.add_compute(f"{name}/{gpu}")
        joined = set(host.switches) if host.model and host.model.rack_scale else set()
        if self.blocks and joined:
            assumptions.append(f"each block is one NVLink domain ({option('gpu', 'b200')} if not)")
        self._add_insides(builder, used, joined)
        ends = self._attach_adapters(builder, used.ports, assumptions)
        assumptions += sorted(self._add_cables(builder, ends))
        cluster = builder.build(assumptions + self.assumptions)
        stated = self.stated | {
            f"{name}/{inner}": node for name in self.hosts for inner, node in host.stated.items()
        }
        nodes = (
            stated.get(str(node.name), node)._replace(name=node.name) for node in cluster.nodes
        )
        return replace(cluster, nodes=tuple(nodes))

    def _add_insides(self, builder: TopologyBuilder, used: UsedPart, joined: set[str]) -> None:
        """Add a copy of `used` for each host. The hosts of a block share the switches `joined`."""
        added = set()
        for host in self.hosts:
            shared = {switch: f"{self.blocks.get(host, host)}/{switch}" for switch in joined}
            for switch, is_capable in used.switches.items():
                if (name := shared.get(switch, f"{host}/{switch}")) not in added:
                    added.add(builder.add_switch(name, capable=is_capable))
            for a, b, rate, latency in used.wires:
                ends = shared.get(a, f"{host}/{a}"), shared.get(b, f"{host}/{b}")
                builder.add_link(*ends, rate.value, latency)

    def _attach_adapters(
        self, builder: TopologyBuilder, ports: list[Port], assumptions: list[str]
    ) -> dict[tuple[str, str], Port]:
        """The node at which each host's adapter ends. Cables on one NIC share a node for it."""
        adapters: dict[str, Counter[str]] = defaultdict(Counter)
        for cable in self.cables:
            adapters[cable.a][cable.a_adapter] += cable.parallel
            adapters[cable.b][cable.b_adapter] += cable.parallel
        by_name, ends, spread = {port.name: port for port in ports}, {}, Counter[int]()
        for host in self.hosts:
            cabled, chosen = adapters[host], by_name
            if not cabled.keys() <= by_name.keys():
                chosen = _spread(cabled, ports)
                spread[len(cabled)] += 1
            load = Counter(chosen[adapter].name for adapter in cabled.elements())
            for port in ports:
                if load[port.name] > 1:
                    nic = builder.add_switch(f"{host}/{port.name}")
                    builder.add_link(f"{host}/{port.node}", nic, port.limit.value)
                    assumptions += port.limit.assumed
            for adapter in cabled:
                port = chosen[adapter]
                node = port.name if load[port.name] > 1 else port.node
                ends[host, adapter] = port._replace(node=f"{host}/{node}")
        if spread:
            counts = ", ".join(f"{hosts} with {count}" for count, hosts in spread.most_common(4))
            assumptions.append(
                f"each host's adapters (hosts: {counts}) are spread evenly, in the order of their "
                f"names, over its {len(ports)} NICs; any other NICs are idle ({option('nics')})"
            )
        return ends

    def _add_cables(self, builder: TopologyBuilder, ends: dict[tuple[str, str], Port]) -> set[str]:
        """Add the switches and cables. Return what was assumed of PCIe links that slow them."""
        for switch, is_capable in self.switches.items():
            builder.add_switch(switch, capable=is_capable)
        assumed = set()
        for cable in self.cables:
            nodes, rate = [], cable.rate
            for end in ((cable.a, cable.a_adapter), (cable.b, cable.b_adapter)):
                port = ends.get(end)
                nodes.append(port.node if port else end[0])
                if port and port.limit.value < rate:
                    rate = port.limit.value
                    held = f"PCIe holds faster network cables to {float(rate):g} GB/s"
                    assumed |= {*port.limit.assumed, f"{held} ({option('pcie_rate')})"}
            builder.add_link(nodes[0], nodes[1], rate, cable.latency, cables=cable.parallel)
        return assumed


def _spread(adapters: Collection[str], ports: list[Port]) -> dict[str, Port]:
    ordered = sorted(adapters, key=natural_order)
    return {name: ports[i * len(ports) // len(ordered)] for i, name in enumerate(ordered)}
