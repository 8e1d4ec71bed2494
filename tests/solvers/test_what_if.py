"""Failures, widenings and upgrades, against brute force over all cuts and all plans."""

import random
from fractions import Fraction
from itertools import product

import pytest

import tightcut

from fabrics import fabric, random_fabric
from harness import REPOSITORY, cases, slow
from oracles import best_all_to_all, compute_nodes, least_cut_ratio


def optimum(data, shards=None, reverse=False):
    return least_cut_ratio(data, shards or [1] * len(compute_nodes(data)), reverse)


def without(data, failure):
    edges = list(data["edges"])
    if failure.kind == "switch":
        edges = [e for e in edges if failure.nodes[0] not in (e["source"], e["target"])]
    else:
        edges.remove(
            next(
                e
                for e in edges
                if {e["source"], e["target"]} == {*failure.nodes}
                and Fraction(e["bandwidth"]) == failure.bandwidth
            )
        )
    return data | {"edges": edges}


def with_more(data, cables):
    return data | {"edges": data["edges"] + fabric([], [], cables)["edges"]}


@pytest.mark.parametrize("seed", range(16))
def test_failures_against_all_cuts(seed):
    huge = (lambda rng: Fraction(rng.randint(10**19, 10**20), 10**18 + 9)) if seed > 13 else None
    data, rng = random_fabric(seed, duplex=True, most_gpus=4, rate=huge), random.Random(seed)
    shards = [1] + [rng.randint(0, 3) for _ in compute_nodes(data)[1:]]
    ranking = tightcut.failures(data, ["allgather", "reduce-scatter"][seed % 2], shards=shards)
    before = optimum(data, shards)
    for failure in ranking.failures:
        after = optimum(without(data, failure), shards)
        assert (failure.algbw, failure.bound, failure.is_exact) == (after, after, True)
        assert failure.loss == 1 - after / before
    cables = {(frozenset([e["source"], e["target"]]), e["bandwidth"]) for e in data["edges"]}
    losses = [failure.loss for failure in ranking.failures]
    assert len(losses) == len(cables) + len(data["nodes"]) - len(shards)
    assert losses == sorted(losses, reverse=True)


def test_failures_of_an_all_to_all_against_all_paths():
    data = fabric(
        "abc", "s", [("a", "b", 3), ("a", "s", 5), ("b", "s", 2), ("c", "s", 4), ("b", "c", 1)]
    )
    for failure in tightcut.failures(data, "alltoall").failures:
        expected = best_all_to_all(without(data, failure), [[1 / 3] * 3] * 3)
        assert failure.is_exact
        assert float(failure.algbw) == pytest.approx(expected)


def test_in_a_directed_fabric_each_direction_fails_alone():
    edges = [("a", "b", 5), ("b", "a", 3), ("b", "c", 2), ("c", "a", 1)]
    ranking = tightcut.failures(fabric("abc", [], edges, directed=True), "broadcast")
    assert {f.nodes: f.loss for f in ranking.failures} == {
        ("a", "b"): 1,
        ("b", "c"): 1,
        ("b", "a"): 0,
        ("c", "a"): 0,
    }


@pytest.mark.parametrize("collective", ["allgather", "allreduce"])
def test_out_of_time_losses_are_only_bounded(collective):
    exact = {f.nodes: f for f in tightcut.failures("torus:3x2", collective).failures}
    hurried = tightcut.failures("torus:3x2", collective, time_limit=1e-9)
    assert "only lower bounds" in hurried.summary()
    for failure in hurried.failures:
        assert failure.algbw <= exact[failure.nodes].algbw <= failure.bound
        assert failure.loss <= exact[failure.nodes].loss


@pytest.mark.parametrize("seed", range(12))
def test_a_widening_ends_where_the_next_cut_binds(seed):
    data = random_fabric(seed, duplex=True, most_gpus=4)
    explanation = tightcut.explain(data)
    assert (explanation.status, explanation.bound) == ("optimal", optimum(data))
    assert explanation.improvements
    for found in explanation.improvements:
        gains = [
            optimum(
                with_more(
                    data, [(a, b, rate * (found.factor - 1) * part) for a, b, rate in found.links]
                )
            )
            / explanation.bound
            - 1
            for part in (Fraction(1, 2), 1, 2)
        ]
        assert found.is_exact
        assert gains[:2] == [found.gain / 2, found.gain]
        assert found.next_limit is None or gains[2] < 2 * found.gain


@pytest.mark.parametrize("collective", ["allgather", "allreduce"])
def test_equally_tight_cuts_are_widened_together(collective):
    first, *_ = tightcut.explain("dgx-a100:2", collective).improvements
    # With 350 + 25 GB/s into a GPU, the 200 GB/s into a box bind too.
    assert (len(first.links), first.factor, first.gain) == (16, Fraction(7, 6), Fraction(2, 13))


def random_offers(data, rng):
    names = [node["id"] for node in data["nodes"]]
    return [(*rng.sample(names, 2), rng.randint(1, 30), rng.randint(1, 4), 2) for _ in range(3)]


def plans(offers, budget):
    for counts in product(range(3), repeat=len(offers)):
        chosen = [offer for offer, n in zip(offers, counts, strict=True) for _ in range(n)]
        if (cost := sum(offer[3] for offer in chosen)) <= budget:
            yield [offer[:3] for offer in chosen], cost


@pytest.mark.parametrize("seed", cases(range(14), quick=5))
def test_upgrades_against_all_plans(seed):
    data, rng = random_fabric(seed, duplex=True, most_gpus=4), random.Random(seed)
    offers, budget = random_offers(data, rng), rng.randint(0, 9)
    best, saving = max(
        (optimum(with_more(data, new)), -cost) for new, cost in plans(offers, budget)
    )
    plan = tightcut.upgrade(data, budget=budget, candidates=offers)
    assert (plan.status, plan.algbw, plan.bound, plan.cost) == ("optimal", best, best, -saving)
    assert tightcut.solve(plan.topology).algbw == best


@pytest.mark.parametrize("collective", [slow("allreduce"), "alltoall"])
@pytest.mark.parametrize("seed", range(3))
def test_upgrades_by_link_prices(seed, collective):
    data = random_fabric(seed, duplex=True, most_gpus=4)
    offers = random_offers(data, random.Random(seed))
    best = max(
        tightcut.solve(with_more(data, new), collective).algbw for new, _ in plans(offers, 4)
    )
    plan = tightcut.upgrade(data, collective, budget=4, candidates=offers)
    assert (plan.status, plan.algbw) == ("optimal", best)


def test_a_budget_too_small_for_all_tight_cuts_buys_nothing():
    plan = tightcut.upgrade("dgx-h100:6", budget=5)
    assert (plan.status, plan.purchases) == ("optimal", [])
    assert tightcut.upgrade("dgx-h100:6", budget=6).algbw == Fraction(500 * 48, 47)


def test_an_upgrade_out_of_time_claims_no_optimum():
    examples = REPOSITORY / "examples"
    options = {"budget": 500, "candidates": examples / "offers.csv"}
    hurried = tightcut.upgrade(examples / "cables.csv", time_limit=1e-9, **options)
    assert hurried.status == "feasible"
    assert (
        hurried.algbw < tightcut.upgrade(examples / "cables.csv", **options).algbw <= hurried.bound
    )
