"""Fits trees of a limited height into the links by letting them bid for capacity.

Trees may overload links. After each round of moves (`regrowth`) the price of an overloaded link
rises and that of an underused one falls, as in the method of multipliers, until all fit. The
numbers are whole, so a fit is exact.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import pairwise

import numpy as np

from tightcut.certificates.collective.schedule import Usage, tree_unit
from tightcut.instances.collective.problem import Phase, Problem
from tightcut.instances.exact import common_scale
from tightcut.schedules.collective.schedule import Schedule, ScheduleBuilder, Tree
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.local_search.ruin_and_recreate import Arcs, Charges
from tightcut.solvers.collective.local_search.tree_set import StreamGrove, update_prices
from tightcut.solvers.collective.packing.forest import Forest, SharedTree, add_forest
from tightcut.solvers.kernel import Flags, Indices

MAX_ROUTES = 4_500_000

_MAX_UNITS = 1 << 50
_ROUTES_BETWEEN_LOOKS = 20_000  # At the clock.
_FIRST_PRICE = 20
_PATIENCE = 15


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


def is_negotiable(problem: Problem, schedule: Schedule) -> bool:
    """Regrowth knows no branching in switches, and counts in 64 bits."""
    if not schedule.trees or problem.has_branching_switches:
        return False
    units = units_in(problem, largest_unit(problem, schedule))
    return units * len(problem.topology.nodes) < _MAX_UNITS // 16


class Negotiation:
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
        self._random = np.random.default_rng(0)
        piece = -(-units_in(problem, unit) // count)
        streams: dict[tuple[int, Phase], list[tuple[Tree, int]]] = defaultdict(list)
        for tree in schedule.trees:
            weight = int(tree.share * problem.operations[tree.group].size / unit)
            parts = -(-weight // piece)
            streams[tree.group, tree.phase] += [(tree, (weight + i) // parts) for i in range(parts)]
        self.groves = []
        for (group, phase), pieces in streams.items():
            roots, weights = [tree.root for tree, _ in pieces], [weight for _, weight in pieces]
            self.groves.append(grove := StreamGrove(problem, group, phase, roots, weights, peers))
            if keep_routes and schedule.routes:
                grove.plant(schedule.routes, [tree.routes for tree, _ in pieces])
        load = np.sum([grove.loads() for grove in self.groves], axis=0)
        self.charges = Charges(load, load.copy(), np.zeros(len(load)), 1 / piece)
        self._exchanged = self._transfer_loads()
        self._height, self._rounds = math.inf, 0
        self._kept: list[Arcs] = []

    @property
    def work(self) -> int:
        """A measure of the time spent that is the same on every run."""
        scanned = sum(grove.trees.routes[..., 0].size for grove in self.groves) // 30
        return sum(grove.work for grove in self.groves) + self._rounds * (scanned + 200)

    def algbw(self) -> Fraction:
        pairs = zip(self.charges.load.tolist(), self._exchanged, strict=True)
        loads = [units * self.unit + exchanged for units, exchanged in pairs]
        return Usage(loads, 0).algbw(self.problem.topology)

    def aim_at(self, algbw: Fraction) -> None:
        """Set the capacities to what the links hold at this rate."""
        pairs = zip(self.problem.topology.links, self._exchanged, strict=True)
        room = ((link.bandwidth / algbw - taken) // self.unit for link, taken in pairs)
        self.charges.capacity[:] = [min(units, _MAX_UNITS) for units in room]

    def start_prices(self, loads: Sequence[Fraction]) -> None:
        """Charge from the outset for the links that these loads fill, the narrowest the most."""
        bandwidth = np.array([float(link.bandwidth) for link in self.problem.topology.links])
        busy = np.array([float(load) for load in loads]) / bandwidth
        scarcity = (busy / busy.max()) ** 8 / bandwidth
        self.charges.price[:] = _FIRST_PRICE * scarcity / scarcity.max()

    def lower(self, height: int, clock: Clock) -> bool:
        """Bring every tree within a height, whatever the load. Return whether that can be done."""
        if any(grove.least_height > height for grove in self.groves):
            return False
        height = min(height, len(self.problem.topology.ranks))
        if height < self._height:
            self._height = math.inf
            charges, is_bare = self.charges, not self.charges.load.any()
            built, total = 0, sum(int(grove.trees.weight.sum()) for grove in self.groves)
            for grove, chosen in self._batches(clock, height):
                if is_bare:  # The first trees must not take the empty links for free.
                    built += int(grove.trees.weight[chosen].sum())
                    so_far = (self.charges.capacity * (built / total)).astype(np.int64)
                    charges = charges._replace(capacity=so_far)
                if not grove.lower(charges, height, chosen):
                    return False
        self._height = height
        return True

    def fit(self, clock: Clock, most_work: float) -> bool:
        """Negotiate until all fit, or the work is spent, or it stalls. Return whether all fit."""
        load, capacity, price, stiffness = self.charges
        last_work, height = self.work + most_work, int(self._height)
        least, stalled = math.inf, 0
        while overload := stiffness * (load - capacity).clip(0).sum():
            stalled = 0 if overload < least else stalled + 1
            least = min(least, overload)
            # The last few overloads wander for long before they meet spare room.
            if self.work > last_work or stalled > _PATIENCE * (1 + 20 / max(least, 1)):
                price /= 4  # They have been climbing in vain.
                return False
            update_prices(self.charges)
            for grove, chosen in self._batches(clock, height):
                grove.improve(self.charges, height, chosen)
            self._rounds += 1
        return True

    def keep(self) -> None:
        """Remember the trees as they are now, for `schedule`."""
        self._kept = [grove.trees.routes.copy() for grove in self.groves]

    def schedule(self) -> Schedule | None:
        """The trees that were last kept."""
        if not self._kept:
            return None
        forest: Forest = {}
        for grove, routes in zip(self.groves, self._kept, strict=True):
            share = self.unit / self.problem.operations[grove.group].size
            roots, weights, *_ = grove.trees
            forest[grove.group, grove.phase] = [
                SharedTree(root, weight * share, grove.routes_of(own))
                for root, weight, own in zip(roots.tolist(), weights.tolist(), routes, strict=True)
            ]
        builder = ScheduleBuilder()
        add_forest(builder, self.problem, forest)
        for route, share, group in self._schedule.transfers:
            builder.add_transfer(self._schedule.routes[route], share, group)
        return builder.build()

    def _batches(self, clock: Clock, height: int) -> Iterator[tuple[StreamGrove, Indices]]:
        for grove in self.groves:
            order = self._random.permutation(len(grove.trees.root))
            count = 1 + _ROUTES_BETWEEN_LOOKS // grove.graph.size
            for start in range(0, len(order), count):
                clock.step(f"fitting trees of height {height}")
                yield grove, order[start : start + count]

    def _transfer_loads(self) -> list[Fraction | int]:
        """All-to-all routes beside the trees stay as they are."""
        topology = self.problem.topology
        loads: list[Fraction | int] = [0] * len(topology.links)
        for route, share, group in self._schedule.transfers:
            for step in pairwise(self._schedule.routes[route]):
                loads[topology.link_index[step]] += share * self.problem.operations[group].size
        return loads
