"""The offline problem as a mixed-integer program, beside its decoder.

A node is fullest at a moment when some job starts, so capacity is needed only there. The jobs
are put in one order of starts. When job j starts, each job ahead of it has either ended or is
counted against the nodes that it uses. Time is continuous, in seconds since the first submission.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import combinations, permutations
from typing import Any

import pyomo.environ as pyo

from tightcut.formulations.jobs.sequence import Step, schedule_in_order
from tightcut.formulations.model import Model, require_solved
from tightcut.instances.errors import InputError, option, quoted
from tightcut.instances.jobs.problem import Objective, Problem
from tightcut.instances.jobs.trace import MICROSECONDS, amount, simplest
from tightcut.schedules.jobs.solution import Schedule

# There is a variable for each pair of jobs on each node, and a row for each three jobs.
MAX_JOBS, MAX_LOADS = 40, 50_000


class OfflineMilp(Model):
    """No job starts after `latest`, which rules out no best schedule."""

    name = "milp"

    @staticmethod
    def obstacle(problem: Problem) -> str | None:
        if problem.restart_cost is not None:
            return "it has no pre-emption"
        count = len(problem.jobs)
        if count <= MAX_JOBS and count**2 * problem.cluster.nodes <= MAX_LOADS:
            return None
        return (
            f"it takes at most {MAX_JOBS} jobs, and jobs^2 x nodes up to {MAX_LOADS:,} "
            f"({option('first')} takes fewer jobs)"
        )

    def __init__(self, problem: Problem, objective: Objective, cutoff: int | None = None) -> None:
        """A known schedule's total wait or makespan, `cutoff` ticks, keeps the big-M rows tight."""
        self.problem, is_wait = problem, objective is Objective.MEAN_WAIT
        self.objective_means = f"the {'mean wait' if is_wait else 'makespan'} in seconds"
        self.model = m = pyo.ConcreteModel("jobs")
        m.jobs = pyo.RangeSet(0, len(problem.jobs) - 1)
        m.nodes = pyo.RangeSet(0, problem.cluster.nodes - 1)
        m.pairs = pyo.Set(initialize=list(permutations(m.jobs, 2)), dimen=2)
        m.id = pyo.Param(m.jobs, initialize=lambda _, j: problem.jobs[j].id, within=pyo.Any)

        def seconds(ticks: Sequence[int]) -> Any:
            exact = (Fraction(count, problem.ticks_per_second) for count in ticks)
            values = dict(enumerate(map(self.numbers.as_float, exact)))
            return pyo.Param(m.jobs, initialize=values, mutable=True, within=pyo.Reals)

        times = list(zip(problem.submits, problem.durations, strict=True))
        latest = [max(problem.submits) + sum(problem.durations) - p for _, p in times]
        if cutoff is not None:
            latest = [r + cutoff if is_wait else cutoff - p for r, p in times]
        m.submit, m.duration = seconds(problem.submits), seconds(problem.durations)
        m.latest = seconds(latest)
        self._own_latest = m.latest.extract_values()
        m.start = pyo.Var(m.jobs, bounds=lambda m, j: (m.submit[j], m.latest[j]))
        _add_order(m)
        _add_nodes(m, problem)
        if is_wait:
            m.cost = pyo.Objective(expr=sum(m.start[j] - m.submit[j] for j in m.jobs) / len(m.jobs))
        else:
            m.makespan = pyo.Var(bounds=(0, None))
            m.ends = pyo.Constraint(
                m.jobs, rule=lambda m, j: m.start[j] + m.duration[j] <= m.makespan
            )
            work = sum(g * m.duration[j] for j, g in enumerate(problem.sizes))
            m.all_work = pyo.Constraint(expr=work <= problem.cluster.gpus * m.makespan)
            m.cost = pyo.Objective(expr=m.makespan)

    def admit_changes(self) -> None:
        """Leave time to run all jobs in turn, after every delay that the user's rows ask for."""
        m, stated = self.model, self.read().stated
        if m.latest.extract_values() != self._own_latest:
            return  # The user has set it.
        starts = {j for j, key in enumerate(stated.variables) if key[0] == "start"}
        delays = [
            max(abs(Fraction(limit, a)) for a in terms.values())
            for terms, *limits in stated.program.rows
            for limit in limits
            if terms and starts >= terms.keys() and limit
        ]
        release = max(stated.program.variables[j].lower or 0 for j in starts)
        horizon = math.ceil(release + sum(delays) + pyo.value(sum(m.duration.values())))
        self._own_latest = dict.fromkeys(m.jobs, horizon)
        m.latest.store_values(self._own_latest)

    def changed_problem(self) -> Problem:
        """The problem with the times that the parameters now have."""
        m, jobs, first = self.model, [], self.problem.jobs[0].submit
        for j, job in enumerate(self.problem.jobs):
            submit, duration = (self.numbers.as_exact(p[j].value) for p in (m.submit, m.duration))
            job = job._replace(submit=amount(first + submit, "submit"))
            jobs.append(job._replace(duration=amount(duration, "duration")))
            if not duration or (job.submit < jobs[j - 1].submit if j else submit):
                raise InputError(
                    f"job {quoted(job.id)}: the model needs durations above zero, and the jobs in "
                    "order of submission from time 0; change the trace and formulate it again"
                )
        return replace(self.problem, jobs=tuple(jobs))

    def decode(self) -> Schedule:
        """The order and the nodes are read, so rounding cannot make the schedule invalid.

        A changed model may hold a job back, so there its start is read too, to the microsecond.
        """
        m, problem, steps = self.model, self.changed_problem(), []
        require_solved(m.start[0].value)
        for j in sorted(m.jobs, key=lambda j: sum(m.ahead[i, j].value for i in m.jobs if i != j)):
            taken = {n: round(pyo.value(m.taken[j, n])) for n in m.nodes}
            seconds = self.exact.values["start", j] if self.exact else 0
            start = Fraction(math.ceil(seconds * MICROSECONDS), MICROSECONDS)
            used = {node: count for node, count in taken.items() if count}
            steps.append(Step(j, used, simplest(start * problem.ticks_per_second)))
        return schedule_in_order(problem, steps)


