"""The splitting problem as a mixed-integer program in Pyomo, and its decoder.

    minimise    sum over edges e and parts p of weight(e) leaves[e, p]
    subject to  sum_p owns[v, p] = 1                               for each vertex v
                sum_v w(v) owns[v, p] <= limit                     for each part p
                leaves[e, p] >= owns[tail, p] - owns[head, p]      for each e and p
                owns[v_i, p] <= sum over j < i of owns[v_j, p - 1] for a few leading vertices v_i

The last rows only fix the numbering of the parts.
"""

import pyomo.environ as pyo

from tightcut.certificates.gnn.programs import ordered_vertices
from tightcut.formulations.pyomo_reading import require_solved
from tightcut.instances.gnn.problem import Problem


class SplittingMilp:
    def __init__(self, problem: Problem) -> None:
        self.model = m = pyo.ConcreteModel("splitting")
        ends = zip(problem.tails, problem.heads, strict=True)
        cost = {e: c for e, c in zip(ends, problem.edge_weights, strict=True) if c}
        leading = ordered_vertices(problem)

        m.vertices = pyo.RangeSet(0, len(problem.ids) - 1)
        m.parts = pyo.RangeSet(0, problem.part_count - 1)
        m.edges = pyo.Set(initialize=list(cost), dimen=2)
        m.owns = pyo.Var(m.vertices, m.parts, domain=pyo.Binary)
        m.leaves = pyo.Var(m.edges, m.parts, bounds=(0, 1))

        m.cut = pyo.Objective(expr=sum(cost[e] * m.leaves[e, p] for e in cost for p in m.parts))
        m.one_owner = pyo.Constraint(m.vertices, rule=lambda m, v: sum(m.owns[v, :]) == 1)
        m.balance = pyo.Constraint(
            m.parts,
            rule=lambda m, p: (
                sum(w * m.owns[v, p] for v, w in enumerate(problem.vertex_weights)) <= problem.limit
            ),
        )
        m.crossing = pyo.Constraint(
            m.edges,
            m.parts,
            rule=lambda m, u, v, p: m.leaves[u, v, p] >= m.owns[u, p] - m.owns[v, p],
        )
        m.numbering = pyo.Constraint(
            range(len(leading)),
            range(1, problem.part_count),
            rule=lambda m, i, p: (
                m.owns[leading[i], p] <= sum(m.owns[u, p - 1] for u in leading[:i])
            ),
        )

    def decode(self) -> list[int]:
        m = self.model
        for variable in m.owns.values():
            require_solved(variable.value)
        return [max(m.parts, key=lambda p: m.owns[v, p].value) for v in m.vertices]
