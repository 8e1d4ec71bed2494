"""Unequal nodes, quotas, fair share and pre-emption, against brute force and worked cases."""

from fractions import Fraction

import pytest

import tightcut
from tightcut import CheckError, InputError
from tightcut.jobs import Job, check, compare, simulate, solve
from tightcut.solvers.jobs.online.policies import PolicyName

import job_oracles as oracle
from cluster_oracles import (
    NODES,
    QUOTAS,
    best_on_unequal_nodes,
    least_with_free_preemption,
    random_requests,
)
from harness import cases, saved, written

REAL = {"cluster": NODES, "quota": QUOTAS}


def starts(result):
    return [run.start for run in result.schedule]


@pytest.mark.parametrize("seed", cases(range(8), quick=1))
def test_optima_and_bounds_against_brute_force(seed, tmp_path):
    jobs = random_requests(seed, 4)
    best = best_on_unequal_nodes(jobs)
    for objective, value in zip(("mean-wait", "makespan"), best, strict=True):
        result = solve(jobs, objective, **REAL)
        assert (result.status, result.value) == ("optimal", value)
        assert result.mean_wait_bound <= best[0]
        assert result.makespan_bound <= best[1]
        assert tightcut.verify(written(tmp_path, saved(result, tmp_path))).bound == value


@pytest.mark.parametrize("seed", cases(range(4), quick=1))
def test_the_milp_against_brute_force(seed):
    jobs = random_requests(seed, 4 if seed else 3)
    result = solve(jobs, method="milp", **REAL)
    assert result.method == "milp"
    assert result.to_dict()["solver_bound"] == pytest.approx(best_on_unequal_nodes(jobs)[0])


class LastIn:
    def pick(self, waiting, now, widest):
        return waiting[-1]


@pytest.mark.parametrize("policy", [*PolicyName, LastIn, lambda job, now: job.gpus])
def test_every_policy_passes_the_checker_and_the_replay(policy):
    result = simulate(random_requests(1, 40, span=600, longest=400), policy, noise=0.5, **REAL)
    assert result.jobs == 40
    assert tightcut.run(result).correct


@pytest.mark.parametrize("policy", [name for name in PolicyName if name != "preempt"])
def test_a_quota_that_never_binds_changes_nothing(policy):
    jobs = oracle.random_jobs(3, 40, [1, 2, 3], 3000, 900)
    jobs = [Job(*job, tenant="t") for job in jobs]
    plain = simulate(jobs, policy, nodes=1, gpus_per_node=4)
    assert starts(simulate(jobs, policy, nodes=1, gpus_per_node=4, quota="t=99")) == starts(plain)


@pytest.mark.parametrize("policy", ["fifo", "easy", "slurm"])
def test_a_blocked_job_holds_back_only_its_own_nodes_and_quota(policy):
    jobs = [Job(name, 0, 10, 2, gpu_type=kind) for name, kind in ("ax", "bx", "cy")]
    assert starts(simulate(jobs, policy, cluster="1x2:x+1x2:y")) == [0, 10, 0]
    jobs = [job._replace(gpu_type="", tenant=job.gpu_type) for job in jobs]
    assert starts(simulate(jobs, policy, nodes=1, quota="*=2")) == [0, 10, 0]


def test_prices_on_a_type_and_on_a_quota_prove_a_wait():
    jobs = [Job(str(k), 0, 10, 1, gpu_type="x", tenant="t") for k in range(4)]
    for limit in ({"cluster": "1x1:x+1x8:y"}, {"nodes": 1, "quota": {"t": 1}}):
        result = simulate(jobs, bound=True, **limit)
        assert (result.mean_wait_bound, result.makespan_bound) == (15, 40)
        given = check(jobs, result.schedule, certificate=result.certificate, prove=False, **limit)
        assert given.status == "optimal"


def test_what_cannot_run_is_counted_and_what_is_dropped_is_said():
    jobs = [Job("a", 0, 1, 2, nodes=2), Job("b", 0, 1, 1, gpu_type="z")]
    jobs += [Job("c", 0, 1, 3, tenant="vision"), Job("d", 0, 1, 9)]
    result = simulate(jobs, cluster="1x4:x", quota="vision=2,visoin=3")
    reasons = "no node of its type or partition", "larger than its quota"
    assert result.left_out == dict.fromkeys([*reasons, "too large for the cluster"], 1)
    assert "count of nodes cannot be met" in result.assumptions[0]
    assert "did you mean 'tenant:vision'" in result.assumptions[1]


@pytest.mark.parametrize(
    ("wishes", "gpus", "words"),
    [
        ({"gpu_type": "new"}, [0, 1], "not of its GPU type"),
        ({"partition": "fast"}, [6, 7], "or partition"),
        ({"nodes": 2}, [2, 3], "equal part on each of 2"),
        ({}, [1, 2], "scattered"),
        ({"tenant": "x"}, [6, 7], "over its quota"),
    ],
)
def test_a_forged_placement(wishes, gpus, words):
    jobs = [Job("a", 0, 5, 2, **wishes), Job("b", 0, 5, 3, tenant="x")]
    with pytest.raises(CheckError, match=words):
        check(jobs, {"a": (0, gpus), "b": (4 if "tenant" in wishes else 5, [2, 3, 4])}, **REAL)


