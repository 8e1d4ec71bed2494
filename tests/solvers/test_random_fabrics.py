"""Seeded random directed fabrics, against brute force and between the methods."""

import random
from fractions import Fraction

import pytest

import tightcut
from tightcut.solvers.collective.packing import forest as packing
from tightcut.solvers.collective.packing import peeling

import oracles
from fabrics import random_fabric
from harness import cases

LINEAR = ("auto", "flow-lp", "cut-lp", "column-generation")


def random_task(seed, data):
    """A collective with its options, and its shards and direction for the oracle."""
    rng, count = random.Random(seed), len(oracles.compute_nodes(data))
    collective = rng.choice(["allgather", "reduce-scatter", "broadcast", "reduce"])
    if collective in ("broadcast", "reduce"):
        root = rng.randrange(count)
        options, shards = {"root": root}, [int(rank == root) for rank in range(count)]
    else:
        shards = [1] + [rng.choice([0, 1, 2, 7]) if seed % 2 else 1 for _ in range(count - 1)]
        options = {"shards": shards}
    return collective, options, shards, collective.startswith("reduce")


@pytest.mark.parametrize("seed", cases(range(200), quick=25))
def test_trees_reach_the_least_of_all_cuts(seed):
    data = random_fabric(seed, most_gpus=7)
    collective, options, shards, reverse = random_task(seed, data)
    best = oracles.least_cut_ratio(data, shards, reverse)
    for method in ("auto", "polynomial"):
        result = tightcut.solve(data, collective, method=method, **options)
        assert (result.status, result.algbw) == ("optimal", best)
    assert tightcut.run(result, length=97).correct


@pytest.mark.parametrize("seed", cases(range(25), quick=4))
@pytest.mark.parametrize(
    "rate",
    [
        lambda rng: Fraction(str(rng.uniform(1, 50))),
        lambda rng: Fraction(rng.randint(1, 999), 1000) * Fraction(10) ** rng.randint(-5, 5),
    ],
    ids=["seventeen digits", "ten orders of magnitude"],
)
def test_awkward_rates_stay_exact(seed, rate):
    data = random_fabric(seed, rate=rate)
    best = oracles.least_cut_ratio(data, [1] * len(oracles.compute_nodes(data)))
    for method in ("auto", "polynomial"):
        result = tightcut.solve(data, method=method)
        assert (result.status, result.algbw) == ("optimal", best)
        assert result.trees < 1000
    assert tightcut.solve(data, "allreduce").status == "optimal"


def test_rounding_a_large_instance_shows_its_gap(monkeypatch):
    monkeypatch.setattr("tightcut.solvers.collective.packing.forest.MAX_EXACT_AMOUNT", 1 << 61)
    monkeypatch.setattr(packing, "MAX_INTERPRETED_WORK", 0)
    data = random_fabric(3, rate=lambda rng: Fraction(rng.randrange(10**30), 10**29))
    result = tightcut.solve(data)
    assert result.status == "feasible"
    assert 0 < result.gap < 1e-9


@pytest.mark.parametrize("seed", cases(range(40), quick=8))
def test_fallback_finishes_what_peeling_leaves(seed, monkeypatch):
    monkeypatch.setattr(peeling, "STEPS_PER_ARC", seed % 4 / 20)
    data = random_fabric(seed, most_gpus=7)
    best = oracles.least_cut_ratio(data, [1] * len(oracles.compute_nodes(data)))
    assert tightcut.solve(data).algbw == best


@pytest.mark.parametrize("seed", cases(range(40), quick=4))
@pytest.mark.parametrize("collective", ["allgather", "allreduce"])
def test_linear_programs_agree_with_one_over_every_tree(seed, collective):
    data = random_fabric(seed, balanced=False, duplex=seed % 4 == 0, most_gpus=4)
    results = [tightcut.solve(data, collective, method=method) for method in LINEAR]
    assert {(result.status, result.algbw) for result in results} == {("optimal", results[0].algbw)}
    if seed % 4:  # Duplex fabrics have too many trees to list.
        assert results[0].algbw == pytest.approx(oracles.best_tree_packing(data, collective))
    published = tightcut.solve(data, collective, method="polynomial")
    assert published.algbw <= results[0].algbw <= published.bound
    assert tightcut.run(results[0]).correct


