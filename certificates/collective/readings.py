"""What a checked schedule makes of the variables of the flow LP and the tree MILP."""

from collections import defaultdict
from fractions import Fraction
from itertools import pairwise

from tightcut.certificates.changed_model import Readings
from tightcut.certificates.collective.schedule import tree_unit
from tightcut.certificates.collective.verdict import Verdict
from tightcut.instances.collective.problem import Phase
from tightcut.schedules.changed_model import Key
from tightcut.schedules.collective.schedule import Route
from tightcut.schedules.collective.solution import Solution


def readings(solution: Solution, verdict: Verdict) -> Readings:
    """Amounts are GB/s at the schedule's algbw or, with K trees per root, numbers of trees."""
    problem, schedule, names = solution.problem, solution.schedule, solution.problem.topology.names
    if schedule is None or verdict.algbw is None:
        return {}
    count = problem.trees_per_root
    scale = 1 / tree_unit(problem.operations[0], count) if count else verdict.algbw
    use, flow, root_rate, exchange = (defaultdict[Key, Fraction](Fraction) for _ in range(4))

    def links(route: Route, step: int = 1) -> list[Key]:
        return [(names[a], names[b])[::step] for a, b in pairwise(route)]

    for root, phase, share, indices, group in schedule.trees:
        operation, branching = problem.operations[group], problem.branching_switches(phase)
        amount, path_to = share * operation.size * scale, {root: list[Key]()}
        if phase is operation.collective.phases[0]:
            root_rate[group, names[root]] += amount
        for route in (schedule.routes[index] for index in indices):
            steps = links(route, -1 if phase is Phase.REDUCE else 1)
            for position, node in enumerate(route[1:], 1):
                if node in branching or position == len(steps):
                    path_to.setdefault(node, path_to[route[0]] + steps[:position])
            for link in steps:
                use[group, phase, *link] += amount
            for link in path_to[route[-1]]:
                flow[group, phase, names[route[-1]], *link] += amount
    for index, share, group in schedule.transfers:
        route, amount = schedule.routes[index], share * problem.operations[group].size * scale
        for link in links(route):
            exchange[group, names[route[0]], *link] += amount
    if count:
        return {"time": {(): scale / verdict.algbw}, "count": use, "flow": flow}
    rates = {"use": use, "flow": flow, "root_rate": root_rate, "exchange": exchange}
    return {"algbw": {(): verdict.algbw}, **rates}