def test_fair_share_lets_the_lighter_tenant_pass_until_usage_is_forgotten():
    jobs = [Job("a", 0, 1000, 1, tenant="heavy"), Job("b", 1, 10, 1, tenant="heavy")]
    jobs.append(Job("c", 2, 10, 1, tenant="light"))
    one = {"nodes": 1, "gpus_per_node": 1}
    assert starts(simulate(jobs, "slurm", **one)) == [0, 1010, 1000]
    assert starts(simulate(jobs, "slurm:fair-share=0", **one)) == [0, 1000, 1010]
    late = [jobs[2]._replace(id="old", submit=0, duration=5000)]
    late += [job._replace(submit=job.submit + 50_000) for job in jobs]
    assert starts(simulate(late, "slurm", **one))[2:] == [51_000, 51_010]
    assert starts(simulate(late, "slurm:half-life=3600", **one))[2:] == [51_010, 51_000]


def test_slurm_by_age_alone_is_easy_backfilling():
    jobs = oracle.random_jobs(2, 40, [1, 2, 3, 4], 300, 90)
    result = simulate(jobs, "slurm:size=0", nodes=1, gpus_per_node=4)
    assert starts(result) == oracle.starts_by_backfilling(jobs, lambda job: job.submit, 4)


def test_waits_and_fairness_by_tenant():
    result = simulate([Job("a", 0, 30, 8, tenant="x"), Job("b", 0, 10, 8, tenant="y")], nodes=1)
    rows = [(row.name, row.share, row.mean_wait, row.slowdown) for row in result.tenants]
    assert rows == [("x", Fraction(3, 4), 0, 1), ("y", Fraction(1, 4), 30, 4)]
    assert result.fairness == 25 / 34 == result.to_dict()["fairness"]
    assert "0.735" in str(result)


LONG_AND_SHORT = [("long", 0, 1000, 8), ("short", 100, 10, 8)]


def test_a_restart_is_paid_for_saved_and_replayed(tmp_path):
    result = simulate(LONG_AND_SHORT, "preempt", nodes=1, restart_cost="2.5")
    assert [stint[1:3] for stint in result.stints] == [(0, 100), (110, 1012.5), (100, 110)]
    assert (result.mean_wait, result.preemptions) == (6.25, 1)
    again = tightcut.verify(written(tmp_path, saved(result, tmp_path)))
    assert (again.stints, tightcut.run(again).correct) == (result.stints, True)
    assert simulate(LONG_AND_SHORT, "preempt", nodes=1, restart_cost=500).preemptions == 0
    assert "60 s for each restart" in str(simulate(LONG_AND_SHORT, "preempt", nodes=1).assumptions)


@pytest.mark.parametrize(
    ("forge", "words"),
    [
        (lambda file, pause: file.pop("restart_cost"), "no restart cost"),
        (lambda file, pause: pause.update(resume=109), "still runs"),
        (lambda file, pause: pause.update(resume=99), "not at work"),
        (lambda file, pause: pause.update(stop=1000, resume=1000), "not at work"),
        (lambda file, pause: pause.update(on=[0]), "needs 8"),
        (lambda file, pause: file.update(restart_cost=1), "claims"),
    ],
)
def test_a_forged_pause(forge, words, tmp_path):
    file = saved(simulate(LONG_AND_SHORT, "preempt", nodes=1), tmp_path)
    forge(file, file["jobs"][0]["pauses"][0])
    with pytest.raises(CheckError, match=words):
        tightcut.verify(written(tmp_path, file))


def test_proofs_without_preemption_are_refused_with_it():
    jobs = [("long", 0, 100, 8), ("short", 1, 1, 8)]
    proved, cut = solve(jobs, nodes=1), simulate(jobs, nodes=1, bound=True)
    for result in (proved, cut):
        with pytest.raises(CheckError, match="pre-empt"):
            check(jobs, result.schedule, certificate=result.certificate, nodes=1, restart_cost=0)
    with pytest.raises(InputError, match="no pre-emption"):
        solve(jobs, nodes=1, restart_cost=0, method="milp")


@pytest.mark.parametrize("seed", cases(range(10), quick=1))
def test_the_bound_covers_preemption(seed):
    jobs = oracle.random_jobs(seed, 4, [1, 2, 2], 3, 5)
    best = Fraction(least_with_free_preemption(jobs, 2, int), 4)
    results = compare(jobs, ["preempt"], nodes=1, gpus_per_node=2, restart_cost=0).results
    assert best / 4 <= results["preempt"][0].bound <= best <= results["preempt"][0].value
