"""What a search falls back on when its time is up, or its model would be too large."""

from tightcut.schedules.collective.schedule import ScheduleBuilder
from tightcut.schedules.status import Stop
from tightcut.solvers.collective.graphs.limiting_cut import STAGE
from tightcut.solvers.collective.graphs.quick_cut import quick_cut
from tightcut.solvers.collective.packing.combinatorial import limiting_cut
from tightcut.solvers.collective.packing.forest import (
    add_forest,
    best_packing,
    pack_shares,
    stream_problem,
)
from tightcut.solvers.collective.packing.peeling import pack_by_peeling
from tightcut.solvers.collective.search import Search

SEPARATELY = "each group alone"

_FEW_GROUPS = 16


def add_limiting_cut(search: Search) -> None:
    """If even the overtime runs out, the quick cuts give a weaker bound.

    Many groups take a least cut each, and so get no overtime.
    """
    problem = search.problem
    clock = search.clock if len(problem.operations) > _FEW_GROUPS else search.clock.overtime()
    with search.until_out_of_time():
        clock.step(STAGE)
        search.add_cut(limiting_cut(problem, clock))
    if search.certificate.cut is None:
        search.add_cut(quick_cut(problem))


def solve_separately(search: Search) -> None:
    """Without a model: each operation as if it had the fabric to itself, by trees or by paths."""
    from tightcut.solvers.collective.baselines.schedules import shortest_paths

    problem, clock, builder = search.problem, search.clock, ScheduleBuilder()
    for group, operation in enumerate(problem.operations):
        for phase in operation.collective.phases:
            rates = stream_problem(problem, group, phase)
            trees = pack_shares(best_packing(rates, clock), rates.weight, pack_by_peeling, clock)
            add_forest(builder, problem, {(group, phase): trees})
        for route, share in () if operation.collective.phases else shortest_paths(problem, group):
            clock.step("routing by shortest paths")
            builder.add_transfer(route, share, group)
    search.offer(builder.build(), SEPARATELY)
    if search.has_gap:
        search.stop = Stop.GAVE_UP
