"""What is left when the time runs out, or a model is too large."""

import itertools
import random
from fractions import Fraction

import pytest

import tightcut
from tightcut.solvers.backends import proof_search
from tightcut.solvers.collective.packing import peeling

from fabrics import fabric

METHODS = ["auto", "polynomial", "flow-lp", "cut-lp", "column-generation", "milp"]


@pytest.mark.parametrize("method", METHODS)
def test_no_time_leaves_a_proved_bound(method):
    result = tightcut.solve("mi250:1", method=method, time_limit=1e-9)
    assert (result.stop, result.bound) == ("time-limit", Fraction(2400, 7))
    assert result.status == ("feasible" if method == "column-generation" else "unknown")


@pytest.mark.parametrize("method", ["auto", "cut-lp", "column-generation"])
@pytest.mark.parametrize("steps", [1, 3, 10, 30])
def test_stopping_at_any_step_brackets_the_optimum(method, steps, clock):
    calls = itertools.count()

    def progress(*_):
        if next(calls) == steps:
            clock.advance(1000)

    slow = tightcut.load_topology("dgx-a100:2").with_bandwidth("gpu0", "nvswitch0", 150)
    result = tightcut.solve(slow, "allreduce", method=method, time_limit=1000, progress=progress)
    assert (result.algbw or 0) <= Fraction(1325, 8) <= result.bound
    assert result.status == "optimal" or result.stop == "time-limit"


@pytest.mark.parametrize(
    ("collective", "places"), [("allgather", 1), ("allreduce", 1), ("allgather", 16)]
)
def test_peeling_that_is_short_of_time_finishes_in_haste(collective, places, monkeypatch):
    topology, rng, unit = tightcut.load_topology("dgx-a100:2"), random.Random(0), 10**places
    for gpu in range(16):
        rate = Fraction(rng.randint(15 * unit, 25 * unit), unit)
        topology = topology.with_bandwidth(f"gpu{gpu}", "network", rate)
    best = tightcut.solve(topology, collective, shallow=False)
    monkeypatch.setattr(peeling, "_ROUTE_SECONDS", 1000)
    hasty = tightcut.solve(topology, collective, time_limit=2, shallow=False)
    assert (hasty.stop, hasty.bound) == ("time-limit", best.algbw)
    assert best.algbw / 2 < hasty.algbw <= best.algbw


def test_a_solvers_optimal_is_not_ours_without_the_proof(monkeypatch):
    triangle = fabric("abc", [], [("a", "b", 3), ("b", "c", 3), ("a", "c", 2)])
    proved = tightcut.solve(triangle, "allreduce", method="milp", trees_per_root=1)
    monkeypatch.setattr(proof_search, "MAX_PROOF_STEPS", 0)
    unproved = tightcut.solve(triangle, "allreduce", method="milp", trees_per_root=1)
    assert (proved.status, unproved.status) == ("optimal", "feasible")
    assert unproved.algbw == proved.algbw < unproved.bound
    assert "unproved" in unproved.summary()


@pytest.mark.parametrize(
    ("method", "collective", "instead"),
    [
        ("flow-lp", "allreduce", "use cut-lp"),
        ("milp", "allgather", "use auto"),
        ("flow-lp", "alltoall", "use column-generation"),
    ],
)
def test_a_model_too_large_is_refused(method, collective, instead):
    with pytest.raises(tightcut.InputError, match=rf"about [\d,]+ variables.*{instead}"):
        tightcut.solve("dgx-a100:64", collective, method=method)
