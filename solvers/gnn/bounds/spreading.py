"""The spreading-metric relaxation, solved by the primal-dual hybrid gradient method.

For each root r let x[v, r] in [0, 1] say whether v is outside r's part. The linear program

    minimise    the sum over edges of weight(e) max_r |x[head, r] - x[tail, r]|
    subject to  x[r, r] = 0  and  sum_v w(v) x[v, r] >= total - limit

relaxes the splitting problem, and its dual variables are the flows of `certificates.gnn.flow` and
their prices. Every iterate keeps within the edges' weights, so stopping early only weakens the
bound.

The steps are preconditioned by a diagonal (Pock and Chambolle, 2011). A flow fills the edges near
its root, and has only a small share of those far away, so its steps are scaled alike: by the
chance that a short random walk meets the root.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import reverse_cuthill_mckee

from tightcut.solvers.gnn.partitioning.weighted import WeightedGraph
from tightcut.solvers.kernel import Floats, Indices, helper, kernel

Singles = NDArray[np.float32]

# These affect only the speed: the steps of all flows together far from the roots, the step of one
# at its root, the length of the walk, and the prices' part in the steps of x.
_FAR_STEP, _NEAR_STEP, _WALK, _PRICE_SHARE = 0.75, 0.5, 2, 0.4
# An edge's load is added up in fixed point, since sums of integers can be vectorised and still
# give the same bits. It may miss the edge's weight by the tolerance.
_FULL, _TOLERANCE = 1 << 24, 1 << 12
_COLUMNS_AT_ONCE = 16  # Of single precision, they fill a line of the processor's cache.
_USUAL_STEPS = 500


class FractionalFlow(NamedTuple):
    """An amount on each edge, from tail to head. It runs mostly towards greater `distances`."""

    root: int
    price: float
    amounts: Floats
    distances: Floats


class Spreading:
    """Arrays have a column for each root, and a flow is held as a share of its edge's weight.

    Vertices are renumbered so that neighbours lie close in memory, which halves the time.
    """

    def __init__(self, weighted: WeightedGraph, roots: Indices) -> None:
        graph, problem, links = weighted.graph, weighted.problem, weighted.links
        order = reverse_cuthill_mckee(links, symmetric_mode=True)
        self._weighted, self._roots, self._places = weighted, roots, np.argsort(order)
        tails, heads = self._places[graph.tails], self._places[graph.heads]
        edges = np.lexsort((np.maximum(tails, heads), np.minimum(tails, heads)))
        self._edges = edges = edges[weighted.costs[edges] > 0]
        self._ends = tails[edges].astype(np.uint32), heads[edges].astype(np.uint32)
        self._unit = float(weighted.costs.mean())
        self._room = (weighted.costs[edges] / self._unit).astype(np.float32)
        self._shares = (weighted.loads[order] / problem.total_weight).astype(np.float32)
        self._away = np.float32(1 - problem.limit / problem.total_weight)

        links = (links[order][:, order] / self._unit).astype(np.float32)
        strengths = np.maximum(links.sum(axis=1), np.float32(1e-9))[:, None]
        at_roots = self._places[roots], np.arange(len(roots))
        walk = np.zeros((len(order), len(roots)), dtype=np.float32)
        walk[at_roots] = _NEAR_STEP / 2
        self._reach = walk + np.float32(_FAR_STEP / 2 / len(roots))  # An edge's step has two.
        for _ in range(_WALK):
            walk = links @ walk / strengths
            self._reach += walk
        self._price_step = np.float32(_PRICE_SHARE * _FAR_STEP * strengths.sum() / len(roots))
        pull = 2 * (strengths * self._reach + links @ self._reach)
        self._side_steps = 1 / (pull + self._price_step * self._shares[:, None])
        self._side_steps[at_roots] = 0

        self._outside = np.full_like(walk, self._away)  # This is x.
        self._outside[at_roots] = 0
        self._ahead = self._outside.copy()  # Its extrapolation.
        self._distances = self._outside.copy()  # The sum of all extrapolations so far.
        self._left = np.zeros_like(walk)  # What the flows leave at each vertex.
        self._lengths = np.zeros(len(edges), dtype=np.float32)
        self._flows = np.zeros((len(edges), len(roots)), dtype=np.float32)
        self._prices = np.zeros(len(roots), dtype=np.float32)

    @property
    def mean_price(self) -> float:
        """What a flow leaves for a unit of vertex weight."""
        return float(self._prices.mean()) * self._unit / self._weighted.problem.total_weight

    def step(self) -> None:
        at_vertices = self._reach, self._ahead, self._left
        _step_flows(*self._ends, self._room, self._lengths, self._flows, *at_vertices)
        sides, outside_shares = (self._outside, self._ahead, self._distances), 0 * self._prices
        _step_sides(
            self._side_steps, self._shares, self._prices, self._left, *sides, outside_shares
        )
        self._prices += self._price_step * (self._away - outside_shares)
        np.maximum(self._prices, 0, out=self._prices)

    def flows(self) -> Iterator[FractionalFlow]:
        """In the graph's own numbering, and shrunk where rounding has overfilled an edge."""
        costs, total = self._weighted.costs, self._weighted.problem.total_weight
        starts = range(0, len(self._roots), _COLUMNS_AT_ONCE)
        blocks = [slice(start, start + _COLUMNS_AT_ONCE) for start in starts]
        used = sum(np.abs(self._flows[:, block]).sum(axis=1, dtype=float) for block in blocks)
        stretch = costs[self._edges] / np.maximum(used, 1) * (1 - 1e-12)
        for block in blocks:
            columns = self._flows[:, block].T.copy(), self._distances[:, block].T.copy()
            for root, price, shares, distances in zip(
                self._roots[block].tolist(), self._prices[block].tolist(), *columns, strict=True
            ):
                amounts = np.zeros(len(costs))
                amounts[self._edges] = shares * stretch
                own = distances[self._places].astype(float)
                yield FractionalFlow(root, price * self._unit / total, amounts, own)


