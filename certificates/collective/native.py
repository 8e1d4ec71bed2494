"""Does a schedule keep to the routes that a runtime takes?

A hop is the part of a route between one rank and the next. Each must be native in the direction in
which its data moves. What a switch copies or adds counts as a hop from the rank that feeds it.
"""

from collections.abc import Iterator, Set
from itertools import pairwise

from tightcut.instances.collective.native_routes import NativeRoutes
from tightcut.instances.collective.problem import Phase
from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import CheckError, quoted
from tightcut.schedules.collective.compact import CompactSchedule
from tightcut.schedules.collective.hops import from_compute_nodes
from tightcut.schedules.collective.schedule import Route, Schedule


def check_native(topology: Topology, schedule: Schedule) -> None:
    for hop in foreign_hops(topology, schedule):
        raise CheckError(f"no runtime takes the route {route_text(topology, hop)}")


def foreign_hops(topology: Topology, schedule: Schedule) -> Iterator[Route]:
    """The hops that are not native, of a schedule that is otherwise checked.

    A symmetry keeps the links and their rates, and so the rule: a compact schedule's base decides.
    """
    if isinstance(schedule, CompactSchedule):
        schedule = schedule.base
    ranks, native, routes = set(topology.ranks), NativeRoutes.of(topology), schedule.routes
    taken = {routes[transfer.route] for transfer in schedule.transfers}
    taken |= {routes[send.route] for send in schedule.sends}
    may_branch = any(route[0] not in ranks for route in routes)
    for phase in Phase:
        trees = [tree.routes for tree in schedule.trees if tree.phase is phase]
        own = {routes[index] for index in set().union(*trees)}
        if may_branch:
            own = {
                r for tree in trees for r in from_compute_nodes((routes[i] for i in tree), ranks)
            }
        taken |= {route[::-1] for route in own} if phase is Phase.REDUCE else own
    for hop in sorted({hop for route in taken for hop in hops_of(route, ranks)}):
        if not (ranks >= {hop[0], hop[-1]} and native.is_native(hop)):
            yield hop


def hops_of(route: Route, ranks: Set[int]) -> list[Route]:
    """A route, cut at each rank that passes its data on.

    >>> hops_of((0, 9, 1, 2), ranks={0, 1, 2})
    [(0, 9, 1), (1, 2)]
    """
    stops = [0, *(i for i in range(1, len(route) - 1) if route[i] in ranks), len(route) - 1]
    return [route[start : end + 1] for start, end in pairwise(stops)]


def route_text(topology: Topology, route: Route) -> str:
    return " > ".join(quoted(topology.names[node]) for node in route)
