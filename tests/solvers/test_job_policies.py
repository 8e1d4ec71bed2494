"""The simulator and its policies, against worked examples and a plain second simulator."""

import math
import statistics
from fractions import Fraction

import pytest

import tightcut
from tightcut import InputError
from tightcut.instances.jobs.problem import Cluster, make_problem
from tightcut.jobs import Job, load_trace, simulate
from tightcut.solvers.jobs.online.policies import PolicyName
from tightcut.solvers.jobs.online.priorities import Hps
from tightcut.solvers.jobs.online.simulator import estimates_of

import job_oracles as oracle
from harness import REPOSITORY, shared_file, written

BLOCKED = [("a", 0, 100, 2), ("b", 10, 50, 4), ("c", 20, 30, 1), ("d", 30, 200, 2)]


def starts(jobs, policy, nodes=1, gpus_per_node=4, **options):
    result = simulate(jobs, policy, nodes=nodes, gpus_per_node=gpus_per_node, **options)
    return [run.start for run in result.schedule]


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ("fifo", [0, 100, 150, 150]),
        ("sjf", [0, 250, 20, 50]),
        ("shortest", [0, 100, 20, 150]),
        ("easy", [0, 100, 20, 150]),  # c ends before b's reservation, and d would not.
    ],
)
def test_a_blocked_queue(policy, expected):
    assert starts(BLOCKED, policy) == expected


def test_the_figures_of_a_worked_example():
    result = simulate(BLOCKED, "fifo", nodes=1, gpus_per_node=4, starved_after=120)
    assert (result.mean_wait, result.makespan, result.starved) == (85, 350, 1)
    assert (result.p95_wait, result.max_wait) == (130, 130)
    assert result.wait_variance == statistics.variance(map(Fraction, [0, 90, 130, 120]))
    assert result.utilization == Fraction(200 + 200 + 30 + 400, 4 * 350)
    assert result.jobs_per_hour == Fraction(4 * 3600, 350)
    assert result.fragmentation == Fraction(100 * 2 + 30 * 1 + 170 * 2, 4 * 350)


def test_best_fit_keeps_room_that_first_fit_spends():
    jobs = [("a", 0, 9, 2), ("b", 0, 9, 3), ("c", 0, 9, 1), ("d", 0, 9, 2)]
    assert starts(jobs, "fifo", 2, placement="best-fit") == [0, 0, 0, 0]
    assert starts(jobs, "fifo", 2, placement="first-fit") == [0, 0, 0, 9]


def test_a_gang_fills_whole_nodes_and_part_of_one():
    result = simulate([("a", 0, 5, 1), ("gang", 1, 5, 10)], nodes=3, gpus_per_node=4)
    assert sorted(result.schedule[1].gpus) == [1, 2, *range(4, 12)]


def test_decimal_times_are_exact():
    jobs = [("a", 0.1, 0.2, 4), ("b", "0.3", "1/4", 4), ("c", 0.3, 1, 4)]
    assert starts(jobs, "easy") == [Fraction(1, 10), Fraction(3, 10), Fraction(11, 20)]


@pytest.mark.parametrize(
    ("seconds", "gpus", "wait", "score"),
    [
        *[(1800, 2, w, s) for w, s in [(0, 0.4444), (600, 0.2963), (1800, 0.8889), (9e9, 0.8889)]],
        (8 * 3600, 8, 1800, 0.0741),
        (600, 1, 0, 0.6857),
    ],
)
def test_hps_scores(seconds, gpus, wait, score):
    assert round(Hps().score(Hps().divisor(seconds, gpus), wait), 4) == score


