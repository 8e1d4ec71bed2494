"""A fabric as node-link JSON, GraphML or Graphviz DOT."""

import json
import re
from fractions import Fraction
from pathlib import Path
from typing import Any
from xml.sax.saxutils import quoteattr

from tightcut.instances.collective.readers.graphs.node_link import to_node_link
from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import InputError, quoted
from tightcut.instances.files import FilePath, write_whole

_GRAPHML_KEYS = (
    ("kind", "node", "string"),
    ("multicast", "node", "boolean"),
    ("reduce", "node", "boolean"),
    ("bandwidth", "edge", "double"),
    ("latency", "all", "double"),
)


def topology_format(path: FilePath) -> str:
    suffix = Path(str(path).lower().removesuffix(".gz")).suffix
    if suffix not in _WRITERS:
        raise InputError(f"{path}: a topology file must end in .json, .graphml or .dot")
    return suffix


def write_topology(topology: Topology, path: FilePath) -> None:
    """Write in the format that the suffix names. Each cable is an edge of its own."""
    write_whole(
        path, _WRITERS[topology_format(path)](to_node_link(topology, by_cable=True)).encode()
    )


def _json(graph: dict[str, Any]) -> str:
    def lines(key: str) -> str:
        return f' "{key}": [\n  ' + ",\n  ".join(map(json.dumps, graph[key])) + "\n ]"

    flags = json.dumps({key: graph[key] for key in ("directed", "multigraph")})[:-1]
    return f"{flags},\n{lines('nodes')},\n{lines('edges')}}}\n"


def _graphml(graph: dict[str, Any]) -> str:
    """A number is a double if that spells it exactly, and otherwise a string such as "1/3"."""
    items = graph["nodes"] + graph["edges"]
    types = {}
    for key, _, kind in _GRAPHML_KEYS:
        values = {Fraction(item[key]) for item in items if kind == "double" and key in item}
        types[key] = kind if all(Fraction(repr(float(v))) == v for v in values) else "string"

    def data(item: dict[str, Any]) -> str:
        texts = {
            key: repr(float(Fraction(item[key]))) if kind == "double" else str(item[key]).lower()
            for key, kind in types.items()
            if key in item
        }
        return "".join(f'<data key="{key}">{text}</data>' for key, text in texts.items())

    direction = "directed" if graph["directed"] else "undirected"
    lines = ['<?xml version="1.0" encoding="UTF-8"?>']
    lines.append('<graphml xmlns="http://graphml.graphdrawing.org/xmlns">')
    for key, owner, _ in _GRAPHML_KEYS:
        lines.append(f' <key id="{key}" for="{owner}" attr.name="{key}" attr.type="{types[key]}"/>')
    lines.append(f' <graph edgedefault="{direction}">')
    lines += [f"  <node id={_xml_name(node['id'])}>{data(node)}</node>" for node in graph["nodes"]]
    for edge in graph["edges"]:
        ends = f"source={_xml_name(edge['source'])} target={_xml_name(edge['target'])}"
        lines.append(f"  <edge {ends}>{data(edge)}</edge>")
    return "\n".join([*lines, " </graph>", "</graphml>", ""])


def _xml_name(name: object) -> str:
    if re.search("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]", str(name)):
        raise InputError(f"XML cannot hold the control character in {quoted(name)}; write .json")
    return quoteattr(str(name))


def _dot(graph: dict[str, Any]) -> str:
    def text(name: object) -> str:
        return json.dumps(str(name), ensure_ascii=False)

    kind, arrow = ("digraph", "->") if graph["directed"] else ("graph", "--")
    lines = [f"{kind} fabric {{"]
    for node in graph["nodes"]:
        shape = "ellipse" if node["kind"] == "compute" else "box"
        lines.append(f"  {text(node['id'])} [shape={shape}];")
    for edge in graph["edges"]:
        label = f"{float(Fraction(edge['bandwidth'])):g} GB/s"
        lines.append(f'  {text(edge["source"])} {arrow} {text(edge["target"])} [label="{label}"];')
    return "\n".join([*lines, "}", ""])


_WRITERS = {".json": _json, ".graphml": _graphml, ".dot": _dot, ".gv": _dot}
