"""Schedules by symmetry, against listed ones, closed forms, and the methods that use none."""

import json
import math
import random
from fractions import Fraction

import networkx as nx
import numpy as np
import pytest

import tightcut
from tightcut.certificates.collective.orbits import check_symmetry
from tightcut.certificates.collective.peers import peers_by_rank
from tightcut.certificates.collective.prices import (
    _cheapest_tree_by_root,
    _cheapest_undirected_tree,
)
from tightcut.certificates.collective.schedule import check_schedule
from tightcut.collective.stating import state_problem
from tightcut.instances.collective.faults import with_faults
from tightcut.instances.collective.readers.graphs.node_link import from_node_link, to_node_link
from tightcut.runtimes.collective.execution import reference
from tightcut.runtimes.collective.execution.compact_lowering import compact_program
from tightcut.runtimes.collective.execution.local import execute
from tightcut.runtimes.collective.execution.lowering import rank_program
from tightcut.schedules.collective import compact
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective import methods
from tightcut.solvers.collective.symmetry import solving
from tightcut.solvers.collective.symmetry.coupling import coupled
from tightcut.solvers.collective.symmetry.finder import find_symmetry

from harness import command, slow

DIVIDED = ["allgather", "reduce-scatter", "allreduce", "alltoall"]


def disguised(name):
    """The same fabric with its nodes in another order, under names that say nothing."""
    document, shuffler = to_node_link(tightcut.load_topology(name)), random.Random(0)
    shuffler.shuffle(document["nodes"])
    shuffler.shuffle(document["edges"])
    names = {node["id"]: f"{shuffler.getrandbits(48):x}" for node in document["nodes"]}
    for entry in document["nodes"] + document["edges"]:
        entry.update({key: names[entry[key]] for key in ("id", "source", "target") if key in entry})
    return from_node_link(document)


def boxes(count=3, size=2):
    graph = nx.Graph()
    for box in range(count):
        graph.add_nodes_from(range(box * size, (box + 1) * size), kind="compute")
        graph.add_nodes_from([f"box{box}", "net"], kind="switch")
        for gpu in range(box * size, (box + 1) * size):
            graph.add_edge(gpu, f"box{box}", bandwidth=30)
            graph.add_edge(gpu, "net", bandwidth=4)
    return tightcut.load_topology(graph)


def one_way_ring():
    graph = nx.DiGraph()
    graph.add_nodes_from(range(5), kind="compute")
    for node in range(5):
        graph.add_edge(node, (node + 1) % 5, bandwidth=3)
        graph.add_edge(node, (node + 2) % 5, bandwidth=1)
    return graph


FABRICS = {
    "slowed": lambda: boxes(4).with_bandwidth(0, "net", "50%"),
    "thin spines": lambda: tightcut.load_topology("fat-tree:12,radix=6", oversubscription=2),
    "one way": one_way_ring,
    "torus": lambda: disguised("torus:3x4"),
    "mesh": lambda: "mesh:2x4",
    "dgx1": lambda: "dgx1",
    "uneven pods": lambda: "fat-tree:11,radix=4",
}


@pytest.mark.parametrize(
    ("name", "orbits"),
    [
        ("dgx-a100:3", 1),
        ("mi300x:2", 1),
        ("mi250:3", 4),
        ("torus:3x5", 1),
        ("hypercube:4", 1),
        ("fat-tree:64,radix=8", 1),
        ("fat-tree:18,radix=8", 2),
        ("rail-only:4", 1),
        slow("torus:6x6x6", 1),
        slow("rail-optimised:512", 1),
    ],
)
def test_symmetry_is_found_from_the_graph_alone(name, orbits):
    problem = state_problem(disguised(name), "allgather")
    found = check_symmetry(problem, find_symmetry(problem, Clock()))
    assert len(set(found.seats.values())) == orbits


def test_a_fault_leaves_the_other_boxes_alike():
    problem = state_problem(boxes(5).without_link(0, "net"), "allgather")
    seats = check_symmetry(problem, find_symmetry(problem, Clock())).seats
    assert len(set(seats.values())) == 3


