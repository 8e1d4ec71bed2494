"""Integral packing of K trees per root, in Pyomo.

Edmonds' theorem holds in whole numbers, so it is enough to count how often the trees of each
phase use each link. With trees[v] trees at root v, each carrying `unit` of the message:

    minimise    time
    subject to  sum over s of count[s, e] <= bandwidth[e] * time        capacity
                count[s] is conserved at each node that only forwards   forwarding
                flow[s, t, e] <= count[s, e]                            flow_within_use
                flow[s, t] carries trees[v] from each v to t            conservation
                count is whole

Then algbw = 1 / (unit * time). Components are indexed as in the flow LP.
"""

from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import pyomo.environ as pyo

from tightcut.certificates.collective.schedule import tree_unit
from tightcut.formulations.collective import obstacles
from tightcut.formulations.collective.sink_flows import add_sink_flows, stream_key
from tightcut.formulations.collective.streams import (
    Allocation,
    check_model_size,
    flow_variable_count,
    link_names,
    tree_streams,
)
from tightcut.formulations.collective.throughput import ThroughputModel
from tightcut.formulations.model import require_solved
from tightcut.instances.collective.problem import Problem
from tightcut.instances.collective.topology import Name
from tightcut.schedules.changed_model import Key

MAX_VARIABLES = 50_000


class TreeMilp(ThroughputModel):
    name = "milp"

    @staticmethod
    def obstacle(problem: Problem) -> str | None:
        reason = obstacles.needs_one_tree_collective(problem) or obstacles.needs_no_limits(problem)
        return reason or obstacles.needs_relays(problem)

    def __init__(self, problem: Problem) -> None:
        check_model_size("milp", flow_variable_count(problem), MAX_VARIABLES, "use auto")
        topology, (operation,) = problem.topology, problem.operations
        self.problem, self.streams = problem, tree_streams(problem)
        self.unit = tree_unit(operation, problem.trees_per_root or 1)
        shards = zip(operation.members, operation.shards_or_equal, strict=True)
        trees = {member: int(shard / self.unit) for member, shard in shards}
        links = link_names(topology)
        rates = [self.numbers.as_float(link.bandwidth) for link in topology.links]
        self.objective_means = f"a time; algbw in GB/s is {1 / self.unit} over it"

        self.model = model = pyo.ConcreteModel("tree_milp")
        model.nodes = pyo.Set(initialize=topology.names)
        model.links = pyo.Set(initialize=links, dimen=2)
        model.streams = pyo.Set(initialize=map(stream_key, self.streams), dimen=2)
        model.bandwidth = pyo.Param(
            model.links, initialize=dict(zip(links, rates, strict=True)), mutable=True
        )
        model.count = pyo.Var(model.streams, model.links, domain=pyo.NonNegativeIntegers)
        model.time = pyo.Var(domain=pyo.NonNegativeReals)
        model.objective = pyo.Objective(expr=model.time, sense=pyo.minimize)

        def capacity(m: Any, a: Name, b: Name) -> Any:
            return sum(m.count[stream, a, b] for stream in m.streams) <= m.bandwidth[a, b] * m.time

        model.capacity = pyo.Constraint(model.links, rule=capacity)
        add_sink_flows(model, topology, self.streams, model.count, lambda _, v: trees.get(v, 0))

    def bandwidths(self) -> list[float]:
        return [self.model.bandwidth[link].value for link in self.model.links]

    def as_value(self, objective: float) -> float | None:
        """A bound of zero on the time says nothing of the rate."""
        return float(1 / (self.unit * objective)) if objective > 0 else None

    def pace(self, values: Mapping[Key, Fraction]) -> Fraction:
        return values["time",] and 1 / (self.unit * values["time",])

    def decode(self) -> Allocation:
        require_solved(self.model.time.value)
        allocation = Allocation(root_rates={0: self.problem.operations[0].shards_or_equal})
        for stream in self.streams:
            counts = (self.model.count[stream_key(stream), link] for link in self.model.links)
            allocation.capacity[0, stream.phase] = [Fraction(round(n.value or 0)) for n in counts]
        return allocation