@pytest.mark.parametrize("policy", oracle.PICKS)
@pytest.mark.parametrize("seed", range(4))
def test_against_a_plain_simulator(policy, seed):
    jobs = oracle.random_jobs(seed, 60, [1, 1, 1, 2, 2, 3, 4, 6, 9], 9000, [900, 5000][seed // 2])
    if seed == 1:  # Many ties.
        jobs = [
            j._replace(submit=j.submit // 600 * 600, duration=j.duration // 300 * 300 + 300)
            for j in jobs
        ]
    expected = oracle.starts_by_picking(jobs, oracle.PICKS[policy], 3, 4, best_fit=seed % 2)
    assert starts(jobs, policy, 3, placement=["first-fit", "best-fit"][seed % 2]) == expected


@pytest.mark.parametrize("seed", range(6))
def test_backfilling_against_its_definition(seed):
    jobs = oracle.random_jobs(seed, 30, [1, 1, 2, 3, 5, 8], 300, 60)
    keys = {
        "easy": lambda job: job.submit,
        "deadline:patience=90": lambda job: job.submit + min(job.gpus * job.duration, 90),
    }
    for policy, key in keys.items():
        assert starts(jobs, policy, 1, 8) == oracle.starts_by_backfilling(jobs, key, 8)


@pytest.mark.parametrize("seed", range(10))
def test_easy_never_delays_the_first_in_the_queue(seed):
    jobs = oracle.random_jobs(seed, 60, [1, 1, 2, 3, 4, 6, 8, 9], 300, 60)
    runs = simulate(jobs, "easy", nodes=3, gpus_per_node=4).schedule
    for k, head in enumerate(runs):
        now = max([head.job.submit, *(run.start for run in runs[:k])])
        placed = {
            run.job: (run.start, [sum(gpu // 4 == n for gpu in run.gpus) for n in range(3)])
            for other, run in enumerate(runs)
            if other < k or (other > k and run.start < now)
        }
        while not oracle.place(head.job.gpus, oracle.free_at(now, placed, 3, 4), 4, True):
            now += 1
        assert head.start <= now


def test_a_stream_of_small_jobs_starves_a_large_one_under_hps_but_not_under_deadline():
    jobs = [(k, 400 * k, 600, 1) for k in range(500)] + [("large", 1, 8 * 3600, 8)]
    assert starts(jobs, "hps", 1, 8)[1] > 400 * 499
    assert starts(jobs, "deadline:patience=3600", 1, 8)[1] <= 1 + 3600 + 600


@pytest.mark.parametrize("seed", range(5))
def test_the_deadline_policy_keeps_its_bound_on_waiting(seed):
    jobs = oracle.random_jobs(seed, 150, [1, 1, 1, 2, 4, 6, 12], 3000, 60)
    runs = simulate(jobs, "deadline:patience=50", nodes=3, gpus_per_node=4).schedule
    due = [(job.submit + min(job.gpus * job.duration, 50), k) for k, job in enumerate(jobs)]
    for run, rank in zip(runs, due, strict=True):
        ahead = sum(d < rank and other.start > rank[0] for other, d in zip(runs, due, strict=True))
        assert run.start <= rank[0] + (ahead + 1) * 60


@pytest.mark.parametrize("policy", PolicyName)
def test_invariants_under_noise(policy):
    jobs = oracle.random_jobs(7, 120, [1, 2, 3, 4, 8, 10], 2000, 200)
    options = {"nodes": 3, "gpus_per_node": 4, "noise": 1, "seed": 3}
    result = simulate(jobs, policy, **options)
    assert result.schedule == simulate(jobs, policy, **options).schedule
    assert tightcut.run(result).correct
    assert result.utilization * 12 * result.makespan == sum(j.gpus * j.duration for j in jobs)
    ignores_durations = result.schedule == simulate(jobs, policy, **options | {"seed": 4}).schedule
    assert ignores_durations == (policy in ("fifo", "sjf"))


def test_noise_is_log_normal():
    problem = make_problem(load_trace("uniform:4000"), Cluster(8, 8))
    pairs = zip(estimates_of(problem, 0.5, 1), problem.durations, strict=True)
    errors = [math.log(estimate / duration) for estimate, duration in pairs]
    assert (statistics.fmean(errors), statistics.stdev(errors)) == pytest.approx((0, 0.5), abs=0.03)


def test_policies_see_estimates_and_jobs_run_their_durations():
    jobs = [Job("a", 0, 10, 4, estimate=99), Job("b", 0, 50, 4, estimate=1)]
    assert starts(jobs, "shortest") == [50, 0]


@pytest.mark.parametrize(
    ("policy", "same_as"),
    [
        ("deadline:patience=0", "easy"),
        ("pbs:efficiency=1e9,small=99", "shortest"),
        ("HPS: threshold=1e9, gpu_scale=1e12", "shortest"),
        ("sbs:max-gpus=0,time-scale=1e12,gpu-scale=1e12", "pbs:efficiency=0"),
    ],
)
def test_parameters(policy, same_as):
    jobs = oracle.random_jobs(2, 40, [1, 2, 4], 3000, 5000)
    assert starts(jobs, policy) == starts(jobs, same_as)
    assert starts(jobs, policy) != starts(jobs, policy.partition(":")[0])


def test_own_policies(tmp_path):
    jobs = oracle.random_jobs(3, 40, [1, 2, 4], 3000, 900)
    assert starts(jobs, lambda job: job.gpus * job.estimate) == starts(jobs, "shortest-gpu")
    assert starts(jobs, lambda job, now: job.submit - now) == starts(jobs, "fifo")
    path = written(tmp_path, "import math\ndef rank(job): return math.log(job.gpus)", "mine.py")
    assert starts(jobs, f"{path}:rank") == starts(jobs, "sjf")
    example = REPOSITORY / "examples" / "own_policy.py"
    assert starts(BLOCKED, f"{example}:ShortestThatFits") == [0, 250, 20, 50]


class Idle:
    def pick(self, waiting, now, widest):
        return None


class Inventive:
    def pick(self, waiting, now, widest):
        return "a"


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        ("lifo", "choose from fifo"),
        ("hps:bost=3", "no parameter 'bost'; it has threshold"),
        ("fifo:x=1", "it has none"),
        ("hps:max-wait=0", "must be from"),
        ("sbs:min-batch=6", "above max-batch"),
        ("absent.py:rank", "no such file"),
        (3, "a policy is a name"),
        (Idle, "waiting for ever"),
        (Inventive(), "no waiting job"),
        (lambda job: job.duration, r"test_job_policies.py, line \d+: AttributeError"),
        (lambda job: math.nan, "ranks job 'a' as nan"),
        (lambda job, now: None, "ranks job 'a' as None"),
    ],
)
def test_bad_policies(policy, words):
    with pytest.raises(InputError, match=words):
        starts(BLOCKED, policy)


def test_a_real_trace_with_gang_jobs():
    trace = load_trace(shared_file("traces/helios_venus_2vc_sept.csv"))
    result = simulate(trace, "easy", nodes=16, gpus_per_node=8)
    assert (result.jobs, result.left_out) == (1867 - 45, {"too large for the cluster": 45})
