"""`simulate`."""

from dataclasses import replace
from typing import Unpack

from tightcut.certificates.jobs.verdict import check
from tightcut.instances.errors import choose
from tightcut.instances.exact import Number
from tightcut.instances.jobs.loading import TraceSource
from tightcut.jobs.stating import ProblemOptions, announce, noisy_estimates, state_problem
from tightcut.reports.jobs.result import Result
from tightcut.schedules.jobs.solution import Certificate, Solution
from tightcut.solvers.clock import Clock, Progress
from tightcut.solvers.effort import Effort
from tightcut.solvers.jobs.online import simulator
from tightcut.solvers.jobs.online.placement import Placement, placer
from tightcut.solvers.jobs.online.policies import PolicySource, find_policy


def simulate(
    trace: TraceSource,
    policy: PolicySource = "fifo",
    *,
    placement: str = "best-fit",
    noise: Number = 0,
    seed: int = 0,
    bound: bool = False,
    progress: Progress | None = None,
    **options: Unpack[ProblemOptions],
) -> Result:
    """The schedule that a policy makes of a trace, checked and measured in exact arithmetic.

    Args:
        trace: A `Trace`, or anything that `load_trace` takes.
        policy: "fifo", "sjf", "shortest", "shortest-gpu", "hps", "pbs", "sbs", "easy",
            "deadline", "slurm" or "preempt", with any parameters as in "hps:boost=3". Or your
            own: a function of (job) or (job, now) whose least value goes first, or a class with
            pick(waiting, now, widest).
        date_order, requested_times: As for `load_trace`.
        nodes: The size of the cluster; 8 by default for a generated workload.
        gpus_per_node: 8 by default.
        cluster: In place of those two: slurm.conf, the output of sinfo, a table of nodes, groups
            such as "4x8:a100@train+2x4:v100", or rows of (nodes, GPUs, type, partitions).
        quota: The most GPUs that tenants and users hold at once, as in "vision=64" or
            `{"vision": 64, "user:*": 8}`, or the output of sacctmgr, or a list of those.
        restart_cost: Allows pre-emption. A job runs this many seconds longer for each restart.
        first: Take only this many jobs, in order of submission.
        starved_after: A job that waits longer is starved; 1800 seconds by default.
        placement: "best-fit" or "first-fit".
        noise: The standard deviation of the logarithm of the error in the estimated durations.
        seed: For the noise, and for a generated workload.
        bound: Also prove a bound on the mean wait, which takes longer than the simulation.
        progress: Called now and then with the stage and the part of it done, or None.
    """
    chosen, rule = find_policy(policy), choose(Placement, placement, "placement")
    problem = announce(state_problem(trace, seed, [chosen], **options))
    clock, effort = Clock(progress=progress), Effort()
    with effort.timing("solve"):
        estimates, place = noisy_estimates(problem, noise, seed), placer(problem, rule)
        schedule = simulator.simulate(problem, chosen.make_queue, place, estimates, clock)
        solution = Solution(problem, schedule, chosen.name)
        if bound:
            from tightcut.solvers.jobs.bounds.price_ascent import find_cuts, price_waits

            prices = price_waits(problem, schedule, clock).prices
            certificate = Certificate(prices, cuts=find_cuts(problem, schedule, clock))
            solution = replace(solution, certificate=certificate)
    return checked(solution, clock, effort)


def checked(solution: Solution, clock: Clock, effort: Effort) -> Result:
    clock.report("checking")
    with effort.timing("check"):
        return Result(solution, check(solution), effort)
