"""Finds the flows of `certificates.gnn.flow`: as many as the time allows, rounded to integers."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tightcut.instances.gnn.graph import packed
from tightcut.schedules.gnn.solution import FlowProof, RootedFlow
from tightcut.solvers.clock import Clock
from tightcut.solvers.gnn.bounds.sparsifying import Ledger, sparse_flow
from tightcut.solvers.gnn.bounds.spreading import Spreading
from tightcut.solvers.gnn.partitioning.weighted import WeightedGraph
from tightcut.solvers.gnn.search import Objective, PartitionOptions
from tightcut.solvers.kernel import Floats

# An amount is one flow on one edge, and a step updates them all. By default there are as many
# roots and steps as take a second or two, or thrice that where the least cut is what is sought.
# Few roots prove little, so a larger graph gets longer.
_USUAL_AMOUNTS, _USUAL_UPDATES, _USUAL_ROOTS, _EFFORT_FOR_THE_CUT = 2_700_000, 270_000_000, 256, 3
_FEW_ROOTS, _MOST_AMOUNTS_FOR_FEW, _LEAST_ROOTS = 64, 12_000_000, 4
_LEAST_STEPS, _MOST_STEPS = 90, 1000
# A time limit buys more roots, with so many steps for each, until the file would near 20 MB or the
# arrays a gigabyte. After that it buys more steps.
_STEPS_PER_ROOT, _MOST_ROOTS, _MOST_AMOUNTS = 200, 1024, 60_000_000
_FILE_BYTES, _VERTEX_BYTES, _EDGE_BYTES = 15_000_000, 1.2, 0.2
_MOST_TIMED_UPDATES, _MOST_TIMED_STEPS = 20_000_000_000, 3000
# The time of an update. A flow's rounding, checking and saving take time by vertices and edges.
_UPDATE_SECONDS, _VERTEX_SECONDS, _EDGE_SECONDS = 5e-9, 1.5e-6, 1e-7
# Flows with more amounts or edges are made sparse, which costs about 2% of the bound.
_MOST_DENSE_AMOUNTS, _MOST_TIMED_DENSE_AMOUNTS = 1_500_000, 6_000_000
_MOST_DENSE_EDGES = 30_000
# A mean vertex keeps so many units of a sparse flow, and shares below this part of an edge's
# weight are pooled.
_UNITS_PER_VERTEX, _POOLED_SHARE = 30, 0.02


class Flows(NamedTuple):
    """A proof, and its bound in floating point."""

    proof: FlowProof
    bound: float


def find_flows(
    weighted: WeightedGraph,
    options: PartitionOptions,
    clock: Clock,
    *,
    takes_its_time: bool = False,
) -> Flows:
    """A flow is worth no more than its root's edges, so the roots have the heaviest edges.

    With `takes_its_time`, a time limit is spent on more roots and more steps.
    """
    problem, size, edge_count = weighted.problem, len(weighted.loads), len(weighted.costs)
    if not weighted.costs.any() or problem.limit == problem.total_weight:
        return Flows(FlowProof(1, []), 0)
    finishing = size * _VERTEX_SECONDS + edge_count * _EDGE_SECONDS
    amounts = max(edge_count, size)  # Of one flow.
    few = min(_MOST_AMOUNTS_FOR_FEW // amounts, _FEW_ROOTS)
    effort = _EFFORT_FOR_THE_CUT if options.objective is Objective.CUT else 1
    count = min(max(effort * _USUAL_AMOUNTS // amounts, few), _USUAL_ROOTS)
    updates, most_steps, most_dense = effort * _USUAL_UPDATES, _MOST_STEPS, _MOST_DENSE_AMOUNTS

    def affordable(steps: int, clock: Clock) -> int:
        return int(clock.seconds_left / (steps * edge_count * _UPDATE_SECONDS + finishing))

    if takes_its_time and clock.is_limited:
        updates, most_steps = _MOST_TIMED_UPDATES, _MOST_TIMED_STEPS
        most_dense = _MOST_TIMED_DENSE_AMOUNTS
        fitting = int(_FILE_BYTES / (size * _VERTEX_BYTES + edge_count * _EDGE_BYTES))
        most = min(_MOST_AMOUNTS // amounts, fitting, _MOST_ROOTS)
        count = max(
            min(affordable(_STEPS_PER_ROOT, clock), most),
            min(affordable(_LEAST_STEPS, clock), count),
        )
        if count < _LEAST_ROOTS <= few:  # A first bound is worth a moment past the deadline.
            clock = clock.overtime()
            count = min(affordable(_LEAST_STEPS // 3, clock), 2 * _LEAST_ROOTS)
    if (options.roots is None and count < _LEAST_ROOTS) or not clock.seconds_left:
        return Flows(FlowProof(1, []), 0)

    count = min(options.roots or count, size)
    clock.report("bounding by flows", 0)
    searching = clock.within(max(clock.seconds_left - count * finishing, clock.seconds_left / 3))
    roots = np.lexsort((np.random.default_rng(0).random(size), -weighted.strengths))[:count]
    spreading = Spreading(weighted, roots)
    steps = min(max(updates // (count * edge_count), _LEAST_STEPS), most_steps)
    for done in range(steps):
        if not searching.seconds_left:
            break
        clock.report("bounding by flows", done / steps)
        spreading.step()
    is_dense = count * edge_count <= most_dense and edge_count <= _MOST_DENSE_EDGES
    return _in_integers(weighted, spreading, count, is_dense, clock.overtime())


def _in_integers(
    weighted: WeightedGraph, spreading: Spreading, count: int, is_dense: bool, clock: Clock
) -> Flows:
    """If the time runs out, the flows that have been rounded so far."""
    if not spreading.mean_price:
        return Flows(FlowProof(1, []), 0)
    costs, kept = weighted.costs, spreading.mean_price * weighted.loads.mean()
    # Rounding a dense flow towards zero costs up to a unit for each edge.
    units = 200 * len(costs) / len(weighted.loads) if is_dense else _UNITS_PER_VERTEX
    scale = min(int(units / kept) + (100 if is_dense else 1), (1 << 52) // int(costs.max()))
    proof, bound = [], 0.0
    for done, (root, amounts) in enumerate(_rounded(weighted, spreading, scale, is_dense)):
        if not clock.seconds_left:
            break
        clock.report("rounding the flows", done / count)
        price, worth = _best_price(weighted, root, _left_at(weighted, amounts))
        if worth > 0:
            bound, edges = bound + worth / scale, np.flatnonzero(amounts)
            steps = None if is_dense else packed(np.diff(edges, prepend=0))
            own = packed(amounts if is_dense else amounts[edges])
            proof.append(RootedFlow(root, price, own, steps))
    return Flows(FlowProof(scale, proof), bound)


def _rounded(
    weighted: WeightedGraph, spreading: Spreading, scale: int, is_dense: bool
) -> Iterator[tuple[int, NDArray[Any]]]:
    """Each root, and its flow's whole amounts."""
    costs = weighted.costs
    small = costs.astype(float) * (scale * _POOLED_SHARE)
    ledger = Ledger(costs * scale, small, np.zeros(len(costs)))
    for root, price, amounts, distances in spreading.flows():
        if is_dense:
            yield root, np.trunc(amounts * scale)
            continue
        keeps = scale * np.minimum(_left_at(weighted, amounts), price * weighted.loads)
        keeps[root], distances[root] = 0, -np.inf
        yield root, sparse_flow(weighted.graph.adjacency, ledger, amounts, distances, keeps)


def _left_at(weighted: WeightedGraph, amounts: NDArray[Any]) -> Floats:
    graph, size = weighted.graph, len(weighted.loads)
    left = np.bincount(graph.heads, amounts, size) - np.bincount(graph.tails, amounts, size)
    return left.astype(float)


def _best_price(weighted: WeightedGraph, root: int, left: Floats) -> tuple[Fraction, float]:
    """The critical ratio of the fractional knapsack that fills the root's part with the most flow.

    With it comes what the flow proves at that price.
    """
    others = np.arange(len(left)) != root
    left, loads = left[others], weighted.loads[others]
    room = weighted.problem.limit - weighted.loads[root]
    ratios = left / np.maximum(loads, 1e-30)
    order = np.argsort(-ratios)
    last = order[min(np.searchsorted(np.cumsum(loads[order]), room, "right"), len(order) - 1)]
    price = Fraction(max(int(left[last]), 0), max(int(loads[last]), 1))
    return price, float(np.minimum(left, float(price) * loads).sum() - float(price) * room)
