"""Solving and proving on native routes, against a linear program over all such trees."""

import json
import random
from fractions import Fraction
from itertools import pairwise, permutations, product

import networkx as nx
import pytest
from scipy.optimize import linprog

import tightcut
from tightcut.collective.running.repertoire import Repertoire

from harness import cases, command, saved, slow, written

COLLECTIVES = ("allgather", "reduce-scatter", "allreduce", "broadcast", "reduce", "alltoall")


def fabric(links, switches, **abilities):
    graph = nx.DiGraph()
    graph.add_nodes_from(
        sorted({n for link in links for n in link[:2]} - {*switches}), kind="compute"
    )
    graph.add_nodes_from(switches, kind="switch", **abilities)
    graph.add_weighted_edges_from(links, "bandwidth")
    return graph


def two_switches(ranks="abc", **abilities):
    """No runtime takes the slow switch, which has a third of the bandwidth."""
    cables = [(rank, *far) for rank in ranks for far in (("fast", 4), ("slow", 2))]
    links = [link for a, b, rate in cables for link in ((a, b, rate), (b, a, rate))]
    return fabric(links, ["fast", "slow"], **abilities)


def random_fabric(seed):
    chance, ranks, switches = random.Random(seed), "abcd"[: 3 + seed % 2], "xyz"
    pairs = {*pairwise("xyzx"), *((r, chance.choice(switches)) for r in ranks)}
    pairs |= {(chance.choice(switches), rank) for rank in ranks}
    for a, b in permutations(ranks + switches, 2):
        if chance.random() < (0.1 if {a, b} <= {*ranks} else 0.45):
            pairs.add((a, b))
    return fabric([(a, b, chance.randint(1, 5)) for a, b in sorted(pairs)], switches)


def native_paths(graph, a, b):
    inner = [n for n, kind in graph.nodes(data="kind") if kind == "switch" or n in (a, b)]
    paths = [[*pairwise(path)] for path in nx.all_simple_paths(graph.subgraph(inner), a, b)]
    keys = [(len(path), -min(graph.edges[e]["bandwidth"] for e in path)) for path in paths]
    return [path for path, key in zip(paths, keys, strict=True) if key == min(keys)]


def best_native(graph, collective, height=9):
    """Variables for the algbw, each native path, and each tree or chain of ranks."""
    ranks = [node for node, kind in graph.nodes(data="kind") if kind == "compute"]
    pairs, columns = list(permutations(ranks, 2)), []
    for pair in pairs:
        columns += [{pair: -1} | {("link", e): 1 for e in p} for p in native_paths(graph, *pair)]

    def trees(root, is_turned):
        others = [rank for rank in ranks if rank != root]
        for parents in product(ranks, repeat=len(others)):
            arcs = list(zip(parents, others, strict=True))
            depths = nx.shortest_path_length(nx.DiGraph([(root, root), *arcs]), root)
            if len(depths) == len(ranks) and max(depths.values()) <= height:
                yield {arc[::-1] if is_turned else arc: 1 for arc in arcs}

    if collective == "alltoall":
        needs = {("sent", pair): -1 / len(ranks) for pair in pairs}
        for chain in (c for n in range(2, height + 2) for c in permutations(ranks, n)):
            columns.append(dict.fromkeys(pairwise(chain), 1) | {("sent", (chain[0], chain[-1])): 1})
    elif collective == "allreduce":
        needs = {("sent", "all"): -1}
        for root in ranks:
            columns += [t | {("sent", root): 1, ("sent", "all"): 1} for t in trees(root, True)]
            columns += [t | {("sent", root): -1} for t in trees(root, False)]
    else:
        roots = ranks[:1] if collective in ("broadcast", "reduce") else ranks
        needs = {("sent", root): -1 / len(roots) for root in roots}
        for root in roots:
            columns += [t | {("sent", root): 1} for t in trees(root, "reduce" in collective)]
    columns = [needs, *columns]
    balanced = list({row for column in columns for row in column if row[0] != "link"})
    solved = linprog(
        [-1] + [0] * (len(columns) - 1),
        [[column.get(("link", e), 0) for column in columns] for e in graph.edges],
        [rate for _, _, rate in graph.edges(data="bandwidth")],
        [[column.get(row, 0) for column in columns] for row in balanced],
        [0] * len(balanced),
    )
    return -solved.fun


@pytest.mark.parametrize("seed", cases(range(10), quick=1))
@pytest.mark.parametrize("collective", COLLECTIVES)
def test_the_optimum_is_that_over_all_native_trees(collective, seed, tmp_path):
    graph = random_fabric(seed)
    result = tightcut.solve(graph, collective, native_routes=True)
    assert result.status == "optimal"
    assert float(result.algbw) == pytest.approx(best_native(graph, collective))
    assert result.free_bound >= result.algbw
    again = tightcut.verify(written(tmp_path, saved(result, tmp_path)))
    assert (again.status, again.algbw, again.covers) == ("optimal", result.algbw, result.covers)


@pytest.mark.parametrize("seed", cases(range(4), quick=1))
@pytest.mark.parametrize("collective", ["alltoall", slow("allgather")])
def test_within_a_height(collective, seed):
    graph = random_fabric(seed)
    result = tightcut.solve(graph, collective, native_routes=True, max_height=1, time_limit=2)
    assert result.status == "optimal"
    assert float(result.algbw) == pytest.approx(best_native(graph, collective, 1))


@pytest.mark.parametrize("collective", COLLECTIVES)
def test_the_rule_costs_the_slow_switch(collective):
    graph = two_switches()
    result = tightcut.solve(graph, collective, native_routes=True)
    assert result.status == "optimal"
    assert result.algbw == result.free_bound * Fraction(2, 3)
    assert "this is 33.3% less" in result.summary()
    assert "on native routes" in result.covers
    assert tightcut.bound(graph, collective, native_routes=True).bound == result.algbw


