"""Lagrangian rip-up and reroute: fits trees of a limited height into the capacities.

Trees may overload arcs. After each round of moves the price of an overloaded arc rises and that of
an underused one falls, as in the method of multipliers, until all fit. The numbers are whole, so a
fit is exact.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.local_search.arrays import Lagrangian
from tightcut.solvers.collective.local_search.tree_set import TreeSet
from tightcut.solvers.kernel import Indices

_PRICE_STEP = 0.6  # Of the penalty. A whole step makes trees swing between two arcs.
_PRICE_RELIEF = 4  # After a failure the prices have been climbing in vain, and are divided by this.
_PATIENCE = 15  # Rounds without a new least overload.
_LAST_OVERLOADS = 20  # The last few wander for long before they meet spare room, and get longer.
_ROUTES_BETWEEN_LOOKS = 20_000  # At the clock.
# A round costs as much as this many scans, and as one more for so many routes that it looks over.
_SCANS_PER_ROUND, _ROUTES_PER_SCAN = 200, 30


class Rerouter:
    """Sets of trees whose loads add up in `lagrangian`, and which are known to keep to `height`."""

    def __init__(
        self, tree_sets: Sequence[TreeSet], lagrangian: Lagrangian, height: float = math.inf
    ) -> None:
        self.tree_sets, self.lagrangian = tree_sets, lagrangian
        self._random = np.random.default_rng(0)
        self._height, self._rounds = height, 0

    @property
    def work(self) -> int:
        """A measure of the time spent that is the same on every run, in scans of one hop."""
        routes = sum(own.trees.routes[..., 0].size for own in self.tree_sets)
        per_round = routes // _ROUTES_PER_SCAN + _SCANS_PER_ROUND
        return sum(own.scans for own in self.tree_sets) + self._rounds * per_round

    def lower(self, height: int, clock: Clock, most_work: float = math.inf) -> bool:
        """Bring every tree within a height, whatever the load. Return whether that is done."""
        last_work = self.work + most_work

        def may_go_on() -> bool:
            clock.step(f"fitting trees of height {height}")
            return self.work <= last_work

        if any(own.least_height > height for own in self.tree_sets):
            return False
        if height < self._height:
            self._height = math.inf
            lagrangian, is_bare = self.lagrangian, not self.lagrangian.load.any()
            built, total = 0, sum(int(own.trees.weight.sum()) for own in self.tree_sets)
            for tree_set, chosen in self._batches(clock, height):
                if is_bare:  # The first trees must not take the empty arcs for free.
                    built += int(tree_set.trees.weight[chosen].sum())
                    so_far = (self.lagrangian.capacity * (built / total)).astype(np.int64)
                    lagrangian = lagrangian._replace(capacity=so_far)
                if not tree_set.lower(lagrangian, height, chosen, may_go_on):
                    return False
        self._height = height
        return True

    def fit(self, clock: Clock, most_work: float = math.inf, patience: int = _PATIENCE) -> bool:
        """Reroute until all fit, or the work is spent, or it stalls. Return whether all fit."""
        load, capacity, price, penalty = self.lagrangian
        last_work, height = self.work + most_work, int(self._height)
        least, stalled = math.inf, 0
        while overload := penalty * (load - capacity).clip(0).sum():
            stalled = 0 if overload < least else stalled + 1
            least = min(least, overload)
            if self.work > last_work or stalled > patience * (1 + _LAST_OVERLOADS / max(least, 1)):
                price /= _PRICE_RELIEF
                return False
            price += _PRICE_STEP * penalty * (load - capacity)
            price.clip(0, out=price)
            for tree_set, chosen in self._batches(clock, height):
                tree_set.improve(self.lagrangian, height, chosen)
            self._rounds += 1
        return True

    def _batches(self, clock: Clock, height: int) -> Iterator[tuple[TreeSet, Indices]]:
        for tree_set in self.tree_sets:
            order = self._random.permutation(len(tree_set.trees.root))
            count = 1 + _ROUTES_BETWEEN_LOOKS // tree_set.graph.size
            for start in range(0, len(order), count):
                clock.step(f"fitting trees of height {height}")
                yield tree_set, order[start : start + count]
