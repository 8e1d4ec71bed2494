"""A solution file that has been changed is refused, or is judged for what it now is."""

import copy
import random
from fractions import Fraction

import pytest

import tightcut

import oracles
from fabrics import fabric, random_fabric, star
from harness import cases, saved, written

CLAIMS = ("status", "algbw", "bound", "height", "height_bound")
# With one tree per root its cut allows more than whole trees can carry, so a proof tree is needed.
COUNTED = fabric("abc", [], [("a", "b", 3), ("b", "c", 3), ("a", "c", 2)])


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    slow = tightcut.load_topology("dgx-a100:2").with_bandwidth("gpu0", "nvswitch0", 150)
    results = {
        "allgather": tightcut.solve("dgx-a100:2"),
        "allreduce": tightcut.solve(slow, "allreduce"),
        "alltoall": tightcut.solve("dgx1", "alltoall"),
        "counted": tightcut.solve(COUNTED, "allreduce", trees_per_root=1),
        "copying": tightcut.solve(star(10, 100, smart=True)),
    }
    smart = fabric(
        "abc", "s", [("a", "b", 4), ("b", "c", 4), ("a", "c", 4), ("a", "s", 1)], smart="s"
    )
    results["moats"] = tightcut.solve(smart, "allreduce")
    assert {result.status for result in results.values()} == {"optimal"}
    folder = tmp_path_factory.mktemp("originals")
    return {name: saved(result, folder) for name, result in results.items()}


def put(*path_and_value):
    *path, key, value = path_and_value

    def change(document):
        for step in path:
            document = document[step]
        document[key] = value(document[key]) if callable(value) else value

    return change


def doubled(number):
    return str(2 * Fraction(number))


def without_claims(document):
    return {key: value for key, value in document.items() if key not in CLAIMS}


def all_shares_halved(document):
    for tree in document["trees"]:
        tree["share"] = str(Fraction(tree["share"]) / 2)


def negative_tree_added(document):
    first = document["trees"][0]
    document["trees"] += [first | {"share": "1"}, first | {"share": "-1"}]


def share_moved_between_roots(document):
    first, last = document["trees"][0], document["trees"][-1]
    moved = Fraction(first["share"]) / 2
    first["share"], last["share"] = str(moved), str(Fraction(last["share"]) + moved)


BROKEN_SCHEDULES = {
    "tree dropped": ("allgather", put("trees", lambda trees: trees[1:]), "carry"),
    "tree repeated": ("allgather", put("trees", lambda trees: [*trees, trees[0]]), "carry"),
    "no trees": ("allgather", put("trees", []), "carry"),
    "shares halved": ("allgather", all_shares_halved, "carry"),
    "share moved": ("allgather", share_moved_between_roots, "carry"),
    "negative share": ("allgather", negative_tree_added, "not above zero"),
    "leaf dropped": ("allgather", put("trees", 0, "routes", lambda r: r[:-1]), "does not reach"),
    "route twice": ("allgather", put("trees", 0, "routes", lambda r: [*r[:-1], r[0]]), "new to"),
    "children first": (
        "allgather",
        put("trees", lambda trees: [tree | {"routes": tree["routes"][::-1]} for tree in trees]),
        "cannot branch",
    ),
    "route index too large": ("allgather", put("trees", 0, "routes", 0, 10**6), "no route"),
    "route index negative": ("allgather", put("trees", 0, "routes", 0, -1), "no route"),
    "switch skipped": ("allgather", put("routes", 0, lambda r: [r[0], r[-1]]), "no link"),
    "empty route": ("allgather", put("routes", 0, []), "fewer than two"),
    "unknown node": ("allgather", put("routes", 0, 1, "ghost"), "not a node"),
    "through a rank": (
        "allgather",
        put("routes", 0, lambda r: [r[0], "network", "gpu15", "network", *r]),
        "passes through a rank",
    ),
    "switch as root": ("allgather", put("trees", 0, "root", "network"), "not a rank"),
    "wrong phase": ("allgather", put("trees", 0, "phase", "reduce"), "no place"),
    "wrong group": ("allgather", put("trees", 0, "group", 1), "no group"),
    "other collective": ("allgather", put("collective", "allreduce"), "carry"),
    "other shards": ("allgather", put("shards", [2] + [1] * 15), "carry"),
    "link removed": ("allgather", put("topology", "edges", lambda e: e[1:]), "no link"),
    "fewer trees per root": ("allgather", put("trees_per_root", 1), "multiple of"),
    "half summed": ("allreduce", all_shares_halved, "carry"),
    "spread before summed": ("allreduce", share_moved_between_roots, "carry"),
    "transfer dropped": ("alltoall", put("transfers", lambda t: t[1:]), "sends"),
    "transfer doubled": ("alltoall", put("transfers", 0, "share", doubled), "sends"),
    "switch cannot copy": (
        "copying",
        put("topology", "nodes", -1, "multicast", False),
        "cannot branch",
    ),
}

