"""Repairs a partition in which a part weighs more than the limit."""

import heapq
from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from tightcut.certificates.gnn.programs import weight_classes
from tightcut.solvers.gnn.partitioning.annealing import Schedule, anneal
from tightcut.solvers.gnn.partitioning.weighted import Arrays, WeightedGraph
from tightcut.solvers.kernel import Floats, Indices, kernel

# Each repair ends after so many visits to a vertex, since the balance may be impossible.
_ANNEALING_VISITS, _SWAPPING_VISITS = 5_000_000, 500_000_000
_LEAST_PASSES, _MOST_PASSES, _MOST_SWAPS = 3, 2000, 5000
_TEMPERATURE = 0.3  # Cool enough to keep most of the partition.


def enforce_balance(weighted: WeightedGraph, parts: Indices, seed: int) -> Indices | None:
    """A balanced partition near `parts`, or None. Each repair minds the cut less than the last."""
    passes = min(max(_ANNEALING_VISITS // len(parts), _LEAST_PASSES), _MOST_PASSES)
    part_count = weighted.problem.part_count
    repairs: list[Callable[[Indices], Indices]] = [
        lambda parts: _moved_out(weighted, parts),
        lambda parts: anneal(
            weighted.arrays, parts, part_count, Schedule(_TEMPERATURE, passes), seed
        ),
        lambda parts: _swapped(weighted, parts),
        lambda _: _swapped(weighted, _heaviest_first(weighted)),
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
    """Graham's LPT rule: the heaviest vertex that is left goes to the lightest part."""
    parts = np.empty(len(weighted.loads), dtype=np.int64)
    lightest = [(0, part) for part in range(weighted.problem.part_count)]
    for vertex in np.argsort(-weighted.loads, kind="stable").tolist():
        load, part = lightest[0]
        parts[vertex] = part
        heapq.heapreplace(lightest, (load + int(weighted.loads[vertex]), part))
    return parts


def _swapped(weighted: WeightedGraph, parts: Indices) -> Indices:
    """Swap pairs of vertices whose weights differ by just what an overfull part has to lose."""
    parts, excess = parts.copy(), weighted.part_loads(parts) - weighted.problem.limit
    tries = min(_MOST_SWAPS, _SWAPPING_VISITS // len(parts))
    has_swapped = True
    while has_swapped:
        has_swapped = False
        for full, roomy in product(np.flatnonzero(excess > 0), np.flatnonzero(excess < 0)):
            if tries and excess[full] > 0 > excess[roomy]:
                tries -= 1
                givers, takers = np.flatnonzero(parts == full), np.flatnonzero(parts == roomy)
                if pair := _best_swap(weighted, givers, takers, excess[full], -excess[roomy]):
                    parts[pair[0]], parts[pair[1]], has_swapped = roomy, full, True
                    amount = weighted.loads[pair[0]] - weighted.loads[pair[1]]
                    excess[[full, roomy]] += -amount, amount
    return parts


def _best_swap(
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
    """Move vertices out of overfull parts, first those that add the least cut for their weight."""
    parts, loads, prices = parts.copy(), weighted.part_loads(parts), np.full(len(parts), np.inf)
    state = (weighted.arrays, parts, loads, prices, np.zeros_like(loads))
    _price_moves(*state, np.arange(len(parts)), False)
    _price_moves(*state, np.argsort(prices, kind="stable"), True)
    return parts


@kernel(compile_seconds=0.3, steps=lambda graph: len(graph.neighbours), indexes_only=True)
def _price_moves(
    graph: Arrays,
    parts: Indices,
    part_loads: Indices,
    prices: Floats,
    pull: Indices,
    order: Indices,
    makes_moves: bool,
) -> None:
    """Each vertex of an overfull part gets the cut that its best move adds per unit of weight."""
    offsets, neighbours, costs, loads, limit = graph
    for vertex in order:
        old, new, load = parts[vertex], -1, loads[vertex]
        if part_loads[old] <= limit or not load:
            continue
        for part in range(len(pull)):  # The cost of the vertex's edges into each part.
            pull[part] = 0
        for slot in range(offsets[vertex], offsets[vertex + 1]):
            pull[parts[neighbours[slot]]] += costs[slot]
        for part in range(len(pull)):
            if part_loads[part] + load <= limit and (new < 0 or pull[part] > pull[new]):
                new = part
        if new >= 0:
            prices[vertex] = (pull[old] - pull[new]) / load
            if makes_moves:
                parts[vertex] = new
                part_loads[old] -= load
                part_loads[new] += load
