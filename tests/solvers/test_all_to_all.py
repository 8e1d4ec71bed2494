"""All-to-all by gradient projection, against the flow LP and an LP over every path."""

import json
import random
from dataclasses import replace
from fractions import Fraction

import pytest

import tightcut
from tightcut.certificates.collective.schedule import check_schedule
from tightcut.collective.stating import state_problem
from tightcut.solvers.collective import methods
from tightcut.solvers.collective.exchange import descent, solving
from tightcut.solvers.collective.exchange.pairs import Pairs
from tightcut.solvers.collective.exchange.routing import Routing
from tightcut.solvers.kernel import Kernel, always_compiling

from fabrics import random_fabric
from harness import cases, command
from oracles import best_all_to_all, compute_nodes


@pytest.fixture(autouse=True)
def _at_any_size(monkeypatch):
    monkeypatch.setattr(methods, "_MAX_GENERATED_ROUTES", 0)
    monkeypatch.setattr(methods, "solve_on_orbits", lambda *_, **__: None)


def own_rates(name, seed=0):
    topology, rng = tightcut.load_topology(name), random.Random(seed)
    links = (
        link._replace(bandwidth=link.bandwidth * Fraction(rng.randint(50, 100), 100))
        for link in topology.links
    )
    return replace(topology, links=tuple(links))


def uneven(count, seed, draw=lambda rng: rng.choice([0, 1, 2, 7, 30])):
    rng = random.Random(seed)
    demands = [[draw(rng) for _ in range(count)] for _ in range(count)]
    demands[0][1] += 1
    return demands


@pytest.mark.parametrize("seed", cases(range(20), quick=6))
def test_it_proves_the_optimum_of_the_lp_over_every_path(seed):
    data = random_fabric(seed, balanced=False)
    demands = uneven(len(compute_nodes(data)), seed)
    result = tightcut.solve(data, "alltoall", demands=demands)
    assert (result.status, result.method) == ("optimal", "gradient-projection")
    assert float(result.algbw) == pytest.approx(best_all_to_all(data, demands))


@pytest.mark.parametrize("seed", cases(range(3), quick=1))
@pytest.mark.parametrize("sweeps", [1, 24])
def test_it_equals_the_flow_lp_however_early_the_descent_ends(seed, sweeps, monkeypatch):
    monkeypatch.setattr(descent, "_MOST_SWEEPS", sweeps)
    monkeypatch.setattr(descent, "_LAST_SQUARINGS", 3)
    fabric, demands = own_rates("torus:3x3", seed), uneven(9, seed)
    result = tightcut.solve(fabric, "alltoall", demands=demands)
    assert result.status == "optimal"
    assert (
        result.algbw == tightcut.solve(fabric, "alltoall", demands=demands, method="flow-lp").algbw
    )


@pytest.mark.parametrize("relay", [True, False])
def test_groups_share_the_links(relay):
    groups = [tightcut.Group("alltoall", [0, 1, 2, 4], 3), tightcut.Group("alltoall", [3, 4, 5])]
    options = {"topology": own_rates("mesh:2x3"), "groups": groups, "relay": relay}
    result = tightcut.solve(**options)
    assert (result.status, result.method) == ("optimal", "gradient-projection")
    other = tightcut.solve(**options, method="flow-lp" if relay else "column-generation")
    assert result.algbw == other.algbw


@pytest.mark.parametrize("draw", [lambda rng: rng.randint(0, 9), lambda rng: rng.random()])
def test_every_sweep_gives_a_schedule_and_bounds_that_hold(draw):
    fabric, demands = own_rates("mesh:2x3"), uneven(6, 0, draw)
    best = float(tightcut.solve(fabric, "alltoall", demands=demands, method="flow-lp").algbw)
    problem = state_problem(fabric, "alltoall", demands=demands)
    state = descent.Descent(pairs := Pairs(problem))
    for _ in range(5):
        state.step()
        routing = Routing(pairs, state.best)
        assert check_schedule(problem, routing.schedule()) == routing.usage
        assert float(routing.usage.algbw(fabric)) == pytest.approx(state.algbw, rel=1e-4)
        assert state.algbw - 1e-9 <= best <= state.bound + 1e-9


def test_a_gap_ends_the_search_early_with_a_file_that_verifies(tmp_path):
    result = tightcut.solve(own_rates("torus:3x3"), "alltoall", gap="10%")
    assert 0 < result.gap <= Fraction(1, 10)
    result.save(tmp_path / "near.json")
    assert tightcut.verify(tmp_path / "near.json").gap == result.gap


def test_the_command_takes_a_gap():
    words = ("solve", "mesh:2x3", "--collective", "alltoall", "--gap", "5%", "--json")
    answer = json.loads(command(*words).stdout)
    assert answer["method"] == "gradient-projection"
    assert Fraction(answer["gap"]) <= Fraction(1, 20)


@pytest.mark.parametrize("gap", [-0.1, 1, "100%", "some", "%", float("nan"), None])
def test_a_senseless_gap_is_refused(gap):
    with pytest.raises(tightcut.InputError, match="gap"):
        tightcut.solve("dgx1", "alltoall", gap=gap)


def test_the_shortest_time_limit_leaves_a_checked_schedule():
    result = tightcut.solve(own_rates("torus:3x3"), "alltoall", time_limit=1e-6)
    assert (result.status, result.solution.stop) == ("feasible", "time-limit")
    assert 0 < result.algbw < result.bound


def test_long_routes_outgrow_their_first_room():
    fabric = own_rates("ring:20")
    result = tightcut.solve(fabric, "alltoall", gap=0.2)
    assert result.gap <= 0.2
    assert result.height >= 10


def test_a_bound_alone_is_the_optimum():
    fabric = own_rates("mesh:2x3")
    best = tightcut.solve(fabric, "alltoall", method="flow-lp").algbw
    assert tightcut.bound(fabric, "alltoall").bound == best


def test_it_stands_aside_for_limits_and_trees():
    assert not solving.applies_to(state_problem("dgx1", "alltoall", max_height=2))
    assert not solving.applies_to(state_problem("dgx1", "allgather"))


@pytest.mark.slow
def test_interpreted_and_compiled_agree(monkeypatch):
    def outcome():
        problem = state_problem(own_rates("torus:3x4"), "alltoall", demands=uneven(12, 1))
        state = descent.Descent(Pairs(problem))
        for _ in range(15):
            state.step()
        return [array.tolist() for array in (*state.best, state.prices)], state.bound

    with always_compiling():
        compiled = outcome()
    monkeypatch.setattr(Kernel, "is_disabled", True)
    assert outcome() == compiled