@pytest.mark.parametrize(
    ("fabric", "collective"),
    [
        ("slowed", "broadcast"),
        ("thin spines", "reduce"),
        *(slow(f, c) if n > 2 else (f, c) for n, f in enumerate(FABRICS) for c in DIVIDED),
    ],
)
def test_a_compact_schedule_is_its_list_and_each_rank_runs_its_own_part(fabric, collective):
    topology = FABRICS[fabric]()
    result = tightcut.solve(topology, collective, compact=True)
    assert (result.method, result.status) == ("symmetry", "optimal")
    assert result.algbw == tightcut.solve(topology, collective, method="column-generation").algbw
    problem, schedule = result.solution.problem, result.solution.schedule
    assert check_schedule(problem, schedule.listed) == result.verdict.usage
    peers = peers_by_rank(problem.topology, schedule.listed)
    assert result.peers == max(map(len, peers.values()))

    (operation,), length, ranks = problem.operations, 1009, range(result.ranks)
    programs = {rank: rank_program(problem, schedule, length, 2, rank, lag=2) for rank in ranks}
    inputs = reference.random_inputs(operation, length, np.dtype("int64"), np.random.default_rng(0))
    outputs = execute(programs, {(0, rank): inputs[rank] for rank in ranks})
    assert reference.matches_numpy(operation, length, inputs, [outputs[0, rank] for rank in ranks])


@pytest.mark.parametrize("collective", ["allgather", "alltoall"])
def test_a_small_file_lists_every_tree_and_loses_nothing_on_full_spines(collective, tmp_path):
    topology = FABRICS["thin spines"]()
    result = tightcut.solve(topology, collective)
    assert (result.method, result.status) == ("symmetry", "optimal")
    result.save(path := tmp_path / "listed.json")
    assert "shifts" not in json.loads(path.read_text())
    again = tightcut.verify(path)
    assert (again.algbw, again.trees, again.peers) == (result.algbw, result.trees, result.peers)


def test_a_listed_result_counts_the_routes_of_its_file(tmp_path):
    result = tightcut.solve(boxes().with_bandwidth(0, "net", "50%"), "alltoall")
    result.save(path := tmp_path / "listed.json")
    assert result.method == "symmetry"
    assert f"{len(json.loads(path.read_text())['transfers'])} routes" in str(result)


@pytest.mark.parametrize(("collective", "phases"), [("allgather", 1), ("allreduce", 2)])
def test_a_dead_uplink_does_not_multiply_the_trees(collective, phases):
    fabric = tightcut.load_topology("fat-tree:64,radix=16", oversubscription=2)
    result = tightcut.solve(with_faults(fabric, None, None, "leaf0,spine0"), collective)
    assert (result.status, result.algbw) == ("optimal", Fraction(50 * 64, 63 * phases))
    assert len(result.solution.schedule.trees) <= 4 * 64 * phases


def test_pods_with_different_numbers_of_spines_are_listed_without_their_group(monkeypatch):
    # A fabric so small would otherwise be left to peeling.
    monkeypatch.setattr("tightcut.solvers.collective.symmetry.solving._MANY_TREES", 1000)
    graph, widths = nx.Graph(), (7, 9, 11, 13, 16, 17, 19)  # Their lcm is 46,558,512.
    for pod, width in enumerate(widths):
        graph.add_nodes_from([2 * pod, 2 * pod + 1], kind="compute")
        graph.add_nodes_from(spines := [f"spine{pod}.{k}" for k in range(width)], kind="switch")
        for spine in spines:
            graph.add_edges_from([(2 * pod, spine), (2 * pod + 1, spine)], bandwidth=1)
    graph.add_node("core", kind="switch")
    graph.add_edges_from((("core", gpu) for gpu in range(14)), bandwidth=100)
    result = tightcut.solve(graph, shallow=False)
    assert (result.method, result.status) == ("symmetry", "optimal")
    assert result.algbw == Fraction(107 * 14, 13)  # What enters a rank of the narrowest pod.


@pytest.mark.parametrize(
    ("collective", "method"), [*((c, "auto") for c in DIVIDED), ("allgather", "column-generation")]
)
def test_links_that_are_all_but_dead_or_free_change_nothing(collective, method):
    graph = nx.cycle_graph(6)
    nx.set_edge_attributes(graph, "1e-3", "bandwidth")
    nx.set_node_attributes(graph, "compute", "kind")
    graph.add_node("net", kind="switch")
    graph.add_edges_from((("net", gpu) for gpu in range(6)), bandwidth=10**7)
    graph.add_edges_from(((gpu, (gpu + 2) % 6) for gpu in range(6)), bandwidth="1e-3")
    result = tightcut.solve(graph, collective, method=method, shallow=False)
    assert result.status == "optimal"
    assert result.busbw == pytest.approx(10**7)


