"""The compact throughput LP, in Pyomo.

For streams s (a phase of a group g), links e, members v and sinks t:

    maximise    algbw
    subject to  traffic[e] <= bandwidth[e]                              capacity
                sum over v of root_rate[g, v] = size[g] * algbw         message
                root_rate[g, v] = shard[g, v] * size[g] * algbw         shard (not in allreduce)
                use[s] is conserved at each node that only forwards     forwarding
                flow[s, t, e] <= use[s, e]                              flow_within_use
                flow[s, t] carries root_rate[g, v] from each v to t     conservation
                exchange[g, v] carries v's demands at size[g] * algbw   delivery (all-to-all)

where traffic[e] is the sum of use[s, e] and exchange[g, v, e]. Components are indexed by group
number, phase and node names; `a, b` is always the real link from a to b.
"""

from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import pyomo.environ as pyo

from tightcut.formulations.collective import obstacles
from tightcut.formulations.collective.sink_flows import (
    add_sink_flows,
    equation,
    net_outflow,
    stream_key,
)
from tightcut.formulations.collective.streams import (
    Allocation,
    Stream,
    check_model_size,
    exchange_streams,
    exchange_supplies,
    flow_variable_count,
    link_names,
    positive_by_index,
    tree_streams,
)
from tightcut.formulations.collective.throughput import ThroughputModel
from tightcut.formulations.model import require_solved
from tightcut.formulations.reading.from_pyomo import PyomoReading
from tightcut.formulations.recovery import exact_values
from tightcut.instances.collective.problem import Problem
from tightcut.instances.collective.topology import Name
from tightcut.schedules.changed_model import Key

MAX_VARIABLES = 150_000


class FlowLp(ThroughputModel):
    name = "flow-lp"
    objective_means = "algbw in GB/s"

    @staticmethod
    def obstacle(problem: Problem) -> str | None:
        reason = obstacles.needs_no_limits(problem) or obstacles.needs_any_trees(problem)
        return reason or obstacles.needs_relays(problem)

    @staticmethod
    def gives_way(problem: Problem) -> bool:
        return len(problem.operations) == 1 and not obstacles.has_trees(problem)

    def __init__(self, problem: Problem) -> None:
        check_model_size("flow-lp", flow_variable_count(problem), MAX_VARIABLES, "use cut-lp")
        self.problem = problem
        self.streams, self.exchanges = tree_streams(problem), exchange_streams(problem)
        self.model = model = pyo.ConcreteModel("flow_lp")
        model.nodes = pyo.Set(initialize=problem.topology.names)
        model.links = pyo.Set(initialize=link_names(problem.topology), dimen=2)
        model.algbw = pyo.Var(domain=pyo.NonNegativeReals)
        model.objective = pyo.Objective(expr=model.algbw, sense=pyo.maximize)
        self._add_trees(model)
        self._add_exchanges(model)
        self._add_capacities(model)
        model.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT)

    def _add_trees(self, model: Any) -> None:
        topology, number = self.problem.topology, self.numbers.as_float
        operations = {stream.group: stream.operation for stream in self.streams}
        roots = [(g, topology.names[v]) for g, op in operations.items() for v in op.members]
        model.streams = pyo.Set(initialize=map(stream_key, self.streams), dimen=2)
        model.roots = pyo.Set(initialize=roots, dimen=2)
        model.use = pyo.Var(model.streams, model.links, domain=pyo.NonNegativeReals)
        model.root_rate = pyo.Var(model.roots, domain=pyo.NonNegativeReals)

        def message(m: Any, group: int) -> Any:
            members = (topology.names[v] for v in operations[group].members)
            total = sum(m.root_rate[group, name] for name in members)
            return total == number(operations[group].size) * m.algbw

        def shard(m: Any, group: int, name: Name) -> Any:
            operation = operations[group]
            if operation.shards is None:
                return pyo.Constraint.Skip
            part = operation.shards[operation.members.index(topology.find(name))]
            return m.root_rate[group, name] == number(part * operation.size) * m.algbw

        def supply(stream: Stream, node: int) -> Any:
            root = stream.group, topology.names[node]
            return model.root_rate[root] if root in model.roots else 0

        free = [group for group, operation in operations.items() if operation.shards is None]
        model.message = pyo.Constraint(free, rule=message)
        model.shard = pyo.Constraint(model.roots, rule=shard)
        add_sink_flows(model, topology, self.streams, model.use, supply)

    def _add_exchanges(self, model: Any) -> None:
        topology, links = self.problem.topology, link_names(self.problem.topology)
        senders = {
            (stream.group, topology.names[member]): (stream, exchange_supplies(stream.operation, i))
            for stream in self.exchanges
            for i, member in enumerate(stream.operation.members)
        }
        model.senders = pyo.Set(initialize=list(senders), dimen=2)
        model.exchange = pyo.Var(model.senders, model.links, domain=pyo.NonNegativeReals)

        def delivery(m: Any, group: int, sender: Name, name: Name) -> Any:
            (stream, supplies), node = senders[group, sender], topology.find(name)
            sent = net_outflow(stream, node, lambda e: m.exchange[group, sender, links[e]])
            supply = supplies.get(node)
            return equation(sent, self.numbers.as_float(supply) * m.algbw if supply else 0)

        model.delivery = pyo.Constraint(model.senders, model.nodes, rule=delivery)

    def _add_capacities(self, model: Any) -> None:
        rates = [self.numbers.as_float(link.bandwidth) for link in self.problem.topology.links]
        model.bandwidth = pyo.Param(
            model.links, initialize=dict(zip(model.links, rates, strict=True)), mutable=True
        )

        def traffic(m: Any, a: Name, b: Name) -> Any:
            in_trees = sum(m.use[stream, a, b] for stream in m.streams)
            return in_trees + sum(m.exchange[sender, a, b] for sender in m.senders)

        def capacity(m: Any, a: Name, b: Name) -> Any:
            return m.traffic[a, b] <= m.bandwidth[a, b]

        model.traffic = pyo.Expression(model.links, rule=traffic)
        model.capacity = pyo.Constraint(model.links, rule=capacity)

    def bandwidths(self) -> list[float]:
        return [self.model.bandwidth[link].value for link in self.model.links]

    def decode(self) -> Allocation:
        require_solved(self.model.algbw.value)
        if self.exact:
            return self._allocation(self.exact.values)
        reading = PyomoReading(self.model, self.numbers)
        stated, floats = reading.stated, [float(x or 0) for x in reading.floats()]
        point = exact_values(stated.program, floats)
        allocation = self._allocation(dict(zip(stated.variables, point, strict=True)))
        if prices := reading.prices(("capacity", *link) for link in self.model.links):
            allocation.prices = positive_by_index(prices)
        return allocation

    def _allocation(self, value: Mapping[Key, Fraction]) -> Allocation:
        names, links = self.problem.topology.names, link_names(self.problem.topology)
        allocation = Allocation(algbw=value["algbw",])
        for stream in self.streams:
            uses = [value["use", *stream_key(stream), *link] for link in links]
            rates = [value["root_rate", stream.group, names[v]] for v in stream.operation.members]
            allocation.capacity[stream.group, stream.phase] = uses
            allocation.root_rates[stream.group] = rates
        for stream in self.exchanges:
            for i, member in enumerate(stream.operation.members):
                flow = [value["exchange", stream.group, names[member], *link] for link in links]
                allocation.flows[stream.group, i] = positive_by_index(flow)
        return allocation
