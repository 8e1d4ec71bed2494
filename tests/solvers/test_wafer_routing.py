"""Routing and its remedies, against exhaustive search."""

import random
from collections import Counter

import pytest

import tightcut
from tightcut import wafer

import wafer_oracles as oracle
from harness import slow
from wafer_oracles import FOUR_CLIQUE, PENTAGON, TRIANGLE, allreduces, instance, random_flows


def random_faults(chance, ports, middles, count):
    wiring = wafer.switch(ports, middles).wiring()
    names = {name for part in wiring for name in (part["name"], *part["inputs"], *part["outputs"])}
    inner = sorted(name for name in names if "/" in name)
    return chance.sample(inner, min(count, len(inner)))


def test_a_triangle_needs_three_middles_or_another_placement():
    result = wafer.route(TRIANGLE)
    assert result.status == "infeasible"
    assert result.clash == {"phase": 0, "flows": [0, 1, 2], "minimal": True}
    assert wafer.route(TRIANGLE, middles=3).status == "feasible"
    exchanged = instance(8, 2, allreduces([0, 2], [1, 3], [4, 5], [6, 7]))
    assert wafer.route(exchanged).status == "feasible"
    assert wafer.route(instance(8, 2, allreduces([3, 4, 5]))).status == "feasible"


def test_three_middles_do_not_suffice_for_arbitrary_groups():
    assert wafer.route(FOUR_CLIQUE).status == "infeasible"
    least = wafer.remedy(FOUR_CLIQUE, "middles")
    assert (least.status, least.value, least.middles) == ("optimal", 4, 4)


def test_a_conflict_in_the_colouring_is_not_called_a_proof():
    result = wafer.route(TRIANGLE, method="polynomial")
    assert (result.status, result.stop, result.clash) == ("unknown", "gave-up", None)


def test_the_exact_search_finds_what_colouring_misses():
    ends = [([4], [4]), ([1], [0, 6]), ([7], [3])]
    stated = instance(8, 2, [{"inputs": a, "outputs": b} for a, b in ends])
    assert wafer.route(stated, method="polynomial").status == "unknown"
    assert (wafer.route(stated).status, wafer.route(stated).method) == ("feasible", "sat")


@pytest.mark.parametrize(("method", "trials"), [slow("auto", 500), ("sat", 200), ("milp", 30)])
def test_exhaustive_search_agrees(method, trials):
    chance, seen = random.Random(method), Counter()
    for _ in range(trials):
        ports, middles = chance.randint(1, 13), chance.choice([1, 2, 2, 2, 2, 3])
        flows = random_flows(chance, ports, chance.randint(2, 3), same=chance.random() < 0.3)
        dead = random_faults(chance, ports, middles, chance.choice([0, 0, 1, 3]))
        result = wafer.route(instance(ports, middles, flows), dead=dead, method=method)
        is_routable = oracle.routable(ports, middles, flows, dead)
        assert result.status == ("feasible" if is_routable else "infeasible"), (flows, dead)
        seen[is_routable, result.method] += 1
        if is_routable:
            assert tightcut.run(result, length=3).correct
            assert not {row.micro_switch for row in result.settings()} & set(dead)
            continue
        clash = [flows[number] for number in result.clash["flows"]]
        assert result.clash["minimal"]
        assert not oracle.routable(ports, middles, clash, dead)
        for spared in clash:
            assert oracle.routable(ports, middles, [f for f in clash if f is not spared], dead)
    exact = "milp" if method == "milp" else "sat"
    assert seen[True, exact] > 0
    assert seen[False, exact] > 0


@pytest.mark.slow
def test_exhaustive_search_agrees_where_the_clash_lies_deep():
    chance, levels = random.Random(5), Counter()
    for _ in range(150):
        ports = chance.randint(9, 16)
        first, second, *others = random_flows(chance, ports, 1)
        flows = [{key: first[key] + second[key] for key in first}, *others]
        result = wafer.route(instance(ports, 2, flows), method="sat")
        assert (result.status == "feasible") == oracle.routable(ports, 2, flows)
        levels.update((p.claim.levels, p.lemmas is None) for p in result.solution.refutations)
    assert levels.keys() >= {(2, False), (2, True), (3, True)}


@pytest.mark.parametrize("method", ["auto", "polynomial", "sat", "milp"])
def test_nothing_to_route(method):
    for stated in (instance(8, 2, []), {"ports": 8, "middles": 2, "phases": []}):
        assert tightcut.run(wafer.route(stated, method=method)).correct
        for by in ("rounds", "middles", "unicast", "placement")[: 2 if method == "milp" else 4]:
            assert wafer.remedy(stated, by, method=method).status == "optimal"


def test_unroutable_covers_every_setting_and_not_only_whole_flows_in_one_middle():
    chance, seen = random.Random(0), set()
    triangle = [
        {"inputs": [0, 2], "outputs": [2]},
        {"inputs": [1], "outputs": [0]},
        {"inputs": [3], "outputs": [1]},
    ]
    cases = [(4, triangle), *((ports, random_flows(chance, ports, 2)) for ports in (3, 3, 4, 4))]
    for ports, flows in cases:
        is_possible = oracle.deliverable(wafer.switch(ports, 2).wiring(), flows)
        assert is_possible == (wafer.route(instance(ports, 2, flows)).status == "feasible")
        seen.add(is_possible)
    assert seen == {True, False}


