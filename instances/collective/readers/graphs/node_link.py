"""Topologies to and from networkx graphs and their node-link JSON."""

from __future__ import annotations

from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction
from numbers import Integral
from typing import TYPE_CHECKING, Any

from tightcut.instances.collective.topology import (
    Name,
    Node,
    Topology,
    TopologyBuilder,
    check_size,
    checked_latency,
)
from tightcut.instances.errors import InputError, located, quoted, suggestion

if TYPE_CHECKING:
    import networkx as nx

_NODE_KEYS = ("id", "kind", "multicast", "reduce", "latency")
_EDGE_KEYS = ("source", "target", "bandwidth", "latency")


def from_networkx(graph: nx.Graph[Any]) -> Topology:
    """The fabric in a graph with `kind` on its nodes and `bandwidth` on its edges."""
    nodes = [{**data, "id": node} for node, data in graph.nodes(data=True)]
    edges = [{**data, "source": u, "target": v} for u, v, data in graph.edges(data=True)]
    return from_node_link({"directed": graph.is_directed(), "nodes": nodes, "edges": edges})


def from_node_link(document: object) -> Topology:
    """The fabric in parsed node-link JSON. An undirected edge is full duplex."""
    if not isinstance(document, Mapping):
        raise InputError('a topology is a JSON object with "nodes" and "edges"')
    fields = _fields(document, ("directed", "nodes", "edges", "links"))
    if "edges" in fields and "links" in fields:
        raise InputError('there are both "edges" and "links"; keep one of them')
    edges_key = "links" if "links" in fields else "edges"  # networkx before 3.6 wrote "links".
    nodes, edges = _list(fields, "nodes"), _list(fields, edges_key)
    check_size(len(nodes), len(edges))

    builder, assumptions, unmarked = TopologyBuilder(), [], []
    if "directed" not in fields:
        assumptions.append('every edge is full duplex (set "directed": true if not)')
    directed = _flag(fields, "directed")
    for position, entry in enumerate(nodes):
        with located(f"nodes[{position}]"):
            node = _fields(entry, _NODE_KEYS)
            name = builder.add_node(node_from_fields(node))
            if "kind" not in node:
                unmarked.append(name)
    if unmarked:
        assumptions.append(
            f'{len(unmarked)} nodes without a "kind", such as {quoted(unmarked[0])}, '
            'are compute nodes (set "kind": "switch" on those that are not)'
        )
    for position, entry in enumerate(edges):
        ends: tuple[Name, ...] = ()
        try:
            edge = _fields(entry, _EDGE_KEYS)
            ends = _name(_required(edge, "source")), _name(_required(edge, "target"))
            bandwidth = _required(edge, "bandwidth", " (GB/s in one direction)")
            builder.add_link(*ends, bandwidth, edge.get("latency"), one_way=directed)
        except InputError:  # Spelling out the place takes longer than reading the edge.
            between = f", {quoted(ends[0])} to {quoted(ends[1])}" if ends else ""
            with located(f"{edges_key}[{position}]{between}"):
                raise
    return builder.build(assumptions)


def to_node_link(
    topology: Topology, *, by_cable: bool = False, in_order: bool = False
) -> dict[str, Any]:
    """Node-link data that `from_node_link` reads back as the same fabric.

    With `by_cable`, parallel cables stay separate edges. With `in_order`, each direction is listed,
    so that the links come back in the same order.
    """
    is_directed = in_order or not topology.is_duplex

    def number(value: Fraction) -> int | str:
        return value.numerator if value.denominator == 1 else str(value)

    def delay(latency: Fraction | None) -> dict[str, int | str]:
        return {} if latency is None else {"latency": number(latency)}

    nodes = [
        {"id": node.name, "kind": "compute" if node.is_compute else "switch"}
        | {ability: True for ability in ("multicast", "reduce") if getattr(node, ability)}
        | delay(node.latency)
        for node in topology.nodes
    ]
    names = topology.names
    edges = [
        {"source": names[link.source], "target": names[link.target], "bandwidth": number(rate)}
        | delay(link.latency)
        for link in topology.links
        if link.source < link.target or is_directed
        for rate in (topology.cables_of(link) if by_cable else [link.bandwidth])
    ]
    flags = {
        "directed": is_directed,
        "multigraph": by_cable and bool(topology.cable_shares),
    }
    return {**flags, "nodes": nodes, "edges": edges}


def node_from_fields(fields: dict[str, Any]) -> Node:
    name = _name(_required(fields, "id"))
    kind = str(fields.get("kind", "compute")).strip().lower()
    if kind not in ("compute", "switch"):
        raise InputError(
            f'the kind of {quoted(name)} must be "compute" or "switch", not {quoted(kind)}; '
            "NICs and PCIe bridges are switches"
        )
    abilities = _flag(fields, "multicast"), _flag(fields, "reduce")
    return Node(name, kind == "compute", *abilities, checked_latency(fields.get("latency")))


def _name(value: object) -> Name:
    """Strings and integers stay as they are. Other nodes, such as tuples, go by their text."""

    def hashable(part: object) -> object:
        return tuple(map(hashable, part)) if isinstance(part, list | tuple) else part

    if type(value) is str and value.isascii():
        return value
    if isinstance(value, bool | Mapping):
        raise InputError(f"a node id must be a string or an integer, not {quoted(value)}")
    if isinstance(value, Integral | Decimal) and str(value).lstrip("-").isdigit():
        return int(value)
    return str(hashable(value)).encode(errors="backslashreplace").decode()


def _fields(entry: object, known: tuple[str, ...]) -> dict[str, Any]:
    """An object's fields without its nulls, known keys being matched in any letter case."""
    if not isinstance(entry, dict | Mapping):
        raise InputError(f"expected an object with {quoted(known[0])}, not {quoted(entry)}")
    fields = {key: value for key, value in entry.items() if value is not None}
    for key in list(fields):
        if key not in known and (plain := str(key).strip().lower()) in known:
            fields.setdefault(plain, fields[key])
    return fields


def _required(fields: dict[str, Any], key: str, explanation: str = "") -> Any:
    if key not in fields:
        others = [other for other in fields if other not in _NODE_KEYS + _EDGE_KEYS]
        hint = suggestion(key, others, "did you mean to rename")
        raise InputError(f'"{key}"{explanation} is missing{hint}')
    return fields[key]


def _list(fields: dict[str, Any], key: str) -> list[Any]:
    entries = _required(fields, key)
    if not isinstance(entries, list | tuple):
        raise InputError(f'"{key}" must be a list')
    return list(entries)


def _flag(fields: dict[str, Any], key: str) -> bool:
    value = fields.get(key, False)
    word = str(value).strip().lower()
    if word not in ("true", "false", "1", "0"):
        raise InputError(f'"{key}" must be true or false, not {quoted(value)}')
    return word in ("true", "1")
