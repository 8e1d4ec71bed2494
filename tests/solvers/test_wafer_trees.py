"""Routing on whole wafers, against a search of every choice of uplinks."""

import json
import random
from itertools import combinations, permutations, product

import pytest

import tightcut
from tightcut import CheckError, InputError, wafer
from tightcut.instances.wafer import generator

from harness import REPOSITORY, cases, command, saved, slow, written
from wafer_oracles import allreduces, random_flows, routable_on_two_levels

CROSSING = {"flows": allreduces([0, 2], [1, 3])}
NARROW = {"npus": 4, "per_switch": 2, "uplinks": 1}
# With m = 2, these clash in the one first-level switch that they use, whatever its uplinks.
TRIANGLE = {"wafer": {"npus": 7, "per_switch": 6, "middles": 2}}
TRIANGLE |= {"flows": allreduces([0, 2], [3, 4], [1, 5])}


def random_wafer(seed, most=8):
    chance = random.Random(seed)
    npus, k = chance.randint(4, most), chance.randint(2, 3)
    shape = {"npus": npus, "per_switch": k, "uplinks": chance.choice([k, k, k - 1])}
    shape["middles"] = chance.choice([1, 2, 2, 2])
    shape["dead"] = chance.choice([[], [], ["l1-0/0/in0"], [f"l1-1/out{k}"], ["l2/in0"]])
    return shape, random_flows(chance, npus, 3, same=chance.random() < 0.5)[:4]


def by_search(shape, flows):
    keys = ("npus", "per_switch", "uplinks", "middles")
    return routable_on_two_levels(*(shape[key] for key in keys), flows, shape["dead"])


def checked(result, tmp_path):
    result.save(tmp_path / "result.json")
    assert tightcut.verify(tmp_path / "result.json").to_dict() == result.to_dict()
    assert result.status == "infeasible" or tightcut.run(result, length=3).correct
    return result


@pytest.mark.parametrize("seed", cases(range(100), quick=8))
def test_infeasible_covers_every_choice_of_uplinks(seed, tmp_path):
    shape, flows = random_wafer(seed)
    result = checked(wafer.route({"wafer": shape, "flows": flows}), tmp_path)
    assert result.status == ("feasible" if by_search(shape, flows) else "infeasible")
    assert not result.clash or not by_search(shape, [flows[f] for f in result.clash["flows"]])


def test_tabu_search_routes_a_large_switch_where_colouring_fails():
    flows = generator.random_flows(512, 2, "separate", 0) | {"middles": 3}
    assert wafer.route(flows, method="polynomial").status == "unknown"
    result = wafer.route(flows)
    assert (result.status, result.method) == ("feasible", "tabu")


def test_other_uplinks_route_what_the_first_cannot(tmp_path):
    shape = {"ports": 20, "per_switch": 4, "middles": 2}
    result = checked(wafer.route_strategy("1,4,3", **shape), tmp_path)
    assert (result.status, result.method) == ("feasible", "sat")
    assert wafer.route_strategy("1,4,3", **shape, method="polynomial").status == "unknown"
    flows = wafer.strategy_flows("1,4,3", **shape)
    assert wafer.check(flows, result.routing).settings() == result.settings()
    with pytest.raises(CheckError):
        wafer.check(flows, dict(result.routing))


def test_a_stored_proof_keeps_its_narrower_claim(tmp_path):
    """This file has the proof for the first uplinks alone, of flows that others do route."""
    result = tightcut.verify(REPOSITORY / "tests/certificates/stored/wafer-first-uplinks.json")
    assert checked(result, tmp_path).status == "infeasible"
    assert "first NPU" in result.covers
    assert "first NPU" in str(result)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 9))
def test_the_least_rounds_middles_and_moves(seed, tmp_path):
    shape, flows = random_wafer(seed, most=5)
    stated, npus = {"wafer": shape, "flows": flows}, range(shape["npus"])

    def fits(turns):
        return all(
            by_search(shape, [f for f, t in zip(flows, turns, strict=True) if t == one])
            for one in set(turns)
        )

    def moved(seats):
        placed = [{key: [seats[w] for w in ports] for key, ports in flow.items()} for flow in flows]
        return by_search(shape, placed)

    workers = sorted({w for flow in flows for w in flow["inputs"] + flow["outputs"]})
    seatings = (dict(zip(workers, one, strict=True)) for one in permutations(npus, len(workers)))
    turns = product(range(len(flows)), repeat=len(flows))
    options = {
        "rounds": (len(set(one)) for one in turns if fits(one)),
        "middles": (m for m in range(1, 5) if by_search(shape | {"middles": m}, flows)),
        "placement": (sum(w != s for w, s in one.items()) for one in seatings if moved(one)),
    }
    for by, costs in options.items():
        result, least = checked(wafer.remedy(stated, by), tmp_path), min(costs, default=None)
        assert (result.status, result.value) == (
            "infeasible" if least is None else "optimal",
            least,
        )


