"""Proofs about height and peers that have been changed are refused, or prove no more than is so."""

import copy
import random
from fractions import Fraction

import pytest

import tightcut

import oracles
from fabrics import random_fabric, star
from harness import cases, saved, written


@pytest.fixture(scope="module")
def limited(tmp_path_factory):
    result = tightcut.solve(star(30, 30), "broadcast", max_height=1)
    return saved(result, tmp_path_factory.mktemp("limited"))


def double_the_tolls(document):
    for moat in document["certificate"]["heights"][0]["moats"]:
        moat["toll"] = str(2 * Fraction(moat["toll"]))


def shorten_the_deadlines(document):
    for moat in document["certificate"]["heights"][0]["moats"]:
        moat["deadlines"] = [[name, 0] for name, _ in moat["deadlines"]]


def stretch_the_proof(document):
    document["max_height"] = document["certificate"]["heights"][0]["height"] = 2
    for moat in document["certificate"]["heights"][0]["moats"]:
        moat["deadlines"] = [[name, hops + 1] for name, hops in moat["deadlines"]]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (double_the_tolls, "exceed the price of a hop"),
        (shorten_the_deadlines, "no rank that must end up inside"),
        (stretch_the_proof, "exceed the price of a hop"),
        (lambda d: d.update(max_height=2), "claims bound 10"),
        (lambda d: d.update(height_bound=2), "claims height_bound 2"),
        (lambda d: d.update(max_peers=2), "3 peers, over the limit"),
        (lambda d: d["certificate"]["heights"][0].update(prices=[]), "exceed the price"),
        (lambda d: d.update(status="infeasible", routes=[], trees=[]), "claims"),
    ],
)
def test_forgeries(limited, change, cause, tmp_path):
    change(document := copy.deepcopy(limited))
    with pytest.raises(tightcut.CheckError, match=cause):
        tightcut.verify(written(tmp_path, document))


def test_a_schedule_over_its_height_is_refused(tmp_path):
    document = saved(tightcut.solve("dgx1"), tmp_path) | {"max_height": 1}
    with pytest.raises(tightcut.CheckError, match="height 2 is over the limit of 1"):
        tightcut.verify(written(tmp_path, document))


@pytest.mark.parametrize("seed", cases(range(10), quick=3))
def test_random_moats_never_prove_too_much(seed, tmp_path):
    data, rng = random_fabric(seed, duplex=True, most_gpus=4), random.Random(seed)
    gpus, truth = oracles.compute_nodes(data), oracles.best_tree_packing(data, "allgather", 2)
    result = tightcut.solve(data, max_height=2)
    if result.status == "infeasible":
        return
    original = saved(result, tmp_path)
    document = {k: v for k, v in original.items() if k not in ("status", "bound", "height_bound")}
    links = [(edge["source"], edge["target"]) for edge in data["edges"]]
    links, accepted = sorted({*links, *(link[::-1] for link in links)}), 0
    for _ in range(60):
        moats = [
            {
                "deadlines": [[g, rng.randint(0, 2)] for g in rng.sample(gpus, rng.randint(0, 2))]
                + [[rng.choice(gpus), 2]],
                "toll": rng.randint(1, 2),
                "phase": "broadcast",
                **({"root": rng.choice(gpus)} if rng.random() < 0.5 else {}),
            }
            for _ in range(rng.randint(1, 5))
        ]
        prices = [[a, b, rng.randint(1, 4)] for a, b in links]
        document["certificate"] = {"heights": [{"height": 2, "prices": prices, "moats": moats}]}
        try:
            bound = tightcut.verify(written(tmp_path, document)).bound
        except tightcut.CheckError as error:
            refusal = str(error)
        else:
            accepted, refusal = accepted + 1, ""
            assert bound >= truth * (1 - 1e-9)
        assert "exceeds the bound" not in refusal
    assert accepted


def test_a_proof_tree_holds_however_the_links_were_listed(tmp_path):
    """Its rows go by the order of the links, which saving must keep."""
    data = random_fabric(126, duplex=True, most_gpus=7)
    result = tightcut.solve(data, "allreduce", trees_per_root=2)
    assert "proof tree" in result.summary()
    result.save(tmp_path / "solution.json")
    verified = tightcut.verify(tmp_path / "solution.json")
    assert (verified.status, verified.algbw) == ("optimal", 57)
