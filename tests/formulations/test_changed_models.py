from fractions import Fraction

import cvxpy as cp
import highspy
import pyomo.environ as pyo
import pytest

import tightcut

import oracles
from harness import saved


def test_a_pyomo_constraint_reaches_the_schedule(tmp_path):
    formulation = tightcut.formulate("dgx-a100:2")
    model = formulation.model
    model.reserved = pyo.Constraint(expr=model.traffic["nvswitch0", "gpu0"] <= 150)
    result = formulation.solve()
    assert (result.status, result.algbw) == ("feasible", Fraction(560, 3))
    assert result.bound == Fraction(1040, 3)
    assert oracles.link_loads(saved(result, tmp_path))["nvswitch0", "gpu0"] * result.algbw <= 150
    assert tightcut.run(result).correct


def test_decoding_after_solving_it_yourself(tmp_path):
    formulation = tightcut.formulate("dgx1", "allreduce")
    with pytest.raises(tightcut.InputError, match="solve it first"):
        formulation.decode()
    model = formulation.model
    model.one_root = pyo.Constraint(expr=model.root_rate[0, "gpu5"] == model.algbw)
    pyo.SolverFactory("highs").solve(model)
    result = formulation.decode()
    assert {tree["root"] for tree in saved(result, tmp_path)["trees"]} == {"gpu5"}
    assert result.algbw == pytest.approx(model.algbw.value)


def test_a_changed_milp(tmp_path):
    formulation = tightcut.formulate("torus:4", method="milp", trees_per_root=1)
    formulation.model.count[0, "broadcast", "gpu0", "gpu1"].fix(0)
    result = formulation.solve()
    assert ("gpu0", "gpu1") not in oracles.link_loads(saved(result, tmp_path))
    assert result.algbw == Fraction(200, 3)  # Three shards reach gpu1 over one link.


def test_a_cvxpy_constraint_reaches_the_schedule():
    formulation = tightcut.formulate("dgx1", "alltoall")
    model = formulation.model
    lighter = cp.sum(model.var_dict["flow"], axis=1) <= 25
    formulation.model = cp.Problem(model.objective, [*model.constraints, lighter])
    result = formulation.solve()
    assert result.algbw >= Fraction(formulation.model.value).limit_denominator(1000)
    assert result.algbw < result.bound == 75
    assert tightcut.run(result).correct


def test_a_contradiction_is_reported_as_the_solvers_word():
    formulation = tightcut.formulate("dgx1")
    formulation.model.too_fast = pyo.Constraint(expr=formulation.model.algbw >= 1000)
    result = formulation.solve()
    assert (result.status, result.stop, result.algbw) == ("unknown", "infeasible", None)


@pytest.mark.parametrize("suffix", [".lp", ".mps"])
@pytest.mark.parametrize(
    ("method", "collective", "objective"),
    [
        ("flow-lp", "allgather", 400 / 3),
        ("flow-lp", "alltoall", 100),
        ("milp", "broadcast", 2 / 100),
        # These two count in multiples of the median bandwidth.
        ("cut-lp", "allgather", 400 / 3 / 50),
        ("column-generation", "alltoall", 100 / 50),
    ],
)
def test_written_models_have_the_same_optimum(method, collective, objective, suffix, tmp_path):
    path = tmp_path / f"model{suffix}"
    tightcut.solve("torus:4", collective, method=method, write_model=path)
    highs = highspy.Highs()
    highs.silent()
    highs.readModel(str(path))
    highs.run()
    assert abs(highs.getObjectiveValue()) == pytest.approx(objective)
