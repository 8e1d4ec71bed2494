"""Optima and bounds, against brute force, closed forms and each other."""

from fractions import Fraction
from itertools import accumulate, combinations

import numpy as np
import pytest
from scipy.optimize import linprog

import tightcut
from tightcut import InputError
from tightcut.certificates.jobs.prices import Market
from tightcut.certificates.jobs.states import StateSpace
from tightcut.certificates.jobs.verdict import check
from tightcut.instances.jobs.problem import Cluster, Objective, make_problem
from tightcut.jobs import compare, place, simulate, solve
from tightcut.schedules.jobs.solution import Certificate, Solution, StateProof
from tightcut.solvers.clock import Clock
from tightcut.solvers.jobs.offline.state_search import BranchAndBound

import job_oracles as oracle
from harness import REPOSITORY, cases

EXAMPLE = REPOSITORY / "examples" / "jobs.csv"


@pytest.mark.parametrize("seed", cases(range(16), quick=3))
def test_against_brute_force(seed):
    count, nodes, per_node = [(5, 1, 4), (5, 2, 3), (4, 3, 3), (5, 2, 5)][seed % 4]
    jobs = oracle.random_jobs(seed, count, range(2, min(nodes * per_node, 7) + 1), 5, 7)
    best = oracle.best_by_brute_force(jobs, nodes, per_node)
    for objective, value in zip(("mean-wait", "makespan"), best, strict=True):
        result = solve(jobs, objective, nodes=nodes, gpus_per_node=per_node)
        assert (result.status, result.value) == ("optimal", value)
        assert result.mean_wait_bound <= best[0]
        assert result.makespan_bound <= best[1]


@pytest.mark.parametrize("seed", cases(range(12), quick=2))
def test_branch_and_bound_needs_no_good_start(seed):
    jobs, objective = oracle.random_jobs(seed, 5, [1, 2, 2, 3, 4], 6, 9), [*Objective][seed % 2]
    problem, found = make_problem(tightcut.jobs.load_trace(jobs), Cluster(2, 3)), []
    real, pooled = (StateSpace(p, objective, None) for p in (problem, problem.pooled()))
    search = BranchAndBound(real, pooled, 10**6, found.append, Clock())
    states = search.run()
    proof = StateProof(objective, search.target, *states)
    verdict = check(Solution(problem, found[-1], "", Certificate(None, proof), objective))
    assert verdict.value == verdict.bound == oracle.best_by_brute_force(jobs, 2, 3)[seed % 2]


@pytest.mark.parametrize("seed", cases(range(8), quick=1))
def test_the_milp_and_the_search_agree(seed):
    jobs = oracle.random_jobs(seed, 6, [2, 3, 3, 4, 5, 6], 400, 900)
    objective = ("mean-wait", "makespan")[seed % 2]
    result = solve(jobs, objective, method="milp", nodes=2, gpus_per_node=4)
    assert (result.status, result.method) == ("optimal", "milp")
    assert result.to_dict()["solver_bound"] == pytest.approx(float(result.value), rel=1e-5)


def test_one_gpu_is_best_served_shortest_first():
    durations = [9, 2, 7, 4, 4, 11, 1, 30, 8, 3, 6, 5]
    result = solve([(k, 0, p, 1) for k, p in enumerate(durations)], nodes=1, gpus_per_node=1)
    assert result.status == "optimal"
    assert result.mean_wait == Fraction(sum(accumulate(sorted(durations)[:-1])), 12)


def test_the_optimum_may_leave_gpus_idle():
    result = solve([("long", 0, 100, 8), ("short", 1, 1, 8)], nodes=1)
    assert [run.start for run in result.schedule] == [2, 1]


def test_nodes_cost_what_pooled_gpus_would_not():
    jobs = [(k, 0, 10, 5) for k in range(3)]
    assert solve(jobs, nodes=1, gpus_per_node=16).mean_wait == 0
    result = solve(jobs, nodes=2, gpus_per_node=8)
    assert (result.status, result.mean_wait) == ("optimal", Fraction(10, 3))
    assert result.makespan_bound == 15  # Two at a time.


@pytest.mark.slow
def test_prices_come_close_to_the_time_indexed_lp():
    jobs, horizon = oracle.random_jobs(1, 25, [1, 2, 4], 40, 12), 130
    columns = [(job, s) for job in jobs for s in range(job.submit, horizon)]
    relaxation = linprog(
        [s - job.submit for job, s in columns],
        A_ub=[[j.gpus * (s <= t < s + j.duration) for j, s in columns] for t in range(horizon)],
        b_ub=np.full(horizon, 4),
        A_eq=[[job is other for other, _ in columns] for job in jobs],
        b_eq=np.ones(len(jobs)),
    )
    solution = simulate(jobs, "shortest-gpu", nodes=1, gpus_per_node=4, bound=True).solution
    total = Market(solution.problem, solution.certificate.prices).wait_bound()
    assert 0.97 * relaxation.fun <= total <= relaxation.fun + 1


