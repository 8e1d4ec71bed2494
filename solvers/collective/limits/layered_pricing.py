"""Lower bounds on the cost of a tree within a height, by dual ascent and by cutting planes."""

import heapq
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from tightcut.formulations.collective.layered_lp import Deadlines, LayeredLp
from tightcut.instances.exact import common_scale
from tightcut.solvers.backends.highs import WarmLp
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.graphs.graph import Graph
from tightcut.solvers.collective.graphs.min_cut import MinCuts
from tightcut.solvers.kernel import Floats, Indices, kernel

_FLOW_STEPS = 1 << 30  # The LP's values are rounded to multiples of one over this.
_DRAWS = 8  # Of depths, in randomised rounding.
_UNREACHED = 1e4  # Far above the cost of any tree, in units of the dearest hop.

Tolls = list[tuple[Deadlines, Fraction]]


class Priced(NamedTuple):
    """Moats with exactly affordable tolls, and the hops of a cheap tree if one came to light."""

    tolls: Tolls
    hops: list[tuple[int, int]] | None = None

    @property
    def total(self) -> Fraction:
        return sum((toll for _, toll in self.tolls), Fraction(0))


def ascend(model: LayeredLp, enough: Fraction) -> Priced:
    """Wong's dual ascent: flood free arcs back from a rank, and charge the cheapest way in."""
    left, tolls = model.costs.copy(), Tolls()
    growing = [(0, rank) for rank in range(model.ranks) if rank != model.root]
    moats = np.where(np.eye(model.ranks, len(model.junctions)), model.height, -1)
    while growing:
        deadlines = moats[rank := heapq.heappop(growing)[1]]
        while len(arcs := model.entering(deadlines)) and len(free := arcs[left[arcs] == 0]):
            np.maximum.at(deadlines, model.tail[free], model.tail_depth[free])
        if deadlines[model.root] >= 0:
            continue
        if not len(arcs):  # There is no tree, so any toll will do.
            return Priced([(deadlines, max(enough, Fraction(0)))])
        if not growing or len(arcs) <= growing[0][0]:  # The narrowest moat spends least.
            toll = left[arcs].min()
            left[arcs] -= toll
            tolls.append((deadlines.copy(), Fraction(int(toll))))
        heapq.heappush(growing, (len(arcs), rank))
    return Priced(tolls)


def solve_layered(model: LayeredLp, start: Priced, enough: Fraction, clock: Clock) -> Priced:
    """Add violated moats until none is left, or until the bound is `enough`."""
    for deadlines, _ in start.tolls:
        model.add_moat(deadlines)
    for rank in set(range(model.ranks)) - {model.root}:
        model.add_moat(np.where(np.arange(len(model.junctions)) == rank, model.height, -1))
    lp, separator = WarmLp(model.program), _Separator(model)
    while True:
        lp.solve(clock)
        if lp.highs.getObjectiveValue() >= float(enough / model.unit) * (1 - 1e-11):
            return Priced(_affordable(model, lp))
        if not (violated := separator.violated_moats(lp.values())):
            return Priced(_affordable(model, lp), _rounded(model, lp.values()))
        for deadlines in violated:
            model.add_moat(deadlines)


def _rounded(model: LayeredLp, values: Floats) -> list[tuple[int, int]] | None:
    """Draw depths from the solution, improve them, and join each rank to its cheapest parent."""
    random, costs = np.random.default_rng(0), model.between_ranks
    affordable = np.minimum(costs, _UNREACHED)
    drawn = [
        model.decode_depths(values, random.uniform(0.01, 0.99, model.ranks)) for _ in range(_DRAWS)
    ]
    depths = min(drawn, key=lambda own: _improve_depths(affordable, own, model.height))
    offers = np.where(depths[:, None] < depths, costs, np.inf)
    receivers = np.argsort(depths, kind="stable")[1:]
    if np.isinf(offers.min(axis=0)[receivers]).any():
        return None
    return [(int(offers[:, v].argmin()), int(v)) for v in receivers]


@kernel(
    compile_seconds=1,
    steps=lambda depths, height: 20 * height * len(depths) ** 3,
    indexes_only=True,
)
def _improve_depths(costs: Floats, depths: Indices, height: int) -> float:
    """Change one depth at a time while that lowers the tree's cost, and return the cost."""
    count, best, rank, unchanged = len(depths), np.inf, 0, 0
    while unchanged < count:
        unchanged, rank = unchanged + 1, (rank + 1) % count
        for depth in range(1, height + 1 if depths[rank] else 0):
            kept, depths[rank], total = depths[rank], depth, 0.0
            for v in range(count):
                cheapest = _UNREACHED if depths[v] else 0.0
                for u in range(count):
                    if depths[u] < depths[v] and costs[u][v] < cheapest:
                        cheapest = costs[u][v]
                total += cheapest
            if total < best - 1e-12:
                best, unchanged = total, 0
            else:
                depths[rank] = kept
    return best


def _affordable(model: LayeredLp, lp: WarmLp) -> Tolls:
    """The exact duals, lowered wherever the solver's tolerance let them overdraw an arc."""
    duals, scale = common_scale(dual * model.unit for dual in lp.exact_duals())
    left, tolls = model.costs.astype(object) * scale, Tolls()
    for deadlines, dual in zip(model.moats, duals, strict=True):
        if dual > 0 and (toll := min(dual, left[arcs := model.entering(deadlines)].min())):
            left[arcs] -= toll
            tolls.append((deadlines, Fraction(toll, scale)))
    return tolls


class _Separator:
    """Minimum cuts in the layered graph, where waiting for the next depth is free."""

    def __init__(self, model: LayeredLp) -> None:
        self._model, self._layers = model, model.height + 1
        size = len(model.junctions) * self._layers
        waiting = np.flatnonzero(np.arange(size) % self._layers < model.height)
        tail = np.concatenate([model.tail * self._layers + model.tail_depth, waiting])
        head = np.concatenate([model.head * self._layers + model.head_depth, waiting + 1])
        sinks = np.arange(model.ranks) * self._layers + model.height
        self._min_cuts = MinCuts(Graph(size, tail, head, sinks))
        self._capacity = np.full(len(tail), _FLOW_STEPS)
        self._supply = np.zeros(size, np.int64)
        self._supply[model.root * self._layers] = _FLOW_STEPS

    def violated_moats(self, values: Floats) -> list[Deadlines]:
        # A trace on every arc favours cuts with few arcs, which converge much sooner.
        self._capacity[: len(values)] = values.clip(0) * _FLOW_STEPS + 2
        moats = []
        for cut in self._min_cuts.cuts_below(self._capacity, self._supply, _FLOW_STEPS - 1000):
            deadlines = np.full(len(self._model.junctions), -1)
            np.maximum.at(deadlines, *np.divmod(cut.nodes, self._layers))
            moats.append(deadlines)
        return moats
