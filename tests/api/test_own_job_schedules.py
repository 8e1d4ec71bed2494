"""Job schedules and prices that users build, and those that results hand out."""

from fractions import Fraction
from itertools import accumulate

import pytest

import tightcut
from tightcut import CheckError, jobs
from tightcut.jobs import Certificate, Price

from harness import cases
from job_oracles import best_by_brute_force, random_jobs

TWO = [("long", 5, 100, 8), ("short", 5, 10, 8)]
BEST = {"short": 5, "long": 15}
CLUSTER = {"nodes": 2, "gpus_per_node": 2}


@pytest.mark.parametrize("seed", cases(range(8), quick=1))
@pytest.mark.parametrize("objective", ["mean-wait", "makespan"])
def test_one_at_a_time_is_kept_and_bounded_by_the_optimum(seed, objective):
    trace = random_jobs(seed, 4, [1, 2, 3, 4], span=3, longest=5)
    times = accumulate((job.duration for job in trace), initial=Fraction(7, 2))
    starts = {job.id: start for job, start in zip(trace, times, strict=False)}
    result = jobs.check(trace, starts, objective, **CLUSTER)
    assert result.bound == best_by_brute_force(trace, 2, 2)[objective == "makespan"]
    assert result.mean_wait == sum(starts[job.id] - job.submit for job in trace) / 4
    assert list(result.gpus_in_use.values()) == [*(job.gpus for job in trace), 0]


@pytest.mark.parametrize("seed", cases(range(8), quick=1))
def test_a_result_goes_back_in_unchanged(seed, tmp_path):
    trace = random_jobs(seed, 5, [1, 2, 3, 4], span=3, longest=9)
    trace = [job._replace(id="twin", duration=Fraction(job.duration, 4)) for job in trace]
    result = jobs.solve(trace, **CLUSTER)
    own = {"certificate": result.certificate, "prove": False}
    again = jobs.check(trace, reversed(result.schedule), **own, **CLUSTER)
    assert (again.status, again.schedule, again.method) == ("optimal", result.schedule, "given")
    again.save(tmp_path / "jobs.json")
    assert tightcut.verify(tmp_path / "jobs.json").certificate.prices == result.certificate.prices
    assert tightcut.run(again).correct


def test_prices_of_ones_own_add_up():
    half = Price(5, 15, "1/16")
    for prices, bound in (([], 0), ([half], Fraction(5, 2)), ([half, half], 5)):
        own = {"certificate": Certificate(prices), "prove": False}
        assert jobs.check(TWO, BEST, nodes=1, **own).bound == bound


@pytest.mark.parametrize(
    ("schedule", "fault"),
    [
        ({"short": 5, "long": 14}, "job 'long' needs 8 GPUs at 14 s, but only 0 are free"),
        ({"short": (5, range(8)), "long": (14, range(8))}, "while job 'short' still runs"),
        ({"short": 4, "long": 15}, "'short' starts before it is submitted"),
        ({"short": 5}, "leaves out 'long'"),
        ({"shirt": 5}, "no job 'shirt' to run .did you mean 'short'"),
        ([("short", 5), ("short", 15)], "'short' is run twice"),
        ([("short",)], "a run is a job, its start"),
        ({"short": (5, range(8)), "long": 15}, "no GPUs are given for 'long'"),
        ({"short": (5, range(1, 9))}, "job 'short': a GPU must be from 0 to 7"),
        ({"short": "16/3"}, "job 'short': its start must be whole microseconds"),
    ],
)
def test_a_wrong_schedule_is_named(schedule, fault):
    with pytest.raises(CheckError, match=fault):
        jobs.check(TWO, schedule, nodes=1)


def test_best_fit_does_not_blame_the_starts():
    trace = [("a", 0, 9, 1), ("b", 0, 1, 1), ("c", 0, 9, 1), ("d", 1, 1, 2)]
    with pytest.raises(CheckError, match="give each job its GPUs"):
        jobs.check(trace, {"a": 0, "b": 0, "c": 0, "d": 1}, **CLUSTER)
    placed = {"a": (0, [0]), "b": (0, [2]), "c": (0, [1]), "d": (1, [2, 3])}
    assert jobs.check(trace, placed, **CLUSTER).status == "optimal"


@pytest.mark.parametrize(
    ("price", "fault"), [(Price(5, 15, -1), "negative"), (Price(5, 5.5, 1), "step, 1 s")]
)
def test_a_wrong_price_is_named(price, fault):
    with pytest.raises(CheckError, match=fault):
        jobs.check(TWO, BEST, nodes=1, certificate=Certificate([price]))
