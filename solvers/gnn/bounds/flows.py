"""Finds the flows of `certificates.gnn.flow`, by the primal-dual hybrid gradient method.

For each root r let x[v, r] in [0, 1] say whether v is outside r's part. The linear program

    minimise    the sum over edges of weight(e) max_r |x[head, r] - x[tail, r]|
    subject to  x[r, r] = 0  and  sum_v w(v) x[v, r] >= total - limit

relaxes the splitting problem, and its dual variables are the flows and their prices. Every
iterate keeps within the edges' weights, so stopping early only weakens the bound.
"""

from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tightcut.instances.gnn.graph import packed
from tightcut.schedules.gnn.solution import FlowProof, RootedFlow
from tightcut.solvers.clock import Clock
from tightcut.solvers.gnn.bounds.sparsifying import Ledger, sparse_flow
from tightcut.solvers.gnn.partitioning.weighted import WeightedGraph
from tightcut.solvers.kernel import Floats, Indices, kernel

Singles = NDArray[np.float32]

MAX_AMOUNTS = 200_000_000
# By default there are as many roots as keep the flows to some megabytes, and as many rounds as take
# a few seconds. The bound is worked out once a round.
_USUAL_AMOUNTS, _MOST_ROOTS = 3_500_000, 256
_UPDATES, _STEPS_PER_ROUND, _LEAST_ROUNDS, _MOST_ROUNDS = 350_000_000, 20, 3, 50
# A time limit buys more roots, each of which gets about so many steps, at about this rate. They end
# where the file, with a few bytes for each root and vertex, would near 20 MB. A share of the time
# is left for rounding and checking.
_UPDATES_PER_SECOND, _STEPS_PER_ROOT, _MOST_ROOTS_BY_VERTICES, _SEARCH_SHARE = (
    1e8,
    500,
    4_000_000,
    0.7,
)
_MOST_TIMED_AMOUNTS, _MOST_TIMED_ROUNDS = 40_000_000, 150
# Flows with more amounts than this are made sparse. A mean vertex then keeps so many units of each,
# and shares below this part of an edge's weight are pooled.
_MOST_DENSE_AMOUNTS, _UNITS_PER_VERTEX, _POOLED_SHARE = 1_500_000, 30, 0.02
# Diagonal preconditioning (Pock and Chambolle, 2011) leaves two ratios free, which affect only the
# speed: the flows' step size against that of x, for one root, and the prices' part in the latter.
_FLOW_STEP, _PRICE_SHARE = 3.0, 0.1


