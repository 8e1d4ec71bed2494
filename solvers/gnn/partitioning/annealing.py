"""Simulated annealing on the cut, one vertex at a time.

Weight above the limit is allowed at a price, which rises while the partition is out of balance
and falls while it is within. That lets vertices trade places even at an imbalance of 0.
"""

import numpy as np
from numpy.typing import NDArray

from tightcut.solvers.gnn.partitioning.weighted import WeightedGraph
from tightcut.solvers.kernel import Floats, Indices, kernel

_COLDEST = 0.03
_PRICE_STEP = 1.1
_VISITS_PER_PRICE = 64


def anneal(weighted: WeightedGraph, parts: Indices, heat: float, sweeps: int, seed: int) -> Indices:
    """The best balanced partition met on the way from `parts`, or `parts` if there is none.

    `heat` is the first temperature, in units of the cost of a vertex's mean edge.
    """
    rows, problem = weighted.graph.adjacency, weighted.problem
    return _anneal(
        rows.offsets,
        rows.neighbours,
        weighted.slot_costs,
        weighted.loads,
        parts.astype(np.int16),
        weighted.part_loads(parts),
        problem.limit,
        np.geomspace(heat, min(heat, _COLDEST), sweeps),
        np.random.default_rng(seed),
    )


@kernel(compile_seconds=0, steps=lambda: 1)
def _anneal(
    offsets: Indices,
    neighbours: NDArray[np.int32],
    costs: Indices,
    loads: Indices,
    parts: NDArray[np.int16],
    part_loads: Indices,
    limit: int,
    temperatures: Floats,
    rng: np.random.Generator,
) -> Indices:
    count, part_count = len(parts), len(part_loads)
    mean_cost = (costs.sum() + 1) / (len(costs) + 1)
    price = usual_price = mean_cost * count / (loads.sum() + 1)
    excess = np.maximum(part_loads - limit, 0).sum()
    change, best_change, best = 0, 0 if excess == 0 else 1 << 62, parts.copy()
    # The vertices that have moved since the best partition, so that saving it costs no more.
    moved, has_moved, moved_count = np.empty(count, np.int64), np.zeros(count, np.bool_), 0
    visits = 0
    for temperature in temperatures:
        for vertex in range(count):
            visits += 1
            if visits % _VISITS_PER_PRICE == 0:
                price = price * _PRICE_STEP if excess else price / _PRICE_STEP
                price = min(max(price, 1e-3 * usual_price), 1e9 * usual_price)
            first, end, old = offsets[vertex], offsets[vertex + 1], parts[vertex]
            draw = rng.random() * (end - first + 0.25)
            new = parts[neighbours[first + int(draw)]] if draw < end - first else old
            if new == old and (draw >= end - first or part_loads[old] > limit):
                new = int(rng.random() * part_count)
            if new == old:
                continue
            step = 0
            for slot in range(first, end):
                part = parts[neighbours[slot]]
                step += costs[slot] * (np.int64(part == old) - np.int64(part == new))
            load = loads[vertex]
            overflow = min(load, max(part_loads[new] + load - limit, 0))
            overflow -= min(load, max(part_loads[old] - limit, 0))
            uphill = (step + price * overflow) / (temperature * mean_cost)
            if uphill > 0 and (uphill > 20 or rng.random() >= np.exp(-uphill)):
                continue
            parts[vertex], change, excess = new, change + step, excess + overflow
            part_loads[old] -= load
            part_loads[new] += load
            if not has_moved[vertex]:
                moved[moved_count], has_moved[vertex] = vertex, True
                moved_count += 1
            if excess == 0 and change < best_change:
                for other in moved[:moved_count]:
                    best[other], has_moved[other] = parts[other], False
                best_change, moved_count = change, 0
    return best.astype(np.int64)
