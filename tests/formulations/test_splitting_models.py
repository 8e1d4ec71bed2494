"""The splitting MILP and its semidefinite relaxation, each alone, against enumeration."""

import random
from fractions import Fraction
from itertools import combinations, product

import cvxpy as cp
import pyomo.environ as pyo
import pytest

from tightcut.certificates.gnn.squares import squares_bound
from tightcut.formulations.gnn.semidefinite import SplittingSdp
from tightcut.formulations.gnn.splitting_milp import SplittingMilp
from tightcut.instances.gnn.problem import Problem, Sampling, Weights
from tightcut.solvers.backends.modellers import solve_model
from tightcut.solvers.clock import Clock


def problem_of(edges, loads, costs, parts, imbalance):
    tails, heads = zip(*edges, strict=True)
    rest = parts, Fraction(imbalance), Weights.GIVEN, Sampling((1,), 1)
    return Problem(range(len(loads)), tails, heads, loads, costs, *rest)


def random_problem(seed, imbalance):
    rng = random.Random(seed)
    edges = sorted(rng.sample(list(combinations(range(7), 2)), rng.randint(6, 16)))
    loads, costs = [rng.randint(0, 9) for _ in range(7)], [rng.randint(0, 9) for _ in edges]
    return problem_of(edges, loads, costs, 2 + seed % 2, imbalance)


def balanced_cuts(problem):
    """The cut of every partition that is within the limit."""
    cuts, edges = {}, list(zip(problem.tails, problem.heads, problem.edge_weights, strict=True))
    for parts in product(range(problem.part_count), repeat=len(problem.ids)):
        loads = [0] * problem.part_count
        for part, weight in zip(parts, problem.vertex_weights, strict=True):
            loads[part] += weight
        if max(loads) <= problem.limit:
            cuts[parts] = sum(weight for u, v, weight in edges if parts[u] != parts[v])
    return cuts


@pytest.mark.parametrize("seed", range(12))
def test_the_milp_decodes_to_a_least_cut(seed):
    problem = random_problem(seed, Fraction(1, 5))
    milp, cuts = SplittingMilp(problem), balanced_cuts(problem)
    assert solve_model(milp.model, "highs", Clock()).has_solution
    assert cuts[tuple(milp.decode())] == min(cuts.values())
    assert pyo.value(milp.model.cut) == pytest.approx(min(cuts.values()), abs=1e-5)


def test_the_milp_is_infeasible_if_nothing_is_balanced():
    problem = problem_of([(0, 1), (1, 2)], [5, 5, 4], [1, 1], 2, 0)
    assert not balanced_cuts(problem)
    assert solve_model(SplittingMilp(problem).model, "highs", Clock()).stop == "infeasible"


def solved(problem, triangles=()):
    """The relaxation, its value, and the most that its dual proves in exact arithmetic."""
    relaxation = SplittingSdp(problem, triangles)
    value = relaxation.model.solve(solver=cp.CLARABEL) * max(problem.edge_weights)
    return relaxation, value, max(squares_bound(problem, proof) for proof in relaxation.proofs())


@pytest.mark.parametrize("seed", range(6))
def test_the_relaxation_is_below_the_least_cut_and_its_dual_proves_its_value(seed):
    problem = random_problem(seed, Fraction(1, 5))
    least = min(balanced_cuts(problem).values())
    relaxation, plain, proved = solved(problem)
    assert plain - 0.01 <= proved <= least
    _, tightened, proved = solved(problem, relaxation.next_triangles(100) or ())
    assert max(plain, tightened) - 0.01 <= proved <= least


def test_triangles_close_the_gap_on_a_cycle():
    """Without them a bisection of the n-cycle relaxes to n / 4 times its second eigenvalue."""
    edges = sorted([(0, 5), *((v, v + 1) for v in range(5))])
    problem = problem_of(edges, [1] * 6, [1] * 6, 2, 0)
    relaxation, plain, _ = solved(problem)
    assert plain == pytest.approx(6 / 4, abs=1e-3)
    assert solved(problem, relaxation.next_triangles(100))[1] == pytest.approx(2, abs=1e-3)
    assert min(balanced_cuts(problem).values()) == 2
