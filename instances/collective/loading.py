"""From whatever describes a fabric (a preset, a file, a graph) to a topology."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from tightcut.instances.collective.host import HostOptions, host_topology
from tightcut.instances.collective.node_link import from_networkx, from_node_link
from tightcut.instances.collective.nvidia_smi import GpuMatrix, looks_like_matrix, parse_matrix
from tightcut.instances.collective.presets import PRESET_FAMILIES, PRESET_FORMS, is_preset, preset
from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import InputError, located, suggestion
from tightcut.instances.exact import Number
from tightcut.instances.files import FilePath, parse_json, read_text

if TYPE_CHECKING:
    import networkx as nx

TopologySource: TypeAlias = "Topology | nx.Graph[Any] | Mapping[str, Any] | FilePath"

MAX_TOPOLOGY_BYTES = 256 << 20


def load_topology(
    source: TopologySource,
    *,
    ranks: Iterable[int] | None = None,
    gpu: str | None = None,
    nvlink: str | None = None,
    nvlink_rate: Number | None = None,
    pcie_rate: Number | None = None,
    cpu_rate: Number | None = None,
) -> Topology:
    """A fabric from a preset's name, a file, a networkx graph or node-link data.

    A file is recognised by its content: node-link JSON, a solution file, or the output of
    `nvidia-smi topo -m`. `ranks` keeps only those ranks, in that order.

    The other arguments say what an nvidia-smi matrix leaves out: the `gpu` model, whether
    `nvlink` is "switch" or "direct", and the GB/s of one NVLink, one PCIe link and the link
    between CPUs.
    """
    options = HostOptions(gpu, nvlink, nvlink_rate, pcie_rate, cpu_rate)
    with located(source if isinstance(source, str | os.PathLike) else "the graph"):
        described = _describe(source)
        if isinstance(described, GpuMatrix):
            return host_topology(described, options, ranks)
        for name, value in vars(options).items():
            if value is not None:
                raise InputError(f"--{name.replace('_', '-')} applies only to nvidia-smi output")
        return described if ranks is None else described.with_ranks(ranks)


def _describe(source: TopologySource) -> Topology | GpuMatrix:
    if isinstance(source, Topology):
        return source
    if isinstance(source, Mapping):
        return from_node_link(source)
    if isinstance(source, str) and is_preset(source):
        return preset(source)
    if isinstance(source, str | os.PathLike):
        return _read(source)

    import networkx as nx

    if not isinstance(source, nx.Graph):
        raise InputError(f"expected a preset, a path or a graph, not {type(source).__name__}")
    return from_networkx(source)


def _read(path: FilePath) -> Topology | GpuMatrix:
    # Unlike Path.exists, this also answers for text that is too long to be a file name.
    if str(path) != "-" and not os.path.lexists(path):
        hint = suggestion(Path(path).name.partition(":")[0], PRESET_FAMILIES)
        raise InputError(f"no such file or preset{hint}; the presets are {', '.join(PRESET_FORMS)}")
    text = read_text(path, MAX_TOPOLOGY_BYTES)
    if text.lstrip().startswith(("{", "//", "/*")):
        document = parse_json(text)
        is_solution = "format" in document and "topology" in document
        return from_node_link(document["topology"] if is_solution else document)
    if looks_like_matrix(text):
        return parse_matrix(text)
    raise InputError(
        "not a topology that tightcut reads: expected a node-link JSON object, "
        "or the output of `nvidia-smi topo -m`"
    )
