"""Shallow trees, and limits on height and peers, against brute force and known heights."""

import itertools
import json
import random
from fractions import Fraction

import networkx as nx
import pytest

import tightcut
from tightcut.instances.collective.changes import with_slow_links

import oracles
from fabrics import fabric, random_fabric, star
from harness import cases, command, saved, slow


def hops_of(document):
    """For each tree in a solution file, its graph of hops, read without the product."""
    routes = document["routes"]
    return [
        nx.DiGraph((routes[i][0], routes[i][-1]) for i in tree["routes"])
        for tree in document["trees"]
    ]


@pytest.mark.parametrize(
    ("preset", "algbw", "height"),
    [
        ("dgx1", "1200/7", 2),
        ("dgx-a100:2", "1040/3", 2),
        ("dgx-a100:4", "800/3", 2),
        ("dgx-h100:2", "1600/3", 2),
        ("mi250:1", "2400/7", 5),
        slow("mi250:4", "1024/3", 6),
        ("torus:4x4", "640/3", 4),
        ("fred-mesh", "30000/19", 7),
    ],
)
@pytest.mark.parametrize("collective", ["allgather", slow("reduce-scatter")])
def test_least_heights(preset, algbw, height, collective, tmp_path):
    result = tightcut.solve(preset, collective, shallow=True)
    assert (result.status, result.algbw) == ("optimal", Fraction(algbw))
    assert result.height == result.height_bound == height
    trees = hops_of(saved(result, tmp_path))
    assert max(map(nx.dag_longest_path_length, trees)) == height
    assert tightcut.verify(tmp_path / "saved.json").height_bound == height


@pytest.mark.parametrize("preset", ["dgx1", "dgx-a100:2", slow("dgx-h100:4")])
@pytest.mark.parametrize("collective", ["allgather", "allreduce"])
@pytest.mark.usefixtures("without_symmetry")
def test_the_default_is_shallow_where_that_is_cheap(preset, collective):
    result, plain = (tightcut.solve(preset, collective, shallow=s) for s in (None, False))
    assert (result.status, result.algbw, result.height) == ("optimal", plain.algbw, 2)
    assert plain.height > 2
    assert tightcut.run(result).correct


def test_mirrored_trees_that_load_a_cable_unequally_are_lowered_whole():
    slowed = with_slow_links(tightcut.load_topology("dgx1"), 3, seed=0)
    plain, usual = (tightcut.solve(slowed, "allreduce", shallow=own) for own in (False, None))
    assert (plain.height, usual.height, usual.algbw) == (5, 3, plain.algbw)


@pytest.mark.slow
def test_a_thorough_search_goes_below_what_the_symmetry_gives():
    usual, lowest = (tightcut.solve("mi250:16", shallow=own) for own in (None, True))
    assert (usual.method, lowest.algbw) == ("symmetry", usual.algbw)
    assert lowest.height == lowest.height_bound == 6 < usual.height


@pytest.mark.usefixtures("without_symmetry")
def test_an_allreduce_with_unequal_roots_gets_shallower(clock):
    clock.tick = 1
    slow = tightcut.load_topology("dgx-a100:2").with_bandwidth("gpu0", "nvswitch0", 150)
    result = tightcut.solve(slow, "allreduce", shallow=True, time_limit=300)
    assert (result.status, result.algbw) == ("optimal", Fraction(1325, 8))
    assert result.height < tightcut.solve(slow, "allreduce", shallow=False).height


@pytest.mark.parametrize("seed", cases(range(1, 17), quick=3))
@pytest.mark.parametrize("collective", ["allgather", "allreduce"])
def test_limited_height_against_every_tree(seed, collective, clock):
    clock.tick = 2**-8  # What a round of rerouting takes, which must leave time for the LP.
    data = random_fabric(seed, balanced=seed % 3 > 0, duplex=seed % 4 == 0, most_gpus=4)
    best = [oracles.best_tree_packing(data, collective, height) for height in (1, 2, 3)]
    for height, expected in enumerate(best[:2], 1):
        result = tightcut.solve(data, collective, max_height=height)
        if expected < 1e-9:
            assert (result.status, result.bound) == ("infeasible", 0)
            continue
        assert result.height <= height
        assert float(result.algbw) == pytest.approx(expected)
        assert float(result.bound) >= expected * (1 - 1e-9)
    shallow = tightcut.solve(data, collective, shallow=True)
    least = next(height for height, rate in enumerate(best, 1) if rate > best[-1] * (1 - 1e-9))
    assert shallow.status == "optimal"
    assert shallow.height_bound <= shallow.height == least


@pytest.mark.parametrize("seed", cases(range(12), quick=4))
def test_all_to_all_within_a_height_against_every_path(seed):
    data, rng = random_fabric(seed, duplex=seed % 2 == 0), random.Random(seed)
    ranks = range(len(oracles.compute_nodes(data)))
    demands = [[rng.randint(i != j and i == 0, 3) for j in ranks] for i in ranks]
    for height in (1, 2):
        expected = oracles.best_all_to_all(data, demands, height)
        result = tightcut.solve(data, demands=demands, max_height=height)
        assert result.status == ("optimal" if expected > 1e-9 else "infeasible")
        assert float(result.bound) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("seed", cases(range(12), quick=4))
@pytest.mark.parametrize("collective", ["broadcast", "reduce-scatter", "allreduce"])
def test_limits_with_switches_that_copy(seed, collective, clock):
    clock.tick = 1
    data = random_fabric(seed, smart=True, duplex=True, most_gpus=4)
    result = tightcut.solve(data, collective, max_height=2, time_limit=2000)
    if result.status != "infeasible":
        assert result.height <= 2
        assert tightcut.run(result).correct


