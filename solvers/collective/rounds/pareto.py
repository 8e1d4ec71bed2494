"""For each number of steps, the fewest rounds per chunk."""

import heapq
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction

from tightcut.certificates import cnf
from tightcut.certificates.collective.latency.synchronous import Synchronous, TooLargeError
from tightcut.schedules.collective.rounds import MAX_BUDGET, Budget, Refutation, RoundsClaim
from tightcut.schedules.collective.schedule import Schedule
from tightcut.schedules.collective.solution import Solution
from tightcut.schedules.status import Stop
from tightcut.solvers.clock import Clock, OutOfTimeError
from tightcut.solvers.collective.rounds.deciding import decide, least_rounds

EXACT, BREADTH_FIRST = "exact", "breadth-first"
_TOO_LARGE = TooLargeError, cnf.TooLargeError
_SHARE = 0.2  # Of the time left, for one budget. A hard one must not keep the others from a turn.


def answer(start: Solution, budget: Budget, clock: Clock) -> Solution:
    """`start`, which has the problem and its steady-state bound, with the answer for one budget."""
    solution = replace(start, method=EXACT, rounds=RoundsClaim(budget))
    try:
        found = decide(Synchronous(start.problem), budget, clock)
    except OutOfTimeError:
        return replace(solution, stop=Stop.TIME_LIMIT)
    except _TOO_LARGE:
        return replace(solution, stop=Stop.GAVE_UP)
    if isinstance(found, Schedule):
        return replace(solution, schedule=found)
    return replace(solution, rounds=RoundsClaim(budget, [found]))


def frontier(
    start: Solution, algbw: Fraction, max_chunks: int, max_steps: int | None, clock: Clock
) -> Iterator[Solution]:
    """A solution for each number of steps, until more cannot help. Nothing beats `algbw`.

    `start` may have a schedule with the fewest steps. A solution that has `stop` finished is proved
    the best with up to `max_chunks` chunks: all better budgets are refuted, or below the bound.
    """
    model, best = Synchronous(start.problem), start
    steady = model.algbw(Fraction(1)) / algbw
    last = max_steps or max(model.least_steps, len(model.topology.ranks) - 1)
    for steps in range(model.least_steps, last + 1):
        known = best.rounds.budget if best.rounds and best.schedule else None
        least, relaxation, refutations, stop = steady, None, list[Refutation](), Stop.FINISHED
        if any(_budgets(steps, steady, known, max_chunks)):
            with suppress(OutOfTimeError, *_TOO_LARGE):
                relaxed, relaxation = least_rounds(model, steps, clock.share(2 * _SHARE))
                least = max(least, relaxed)
        elif steps > model.least_steps:
            return
        budget = known or Budget(1, steps, MAX_BUDGET)
        for budget in _budgets(steps, least, known, max_chunks):
            tried = answer(start, budget, clock.share(_SHARE))
            assert tried.rounds is not None
            refutations += tried.rounds.refutations
            if tried.schedule is not start.schedule:
                best, known = tried, budget
                break
            stop = stop if tried.stop is Stop.FINISHED else tried.stop
            if not clock.seconds_left or stop is Stop.GAVE_UP:
                break
        budget = (known or budget)._replace(steps=steps)
        yield replace(best, rounds=RoundsClaim(budget, refutations, relaxation), stop=stop)
        if not clock.seconds_left or stop is Stop.GAVE_UP:
            return


def _budgets(
    steps: int, least: Fraction, known: Budget | None, max_chunks: int
) -> Iterator[Budget]:
    """Those with at least `least` rounds per chunk that beat `known`, the best first."""

    def with_chunks(chunks: int) -> Iterator[tuple[Fraction, Budget]]:
        rounds = math.ceil(least * chunks)
        while known is None or rounds * known.chunks < known.rounds * chunks:
            yield Fraction(rounds, chunks), Budget(chunks, steps, rounds)
            rounds += 1

    return (budget for _, budget in heapq.merge(*map(with_chunks, range(1, max_chunks + 1))))
