"""Gives each phase a search of its own, and puts their plans and proofs together."""

from collections.abc import Sequence

from tightcut.instances.errors import InputError, option
from tightcut.instances.wafer.flows import Problem
from tightcut.schedules.status import Stop
from tightcut.schedules.wafer.solution import Goal, Refutation, Routing, Solution
from tightcut.solvers.clock import Clock
from tightcut.solvers.effort import Effort
from tightcut.solvers.search import find_method
from tightcut.solvers.wafer.methods import METHODS
from tightcut.solvers.wafer.minimal_clash import minimise
from tightcut.solvers.wafer.search import MethodName, PhaseSearch, RoutingOptions, question_count


def route(problem: Problem, clock: Clock, options: RoutingOptions, effort: Effort) -> Solution:
    """A routing with the least of the goal's remedy, or a proof that some phase has none."""
    goal, method = options.goal, find_method(METHODS, options.goal, options)
    if options.model_path is not None and [bool(flows) for _, flows in problem.phases] != [True]:
        raise InputError(f"{option('write_model')} needs just one phase, with flows in it")
    enough = 1 if goal in (Goal.ROUNDS, Goal.MIDDLES) else 0
    searches, proofs = list[PhaseSearch](), list[Refutation]()
    for phase in range(question_count(problem, goal)):
        clock.report("routing", phase / len(problem.phases))
        searches.append(search := PhaseSearch(problem, clock, options, effort, phase, enough))
        method.run(search)
        if (proof := search.refutation) is None:
            continue
        if proof.claim.limit is None:
            without = (
                minimise(search, proof) if goal is Goal.ROUTE and options.wants_minimal else {}
            )
            stop = _stop(searches) if goal is Goal.ROUTE else Stop.FINISHED
            smallest = search.refutation or proof
            return Solution(problem, goal, None, [smallest], without, _method(searches), stop)
        if goal is Goal.MIDDLES:  # No other phase need do with less than this one.
            enough, proofs = proof.claim.limit + 1, []
        proofs.append(proof)
    routing = _routing(problem, goal, searches)
    return Solution(problem, goal, routing, proofs, {}, _method(searches), _stop(searches))


def _routing(problem: Problem, goal: Goal, searches: Sequence[PhaseSearch]) -> Routing | None:
    switch, found = problem.switch, [search.incumbent for search in searches if search.incumbent]
    if len(found) < len(searches):
        return None
    if goal is Goal.MIDDLES:
        switch = switch.with_middles(max((one.cost for one in found), default=1))
    phases = [plan.rounds(switch) for one in found for plan in one.candidate.phases]
    return Routing(switch.middles, phases, found[0].candidate.moves if found else {})


def _method(searches: Sequence[PhaseSearch]) -> str:
    methods = (search.method for search in searches)
    return next((m for m in methods if m is not MethodName.POLYNOMIAL), MethodName.POLYNOMIAL)


def _stop(searches: Sequence[PhaseSearch]) -> Stop:
    stops = (search.stop for search in reversed(searches))
    return next((stop for stop in stops if stop is not Stop.FINISHED), Stop.FINISHED)
