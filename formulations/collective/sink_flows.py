"""Edmonds' condition as flows: the part that the flow LP and the tree MILP have in common.

Trees with given root supplies fit within link amounts `use` exactly if forwarders send on what
they receive, and each sink can draw all the supplies at once within `use`.
"""

from collections.abc import Callable, Sequence
from typing import Any

import pyomo.environ as pyo

from tightcut.formulations.collective.streams import Stream, link_names
from tightcut.instances.collective.topology import Name, Topology


def stream_key(stream: Stream) -> tuple[int, str]:
    return stream.group, str(stream.phase)


def net_outflow(stream: Stream, node: int, on_arc: Callable[[int], Any]) -> Any:
    return sum(map(on_arc, stream.arcs_out[node])) - sum(map(on_arc, stream.arcs_in[node]))


def equation(left: Any, right: Any) -> Any:
    """`left == right`, or no constraint for a node without links."""
    holds = left == right
    return pyo.Constraint.Skip if holds is True else holds


def add_sink_flows(
    model: Any,
    topology: Topology,
    streams: Sequence[Stream],
    use: Any,
    supply: Callable[[Stream, int], Any],
) -> None:
    """Add `flow` and its constraints, given `use[group, phase, a, b]` and each node's supply."""
    names, links = topology.names, link_names(topology)
    stream_of = {stream_key(stream): stream for stream in streams}
    sinks = [(*key, names[sink]) for key, stream in stream_of.items() for sink in stream.sinks]
    model.sinks = pyo.Set(initialize=sinks, dimen=3)
    model.flow = pyo.Var(model.sinks, model.links, domain=pyo.NonNegativeReals)

    def forwarding(_: Any, group: int, phase: str, name: Name) -> Any:
        stream, node = stream_of[group, phase], topology.find(name)
        return equation(net_outflow(stream, node, lambda e: use[group, phase, links[e]]), 0)

    def flow_within_use(m: Any, group: int, phase: str, sink: Name, a: Name, b: Name) -> Any:
        return m.flow[group, phase, sink, a, b] <= use[group, phase, a, b]

    def conservation(m: Any, group: int, phase: str, sink: Name, name: Name) -> Any:
        if name == sink:
            return pyo.Constraint.Skip
        stream, node = stream_of[group, phase], topology.find(name)
        sent = net_outflow(stream, node, lambda e: m.flow[group, phase, sink, links[e]])
        return equation(sent, supply(stream, node))

    forwarders = [(*key, names[n]) for key, stream in stream_of.items() for n in stream.forwarders]
    model.forwarders = pyo.Set(initialize=forwarders, dimen=3)
    model.forwarding = pyo.Constraint(model.forwarders, rule=forwarding)
    model.flow_within_use = pyo.Constraint(model.sinks, model.links, rule=flow_within_use)
    model.conservation = pyo.Constraint(model.sinks, model.nodes, rule=conservation)
