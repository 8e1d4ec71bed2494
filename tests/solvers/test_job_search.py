"""Local search, windows and the stronger bounds, against brute force and plain recounts."""

import random
from fractions import Fraction
from itertools import combinations

import pytest

from tightcut import CheckError
from tightcut.certificates.jobs.conflicts import wait_bound_with_cuts
from tightcut.certificates.jobs.prices import Market
from tightcut.certificates.jobs.schedule import check_schedule
from tightcut.instances.jobs.problem import Objective
from tightcut.jobs import check, simulate, solve
from tightcut.jobs.stating import state_problem
from tightcut.schedules.jobs.solution import ConflictCuts, Prices
from tightcut.solvers.clock import Clock
from tightcut.solvers.jobs.offline.annealing import Annealer
from tightcut.solvers.jobs.offline.windows import solve_windows
from tightcut.solvers.kernel import Kernel, always_compiling

import job_oracles as oracle
from cluster_oracles import NODES, QUOTAS, least_with_free_preemption, random_requests
from harness import cases, shared_file


def annealed(jobs, objective=Objective.MEAN_WAIT, effort=600, seed=0, **cluster):
    start = simulate(jobs, **cluster).solution
    annealer = Annealer(start.problem, objective, seed)
    annealer.run(start.schedule, None, Clock().budget(), effort, 0)
    check_schedule(start.problem, annealer.best)
    return start.problem, annealer


def test_annealing_holds_a_long_job_back():
    jobs = [("long", 0, 100, 8), ("a", 1, 1, 8), ("b", 3, 1, 8)]
    assert annealed(jobs, nodes=1)[1].best.starts == [4, 1, 3]


@pytest.mark.parametrize("seed", cases(range(8), quick=2))
def test_partial_simulations_add_up_to_the_true_cost(seed):
    objective, jobs = [*Objective][seed % 2], random_requests(seed, 14, span=40)
    problem, annealer = annealed(jobs, objective, cluster=NODES, quota=QUOTAS)
    costs = sum(annealer.best.waits(problem)), max(annealer.best.ends(problem))
    assert annealer._least == costs[seed % 2]


@pytest.mark.parametrize("seed", cases(range(8), quick=2))
def test_a_window_that_holds_every_job_is_solved_exactly(seed):
    jobs = [job._replace(submit=0) for job in oracle.random_jobs(seed, 5, [1, 2, 3], 1, 7)]
    start = simulate(jobs, nodes=1, gpus_per_node=4).solution
    schedule = solve_windows(start.problem, start.schedule, Clock())
    check_schedule(start.problem, schedule)
    assert Fraction(sum(schedule.starts), 5) == oracle.best_by_brute_force(jobs, 1, 4)[0]


def test_windows_keep_to_quotas_and_to_the_jobs_outside():
    start = simulate(random_requests(0, 14, span=20), cluster=NODES, quota=QUOTAS).solution
    schedule = solve_windows(start.problem, start.schedule, Clock())
    check_schedule(start.problem, schedule)
    assert sum(schedule.starts) < sum(start.schedule.starts)


