"""Moves a schedule onto native routes. Its ranks, and so its height and peers, stay as they are."""

from collections import defaultdict
from dataclasses import replace
from itertools import islice

from tightcut.certificates.collective.native import foreign_hops, hops_of
from tightcut.instances.collective.native_routes import NativeRoutes
from tightcut.instances.collective.problem import Phase, Problem
from tightcut.schedules.collective.compact import CompactSchedule
from tightcut.schedules.collective.hops import from_compute_nodes
from tightcut.schedules.collective.schedule import Route, Schedule, ScheduleBuilder
from tightcut.solvers.collective.graphs.branching_trees import branch_in_switches

_MOST_TIED_ROUTES = 16  # Of a pair, among which the least loaded is chosen.


def on_native_routes(problem: Problem, schedule: Schedule) -> Schedule:
    """The schedule itself if it keeps to the rule, or if the problem has no such rule."""
    if not problem.native_routes or next(foreign_hops(problem.topology, schedule), None) is None:
        return schedule
    if isinstance(schedule, CompactSchedule):
        base = on_native_routes(problem, schedule.base)
        return CompactSchedule(problem, base, schedule.symmetry, schedule.is_stored_compactly)
    router, builder = _Router(problem), ScheduleBuilder()
    if schedule.sends:
        return replace(schedule, routes=[router.moved(route) for route in schedule.routes])
    for root, phase, share, indices, group in schedule.trees:
        routes = router.tree([schedule.routes[index] for index in indices], phase, group)
        builder.add_tree(root, phase, share, routes, group)
    for index, share, group in schedule.transfers:
        builder.add_transfer(router.moved(schedule.routes[index]), share, group)
    return builder.build()


class _Router:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._ranks = problem, set(problem.topology.ranks)
        self._native = NativeRoutes.of(problem.topology)
        self._uses: dict[int, int] = defaultdict(int)
        self._moved: dict[Route, Route] = {}

    def tree(self, routes: list[Route], phase: Phase, group: int) -> list[Route]:
        """A tree that branched in switches still does, if it then keeps to the rule."""
        way, ranks = -1 if phase is Phase.REDUCE else 1, self._ranks
        is_branched = any(route[0] not in ranks for route in routes)
        whole = from_compute_nodes(routes, ranks) if is_branched else routes
        moved = [self.moved(route[::way])[::way] for route in whole]
        if moved == whole:
            return routes
        if is_branched:
            members = set(self._problem.operations[group].members)
            branched = branch_in_switches(moved, members, self._problem.branching_switches(phase))
            if all(self.moved(r[::way]) == r[::way] for r in from_compute_nodes(branched, ranks)):
                return branched
        return moved

    def moved(self, route: Route) -> Route:
        if route not in self._moved:
            hops = map(self._hop, hops_of(route, self._ranks))
            self._moved[route] = (route[0], *(node for hop in hops for node in hop[1:]))
        return self._moved[route]

    def _hop(self, hop: Route) -> Route:
        native, uses = self._native, self._uses
        if self._ranks >= {hop[0], hop[-1]} and not native.is_native(hop):
            tied = islice(native.routes(hop[0], hop[-1]), _MOST_TIED_ROUTES)
            hop = min(tied, key=lambda own: sum(uses[k] for k in native.links_of(own)), default=hop)
        for link in native.links_of(hop):
            uses[link] += 1
        return hop
