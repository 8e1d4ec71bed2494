"""Decides one claim exactly: finds a routing that disproves it, or a proof that it holds."""

import random
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from tightcut.certificates.cnf import TooLargeError
from tightcut.certificates.wafer.clauses import formula_of, resources
from tightcut.formulations.wafer.plan import PhasePlan, RoutingPlan, decode_assignment
from tightcut.instances.errors import InputError, option
from tightcut.instances.wafer.switch import Switch
from tightcut.schedules.status import Stop
from tightcut.schedules.wafer.solution import Claim, Goal, Refutation
from tightcut.solvers.backends.model_files import write_model
from tightcut.solvers.backends.modellers import model_size, solve_model
from tightcut.solvers.backends.sat import solve_clauses
from tightcut.solvers.clock import Clock
from tightcut.solvers.wafer.cliques import find_clique
from tightcut.solvers.wafer.colouring import colour_all
from tightcut.solvers.wafer.search import TABU, MethodName, PhaseSearch

# None means that the claim was left open; the search's `stop` says why.
Decision = RoutingPlan | Refutation | None
Decider = Callable[[PhaseSearch, Claim, Clock], Decision]

_LEAST_FOR_TABU = 256  # Flows. SAT decides fewer at once.
_TABU_ATTEMPTS = 3


def by_colouring(search: PhaseSearch, claim: Claim) -> RoutingPlan | None:
    flows = [search.flows[number] for number in claim.flows]
    words = colour_all(resources(search.problem.switch, search.goal, claim)[0], flows)
    return None if words is None else RoutingPlan([PhasePlan(claim.flows, flows, words)])


def by_colouring_or_sat(search: PhaseSearch, claim: Claim, clock: Clock) -> Decision:
    """Colouring neither moves workers nor makes unicasts, so those goals go straight to SAT."""
    found = None if search.goal in (Goal.UNICAST, Goal.PLACEMENT) else by_colouring(search, claim)
    return found or _by_tabu_search(search, claim, clock) or by_sat(search, claim, clock)


def _by_tabu_search(search: PhaseSearch, claim: Claim, clock: Clock) -> RoutingPlan | None:
    """Each attempt takes the flows in another order, in case an inner network was to blame."""
    switch, rounds = resources(search.problem.switch, search.goal, claim)
    is_plain = rounds == 1 and search.goal not in (Goal.UNICAST, Goal.PLACEMENT)
    # With two middles DSATUR is exact, and a clique leaves nothing to search for.
    if not is_plain or switch.middles < 3 or len(claim.flows) < _LEAST_FOR_TABU:
        return None
    if len(find_clique(search.flows, claim.flows, 1)) > switch.middles:
        return None
    chance, numbers, clock = random.Random(search.options.seed), list(claim.flows), clock.share(0.5)
    for _ in range(_TABU_ATTEMPTS):
        if not clock.seconds_left:
            break
        clock.report("colouring by tabu search")
        flows = [search.flows[number] for number in numbers]
        if (words := colour_all(switch, flows, chance=chance)) is not None:
            if search.hardest_method == MethodName.POLYNOMIAL:
                search.hardest_method = TABU
            return RoutingPlan([PhasePlan(tuple(numbers), flows, words)])
        chance.shuffle(numbers)
    return None


def by_sat(search: PhaseSearch, claim: Claim, clock: Clock) -> Decision:
    """Solve the outer levels exactly and colour the rest, taking in a level more while that fails.

    The formula grows with each level, and the hard choices are nearly always in the outer ones.
    """
    if search.hardest_method is not MethodName.MILP:
        search.hardest_method = MethodName.SAT
    switch, rounds = resources(search.problem.switch, search.goal, claim)
    with search.until_out_of_time():
        for levels in range(min(1, switch.depth), switch.depth + 1):
            claim = claim._replace(levels=levels)
            if search.goal is not Goal.PLACEMENT:
                clique = find_clique(search.flows, claim.flows, levels)
                room = rounds * switch.middles**levels
                if len(clique) > room and search.goal is not Goal.UNICAST:
                    return Refutation(claim._replace(flows=clique[: room + 1]))
                # Symmetry breaking fixes the middles of the first flows, so the clique leads.
                claim = claim._replace(flows=tuple(dict.fromkeys(clique + claim.flows)))
            step = partial(clock.step, f"stating {levels} of {switch.depth} levels")
            step()
            try:
                with search.effort.timing("build"):
                    formula = formula_of(search.problem, search.goal, claim, step)
            except TooLargeError:
                search.stop = Stop.GAVE_UP
                break
            if search.hardest_method is MethodName.SAT:
                search.effort.variables = len(formula.variables)
                search.effort.constraints = len(formula.clauses)
            true, lemmas = solve_clauses(formula.clauses, clock, search.clock)
            if true is None:
                return Refutation(claim, lemmas)
            found = decode_assignment(search.problem, search.goal, claim, formula, true)
            if whole := completed(switch, found):
                return whole
    return None


def completed(switch: Switch, found: RoutingPlan) -> RoutingPlan | None:
    """The same outer levels, with the inner ones coloured."""
    plans = []
    for plan in found.phases:
        if (words := colour_all(switch, plan.carried, plan.words)) is None:
            return None
        plans.append(plan._replace(words=words))
    return RoutingPlan(plans, found.moves)


def by_milp(search: PhaseSearch, claim: Claim, clock: Clock) -> Decision:
    """A solver's "infeasible" is no proof, so SAT then supplies one."""
    from tightcut.formulations.wafer.link_milp import LinkMilp, OnePhase

    search.hardest_method, effort, options = MethodName.MILP, search.effort, search.options
    if not (flows := [search.flows[number] for number in claim.flows]):
        return RoutingPlan([PhasePlan((), [], [])])
    switch, rounds = resources(search.problem.switch, search.goal, claim)
    if reason := LinkMilp.obstacle(stated := OnePhase(switch, flows, rounds, may_change=False)):
        instead = option("method", MethodName.AUTO)
        raise InputError(f"the milp does not apply: {reason}; use {instead}")
    with effort.timing("build"):
        milp = LinkMilp(stated)
    effort.variables, effort.constraints = model_size(milp.model)
    if options.model_path:
        write_model(milp.model, options.model_path, milp.objective_means)
    clock.report(f"solving the model with {options.solver}")
    stop, has_solution, _ = solve_model(milp.model, options.solver, clock, effort, lambda _: None)
    if has_solution:
        return RoutingPlan([PhasePlan(claim.flows, flows, milp.decode())])
    if stop is Stop.INFEASIBLE:
        if claim.limit is not None and effort.solver and effort.solver.has_answered:
            effort.solver = replace(effort.solver, status=Stop.FINISHED)  # Only this limit is.
        return by_sat(search, claim, clock)
    search.stop = stop
    return None
