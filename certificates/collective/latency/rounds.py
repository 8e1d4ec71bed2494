"""Checks what is claimed of a collective in steps and rounds."""

import math
from collections import Counter
from fractions import Fraction
from typing import NamedTuple

from tightcut.certificates.collective.latency.round_models import rounds_formula, rounds_program
from tightcut.certificates.collective.latency.synchronous import Synchronous
from tightcut.certificates.proof_tree import proved_bound
from tightcut.certificates.unit_propagation import check_unsatisfiable
from tightcut.instances.collective.problem import Problem
from tightcut.instances.errors import CheckError
from tightcut.schedules.collective.rounds import Budget, Refutation, RoundsClaim
from tightcut.schedules.collective.schedule import Route, Schedule
from tightcut.schedules.collective.steps import by_step
from tightcut.schedules.status import Status


class RoundsVerdict(NamedTuple):
    """`algbw` is for steps that do not overlap. No schedule with as few steps beats `bound`."""

    status: Status
    budget: Budget
    algbw: Fraction | None
    bound: Fraction | None
    refuted: tuple[Budget, ...]


def check_rounds(
    problem: Problem, schedule: Schedule | None, claim: RoundsClaim, steady: Fraction | None
) -> RoundsVerdict:
    """The schedule is known to carry out its collective, and `steady` to bound its algbw."""
    model, budget, bounds = Synchronous(problem), claim.budget, [steady] if steady else []
    for refutation in claim.refutations:
        check_refutation(model, refutation)
    refuted = tuple(refutation.budget for refutation in claim.refutations)
    if claim.relaxation:
        least = proved_bound(rounds_program(model, budget.steps), claim.relaxation)
        if least and least > 0:
            bounds.append(model.algbw(least))
    bound = min(bounds, default=None)
    if schedule is None:
        status = Status.INFEASIBLE if budget in refuted else Status.UNKNOWN
        return RoundsVerdict(status, budget, None, bound, refuted)
    if schedule.steps > budget.steps or rounds_of(model, schedule, budget.chunks) > budget.rounds:
        raise CheckError(
            f"the schedule is not within {budget.steps} steps and {budget.rounds} rounds"
        )
    algbw = model.algbw(Fraction(budget.rounds, budget.chunks))
    status = Status.OPTIMAL if algbw == bound else Status.FEASIBLE
    return RoundsVerdict(status, budget, algbw, bound, refuted)


def check_refutation(model: Synchronous, refutation: Refutation) -> None:
    budget, tree, lemmas = refutation
    if budget.steps < model.least_steps:
        return
    if tree is None:
        formula = rounds_formula(model, budget)
        check_unsatisfiable(len(formula.variables), formula.clauses, lemmas)
        return
    least = proved_bound(rounds_program(model, budget.steps, budget), tree)
    if least is not None and least <= budget.rounds:
        raise CheckError(f"the proof tree does not rule out {budget.rounds} rounds")


def rounds_of(model: Synchronous, schedule: Schedule, chunks: int) -> int:
    """The rounds that the steps take, if the schedule is one of this model."""
    nodes = model.topology.nodes
    if not schedule.sends or set(schedule.pieces) != {model.share / chunks}:
        raise CheckError(f"the schedule is not made of steps, with {chunks} equal chunks a shard")
    for route in schedule.routes:
        if [i for i, node in enumerate(route) if nodes[node].is_compute] != [0, len(route) - 1]:
            raise CheckError("in one step, a route goes from rank to rank through switches alone")
    rounds = 0
    for step in by_step(schedule.sends):
        sent = Counter[Route]()
        for send in step:
            route = schedule.routes[send.route][:: -1 if model.is_reversed else 1]
            sent[route] += send.pieces.bit_count() * (send.origins.bit_count() or 1)
        rounds += math.ceil(model.rounds_for(sent))
    return rounds