def test_concurrent_groups_share_a_symmetry():
    groups = [tightcut.Group("allreduce", [box, box + 1], 4) for box in (0, 2, 4)]
    groups += [tightcut.Group("allgather", [rail, rail + 2, rail + 4]) for rail in (0, 1)]
    groups += [tightcut.Group("alltoall")]
    result = tightcut.solve(boxes(), groups=groups, compact=True)
    assert (result.method, result.status) == ("symmetry", "optimal")
    assert result.algbw == tightcut.solve(boxes(), groups=groups, method="cut-lp").algbw
    listed = result.solution.schedule.listed
    assert check_schedule(result.solution.problem, listed) == result.verdict.usage


def test_an_allreduce_around_faults_lists_a_sum_of_images_and_not_their_product(monkeypatch):
    monkeypatch.setattr(solving, "_FEW_RANKS", 0)
    topology = boxes(12, 4)
    for gpu in range(0, 20, 4):
        topology = topology.with_bandwidth(gpu, "net", "50%")
    result = tightcut.solve(topology, "allreduce")
    assert (result.method, result.status) == ("symmetry", "optimal")
    assert result.algbw == Fraction(48 * 4 - 5 * 2, 2 * 11)  # Each phase enters all boxes but one.
    assert result.trees < 2 * (7 * 4) * (5 * 3) // 2


@pytest.mark.parametrize("fabric", ["slowed", "thin spines", "torus", "uneven pods"])
def test_a_coupled_list_has_the_loads_of_its_compact_schedule(fabric):
    result = tightcut.solve(FABRICS[fabric](), "allreduce", compact=True)
    listed = coupled(result.solution.schedule, 10**4, Clock())
    assert check_schedule(result.solution.problem, listed) == result.verdict.usage
    assert coupled(result.solution.schedule, 0, Clock()) is None


def test_the_default_has_few_trees_and_peers_and_the_least_height():
    two, torus = tightcut.solve("dgx-a100:2"), tightcut.solve("torus:4x5")
    assert (two.algbw, two.height, two.trees) == (Fraction(1040, 3), 2, 32)
    assert tightcut.solve("dgx-a100:4", "allreduce").peers == 7 + 3
    assert (torus.status, torus.height, torus.height_bound) == ("optimal", 4, 4)


@pytest.mark.slow
def test_every_command_takes_a_compact_file(tmp_path):
    assert not command("solve", "torus:3x3", "--compact", "-o", "s.json", cwd=tmp_path).returncode
    assert (
        len({tree["root"] for tree in json.loads((tmp_path / "s.json").read_text())["trees"]}) == 1
    )
    for words in (
        "verify",
        "run",
        "simulate --size 1MB",
        "export --to msccl -o x.xml",
        "report -o p.html",
    ):
        name, *rest = words.split()
        done = command(name, "s.json", *rest, cwd=tmp_path)
        assert not done.returncode, done.stderr
    assert len({tree.root for tree in tightcut.verify(tmp_path / "s.json").schedule}) == 9


def test_too_large_a_list_is_refused_with_its_cause(monkeypatch):
    monkeypatch.setattr(methods, "MAX_ROUTE_ENTRIES", 20)
    monkeypatch.setattr(compact, "MAX_LISTED_ROUTES", 20)
    result = tightcut.solve(boxes(), max_height=1)
    assert (result.trees, result.height) == (6, 1)
    with pytest.raises(tightcut.InputError, match="every route of a compact schedule"):
        tightcut.run(result)
    with pytest.raises(tightcut.InputError, match="too little of one was found"):
        tightcut.solve(boxes(), shards=[1, 2, 3, 4, 5, 6])
    with pytest.raises(tightcut.InputError, match="gave none within"):
        tightcut.solve("torus:6", max_height=2)
    with pytest.raises(tightcut.InputError, match="can use a symmetry"):
        tightcut.solve(boxes(), method="polynomial")
    with pytest.raises(tightcut.InputError, match="compact"):
        tightcut.solve("mesh:2", method="polynomial", compact=True)