@pytest.mark.parametrize("seed", cases(range(8), quick=1))
def test_the_least_unicast_traffic(seed, tmp_path):
    chance = random.Random(seed)
    order = chance.sample(range(9), 9)
    groups = [sorted(order[:3]), sorted(order[3:5]), sorted(order[5:])]
    shape = {"npus": 9, "per_switch": 3, "uplinks": 3, "middles": 2, "dead": []}

    def fits(chosen):
        rings = [{"inputs": [g[i - 1]], "outputs": [g[i]]} for g in chosen for i in range(len(g))]
        return by_search(shape, rings + allreduces(*(g for g in groups if g not in chosen)))

    subsets = [chosen for count in range(4) for chosen in combinations(groups, count)]
    subsets.sort(key=lambda chosen: sum(len(group) - 2 for group in chosen))
    result = checked(
        wafer.remedy({"wafer": shape, "flows": allreduces(*groups)}, "unicast"), tmp_path
    )
    assert result.status == "optimal"
    assert result.value == sum(len(group) - 2 for group in next(filter(fits, subsets)))


def test_each_remedy_of_one_clash(tmp_path):
    found = [
        checked(wafer.remedy(TRIANGLE, by), tmp_path) for by in ("rounds", "middles", "unicast")
    ]
    assert [(one.status, one.value) for one in found] == [("optimal", n) for n in (2, 3, 0)]
    result = wafer.remedy(CROSSING, "placement", wafer=NARROW)
    assert (checked(result, tmp_path).status, result.value) == ("optimal", 2)
    assert "every choice of one uplink" in str(result)


@pytest.mark.parametrize("seed", cases(range(30), quick=4))
def test_any_flows_on_any_levels_give_the_right_sums(seed, tmp_path):
    chance = random.Random(seed)
    shape = {"npus": chance.randint(2, 20), "levels": 1 + seed % 4, "middles": 6}
    flows = random_flows(chance, shape["npus"], 4)
    result = wafer.route({"flows": flows}, wafer=shape, per_switch=chance.randint(1, 3))
    (received,) = tightcut.run(
        checked(result, tmp_path), [[2**n] for n in range(shape["npus"])]
    ).outputs
    for flow in flows:
        assert {received[n].item() for n in flow["outputs"]} == {sum(2**n for n in flow["inputs"])}


def test_workers_avoid_dead_npus_and_flows_dead_uplinks():
    flows = wafer.strategy_flows("2,2,1", npus=8, per_switch=2, dead=["npu1", "l1-1"])
    assert [flow["inputs"] for flow in flows["phases"][0]["flows"]] == [[0, 4], [5, 6]]
    result = wafer.route({"flows": allreduces([0, 2])}, npus=4, per_switch=2, dead="l1-0/up0")
    assert {one.wire for one in result.routing.uplinks[0] if one.switch == "l1-0"} == {1}
    blocked = wafer.route(CROSSING, npus=4, per_switch=2, dead="l1-0/up0")
    assert "2 flows for the uplinks of l1-0, upwards, which carry 1" in str(blocked)


def test_experts_exchange_with_each_of_their_group():
    phases = {p["name"]: p["flows"] for p in wafer.strategy_flows("1,6,1,3")["phases"]}
    assert [flow["inputs"] for flow in phases["expert-dp"]] == [[0, 3], [1, 4], [2, 5]]
    pairs = [(*f["inputs"], *f["outputs"]) for step in (0, 1) for f in phases[f"ep step {step}"]]
    assert sorted(pairs) == [*permutations(range(3), 2), *permutations(range(3, 6), 2)]
    assert (1, 4, 1, 2) in {case.strategy for case in wafer.survey(npus=4, experts=2).cases}


def test_forged_wafers_are_refused(tmp_path):
    def refuses(document, words):
        with pytest.raises(CheckError, match=words):
            tightcut.verify(written(tmp_path, document))

    counted = saved(wafer.route(CROSSING, wafer=NARROW), tmp_path)
    refuses(counted | {"wafer": counted["wafer"] | {"uplinks": 2}}, "uplinks enough")
    refuses(counted | {"goal": "unicast"}, "proves nothing")
    lemmas = saved(wafer.route(TRIANGLE), tmp_path)
    refuses(lemmas | {"wafer": lemmas["wafer"] | {"middles": 3}}, "proof")
    routed = saved(wafer.route(CROSSING, npus=4, per_switch=2), tmp_path)
    (one,) = routed["whole"]["routing"]["phases"][0]
    one["uplinks"][0][3] = 1
    refuses(routed, "share .*put port")
    one["uplinks"][0][3] = 2
    refuses(routed, "no uplink 2")
    one["uplinks"][0][3], one["flows"] = 0, [0, 7]
    refuses(routed, "each of its flows once")
    one["flows"] = [0, 1]
    routed["switches"][0]["routing"] = None
    refuses(routed, "one of its switches has none")