@pytest.mark.parametrize("seed", cases(range(30), quick=6))
def test_every_method_agrees_on_one_phase(seed):
    data = random_fabric(seed, rate=lambda rng: rng.randint(1, 9))
    collective, options, shards, reverse = random_task(seed, data)
    best = oracles.least_cut_ratio(data, shards, reverse)
    for method in (*LINEAR, "milp"):
        result = tightcut.solve(data, collective, method=method, **options)
        assert (result.status, result.algbw) == ("optimal", best)


@pytest.mark.parametrize("seed", cases(range(40), quick=6))
def test_trees_per_root_against_every_choice_of_trees(seed):
    collective, count = [("allgather", 1), ("allgather", 2), ("allreduce", 1)][seed % 3]
    data = random_fabric(seed, balanced=seed % 2, most_gpus=3)
    best = oracles.best_with_tree_count(data, collective, count)
    for method in ("auto", "milp"):
        result = tightcut.solve(data, collective, trees_per_root=count, method=method)
        assert (result.status, result.algbw) == ("optimal", best)
    published = tightcut.solve(data, collective, trees_per_root=count, method="polynomial")
    assert published.algbw <= best <= published.bound


@pytest.mark.parametrize("seed", cases(range(30), quick=6))
def test_all_to_all_against_an_lp_over_every_path(seed):
    data, rng = random_fabric(seed, balanced=False), random.Random(seed)
    count = len(oracles.compute_nodes(data))
    demands = [
        [rng.choice([0, 1, 3, 10]) if seed % 2 else 1 for _ in range(count)] for _ in range(count)
    ]
    demands[0][1] = 1
    options = {"demands": demands} if seed % 2 else {}
    results = [tightcut.solve(data, "alltoall", method=m, **options) for m in ("auto", "flow-lp")]
    assert {(result.status, result.algbw) for result in results} == {("optimal", results[0].algbw)}
    assert results[0].algbw == pytest.approx(oracles.best_all_to_all(data, demands))
    assert all(tightcut.run(result).correct for result in results)


@pytest.mark.parametrize("seed", cases(range(30), quick=3))
def test_concurrent_groups_agree_between_methods(seed):
    data, rng = random_fabric(seed, balanced=False, duplex=seed % 2), random.Random(seed)
    ranks = range(len(oracles.compute_nodes(data)))
    kinds = ["allgather", "reduce-scatter", "allreduce", "broadcast", "reduce", "alltoall"]
    groups = [
        tightcut.Group(kind, rng.sample(ranks, rng.randint(2, len(ranks))), rng.randint(1, 5))
        for kind in rng.sample(kinds, 3)
    ]
    results = [tightcut.solve(data, groups=groups, method=method) for method in LINEAR]
    assert {(result.status, result.algbw) for result in results} == {("optimal", results[0].algbw)}
    assert all(tightcut.run(result).correct for result in results)

    total = sum(group.size for group in groups)
    times = [g.size / tightcut.solve(data, groups=[g]).algbw for g in groups]
    assert total / sum(times) <= results[0].algbw <= total / max(times)


@pytest.mark.parametrize("seed", cases(range(30), quick=3))
@pytest.mark.parametrize("collective", ["allgather", "reduce-scatter", "allreduce"])
def test_smart_switches_never_lose_and_run_correctly(seed, collective):
    data = random_fabric(seed, balanced=False, duplex=seed % 3 == 0, smart=True)
    plain = {**data, "nodes": [{"id": node["id"], "kind": node["kind"]} for node in data["nodes"]]}
    results = [tightcut.solve(data, collective, method=method) for method in LINEAR]
    assert results[0].algbw >= tightcut.solve(plain, collective).algbw
    assert max(result.algbw for result in results) <= min(result.bound for result in results)
    assert all(tightcut.run(result).correct for result in results)
