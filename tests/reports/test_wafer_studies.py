"""Strategies, link loads and the training model, against closed forms and known counts."""

from fractions import Fraction

import pytest

import tightcut
from tightcut import InputError, wafer

from wafer_oracles import routable

SMALL = {"layers": 10, "parameters": "1e9", "flops": "1e12", "activations": "1e6", "batch": 8}


def test_the_placement_has_mp_fastest_and_dp_slowest():
    phases = {p["name"]: p["flows"] for p in wafer.strategy_flows("2,3,2")["phases"]}
    assert [flow["inputs"] for flow in phases["mp"]][:2] == [[0, 1], [2, 3]]
    assert [flow["inputs"] for flow in phases["dp"]][:3] == [[0, 4, 8], [1, 5, 9], [2, 6, 10]]
    assert phases["pp-forward"][1] == {"inputs": [1], "outputs": [3]}
    assert phases["pp-backward-multicast"][1] == {"inputs": [6], "outputs": [4, 5]}


@pytest.mark.slow
def test_three_middles_route_every_strategy_up_to_64_ports():
    survey = wafer.survey(64, middles=[3])
    assert sum("backward" not in case.phase for case in survey.cases) == 2064
    assert {case.status for case in survey.cases} == {"feasible"}
    assert "certified: m = 3" in str(survey)


@pytest.mark.slow
def test_where_two_middles_fail():
    survey = wafer.survey(32, middles=[2])
    failures = [case for case in survey.unroutable if "backward" not in case.phase]
    assert (len(failures), failures[0].strategy, failures[0].phase) == (82, (1, 2, 3), "dp")
    assert "certified" not in str(survey)
    for case in (case for case in survey.cases if case.strategy.workers <= 12):
        phases = {p["name"]: p["flows"] for p in wafer.strategy_flows(case.strategy)["phases"]}
        assert routable(case.strategy.workers, 2, phases[case.phase]) == (case.status == "feasible")


@pytest.mark.slow
def test_every_strategy_fits_the_two_level_wafer():
    assert {case.status for case in wafer.survey(20, middles=[3], per_switch=4).cases} == {
        "feasible"
    }
    result = wafer.route_strategy((3, 3, 2), ports=20, per_switch=4)
    run = tightcut.run(result, [[2**npu] for npu in range(20)])
    assert run.correct
    assert run.outputs[1][7].item() == 2**1 + 2**7 + 2**13
    assert {row.switch for row in result.settings()} == set(result.switches)


@pytest.mark.parametrize(
    "call",
    [
        lambda: wafer.route_strategy("3,3,3", ports=20, per_switch=4),
        lambda: wafer.route_strategy("3,3,3", ports=20),
        lambda: wafer.bandwidth("3,3,3"),
        lambda: wafer.train("gpt-3", strategy="3,3,3"),
    ],
)
def test_a_strategy_larger_than_the_wafer(call):
    with pytest.raises(InputError, match="needs 27 workers, but there are only 20"):
        call()


def test_the_bandwidth_table_traffic_and_hotspot():
    derived = wafer.bandwidth()
    rows = [derived.rates[start : start + 5] for start in range(0, 20, 5)]
    assert [[rate.bandwidth for rate in row] for row in rows] == [
        [1500, Fraction(19, 10) * 375 / Fraction(4, 10), 1500, 3000, 3000],
        [750, 3000, 3000, 3000, 3000],
        [750, 375, 375, 3000, 3000],
        [750, 3000, 3000, 3000, 3000],
    ]
    assert [rate.sent for rate in rows[0][3:]] == [Fraction(2 * 19, 20), 1]
    assert rows[2][4].sent / rows[2][3].sent == 1 - Fraction(375, 1000)
    mesh, *_, fred_c, fred_d = derived.hotspots
    assert (mesh.demand, mesh.io_share) == (9 * 128, Fraction(750, 1152))
    assert fred_c.io_share == fred_d.io_share == 1