FALSE_CLAIMS = {
    "algbw": ("allgather", put("algbw", doubled), "claims algbw"),
    "bound": ("allgather", put("bound", "300"), "claims bound"),
    "height": ("allgather", put("height", 1), "claims height"),
    "link slowed": ("allgather", put("topology", "edges", 0, "bandwidth", 1), "claims"),
    "certificate removed": ("allgather", put("certificate", {}), "claims bound"),
    "other cut": ("allgather", put("certificate", "cut", ["gpu0"]), "claims bound"),
    "empty cut": ("allgather", put("certificate", "cut", []), "bounds nothing"),
    "cut of a switch": ("allgather", put("certificate", "cut", ["network"]), "bounds nothing"),
    "price changed": ("allreduce", put("certificate", "prices", 0, 2, doubled), "claims bound"),
    "price negative": ("allreduce", put("certificate", "prices", 0, 2, "-1"), "negative"),
    "prices zero": ("allreduce", put("certificate", "prices", []), "bound nothing"),
    "price twice": ("allreduce", put("certificate", "prices", lambda p: p + p), "repeated"),
    "toll raised": ("moats", put("certificate", "moats", 0, "toll", "1000"), "exceed"),
    "toll negative": ("moats", put("certificate", "moats", 0, "toll", "-1"), "negative"),
    "moat of a switch": ("moats", put("certificate", "moats", 0, "nodes", ["s"]), "no rank"),
    "moats removed": ("moats", put("certificate", "moats", []), "bound nothing"),
    "ceiling lowered": ("counted", put("certificate", "counting", "ceiling", "1/9"), "proof|leaf"),
    "proof cut short": (
        "counted",
        put("certificate", "counting", "tree", lambda t: t[:-1]),
        "open",
    ),
    "proof goes on": (
        "counted",
        put("certificate", "counting", "tree", lambda t: t + t),
        "goes on",
    ),
    "leaf emptied": (
        "counted",
        put("certificate", "counting", "tree", -1, "multipliers", {}),
        "leaf",
    ),
    "leaf not empty": (
        "counted",
        put("certificate", "counting", "tree", -1, "empty", False),
        "rule",
    ),
}


@pytest.mark.parametrize("name", BROKEN_SCHEDULES)
def test_a_broken_schedule_is_refused_even_without_claims(name, originals, tmp_path):
    original, change, cause = BROKEN_SCHEDULES[name]
    document = copy.deepcopy(without_claims(originals[original]))
    change(document)
    with pytest.raises(tightcut.CheckError, match=cause):
        tightcut.verify(written(tmp_path, document | {"certificate": {}}))


@pytest.mark.parametrize("name", FALSE_CLAIMS)
def test_a_false_claim_or_forged_proof_is_refused(name, originals, tmp_path):
    original, change, cause = FALSE_CLAIMS[name]
    document = copy.deepcopy(originals[original])
    change(document)
    with pytest.raises(tightcut.CheckError, match=cause):
        tightcut.verify(written(tmp_path, document))


def test_a_slower_schedule_cannot_call_itself_optimal(tmp_path):
    document = saved(tightcut.solve(star(10, 100), method="polynomial"), tmp_path)
    with pytest.raises(tightcut.CheckError, match="claims status"):
        tightcut.verify(written(tmp_path, document | {"status": "optimal"}))


def test_the_algbw_is_that_of_the_routes(originals, tmp_path):
    for document in originals.values():
        graph, loads = oracles.graph_of(document["topology"]), oracles.link_loads(document)
        algbw = min(graph.edges[step]["rate"] / load for step, load in loads.items())
        result = tightcut.verify(written(tmp_path, without_claims(document)))
        assert (result.status, result.algbw) == ("optimal", algbw)


@pytest.mark.parametrize("seed", cases(range(20), quick=3))
@pytest.mark.parametrize("collective", ["allgather", "reduce", "allreduce", "alltoall"])
def test_no_cut_or_prices_prove_less_than_the_optimum(seed, collective, tmp_path):
    """The checker raises an error if a bound is below the schedule beside it."""
    data, rng = random_fabric(seed, balanced=False), random.Random(seed)
    best = tightcut.solve(data, collective)
    document, graph = without_claims(saved(best, tmp_path)), oracles.graph_of(data)
    for _ in range(10):
        prices = [[a, b, rng.choice([1, 1, 2, 50])] for a, b in graph.edges]
        cut = ["g1", *(node for node in graph if node != "g0" and rng.random() < 0.5)]
        cut = [node for node in graph if node not in cut] if collective == "allgather" else cut
        forged = document | {"certificate": {"prices": prices, "cut": cut}}
        assert tightcut.verify(written(tmp_path, forged)).bound >= best.algbw


def test_damage_anywhere_is_refused_or_harmless(originals, tmp_path):
    rng = random.Random(0)
    junk = [None, True, -1, 0, 1.5, 10**30, "", "1/0", "gpu1", [], [[]], {}, {"a": 1}]
    refused = 0
    for _ in range(400):
        original = rng.choice([*originals.values()])
        document = holder = copy.deepcopy(original)
        while True:
            key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
            if not (isinstance(holder[key], dict | list) and holder[key] and rng.random() < 0.9):
                break
            holder = holder[key]
        holder[key] = rng.choice(junk)
        try:
            result = tightcut.verify(written(tmp_path, document))
        except tightcut.TightcutError:
            refused += 1
        else:
            assert result.algbw == Fraction(original["algbw"])
    assert refused > 200