@pytest.mark.parametrize("ports", [5, 31, 64, 257])
def test_two_middles_route_any_permutation_by_colouring(ports):
    targets = random.Random(ports).sample(range(ports), ports)
    flows = [{"inputs": [a], "outputs": [b]} for a, b in enumerate(targets)]
    assert wafer.route(instance(ports, 2, flows), method="polynomial").status == "feasible"


def test_sixty_four_ports_are_decided_and_the_files_verify(tmp_path):
    chance = random.Random(64)
    for middles in (2, 2, 3, 3, 3, 4, 4):
        result = wafer.route(instance(64, middles, random_flows(chance, 64, middles + 2)))
        result.save(tmp_path / "saved.json")
        assert result.status in ("feasible", "infeasible")
        assert tightcut.verify(tmp_path / "saved.json").to_dict() == result.to_dict()


@pytest.mark.slow
def test_rounds_and_middles_are_the_least():
    chance, values = random.Random(1), set()
    for trial in range(60):
        ports, middles = chance.randint(4, 11), chance.choice([1, 2])
        flows = random_flows(chance, ports, 3)
        stated, method = instance(ports, middles, flows), "milp" if trial % 10 == 0 else "auto"
        rounds = wafer.remedy(stated, "rounds", method=method)
        assert (rounds.status, rounds.value) == ("optimal", oracle.fewest_rounds(*stated.values()))
        dead = random_faults(chance, ports, middles, trial % 3)
        least = wafer.remedy(stated, "middles", dead=dead, method=method)
        expected = next(m for m in range(1, 9) if oracle.routable(ports, m, flows, dead))
        assert (least.status, least.value) == ("optimal", expected)
        assert tightcut.run(rounds, length=2).correct
        assert tightcut.run(least, length=2).correct
        values.add(rounds.value)
    assert values >= {1, 2, 3}


@pytest.mark.slow
def test_the_extra_traffic_is_the_least():
    chance, values = random.Random(2), set()
    for _ in range(12):
        order = chance.sample(range(15), 15)
        groups = allreduces(*(order[i : i + 3] for i in range(0, 15, 3)))
        flows = [flow | {"size": chance.randint(1, 9)} for flow in groups]
        result = wafer.remedy(instance(15, 2, flows), "unicast")
        assert (result.status, result.value) == ("optimal", oracle.least_ring_traffic(15, 2, flows))
        assert tightcut.run(result, length=2).correct
        values.add(result.value)
    assert len(values) > 4


@pytest.mark.slow
def test_any_flow_that_falls_back_still_delivers_its_sum():
    chance, fallen = random.Random(3), 0
    for _ in range(60):
        order, flows = chance.sample(range(24), 24), []
        for group in (order[i : i + 4] for i in range(0, 24, 4)):
            ends = [chance.sample(group, chance.randint(1, 4)) for _ in "io"]
            flows.append(dict(zip(("inputs", "outputs"), ends, strict=True)))
        result = wafer.remedy(instance(24, 2, flows), "unicast")
        assert result.status == "optimal"
        assert tightcut.run(result, length=2).correct
        fallen += len(result.unicast[0])
    assert fallen > 20


@pytest.mark.slow
def test_the_placement_moves_the_fewest_workers():
    chance, values = random.Random(4), Counter()
    for trial in range(16):
        ports, middles = (5, 2) if trial % 2 else (6, 2)
        phases = [random_flows(chance, ports, 2) for _ in range(4)]
        dead = random_faults(chance, ports, middles, trial % 2)
        stated = {"ports": ports, "middles": middles, "phases": [{"flows": f} for f in phases]}
        result = wafer.remedy(stated, "placement", dead=dead)
        expected = oracle.fewest_moves(ports, middles, phases, dead)
        assert result.value == expected
        assert result.status == ("infeasible" if expected is None else "optimal")
        values[expected] += 1
        assert result.status == "infeasible" or tightcut.run(result, length=2).correct
    assert values.keys() >= {None, 2}


def test_a_worker_leaves_a_dead_port_which_no_other_remedy_can_mend():
    stated = instance(8, 2, allreduces([0, 2], [3, 4]), dead=["in0"])
    assert wafer.route(stated).clash["flows"] == [0]
    for by in ("rounds", "middles", "unicast"):
        assert wafer.remedy(stated, by).status == "infeasible"
    moved = wafer.remedy(stated, "placement")
    assert (moved.status, list(moved.moves)) == ("optimal", [0])


def test_rounds_add_up_over_phases_and_one_m_serves_them_all():
    phases = [{"flows": one["flows"]} for one in (PENTAGON, FOUR_CLIQUE, TRIANGLE)] + [
        {"flows": []}
    ]
    stated = {"ports": 12, "middles": 2, "phases": phases}
    rounds, middles = wafer.remedy(stated, "rounds"), wafer.remedy(stated, "middles")
    assert (rounds.value, rounds.bound, middles.value, middles.bound) == (7, 7, 4, 4)


def test_without_time_there_is_no_false_answer():
    assert wafer.route(PENTAGON, time_limit=1e-9).stop == "time-limit"
    result = wafer.remedy(PENTAGON, "rounds", time_limit=1e-9)
    assert (result.status, result.stop, result.value, result.bound) == (
        "feasible",
        "time-limit",
        2,
        1,
    )
