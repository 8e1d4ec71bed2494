"""From a partition that is out of balance to one that is within, or to a proof that none is."""

import heapq
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tightcut.certificates.gnn.programs import weight_classes
from tightcut.solvers.gnn.annealing import anneal
from tightcut.solvers.gnn.weighted import WeightedGraph
from tightcut.solvers.kernel import Floats, Indices, kernel

_ANNEALING_VISITS = 5_000_000


def enforce_balance(weighted: WeightedGraph, parts: Indices, seed: int) -> Indices | None:
    """Move the cheapest vertices; failing that, trade some; failing that, ignore the cut."""
    if weighted.is_balanced(parts):
        return parts
    parts = _moved_out(weighted, parts)
    if not weighted.is_balanced(parts):
        sweeps = min(max(_ANNEALING_VISITS // len(parts), 3), 2000)
        parts = anneal(weighted, parts, 0.3, sweeps, seed)
    if not weighted.is_balanced(parts):
        parts = _heaviest_first(weighted)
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


def _moved_out(weighted: WeightedGraph, parts: Indices) -> Indices:
    rows, parts = weighted.graph.adjacency, parts.copy()
    graph = (rows.offsets, rows.neighbours, weighted.slot_costs, weighted.loads)
    state = (parts, weighted.part_loads(parts), weighted.problem.limit)
    # A first pass only prices the moves, so that the second can take the cheapest first.
    prices = _visit(*graph, *state, np.arange(len(parts)), False)
    _visit(*graph, *state, np.argsort(prices, kind="stable"), True)
    return parts


@kernel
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
