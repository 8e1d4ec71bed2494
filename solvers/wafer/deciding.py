"""Decides one claim exactly: finds a routing that disproves it, or a proof that it holds."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from tightcut.certificates.wafer.clauses import Formula, TooLargeError, formula_of, resources
from tightcut.formulations.wafer.plan import Found, Plan, decode_assignment
from tightcut.instances.wafer.flows import Flow
from tightcut.instances.wafer.switch import Switch
from tightcut.schedules.status import Stop
from tightcut.schedules.wafer.solution import Claim, Goal, Refutation
from tightcut.solvers.backends.model_files import write_model
from tightcut.solvers.backends.modellers import model_size, solve_model
from tightcut.solvers.clock import Clock, OutOfTimeError
from tightcut.solvers.wafer.cliques import find_clique
from tightcut.solvers.wafer.colouring import colour_all
from tightcut.solvers.wafer.search import Job, Method

# None means that the claim was left open; the job's `stop` says why.
Decision = Found | Refutation | None

_PROPAGATIONS_BETWEEN_LOOKS = 500_000
# About what the checker repeats in a second. A proof that it could not finish in time is dropped.
_CHECKED_PER_SECOND = 300_000


def decide(job: Job, claim: Claim, clock: Clock) -> Decision:
    """By the job's method. For unicast and placement, a caller tries its own heuristic first."""
    if job.goal in (Goal.UNICAST, Goal.PLACEMENT):
        return by_sat(job, claim, clock)
    if job.method in (Method.AUTO, Method.POLYNOMIAL) and (found := by_colouring(job, claim)):
        return found
    if job.method is Method.POLYNOMIAL:
        job.stop = Stop.GAVE_UP
        return None
    if job.method is Method.MILP:
        is_infeasible, found = _by_milp(job, claim, clock)
        if not is_infeasible:
            return found
    return by_sat(job, claim, clock)  # A MILP solver's "infeasible" is no proof.


def flows_of(job: Job, claim: Claim) -> list[Flow]:
    return [job.problem.phases[claim.phase].flows[number] for number in claim.flows]


def by_colouring(job: Job, claim: Claim) -> Found | None:
    flows = flows_of(job, claim)
    words = colour_all(resources(job.problem.switch, job.goal, claim)[0], flows)
    return None if words is None else Found([Plan(claim.flows, flows, words)])


def by_sat(job: Job, claim: Claim, clock: Clock) -> Decision:
    """Solve the outer levels exactly and colour the rest, taking in a level more while that fails.

    The formula grows with each level, and the hard choices are nearly always in the outer ones.
    """
    if job.used is Method.POLYNOMIAL:
        job.used = Method.SAT
    switch, rounds = resources(job.problem.switch, job.goal, claim)
    try:
        for levels in range(min(1, switch.depth), switch.depth + 1):
            claim = claim._replace(levels=levels)
            if job.goal is not Goal.PLACEMENT:
                flows = job.problem.phases[claim.phase].flows
                clique = find_clique(flows, claim.flows, levels)
                room = rounds * switch.middles**levels
                if len(clique) > room and job.goal is not Goal.UNICAST:
                    return Refutation(claim._replace(flows=clique[: room + 1]))
                # Symmetry breaking fixes the middles of the first flows, so the clique leads.
                claim = claim._replace(flows=tuple(dict.fromkeys(clique + claim.flows)))
            step = partial(clock.step, f"stating {levels} of {switch.depth} levels")
            step()
            with job.effort.timing("build"):
                formula = formula_of(job.problem, job.goal, claim, step)
            if job.used is Method.SAT:
                job.effort.variables = len(formula.variables)
                job.effort.constraints = len(formula.clauses)
            true, lemmas = _solve(formula, clock, job.clock)
            if true is None:
                return Refutation(claim, lemmas)
            found = decode_assignment(job.problem, job.goal, claim, formula, true)
            if whole := completed(switch, found):
                return whole
    except OutOfTimeError:
        job.stop = Stop.TIME_LIMIT
    except TooLargeError:
        job.stop = Stop.GAVE_UP
    return None


def completed(switch: Switch, found: Found) -> Found | None:
    """The same outer levels, with the inner ones coloured."""
    plans = []
    for plan in found.plans:
        if (words := colour_all(switch, plan.carried, plan.words)) is None:
            return None
        plans.append(plan._replace(words=words))
    return Found(plans, found.moves)


def is_satisfiable(solver: Any, clock: Clock, assumptions: Sequence[int] = ()) -> bool:
    """Run a PySAT solver in slices, between which the clock is read."""
    answer = None
    while answer is None:
        clock.step("searching exactly")
        solver.prop_budget(_PROPAGATIONS_BETWEEN_LOOKS)
        answer = solver.solve_limited(assumptions)
    return bool(answer)


def _solve(
    formula: Formula, searching: Clock, checking: Clock
) -> tuple[set[int] | None, list[list[int]]]:
    """The true variables of a solution, or else lemmas that show that there is none."""
    from pysat.solvers import Glucose4

    with Glucose4(bootstrap_with=formula.clauses, with_proof=True) as solver:
        if is_satisfiable(solver, searching):
            return {literal for literal in solver.get_model() if literal > 0}, []
        if solver.accum_stats()["propagations"] > _CHECKED_PER_SECOND * (1 + checking.seconds_left):
            raise OutOfTimeError
        added = (line.split()[:-1] for line in solver.get_proof() if not line.startswith("d"))
        return None, [[*map(int, literals)] for literals in added if literals]


def _by_milp(job: Job, claim: Claim, clock: Clock) -> tuple[bool, Found | None]:
    """Whether the solver calls the model infeasible, and the routing if it finds one."""
    from tightcut.formulations.wafer.link_milp import LinkMilp

    job.used, flows = Method.MILP, flows_of(job, claim)
    if not flows:
        return False, Found([Plan((), [], [])])
    switch, rounds = resources(job.problem.switch, job.goal, claim)
    with job.effort.timing("build"):
        milp = LinkMilp(switch, flows, rounds)
    job.effort.variables, job.effort.constraints = model_size(milp.model)
    if job.model_path:
        write_model(milp.model, job.model_path)
    clock.report(f"solving the model with {job.solver}")
    stop, has_solution, _ = solve_model(milp.model, job.solver, clock)
    if has_solution:
        return False, Found([Plan(claim.flows, flows, milp.decode())])
    if stop is not Stop.INFEASIBLE:
        job.stop = stop
    return stop is Stop.INFEASIBLE, None
