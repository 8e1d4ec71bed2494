"""Solves the semidefinite relaxation with SCS, adding violated triangles round by round."""

import math
import warnings
from fractions import Fraction

import cvxpy as cp

from tightcut.certificates.gnn.squares import squares_bound
from tightcut.formulations.gnn.semidefinite import SplittingSdp, Triangle
from tightcut.instances.gnn.problem import Problem
from tightcut.schedules.gnn.solution import SquaresProof
from tightcut.solvers.clock import Clock

# Any iterate gives a proof, so rounds are short. Each adds the most violated triangles only, as
# there are cubically many.
_MOST_ROUNDS, _STEPS_PER_ROUND, _TRIANGLES_PER_VERTEX = 12, 600, 20
# A round that closes less than this part of the gap is the last.
_LEAST_GAIN = 0.03


def find_squares(problem: Problem, cut: int, clock: Clock) -> SquaresProof | None:
    """The best proof found. The rounds end early if it reaches the known `cut`."""
    best, best_bound = None, Fraction(0)
    triangles: list[Triangle] | None = []
    for done in range(_MOST_ROUNDS):
        if triangles is None or math.ceil(best_bound) >= cut or not clock.seconds_left:
            break
        clock.report("bounding by the semidefinite program", done / _MOST_ROUNDS)
        relaxation = SplittingSdp(problem, triangles)
        if not _solved(relaxation.model, clock):
            break
        before = best_bound
        for proof in relaxation.proofs():
            if (bound := squares_bound(problem, proof)) > best_bound:
                best, best_bound = proof, bound
        if done > 1 and best_bound - before < _LEAST_GAIN * (cut - before):
            break
        triangles = relaxation.next_triangles(_TRIANGLES_PER_VERTEX * len(problem.ids))
    return best


def _solved(model: cp.Problem, clock: Clock) -> bool:
    """Any dual iterate gives a valid proof, so a rough solution will do."""
    seconds = 0 if math.isinf(clock.seconds_left) else max(clock.seconds_left, 1e-3)
    options = {"max_iters": _STEPS_PER_ROUND, "time_limit_secs": seconds}
    try:
        with warnings.catch_warnings(action="ignore"):
            model.solve(solver=cp.SCS, eps_abs=1e-5, eps_rel=1e-5, **options)
    except cp.SolverError:
        return False
    return model.status in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE)
