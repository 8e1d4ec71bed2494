"""Which reader a file needs, judged by its content."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from tightcut.instances.collective.hardware.hints import Hints
from tightcut.instances.collective.hardware.network import Network, Nics
from tightcut.instances.collective.profile import calibration_notes
from tightcut.instances.collective.readers.graphs import (
    edge_list,
    graph_files,
    rate_matrix,
    simulators,
    synthesisers,
)
from tightcut.instances.collective.readers.graphs.node_link import from_node_link
from tightcut.instances.collective.readers.hosts import rocm_smi
from tightcut.instances.collective.readers.hosts.nccl_xml import read_nccl_xml
from tightcut.instances.collective.readers.hosts.nvidia_smi import looks_like_matrix
from tightcut.instances.collective.readers.hosts.smi_host import read_nvidia_smi
from tightcut.instances.collective.readers.nccl_tests import looks_like_log
from tightcut.instances.collective.readers.networks import (
    iblinkinfo,
    ibnetdiscover,
    slurm,
    slurm_yaml,
)
from tightcut.instances.collective.readers.source import Source
from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import InputError, quoted, spelt
from tightcut.instances.files import parse_json
from tightcut.instances.markup import parse_xml

_HOST = ("gpu", "nvlink_rate", "pcie_rate", "cpu_rate")
_GRAPH = ("link_rate", "switches")
_FENCED = re.compile(r"^[ \t>]*(```|~~~).*\n((?:.*\n)*?)[ \t>]*\1", re.MULTILINE)
_MAX_NOTES_CHARACTERS = 1 << 20
_XML_START = re.compile(r"<(\?xml|!DOCTYPE|(system|graphml)[\s>])")


def recognise(text: str) -> Source:
    """In a page of notes, one block of code that is a topology counts before the rest."""
    blocks = []
    if len(text) <= _MAX_NOTES_CHARACTERS and not text.lstrip().startswith(("{", "<")):
        for block in _FENCED.finditer(text):
            with suppress(InputError):  # Lines keep their numbers.
                blocks.append(_recognise("\n" * text.count("\n", 0, block.start(2)) + block[2]))
    return blocks[0] if len(blocks) == 1 else _recognise(text)


def _recognise(text: str) -> Source:
    if text.lstrip().startswith(("{", "//", "/*")):
        return _json_source(parse_json(text))
    if text.lstrip().startswith("<") or re.search(r"<(system|graphml)[\s>]", text[:100_000]):
        return _xml_source(text)
    text = re.sub(r"\r\n?", "\n", text).replace("\u00a0", " ")
    if looks_like_log(text):
        reader = spelt("tightcut efficiency TOPOLOGY --log FILE", "tightcut.efficiency()")
        raise InputError(
            f"this is an nccl-tests log, which holds no topology; give it to `{reader}`"
        )
    if rocm_smi.looks_like_rocm_smi(text):
        return Source("rocm-smi output", _HOST, lambda h, _: rocm_smi.read_rocm_smi(text, h))
    if ibnetdiscover.looks_like_ibnetdiscover(text):
        read = ibnetdiscover.read_ibnetdiscover
        return Source("ibnetdiscover output", ("link_rate",), lambda _, nics: read(text, nics))
    if iblinkinfo.looks_like_iblinkinfo(text):
        read = iblinkinfo.read_iblinkinfo
        return Source("iblinkinfo output", ("link_rate",), lambda _, nics: read(text, nics))
    for name, is_it, read_slurm in (
        ("conf", slurm.looks_like_slurm, slurm.read_slurm),
        ("yaml", slurm_yaml.looks_like_slurm_yaml, slurm_yaml.read_slurm_yaml),
    ):
        if is_it(text):
            return _slurm_source(f"a Slurm topology.{name}", partial(read_slurm, text))
    if graph_files.looks_like_gml(text):
        return Source("GML", _GRAPH, lambda h, _: graph_files.read_gml(text, h))
    if simulators.looks_like_astra(text):
        return Source("an ASTRA-sim network", (), lambda *_: simulators.read_astra(text))
    if simulators.looks_like_simai(text):
        return Source("a SimAI topology", (), lambda *_: simulators.read_simai(text))
    return _table_source(text)


def _slurm_source(title: str, read: Callable[[Nics, Hints], Network]) -> Source:
    options = ("link_rate", "oversubscription", "add_root")
    return Source(title, options, lambda hints, nics: read(nics, hints), slurm.check_joined)


def _table_source(text: str) -> Source:
    """Tables resemble each other, so what is surest comes first."""
    smi = Source("nvidia-smi output", (*_HOST, "nvlink"), lambda h, _: read_nvidia_smi(text, h))
    if re.search(r"GPU0\W+X\W+(NV\d|PIX|PXB|PHB|NODE|SYS|SOC)", text, re.IGNORECASE):
        return smi
    square = None if edge_list.has_header(text) else rate_matrix.find_rate_matrix(text)
    if square and (rate_matrix.has_empty_diagonal(square) or len(square.rows) > 3):
        return Source("a matrix of rates", (), lambda *_: rate_matrix.read_rate_matrix(square))
    if edge_list.looks_like_edge_list(text):
        return Source("an edge list", _GRAPH, lambda h, _: edge_list.read_edge_list(text, h))
    if looks_like_matrix(text):
        return smi
    raise InputError(
        "not a topology that tightcut reads: expected node-link JSON, GraphML, GML, a table with "
        "the columns source, target and bandwidth, a square table of rates, NCCL's topology XML, "
        "Slurm's topology, a network of ASTRA-sim, SimAI, msccl-tools or TACCL, or the output of "
        "`nvidia-smi topo -m`, `rocm-smi --showtopo`, `amd-smi topology`, `ibnetdiscover` or "
        "`iblinkinfo`"
    )


def _json_source(document: dict[str, Any]) -> Source:
    if found := synthesisers.msccl_topology(document):
        title = "a topology of msccl-tools"
        return Source(title, ("link_rate",), lambda h, _: synthesisers.read_msccl(found, h))
    if synthesisers.is_taccl(document):
        title = "a TACCL profile"
        return Source(title, ("nvlink_rate",), lambda h, _: synthesisers.read_taccl(document, h))
    if {"format", "topology"} <= document.keys():
        return Source("node-link JSON", (), lambda *_: _fabric_of_solution(document))
    return Source("node-link JSON", (), lambda *_: from_node_link(document))


def _fabric_of_solution(document: dict[str, Any]) -> Topology:
    fabric, stored = from_node_link(document["topology"]), document.get("assumptions")
    kept = calibration_notes(stored if isinstance(stored, list) else ())
    return replace(fabric, assumptions=(*fabric.assumptions, *kept))


def _xml_source(text: str) -> Source:
    # A pasted file may stand between shell prompts or notes. Its lines keep their numbers.
    opening = None if text.lstrip().startswith("<") else _XML_START.search(text)
    start = opening.start() if opening else text.index("<")
    end = max(
        text.rfind(tag) + len(tag) if tag in text else 0 for tag in ("</system>", "</graphml>")
    )
    body = "\n" * text.count("\n", 0, start) + text[start : end or None]
    root = parse_xml(body)
    if root.tag == "system":
        return Source("NCCL topology XML", (*_HOST, "nvlink"), lambda h, _: read_nccl_xml(root, h))
    if root.tag == "graphml":
        return Source("GraphML", _GRAPH, lambda h, _: graph_files.read_graphml(root, h))
    hint = "; NCCL_TOPO_DUMP_FILE writes the topology" if root.tag == "graphs" else ""
    raise InputError(f"the XML starts with {quoted(root.tag)}, not with system or graphml{hint}")
