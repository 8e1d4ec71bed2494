"""Trees in the form that lets switches copy and add."""

from collections.abc import Iterable, Set

from tightcut.schedules.collective.schedule import Route


def branch_in_switches(
    routes: Iterable[Route], members: Set[int], branching: Set[int]
) -> list[Route]:
    """The same tree with every route ending at a member, and no data sent twice to a switch.

    The routes given may also end at branching switches. Each member's route is traced back to the
    last node that already holds the data, which drops the branches that lead to no member.
    """
    feeding: dict[int, Route] = {}
    holders: set[int] = set()
    shortened = []
    for route in routes:
        if route[0] not in members:
            route = feeding[route[0]] + route[1:]
        if route[-1] not in members:
            feeding[route[-1]] = route
            continue
        start = max((i for i, node in enumerate(route) if node in holders), default=0)
        holders.update(node for node in route[start:] if node in branching)
        shortened.append(route[start:])
    return shortened
