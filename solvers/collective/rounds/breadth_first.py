"""Solves the breadth-first LPs, and rounds them to whole chunks."""

from collections.abc import Iterable
from fractions import Fraction

from tightcut.formulations.collective.breadth_first import BreadthFirstLp
from tightcut.instances.collective.problem import Problem
from tightcut.schedules.collective.rounds import Budget
from tightcut.schedules.collective.schedule import Schedule
from tightcut.solvers.backends.highs import WarmLp
from tightcut.solvers.clock import Clock


def breadth_first(problem: Problem, chunks: Iterable[int], clock: Clock) -> tuple[Budget, Schedule]:
    """The schedule with the fewest rounds per chunk, among these numbers of chunks."""
    stated, values, best = BreadthFirstLp(problem), [], None
    steps = len(stated.groups)
    for step in range(steps):
        clock.step("balancing the breadth-first steps", step / steps)
        lp = WarmLp(stated.program(step))
        lp.solve(clock)
        values.append(lp.values().tolist())
    unrounded = sum(solution[0] for solution in values)
    for count in chunks:
        rounds, shares = stated.rounded(values, count)
        if best is None or Fraction(rounds, count) < Fraction(best[0].rounds, best[0].chunks):
            best = Budget(count, steps, rounds), shares
        if rounds <= count * unrounded * (1 + 1e-9) or not clock.seconds_left:
            break
    assert best is not None
    return best[0], stated.decode(best[1], best[0].chunks)