@pytest.mark.slow
def test_a_large_trace_gets_a_schedule_and_a_bound():
    result = solve("mixed:200@20")
    assert result.status == "feasible"
    assert 0 < result.bound < result.value <= simulate("mixed:200@20", "hps").mean_wait


def test_running_out_of_time_leaves_a_checked_schedule():
    result = solve("uniform:30@1000", nodes=3, time_limit=0.01)
    assert (result.status, result.stop) == ("feasible", "time-limit")


def test_the_model_is_written_or_refused_by_size(tmp_path):
    solve(EXAMPLE, nodes=2, first=4, method="milp", write_model=tmp_path / "jobs.lp")
    assert "ahead(0_1)" in (tmp_path / "jobs.lp").read_text()
    with pytest.raises(InputError, match="at most 40 jobs"):
        solve("mixed:41", method="milp")


def test_the_gap_is_shown_when_time_runs_out_before_any_bound():
    assert "proved bound 0 s, gap 100%" in str(solve(EXAMPLE, nodes=2, time_limit=1e-9))


def test_a_small_comparison_is_against_the_optimum():
    best, comparison = solve(EXAMPLE, nodes=2), compare(EXAMPLE, nodes=2)
    assert best.status == "optimal"
    for policy, (result,) in comparison.results.items():
        gap = float(1 - best.mean_wait / result.mean_wait)
        assert comparison.interval(policy, "mean_wait_gap") == (gap, None)


def test_confidence_intervals():
    comparison = compare("uniform:40@40", ["fifo"], seeds=3, seed=5, nodes=2)
    waits = [float(simulate("uniform:40@40", seed=seed, nodes=2).mean_wait) for seed in (5, 6, 7)]
    expected = np.mean(waits), 4.3027 * np.std(waits, ddof=1) / 3**0.5
    assert comparison.interval("fifo", "mean_wait") == pytest.approx(expected, rel=1e-4)


def test_a_pair_gets_the_double_link():
    placing = place([("pair", 0, 9, 2), ("alone", 0, 9, 1), ("gang", 9, 9, 16)], "dgx1", nodes=2)
    assert placing.rated == [("pair", 2, 50, 25)]
    assert (placing.gain, placing.to_dict()["not_rated"]) == (1, 1)


@pytest.mark.slow
def test_each_job_gets_the_best_free_gpus():
    def algbw(gpus):
        try:
            return tightcut.solve(tightcut.load_topology("dgx1", ranks=gpus), "allreduce").algbw
        except InputError:
            return 0

    placing = place(oracle.random_jobs(4, 12, [1, 2, 3, 4], 30, 20), "dgx1")
    runs, rates = placing.result.schedule, {job.id: job.algbw for job in placing.rated}
    assert (len(rates), placing.cut_short) == (sum(run.job.gpus > 1 for run in runs), 0)
    for k, (job, start, gpus) in enumerate(runs):
        held = {gpu for r in runs[:k] if r.start + r.job.duration > start for gpu in r.gpus}
        if job.gpus > 1:
            choices = combinations(set(range(8)) - held, job.gpus)
            assert rates[job.id] == algbw(gpus) == max(map(algbw, choices))


def test_on_uniform_boxes_it_is_best_fit():
    jobs = [*oracle.random_jobs(1, 15, [1, 2, 4], 30, 20), ("all", 40, 5, 16)]
    placing = place(jobs, "dgx-a100:2", gpus_per_node=8)
    assert (placing.gain, placing.result.schedule) == (0, placing.best_fit.schedule)
    assert placing.rated[-1].algbw == Fraction(520, 3)


def test_a_gang_avoids_a_slow_node():
    fabric = tightcut.load_topology("dgx-a100:3")
    for gpu in range(8):
        fabric = fabric.with_bandwidth(f"gpu{gpu}", "network", 5)
    placing = place([("gang", 0, 1, 16)], fabric, gpus_per_node=8)
    assert placing.result.schedule[0].gpus == tuple(range(8, 24))
    assert placing.rated == [("gang", 16, Fraction(520, 3), 40)]


def test_a_topology_must_match_the_cluster():
    with pytest.raises(InputError, match="one node of 4 or the whole cluster of 12"):
        place("mixed:5", "dgx1", nodes=3, gpus_per_node=4)
