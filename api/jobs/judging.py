"""`check`: a schedule that its user has built, judged like any other."""

from dataclasses import replace
from typing import Any, Unpack

from tightcut.instances.errors import choose
from tightcut.instances.jobs.loading import TraceSource
from tightcut.instances.jobs.problem import Objective, Problem
from tightcut.jobs.simulating import checked
from tightcut.jobs.stating import ProblemOptions, announce, state_problem
from tightcut.reports.jobs.result import Result
from tightcut.schedules.given import GIVEN, faults_of
from tightcut.schedules.jobs.named import Certificate, number_certificate, number_runs
from tightcut.schedules.jobs.solution import Schedule, Solution
from tightcut.schedules.status import Status, Stop
from tightcut.solvers.clock import Clock, Progress
from tightcut.solvers.effort import Effort
from tightcut.solvers.jobs.methods import prove_bound
from tightcut.solvers.jobs.online.given_starts import place_at
from tightcut.solvers.jobs.search import ScheduleOptions, ScheduleSearch


def check(
    trace: TraceSource,
    schedule: Any,
    objective: str = "mean-wait",
    *,
    certificate: Certificate | None = None,
    prove: bool = True,
    time_limit: float | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    **options: Unpack[ProblemOptions],
) -> Result:
    """Your own schedule, checked, measured and set against a proved bound.

    The schedule is kept as it is. If it or the certificate is wrong, `CheckError` says where.

    Args:
        schedule: Rows of (job, start, gpus), or a dictionary from job to (start, gpus). A job is
            a `Job` or its id. Give the starts alone to have the jobs placed by best fit.
        certificate: Your own evidence for a bound, such as prices.
        prove: Whether to search for a bound where the certificate leaves a gap.
        time_limit: Seconds for that search. The other arguments are as for `solve`.

    >>> check([("a", 0, 100, 8), ("b", 0, 10, 8)], {"a": 10, "b": 0}, nodes=1)
    <Result: 2 jobs, optimal, mean-wait 5>
    """
    clock, goal = Clock.start(time_limit, progress), choose(Objective, objective, "objective")
    problem = announce(state_problem(trace, seed, **options))
    solution = Solution(problem, schedule_of(schedule, problem), GIVEN, objective=goal)
    if certificate is not None:
        with faults_of("the certificate"):
            solution = replace(solution, certificate=number_certificate(certificate, problem))
    return judge(solution, clock, Effort(), prove=prove)


def schedule_of(given: Any, problem: Problem) -> Schedule:
    starts, gpus = number_runs(given, problem)
    return Schedule(starts, gpus or place_at(problem, starts))


def judge(solution: Solution, clock: Clock, effort: Effort, *, prove: bool = True) -> Result:
    """The solution as it is, with its own bound or a stronger one that a search finds."""
    options = ScheduleOptions(objective=solution.objective)
    search = ScheduleSearch(solution.problem, clock, options, effort)
    given = checked(solution, clock, search.effort)
    if not prove or given.status is Status.OPTIMAL:
        return given
    with search.effort.timing("solve"):
        search.offer(solution.schedule, solution.method)
        prove_bound(search)
    stop = search.stop if solution.stop is Stop.FINISHED else solution.stop
    # A proof by states relies on its own prices, so two certificates cannot be mixed.
    solution = replace(solution, certificate=search.certificate, stop=stop)
    found = checked(solution, clock, search.effort)
    return found if found.bound >= given.bound else given
