"""Decides whether a collective fits a budget of chunks, steps and rounds.

Each tool does what it is good at. SAT finds schedules, once it is told how the rounds are split
among the steps. Counting arguments, which are exponential for SAT, are left to the integer program,
whose solution also suggests a split. SAT refutes only what that program cannot.
"""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import chain, combinations, count, islice, pairwise

from tightcut.certificates.collective.latency.round_models import (
    ChunkClauses,
    chunk_clauses,
    rounds_formula,
    rounds_program,
)
from tightcut.certificates.collective.latency.synchronous import Synchronous
from tightcut.certificates.proof_tree import proved_bound
from tightcut.formulations.collective.steps_and_rounds import decode_sends
from tightcut.formulations.recovery import nearby_fraction
from tightcut.schedules.collective.rounds import Budget, Refutation
from tightcut.schedules.collective.schedule import Schedule
from tightcut.schedules.proof_tree import ProofTree
from tightcut.solvers.backends.highs import WarmLp
from tightcut.solvers.backends.proof_search import prove
from tightcut.solvers.backends.sat import solve_clauses
from tightcut.solvers.clock import Clock

_FIRST_CONFLICTS = 3000  # For one split: about a tenth of a second. Each pass doubles it.
_FIRST_SPLITS = 4  # Tried in the first pass, and doubled likewise.
_PASSES_BEFORE_BRANCHING = 2  # Then the program's chunk counts are made whole too, which is slow.

Split = tuple[int, ...]  # The rounds of each step.


def decide(model: Synchronous, budget: Budget, clock: Clock) -> Schedule | Refutation:
    """Raises `OutOfTimeError` or a `TooLargeError` if it is left open."""
    if budget.steps < model.least_steps:
        return Refutation(budget)
    finder = _Finder(model, budget, clock)
    steps = min(budget.steps, budget.rounds)
    even = tuple((budget.rounds + step) // steps for step in range(steps))
    if found := finder.attempt(even, _FIRST_CONFLICTS):
        return found
    program, target = rounds_program(model, budget.steps, budget), Fraction(budget.rounds + 1)
    loose = [v._replace(integer=j < budget.steps) for j, v in enumerate(program.variables)]
    attempt, hints = prove(replace(program, variables=loose), target, clock), [even]
    for passes in count():
        if passes == _PASSES_BEFORE_BRANCHING:
            attempt = prove(program, target, clock.share(0.25))
        if attempt.is_complete:
            return Refutation(budget, attempt.proof)
        if attempt.better:
            rounds = [own for value in attempt.better[: budget.steps] if (own := round(value))]
            hints.insert(0, (*rounds[:-1], budget.rounds - sum(rounds[:-1])))
        untried = (
            s for s in chain(dict.fromkeys(hints), _splits(budget)) if s not in finder.failed
        )
        splits = dict.fromkeys(islice(untried, _FIRST_SPLITS << passes))
        if not splits and passes >= _PASSES_BEFORE_BRANCHING:
            break
        for split in splits:
            if found := finder.attempt(split, _FIRST_CONFLICTS << passes):
                return found
    true, lemmas = solve_clauses(rounds_formula(model, budget).clauses, clock, clock)
    assert true is None, "every split has failed"
    return Refutation(budget, lemmas=lemmas)


def least_rounds(model: Synchronous, steps: int, clock: Clock) -> tuple[Fraction, ProofTree]:
    """A lower bound on the rounds per chunk, for any number of chunks, and its proof."""
    program = rounds_program(model, steps)
    lp = WarmLp(program)
    lp.solve(clock)
    proof = prove(program, nearby_fraction(lp.highs.getObjectiveValue()), clock).proof
    return proved_bound(program, proof) or Fraction(0), proof


def _splits(budget: Budget) -> Iterator[Split]:
    """All of them, those that use every step first."""
    for steps in range(min(budget.steps, budget.rounds), 0, -1):
        for ends in combinations(range(1, budget.rounds), steps - 1):
            yield tuple(b - a for a, b in pairwise((0, *ends, budget.rounds)))


class _Finder:
    """`failed` holds the splits for which the solver has found that there is no schedule."""

    def __init__(self, model: Synchronous, budget: Budget, clock: Clock) -> None:
        self._model, self._chunks, self._clock = model, budget.chunks, clock
        self._stated: dict[int, ChunkClauses] = {}
        self.failed: set[Split] = set()

    def attempt(self, split: Split, conflicts: int) -> Schedule | None:
        from pysat.solvers import Gluecard4

        model, steps = self._model, len(split)
        if steps < model.least_steps:
            self.failed.add(split)
            return None
        if steps not in self._stated:
            self._stated[steps] = chunk_clauses(model, self._chunks, steps)
        stated, answer = self._stated[steps], None
        with Gluecard4(bootstrap_with=stated.formula.clauses) as solver:
            for sends in stated.once:
                solver.add_atmost(sends, 1)
            for (step, link), sends in stated.loads.items():
                solver.add_atmost(sends, min(len(sends), int(model.rates[link] * split[step])))
            for _ in range(conflicts // _FIRST_CONFLICTS):
                self._clock.step("searching for a schedule")
                solver.conf_budget(_FIRST_CONFLICTS)
                if (answer := solver.solve_limited()) is not None:
                    break
            if answer:
                return decode_sends(model, self._chunks, stated, set(solver.get_model()))
        if answer is False:
            self.failed.add(split)
        return None
