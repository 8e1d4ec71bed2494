"""The least of a remedy that makes flows routable, by bisection between a proof and a routing."""

from tightcut.schedules.status import Stop
from tightcut.schedules.wafer.solution import Goal
from tightcut.solvers.wafer.deciding import Decider
from tightcut.solvers.wafer.greedy_remedies import apply_greedily
from tightcut.solvers.wafer.search import PhaseSearch, question_count

# Most phases are easy, so each may use a third of the time left, however many follow.
_HARD_PHASES = 3
# One decision gets this part of a phase's time, as some limits are far harder than the rest.
_DECISION_SHARE = 0.25


def bisect(search: PhaseSearch, decide: Decider) -> None:
    """A limit that cannot be decided in its time is skipped: first those below, then above it."""
    phases_left = question_count(search.problem, search.goal) - search.phase
    clock, undecided = search.clock.share(1 / min(_HARD_PHASES, phases_left)), list[int]()
    apply_greedily(search)
    if search.best is None:
        search.record(decide(search, search.claim, clock.share(0.5)))
    if search.best is None:
        return
    while (limits := search.open_limits) and clock.seconds_left:
        low, high = limits.start, limits.stop
        below = range(low, min([high, *(limit for limit in undecided if limit >= low)]))
        above = range(max([low, *(limit + 1 for limit in undecided if limit < high)]), high)
        if not (untried := below or above):
            return
        limit = untried[len(untried) // 2]
        if search.goal is Goal.PLACEMENT:  # Each further move allowed makes the search much harder.
            limit = min(limit, untried[0] + 1 + low // 4)
        share = 1 if len(limits) == 1 else _DECISION_SHARE
        if decision := decide(search, search.claim._replace(limit=limit), clock.share(share)):
            search.record(decision)
        else:
            undecided.append(limit)
    search.stop = Stop.TIME_LIMIT if limits else Stop.FINISHED
