"""The table of the methods that route a phase."""

from functools import partial

from tightcut.schedules.status import Stop
from tightcut.schedules.wafer.solution import Goal
from tightcut.solvers.search import Method
from tightcut.solvers.wafer.bisection import bisect
from tightcut.solvers.wafer.deciding import (
    Decider,
    by_colouring,
    by_colouring_or_sat,
    by_milp,
    by_sat,
)
from tightcut.solvers.wafer.greedy_remedies import apply_greedily
from tightcut.solvers.wafer.search import MethodName, PhaseSearch


def _exactly(decide: Decider, search: PhaseSearch) -> None:
    if search.goal is Goal.ROUTE:
        search.record(decide(search, search.claim, search.clock))
    else:
        bisect(search, decide)


def _greedily(search: PhaseSearch) -> None:
    if search.goal is Goal.ROUTE:
        search.offer(by_colouring(search, search.claim))
    else:
        apply_greedily(search)
    if search.best is None or search.open_limits:
        search.stop = Stop.GAVE_UP


def _beyond_milp(goal: Goal) -> str | None:
    is_beyond = goal in (Goal.UNICAST, Goal.PLACEMENT)
    return f"the milp covers rounds and middles, but not {goal}" if is_beyond else None


# An obstacle is given the goal.
METHODS: dict[str, Method[PhaseSearch]] = {
    MethodName.AUTO: Method(partial(_exactly, by_colouring_or_sat)),
    MethodName.POLYNOMIAL: Method(_greedily),
    MethodName.SAT: Method(partial(_exactly, by_sat)),
    MethodName.MILP: Method(
        partial(_exactly, by_milp), _beyond_milp, takes_solver=True, writes_model=True
    ),
}
