"""Time limits in the later stages, rates with many digits, and models that are too large."""

import random
from dataclasses import replace
from fractions import Fraction

import pytest

import tightcut
from tightcut.formulations.collective import cut_lp, tree_lp
from tightcut.instances.exact import exact_text, from_exact_text
from tightcut.solvers.collective.packing import forest

from fabrics import fabric


def late_at(stage, clock):
    """Progress that uses up the time when a stage starts."""
    return lambda name, _: clock.advance(2000 * (name == stage))


def test_rates_written_as_floats_stay_optimal(monkeypatch):
    monkeypatch.setattr(forest, "MAX_INTERPRETED_WORK", 0)
    topology, rng, rates = tightcut.load_topology("dgx-a100:2"), random.Random(0), {}
    for link in topology.links:
        rates[frozenset(link[:2])] = Fraction(repr(float(link.bandwidth) * rng.uniform(0.9, 1)))
    links = tuple(link._replace(bandwidth=rates[frozenset(link[:2])]) for link in topology.links)
    assert tightcut.solve(replace(topology, links=links), shallow=False).status == "optimal"


@pytest.mark.parametrize("collective", ["allgather", "broadcast"])
def test_a_file_of_very_long_fractions_verifies(collective, tmp_path):
    rng = random.Random(0)
    rates = (Fraction(*(rng.randrange(10**2100, 2 * 10**2100) for _ in "pq")) for _ in range(3))
    cables = [(*ends, rate) for ends, rate in zip(("ab", "bc", "ac"), rates, strict=True)]
    result = tightcut.solve(fabric("abc", [], cables), collective)
    result.save(tmp_path / "long.json")
    assert tightcut.verify(tmp_path / "long.json").algbw == result.algbw == result.bound
    assert "optimal" in result.summary()


def test_stored_numbers_have_a_limit_both_ways():
    with pytest.raises(tightcut.InputError, match="400,000 digits"):
        exact_text(1 << 1_400_000)
    with pytest.raises(tightcut.InputError, match="400,000 digits"):
        from_exact_text("1/" + "7" * 400_002, "a share")


@pytest.mark.parametrize("collective", ["allgather", "broadcast", "allreduce", "alltoall"])
def test_without_time_for_the_limiting_cut_there_is_still_a_bound(collective, clock):
    progress = late_at("finding the limiting cut", clock)
    late = tightcut.bound("dgx-a100:2", collective, time_limit=1000, progress=progress)
    assert late.bound >= tightcut.bound("dgx-a100:2", collective).bound


def test_the_gain_is_left_out_when_the_time_is_up(clock):
    late = tightcut.solve("dgx-a100:2", time_limit=1000, progress=late_at("checking", clock))
    assert (late.status, late.baseline, late.to_dict()["ring_algbw"]) == ("optimal", None, None)
    timely = tightcut.solve("dgx-a100:2", time_limit=1000)
    clock.advance(2000)
    assert timely.baseline.algbw <= timely.algbw


def test_a_sweep_stops_simulating_and_says_so(clock):
    swept = tightcut.sweep("mesh:3", time_limit=1000, progress=late_at("simulating", clock))
    assert {len(runs) for runs in swept.simulations.values()} == {1}
    assert any("no time beyond" in note for note in swept.cut_short)


def test_a_late_search_at_a_size_claims_no_gain(clock):
    progress = late_at("routing the baselines", clock)
    result = tightcut.solve("mesh:3", size="1MB", time_limit=1000, progress=progress)
    assert result.simulation.seconds > 0
    assert "best baseline" not in result.summary()


@pytest.mark.usefixtures("without_symmetry")
@pytest.mark.parametrize("collective", ["allreduce", "alltoall"])
def test_auto_answers_where_its_model_is_too_large(collective, monkeypatch):
    best = tightcut.solve("mesh:2x3", collective).algbw
    monkeypatch.setattr(cut_lp, "MAX_VARIABLES", 0)
    monkeypatch.setattr(tree_lp, "MAX_ROWS", 0)
    result = tightcut.solve("mesh:2x3", collective)
    assert result.method == "each group alone"
    assert 0 < result.algbw <= best <= tightcut.bound("mesh:2x3", collective).bound