def _add_order(m: Any) -> None:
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
        slack = (m.latest[i] - m.submit[j]) * (1 - m.ahead[i, j])
        return m.start[i] + m.duration[i] * m.ended[i, j] <= m.start[j] + slack

    m.timing = pyo.Constraint(m.pairs, rule=timing)


def _add_nodes(m: Any, problem: Problem) -> None:
    per_node, sizes, cluster = problem.cluster.gpus_per_node, problem.sizes, problem.cluster
    m.fills = pyo.Var(m.jobs, m.nodes, domain=pyo.Binary, doc="j has all of node n")
    m.shares = pyo.Var(m.jobs, m.nodes, domain=pyo.Binary, doc="j has its odd GPUs on node n")
    m.held = pyo.Var(m.pairs, m.nodes, bounds=(0, per_node), doc="what i holds of n as j starts")
    if problem.is_uniform:
        _add_shapes(m, problem)
    else:
        _add_requests(m, problem)

    def running(i: int, j: int) -> Any:
        return m.ahead[i, j] - m.ended[i, j]

    def holds(m: Any, i: int, j: int, n: int) -> Any:
        return m.held[i, j, n] >= m.taken[i, n] - min(sizes[i], per_node) * (1 - running(i, j))

    def fits(m: Any, j: int, n: int) -> Any:
        return m.taken[j, n] + sum(m.held[i, j, n] for i in m.jobs if i != j) <= cluster.sizes[n]

    def fits_in_all(m: Any, j: int) -> Any:
        others = sum(sizes[i] * running(i, j) for i in m.jobs if i != j)
        return sum(m.taken[j, n] for n in m.nodes) + others <= problem.cluster.gpus

    m.holds = pyo.Constraint(m.pairs, m.nodes, rule=holds)
    m.fits = pyo.Constraint(m.jobs, m.nodes, rule=fits)
    m.fits_in_all = pyo.Constraint(m.jobs, rule=fits_in_all)  # Implied, but tightens the LP.

    def within_quota(m: Any, j: int, holder: str) -> Any:
        others = [i for i in m.jobs if i != j and holder in problem.request(i).holders]
        if not others:
            return pyo.Constraint.Skip
        return sizes[j] + sum(sizes[i] * running(i, j) for i in others) <= problem.quotas[holder]

    if limited := [(j, holder) for j in m.jobs for holder in problem.request(j).holders]:
        m.within_quota = pyo.Constraint(limited, rule=within_quota)


def _add_shapes(m: Any, problem: Problem) -> None:
    """On uniform nodes a job's size says how many it fills, and what it has on its odd one."""
    per_node, sizes = problem.cluster.gpus_per_node, problem.sizes
    m.taken = pyo.Expression(
        m.jobs,
        m.nodes,
        rule=lambda m, j, n: per_node * m.fills[j, n] + sizes[j] % per_node * m.shares[j, n],
    )
    m.whole_nodes = pyo.Constraint(
        m.jobs, rule=lambda m, j: sum(m.fills[j, n] for n in m.nodes) == sizes[j] // per_node
    )
    m.odd_node = pyo.Constraint(
        m.jobs,
        rule=lambda m, j: sum(m.shares[j, n] for n in m.nodes) == int(sizes[j] % per_node > 0),
    )


def _add_requests(m: Any, problem: Problem) -> None:
    """A job with a spread `shares` that many nodes. Any other has a `part` of at most one."""
    sizes, request = problem.cluster.sizes, problem.request
    m.part = pyo.Var(m.jobs, m.nodes, domain=pyo.NonNegativeIntegers, doc="j's GPUs on a shared n")
    m.taken = pyo.Expression(
        m.jobs, m.nodes, rule=lambda m, j, n: sizes[n] * m.fills[j, n] + m.part[j, n]
    )

    def part_size(m: Any, j: int, n: int) -> Any:
        gpus, spread, *_ = request(j)
        if spread:
            return m.part[j, n] == gpus // spread * m.shares[j, n]
        return m.part[j, n] <= (sizes[n] - 1) * m.shares[j, n]

    m.part_size = pyo.Constraint(m.jobs, m.nodes, rule=part_size)
    m.part_is_used = pyo.Constraint(
        m.jobs, m.nodes, rule=lambda m, j, n: m.shares[j, n] <= m.part[j, n]
    )
    m.all_gpus = pyo.Constraint(
        m.jobs, rule=lambda m, j: sum(m.taken[j, n] for n in m.nodes) == request(j).gpus
    )
    m.shared_nodes = pyo.Constraint(
        m.jobs, rule=lambda m, j: sum(m.shares[j, n] for n in m.nodes) <= (request(j).spread or 1)
    )
    for j, n in m.jobs * m.nodes:
        is_host = n in request(j).hosts
        m.part[j, n].setub(sizes[n] * is_host)
        m.fills[j, n].setub(int(is_host and not request(j).spread))
