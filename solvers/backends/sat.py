"""Runs a SAT solver against the clock, and keeps its proof."""

from collections.abc import Sequence
from typing import Any

from tightcut.solvers.clock import Clock, OutOfTimeError

_PROPAGATIONS_PER_SLICE = 500_000  # A fraction of a second, after which the clock is read.
# About what the checker repeats in a second. A proof that it could not finish in time is dropped.
_CHECKED_PER_SECOND = 300_000


def is_satisfiable(solver: Any, clock: Clock, assumptions: Sequence[int] = ()) -> bool:
    """Run a PySAT solver in slices, between which the clock is read."""
    answer = None
    while answer is None:
        clock.step("searching exactly")
        solver.prop_budget(_PROPAGATIONS_PER_SLICE)
        answer = solver.solve_limited(assumptions)
    return bool(answer)


def solve_clauses(
    clauses: Sequence[Sequence[int]], searching: Clock, checking: Clock
) -> tuple[set[int] | None, list[list[int]]]:
    """The true variables of a solution, or else lemmas that show that there is none."""
    from pysat.solvers import Glucose4

    with Glucose4(bootstrap_with=clauses, with_proof=True) as solver:
        if is_satisfiable(solver, searching):
            return {literal for literal in solver.get_model() if literal > 0}, []
        if solver.accum_stats()["propagations"] > _CHECKED_PER_SECOND * (1 + checking.seconds_left):
            raise OutOfTimeError
        added = (line.split()[:-1] for line in solver.get_proof() if not line.startswith("d"))
        return None, [[*map(int, literals)] for literals in added if literals]
