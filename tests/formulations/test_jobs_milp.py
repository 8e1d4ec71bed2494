"""The MILP of offline job scheduling alone, against all orders and all choices of nodes."""

import pyomo.environ as pyo
import pytest

from tightcut.certificates.jobs.schedule import check_schedule, measure
from tightcut.formulations.jobs.milp import OfflineMilp
from tightcut.instances.jobs.loading import load_trace
from tightcut.instances.jobs.problem import Cluster, Objective, make_problem
from tightcut.solvers.backends.modellers import solve_model
from tightcut.solvers.clock import Clock

import job_oracles as oracle


@pytest.mark.parametrize("objective", Objective)
@pytest.mark.parametrize("seed", range(6))
def test_it_decodes_to_a_best_schedule_whatever_the_cutoff(seed, objective):
    jobs = oracle.random_jobs(seed, 4, [1, 2, 2, 3, 4, 5], 4, 9)
    problem, is_wait = make_problem(load_trace(jobs), Cluster(2, 3)), objective == "mean-wait"
    best = oracle.best_by_brute_force(jobs, 2, 3)[0 if is_wait else 1]
    least_cutoff = int(best * len(jobs) if is_wait else best)
    for cutoff in (least_cutoff, least_cutoff + 100):
        milp = OfflineMilp(problem, objective, cutoff)
        assert solve_model(milp.model, "highs", Clock()).has_solution
        assert pyo.value(milp.model.cost) == pytest.approx(float(best), abs=1e-3)
        check_schedule(problem, schedule := milp.decode())
        metrics = measure(problem, schedule)
        assert (metrics.mean_wait if is_wait else metrics.makespan) == best