def test_a_star_of_height_one_is_limited_by_its_root():
    result = tightcut.solve(star(30, 30), "broadcast", max_height=1)
    assert (result.status, result.algbw) == ("optimal", 10)
    assert result.covers == "tree schedules of height at most 1"
    assert tightcut.bound(star(30, 30), "broadcast", max_height=1).bound == 10
    assert tightcut.solve(star(30, 30, smart=True), "broadcast", max_height=1).algbw == 30


def test_whole_trees_within_a_height():
    result = tightcut.solve("dgx-a100:2", trees_per_root=1, max_height=2)
    assert (result.status, result.algbw, result.trees) == ("optimal", Fraction(2400, 7), 16)


@pytest.mark.parametrize(
    ("preset", "peers", "algbw"),
    [
        ("dgx1", 2, "800/7"),
        ("dgx1", 3, "1000/7"),
        slow("torus:4x4", 3, "160"),
        slow("dgx-a100:4", 4, "800/3"),
    ],
)
def test_few_peers(preset, peers, algbw, tmp_path):
    result = tightcut.solve(preset, max_peers=peers, shallow=False)
    assert (result.status, result.algbw) == ("optimal", Fraction(algbw))
    talking = nx.compose_all(hops_of(saved(result, tmp_path))).to_undirected()
    assert max(degree for _, degree in talking.degree) == result.peers <= peers
    assert tightcut.run(result).correct


@pytest.mark.parametrize("seed", cases(range(8), quick=2))
def test_the_bound_on_peers_against_every_choice_of_them(seed):
    rng = random.Random(seed)
    edges = [(a, b, rng.randint(1, 9)) for a, b in itertools.combinations("abcde", 2)]
    best = max(
        oracles.least_cut_ratio(fabric("abcde", [], kept), [Fraction(1, 5)] * 5)
        for count in (4, 5)
        for kept in itertools.combinations(edges, count)
        if max(d for _, d in nx.Graph(edge[:2] for edge in kept).degree) <= 2
    )
    result = tightcut.solve(fabric("abcde", [], edges), max_peers=2)
    assert 0 < result.algbw <= best <= result.bound


@pytest.mark.parametrize(
    ("words", "covers"),
    [
        (["torus:4x4", "--max-height", 3], "height at most 3"),
        (["mesh:5", "--collective", "allreduce", "--max-height", 1], "height at most 1"),
        (["dgx1", "--collective", "alltoall", "--max-height", 1], "height at most 1"),
        (
            ["mesh:5", "--collective", "allreduce", "--max-height", 2, "--trees-per-root", 1],
            "1 tree per root and height at most 2",
        ),
        (["dgx1", "--max-peers", 1], "at most 1 peer"),
        (["dgx-a100:4", "--max-peers", 3, "--max-height", 3], "at most 3 peers"),
    ],
)
def test_an_impossible_limit_is_proved_so(words, covers, tmp_path):
    done = command("solve", *words, "--json", "-o", tmp_path / "proof.json")
    answer = json.loads(done.stdout)
    assert (done.returncode, answer["status"], answer["algbw"]) == (0, "infeasible", None)
    assert covers in answer["covers"]
    assert tightcut.verify(tmp_path / "proof.json").status == "infeasible"
    with pytest.raises(tightcut.InputError, match="infeasible, and has no schedule"):
        tightcut.run(tmp_path / "proof.json")


def test_an_allreduce_needs_only_the_radius():
    assert tightcut.solve("mesh:5", "allreduce", max_height=2).algbw == 50


@pytest.mark.slow
def test_peers_that_cannot_be_found_get_a_reason():
    result = tightcut.solve(fabric("habc", [], [("h", leaf, 1) for leaf in "abc"]), max_peers=2)
    assert (result.status, result.stop) == ("unknown", "gave-up")
    assert "raise max_peers=" in result.summary()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"max_height": 0}, "max_height= must be from 1"),
        ({"max_peers": -2}, "max_peers= must be from 1"),
        ({"max_height": 2, "method": "flow-lp"}, "use auto or column-generation"),
        ({"max_height": 2, "groups": [tightcut.Group("allgather", [0, 1])]}, "not to groups="),
    ],
)
def test_bad_limits(options, cause):
    with pytest.raises(tightcut.InputError, match=cause):
        tightcut.solve("dgx1", **options)


@pytest.mark.parametrize("options", [{"shallow": True}, {"size": "1KB"}])
@pytest.mark.slow
def test_peers_on_one_way_links_with_a_switch_that_copies(options, tmp_path):
    """Two peers may be joined one way only, and branching in a switch can make new peers."""
    data = random_fabric(317, smart=True, most_gpus=7, rate=lambda rng: rng.choice([10, 20]))
    result = tightcut.solve(data, "allreduce", max_peers=2, **options)
    assert result.peers == 2
    result.save(tmp_path / "solution.json")
    assert tightcut.verify(tmp_path / "solution.json").algbw == result.algbw


@pytest.mark.parametrize("trees_per_root", [None, 2])
def test_switches_that_add_make_no_further_peers(trees_per_root):
    data = star(4, 4, gpus=6, smart=True)
    result = tightcut.solve(data, "reduce-scatter", max_peers=2, trees_per_root=trees_per_root)
    assert result.peers == 2


@pytest.mark.slow
def test_odd_rates_do_not_cut_trees_into_millions():
    data = random_fabric(
        192, False, True, most_gpus=7, rate=lambda rng: Fraction(rng.randint(1, 10**7), 10**5)
    )
    steps = []
    tightcut.solve(data, "allreduce", max_height=2, progress=lambda stage, _: steps.append(stage))
    assert 0 < steps.count("fitting trees of height 2") < 1000
