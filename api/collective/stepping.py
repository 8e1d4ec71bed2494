"""`pareto`."""

from contextlib import suppress
from dataclasses import replace
from enum import StrEnum
from typing import Unpack

from tightcut.certificates.collective.latency.synchronous import (
    Synchronous,
    TooLargeError,
    obstacle,
)
from tightcut.certificates.collective.verdict import check
from tightcut.collective.solving import bound_of
from tightcut.collective.stating import ProblemOptions, state_problem
from tightcut.formulations.collective.breadth_first import BreadthFirstLp
from tightcut.instances.collective.loading import TopologySource
from tightcut.instances.collective.problem import Problem
from tightcut.instances.errors import InputError, choose, option
from tightcut.instances.exact import whole
from tightcut.reports.collective.pareto import Pareto, ParetoPoint
from tightcut.reports.collective.result import Result
from tightcut.schedules.collective.rounds import MAX_BUDGET, Budget, RoundsClaim
from tightcut.schedules.collective.solution import Solution
from tightcut.solvers.clock import Clock, Progress
from tightcut.solvers.collective.rounds.breadth_first import breadth_first
from tightcut.solvers.collective.rounds.pareto import BREADTH_FIRST, EXACT, answer, frontier

_MAX_EXACT_RANKS = 16  # Beyond this the exact search seldom settles anything within a minute.
_MAX_CHUNKS = 1024


class _Method(StrEnum):
    AUTO = "auto"
    EXACTLY = EXACT
    BY_BREADTH = BREADTH_FIRST


def pareto(
    topology: TopologySource,
    collective: str | None = None,
    *,
    chunks: int | None = None,
    steps: int | None = None,
    rounds: int | None = None,
    max_chunks: int = 8,
    max_steps: int | None = None,
    method: str = "auto",
    time_limit: float | None = None,
    progress: Progress | None = None,
    **options: Unpack[ProblemOptions],
) -> Pareto:
    """The best bandwidth for each number of synchronous steps, with schedules and proofs.

    Args:
        chunks: With `steps` and `rounds`, ask only whether there is a schedule with this many
            chunks a shard, in at most so many steps and so many rounds in all.
        max_chunks: The most chunks a shard that the frontier tries.
        max_steps: The most steps that it tries; by default one less than the ranks.
        method: "exact", "breadth-first" for the fewest steps alone, or "auto", which is exact up
            to 16 ranks.
        time_limit: Seconds for the exact search; a minute by default.

    The other arguments are as for `solve`.
    """
    clock, chosen = Clock.start(time_limit, progress), choose(_Method, method, "method")
    budget = _budget(chunks=chunks, steps=steps, rounds=rounds)
    max_chunks = whole(max_chunks, option("max_chunks"), 1, _MAX_CHUNKS)
    if max_steps is not None:
        max_steps = whole(max_steps, option("max_steps"), 1, MAX_BUDGET)
    problem = state_problem(topology, collective, **options)
    if reason := obstacle(problem):
        raise InputError(f"steps and rounds do not apply: {reason}")
    if budget and (max_steps or chosen is _Method.BY_BREADTH):
        other = option("max_steps") if max_steps else option("method", BREADTH_FIRST)
        raise InputError(f"{other} is for the frontier; leave it out, or {option('steps')}")
    steady = bound_of(problem.without_branching, clock.share(0.5))
    start = Solution(problem.without_branching, None, steady.solution.certificate, EXACT)
    if budget:
        return _checked([answer(start, budget, clock.budget())])
    try:
        return _checked(_frontier(start, steady, chosen, max_chunks, max_steps, clock))
    except TooLargeError as error:
        raise InputError(f"{error}, too many for steps and rounds; use {option('size')}") from None


def _budget(**counts: int | None) -> Budget | None:
    given = [whole(n, option(name), 1, MAX_BUDGET) for name, n in counts.items() if n is not None]
    if 0 < len(given) < len(counts):
        raise InputError(f"give all of {', '.join(map(option, counts))}, or none")
    return Budget(*given) if given else None


def _frontier(
    start: Solution,
    steady: Result,
    method: _Method,
    max_chunks: int,
    max_steps: int | None,
    clock: Clock,
) -> list[Solution]:
    problem = start.problem
    if max_steps and max_steps < Synchronous(problem, shortest=True).least_steps:
        return [answer(start, Budget(1, max_steps, MAX_BUDGET), clock)]
    is_exact = method is _Method.EXACTLY or (method is _Method.AUTO and _is_small(problem))
    if not (reason := BreadthFirstLp.obstacle(problem)):
        budget, schedule = breadth_first(problem, range(1, max_chunks + 1), clock.unlimited())
        start = replace(start, schedule=schedule, rounds=RoundsClaim(budget), method=BREADTH_FIRST)
    elif method is _Method.AUTO:
        is_exact = True
    elif not is_exact:
        instead = option("method", EXACT)
        raise InputError(f"the breadth-first LP does not apply: {reason}; use {instead}")
    assert steady.bound is not None
    if not is_exact:
        return [start]
    return list(frontier(start, steady.bound, max_chunks, max_steps, clock.budget()))


def _is_small(problem: Problem) -> bool:
    with suppress(TooLargeError):
        return len(problem.topology.ranks) <= _MAX_EXACT_RANKS and bool(Synchronous(problem).routes)
    return False


def _checked(solutions: list[Solution]) -> Pareto:
    return Pareto([ParetoPoint.of(Result(solution, check(solution))) for solution in solutions])
