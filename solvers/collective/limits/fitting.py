"""Fits a schedule into the links at a given algbw and height, by rerouting its trees."""

import math
from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise

import numpy as np

from tightcut.certificates.collective.schedule import Usage, tree_unit
from tightcut.instances.collective.problem import Phase, Problem
from tightcut.instances.exact import common_scale
from tightcut.schedules.collective.schedule import Schedule, ScheduleBuilder, Tree
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.local_search.arrays import Arcs, Lagrangian
from tightcut.solvers.collective.local_search.rerouting import Rerouter
from tightcut.solvers.collective.local_search.tree_set import StreamTreeSet
from tightcut.solvers.collective.packing.forest import Forest, SharedTree, add_forest
from tightcut.solvers.kernel import Flags

MAX_ROUTES = 4_500_000  # In all the trees of one search, for the sake of memory.

_MAX_UNITS = 1 << 50  # Loads stay exact as floats.
_FIRST_PRICE = 20
_FULLNESS_POWER = 8  # Only links that are nearly full start with a price.


def largest_unit(problem: Problem, schedule: Schedule) -> Fraction:
    """The largest part of the message of which every tree carries a whole number."""
    if problem.trees_per_root:
        return tree_unit(problem.operations[0], problem.trees_per_root)
    sizes = [operation.size for operation in problem.operations]
    amounts, scale = common_scale({tree.share * sizes[tree.group] for tree in schedule.trees})
    return Fraction(math.gcd(*amounts), scale)


def units_in(problem: Problem, unit: Fraction) -> int:
    """How many units all the trees carry together."""
    return int(sum(op.size * len(op.collective.phases) for op in problem.operations) / unit)


def can_be_fitted(problem: Problem, schedule: Schedule) -> bool:
    """Local search knows no branching in switches, and counts in 64 bits."""
    if not schedule.trees or problem.has_branching_switches:
        return False
    units = units_in(problem, largest_unit(problem, schedule))
    return units * len(problem.topology.nodes) < _MAX_UNITS // 16


class ScheduleFitter(Rerouter):
    """The trees of `schedule`, cut into about `count` trees that carry whole numbers of `unit`.

    Hops join only `peers`, if given. Without `keep_routes` the trees start as bare roots.
    """

    def __init__(
        self,
        problem: Problem,
        schedule: Schedule,
        unit: Fraction,
        count: int,
        peers: Flags | None,
        *,
        keep_routes: bool,
    ) -> None:
        if peers is not None:  # Branching in a switch would make peers of other ranks.
            problem = problem.without_branching
        self.problem, self.unit, self._schedule = problem, unit, schedule
        piece = -(-units_in(problem, unit) // count)
        streams: dict[tuple[int, Phase], list[tuple[Tree, int]]] = defaultdict(list)
        for tree in schedule.trees:
            weight = int(tree.share * problem.operations[tree.group].size / unit)
            parts = -(-weight // piece)
            streams[tree.group, tree.phase] += [(tree, (weight + i) // parts) for i in range(parts)]
        self._streams: list[StreamTreeSet] = []
        for (group, phase), pieces in streams.items():
            roots, weights = [tree.root for tree, _ in pieces], [weight for _, weight in pieces]
            self._streams.append(
                tree_set := StreamTreeSet(problem, group, phase, roots, weights, peers)
            )
            if keep_routes and schedule.routes:
                tree_set.set_routes(schedule.routes, [tree.routes for tree, _ in pieces])
        load = np.sum([tree_set.loads() for tree_set in self._streams], axis=0)
        super().__init__(
            self._streams, Lagrangian(load, load.copy(), np.zeros(len(load)), 1 / piece)
        )
        self._exchanged = self._transfer_loads()
        self._kept: list[Arcs] = []

    def algbw(self) -> Fraction:
        pairs = zip(self.lagrangian.load.tolist(), self._exchanged, strict=True)
        loads = [units * self.unit + exchanged for units, exchanged in pairs]
        return Usage(loads, 0).algbw(self.problem.topology)

    def aim_at(self, algbw: Fraction) -> None:
        """Set the capacities to what the links hold at this rate."""
        pairs = zip(self.problem.topology.links, self._exchanged, strict=True)
        room = ((link.bandwidth / algbw - taken) // self.unit for link, taken in pairs)
        self.lagrangian.capacity[:] = [min(units, _MAX_UNITS) for units in room]

    def start_prices(self, loads: Sequence[Fraction]) -> None:
        """Charge from the outset for the links that these loads fill, the narrowest the most."""
        bandwidth = np.array([float(link.bandwidth) for link in self.problem.topology.links])
        busy = np.array([float(load) for load in loads]) / bandwidth
        scarcity = (busy / busy.max()) ** _FULLNESS_POWER / bandwidth
        self.lagrangian.price[:] = _FIRST_PRICE * scarcity / scarcity.max()

    def lower(self, height: int, clock: Clock, most_work: float = math.inf) -> bool:
        return super().lower(min(height, len(self.problem.topology.ranks)), clock, most_work)

    def keep(self) -> None:
        """Remember the trees as they are now, for `schedule`."""
        self._kept = [tree_set.trees.routes.copy() for tree_set in self._streams]

    def schedule(self) -> Schedule | None:
        """The trees that were last kept."""
        if not self._kept:
            return None
        forest: Forest = {}
        for tree_set, routes in zip(self._streams, self._kept, strict=True):
            share = self.unit / self.problem.operations[tree_set.group].size
            roots, weights, *_ = tree_set.trees
            forest[tree_set.group, tree_set.phase] = [
                SharedTree(root, weight * share, tree_set.routes_of(own))
                for root, weight, own in zip(roots.tolist(), weights.tolist(), routes, strict=True)
            ]
        builder = ScheduleBuilder()
        add_forest(builder, self.problem, forest)
        for route, share, group in self._schedule.transfers:
            builder.add_transfer(self._schedule.routes[route], share, group)
        return builder.build()

    def _transfer_loads(self) -> list[Fraction | int]:
        """All-to-all routes beside the trees stay as they are."""
        topology = self.problem.topology
        loads: list[Fraction | int] = [0] * len(topology.links)
        for route, share, group in self._schedule.transfers:
            for step in pairwise(self._schedule.routes[route]):
                loads[topology.link_index[step]] += share * self.problem.operations[group].size
        return loads
