"""Simulated annealing on the cut, by Metropolis moves of one vertex at a time.

Weight above the limit is allowed at a price, which rises while the partition is out of balance
and falls while it is within (an adaptive penalty). That lets vertices trade places even at an
imbalance of 0. Temperatures are in units of the mean cost of an edge.

Further loads can be evened out at the same time. Each is a column of `spread`, and the square of
each part's sum of it is added to the cut. Such a sum of squares is least where the parts are equal.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tightcut.solvers.clock import Clock
from tightcut.solvers.gnn.partitioning.weighted import Arrays, sums_by_part
from tightcut.solvers.kernel import Flags, Floats, Indices, kernel

# How many partitions the default method anneals, unless the graph is large.
MOST_STARTS = 8

_COLDEST = 0.03  # At this temperature a move that cuts one more edge is as good as never taken.
_PASSES_FOR_HOTTEST = 200
_VISIT_SECONDS = 2e-8  # To a vertex or a neighbour, in a graph that outgrows the cache.
_HOPELESS = 20  # A move this many temperatures uphill is refused without a draw.
# The price changes by a tenth at a time, and stays within these multiples of its first value, from
# which it can come back within one pass over a large graph.
_PRICE_STEP, _VISITS_PER_PRICE, _LEAST_PRICE, _MOST_PRICE = 1.1, 64, 1e-3, 1e9
# A vertex tries the part of a random neighbour. Any part at all counts as this many neighbours.
_ANY_PART = 0.25


class Schedule(NamedTuple):
    """Each pass visits every vertex, and is cooler than the last by a constant factor."""

    temperature: float
    passes: int

    @classmethod
    def of(cls, hottest: float, passes: int) -> "Schedule":
        """A short annealing cannot repair what a high temperature undoes, so it starts cooler."""
        return cls(hottest * min(1, passes / _PASSES_FOR_HOTTEST), passes)

    def within(self, clock: Clock, graph: Arrays) -> "Schedule":
        """With no more passes than there is time for, since an annealing cannot be interrupted."""
        seconds = _VISIT_SECONDS * (len(graph.loads) + len(graph.neighbours))
        return self._replace(passes=int(min(self.passes, clock.seconds_left / seconds)))


def anneal(
    graph: Arrays,
    parts: Indices,
    part_count: int,
    schedule: Schedule,
    seed: int,
    spread: Floats | None = None,
) -> Indices:
    """The best balanced partition met on the way from `parts`, or `parts` if there is none."""
    (temperature, passes), best, rng = schedule, parts.copy(), np.random.default_rng(seed)
    spread = np.empty((len(parts), 0)) if spread is None else spread
    mean_cost = (graph.costs.sum() + 1) / (len(graph.costs) + 1)
    price = float(mean_cost * len(parts) / (graph.loads.sum() + 1))
    temperatures = np.geomspace(temperature, min(temperature, _COLDEST), passes) * mean_cost
    owners = parts.astype(np.int16)  # Small, for the processor's cache.
    state = owners, sums_by_part(graph.loads[:, None], parts, part_count).ravel()
    further = spread.ravel(), sums_by_part(spread, parts, part_count).ravel()
    moved, has_moved = np.empty_like(parts), np.zeros(len(parts), dtype=np.bool_)
    _anneal(graph, *state, *further, price, temperatures, rng, best, moved, has_moved)
    return best


@kernel(
    compile_seconds=2,
    steps=lambda parts, temperatures: 18 * len(parts) * len(temperatures) * MOST_STARTS,
    indexes_only=True,
)
def _anneal(
    graph: Arrays,
    parts: NDArray[np.int16],
    part_loads: Indices,
    spread: Floats,
    part_spread: Floats,
    first_price: float,
    temperatures: Floats,
    rng: np.random.Generator,
    best: Indices,
    moved: Indices,
    has_moved: Flags,
) -> None:
    """`moved` lists the vertices that have moved since `best`, so that saving costs no more."""
    offsets, neighbours, costs, loads, limit = graph
    price, excess, visits, moved_count = first_price, 0, 0, 0
    for load in part_loads:
        excess += max(load - limit, 0)
    change, best_change = 0.0, 0.0 if excess == 0 else math.inf
    width = len(spread) // len(parts)
    for temperature in temperatures:
        for vertex in range(len(parts)):
            visits += 1
            if visits % _VISITS_PER_PRICE == 0:
                price = price * _PRICE_STEP if excess else price / _PRICE_STEP
                price = min(max(price, _LEAST_PRICE * first_price), _MOST_PRICE * first_price)
            first, end, old = offsets[vertex], offsets[vertex + 1], parts[vertex]
            draw = rng.random() * (end - first + _ANY_PART)
            new = parts[neighbours[first + int(draw)]] if draw < end - first else old
            if new == old and (draw >= end - first or part_loads[old] > limit):
                new = int(rng.random() * len(part_loads))
            if new == old:
                continue
            cut_step = 0
            for slot in range(first, end):
                part = parts[neighbours[slot]]
                cut_step += costs[slot] * (int(part == old) - int(part == new))
            step, load = float(cut_step), loads[vertex]
            for j in range(width):
                own = spread[vertex * width + j]
                step += (
                    2 * own * (own + part_spread[new * width + j] - part_spread[old * width + j])
                )
            overflow = min(load, max(part_loads[new] + load - limit, 0))
            overflow -= min(load, max(part_loads[old] - limit, 0))
            uphill = (step + price * overflow) / temperature
            if uphill > 0 and (uphill > _HOPELESS or rng.random() >= math.exp(-uphill)):
                continue
            parts[vertex], change, excess = new, change + step, excess + overflow
            part_loads[old] -= load
            part_loads[new] += load
            for j in range(width):
                part_spread[old * width + j] -= spread[vertex * width + j]
                part_spread[new * width + j] += spread[vertex * width + j]
            if not has_moved[vertex]:
                moved[moved_count], has_moved[vertex] = vertex, True
                moved_count += 1
            if excess == 0 and change < best_change:
                for i in range(moved_count):
                    best[moved[i]], has_moved[moved[i]] = parts[moved[i]], False
                best_change, moved_count = change, 0