@pytest.mark.parametrize("name", ["fred-mesh", "fred-a", "fred-d"])
def test_io_controllers_are_the_last_ranks(name):
    plain, with_io = tightcut.load_topology(name), tightcut.load_topology(f"{name}:io")
    assert (len(with_io.ranks), len(with_io.links)) == (38, len(plain.links) + 36)
    assert with_io.with_ranks(range(20)) == plain
    assert tightcut.bound(f"{name}:io", "broadcast", root=20).bound == 128


def test_an_iteration_by_hand():
    (model,) = wafer.train(SMALL, strategy="2,5,2", microbatches=4).models
    times = model["fabrics"]["fred-d"]
    activations = Fraction(8 * 2, 1000)
    assert times["compute"] == Fraction(3 * 8, 4 * 1000)
    assert times["mp"] == 4 * 5 * activations / 3000
    assert times["pp"] == 2 * activations / 3000
    assert times["dp"] == Fraction(2, 4) / 3000
    assert times["bubble"] == (times["compute"] + times["mp"] + times["pp"]) / 4
    assert times["seconds"] == 5 * times["bubble"] + times["dp"]
    hidden = wafer.train(SMALL, strategy="2,5,2", overlap="0.75").models[0]["fabrics"]["fred-d"]
    assert hidden["dp"] == times["dp"] / 4


@pytest.mark.slow
def test_the_papers_models():
    training = wafer.train()
    resnet, *_, largest = models = training.models
    assert [m["fabrics"]["fred-d"]["published"] for m in models] == ["1.76", "1.87", "1.34", "1.4"]
    assert training.to_dict()["mesh_proved_optimal"]
    assert resnet["fabrics"]["fred-d"]["network_speedup"] == Fraction(38, 10)
    assert resnet["network_speedup_over_optimal_mesh"] == 3000 / Fraction(23250, 19)
    assert largest["fabrics"]["fred-d"]["network_speedup"] == Fraction(1152, 750)
    # A corner takes in two mesh links and two controllers.
    assert largest["network_speedup_over_optimal_mesh"] == Fraction(18 * 128, 2 * 750 + 2 * 128)
    # Better schedules speed up only GPT-3's streaming, which its compute hides.
    left = {model["name"]: model["lead_remaining"] for model in models}
    assert left.pop("gpt-3") == 1
    assert all(0 < part < 1 for part in left.values())
    assert wafer.train("gpt-3", batch=4).models[0]["fabrics"]["fred-d"]["published"] is None


@pytest.mark.slow
def test_the_search_finds_the_best_of_all_strategies():
    model = SMALL | {"layers": 2, "tensor_parallel": False, "parameters": "4e9", "batch": None}
    best = wafer.train(model, global_batch=24).models[0]["fabrics"]
    tried = [
        wafer.train(model, global_batch=24, strategy=(1, dp, pp)).models[0]["fabrics"]
        for dp in (1, 2, 3, 4, 6, 8, 12)
        for pp in (1, 2)
        if dp * pp <= 20
    ]
    for fabric, found in best.items():
        assert found["seconds"] == min(one[fabric]["seconds"] for one in tried)


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        ("gpt3", {}, "did you mean 'gpt-3'"),
        ("gpt-3", {"mode": "stationary"}, "use mode='streaming'"),
        ("transformer-1t", {"mode": "stationary", "search": True}, "no strategy fits"),
        ("resnet-152", {"strategy": "2,2,2"}, "cannot be split"),
        ("resnet-152", {"strategy": "2,2"}, "MP,DP,PP"),
        ("resnet-152", {"overlap": 2}, "from 0 to 1"),
        ("resnet-152", {"global_batch": 30}, "does not divide"),
        ("resnet-152", {"global_batch": 40, "batch": 2}, "either"),
        (SMALL, {"strategy": "1,1,11"}, "cannot fill"),
        ({"layers": 2, "hidden": 8}, {}, '"sequence" is missing'),
    ],
)
def test_bad_models(model, options, words):
    with pytest.raises(InputError, match=words):
        wafer.train(model, **options)