def test_proofs_are_handed_back_and_exported(tmp_path):
    for number, flows in enumerate([TRIANGLE, CROSSING | {"wafer": NARROW}]):
        result = wafer.route(flows)
        assert wafer.check(flows, None, certificate=result.certificate).status == "infeasible"
        result.save(tmp_path / "result.json")
        done = command("proof", tmp_path / "result.json", "-o", tmp_path / f"proof{number}")
        assert done.returncode == 0, done.stderr
        assert [*(tmp_path / f"proof{number}").glob("refutation0.*")]


@pytest.mark.parametrize(
    ("shape", "words"),
    [
        ("fred-e", "did you mean"),
        ("fred-mesh", "no switches to set"),
        ([4], "a wafer is an object"),
        ({"npu": 4}, "did you mean 'npus'"),
        ({"base": "x"}, "choose from"),
        ({"fabric": "ring"}, '"tree" or "mesh"'),
        ({"in_network": "no"}, "true or false"),
        ({"npus": 6, "mesh": "2x2"}, "does not have 6 NPUs"),
        ({"mesh": [4]}, "rows and columns"),
        ({"uplinks": 5}, "from 1 to 4"),
        ({"levels": 2, "per_switch": [2, 2]}, "below the top"),
        ({"per_switch": [4096, 4096]}, "uplinks|ports"),
        ({"link_rate": 0}, "above zero"),
        ({"dead": ["npu20"]}, "has no 'npu20'"),
        ({"dead": ["npu1/r0"]}, "no parts"),
        ({"dead": ["l2/up0"]}, "0 uplinks"),
        ({"dead": ["l1-0/r9"]}, "has no r9"),
        ({"npus": 3}, "from 0 to 2"),
    ],
)
def test_bad_wafers(shape, words):
    with pytest.raises(InputError, match=words):
        wafer.route(CROSSING, wafer=shape)


def test_a_wafers_own_middles_stand_unless_the_flag_is_typed(tmp_path):
    words = ("wafer", "strategy", "2,2,1", "--wafer", written(tmp_path, {"npus": 4, "middles": 2}))
    assert json.loads(command(*words, "--json").stdout)["middles"] == 2
    assert json.loads(command(*words, "--middles", 3, "--json").stdout)["middles"] == 3
    with pytest.raises(TypeError, match="midles"):
        wafer.route_strategy("2,2,1", midles=2)


@pytest.mark.parametrize("npus", [4, slow(6)])
def test_the_least_hardware_for_every_strategy(npus, tmp_path):
    found = wafer.explore(npus=npus, per_switch=[2])
    phases = [one["flows"] for one in wafer.strategy_flows("all", ports=npus)["phases"]]
    for row in found.designs:
        shape = [npus, 2, row["uplinks"]]
        enough = (m for m in (1, 2, 3) if all(routable_on_two_levels(*shape, m, f) for f in phases))
        assert row["middles"] == next(enough, None)
    (least,) = found.least
    assert (least["uplink_bandwidth"], least["wires"], least["proved"]) == (6000, 2 * npus, True)
    sizes = [4] * (npus // 2) + [npus]
    parts = sum(sum(wafer.switch(ports, least["middles"]).counts.values()) for ports in sizes)
    assert least["micro_switches"] == parts
    assert "are the least, proved" in str(found)
    found.save(tmp_path)
    assert tightcut.verify(tmp_path / "k2-u1.json.gz").status == "infeasible"
    # With just the matching bandwidth, the slowest phase is as fast as on the mesh.
    matched = {"npus": npus, "per_switch": 2, "uplink_rate": least["matching_bandwidth"] / 2}
    assert wafer.explore(wafer=matched).least[0]["least_speedup"] == 1


def test_exploring_stops_at_its_time_limit(clock):
    clock.tick = 1
    found = wafer.explore(npus=4, per_switch=[2, 4], time_limit=1)
    assert (len(found.designs), found.left_out) == (1, 5)
    assert not found.to_dict()["mesh"]["proved_optimal"]
    assert "the time limit left out 5 designs" in str(found)


@pytest.mark.slow
def test_designs_in_a_study(tmp_path):
    keys = 'strategy = "all", npus = 4, per_switch = 2, uplinks = [1, 2], goal = "middles"'
    study = written(tmp_path, f'[[sweep]]\nfamily = "wafer"\ninstances = {{ {keys} }}\n', "s.toml")
    done = command("study", study, "-o", tmp_path / "results")
    assert done.returncode == 0, done.stderr
    runs = tightcut.load_study(tmp_path / "results").runs
    assert {(run.status, run.value) for run in runs} == {("infeasible", None), ("optimal", 2)}


@pytest.mark.slow
def test_the_pages_of_a_clash_and_of_a_remedy():
    assert "flows that clash" in tightcut.report(wafer.route(CROSSING, wafer=NARROW)).html()
    assert "round 1" in tightcut.report(wafer.remedy(CROSSING, "rounds", wafer=NARROW)).html()
