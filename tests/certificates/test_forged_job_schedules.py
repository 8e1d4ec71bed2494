"""Forged schedules, certificates and claims are refused."""

import copy
import random
from fractions import Fraction

import pytest

import tightcut
from tightcut import CheckError, InputError
from tightcut.certificates.jobs.prices import Market
from tightcut.certificates.jobs.schedule import Metrics
from tightcut.certificates.jobs.verdict import proved_bounds
from tightcut.instances.jobs.problem import Cluster, make_problem
from tightcut.runtimes.jobs.replay import play
from tightcut.schedules.jobs.solution import Certificate, Prices, Schedule

import job_oracles as oracle
from harness import REPOSITORY, saved, written

JOBS = [("a", 0, 100, 2), ("b", 10, 50, 3), ("c", 20, 30, 6), ("d", 30, 200, 1)]
FIGURES = {"status", "bound", "mean_wait_bound", "makespan_bound", *Metrics._fields}


@pytest.fixture
def file(tmp_path):
    return saved(tightcut.jobs.simulate(JOBS, nodes=2, gpus_per_node=4), tmp_path)


@pytest.fixture(scope="module")
def proved(tmp_path_factory):
    jobs = oracle.random_jobs(5, 7, [2, 3, 3, 5], 20, 90)
    return saved(tightcut.jobs.solve(jobs, nodes=2, gpus_per_node=4), tmp_path_factory.mktemp("p"))


@pytest.mark.parametrize(
    ("job", "change", "words"),
    [
        (1, {"start": "9.999999"}, "'b' starts before it is submitted"),
        (1, {"on": [1, 2, 3]}, "GPU 1 while job 'a' still runs"),
        (2, {"start": 59}, "while job 'b' still runs"),
        (1, {"duration": 51}, "while job 'b' still runs"),
        (1, {"on": [4, 5]}, "needs 3 distinct GPUs"),
        (1, {"on": [4, 5, 5]}, "needs 3 distinct GPUs"),
        (1, {"on": [8, 9, 10]}, "does not have"),
        (1, {"on": [-1, -2, -3]}, "does not have"),
        (1, {"on": [3, 4, 5]}, "scattered"),
        (2, {"on": [0, 1, 2, 4, 5, 7]}, "scattered"),
    ],
)
def test_a_forged_schedule(file, tmp_path, job, change, words):
    file["jobs"][job] |= change
    with pytest.raises(CheckError, match=words):
        tightcut.verify(written(tmp_path, {key: file[key] for key in file.keys() - FIGURES}))


def test_every_forged_claim(file, tmp_path):
    for name in sorted(FIGURES):
        value = file[name]
        forged = "optimal" if name == "status" else str(Fraction(value) + Fraction(1, 10**9))
        with pytest.raises(CheckError, match=f"claims {name}"):
            tightcut.verify(written(tmp_path, file | {name: forged}))


def test_another_scheduler_may_write_decimals(tmp_path):
    first = {"id": "a", "submit": 0, "duration": 0.3, "gpus": 1, "start": 0, "on": [0]}
    file = {"format": "tightcut/1", "kind": "jobs", "nodes": 1, "gpus_per_node": 1}
    file["jobs"] = [first, first | {"id": "b", "submit": 0.1, "start": 0.3}]
    assert tightcut.verify(written(tmp_path, file)).mean_wait == Fraction(1, 10)


def test_a_dropped_job(file, tmp_path):
    del file["jobs"][2]
    with pytest.raises(CheckError, match="claims"):
        tightcut.verify(written(tmp_path, file))


@pytest.mark.parametrize(
    "change", [{"duration": 0}, {"duration": -1}, {"gpus": 9}, {"start": None}, {"start": "1/3"}]
)
def test_a_malformed_job(file, tmp_path, change):
    file["jobs"][0] |= change
    with pytest.raises(InputError, match=r"job 'a'|jobs\[0\]"):
        tightcut.verify(written(tmp_path, file))


