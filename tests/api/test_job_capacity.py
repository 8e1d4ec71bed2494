"""`jobs capacity`, and recorded waits."""

import json
from fractions import Fraction

import pytest

import tightcut
from tightcut import InputError
from tightcut.jobs import Job, capacity, compare, simulate

import job_oracles as oracle
from harness import cases, command, written

SIX = [(k, 0, 100, 8) for k in range(6)]


@pytest.mark.parametrize(
    ("target", "nodes"), [("max=1.5m", 6), ("p50=0", 3), ("p95<=100 s", 3), ("mean=50", 3)]
)
def test_equal_jobs_in_rounds(target, nodes):
    answer = capacity(SIX, target, ["fifo"])
    assert (answer.needs["fifo"].nodes, answer.least_nodes) == (nodes, nodes)
    assert answer.proof.to_dict()["nodes"] == nodes - 1


def test_a_time_limit_leaves_only_true_claims(clock):
    clock.tick, seen = 1, set()
    for limit in (1, *range(10, 40, 3), 1000):
        answer = capacity(SIX, "max=100", ["fifo"], time_limit=limit)
        need = answer.needs["fifo"]
        assert answer.least_nodes <= 3 <= (need.nodes or 3)
        assert need.is_fewest != need.is_cut_short
        assert ("out of time" in str(answer)) == (need.nodes is None)
        seen.add((need.nodes, need.is_cut_short))
    assert seen == {(None, True), (4, True), (3, False)}


@pytest.mark.parametrize("seed", cases(range(6), quick=0))
def test_against_trying_every_count(seed):
    jobs = oracle.random_jobs(seed, 20, [1, 2, 3, 5], 100, 60)
    answer = capacity(jobs, "p90=10", ["fifo", "easy"], gpus_per_node=4)
    for policy, need in answer.needs.items():
        for nodes in range(2, need.nodes + 1):
            runs = simulate(jobs, policy, nodes=nodes, gpus_per_node=4).schedule
            is_met = sum(run.start - run.job.submit > 10 for run in runs) <= 2
            assert is_met == (nodes == need.nodes)
        assert need.is_fewest
        assert answer.least_nodes <= need.nodes


def test_the_command_saves_a_proof_that_verifies(tmp_path):
    trace = written(tmp_path, "submit,duration,gpus\n0,9,8\n0,9,8\n")
    words = ("--target", "max=5", "--policy", "slurm", "-o", tmp_path / "all", "--json")
    keys = json.loads(command("jobs", "capacity", trace, *words).stdout)
    flags = {"is_fewest": True, "is_cut_short": False}
    assert keys["rows"] == [{"policy": "slurm", "nodes": 2, "wait": "0", **flags}]
    assert "at least 1 jobs" in str(tightcut.verify(tmp_path / "all" / "proof.json"))
    assert tightcut.verify(tmp_path / "all" / "slurm-2.json").max_wait == 0


def test_one_type_grows_and_a_quota_may_put_the_target_out_of_reach():
    jobs = [Job(str(k), 0, 9, 4, gpu_type="ab"[k > 0], tenant="t") for k in range(3)]
    options = {"cluster": "1x4:a+1x4:b", "grow": "b"}
    assert capacity(jobs, "max=0", ["easy"], **options).needs["easy"].nodes == 2
    answer = capacity(jobs, "max=0", ["easy"], quota="t=8", **options)
    assert answer.needs["easy"].nodes is None
    assert "no count" in str(answer)


@pytest.mark.parametrize(
    ("target", "options", "words"),
    [
        ("soon", {}, "a target is like"),
        ("max=1", {"nodes": 2}, "what is sought"),
        ("max=1", {"grow": "a"}, "needs cluster"),
        ("max=1", {"cluster": "1x8:a+1x8:b"}, "must be alike"),
        ("max=1", {"cluster": "1x8:a100", "grow": "a10"}, "did you mean 'a100'"),
    ],
)
def test_bad_usage(target, options, words):
    with pytest.raises(InputError, match=words):
        capacity(SIX, target, **options)


def test_recorded_waits_stand_beside_simulated_ones():
    jobs = [Job("a", 0, 100, 8, recorded_wait=4), Job("b", 0, 10, 8, recorded_wait=0)]
    result = simulate(jobs, nodes=1, bound=True)
    assert result.recorded == (2, (2, 0, 4, 4), (50, 0, 100, 100), Fraction(52))
    assert "the log beats the bound" in str(result)
    comparison = compare(jobs, ["shortest"], nodes=1)
    assert comparison.to_dict()["rows"][0]["recorded_error"]["mean"] == 3
    assert "the log's mean wait is 2 s" in str(comparison)
