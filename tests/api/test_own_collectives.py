"""Schedules and certificates that users build, and those that results hand out."""

import re
from collections import Counter
from fractions import Fraction
from itertools import pairwise, permutations

import networkx as nx
import pytest

import tightcut
from tightcut import Certificate, CheckError, Group, Route, Tree

from fabrics import fabric, random_fabric, star
from harness import cases, saved, slow
from oracles import best_tree_packing, graph_of, link_loads

RING = fabric("abcd", [], [(a, b, 30) for a, b in pairwise("abcda")])
ONE_WAY = [Tree(path[0], [list(path)]) for path in ("abcd", "bcda", "cdab", "dabc")]
GPUS = ["g0", "g1", "g2", "g3"]


def through_the_switch(root):
    return nx.DiGraph([(root, "sw"), *(("sw", gpu) for gpu in GPUS if gpu != root)])


def test_a_ring_has_its_closed_form_and_saves_runs_and_exports(tmp_path):
    result = tightcut.check(RING, ONE_WAY)
    assert (result.status, result.algbw, result.bound) == ("feasible", 30 * 4 / 3, 60 * 4 / 3)
    assert (result.method, result.trees, result.height) == ("given", 4, 3)
    assert {link for link, load in result.link_loads.items() if load} == {*pairwise("abcda")}
    result.save(tmp_path / "ring.json")
    assert tightcut.verify(tmp_path / "ring.json").schedule == result.schedule
    assert tightcut.run(result).correct
    assert tightcut.export(result, "msccl", tmp_path / "ring.xml", keep_schedule=True).algbw == 40
    assert tightcut.check(RING, ONE_WAY, prove=False).bound is None


def test_what_is_left_out_is_filled_in():
    unordered = Tree("a", [("c", "d"), ("b", "c"), ("a", "b")])
    both = tightcut.check(RING, unordered, "allreduce", prove=False)
    assert [(tree.phase, tree.share) for tree in both.schedule] == [("reduce", 1), ("broadcast", 1)]
    assert both.algbw == 30
    trees = [unordered._replace(share=0.25), nx.path_graph("adcb", nx.DiGraph)]
    assert tightcut.check(RING, trees, "broadcast", prove=False).algbw == 40


@pytest.mark.parametrize(("smart", "algbw"), [(False, Fraction(40, 3)), (True, 40)])
def test_a_graph_branches_in_a_switch_only_if_that_can_copy(smart, algbw):
    result = tightcut.check(star(10, 100, smart=smart), map(through_the_switch, GPUS), prove=False)
    assert result.algbw == algbw


def test_an_edge_between_ranks_finds_its_switch():
    chain = nx.path_graph(GPUS, nx.DiGraph)
    result = tightcut.check(star(10, 100), chain, "reduce", prove=False)
    assert result.schedule[0].routes == tuple((a, "sw", b) for a, b in pairwise(GPUS))


def test_routes_with_amounts():
    demands = [[0, 0, 4, 0], [0] * 4, [0] * 4, [0] * 4]
    routes = [Route(list("abc"), "3/4"), Route(list("adc"))]
    result = tightcut.check(RING, routes, demands=demands)
    assert (result.algbw, result.bound, result.link_loads["d", "c"]) == (40, 60, 10)


@pytest.mark.parametrize(
    ("topology", "options"),
    [
        (RING, {}),
        (RING, {"collective": "alltoall"}),
        (star(10, 30, smart=True), {"collective": "allreduce"}),
        (RING, {"groups": [Group("allgather", [0, 2]), Group("alltoall", [1, 3], size=2)]}),
        (RING, {"max_height": 1}),
        slow(RING, {"collective": "allreduce", "trees_per_root": 1}),
        slow(RING, {"collective": "allreduce", "max_height": 2}),
        slow(star(10, 30), {"max_peers": 2}),
        slow(random_fabric(1), {"collective": "reduce-scatter"}),
        *(slow(random_fabric(s, smart=True), {"collective": "allreduce"}) for s in range(6)),
    ],
)
def test_a_result_goes_back_in_unchanged(topology, options, tmp_path):
    result = tightcut.solve(topology, **options)
    own = {"certificate": result.certificate, "prove": False}
    again = tightcut.check(topology, result.schedule, **own, **options)
    for name in ("status", "algbw", "bound", "height", "height_bound", "schedule", "certificate"):
        assert getattr(again, name) == getattr(result, name)
    if result.schedule is None:
        return
    loads = link_loads(saved(result, tmp_path))
    if "groups" not in options:
        assert +Counter(result.link_loads) == {k: x * result.algbw for k, x in loads.items()}
    parts = [p.to_networkx() if isinstance(p, Tree) else p for p in result.schedule]
    assert all(nx.is_arborescence(p) for p in parts if not isinstance(p, Route))
    proved = tightcut.check(topology, parts, **options)
    assert (proved.link_loads, proved.status) == (result.link_loads, result.status)


@pytest.mark.parametrize("seed", cases(range(8), quick=1))
@pytest.mark.parametrize("collective", ["allgather", "allreduce"])
def test_prices_prove_the_optimum_of_an_independent_program(seed, collective):
    data = random_fabric(seed, most_gpus=3)
    prices, rates = tightcut.bound(data, collective).prices, graph_of(data).edges
    worth = sum(price * rates[link]["rate"] for link, price in prices.items())
    assert worth == pytest.approx(best_tree_packing(data, collective))
    own = Certificate(prices=prices)
    assert tightcut.check(data, None, collective, certificate=own, prove=False).bound == worth


