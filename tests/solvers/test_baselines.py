"""Each baseline is as strong as its closed form, and the best of them leads every result."""

from fractions import Fraction

import pytest

import tightcut
from tightcut.certificates.collective.schedule import check_schedule
from tightcut.collective.stating import state_problem
from tightcut.solvers.collective.baselines.schedules import baselines, best_baseline

from fabrics import random_fabric
from harness import cases, slow, written
from samples import LOG


def named(topology, collective, name, **options):
    problem = state_problem(tightcut.load_topology(topology, **options), collective)
    return next(one for one in baselines(problem) if one.name == name)


@pytest.mark.parametrize(
    ("topology", "collective", "name", "algbw"),
    [
        ("dgx1", "allgather", "ring", Fraction(150 * 8, 7)),  # Six rings use all six NVLinks.
        ("dgx1", "broadcast", "ring", 150),
        slow("torus:4x4", "allgather", "ring", Fraction(200 * 16, 15)),
        ("torus:4x6", "allreduce", "ring on each axis", Fraction(200 * 24, 2 * 23)),
        ("dgx-a100:2", "allgather", "ring", Fraction(8 * 25 * 16, 15)),
        ("dgx-a100:2", "allgather", "hierarchical ring", Fraction(300 * 16, 14)),
        ("rail-only:3", "reduce-scatter", "hierarchical ring", Fraction(450 * 8, 7)),
        ("dgx-a100:2", "allgather", "halving and doubling", Fraction(300 * 16, 14)),
        ("dgx-a100:3", "reduce", "ring", 200),
        ("mi300x", "allgather", "all pairs", 64 * 8),
        ("dgx-h100", "allreduce", "one-shot", Fraction(450, 7)),
        ("dgx-h100", "allreduce", "two-shot", Fraction(450 * 8, 14)),
        ("switch:7", "allgather", "Bruck", Fraction(50 * 7, 6)),
        ("switch:7", "reduce-scatter", "PAT", Fraction(50 * 7, 6)),
        ("switch:8", "broadcast", "binomial tree", Fraction(50, 3)),
        ("torus:4x4", "alltoall", "axis by axis", 100),
        ("rail-only:2", "alltoall", "axis by axis", 100),
    ],
)
def test_closed_forms(topology, collective, name, algbw):
    assert named(topology, collective, name).algbw == algbw


@pytest.mark.parametrize(("boxes", "algbw"), [(1, 450), (2, 400)])
def test_nvls(boxes, algbw):
    nvls = named(f"dgx-h100:{boxes}", "allreduce", "NVLS", in_network=True)
    problem = state_problem(
        tightcut.load_topology(f"dgx-h100:{boxes}", in_network=True), "allreduce"
    )
    assert nvls.algbw == algbw == check_schedule(problem, nvls.variants[0]).algbw(problem.topology)


@pytest.mark.parametrize("seed", cases(range(24), quick=6))
def test_every_baseline_is_a_schedule_with_the_rate_that_it_claims(seed):
    collective = ["allgather", "allreduce", "broadcast", "reduce", "reduce-scatter", "alltoall"][
        seed % 6
    ]
    problem = state_problem(random_fabric(seed), collective)
    for baseline in baselines(problem):
        usages = [check_schedule(problem, one, relays=True) for one in baseline.variants]
        rates = [usage.algbw(problem.topology) for usage in usages]
        assert baseline.algbw in (rates or [None])


def test_a_result_leads_with_the_gain_or_says_that_there_is_none():
    assert tightcut.solve("ring:5").summary().splitlines()[2].endswith("ring, is as fast")
    result = tightcut.solve("dgx-a100:2")
    assert "1.11% faster than the best baseline, hierarchical ring" in result.summary()
    assert result.to_dict()["baseline"]["algbw"] == "2400/7"
    assert tightcut.compare("ring:4", methods=["auto"]).summary().startswith("no gain")


def test_the_gain_at_a_size_is_over_the_fastest_baseline():
    simulation = tightcut.solve("switch:4", "allreduce", size="1KB").simulation
    assert simulation.baseline == "one-shot"
    assert simulation.seconds <= simulation.baseline_seconds


def test_rings_that_are_not_packed_are_owned_up_to(monkeypatch):
    monkeypatch.setattr("tightcut.solvers.collective.baselines.schedules._MOST_RANKS_IN_RINGS", 4)
    best = best_baseline(state_problem("dgx-a100:2", "allgather", shards=[9] + [1] * 15), 1000)
    assert best.untried_rings > best.algbw


def test_efficiency_says_what_a_better_schedule_could_win(tmp_path):
    answer = tightcut.efficiency("dgx-h100", written(tmp_path, LOG))
    assert answer.to_dict()["runs"][0]["winnable"] == "0"
    assert "22.2% of the optimum, of which better trees could win none" in answer.summary()
