"""From floating point back to fractions, on programs whose exact answer is planted."""

import random
from fractions import Fraction

import pytest

from tightcut.formulations.elimination import solve_equations
from tightcut.formulations.recovery import exact_duals, exact_values, infeasibility
from tightcut.schedules.linear_program import LinearProgram
from tightcut.solvers.backends.highs import WarmLp
from tightcut.solvers.clock import Clock


def planted(seed, size=6):
    """A program, and its one optimum and multipliers, which are too long to guess from floats."""
    rng = random.Random(seed)

    def long_fractions():
        return [Fraction(rng.randint(10**12, 10**13), 10**12 + rng.randint(1, 99)) for _ in matrix]

    matrix = [[rng.randint(1, 9) + 60 * (i == j) for j in range(size)] for i in range(size)]
    point, multipliers, program = long_fractions(), long_fractions(), LinearProgram()
    for j in range(size):
        program.add_variable(
            cost=sum(y * row[j] for y, row in zip(multipliers, matrix, strict=True))
        )
    for row in matrix:
        level = sum(a * x for a, x in zip(row, point, strict=True))
        program.add_row(dict(enumerate(row)), lower=level)
    program.add_row(dict.fromkeys(range(size), 1), upper=1000)
    return program, point, [*multipliers, 0]


def blurred(numbers, noise):
    rng = random.Random(0)
    return [float(number) * (1 + rng.uniform(-noise, noise)) for number in numbers]


@pytest.mark.parametrize("noise", [0, 1e-12])
@pytest.mark.parametrize("seed", range(4))
def test_an_optimum_is_recovered_from_a_simplex_solvers_noise(seed, noise):
    program, point, multipliers = planted(seed)
    assert exact_values(program, blurred(point, noise)) == point
    assert exact_duals(program, blurred(multipliers, noise)) == multipliers


@pytest.mark.parametrize("seed", range(4))
def test_more_noise_may_hide_a_limit_but_the_point_is_exactly_feasible(seed):
    program, point, _ = planted(seed)
    recovered = exact_values(program, blurred(point, 1e-7))
    assert not infeasibility(program, recovered)
    assert recovered == pytest.approx(point, rel=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_the_basis_of_highs_gives_the_exact_optimum(seed):
    program, point, multipliers = planted(seed)
    lp = WarmLp(program)
    assert lp.solve(Clock())
    assert (lp.exact_values(Clock()), lp.exact_duals()) == (point, multipliers)


def test_limits_closer_than_a_float_can_tell_are_told_apart():
    for limits in ([1 + Fraction(1, 10**25), 1], [1, 1 + Fraction(1, 10**25)]):
        program = LinearProgram()
        x = program.add_variable(cost=-1)
        for limit in limits:
            program.add_row({x: 1}, upper=limit)
        lp = WarmLp(program)
        lp.solve(Clock())
        assert lp.exact_values(Clock()) == [1]
        assert infeasibility(program, [max(limits)]) == Fraction(1, 10**25)


@pytest.mark.parametrize(("size", "length"), [(8, 3), (40, 3), (40, 40)])
def test_sparse_and_dense_equations(size, length):
    rng = random.Random(size + length)
    point = [Fraction(rng.randint(-99, 99), rng.randint(1, 99)) for _ in range(size)]
    rows = [
        {j: rng.randint(1, 9) for j in rng.sample(range(size), length)} | {i: 10 * size}
        for i in range(size)
    ]
    equations = [(row, sum(a * point[j] for j, a in row.items())) for row in rows]
    assert solve_equations(equations, lambda _: Fraction(0)) == dict(enumerate(point))


def test_a_free_unknown_takes_its_guess():
    values = solve_equations([({0: 1, 1: 1}, 5)], lambda _: Fraction(2))
    assert sorted(values.values()) == [2, 3]
