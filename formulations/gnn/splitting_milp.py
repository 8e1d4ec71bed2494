"""The splitting problem as a mixed-integer program in Pyomo, and its decoder.

    minimise    sum over edges e and parts p of edge_weight[e] leaves[e, p]     cut
    subject to  sum_p owns[v, p] = 1                                            one_owner
                sum_v vertex_weight[v] owns[v, p] <= limit                      balance
                leaves[e, p] >= owns[tail, p] - owns[head, p]                   crossing
                owns[v_i, p] <= sum over j < i of owns[v_j, p - 1]              numbering

The last rows, for a few leading vertices v_i, only fix the numbering of the parts.
"""

from collections.abc import Iterable
from dataclasses import replace
from fractions import Fraction
from typing import Any

import pyomo.environ as pyo

from tightcut.certificates.gnn.programs import ordered_vertices, oversized_program
from tightcut.formulations.model import Model, require_solved
from tightcut.instances.errors import InputError
from tightcut.instances.exact import whole
from tightcut.instances.gnn.graph import integers, packed
from tightcut.instances.gnn.problem import MAX_TOTAL_WEIGHT, Problem, Weights


class SplittingMilp(Model):
    name = "milp"
    symmetry_rows = ("numbering",)
    objective_means = "the weight of the cut edges"
    obstacle = staticmethod(oversized_program)

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.model = m = pyo.ConcreteModel("splitting")
        cost = {e: c for e, c in zip(self._edges(), problem.edge_weights, strict=True) if c}
        parts, leading = range(problem.part_count), ordered_vertices(problem)

        m.vertices = pyo.RangeSet(0, len(problem.ids) - 1)
        m.parts = pyo.RangeSet(0, problem.part_count - 1)
        m.edges = pyo.Set(initialize=list(cost), dimen=2)
        weights = dict(enumerate(problem.vertex_weights))
        m.vertex_weight = pyo.Param(m.vertices, initialize=weights, mutable=True)
        m.edge_weight = pyo.Param(m.edges, initialize=cost, mutable=True)
        m.limit = pyo.Param(initialize=problem.limit, mutable=True)
        m.owns = pyo.Var(m.vertices, m.parts, domain=pyo.Binary)
        m.leaves = pyo.Var(m.edges, m.parts, bounds=(0, 1))

        def balance(m: Any, p: int) -> Any:
            return sum(m.vertex_weight[v] * m.owns[v, p] for v in m.vertices) <= m.limit

        def crossing(m: Any, u: int, v: int, p: int) -> Any:
            return m.leaves[u, v, p] >= m.owns[u, p] - m.owns[v, p]

        def numbering(m: Any, i: int, p: int) -> Any:
            return m.owns[leading[i], p] <= sum(m.owns[u, p - 1] for u in leading[:i])

        cut = sum(m.edge_weight[u, v] * m.leaves[u, v, p] for u, v in cost for p in parts)
        m.cut = pyo.Objective(expr=cut)
        m.one_owner = pyo.Constraint(
            m.vertices, rule=lambda m, v: sum(m.owns[v, p] for p in parts) == 1
        )
        m.balance = pyo.Constraint(m.parts, rule=balance)
        m.crossing = pyo.Constraint(m.edges, m.parts, rule=crossing)
        m.numbering = pyo.Constraint(range(len(leading)), parts[1:], rule=numbering)

    def decode(self) -> list[int]:
        m = self.model
        for variable in m.owns.values():
            require_solved(variable.value)
        return [max(m.parts, key=lambda p: m.owns[v, p].value) for v in m.vertices]

    def changed_problem(self) -> Problem:
        """The problem with the weights and the limit that the parameters now have."""
        m, problem = self.model, self.problem
        vertices = _weights(m.vertex_weight.extract_values().values())
        cost = m.edge_weight.extract_values()
        edges = _weights(cost.get(edge, 0) for edge in self._edges())
        if (vertices, edges) != ([*problem.vertex_weights], [*problem.edge_weights]):
            columns = packed(integers(vertices)), packed(integers(edges))
            problem = replace(problem, weights=Weights.GIVEN, batches=None)
            problem = replace(problem, vertex_weights=columns[0], edge_weights=columns[1])
        limit, share = int(m.limit.value), -(-problem.total_weight // problem.part_count)
        if min(limit, problem.total_weight) == problem.limit:
            return problem
        if limit < share:
            raise InputError(f"the limit of {limit:,} is below the even share of {share:,}")
        return replace(problem, imbalance=Fraction(min(limit, problem.total_weight), share) - 1)

    def _edges(self) -> Iterable[tuple[int, int]]:
        return zip(self.problem.tails, self.problem.heads, strict=True)


def _weights(values: Iterable[float]) -> list[int]:
    numbers = (int(value) if value == int(value) else value for value in values)
    return [whole(number, "a weight in the model", 0, MAX_TOTAL_WEIGHT) for number in numbers]
