"""Checks that flows cannot be routed, and that none of them can be spared from that claim."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations

from tightcut.certificates.unit_propagation import check_unsatisfiable
from tightcut.certificates.wafer.clauses import formula_of, resources
from tightcut.certificates.wafer.tree_clauses import tree_formula, tree_resources
from tightcut.certificates.wafer.wiring import check_settings
from tightcut.instances.errors import CheckError
from tightcut.instances.wafer.flows import Problem
from tightcut.instances.wafer.switch import MAX_MIDDLES, MAX_PORTS, Path
from tightcut.instances.wafer.tree import Crossing, Wafer
from tightcut.schedules.wafer.settings import settings_for
from tightcut.schedules.wafer.solution import Claim, Goal, Refutation

_LIMITS = {
    Goal.ROUTE: range(0),
    Goal.ROUNDS: range(1, MAX_PORTS + 1),
    Goal.MIDDLES: range(1, MAX_MIDDLES + 1),
    Goal.UNICAST: range(10**30),
    Goal.PLACEMENT: range(MAX_PORTS + 1),
}


def check_refutation(problem: Problem, goal: Goal, refutation: Refutation) -> None:
    claim, lemmas = refutation
    _check_claim(problem, problem.switch.depth, goal, claim)
    if lemmas is None:
        _check_clique(problem, goal, claim)
    else:
        formula = formula_of(problem, goal, claim)
        check_unsatisfiable(len(formula.variables), formula.clauses, lemmas)


def check_tree_refutation(wafer: Wafer, goal: Goal, refutation: Refutation) -> None:
    claim, lemmas = refutation
    depth = max(switch.depth for switch in wafer.tree.switches.values())
    _check_claim(wafer.from_outside, depth, goal, claim)
    if lemmas is not None:
        formula = tree_formula(wafer, goal, claim)
        check_unsatisfiable(len(formula.variables), formula.clauses, lemmas)
    elif goal in (Goal.UNICAST, Goal.PLACEMENT):
        raise CheckError(f"a count of uplinks proves nothing about the goal {goal}")
    elif overloaded(wafer, goal, claim) is None:
        raise CheckError("every switch has uplinks enough for the flows of the proof")


def overloaded(wafer: Wafer, goal: Goal, claim: Claim) -> tuple[Crossing, list[int], int] | None:
    """A crossing, the flows that need it, and the fewer that its wires carry in all the rounds."""
    tree, rounds = tree_resources(wafer.tree, goal, claim)
    users = defaultdict(list)
    for number in claim.flows:
        for crossing in tree.crossings(wafer.phases[claim.phase].flows[number]):
            users[crossing].append(number)
    for crossing, numbers in users.items():
        if len(numbers) > (room := rounds * len(tree.live_wires[crossing])):
            return crossing, numbers, room
    return None


def _check_claim(problem: Problem, depth: int, goal: Goal, claim: Claim) -> None:
    if not (0 <= claim.phase < len(problem.phases) and 0 <= claim.levels <= depth):
        raise CheckError("a proof names a phase or a level that does not exist")
    flows = range(len(problem.phases[claim.phase].flows))
    if len(set(claim.flows).intersection(flows)) < len(claim.flows):
        raise CheckError("a proof names a flow twice, or one that does not exist")
    if claim.limit is not None and claim.limit not in _LIMITS[goal]:
        raise CheckError(f"a proof has a limit that makes no sense for the goal {goal}")


def _check_clique(problem: Problem, goal: Goal, claim: Claim) -> None:
    """Flows that meet pairwise at a level each need a network of their own there, or a round."""
    if goal in (Goal.UNICAST, Goal.PLACEMENT):
        raise CheckError(f"a clique proves nothing about the goal {goal}")
    switch, rounds = resources(problem.switch, goal, claim)
    if len(claim.flows) <= rounds * switch.middles**claim.levels:
        raise CheckError("the clique is small enough to be routed")
    flows = problem.phases[claim.phase].flows
    positions = {number: set(flows[number].positions(claim.levels)) for number in claim.flows}
    for f, g in combinations(claim.flows, 2):
        if positions[f].isdisjoint(positions[g]):
            raise CheckError(f"flows {f} and {g} of the clique do not clash")


def check_minimal(problem: Problem, claim: Claim, without: Mapping[int, Sequence[Path]]) -> None:
    switch, flows = problem.switch, problem.phases[claim.phase].flows
    if without.keys() != set(claim.flows):
        raise CheckError("the proof of minimality does not leave out each clashing flow in turn")
    for spared, paths in without.items():
        others = [flows[number] for number in claim.flows if number != spared]
        if len(paths) != len(others) or any(len(path) != switch.depth for path in paths):
            raise CheckError(f"the routing without flow {spared} lacks a whole path for each flow")
        check_settings(switch, others, settings_for(switch, others, paths))
