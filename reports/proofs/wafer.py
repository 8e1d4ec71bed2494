"""A wafer's refutations, as the checker's own clauses with the lemmas that refute them.

A clique needs no lemmas in a solution file, so a SAT solver finds them now. That is the pigeonhole
principle, whose resolution proofs are exponential; a clique that is too hard is written as VIPR.
"""

from collections.abc import Sequence
from functools import partial
from itertools import product

from tightcut.certificates.cnf import Formula, TooLargeError
from tightcut.certificates.wafer.clauses import formula_of, resources
from tightcut.certificates.wafer.refutation import overloaded
from tightcut.certificates.wafer.tree_clauses import tree_formula
from tightcut.instances.wafer.flows import Problem
from tightcut.instances.wafer.tree import Wafer
from tightcut.reports.proofs.clausal import as_clausal
from tightcut.reports.proofs.files import Bundle, Proof
from tightcut.reports.proofs.statement import Draft, Statement
from tightcut.reports.text import counted
from tightcut.schedules.wafer.solution import Claim, Goal, Refutation, Solution, WaferSolution

MAX_CLIQUE_PROPAGATIONS = 500_000  # Python repeats them for the hints, in a few seconds.

_ALLOWANCES = {
    Goal.ROUNDS: ("round", "any number of rounds"),
    Goal.MIDDLES: ("middle", "any number of middles"),
    Goal.UNICAST: ("extra transfer", "any fallback to unicasts"),
    Goal.PLACEMENT: ("moved worker", "any placement"),
}


def add_proofs(bundle: Bundle, solution: Solution | WaferSolution, _verdict: object) -> None:
    switches = {"": solution} if isinstance(solution, Solution) else _by_prefix(solution)
    for prefix, switch in switches.items():
        for number, (claim, lemmas) in enumerate(switch.refutations):
            name, problem, goal = f"{prefix}refutation{number}", switch.problem, switch.goal
            if lemmas is None:
                _add_clique(bundle, name, problem, goal, claim)
            else:
                _add_clauses(bundle, name, formula_of(problem, goal, claim), goal, claim, lemmas)
    if isinstance(solution, WaferSolution) and solution.whole:
        for number, refutation in enumerate(solution.whole.refutations):
            _add_of_wafer(
                bundle, f"refutation{number}", solution.wafer, solution.whole.goal, refutation
            )
    bundle.why_none = (
        "the result refutes nothing; a routing is checked by running values through it"
    )


def _by_prefix(solution: WaferSolution) -> dict[str, Solution]:
    return {f"switch{number}-": switch for number, switch in enumerate(solution.switches)}


def _add_of_wafer(
    bundle: Bundle, name: str, wafer: Wafer, goal: Goal, refutation: Refutation
) -> None:
    claim, lemmas = refutation
    if lemmas is not None:
        _add_clauses(bundle, name, tree_formula(wafer, goal, claim), goal, claim, lemmas)
    elif found := overloaded(wafer, goal, claim):
        crossing, flows, room = found
        given = f"they all need the uplinks of {wafer.tree.name(crossing.node)}"
        statement = partial(_pigeonhole, goal, claim._replace(flows=tuple(flows)), room, given)
        bundle.add_first(name, [(f"the uplinks of phase {claim.phase}", statement)])


def _add_clauses(
    bundle: Bundle,
    name: str,
    formula: Formula,
    goal: Goal,
    claim: Claim,
    lemmas: Sequence[Sequence[int]],
) -> None:
    model = _in_words(goal, claim)
    meanings = [
        f"{number} {' '.join(map(str, key))}"  # type: ignore[call-overload]
        for key, number in formula.variables.items()
    ]
    comments = [f"Written by tightcut. The clauses are {model}. The variables are:", *meanings]
    texts = as_clausal(comments, len(formula.variables), formula.clauses, lemmas)
    bundle.add(Proof(name, model, "it has no solution"), texts._asdict())


def _add_clique(bundle: Bundle, name: str, problem: Problem, goal: Goal, claim: Claim) -> None:
    switch, rounds = resources(problem.switch, goal, claim)
    networks = rounds * switch.middles**claim.levels
    claim = claim._replace(flows=claim.flows[: networks + 1])  # One too many is enough.
    if (lemmas := _lemmas(problem, goal, claim)) is not None:
        _add_clauses(bundle, name, formula_of(problem, goal, claim), goal, claim, lemmas)
    else:
        what = f"the clique of phase {claim.phase}"
        bundle.add_first(
            name, [(what, lambda: _pigeonhole(goal, claim, networks, "they clash pairwise"))]
        )


def _lemmas(problem: Problem, goal: Goal, claim: Claim) -> list[list[int]] | None:
    from pysat.solvers import Glucose4

    try:
        clauses = formula_of(problem, goal, claim).clauses
    except TooLargeError:
        return None
    with Glucose4(bootstrap_with=clauses, with_proof=True) as solver:
        solver.prop_budget(MAX_CLIQUE_PROPAGATIONS)
        if solver.solve_limited() is not False:
            return None
        lines = [line.split() for line in solver.get_proof()]
    return [[*map(int, words[:-1])] for words in lines if words[0] not in ("d", "0")]


def _pigeonhole(goal: Goal, claim: Claim, networks: int, given: str) -> Statement:
    """Each flow takes one of so many networks or wires, and no two the same."""
    draft = Draft()
    takes = {
        (flow, network): draft.variable(f"takes[{flow},{network}]", 0, upper=1, integer=True)
        for flow, network in product(claim.flows, range(networks))
    }
    for flow in claim.flows:
        draft.row(f"routed[{flow}]", {takes[flow, n]: 1 for n in range(networks)}, 1, lower=1)
    for n in range(networks):
        draft.row(f"alone[{n}]", {takes[flow, n]: 1 for flow in claim.flows}, -1, upper=1)
    model = f"{_in_words(goal, claim)}, given that {given}"
    return draft.finish_infeasible(model)


def _in_words(goal: Goal, claim: Claim) -> str:
    flows = f"{counted(len(claim.flows), 'flow')} of phase {claim.phase}"
    words = f"the conditions for routing {'all phases' if goal is Goal.PLACEMENT else flows}"
    if goal is Goal.ROUTE:
        return words
    unit, unlimited = _ALLOWANCES[goal]
    allowed = unlimited if claim.limit is None else f"at most {counted(claim.limit, unit)}"
    return f"{words} with {allowed}"