@helper
def _load(
    flows: Singles, edge: int, reach: Singles, tail: int, head: int, length: np.float32
) -> tuple[np.int64, np.int64]:
    """The edge's load if each flow is cut back by `length` of its steps, and minus its slope."""
    load, slope, zero = np.int64(0), np.int64(0), np.float32(0)
    for r in range(flows.shape[1]):
        step = reach[tail, r] + reach[head, r]
        above = abs(flows[edge, r]) - length * step
        load += np.int32(max(above, zero) * np.float32(_FULL))
        slope += np.int32((step if above > 0 else zero) * np.float32(_FULL))
    return load, slope


@kernel(compile_seconds=1, steps=lambda flows: 50 * flows.size * _USUAL_STEPS)
def _step_flows(
    tails: NDArray[np.uint32],
    heads: NDArray[np.uint32],
    room: Singles,
    lengths: Singles,
    flows: Singles,
    reach: Singles,
    ahead: Singles,
    left: Singles,
) -> None:
    """A gradient step on the flows, then their projection on each edge's l1 ball.

    The projection's multiplier is the edge's length. Newton's method finds it from the last one.
    """
    count, zero = flows.shape[1], np.float32(0)
    for edge in range(len(tails)):
        tail, head, length, weight = tails[edge], heads[edge], lengths[edge], room[edge]
        for r in range(count):
            flows[edge, r] += (reach[tail, r] + reach[head, r]) * (ahead[head, r] - ahead[tail, r])
        for _ in range(count + 2):  # Each step after the first drops a flow, or is the last.
            load, slope = _load(flows, edge, reach, tail, head, length)
            if load <= _FULL + _TOLERANCE and (length == 0 or load >= _FULL - _TOLERANCE):
                break
            length = length + np.float32(load - _FULL) / np.float32(slope) if slope else zero
            length = max(length, zero)
        lengths[edge] = length
        if length > 0:
            for r in range(count):
                cutback = length * (reach[tail, r] + reach[head, r])
                flows[edge, r] -= min(max(flows[edge, r], -cutback), cutback)
        for r in range(count):
            left[head, r] += weight * flows[edge, r]
        for r in range(count):
            left[tail, r] -= weight * flows[edge, r]


@kernel(compile_seconds=0.4, steps=lambda left: 25 * left.size * _USUAL_STEPS)
def _step_sides(
    steps: Singles,
    shares: Singles,
    prices: Singles,
    left: Singles,
    outside: Singles,
    ahead: Singles,
    distances: Singles,
    outside_shares: Singles,
) -> None:
    """A gradient step on x, clipped to [0, 1], and its extrapolation. `left` is cleared."""
    for v in range(len(shares)):
        share = shares[v]
        for r in range(len(prices)):
            moved = outside[v, r] + steps[v, r] * (prices[r] * share - left[v, r])
            moved = min(max(moved, np.float32(0)), np.float32(1))
            outside[v, r], ahead[v, r] = moved, moved + moved - outside[v, r]
        for r in range(len(prices)):
            distances[v, r] += ahead[v, r]
            outside_shares[r] += share * ahead[v, r]
            left[v, r] = 0
