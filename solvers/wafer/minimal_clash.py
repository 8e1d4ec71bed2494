"""Shrinks a set of clashing flows to a minimal unsatisfiable subset, by deletion."""

from collections.abc import Hashable
from typing import Any

from tightcut.certificates.cnf import Formula, TooLargeError
from tightcut.certificates.wafer.clauses import Needs, add_words, fixed_needs
from tightcut.formulations.wafer.plan import RoutingPlan, decode_assignment
from tightcut.instances.wafer.switch import Path
from tightcut.schedules.status import Stop
from tightcut.schedules.wafer.solution import Claim, Refutation
from tightcut.solvers.backends.sat import is_satisfiable
from tightcut.solvers.clock import OutOfTimeError
from tightcut.solvers.wafer.cliques import find_clique
from tightcut.solvers.wafer.colouring import colour, conflict_graph
from tightcut.solvers.wafer.deciding import by_colouring, by_sat, completed
from tightcut.solvers.wafer.search import PhaseSearch

# The proof of minimality has a routing for each flow of the set, so it grows as the square.
MAX_MINIMAL_FLOWS = 200


def minimise(search: PhaseSearch, refutation: Refutation) -> dict[int, list[Path]]:
    """Give the search a proof for fewer flows, and return a routing without each of those.

    Blocks of flows are deleted while the rest still clash; a block doubles after a success and
    halves after a failure. If the time runs out the set may not be minimal, and none is returned.
    """
    subsets = _Subsets(search, refutation.claim)
    untried = _nearest_first(search, refutation.claim)
    needed: dict[int, dict[int, Path]] = {}
    block = len(untried)
    try:
        while untried and len(needed) < MAX_MINIMAL_FLOWS:
            block = max(1, min(block, len(untried) // 2))
            outcome = subsets.decide((*needed, *untried[:-block]))
            if not isinstance(outcome, RoutingPlan):
                untried = [number for number in untried if number in outcome]
                block *= 2
            elif block > 1:
                block //= 2
            else:
                (plan,) = outcome.phases
                paths = (word[1:] for word in plan.words)
                needed[untried.pop()] = dict(zip(plan.numbers, paths, strict=True))
    except OutOfTimeError:
        search.stop = Stop.TIME_LIMIT
    except TooLargeError:
        search.stop = Stop.GAVE_UP
    if len(left := (*needed, *untried)) < len(refutation.claim.flows):
        search.record(by_sat(search, refutation.claim._replace(flows=left), search.clock))
    if set(order := (search.refutation or refutation).claim.flows) != needed.keys():
        return {}
    return {f: [paths[g] for g in order if g != f] for f, paths in needed.items()}


class _Subsets:
    """Decides subsets of some flows with one solver, each flow switched on by a selector."""

    def __init__(self, search: PhaseSearch, claim: Claim) -> None:
        self._search, self._claim = search, claim
        self._clock = search.clock.share(0.75)  # The rest is for the proof of the smaller set.
        self._formula = Formula()
        self._solver: Any = None

    def decide(self, numbers: tuple[int, ...]) -> RoutingPlan | set[int]:
        """A routing of these flows, or some of them that clash."""
        search, problem = self._search, self._search.problem
        found = by_colouring(search, self._claim._replace(flows=numbers))
        while found is None:
            room = problem.switch.middles**self._claim.levels
            clique = find_clique(search.flows, numbers, self._claim.levels)
            if len(clique) > room:
                return set(clique[: room + 1])
            self._solver = self._solver or self._build()
            selectors = {self._formula.variable("on", number): number for number in numbers}
            if not is_satisfiable(self._solver, self._clock, list(selectors)):
                clash = {selectors[literal] for literal in self._solver.get_core()}
                if 2 * len(clash) <= len(self._claim.flows):  # A new formula is much smaller.
                    kept = tuple(number for number in self._claim.flows if number in clash)
                    self._claim, self._solver = self._claim._replace(flows=kept), None
                return clash
            claim, true = self._claim._replace(flows=numbers), set(self._solver.get_model())
            outer = decode_assignment(problem, search.goal, claim, self._formula, true)
            if (found := completed(problem.switch, outer)) is None:
                self._claim, self._solver = self._claim._replace(levels=claim.levels + 1), None
        return found

    def _build(self) -> Any:
        from pysat.solvers import Glucose4

        problem, claim = self._search.problem, self._claim
        self._formula, flows = Formula(), self._search.flows
        needs: dict[Hashable, Needs] = {
            number: fixed_needs(flows[number], -self._formula.variable("on", number))
            for number in claim.flows
        }
        add_words(self._formula, problem.switch, 1, claim.levels, needs)
        return Glucose4(bootstrap_with=self._formula.clauses)


def _nearest_first(search: PhaseSearch, claim: Claim) -> list[int]:
    """Breadth first from where colouring gets stuck, since a small clash is likely to be near."""
    flows = search.flows
    routed = colour(search.problem.switch, [flows[number] for number in claim.flows])
    order = [number for i, number in enumerate(claim.flows) if i not in routed][:1]
    graph, seen = conflict_graph(flows, claim.flows, 1), set(order)
    for number in order:
        order += sorted(graph[number] - seen)
        seen |= graph[number]
    return order + [number for number in claim.flows if number not in seen]