@pytest.mark.parametrize("relay", [True, False])
def test_groups_share_the_native_links(relay):
    groups = [tightcut.Group("allgather", [0, 1]), tightcut.Group("alltoall", [0, 2])]
    result = tightcut.solve(two_switches(), groups=groups, relay=relay, native_routes=True)
    # Rank 0 sends half of each group's half over its one link of 4.
    assert (result.status, result.algbw, result.free_bound) == ("optimal", 8, 12)


def test_two_boxes_lose_nothing():
    result = tightcut.solve("dgx-a100:2", native_routes=True)
    assert (result.status, result.algbw) == ("optimal", Fraction(1040, 3))
    assert "which costs nothing" in result.summary()
    for route in (route for tree in result.schedule for route in tree.routes):
        is_in_one_box = int(route[0][3:]) // 8 == int(route[-1][3:]) // 8
        assert ("network" in route) != is_in_one_box


@pytest.mark.parametrize(
    "options",
    [{"trees_per_root": 2}, {"compact": True}, {"method": "column-generation"}, {"size": "1KB"}],
)
def test_other_options_keep_to_the_rule(options, tmp_path):
    result = tightcut.solve(two_switches(), native_routes=True, **options)
    document = saved(result, tmp_path)
    assert document["native_routes"] is True
    assert not any("slow" in route for route in document["routes"])
    assert 0 < result.algbw <= 6


def test_switches_that_copy_keep_to_the_rule():
    result = tightcut.solve(two_switches(multicast=True), native_routes=True)
    assert result.algbw == 6
    assert not any(load for ends, load in result.link_loads.items() if "slow" in ends)


@pytest.mark.parametrize(
    "options", [*({"collective": name} for name in COLLECTIVES), {"compact": True}]
)
def test_a_free_schedule_cannot_pass_for_native(options, tmp_path):
    document = saved(tightcut.solve(two_switches(), **options), tmp_path)
    forged = written(tmp_path, json.dumps(document | {"native_routes": True}))
    with pytest.raises(tightcut.CheckError, match=r"no runtime takes the route .*slow"):
        tightcut.verify(forged)


def test_a_native_proof_cannot_pass_for_a_free_one(tmp_path):
    result = tightcut.solve(two_switches(), native_routes=True)
    document = saved(result, tmp_path)
    with pytest.raises(tightcut.CheckError, match="bound"):
        tightcut.verify(written(tmp_path, json.dumps(document | {"native_routes": False})))


def test_a_step_is_held_to_the_rule(tmp_path):
    result = tightcut.solve(two_switches(), size=64, native_routes=True)
    document = saved(result, tmp_path)
    assert document["steps"]
    document["routes"][0][1] = "slow"
    with pytest.raises(tightcut.CheckError, match="no runtime takes"):
        tightcut.verify(written(tmp_path, json.dumps(document)))


def test_what_cannot_keep_to_the_rule_refuses_it():
    for call in (tightcut.pareto, tightcut.formulate):
        with pytest.raises(tightcut.InputError, match="native routes"):
            call("mesh:3", native_routes=True)
    with pytest.raises(tightcut.InputError, match="use auto or column-generation"):
        tightcut.solve("mesh:3", native_routes=True, method="flow-lp")
    with pytest.raises(tightcut.InputError, match="True or False"):
        tightcut.solve("mesh:3", native_routes="no")


@pytest.mark.slow
def test_compare_holds_the_baselines_to_the_rule():
    rows = tightcut.compare(two_switches(), native_routes=True).rows
    assert max(row.algbw or 0 for row in rows) == 6


def test_a_runtime_warns_of_other_routes(caplog, tmp_path):
    free, native = (tightcut.solve(two_switches(), native_routes=rule) for rule in (False, True))
    Repertoire.load(native).warn()
    assert not caplog.text
    Repertoire.load(free).warn()
    assert "routes that no runtime takes" in caplog.text
    said = tightcut.export(free, "rccl", tmp_path / "free.xml", size=4096).summary()
    assert "on native routes the proved bound is 6 GB/s" in said
    assert tightcut.export(native, "rccl", tmp_path / "native.xml", size=4096).bound == 6


def test_a_sweep_for_a_runtime_is_native(tmp_path):
    tightcut.sweep(two_switches(), min_size="1GB", max_size="1GB", output=tmp_path)
    (path,) = tmp_path.glob("allgather-*.json")
    assert tightcut.verify(path).to_dict()["native_routes"] is True


def test_the_commands(tmp_path):
    fabric_file = written(tmp_path, json.dumps(nx.node_link_data(two_switches(), edges="links")))
    file = tmp_path / "native.json"
    printed = json.loads(
        command("solve", fabric_file, "--native-routes", "--json", "-o", file).stdout
    )
    assert (printed["algbw"], printed["free_bound"]) == ("6", "9")
    said = command("proof", file, "-o", tmp_path / "proofs").stdout
    assert "the bound of 6 GB/s" in said  # It is left out, and the cut's is written.


def test_rings_keep_to_the_rule_and_are_packed_under_it():
    assert "no gain" in tightcut.solve(two_switches(), native_routes=True).summary()
    # Neighbours must use their slow cable, so the best rings are a-c-b-d and its reverse.
    cables = [*((rank, "s", 10) for rank in "abcd"), ("a", "b", 2), ("c", "d", 2)]
    graph = fabric([link for a, b, r in cables for link in ((a, b, r), (b, a, r))], ["s"])
    baseline = tightcut.solve(graph, native_routes=True).to_dict()["baseline"]
    assert Fraction(baseline["algbw"]) >= Fraction(40, 3)
