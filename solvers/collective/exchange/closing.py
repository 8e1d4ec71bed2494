"""From a routing that is nearly the best to the best, by column generation on its changes.

With x[r, s] the amount that moves from route r of the routing to a route s of the same pair:

    minimise    time
    subject to  load[e] + sum of x[r, s] * ([e in s] - [e in r]) <= bandwidth[e] * time     y[e]
                sum over s of x[r, s] <= amount[r]                                          z[r]

Any routing is of this form. A move improves the solution if y(s) + z[r] < y(r). Few are needed, so
the program stays small and sparse enough to solve in fractions.
"""

from collections import Counter
from fractions import Fraction
from itertools import permutations

import numpy as np

from tightcut.formulations.collective.streams import positive_by_index
from tightcut.schedules.collective.schedule import Schedule
from tightcut.schedules.linear_program import Exact, LinearProgram
from tightcut.solvers.backends.highs import WarmLp
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.exchange.descent import Descent
from tightcut.solvers.collective.exchange.routing import Routing
from tightcut.solvers.kernel import Floats, Indices

_TOLERANCE, _ROUNDING = 1e-9, 1e-13
# Weights of the descent's prices in a blend with the program's own, which are zero on most links
# and so say nothing of where there is room. They are tried in turn until a move improves.
_SMOOTHING = (0.9, 0.1, 1e-4, 0.0)
_MOVES_PER_LINK = 2  # Added in a round, at most.
_FIRST_MOVES_PER_LINK = 8


class Closing:
    """Amounts are in multiples of the mean, and the routing's own time is about 1."""

    def __init__(self, routing: Routing, descent: Descent) -> None:
        self.routing, self.descent, self.pairs = routing, descent, routing.pairs
        self.mean = max(1, int(routing.amount.sum()) // len(routing.amount))
        self.pace = Fraction(f"{descent.algbw:.3g}")
        links, self.program = self.pairs.problem.topology.links, LinearProgram()
        widths = [link.bandwidth / (self.pace * self.mean * routing.unit) for link in links]
        # This cost makes the prices about 1.
        self.time = self.program.add_variable(cost=1 + int(sorted(widths)[len(widths) // 2]))
        for width, load in zip(widths, routing.loads, strict=True):
            self.program.add_row({self.time: -width}, upper=Fraction(-load, self.mean))
        self.lp, self.random = WarmLp(self.program), np.random.default_rng(0)
        self.rows: dict[int, int] = {}
        self.moves: dict[tuple[int, tuple[int, ...]], int] = {}

    def solve(self, clock: Clock, gap: float) -> tuple[Schedule, dict[int, Fraction] | None]:
        """A schedule within `gap` of a cut, or else the best schedule and its prices."""
        descent = self.descent
        self._add_moves_within_pairs()
        while True:
            self.lp.solve(clock)
            reached = float(self.pace) / float(self.lp.values()[self.time])
            clock.step("closing the gap", min(1.0, reached / descent.bound))
            is_enough = reached >= descent.cut_bound * (1 - max(gap, _ROUNDING))
            if is_enough or not any(map(self._add_improving_moves, _SMOOTHING)):
                break
        clock.report("solving in fractions")
        values = self.lp.exact_values(clock)
        moves = [(*move, values[x] * self.mean) for move, x in self.moves.items() if values[x] > 0]
        schedule = self.routing.schedule_after(moves)
        if is_enough:
            return schedule, None
        duals = self.lp.exact_duals()[: len(self.pairs.bandwidth)]
        return schedule, positive_by_index([-dual for dual in duals])

    def _add_moves_within_pairs(self) -> None:
        """The descent has split a pair where its routes cost the same, so these moves are free."""
        routing, most = self.routing, _FIRST_MOVES_PER_LINK * len(self.pairs.bandwidth)
        counts = np.bincount(routing.pair)
        ends = np.cumsum(counts)
        for pair in self.random.permutation(np.flatnonzero(counts > 1)).tolist():
            for route, other in permutations(range(ends[pair] - counts[pair], ends[pair]), 2):
                self._add_move(route, routing.links_of(other))
            if len(self.moves) >= most:
                return

    def _add_improving_moves(self, smoothing: float) -> bool:
        routing, pairs, centre = self.routing, self.pairs, self.descent.prices
        duals = -self.lp.duals()
        prices = duals[: len(centre)].clip(0)
        scale = (prices * pairs.bandwidth).sum() / (centre * pairs.bandwidth).sum()
        blend = smoothing * scale * centre + (1 - smoothing) * prices
        # A trace of a price breaks ties towards short routes, at random.
        blend += self.random.uniform(1, 2, len(blend)) * prices.max() * _TOLERANCE / len(blend)
        distance, via = pairs.trees(blend)
        self.descent.try_cut(blend, distance)
        saving = routing.totals(prices) - self._costs(via, prices)[routing.pair]
        saving[list(self.rows)] -= duals[list(self.rows.values())]
        improving = np.flatnonzero(saving > _TOLERANCE * prices.max())
        added = 0
        for route in self.random.permutation(improving).tolist():
            pair, links = routing.pair[route], []
            tree, node = via[pairs.sender[pair]], pairs.network.receiver[pair]
            while tree[node] >= 0:
                links.append(int(tree[node]))
                node = pairs.network.tail[links[-1]]
            added += self._add_move(route, tuple(links))
            if added == _MOVES_PER_LINK * len(prices):
                break
        return added > 0

    def _costs(self, via: Indices, prices: Floats) -> Floats:
        """What each pair's route in its sender's tree costs at these prices."""
        network, costs = self.pairs.network, np.zeros(len(self.pairs))
        walking, node = np.arange(len(costs)), network.receiver
        while len(walking):
            link = via[self.pairs.sender[walking], node]
            walking, link = walking[link >= 0], link[link >= 0]
            costs[walking] += prices[link]
            node = network.tail[link]
        return costs

    def _add_move(self, route: int, links: tuple[int, ...]) -> bool:
        """Add a move's variable. Return whether it is new."""
        if (route, links) in self.moves:
            return False
        if route not in self.rows:
            amount = Fraction(int(self.routing.amount[route]), self.mean)
            self.rows[route] = self.program.add_row({}, upper=amount)
        change = Counter(links)
        change.subtract(self.routing.links_of(route))
        column: dict[int, Exact] = {link: by for link, by in change.items() if by}
        self.moves[route, links] = self.program.add_variable(column=column | {self.rows[route]: 1})
        return True
