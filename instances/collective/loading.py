"""From whatever describes a fabric (a preset, a file, a graph) to a topology."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from tightcut.instances.collective.hardware import presets
from tightcut.instances.collective.hardware.generators import GENERATORS, generate
from tightcut.instances.collective.hardware.hints import Hints, Patterns, matching
from tightcut.instances.collective.hardware.host import Host
from tightcut.instances.collective.hardware.network import Network, Nics
from tightcut.instances.collective.readers.graphs.node_link import from_networkx, from_node_link
from tightcut.instances.collective.readers.source import Source
from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import InputError, located, option, spelt, suggestion
from tightcut.instances.exact import Number
from tightcut.instances.files import FilePath, read_text

if TYPE_CHECKING:
    import networkx as nx

TopologySource: TypeAlias = "Topology | nx.Graph[Any] | Mapping[str, Any] | FilePath"

MAX_TOPOLOGY_BYTES = 256 << 20  # Over 100 bytes for each of MAX_LINKS.
_DEFAULT_HOST = "dgx-h100"


def load_topology(
    source: TopologySource,
    *,
    host: TopologySource | None = None,
    keep_hosts: Patterns | None = None,
    ranks: Iterable[int] | None = None,
    in_network: bool = False,
    gpu: str | None = None,
    nvlink: str | None = None,
    nvlink_rate: Number | None = None,
    pcie_rate: Number | None = None,
    cpu_rate: Number | None = None,
    nics: Patterns | None = None,
    link_rate: Number | None = None,
    oversubscription: Number | None = None,
    add_root: bool = False,
    switches: Patterns | None = None,
) -> Topology:
    """A fabric from a preset's name, a file, a networkx graph or node-link data.

    A file is recognised by its content. Rates are GB/s, or text with a unit such as "400Gbps".
    Names may be Slurm host lists with wildcards, such as "dgx-[001-032],login*".

    >>> load_topology("fat-tree:4", host="dgx-h100")
    <Topology: 32 ranks, 5 switches>

    Args:
        host: One machine, described in any of the same ways. Each host of `source` becomes a copy.
        keep_hosts: Keep only the hosts with these names.
        ranks: Keep only these ranks, in this order.
        in_network: Let the switches copy and add whose hardware can.
        gpu: The GPU model, such as "h100".
        nvlink: How NVLink is wired: "switch", "direct", "pairs" or "none".
        nvlink_rate: The rate of one NVLink or xGMI link.
        pcie_rate: The rate of 16 PCIe lanes.
        cpu_rate: The rate between a NUMA node and the others.
        nics: The NICs of `host` that are on the network.
        link_rate: The rate of a network cable, where the file gives none.
        oversubscription: A leaf's bandwidth downwards over that upwards, such as 3 or "3:1".
        add_root: Put one switch above the top switches of a Slurm file.
        switches: The nodes of an edge list, GraphML or GML file that are switches.
    """
    of_host = gpu, nvlink, nvlink_rate, pcie_rate, cpu_rate, nics
    hints = Hints(*of_host, link_rate, oversubscription, add_root or None, switches)
    assumed = []
    if host is None and _needs_host(source):
        host, assumed = _DEFAULT_HOST, [f"each host is a {_DEFAULT_HOST} ({option('host')})"]
    with located(_place(source)):
        outer = _source(source)
    title, options, machine = outer.title, outer.options, None
    if host is not None:
        with located(option("host", str(_place(host)))):
            inner = _host_source(host)
            title, options = f"{title} with hosts from {inner.title}", options + inner.options
            machine = _as_host(inner.read(hints, Nics()))
    with located(_place(source)):
        hints.check(options, title)
        adapters = Nics.of(machine, hints)
        found = outer.read(hints, adapters)
        if isinstance(found, Host):
            if machine or keep_hosts is not None:
                several = spelt("switch:4 --host FILE", "load_topology('switch:4', host=FILE)")
                raise InputError(f"this is one host, not a network; for several, write {several}")
            found, ranks = found.topology(ranks), None
        if machine and isinstance(found, Topology):
            found = Network.of(found)
        if keep_hosts is not None:
            found = _with_hosts(found, keep_hosts)
        if isinstance(found, Network):
            outer.check(found)
            found.assumptions[:0] = assumed
            found = found.with_inside(machine, adapters) if machine else found.topology()
        found = found if ranks is None else found.with_ranks(ranks)
        found = _with_capable_switches_on(found) if in_network else found
        return found if found is source else replace(found, origin=title)


def _place(source: TopologySource) -> object:
    return source if isinstance(source, str | os.PathLike) else "the graph"


def _needs_host(source: TopologySource) -> bool:
    generator = isinstance(source, str) and GENERATORS.get(presets.split_preset(source)[0])
    return bool(generator and generator.needs_host)


def _source(source: TopologySource) -> Source:
    if isinstance(source, Topology):
        return Source(source.origin or "a Topology", (), lambda *_: source)
    if isinstance(source, Mapping):
        return Source("node-link data", (), lambda *_: from_node_link(source))
    if isinstance(source, str) and presets.is_preset(source):
        return _preset_source(source)
    if isinstance(source, str | os.PathLike):
        from tightcut.instances.collective.readers.formats import recognise  # And every reader.

        return recognise(_read(source))

    import networkx as nx

    if not isinstance(source, nx.Graph):
        raise InputError(f"expected a preset, a path or a graph, not {type(source).__name__}")
    return Source("a networkx graph", (), lambda *_: from_networkx(source))


def _preset_source(text: str) -> Source:
    (family, argument), title = presets.split_preset(text), f"the preset {text.strip()}"
    if family not in GENERATORS:
        return Source(title, (), lambda *_: presets.preset(text))
    options = ("link_rate", "oversubscription") if GENERATORS[family].has_leaves else ("link_rate",)
    return Source(title, options, lambda hints, nics: generate(family, argument or "", nics, hints))


def _host_source(host: TopologySource) -> Source:
    source = _source(host)
    family, argument = presets.split_preset(host) if isinstance(host, str) else ("", None)
    if family in presets.MACHINES and argument in (None, "1"):
        source = Source(source.title, ("nvlink_rate",), lambda h, _: presets.machine(family, h))
    return source._replace(options=(*source.options, "nics", "pcie_rate"))


def _as_host(found: Topology | Host | Network) -> Host:
    if isinstance(found, Network):
        first = spelt("TOPOLOGY", "the topology")
        raise InputError(
            f"this is a network; give it as {first}, and one machine as {option('host')}"
        )
    return found if isinstance(found, Host) else Host.of(found)


def _read(path: FilePath) -> str:
    # Unlike Path.exists, this also answers for text that is too long to be a file name.
    if str(path) != "-" and not os.path.lexists(path):
        hint = suggestion(Path(path).name.partition(":")[0], presets.PRESET_FAMILIES)
        listing = spelt("tightcut topology", "tightcut.describe()")
        raise InputError(f"no such file or preset{hint}; `{listing}` lists the presets")
    return read_text(path, MAX_TOPOLOGY_BYTES, varied=True)


def _with_hosts(found: Topology | Network, patterns: Patterns) -> Topology | Network:
    if isinstance(found, Network):
        return found.with_hosts(matching(patterns, found.hosts, "keep_hosts"))
    rank_of = {str(found.names[node]): rank for rank, node in enumerate(found.ranks)}
    return found.with_ranks(rank_of[name] for name in matching(patterns, rank_of, "keep_hosts"))


def _with_capable_switches_on(topology: Topology) -> Topology:
    if not topology.capable_switches:
        raise InputError(
            f"{option('in_network', True)}: no switch here is known to copy and add; NVSwitches do "
            f"from the H100 on ({option('gpu')}), and {option('smart_switch', 'NAME')} turns on "
            "any switch"
        )
    nodes = tuple(
        node._replace(multicast=True, reduce=True)
        if node.name in topology.capable_switches
        else node
        for node in topology.nodes
    )
    return replace(topology, nodes=nodes)
