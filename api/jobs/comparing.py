"""`compare`."""

from collections.abc import Iterable
from typing import Any, Unpack

from tightcut.certificates.jobs.verdict import judge, proved_bounds
from tightcut.instances.errors import InputError, choose, option, quoted
from tightcut.instances.exact import Number, whole
from tightcut.instances.jobs.generator import is_workload
from tightcut.instances.jobs.loading import MAX_SEED, TraceSource
from tightcut.instances.jobs.trace import left_out_text
from tightcut.jobs.stating import (
    ProblemOptions,
    announce,
    checked_noise,
    log,
    noisy_estimates,
    state_problem,
)
from tightcut.reports.jobs.comparison import Comparison
from tightcut.reports.jobs.result import Result
from tightcut.schedules.jobs.solution import Solution
from tightcut.solvers.clock import Clock, Progress
from tightcut.solvers.effort import Effort
from tightcut.solvers.jobs.methods import certify_mean_wait
from tightcut.solvers.jobs.online.placement import Placement, placer
from tightcut.solvers.jobs.online.policies import (
    Policy,
    PolicySource,
    built_in_policies,
    find_policy,
)
from tightcut.solvers.jobs.online.simulator import simulate

DEFAULT_SEEDS = 5
MAX_SEEDS = 1000
MAX_JOBS_HELD = 20_000_000


def compare(
    trace: TraceSource,
    policies: Iterable[PolicySource] | None = None,
    *,
    placement: str = "best-fit",
    noise: Number = 0,
    seeds: int | None = None,
    seed: int = 0,
    time_limit: float | None = None,
    progress: Progress | None = None,
    **options: Unpack[ProblemOptions],
) -> Comparison:
    """Policies side by side on the same jobs and estimates, each with its gap to proved bounds.

    Args:
        policies: All that are built in, by default; "preempt" only with a `restart_cost`.
        seeds: How many runs, from `seed` on. A seed draws the workload, if that is generated,
            and the noise. The default is 5, or 1 if there is nothing to draw.
        time_limit: Seconds for each bound on the mean wait. Up to 12 jobs, that is the optimum.

    The other arguments are as for `simulate`.
    """
    chosen, rule = distinct_policies(policies, options), choose(Placement, placement, "placement")
    is_random = is_workload(trace) or checked_noise(noise) > 0
    default = DEFAULT_SEEDS if is_random else 1
    count = whole(default if seeds is None else seeds, "the number of seeds", 1, MAX_SEEDS)
    first = whole(seed, "the seed", 0, MAX_SEED - count)
    problem = announce(state_problem(trace, first, chosen, **options))
    if count * len(chosen) * len(problem.jobs) > MAX_JOBS_HELD:
        raise InputError(f"jobs x policies x seeds is above the limit of {MAX_JOBS_HELD:,}")
    if count > 1 and not is_random:
        log.info(
            "every seed gives the same schedules of this trace; %s makes them differ",
            option("noise"),
        )
    Clock.start(time_limit)  # A bad limit is refused before the work.
    clock = Clock(progress=progress)
    results: dict[str, list[Result]] = {policy.name: [] for policy in chosen}
    for run in range(first, first + count):
        if run > first and is_workload(trace):
            problem = state_problem(trace, run, chosen, **options)
            if problem.left_out:
                log.info("left out with seed %d: %s", run, left_out_text(problem.left_out))
        estimates, place, runs = noisy_estimates(problem, noise, run), placer(problem, rule), []
        for name, make_queue in chosen:
            effort, stage = Effort(), f"simulating {name}, seed {run}"
            with effort.timing("solve"):
                schedule = simulate(problem, make_queue, place, estimates, clock, stage)
            runs.append((name, schedule, effort))
        if run == first or is_workload(trace):
            schedules = [schedule for _, schedule, _ in runs]
            certificate = certify_mean_wait(problem, schedules, Clock.start(time_limit, progress))
            clock.step("checking")
            bounds = proved_bounds(problem, certificate)
        for name, schedule, effort in runs:
            solution = Solution(problem, schedule, name, certificate)
            with effort.timing("check"):
                results[name].append(Result(solution, judge(solution, bounds), effort))
    return Comparison(results, range(first, first + count))


def distinct_policies(
    sources: Iterable[PolicySource] | None, options: ProblemOptions
) -> list[Policy]:
    is_one = sources is not None and (isinstance(sources, str) or not isinstance(sources, Iterable))
    built_in = built_in_policies(may_preempt=options.get("restart_cost") is not None)
    listed: Any = [sources] if is_one else sources or built_in
    policies = [find_policy(source) for source in listed]
    names = [policy.name for policy in policies]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two policies are called {quoted(repeated[0])}; give each its own name")
    return policies
