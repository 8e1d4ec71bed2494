"""The offline problem as a mixed-integer program, beside its decoder.

A node is fullest at a moment when some job starts, so capacity is needed only there. The jobs
are put in one order of starts. When job j starts, each job ahead of it has either ended or is
counted against the nodes that it uses. Time is continuous, in units of the mean duration.
"""

from itertools import combinations, permutations
from typing import Any

import pyomo.environ as pyo

from tightcut.formulations.jobs.sequence import Step, schedule_in_order
from tightcut.instances.jobs.problem import Objective, Problem
from tightcut.schedules.jobs.solution import Schedule


class OfflineMilp:
    """`model` has the best schedules among those that cost at most `cutoff` ticks.

    The cost is the total wait or the makespan. A known schedule's cost keeps the big-M rows tight.
    The model's objective, times `seconds`, is the mean wait or the makespan.
    """

    def __init__(self, problem: Problem, objective: Objective, cutoff: int) -> None:
        self._problem = problem
        unit = sum(problem.durations) / len(problem.jobs)
        self.seconds = unit / problem.ticks_per_second
        submit = [ticks / unit for ticks in problem.submits]
        duration = [ticks / unit for ticks in problem.durations]
        is_wait = objective is Objective.MEAN_WAIT
        latest = [
            (r + cutoff if is_wait else cutoff - p) / unit
            for r, p in zip(problem.submits, problem.durations, strict=True)
        ]
        self.model = m = pyo.ConcreteModel("jobs")
        m.jobs = pyo.RangeSet(0, len(problem.jobs) - 1)
        m.nodes = pyo.RangeSet(0, problem.cluster.nodes - 1)
        m.pairs = pyo.Set(initialize=list(permutations(m.jobs, 2)), dimen=2)
        m.start = pyo.Var(m.jobs, bounds=lambda _, j: (submit[j], latest[j]))
        _add_order(m, submit, duration, latest)
        _add_nodes(m, problem)
        if is_wait:
            m.cost = pyo.Objective(expr=sum(m.start[j] - submit[j] for j in m.jobs) / len(m.jobs))
        else:
            work = sum(g * p for g, p in zip(problem.sizes, duration, strict=True))
            m.makespan = pyo.Var(bounds=(work / problem.cluster.gpus, None))
            m.ends = pyo.Constraint(
                m.jobs, rule=lambda m, j: m.start[j] + duration[j] <= m.makespan
            )
            m.cost = pyo.Objective(expr=m.makespan)

    def decode(self) -> Schedule:
        """Only the order and the nodes are read, so rounding cannot make the schedule invalid."""
        m, steps = self.model, []
        for j in sorted(m.jobs, key=lambda j: sum(m.ahead[i, j].value for i in m.jobs if i != j)):
            taken = {n: round(pyo.value(m.taken[j, n])) for n in m.nodes}
            steps.append(Step(j, {node: count for node, count in taken.items() if count}))
        return schedule_in_order(self._problem, steps)


def _add_order(m: Any, submit: list[float], duration: list[float], latest: list[float]) -> None:
    m.ahead = pyo.Var(m.pairs, domain=pyo.Binary, doc="i starts no later than j")
    m.ended = pyo.Var(m.pairs, domain=pyo.Binary, doc="i has ended when j starts")
    m.one_order = pyo.Constraint(
        list(combinations(m.jobs, 2)), rule=lambda m, i, j: m.ahead[i, j] + m.ahead[j, i] == 1
    )
    # Without this, jobs that start together could each count only some of the others.
    m.no_cycle = pyo.Constraint(
        list(combinations(m.jobs, 3)),
        rule=lambda m, i, j, k: (1, m.ahead[i, j] + m.ahead[j, k] + m.ahead[k, i], 2),
    )
    m.ended_is_ahead = pyo.Constraint(m.pairs, rule=lambda m, i, j: m.ended[i, j] <= m.ahead[i, j])

    def timing(m: Any, i: int, j: int) -> Any:
        slack = max(0, latest[i] - submit[j]) * (1 - m.ahead[i, j])
        return m.start[i] + duration[i] * m.ended[i, j] <= m.start[j] + slack

    m.timing = pyo.Constraint(m.pairs, rule=timing)


def _add_nodes(m: Any, problem: Problem) -> None:
    per_node, sizes = problem.cluster.gpus_per_node, problem.sizes
    m.fills = pyo.Var(m.jobs, m.nodes, domain=pyo.Binary, doc="j has all of node n")
    m.shares = pyo.Var(m.jobs, m.nodes, domain=pyo.Binary, doc="j has its odd GPUs on node n")
    m.held = pyo.Var(m.pairs, m.nodes, bounds=(0, per_node), doc="what i holds of n as j starts")
    m.taken = pyo.Expression(
        m.jobs,
        m.nodes,
        rule=lambda m, j, n: per_node * m.fills[j, n] + sizes[j] % per_node * m.shares[j, n],
    )
    m.whole_nodes = pyo.Constraint(
        m.jobs, rule=lambda m, j: sum(m.fills[j, :]) == sizes[j] // per_node
    )
    m.odd_node = pyo.Constraint(
        m.jobs, rule=lambda m, j: sum(m.shares[j, :]) == int(sizes[j] % per_node > 0)
    )

    def running(i: int, j: int) -> Any:
        return m.ahead[i, j] - m.ended[i, j]

    def holds(m: Any, i: int, j: int, n: int) -> Any:
        return m.held[i, j, n] >= m.taken[i, n] - min(sizes[i], per_node) * (1 - running(i, j))

    def fits(m: Any, j: int, n: int) -> Any:
        return m.taken[j, n] + sum(m.held[i, j, n] for i in m.jobs if i != j) <= per_node

    def fits_in_all(m: Any, j: int) -> Any:
        others = sum(sizes[i] * running(i, j) for i in m.jobs if i != j)
        return sum(m.taken[j, :]) + others <= problem.cluster.gpus

    m.holds = pyo.Constraint(m.pairs, m.nodes, rule=holds)
    m.fits = pyo.Constraint(m.jobs, m.nodes, rule=fits)
    m.fits_in_all = pyo.Constraint(m.jobs, rule=fits_in_all)  # Implied, but tightens the LP.