def _swap(file, a, b):
    names = [node["id"] for node in file["topology"]["nodes"]]
    shift = list(range(len(names)))
    shift[names.index(a)], shift[names.index(b)] = names.index(b), names.index(a)
    file["shifts"].append(shift)


def _part(file):
    return (file["trees"] or file["transfers"])[0]


def _second_root(file):
    file["trees"].append(file["trees"][0] | {"root": 5})


@pytest.mark.parametrize(
    ("collective", "forge", "cause"),
    [
        ("allgather", lambda f: f["shifts"][0].__setitem__(0, -1), "not a permutation"),
        ("allgather", lambda f: f["shifts"][0].pop(), "not a permutation"),
        ("allgather", lambda f: _swap(f, 0, "net"), "another kind"),
        ("allgather", lambda f: _swap(f, 0, 2), "no symmetry"),
        ("allgather", lambda f: f["topology"]["edges"][0].update(bandwidth=29), "no symmetry"),
        ("allgather", lambda f: _swap(f, 0, 1), "does not commute"),
        ("allgather", lambda f: f["shifts"].append(f["shifts"][0]), "overlap"),
        ("allgather", lambda f: f["shifts"].extend(f["shifts"] * 40), "over the limit"),
        ("allgather", lambda f: f["shifts"].pop(), "carry 0"),
        ("allgather", lambda f: f.update(shards=[2, 1, 1, 1, 1, 1]), "does not keep"),
        ("allgather", lambda f: f.update(trees_per_root=1), "number of trees"),
        ("allgather", _second_root, "second root"),
        ("allgather", lambda f: _part(f).update(root="net"), "not a rank"),
        ("allgather", lambda f: _part(f).update(phase="reduce"), "no place"),
        ("allgather", lambda f: _part(f)["routes"].pop(), "does not reach"),
        ("allreduce", lambda f: [tree.update(share="1/99") for tree in f["trees"]], "carry"),
        ("alltoall", lambda f: f["transfers"].pop(), "sends 0"),
        ("alltoall", lambda f: f["routes"][0].pop(), "does not join"),
        ("alltoall", lambda f: f.update(demands=[[1] * 6] * 6), "own demands"),
        ("alltoall", lambda f: f["certificate"]["prices"].pop(), "does not keep its prices"),
    ],
)
def test_a_forged_symmetry_is_refused(collective, forge, cause, tmp_path):
    path = tmp_path / "forged.json"
    topology = "torus:5" if "prices" in cause else boxes()
    tightcut.solve(topology, collective, compact=True).save(path)
    forge(file := json.loads(path.read_text()))
    path.write_text(json.dumps(file))
    with pytest.raises(tightcut.CheckError, match=cause):
        tightcut.verify(path)


@pytest.mark.parametrize("seed", range(20))
def test_mehlhorns_tree_costs_what_edmonds_does(seed):
    draw, graph = random.Random(seed), nx.connected_watts_strogatz_graph(12, 4, 0.5, seed=seed)
    prices = {frozenset(edge): draw.randrange(4) for edge in graph.edges}
    onward = [[(b, prices[frozenset((a, b))]) for b in graph[a]] for a in graph]
    members = draw.sample(range(12), draw.randint(2, 12))
    assert {_cheapest_undirected_tree(onward, members)} == {
        *_cheapest_tree_by_root(onward, members)
    }


@pytest.mark.slow
@pytest.mark.parametrize(("name", "height"), [("mi250", 5), ("torus:8x8x8", 12)])
def test_heights_that_are_proved_the_least(name, height):
    result = tightcut.solve(name, compact=True)
    assert (result.status, result.height, result.height_bound) == ("optimal", height, height)


@pytest.mark.slow
def test_beyond_the_size_of_a_list():
    result = tightcut.solve("dgx-a100:600")
    assert (result.status, result.algbw) == ("optimal", Fraction(200 * 600, 599))
    program = compact_program(result.solution.schedule, length := math.prod([4800, 7]), 1, 4321)
    received = program.instructions[program.instructions[:, 1] == 1, 4].sum()
    assert received == length - 7
