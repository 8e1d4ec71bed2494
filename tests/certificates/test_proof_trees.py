"""Branching proofs on small integer programs, against enumeration."""

import random
from fractions import Fraction
from itertools import product

import pytest

import tightcut
from tightcut.certificates.proof_tree import proved_bound
from tightcut.schedules.linear_program import LinearProgram
from tightcut.schedules.proof_tree import Branch, Leaf
from tightcut.solvers.backends import proof_search
from tightcut.solvers.backends.proof_search import prove
from tightcut.solvers.clock import Clock


def random_program(seed):
    """A program and its optimum, which is None if it is infeasible."""
    rng, program = random.Random(seed), LinearProgram()
    costs = [Fraction(rng.randint(-9, 9), 1 + seed % 3) for _ in range(5)]
    for cost in costs:
        program.add_variable(0, 3, cost=cost, integer=True)
    for _ in range(3):
        lower = rng.randint(-5, 15)
        terms = {j: rng.randint(-6, 9) for j in range(5)}
        program.add_row(terms, lower=lower, upper=lower + rng.choice([0, 1, 9]))
    values = [
        sum(cost * x for cost, x in zip(costs, point, strict=True))
        for point in product(range(4), repeat=5)
        if all(
            lower <= sum(a * point[j] for j, a in terms.items()) <= upper
            for terms, lower, upper in program.rows
        )
    ]
    return program, min(values, default=None)


def parity():
    """2 x = 1 has no whole solution."""
    program = LinearProgram()
    program.add_row({program.add_variable(0, 1, integer=True): 2}, lower=1, upper=1)
    program.add_variable(0, 1)
    return program


@pytest.mark.parametrize("seed", range(60))
def test_search_proves_the_optimum_or_infeasibility(seed):
    program, optimum = random_program(seed)
    search = prove(program, optimum, Clock())
    assert search.is_complete
    assert proved_bound(program, search.proof) == optimum


@pytest.mark.parametrize("seed", range(40))
def test_a_false_target_ends_in_a_counterexample(seed):
    program, optimum = random_program(seed)
    search = prove(program, None if optimum is None or seed % 2 else optimum + 1, Clock())
    assert search.is_complete == (optimum is None)
    if optimum is not None:
        assert search.better is not None
        assert proved_bound(program, search.proof) <= optimum


@pytest.mark.parametrize("seed", range(30))
def test_an_unfinished_proof_shows_a_weaker_bound(seed, monkeypatch):
    monkeypatch.setattr(proof_search, "MAX_PROOF_STEPS", 2)
    program, optimum = random_program(seed)
    bound = proved_bound(program, prove(program, optimum, Clock()).proof)
    assert optimum is None or bound <= optimum


@pytest.mark.parametrize("seed", range(30))
def test_no_multipliers_prove_too_much(seed):
    (program, optimum), rng = random_program(seed), random.Random(seed)
    for _ in range(20):
        leaves = [Leaf({i: Fraction(rng.randint(-9, 9), 7) for i in range(3)}) for _ in range(2)]
        bound = proved_bound(program, [Branch(rng.randrange(5), rng.randrange(3)), *leaves])
        assert optimum is None or bound <= optimum


BELOW, ABOVE = Leaf({0: Fraction(1)}, empty=True), Leaf({0: Fraction(-1)}, empty=True)


def test_a_written_out_proof_of_infeasibility():
    assert proved_bound(parity(), [Branch(0, 0), BELOW, ABOVE]) is None


@pytest.mark.parametrize(
    ("proof", "cause"),
    [
        ([], "open"),
        ([BELOW], "do not show"),
        ([Branch(0, 0), BELOW], "open"),
        ([Branch(0, 0), ABOVE, BELOW], "do not show"),
        ([Branch(0, 0), BELOW, ABOVE, ABOVE], "goes on"),
        ([Branch(1, 0), BELOW, ABOVE], "no integer variable"),
        ([Branch(-2, 0), BELOW, ABOVE], "no integer variable"),
        ([Branch(0, 1), BELOW, ABOVE], "outside its range"),
        ([Leaf({-1: Fraction(1)}, empty=True)], "does not have"),
    ],
)
def test_forged_proofs_are_refused(proof, cause):
    with pytest.raises(tightcut.CheckError, match=cause):
        proved_bound(parity(), proof)


def test_a_multiplier_needs_a_limit_on_its_side():
    program = LinearProgram()
    program.add_row({program.add_variable(0, 5, cost=1): 1}, upper=4)
    with pytest.raises(tightcut.CheckError, match="does not exist"):
        proved_bound(program, [Leaf({0: Fraction(1)})])