@pytest.mark.parametrize(
    ("forge", "words"),
    [
        (lambda c: c["proof"].update(target=c["proof"]["target"] + 1), "leaves out a state"),
        (lambda c: c["proof"].update(states=[]), "leaves out a state"),
        (lambda c: c["proof"].update(pooled_states=[]), "leaves out a state"),
        (lambda c: c["proof"].update(objective="makespan", target=999), "leaves out a state"),
        (lambda c: c["proof"]["states"].append([127, 0, [0] * 8]), "complete or malformed"),
        (lambda c: c["proof"]["states"].append([1, 0, [0]]), "complete or malformed"),
        (lambda c: c["proof"]["pooled_states"].append([1, 0, [1] + [0] * 7]), "malformed"),
        (lambda c: c.pop("proof"), "claims status"),
        (lambda c: c["prices"]["rates"]["1"].__setitem__(0, -1), "from zero up"),
        (lambda c: c["prices"]["rates"]["1"].pop(), "for each interval"),
        (lambda c: c["prices"]["times"].reverse(), "times that increase"),
        (lambda c: c["prices"].update(denominator=-1), "denominator above zero"),
    ],
)
def test_a_forged_certificate(proved, tmp_path, forge, words):
    assert tightcut.verify(written(tmp_path, proved)).status == "optimal"
    file = copy.deepcopy(proved)
    forge(file["certificate"])
    with pytest.raises(CheckError, match=words):
        tightcut.verify(written(tmp_path, file))


@pytest.mark.parametrize("seed", range(8))
def test_any_prices_give_true_charges_and_a_true_bound(seed):
    rng, jobs = random.Random(seed), oracle.random_jobs(seed, 4, [2, 3, 4, 5], 4, 9)
    problem = make_problem(tightcut.jobs.load_trace(jobs), Cluster(2, 3))
    best, _ = oracle.best_by_brute_force(jobs, 2, 3)
    for _ in range(30):
        times = sorted(rng.sample(range(-2, 25), 6))
        rates = {block: [rng.randrange(5) for _ in range(5)] for block in (1, 2, 4)}
        prices = Prices(times, rates, rng.randint(1, 20))
        assert proved_bounds(problem, Certificate(prices)).mean_wait <= best

        def rate(t, rates=rates[1], times=times):
            return sum(r for r, a, b in zip(rates, times, times[1:], strict=False) if a <= t < b)

        job, submit = jobs[2], problem.submits[2]
        charges = (
            7 * (s - submit) + job.gpus * sum(map(rate, range(s, s + job.duration)))
            for s in range(submit, 26)
        )
        market = Market(problem, Prices(times, {1: rates[1]}, 7))
        assert market.least_charge(2, submit) == min(charges)


def test_the_file_in_the_manual(tmp_path):
    sample = (REPOSITORY / "docs" / "jobs.md").read_text().split("```json")[1].split("```")[0]
    assert tightcut.verify(written(tmp_path, sample)).mean_wait == Fraction(3, 4)


def test_the_replay_notices_a_clash_by_itself():
    problem = make_problem(tightcut.jobs.load_trace(JOBS[:2]), Cluster(1, 4))
    assert play(problem, Schedule([0, 100], [[0, 1], [1, 2, 3]])) == (2, 3, 1)
    assert play(problem, Schedule([0, 99], [[0, 1], [1, 2, 3]])).completed == 1


@pytest.mark.parametrize(
    ("name", "status", "mean_wait"),
    [("simulated", "feasible", Fraction(5, 8)), ("proved", "optimal", Fraction(7, 3))],
)
def test_stored_files_still_open(name, status, mean_wait):
    result = tightcut.verify(REPOSITORY / "tests" / "schedules" / "stored-jobs" / f"v1-{name}.json")
    assert (result.status, result.mean_wait) == (status, mean_wait)


def test_pre_emption_may_end_between_two_ticks(tmp_path):
    """McNaughton's rule runs three jobs of 1 s on two GPUs in 1.5 s, so 2 s is not the least."""
    jobs = [(name, 0, 1, 1) for name in "abc"]
    result = tightcut.jobs.simulate(jobs, nodes=1, gpus_per_node=2, restart_cost=0)
    assert result.makespan_bound <= Fraction(3, 2)
    file = {key: value for key, value in saved(result, tmp_path).items() if key not in FIGURES}
    file["jobs"][1]["pauses"] = [{"stop": "1/2", "resume": 1, "on": [0]}]
    file["jobs"][2] |= {"start": "1/2", "on": [1]}
    assert tightcut.verify(written(tmp_path, file)).makespan == Fraction(3, 2)
