"""All-to-all as maximum concurrent flow, in CVXPY.

One commodity for each sender is enough, since its flow splits by receiver afterwards. With A the
node-link incidence matrix, and column v of S what each node puts into v's flow per unit of algbw:

    maximise    algbw
    subject to  A @ flow == algbw * S           delivery
                flow @ 1 <= bandwidth           capacity
                flow >= 0

`flow` has a row for each link and a column for each sender, in the order of the topology.
"""

from fractions import Fraction

import cvxpy as cp
import numpy as np
from scipy import sparse

from tightcut.formulations.collective import obstacles
from tightcut.formulations.collective.streams import (
    Allocation,
    check_model_size,
    exchange_streams,
    exchange_supplies,
    flow_variable_count,
    link_names,
    positive_by_index,
)
from tightcut.formulations.collective.throughput import ThroughputModel
from tightcut.formulations.model import require_solved
from tightcut.formulations.reading.from_cvxpy import CvxpyReading
from tightcut.formulations.recovery import exact_duals, exact_values
from tightcut.instances.collective.problem import Problem
from tightcut.schedules.changed_model import Key
from tightcut.schedules.linear_program import Exact, LinearProgram

MAX_VARIABLES = 600_000


class ConcurrentFlow(ThroughputModel):
    name = "flow-lp"
    objective_means = "algbw in GB/s"

    @staticmethod
    def obstacle(problem: Problem) -> str | None:
        if len(problem.operations) > 1 or obstacles.has_trees(problem):
            return "it handles one all-to-all"
        reason = obstacles.needs_no_limits(problem) or obstacles.needs_any_trees(problem)
        return reason or obstacles.needs_relays(problem)

    def __init__(self, problem: Problem) -> None:
        remedy = "use column-generation, or fewer ranks"
        check_model_size("flow-lp", flow_variable_count(problem), MAX_VARIABLES, remedy)
        self.problem, (self.stream,) = problem, exchange_streams(problem)
        operation, links = self.stream.operation, problem.topology.links
        self.supplies = [exchange_supplies(operation, i) for i in range(len(operation.members))]

        ends = np.array(self.stream.arcs)
        signs, columns = np.tile([1.0, -1.0], len(links)), np.repeat(np.arange(len(links)), 2)
        incidence = sparse.csr_array(
            (signs, (ends.ravel(), columns)), (self.stream.size, len(links))
        )
        supply = np.zeros((self.stream.size, len(self.supplies)))
        for sender, supplies in enumerate(self.supplies):
            supply[list(supplies), sender] = [*map(self.numbers.as_float, supplies.values())]
        rates = [self.numbers.as_float(link.bandwidth) for link in links]

        self.bandwidth = cp.Parameter(len(links), "bandwidth", np.array(rates))
        self.algbw = cp.Variable(name="algbw", nonneg=True)
        self.flow = cp.Variable((len(links), len(self.supplies)), name="flow", nonneg=True)
        self.delivery = incidence @ self.flow == self.algbw * supply
        self.capacity = cp.sum(self.flow, axis=1) <= self.bandwidth
        self.model = cp.Problem(cp.Maximize(self.algbw), [self.delivery, self.capacity])

    def bandwidths(self) -> list[float]:
        return [float(rate) for rate in self.bandwidth.value]

    def read(self) -> CvxpyReading:
        """Flows and capacities get the names that they have in the flow LP."""
        flows = [key for sender in range(len(self.supplies)) for key in self._flow_names(sender)]
        rows: list[Key] = [("capacity", *link) for link in link_names(self.problem.topology)]
        return CvxpyReading(self.model, self.numbers, {self.flow.id: flows, self.capacity.id: rows})

    def decode(self) -> Allocation:
        require_solved(self.flow.value)
        if self.exact:
            value, senders = self.exact.values, range(len(self.supplies))
            flows = {(0, i): [value[key] for key in self._flow_names(i)] for i in senders}
            positive = {sender: positive_by_index(flow) for sender, flow in flows.items()}
            return Allocation(algbw=value["algbw",], flows={**positive})
        program, link_count = self._exact_program(), len(self.stream.arcs)
        values = exact_values(
            program, [float(self.algbw.value), *self.flow.value.T.ravel().tolist()]
        )
        allocation = Allocation(algbw=values[0])
        for sender in range(len(self.supplies)):
            first = 1 + sender * link_count
            allocation.flows[0, sender] = positive_by_index(values[first : first + link_count])
        if self.capacity.dual_value is not None:
            duals = -np.concatenate([self.capacity.dual_value, self.delivery.dual_value.T.ravel()])
            multipliers = exact_duals(program, duals.tolist())
            allocation.prices = positive_by_index([-y for y in multipliers[:link_count]])
        return allocation

    def _flow_names(self, sender: int) -> list[Key]:
        name = self.problem.topology.names[self.stream.operation.members[sender]]
        return [("exchange", 0, name, *link) for link in link_names(self.problem.topology)]

    def _exact_program(self) -> LinearProgram:
        """The same model in fractions: algbw, then the flows sender by sender; capacities first."""
        program, stream = LinearProgram(), self.stream
        algbw = program.add_variable(cost=-1)
        flows = [[program.add_variable() for _ in stream.arcs] for _ in self.supplies]
        for index, link in enumerate(self.problem.topology.links):
            program.add_row({flow[index]: 1 for flow in flows}, upper=link.bandwidth)
        for flow, supplies in zip(flows, self.supplies, strict=True):
            for node in range(stream.size):
                terms: dict[int, Exact] = {algbw: -supplies.get(node, Fraction(0))}
                terms |= {flow[arc]: 1 for arc in stream.arcs_out[node]}
                terms |= {flow[arc]: -1 for arc in stream.arcs_in[node]}
                program.add_row(terms, lower=0, upper=0)
        return program
