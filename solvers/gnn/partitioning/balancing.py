"""From a partition that is out of balance to one that is within, or to a proof that none is."""

import heapq
from collections.abc import Callable, Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray

from tightcut.certificates.gnn.programs import weight_classes
from tightcut.solvers.gnn.partitioning.annealing import anneal
from tightcut.solvers.gnn.partitioning.weighted import WeightedGraph
from tightcut.solvers.kernel import Floats, Indices, kernel

_ANNEALING_VISITS = 5_000_000
_MOST_TRADES, _TRADING_VISITS = 5000, 500_000_000


def enforce_balance(weighted: WeightedGraph, parts: Indices, seed: int) -> Indices | None:
    """Try ever blunter repairs, of which the last ignores the cut."""
    sweeps = min(max(_ANNEALING_VISITS // len(parts), 3), 2000)
    repairs: list[Callable[[Indices], Indices]] = [
        lambda parts: _moved_out(weighted, parts),
        lambda parts: anneal(weighted, parts, 0.3, sweeps, seed),
        lambda parts: _traded(weighted, parts),
        lambda _: _traded(weighted, _heaviest_first(weighted)),
    ]
    for repair in repairs:
        if weighted.is_balanced(parts):
            return parts
        parts = repair(parts)
    return parts if weighted.is_balanced(parts) else None


def from_packing(weighted: WeightedGraph, taken: Sequence[float]) -> Indices:
    """The partition that a solution of `packing_program` stands for."""
    parts = np.zeros(len(weighted.loads), dtype=np.int64)
    counts = np.rint(taken).astype(int).reshape(-1, weighted.problem.part_count)
    for (weight, _), row in zip(weight_classes(weighted.problem), counts, strict=True):
        parts[weighted.loads == weight] = np.repeat(np.arange(len(row)), row)
    return parts


def _heaviest_first(weighted: WeightedGraph) -> Indices:
    parts = np.empty(len(weighted.loads), dtype=np.int64)
    lightest = [(0, part) for part in range(weighted.problem.part_count)]
    for vertex in np.argsort(-weighted.loads, kind="stable").tolist():
        load, part = lightest[0]
        parts[vertex] = part
        heapq.heapreplace(lightest, (load + int(weighted.loads[vertex]), part))
    return parts


def _traded(weighted: WeightedGraph, parts: Indices) -> Indices:
    """Swap pairs of vertices whose weights differ by just what an overfull part has to lose."""
    parts, excess = parts.copy(), weighted.part_loads(parts) - weighted.problem.limit
    tries = min(_MOST_TRADES, _TRADING_VISITS // len(parts))
    has_traded = True
    while has_traded:
        has_traded = False
        for full, roomy in product(np.flatnonzero(excess > 0), np.flatnonzero(excess < 0)):
            if tries and excess[full] > 0 > excess[roomy]:
                tries -= 1
                givers, takers = np.flatnonzero(parts == full), np.flatnonzero(parts == roomy)
                if pair := _best_trade(weighted, givers, takers, excess[full], -excess[roomy]):
                    parts[pair[0]], parts[pair[1]], has_traded = roomy, full, True
                    amount = weighted.loads[pair[0]] - weighted.loads[pair[1]]
                    excess[[full, roomy]] += -amount, amount
    return parts


def _best_trade(
    weighted: WeightedGraph, givers: Indices, takers: Indices, excess: int, room: int
) -> tuple[int, int] | None:
    """Of the pairs that remove the most excess, the one with the lightest edges."""
    if not len(takers):
        return None
    loads = weighted.loads
    takers = takers[np.argsort(loads[takers], kind="stable")]
    nearest = np.searchsorted(loads[takers], loads[givers] - min(excess, room))
    takers = takers[np.clip(np.concatenate([nearest, nearest - 1]), 0, len(takers) - 1)]
    givers = np.tile(givers, 2)
    amounts = loads[givers] - loads[takers]
    gains = np.minimum(amounts, excess) - np.maximum(amounts - room, 0)
    best = np.lexsort((weighted.strengths[givers] + weighted.strengths[takers], -gains))[0]
    return (int(givers[best]), int(takers[best])) if gains[best] > 0 else None


def _moved_out(weighted: WeightedGraph, parts: Indices) -> Indices:
    rows, parts = weighted.graph.adjacency, parts.copy()
    graph = (rows.offsets, rows.neighbours, weighted.slot_costs, weighted.loads)
    state = (parts, weighted.part_loads(parts), weighted.problem.limit)
    # A first pass only prices the moves, so that the second can take the cheapest first.
    prices = _visit(*graph, *state, np.arange(len(parts)), False)
    _visit(*graph, *state, np.argsort(prices, kind="stable"), True)
    return parts


@kernel(compile_seconds=0, steps=lambda: 1)
def _visit(
    offsets: Indices,
    neighbours: NDArray[np.int32],
    costs: Indices,
    loads: Indices,
    parts: Indices,
    part_loads: Indices,
    limit: int,
    order: Indices,
    moves: bool,
) -> Floats:
    """For each vertex of an overfull part, the cut that its best move adds per unit of weight."""
    prices, ties = np.full(len(parts), np.inf), np.zeros(len(part_loads), dtype=np.int64)
    for vertex in order:
        old, new, load = parts[vertex], -1, loads[vertex]
        if part_loads[old] <= limit or not load:
            continue
        ties[:] = 0
        for slot in range(offsets[vertex], offsets[vertex + 1]):
            ties[parts[neighbours[slot]]] += costs[slot]
        for part in range(len(part_loads)):
            if part_loads[part] + load <= limit and (new < 0 or ties[part] > ties[new]):
                new = part
        if new >= 0:
            prices[vertex] = (ties[old] - ties[new]) / load
            if moves:
                parts[vertex] = new
                part_loads[old] -= load
                part_loads[new] += load
    return prices
