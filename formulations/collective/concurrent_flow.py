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

from tightcut.formulations.collective.streams import (
    Allocation,
    check_model_size,
    exchange_streams,
    exchange_supplies,
    flow_variable_count,
    positive_by_index,
)
from tightcut.formulations.recovery import exact_duals, exact_values
from tightcut.instances.collective.problem import Problem
from tightcut.instances.errors import InputError
from tightcut.schedules.linear_program import Exact, LinearProgram

MAX_VARIABLES = 600_000


class ConcurrentFlow:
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
            supply[list(supplies), sender] = [float(amount) for amount in supplies.values()]
        bandwidth = np.array([float(link.bandwidth) for link in links])

        self.algbw = cp.Variable(name="algbw", nonneg=True)
        self.flow = cp.Variable((len(links), len(self.supplies)), name="flow", nonneg=True)
        self.delivery = incidence @ self.flow == self.algbw * supply
        self.capacity = cp.sum(self.flow, axis=1) <= bandwidth
        self.model = cp.Problem(cp.Maximize(self.algbw), [self.delivery, self.capacity])

    def decode(self) -> Allocation:
        if self.flow.value is None:
            raise InputError("the model has no solution to decode; solve it first")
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