def test_solve_searches_until_its_time_is_up(clock, monkeypatch):
    monkeypatch.setattr("tightcut.solvers.jobs.offline.annealing._RUN_EFFORT", 2)
    jobs = [(k, 200 * (k // 2) + k % 2, 1 if k % 2 else 100, 8) for k in range(66)]
    clock.tick = 1
    result = solve(jobs, nodes=1, time_limit=400)
    assert (result.method, result.status) == ("annealing", "feasible")
    assert result.value < simulate(jobs, "shortest", nodes=1).value
    assert clock.seconds > 370


def random_prices(rng, scale):
    rates = {block: [rng.randrange(4) for _ in range(5)] for block in (1, 2)}
    return Prices(sorted(rng.sample(range(-2, 20), 6)), rates, scale)


@pytest.mark.parametrize("seed", cases(range(12), quick=3))
def test_any_cuts_give_the_plain_recount_and_a_true_bound(seed):
    rng, jobs = random.Random(seed), oracle.random_jobs(seed, 4, [1, 2, 3, 4], 8, 7)
    problem = state_problem(jobs, 0, nodes=1, gpus_per_node=4)
    rows = list(zip(problem.submits, problem.durations, problem.sizes, strict=True))
    for _ in range(10):
        cuts = ConflictCuts(random_prices(rng, 30), [rng.randint(0, 30) for _ in jobs])
        market, total = Market(problem, cuts.prices), 0
        for j, (submit, duration, size) in enumerate(rows):
            charges = []
            for start in range(submit, 30):
                charge = (30 - cuts.shares[j]) * (start - submit)
                for k, (r, p, g) in enumerate(rows):
                    if size > 2 and k != j and size + g > 4 and start < r + p:
                        charge += cuts.shares[k] * max(0, start + duration - max(start, r))
                charges.append(charge + market.rent_of(j).of_run(start, duration))
            total += min(charges)
        bound = wait_bound_with_cuts(problem, cuts)
        assert bound == max(0, -((market.supply_rent - total) // 30))
    assert bound <= 4 * oracle.best_by_brute_force(jobs, 1, 4)[0]


def test_cuts_see_short_jobs_behind_a_long_one():
    jobs = [("long", 0, 100, 8), *((k, 20 * k, 1, 8) for k in range(1, 30))]
    result = simulate(jobs, "shortest", nodes=1, bound=True)
    prices_only = result.certificate._replace(cuts=None)
    weaker = check(jobs, result.schedule, certificate=prices_only, prove=False, nodes=1)
    assert weaker.bound < 0.6 * result.value < 0.8 * result.value < result.bound
    cuts = result.certificate.cuts
    forged = prices_only._replace(cuts=cuts._replace(shares=[2 * cuts.prices.denominator] * 30))
    with pytest.raises(CheckError, match="share from 0 to 1"):
        check(jobs, result.schedule, certificate=forged, nodes=1)


@pytest.mark.parametrize("seed", cases(range(12), quick=3))
def test_any_prices_give_true_charges_in_pieces_and_true_counts(seed):
    rng, jobs = random.Random(seed), oracle.random_jobs(seed, 3, [1, 2], 3, 3)
    options = {"nodes": 1, "gpus_per_node": 2, "starved_after": 1}
    problem = state_problem(jobs, 0, restart_cost=0, **options)
    starved = least_with_free_preemption(jobs, 2, lambda wait: wait > 1)
    for _ in range(10):
        prices = random_prices(rng, rng.randint(1, 9))
        market, (submit, duration) = Market(problem, prices), (problem.submits[1], jobs[1].duration)
        rates = {t: market.rent_of(1).of_run(t, 1) for t in range(submit, 24)}
        charges = (
            (ticks[-1] + 1 - submit - duration) * prices.denominator + sum(map(rates.get, ticks))
            for ticks in combinations(rates, duration)
        )
        assert market._least_charge_in_pieces(1, 10**9) == min(charges)
        unbroken = Market(state_problem(jobs, 0, **options), prices)
        assert market.starved_bound() <= min(starved, unbroken.starved_bound())


@pytest.mark.slow
@pytest.mark.skipif(Kernel.is_disabled, reason="NUMBA_DISABLE_JIT is set")
def test_interpreted_equals_compiled(monkeypatch):
    def compute():
        _, annealer = annealed(random_requests(1, 14, span=40), cluster=NODES, quota=QUOTAS)
        bounds = (simulate("uniform:5@100", nodes=1, bound=True, restart_cost=c) for c in (None, 9))
        return annealer.best, [result.solution.certificate for result in bounds]

    with always_compiling():
        compiled = compute()
    monkeypatch.setattr(Kernel, "is_disabled", True)
    assert compute() == compiled


@pytest.mark.slow
def test_helios_is_far_better_than_any_policy():
    helios = shared_file("traces/helios_venus_2vc_sept.csv")
    assert annealed(helios, effort=10_000_000, nodes=22)[1]._least / 1867 < 2000  # Policies: 3,934.
