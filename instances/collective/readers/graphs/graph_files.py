"""GraphML and GML, as networkx, yEd, Gephi and the Internet Topology Zoo write them."""

import html
import re
from collections import Counter
from fractions import Fraction
from typing import Any

from tightcut.instances.collective.hardware.hints import Hints
from tightcut.instances.collective.readers.graphs.node_kinds import mark_switches
from tightcut.instances.collective.readers.graphs.node_link import node_from_fields
from tightcut.instances.collective.topology import Topology, TopologyBuilder, check_size
from tightcut.instances.collective.units import parse_latency, parse_rate
from tightcut.instances.errors import InputError, located, option, quoted, some
from tightcut.instances.markup import MAX_DEPTH, MAX_ELEMENTS, Element

# The attributes that may hold an edge's rate, with the GB/s that a bare 1 stands for.
_RATE_KEYS = {
    "bandwidth": Fraction(1),
    "linkspeedraw": Fraction(1, 8 * 10**9),
    "capacity": Fraction(1),
    "speed": Fraction(1),
    "rate": Fraction(1),
}
_GML_TOKEN = re.compile(r'#[^\n]*|"[^"]*"|[\[\]]|[^\s\[\]"]+|"')
_GML_START = re.compile(r"^[ \t]*graph\s*\[", re.IGNORECASE | re.MULTILINE)

_Item = tuple[int, dict[str, str]]  # The line of a node or an edge, and its attributes.


def read_graphml(root: Element, hints: Hints) -> Topology:
    graphs = [element for element in root.walk() if element.tag == "graph"]
    if len(graphs) != 1 or graphs[0].tagged("hyperedge"):
        raise InputError("the GraphML must hold one graph, with no nested graphs or hyperedges")
    (graph,), keys = graphs, root.tagged("key")
    titles = {k.attributes.get("id"): k.attributes.get("attr.name", "").lower() for k in keys}

    def items(tag: str) -> list[_Item]:
        defaults = {
            titles[key.attributes.get("id")]: "".join(default.texts).strip()
            for key in keys
            for default in key.tagged("default")
            if key.attributes.get("for", "all") in (tag, "all")
        }
        found = []
        for element in graph.tagged(tag):
            fields = dict(defaults)
            for data in element.tagged("data"):
                key = data.attributes.get("key", "")
                fields[titles.get(key) or key.lower()] = "".join(data.texts).strip()
            found.append((element.line, fields | element.attributes))
        return found

    is_directed = graph.attributes.get("edgedefault", "").lower() == "directed"
    return _topology(items("node"), items("edge"), is_directed, hints)


def looks_like_gml(text: str) -> bool:
    return bool(_GML_START.search(text))


def read_gml(text: str, hints: Hints) -> Topology:
    """Parallel edges add up, whether or not the file calls itself a multigraph."""
    start = _GML_START.search(text)
    position = start.start() if start else 0
    line, key = text.count("\n", 0, position) + 1, None
    stack: list[dict[str, str]] = []
    found: dict[str, list[_Item]] = {"graph": [], "node": [], "edge": []}
    for token in _GML_TOKEN.finditer(text, position):
        line += text.count("\n", position, token.start())
        position, word = token.start(), token[0]
        if word.startswith("#"):
            continue
        if word == "]" and key is None and stack:
            stack.pop()
            if not stack:
                is_directed = found["graph"][0][1].get("directed") == "1"
                return _topology(found["node"], found["edge"], is_directed, hints)
        elif key is None and re.fullmatch(r"[A-Za-z_][\w.]*", word):
            key = word.lower()
        elif key is None or word in ("]", '"'):
            raise InputError(f"line {line}: not valid GML: {quoted(word)} is out of place")
        elif word == "[":
            stack.append({})
            if (key, len(stack)) in (("graph", 1), ("node", 2), ("edge", 2)):
                found[key].append((line, stack[-1]))
            if len(stack) > MAX_DEPTH or sum(map(len, found.values())) > MAX_ELEMENTS:
                raise InputError(f"line {line}: the GML is too large or nested too deeply")
            key = None
        else:
            stack[-1][key], key = html.unescape(word.strip('"')), None
    raise InputError(f"line {line}: the GML breaks off; was the file cut off?")


def _names(nodes: list[_Item]) -> list[str]:
    """The nodes' ids, or their labels if the ids are mere numbers. A repeated one gets its id."""
    for line, fields in nodes:
        if not fields.get("id"):
            raise InputError(f"line {line}: the node has no id")
    ids = [fields["id"] for _, fields in nodes]
    if not all(re.fullmatch(r"n?\d+", node_id) for node_id in ids):
        return ids
    labels = [fields.get("label") or fields["id"] for _, fields in nodes]
    uses = Counter(labels)
    return [f"{t} {i}" if uses[t] > 1 else t for t, i in zip(labels, ids, strict=True)]


def _topology(nodes: list[_Item], edges: list[_Item], is_directed: bool, hints: Hints) -> Topology:
    check_size(len(nodes), len(edges))
    builder, names, by_id = TopologyBuilder(), _names(nodes), dict[str, str]()
    stated = {name: fields.get("kind") for name, (_, fields) in zip(names, nodes, strict=True)}
    kinds, assumptions = mark_switches(stated, hints)
    for name, (line, fields) in zip(names, nodes, strict=True):
        with located(f"line {line}"):
            if by_id.setdefault(fields["id"], name) is not name:
                raise InputError(f"the id {quoted(fields['id'])} stands twice")
            known: dict[str, Any] = {key: value for key, value in fields.items() if value}
            known |= {
                "id": name,
                "kind": kinds[name],
                "latency": parse_latency(known.get("latency")),
            }
            builder.add_node(node_from_fields(known))
    default, loops = hints.given_rate("link"), []
    for line, fields in edges:
        with located(f"line {line}"):
            for end in ("source", "target"):
                if fields.get(end) not in by_id:
                    raise InputError(f"the edge's {end} {quoted(fields.get(end, ''))} is no node")
            a, b = by_id[fields["source"]], by_id[fields["target"]]
            if a == b:
                loops.append(a)
                continue
            key = next((key for key in _RATE_KEYS if fields.get(key)), None)
            rate = parse_rate(fields[key], key, _RATE_KEYS[key]) if key else default
            if rate is None:
                raise InputError(
                    f"the edge from {quoted(a)} to {quoted(b)} has no bandwidth; "
                    f"give it one, or give {option('load_topology.link_rate')} for all such edges"
                )
            if key in ("capacity", "speed", "rate") and fields[key][-1].isdigit():
                assumptions.append(f"an edge's {key} is in GB/s (write its unit if not)")
            one_way = fields.get("directed", str(is_directed)).lower() in ("true", "1")
            builder.add_link(a, b, rate, parse_latency(fields.get("latency")), one_way=one_way)
    if loops:
        assumptions.append(f"the links from {some(loops)} to themselves carry nothing")
    return builder.build(assumptions)
