"""One suite for every solver back end. Those that are not installed are skipped."""

import random
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pyomo.environ as pyo
import pytest

import tightcut
from tightcut.solvers.backends.modellers import solve_model
from tightcut.solvers.clock import Clock

INTEGER_BACKENDS = [
    *(("pyomo", name) for name in ("highs", "scip", "cbc", "glpk")),
    *(("cvxpy", name) for name in ("highs", "scip", "scipy")),
]
BACKENDS = [*INTEGER_BACKENDS, ("cvxpy", "clarabel"), ("cvxpy", "scs")]


def program(library, costs, rows, sides, integers):
    """Minimise costs.x with rows x = sides and x >= 0. The first `integers` of x are binary."""
    if library == "cvxpy":
        x = cp.Variable(len(costs), nonneg=True)
        constraints = [np.array(rows) @ x == sides]
        constraints += [x[:integers] == cp.Variable(integers, boolean=True)] if integers else []
        return cp.Problem(cp.Minimize(costs @ x), constraints), lambda: x.value
    model, columns = pyo.ConcreteModel(), range(len(costs))
    model.x = pyo.Var(
        columns, domain=lambda _, j: pyo.Binary if j < integers else pyo.NonNegativeReals
    )
    model.cost = pyo.Objective(expr=pyo.sum_product(costs, model.x, index=columns))
    model.rows = pyo.ConstraintList()
    for row, side in zip(rows, sides, strict=True):
        model.rows.add(pyo.sum_product(row, model.x, index=columns) == side)
    return model, lambda: np.array([model.x[j].value or 0 for j in columns])


def market_split(slack):
    """Cornuejols and Dawande's problem, which no solver finishes. With `slack`, any x will do."""
    rng = random.Random(0)
    rows = [[rng.randrange(100) for _ in range(70)] for _ in range(8)]
    sides = [sum(row) // 2 for row in rows]
    if not slack:
        return [1] * 70, rows, sides, 70
    return [0] * 70 + [1] * 8, np.hstack([rows, np.eye(8)]).tolist(), sides, 70


@pytest.fixture
def backend(request):
    library, name = request.param
    try:
        solve_model(program(library, [1], [[1]], [1], 0)[0], name, Clock())
    except tightcut.InputError:
        if name == "highs":
            raise
        pytest.skip(f"{name} is not installed")
    return library, name


def on(backends):
    return pytest.mark.parametrize("backend", backends, indirect=True, ids="-".join)


@on(BACKENDS)
def test_optimal(backend):
    model, values = program(backend[0], [1, 3], [[2, 4]], [8], 0)
    outcome = solve_model(model, backend[1], Clock())
    assert (outcome.stop, outcome.has_solution) == ("finished", True)
    assert values() == pytest.approx([4, 0], abs=1e-3)


@on(INTEGER_BACKENDS)
def test_optimal_in_whole_numbers(backend):
    model, values = program(backend[0], [-6, -4, -4, 0], [[4, 3, 3, 1]], [6], 3)
    assert solve_model(model, backend[1], Clock()).stop == "finished"
    assert values() == pytest.approx([0, 1, 1, 0], abs=1e-6)


@on(BACKENDS)
def test_infeasible(backend):
    model, _ = program(backend[0], [1, 1], [[1, 1], [1, -1]], [1, 3], 0)
    assert solve_model(model, backend[1], Clock())[:2] == ("infeasible", False)


@pytest.mark.usefixtures("real_clock")
@pytest.mark.slow
@on(INTEGER_BACKENDS)
def test_time_limit_with_an_incumbent(backend):
    costs, rows, sides, integers = market_split(slack=True)
    model, values = program(backend[0], costs, rows, sides, integers)
    for doublings in range(10):  # No limit is enough to finish, and some is for an incumbent.
        outcome = solve_model(model, backend[1], Clock.start(0.2 * 2**doublings))
        assert outcome.stop == "time-limit"
        if outcome.has_solution:
            break
    assert outcome.has_solution
    assert rows @ values() == pytest.approx(sides)


@pytest.mark.usefixtures("real_clock")
@pytest.mark.usefixtures("real_clock")
@on(INTEGER_BACKENDS)
def test_time_limit_without_an_incumbent(backend):
    model, _ = program(backend[0], *market_split(slack=False))
    assert solve_model(model, backend[1], Clock.start(0.1))[:2] == ("time-limit", False)


@pytest.mark.parametrize("collective", ["allgather", "alltoall"])
@pytest.mark.parametrize("name", ["no-such-solver", "_neos", "/bin/true"])
def test_solver_missing(collective, name):
    with pytest.raises(tightcut.InputError, match=r"finds no solver .* use one of .*highs"):
        tightcut.solve("mesh:2", collective, solver=name)


@on(BACKENDS)
def test_a_floating_point_answer_becomes_a_proved_one(backend):
    library, name = backend
    collective, algbw = ("allreduce", Fraction(600, 7)) if library == "pyomo" else ("alltoall", 75)
    result = tightcut.solve("dgx1", collective, method="flow-lp", solver=name)
    assert (result.status, result.algbw) == ("optimal", algbw)


@on(INTEGER_BACKENDS[:4])
def test_whole_trees_with_any_solver(backend):
    result = tightcut.solve("torus:3x2", trees_per_root=1, method="milp", solver=backend[1])
    assert (result.status, result.algbw) == ("optimal", 150)
