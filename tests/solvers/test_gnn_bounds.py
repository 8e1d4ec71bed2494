"""Spectral proofs and sparse flows, against closed forms, enumeration and tampering."""

import random
from itertools import product

import networkx as nx
import numpy as np
import pytest

import tightcut
from tightcut import CheckError, InputError, gnn
from tightcut.certificates.gnn.flow import flow_bound
from tightcut.certificates.gnn.spectral import spectral_bound
from tightcut.schedules.gnn import packing
from tightcut.solvers.gnn.bounds import flows, proving, spectral

from harness import cases

EXACT = {"weights": "unit", "imbalance": 0, "method": "metis"}


@pytest.fixture(autouse=True)
def _few_passes(monkeypatch):
    monkeypatch.setattr(spectral, "_LEAST_PASSES", 1)
    monkeypatch.setattr(spectral, "_MOST_PASSES", 25)


@pytest.mark.parametrize(
    ("graph", "parts", "cut"), [(nx.complete_graph(9), 3, 27), (nx.hypercube_graph(4), 2, 8)]
)
def test_eigenvalues_reach_closed_forms(graph, parts, cut, tmp_path):
    gnn.partition(graph, parts, bound="spectral", **EXACT).save(tmp_path / "p.json")
    assert tightcut.verify(tmp_path / "p.json").bounds == {"spectral": cut}


def test_the_diagonal_beats_the_second_eigenvalue():
    graph = nx.karate_club_graph()
    plain = np.linalg.eigvalsh(nx.laplacian_matrix(graph, weight=None).toarray())[1] * 34 / 4
    assert plain < 4 < gnn.partition(graph, 2, bound="spectral", **EXACT).bound <= 10


@pytest.mark.parametrize("seed", cases(range(12), quick=2))
def test_no_altered_factor_proves_more_than_the_least_cut(seed):
    rng, graph = random.Random(seed), nx.gnm_random_graph(8, 20, seed=seed)
    for fields in (*graph.nodes.values(), *graph.edges.values()):
        fields["weight"] = rng.randint(3, 9)
    result = gnn.partition(
        graph, 2, weights="given", imbalance=0.1, bound="spectral", method="metis"
    )
    problem, proof = result.solution.problem, result.certificate.spectral
    least = min(
        sum(w for u, v, w in graph.edges(data="weight") if sides[u] != sides[v])
        for sides in product((0, 1), repeat=8)
        if 0
        <= problem.limit - np.dot(sides, problem.vertex_weights)
        <= 2 * problem.limit - sum(result.loads)
    )
    assert 0 < result.bound <= least
    for _ in range(60):
        key = rng.choice(["entries", "direction"])
        values = [
            int(v * rng.gauss(1, 0.1)) if rng.random() < 0.2 else v for v in getattr(proof, key)
        ]
        altered = proof._replace(**{key: values}, scale=int(proof.scale * rng.uniform(0.7, 1.1)))
        try:
            bound = spectral_bound(problem, altered)
        except CheckError:
            continue
        assert bound <= least


def test_a_malformed_factor_is_refused():
    result = gnn.partition(nx.complete_graph(4), 2, bound="spectral", **EXACT)
    proof = result.certificate.spectral
    faults = {
        "size of the graph": {"order": [0, 0, 1, 2]},
        "add up": {"sizes": [0] * 4},
        "no vertex": {"rows": [-1, *proof.rows[1:]]},
        "twice": {"sizes": [2, 0, 0, 0], "rows": [0, 0], "entries": [1, 1], "negative": 0},
        "too large": {"entries": [entry << 40 for entry in proof.entries]},
        "not a negative": {"negative": -1},
    }
    for cause, change in faults.items():
        with pytest.raises(CheckError, match=cause):
            spectral_bound(result.solution.problem, proof._replace(**change))


def test_a_bound_too_large_to_prove_is_shown_as_unproved(monkeypatch):
    monkeypatch.setattr(spectral, "_MOST_ENTRIES", 3)
    result = gnn.partition(nx.complete_graph(9), 3, bound="spectral", **EXACT)
    assert (result.status, result.bound) == ("feasible", 0)
    assert result.to_dict()["solver_bound"] == pytest.approx(27)
    assert "unproved" in result.summary()


def test_two_threads_sample_and_multiply_as_one_does(monkeypatch):
    def solved():
        sampling = {"fanouts": (2, 2), "batch_size": 5, "epochs": 1, "imbalance": 0.2}
        return gnn.partition(
            nx.karate_club_graph(), 2, bound="spectral", method="metis", **sampling
        )

    alone = solved().to_dict()
    monkeypatch.setattr(spectral, "_LEAST_ENTRIES_FOR_THREADS", 0)
    monkeypatch.setattr("tightcut.solvers.gnn.sampling.presampling._LEAST_EDGES_FOR_THREADS", 0)
    shared = solved().to_dict()
    keys = ("batches", "loads", "cut", "bound")
    assert [shared[key] for key in keys] == [alone[key] for key in keys]
    assert (int(alone["bound"]) > 0, alone["batches"]) == (True, 7)


def test_sparse_flows_prove_about_as_much_and_survive_their_file(monkeypatch, tmp_path):
    graph = nx.barabasi_albert_graph(30, 3, seed=0)
    monkeypatch.setattr(flows, "_MOST_STEPS", 100)
    dense = gnn.partition(graph, 2, bound="flow", roots=4, **EXACT)
    monkeypatch.setattr(flows, "_MOST_DENSE_AMOUNTS", 0)
    monkeypatch.setattr(packing, "_LONGEST_PLAIN", 0)
    gnn.partition(graph, 2, bound="flow", roots=4, **EXACT).save(tmp_path / "p.json")
    sparse = tightcut.verify(tmp_path / "p.json")
    assert 0.85 * dense.bound <= sparse.bound
    options = {"weights": "unit", "imbalance": 0, "prove": False}
    again = gnn.check(graph, sparse.parts, 2, certificate=sparse.certificate, **options)
    assert again.bound == sparse.bound
    problem, proof = sparse.solution.problem, sparse.solution.certificate.flow
    stray = proof.flows[0]._replace(steps=[-1], amounts=[1])
    with pytest.raises(CheckError, match="does not have"):
        flow_bound(problem, proof._replace(flows=[stray]))


@pytest.mark.slow
def test_a_time_limit_buys_a_better_bound(monkeypatch):
    monkeypatch.setattr(proving, "_AUTO_SDP_VERTICES", 0)
    monkeypatch.setattr(flows, "_USUAL_ROOTS", 4)
    graph = nx.barabasi_albert_graph(100, 2, seed=0)
    short, long = (
        gnn.partition(graph, 4, bound="flow", time_limit=t, **EXACT) for t in (None, 1000)
    )
    assert short.bound < long.bound


def test_packed_lists(monkeypatch):
    numbers = [-(2**63), -1, 0, 2**63 - 1] * 300
    text = packing.pack(numbers)
    assert list(packing.Unpacker()(text)) == numbers
    for damaged in (text[:-8], "é", ""):
        with pytest.raises(InputError, match="damaged"):
            packing.Unpacker()(damaged)
    monkeypatch.setattr(packing, "MAX_PACKED_NUMBERS", 1199)
    with pytest.raises(InputError, match="more than 1,199"):
        packing.Unpacker()(text)
