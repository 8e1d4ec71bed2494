"""Does each group's data keep off the ranks outside that group?"""

from collections import defaultdict

from tightcut.instances.collective.problem import Problem
from tightcut.instances.errors import CheckError, quoted
from tightcut.schedules.collective.compact import CompactSchedule
from tightcut.schedules.collective.schedule import Schedule


def check_no_relays(problem: Problem, schedule: Schedule) -> None:
    """For a schedule that is otherwise valid.

    A symmetry takes groups to groups, so the base of a compact schedule stands for all its images.
    """
    base = schedule.base if isinstance(schedule, CompactSchedule) else schedule
    routes_of: dict[int, set[int]] = defaultdict(set)
    for tree in base.trees:
        routes_of[tree.group].update(tree.routes)
    for transfer in base.transfers:
        routes_of[transfer.group].add(transfer.route)
    nodes = problem.topology.nodes
    for group, routes in routes_of.items():
        visited = {node for route in routes for node in base.routes[route]}
        for node in sorted(visited.difference(problem.operations[group].members)):
            if nodes[node].is_compute:
                name = quoted(nodes[node].name)
                raise CheckError(f"group {group} relays through {name}, which is not in it")
