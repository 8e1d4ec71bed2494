"""Shrinks a set of clashing flows until none of them can be spared."""

from collections.abc import Hashable
from typing import Any

from tightcut.certificates.wafer.clauses import (
    Formula,
    Needs,
    TooLargeError,
    add_words,
    fixed_needs,
)
from tightcut.formulations.wafer.plan import Found, decode_assignment
from tightcut.instances.wafer.switch import Path
from tightcut.schedules.status import Stop
from tightcut.schedules.wafer.solution import Claim, Refutation
from tightcut.solvers.clock import OutOfTimeError
from tightcut.solvers.wafer.cliques import find_clique
from tightcut.solvers.wafer.colouring import colour, conflict_graph
from tightcut.solvers.wafer.deciding import by_colouring, by_sat, completed, is_satisfiable
from tightcut.solvers.wafer.search import Job

# The proof of minimality has a routing for each flow of the set, so it grows as the square.
MAX_MINIMAL_FLOWS = 200


def minimise(job: Job, refutation: Refutation) -> tuple[Refutation, dict[int, list[Path]]]:
    """Drop ever smaller runs of flows while the rest still clash, and prove that anew.

    A flow is needed once the others have been routed without it, and that routing is the evidence.
    If the time runs out, the smallest set so far is returned with none.
    """
    subsets = _Subsets(job, refutation.claim)
    untried = _nearest_first(job, refutation.claim)
    needed: dict[int, dict[int, Path]] = {}
    run = len(untried)
    try:
        while untried and len(needed) < MAX_MINIMAL_FLOWS:
            run = max(1, min(run, len(untried) // 2))
            outcome = subsets.decide((*needed, *untried[:-run]))
            if not isinstance(outcome, Found):
                untried = [number for number in untried if number in outcome]
                run *= 2
            elif run > 1:
                run //= 2
            else:
                (plan,) = outcome.plans
                paths = (word[1:] for word in plan.words)
                needed[untried.pop()] = dict(zip(plan.numbers, paths, strict=True))
    except OutOfTimeError:
        job.stop = Stop.TIME_LIMIT
    except TooLargeError:
        job.stop = Stop.GAVE_UP
    if len(left := (*needed, *untried)) < len(refutation.claim.flows):
        smaller = by_sat(job, refutation.claim._replace(flows=left), job.clock)
        refutation = smaller if isinstance(smaller, Refutation) else refutation
    if set(order := refutation.claim.flows) != needed.keys():
        return refutation, {}
    return refutation, {f: [paths[g] for g in order if g != f] for f, paths in needed.items()}


class _Subsets:
    """Decides subsets of some flows with one solver, each flow switched on by an assumption."""

    def __init__(self, job: Job, claim: Claim) -> None:
        self._job, self._claim = job, claim
        self._monitor = job.clock.within(job.clock.seconds_left * 0.75)  # The rest is to prove.
        self._formula = Formula()
        self._solver: Any = None

    def decide(self, numbers: tuple[int, ...]) -> Found | set[int]:
        """A routing of these flows, or some of them that clash."""
        job, problem = self._job, self._job.problem
        found = by_colouring(job, self._claim._replace(flows=numbers))
        while found is None:
            room = problem.switch.middles**self._claim.levels
            clique = find_clique(
                problem.phases[self._claim.phase].flows, numbers, self._claim.levels
            )
            if len(clique) > room:
                return set(clique[: room + 1])
            self._solver = self._solver or self._build()
            switches = {self._formula.variable("on", number): number for number in numbers}
            if not is_satisfiable(self._solver, self._monitor, list(switches)):
                clash = {switches[literal] for literal in self._solver.get_core()}
                if 2 * len(clash) <= len(self._claim.flows):  # A new formula is much smaller.
                    kept = tuple(number for number in self._claim.flows if number in clash)
                    self._claim, self._solver = self._claim._replace(flows=kept), None
                return clash
            claim, true = self._claim._replace(flows=numbers), set(self._solver.get_model())
            outer = decode_assignment(problem, job.goal, claim, self._formula, true)
            if (found := completed(problem.switch, outer)) is None:
                self._claim, self._solver = self._claim._replace(levels=claim.levels + 1), None
        return found

    def _build(self) -> Any:
        from pysat.solvers import Glucose4

        problem, claim = self._job.problem, self._claim
        self._formula, flows = Formula(), problem.phases[claim.phase].flows
        needs: dict[Hashable, Needs] = {
            number: fixed_needs(flows[number], -self._formula.variable("on", number))
            for number in claim.flows
        }
        add_words(self._formula, problem.switch, 1, claim.levels, needs)
        return Glucose4(bootstrap_with=self._formula.clauses)


def _nearest_first(job: Job, claim: Claim) -> list[int]:
    """Breadth first from where colouring gets stuck, since a small clash is likely to be near."""
    flows = job.problem.phases[claim.phase].flows
    routed = colour(job.problem.switch, [flows[number] for number in claim.flows])
    order = [number for i, number in enumerate(claim.flows) if i not in routed][:1]
    graph, seen = conflict_graph(flows, claim.flows, 1), set(order)
    for number in order:
        order += sorted(graph[number] - seen)
        seen |= graph[number]
    return order + [number for number in claim.flows if number not in seen]
