"""Gradient projection on the q-norm of the links' fills, with q raised as it converges.

Every iterate routes all of the demand, and every gradient is a set of link prices. So there is a
schedule and a bound after each sweep over the senders.
"""

import math

import numpy as np

from tightcut.solvers.collective.exchange.kernels import TRACE, Links, Routes, sweep
from tightcut.solvers.collective.exchange.pairs import Pairs
from tightcut.solvers.kernel import Floats

_FIRST_SQUARINGS, _LAST_SQUARINGS = 2, 11  # q runs from 4 to 2,048; beyond, steps are too short.
_MOST_SWEEPS = 24  # For one value of q.
_FIRST_STEPS = 4  # Links in a route, as a first guess at the room needed.


class Descent:
    """`best` reaches `algbw`. `prices` and `cut` are the best of their kind, with their bounds."""

    def __init__(self, pairs: Pairs) -> None:
        self.pairs, count = pairs, len(pairs.bandwidth)
        self.algbw, self.price_bound, self.cut_bound = 0.0, math.inf, math.inf
        self.prices, self.cut = 1 / pairs.bandwidth, frozenset[int]()
        self.has_converged = False
        self._squarings, self._sweeps = _FIRST_SQUARINGS, 0
        self._routes = self.best = _with_room(len(pairs), 0, 0)
        capacity = pairs.bandwidth * (pairs.network.demand.sum() / pairs.bandwidth.sum())
        change = np.zeros(count, dtype=np.int64)
        self._links = Links(capacity, np.zeros(count), TRACE / capacity, change)

    @property
    def bound(self) -> float:
        return min(self.price_bound, self.cut_bound)

    def step(self) -> None:
        """Sweep once, and weigh the routing and the prices that result."""
        self._sweep()
        pairs, (capacity, fill, price, _) = self.pairs, self._links
        load = fill * capacity
        algbw = 1 / float((load / pairs.bandwidth).max())
        if algbw > self.algbw:
            self.algbw, self.best = algbw, self._routes
        self._reprice()
        distance, _ = pairs.trees(price)
        least, paid = pairs.least_cost(distance), float((price * load).sum())
        worth = float((price * pairs.bandwidth).sum())
        if worth / least < self.price_bound:
            self.price_bound, self.prices = worth / least, price.copy()
        self.try_cut(price, distance)

        # The gap has two parts: routes that are not the cheapest, and prices on links with room.
        # More sweeps mend the first, and only a greater q the second.
        self._sweeps += 1
        if paid / least - 1 <= (worth / algbw / paid - 1) / 2 or self._sweeps == _MOST_SWEEPS:
            self.has_converged = self._squarings == _LAST_SQUARINGS
            self._squarings, self._sweeps = min(self._squarings + 1, _LAST_SQUARINGS), 0
            self._reprice()

    def try_cut(self, prices: Floats, distance: Floats) -> None:
        bound, cut = self.pairs.cut_near(prices, distance)
        if bound < self.cut_bound:
            self.cut_bound, self.cut = bound, cut

    def _reprice(self) -> None:
        """Scale the capacities so that the fullest link is just full."""
        capacity, fill, price, _ = self._links
        fullest = fill.max()
        capacity *= fullest
        fill /= fullest
        steep = fill.copy()
        with np.errstate(under="ignore"):
            for _ in range(self._squarings):
                steep *= steep
        price[:] = (steep + TRACE) / capacity

    def _sweep(self) -> None:
        pairs, old, done = self.pairs, self._routes, 0
        new = _with_room(
            len(pairs), len(old.flow) + len(pairs), len(old.links) + _FIRST_STEPS * len(pairs)
        )
        scratch = pairs.heap, np.empty(pairs.size), np.empty(pairs.size, dtype=np.int64)
        while True:
            done = sweep(pairs.network, old, new, self._links, self._squarings, done, *scratch)
            if done == len(pairs):
                break
            new = new._replace(links=np.resize(new.links, 2 * len(new.links) + pairs.size))
        count = new.first_route[-1]
        self._routes = Routes(
            new.first_route,
            new.first_step[: count + 1],
            new.links[: new.first_step[count]],
            new.flow[:count],
        )


def _with_room(pairs: int, routes: int, steps: int) -> Routes:
    first_route, first_step, links = (np.zeros(n, np.int64) for n in (pairs + 1, routes + 1, steps))
    return Routes(first_route, first_step, links, np.zeros(routes))