def find_flows(
    weighted: WeightedGraph, root_count: int | None, clock: Clock, *, takes_its_time: bool = False
) -> FlowProof:
    """A flow is worth no more than its root's edges, so the roots have the heaviest edges.

    With `takes_its_time`, a time limit is spent on more roots and more rounds.
    """
    if not weighted.costs.any() or weighted.problem.limit == weighted.problem.total_weight:
        return FlowProof(1, [])
    edge_count = len(weighted.costs)
    count = min(_USUAL_AMOUNTS // edge_count, _MOST_ROOTS)
    rounds = _UPDATES // (max(count, 1) * edge_count * _STEPS_PER_ROUND)
    rounds = min(max(rounds, _LEAST_ROUNDS), _MOST_ROUNDS)
    if takes_its_time and clock.is_limited:
        clock, rounds = clock.share(_SEARCH_SHARE), _MOST_TIMED_ROUNDS
        amounts = min(
            clock.seconds_left * _UPDATES_PER_SECOND / _STEPS_PER_ROOT, _MOST_TIMED_AMOUNTS
        )
        affordable = min(int(amounts) // edge_count, _MOST_ROOTS_BY_VERTICES // len(weighted.loads))
        count = max(count, affordable)
    if not (root_count or count):  # On such a graph one root would prove next to nothing.
        return FlowProof(1, [])
    iterate = _Iterate(weighted, root_count or count)
    for done in range(rounds):
        if not clock.seconds_left:
            break
        clock.report("bounding by flows", done / rounds)
        for _ in range(_STEPS_PER_ROUND):
            iterate.step()
        iterate.remember()
    if not iterate.best_value:
        return FlowProof(1, [])
    if iterate.flows.size > _MOST_DENSE_AMOUNTS:
        return iterate.sparse_proof(weighted)
    return _in_integers(weighted, iterate.roots, iterate.best_flows, iterate.best_value)


class _Iterate:
    """Arrays have a column for each root. Flows are in units of the mean edge weight.

    `outside` is x, and `ahead` its extrapolation. `left` is what the flows leave at each vertex.
    """

    def __init__(self, weighted: WeightedGraph, root_count: int) -> None:
        graph, problem, size = weighted.graph, weighted.problem, len(weighted.loads)
        self._ends = graph.tails.astype(np.uint32), graph.heads.astype(np.uint32)
        self._room = (weighted.costs / weighted.costs.mean()).astype(np.float32)
        self._shares = (weighted.loads / problem.total_weight).astype(np.float32)
        self._away = 1 - problem.limit / problem.total_weight
        strength = weighted.strengths / weighted.costs.mean()
        self.roots = np.lexsort((np.random.default_rng(0).random(size), -strength))[:root_count]
        self._at_roots = self.roots, np.arange(len(self.roots))

        ratio, coupling = _FLOW_STEP / len(self.roots), _PRICE_SHARE * np.sum(strength)
        self._flow_step, self._price_step = np.float32(ratio / 2), float(ratio * coupling)
        pull = np.maximum(strength + coupling * self._shares, 1e-9)
        self._side_steps = (1 / (ratio * pull)).astype(np.float32)

        self._outside = np.full((size, len(self.roots)), self._away, dtype=np.float32)
        self._outside[self._at_roots] = 0
        self._ahead, self._left = self._outside.copy(), np.zeros_like(self._outside)
        self._prices = np.zeros(len(self.roots), dtype=np.float32)
        self.flows = np.zeros((len(self._room), len(self.roots)), dtype=np.float32)
        self.best_value, self.best_flows, self._best_prices = 0.0, self.flows, self._prices
        self._distances = np.zeros_like(self._outside)  # Flows run up the sum of all x so far.

    def step(self) -> None:
        self._left[:] = 0
        self._distances += self._ahead
        _step_flows(*self._ends, self._room, self._flow_step, self._ahead, self.flows, self._left)
        shortfall = self._away - self._shares @ self._ahead
        self._prices[:] = np.maximum(self._prices + self._price_step * shortfall, 0)
        _step_sides(
            self._side_steps, self._shares, self._prices, self._left, self._outside, self._ahead
        )
        self._outside[self._at_roots] = self._ahead[self._at_roots] = 0

    def value(self) -> float:
        """The bound that the flows prove at these prices, in floating point."""
        worth = np.minimum(self._left, np.outer(self._shares, self._prices))
        worth[self._at_roots] = self._shares[self.roots] * self._prices
        by_root = worth.sum(axis=0, dtype=float) - self._prices * (1 - self._away)
        return float(np.maximum(by_root, 0).sum())

    def remember(self) -> None:
        if (value := self.value()) > self.best_value:
            self.best_value, self.best_flows = value, self.flows.T.copy().T
            self._best_prices = self._prices.copy()

    def sparse_proof(self, weighted: WeightedGraph) -> FlowProof:
        graph, costs = weighted.graph, weighted.costs
        scale = int(_UNITS_PER_VERTEX * self._outside.size / (self.best_value * costs.mean())) + 1
        scale = min(scale, (1 << 52) // int(costs.max()))
        ledger = Ledger(
            costs * scale, costs.astype(float) * scale * _POOLED_SHARE, np.zeros(len(costs))
        )
        proof = []
        for r, root in enumerate(self.roots.tolist()):
            flow, distances = self.best_flows[:, r], self._distances[:, r].astype(float)
            keeps = np.minimum(_left_at(weighted, flow), self._shares * self._best_prices[r])
            keeps[root], distances[root] = 0, -np.inf
            keeps *= scale * costs.mean()
            amounts = sparse_flow(graph.adjacency, ledger, flow, distances, keeps)
            if (price := _best_price(weighted, root, _left_at(weighted, amounts))) is not None:
                edges = np.flatnonzero(amounts)
                steps = packed(np.diff(edges, prepend=0))
                proof.append(RootedFlow(root, price, packed(amounts[edges]), steps))
        return FlowProof(scale, proof)


def _left_at(weighted: WeightedGraph, amounts: NDArray[Any]) -> Floats:
    graph, size = weighted.graph, len(weighted.loads)
    left = np.bincount(graph.heads, amounts, size) - np.bincount(graph.tails, amounts, size)
    return left.astype(float)


def _in_integers(
    weighted: WeightedGraph, roots: Indices, flows: Singles, value: float
) -> FlowProof:
    """The flows rounded towards zero, on a grid so fine that this costs under half a percent."""
    costs = weighted.costs
    scale = min(int(100 * flows.size / (value * costs.mean())) + 100, (1 << 52) // int(costs.max()))
    used = np.abs(flows).sum(axis=1, dtype=float)
    stretch = scale * np.minimum(costs.mean(), costs / np.maximum(used, 1e-30)) * (1 - 1e-12)
    proof = []
    for root, column in zip(roots.tolist(), flows.T, strict=True):
        amounts = np.trunc(column * stretch)
        if (price := _best_price(weighted, root, _left_at(weighted, amounts))) is not None:
            proof.append(RootedFlow(root, price, packed(amounts)))
    return FlowProof(scale, proof)


def _best_price(weighted: WeightedGraph, root: int, left: Floats) -> Fraction | None:
    """The critical ratio of the fractional knapsack that fills the root's part with the most flow.

    None if the flow proves nothing.
    """
    others = np.arange(len(left)) != root
    left, loads = left[others], weighted.loads[others]
    room = weighted.problem.limit - weighted.loads[root]
    ratios = left / np.maximum(loads, 1e-30)
    order = np.argsort(-ratios)
    last = order[min(np.searchsorted(np.cumsum(loads[order]), room, "right"), len(order) - 1)]
    price = Fraction(max(int(left[last]), 0), max(int(loads[last]), 1))
    return price if np.minimum(left, float(price) * loads).sum() > float(price) * room else None


@kernel(compile_seconds=0.6, steps=lambda flows: 25 * flows.size * _STEPS_PER_ROUND * _MOST_ROUNDS)
def _step_flows(
    tails: NDArray[np.uint32],
    heads: NDArray[np.uint32],
    room: Singles,
    step: np.float32,
    ahead: Singles,
    flows: Singles,
    left: Singles,
) -> None:
    """A gradient step on the flows, then their projection on each edge's l1 ball (Michelot)."""
    count, zero = flows.shape[1], np.float32(0)
    for edge in range(len(tails)):
        tail, head, push = tails[edge], heads[edge], step * room[edge]
        for r in range(count):
            flows[edge, r] += push * (ahead[head, r] - ahead[tail, r])
        cutback = zero
        for _ in range(count):  # Newton's method, which drops a flow at each step but the last.
            over, active = zero, 0
            for r in range(count):
                above = abs(flows[edge, r]) - cutback
                over += max(above, zero)
                active += above > 0
            if over <= room[edge] * np.float32(1.00001):
                break
            cutback += (over - room[edge]) / np.float32(active)
        if cutback > 0:
            for r in range(count):
                flows[edge, r] -= min(max(flows[edge, r], -cutback), cutback)
        for r in range(count):
            left[head, r] += flows[edge, r]
        for r in range(count):
            left[tail, r] -= flows[edge, r]


@kernel(compile_seconds=0.2, steps=lambda left: 20 * left.size * _STEPS_PER_ROUND * _MOST_ROUNDS)
def _step_sides(
    steps: Singles,
    shares: Singles,
    prices: Singles,
    left: Singles,
    outside: Singles,
    ahead: Singles,
) -> None:
    """A gradient step on x, clipped to [0, 1], and its extrapolation."""
    for v in range(len(steps)):
        for r in range(len(prices)):
            moved = outside[v, r] + steps[v] * (prices[r] * shares[v] - left[v, r])
            moved = min(max(moved, np.float32(0)), np.float32(1))
            outside[v, r], ahead[v, r] = moved, moved + moved - outside[v, r]