def test_prices_get_their_moats_where_switches_branch():
    data, own = star(10, 100, smart=True), Certificate(prices={("g0", "sw"): 1})
    result = tightcut.check(data, map(through_the_switch, GPUS), certificate=own, prove=False)
    assert (result.status, result.bound) == ("optimal", 40)


@pytest.mark.parametrize("seed", cases(range(12), quick=2))
def test_the_prices_of_a_cut_prove_as_much_as_it_does(seed):
    data = random_fabric(seed, smart=True)
    result = tightcut.bound(data)
    own = Certificate(prices=result.prices)
    assert tightcut.check(data, None, certificate=own, prove=False).bound == result.bound


def test_a_weak_certificate_is_kept_or_bettered():
    weak = Certificate(cut={"a"})
    assert tightcut.check(RING, ONE_WAY, certificate=weak, prove=False).bound == 240
    assert tightcut.check(RING, ONE_WAY, certificate=weak).bound == 80
    assert tightcut.check(RING, None, certificate=weak).bound == 80


def test_rounding_has_no_prices():
    assert tightcut.bound(RING, trees_per_root=1).prices is None


@pytest.mark.parametrize(
    ("first", "fault"),
    [
        (Tree("a", [list("abx")]), "schedule[0]: there is no node 'x'"),
        (Tree("a", [list("acbd")]), "no link from 'a' to 'c'"),
        (Tree("a", [list("abc")]), "the tree of 'a' does not reach 'd'"),
        (Tree("a", [list("abcd"), list("ad")]), "reaches 'd' twice"),
        (Tree("a", [["a"]]), "fewer than two nodes"),
        (Tree("a", "abcd"), "the routes must be a list"),
        (Tree("a", [list("abcd")], "1/5"), "trees of 'a' carry 1/5 of the message, not 1/4"),
        (Tree("a", [list("abcd")], -1), "the share must be above zero"),
        (Tree("a", [list("abcd")], phase="reduce"), "a reduce tree has no place in allgather"),
        (Tree("b", [list("badc")], "1/4"), "schedule[1]: nothing of 'b' is left"),
        (Route(list("ab")), "allgather is made of trees"),
        (nx.path_graph("abcd"), "undirected"),
        (nx.cycle_graph("abcd", nx.DiGraph), "lies on a cycle"),
        (nx.DiGraph(["ab", "cb"]), "2 edges lead to 'b'"),
        (nx.DiGraph(["ab", "cd"]), "does not reach 'c'"),
        (nx.DiGraph(["ab", "ac", "ad"]), "no link and no switches lead from 'a' to 'c'"),
        (nx.DiGraph([("a", "b", {"route": ("a", "d")})]), "has other ends"),
        (nx.DiGraph(), "empty"),
        (7, "expected a Tree"),
    ],
)
def test_a_wrong_tree_is_named(first, fault):
    with pytest.raises(CheckError, match=re.escape(fault)):
        tightcut.check(RING, [first, *ONE_WAY[1:]])


def test_other_faults_are_named():
    twins = fabric("ab", "st", [(gpu, switch, 1) for gpu in "ab" for switch in "st"])
    routes = [Route([a, "sw", b]) for a, b in permutations(GPUS, 2)]
    forked = Tree("g0", [("g0", "sw", "g1"), ("sw", "g2"), ("sw", "g3")])
    for data, schedule, options, fault in [
        (twins, nx.DiGraph(["ab"]), {}, "from 'a' to 'b' may lead through '[st]' or '[st]'"),
        (star(1, 1), forked, {}, "starts at 'sw', which cannot copy"),
        (star(1, 1), Tree("g0", [("g0", "sw")]), {}, "ends at 'sw', which is not a rank"),
        (star(1, 1), Tree("sw", []), {}, "the root 'sw' is not a rank"),
        (star(1, 1), routes[1:], {"collective": "alltoall"}, "'g0' sends 0 of its message to 'g1'"),
        (star(1, 1), Route(["g0", "sw"]), {"collective": "alltoall"}, "'sw' is not a rank"),
        (RING, ONE_WAY, {"collective": "alltoall"}, "made of routes"),
        (RING, ONE_WAY, {"max_height": 2}, "height 3 is over the limit of 2"),
        (RING, None, {}, "neither"),
    ]:
        with pytest.raises(CheckError, match=fault):
            tightcut.check(data, schedule, **options)


@pytest.mark.parametrize(
    ("certificate", "fault"),
    [
        (Certificate(cut=["abcd"]), "no node 'abcd'"),
        (Certificate(cut=set("abcd")), "no data has to cross"),
        (Certificate(prices={("a", "c"): 1}), "no link from 'a' to 'c'"),
        (Certificate(prices={("a",): 1}), "a pair of nodes"),
        (Certificate(prices={("a", "b"): -1}), "negative"),
        (Certificate(prices=[1]), "must be a dictionary"),
        (Certificate(counting=3), "the certificate"),
        ({"cut": ["a"]}, "expected a tightcut.Certificate"),
    ],
)
def test_a_wrong_certificate_is_refused_and_not_passed_over(certificate, fault):
    with pytest.raises(CheckError, match=fault):
        tightcut.check(RING, ONE_WAY, certificate=certificate)
