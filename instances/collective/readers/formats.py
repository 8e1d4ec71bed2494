"""Which reader a file needs, judged by its content."""

import re

from tightcut.instances.collective.readers.graphs import edge_list, graph_files, simulators
from tightcut.instances.collective.readers.graphs.node_link import from_node_link
from tightcut.instances.collective.readers.hosts import rocm_smi
from tightcut.instances.collective.readers.hosts.nccl_xml import read_nccl_xml
from tightcut.instances.collective.readers.hosts.nvidia_smi import looks_like_matrix
from tightcut.instances.collective.readers.hosts.smi_host import read_nvidia_smi
from tightcut.instances.collective.readers.nccl_tests import looks_like_log
from tightcut.instances.collective.readers.networks import ibnetdiscover, slurm
from tightcut.instances.collective.readers.source import Source
from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import InputError, quoted, spelt
from tightcut.instances.files import parse_json
from tightcut.instances.markup import parse_xml

_HOST = ("gpu", "nvlink_rate", "pcie_rate", "cpu_rate")
_GRAPH = ("link_rate", "switches")


def recognise(text: str) -> Source:
    if text.lstrip().startswith(("{", "//", "/*")):
        return Source("node-link JSON", (), lambda *_: _from_json(text))
    if text.lstrip().startswith("<") or re.search(r"<(system|graphml)[\s>]", text[:10_000]):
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
    if slurm.looks_like_slurm(text):
        options = ("link_rate", "oversubscription", "add_root")
        title, check = "a Slurm topology.conf", slurm.check_joined
        return Source(title, options, lambda h, nics: slurm.read_slurm(text, nics, h), check)
    if graph_files.looks_like_gml(text):
        return Source("GML", _GRAPH, lambda h, _: graph_files.read_gml(text, h))
    if simulators.looks_like_astra(text):
        return Source("an ASTRA-sim network", (), lambda *_: simulators.read_astra(text))
    if simulators.looks_like_simai(text):
        return Source("a SimAI topology", (), lambda *_: simulators.read_simai(text))
    if edge_list.looks_like_edge_list(text):
        return Source("an edge list", _GRAPH, lambda h, _: edge_list.read_edge_list(text, h))
    if looks_like_matrix(text):
        return Source(
            "nvidia-smi output", (*_HOST, "nvlink"), lambda h, _: read_nvidia_smi(text, h)
        )
    raise InputError(
        "not a topology that tightcut reads: expected node-link JSON, GraphML, GML, a table with "
        "the columns source, target and bandwidth, NCCL's topology XML, a Slurm topology.conf, an "
        "ASTRA-sim or SimAI network, or the output of `nvidia-smi topo -m`, "
        "`rocm-smi --showtopo` or `ibnetdiscover`"
    )


def _from_json(text: str) -> Topology:
    document = parse_json(text)
    is_solution = "format" in document and "topology" in document
    return from_node_link(document["topology"] if is_solution else document)


def _xml_source(text: str) -> Source:
    # A pasted file may stand between shell prompts. Its lines keep their numbers.
    start, end = text.index("<"), text.rfind(">") + 1
    is_closed = re.search(r"</(system|graphml)>$", text[max(0, end - 12) : end])
    body = "\n" * text.count("\n", 0, start) + text[start : end if is_closed else None]
    root = parse_xml(body)
    if root.tag == "system":
        return Source("NCCL topology XML", (*_HOST, "nvlink"), lambda h, _: read_nccl_xml(root, h))
    if root.tag == "graphml":
        return Source("GraphML", _GRAPH, lambda h, _: graph_files.read_graphml(root, h))
    hint = "; NCCL_TOPO_DUMP_FILE writes the topology" if root.tag == "graphs" else ""
    raise InputError(f"the XML starts with {quoted(root.tag)}, not with system or graphml{hint}")
