"""A solver's own options reach it, through Pyomo and through CVXPY."""

import pytest

import tightcut


def solved(collective, solver):
    return tightcut.solve("dgx1", collective, method="flow-lp", solver=solver)


@pytest.mark.parametrize("collective", ["allreduce", "alltoall"])
def test_options_take_effect(collective, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert solved(collective, "highs:output_flag=true,log_file=trace").status == "optimal"
    assert (tmp_path / "trace").exists()
    assert solved(collective, "scip:presolving/maxrounds=0").status == "optimal"


@pytest.mark.parametrize("collective", ["allreduce", "alltoall"])
@pytest.mark.parametrize(
    "solver", ["highs:presolv=off", "highs:presolve=3", "highs:presolve", "scip:no/such=1"]
)
def test_a_wrong_option_is_refused(collective, solver):
    with pytest.raises(tightcut.InputError, match=r"presolv|no/such"):
        solved(collective, solver)
