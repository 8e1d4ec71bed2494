"""Refines a partition for the rows that are shuffled, in place of the edges that are cut.

A vertex is sent to another part once in a layer, however many vertices there drew it. In layer l
vertex v draws a given neighbour with the chance a[v, l] = P(v is computed) min(1, fanout / degree).
Taking the draws as independent, part p does not need u with the chance

    miss[u, p, l] = the product of 1 - a[v, l] over the v in p that u sends to,

and the expected rows are the sum of 1 - miss[u, p, l] over u, l and the parts p that do not own u.
That is the expected connectivity of the hypergraph with a net for each vertex and its receivers.

To refine for time instead, a row has a price for its layer, its sender and its receiver: the
slope of a soft maximum of what the GPUs send and receive. Prices are set anew for each pass.
"""

import math

import numpy as np
from numpy.typing import NDArray

from tightcut.instances.errors import InputError, option
from tightcut.instances.gnn.graph import Adjacency
from tightcut.instances.gnn.problem import Problem
from tightcut.solvers.clock import Clock
from tightcut.solvers.gnn.partitioning.weighted import WeightedGraph, sums_by_part
from tightcut.solvers.gnn.sampling.presampling import Counts, draw_chances
from tightcut.solvers.gnn.sampling.sampler import Sampler
from tightcut.solvers.kernel import Floats, Indices, helper, kernel

MAX_CHANCES = 200_000_000
_CERTAIN = 1 - 1e-3  # So that a vertex's factor can be divided out again.
# The passes over the vertices are as many as take a few seconds, counted in factors read.
_WORK, _LEAST_PASSES, _MOST_PASSES = 400_000_000, 4, 200
_HOTTEST, _COLDEST = 0.6, 0.003  # Temperatures, in units of the mean rows shuffled for a vertex.
# Refining for time starts from an annealed partition, so it gets this part of the passes.
_TIMED_SHARE = 1 / 8
_SOFTNESS = 0.15  # Of the maximum, over the mean: about how much a GPU's traffic varies.


def check_shuffle_size(problem: Problem) -> None:
    if len(problem.ids) * problem.part_count * len(problem.sampling.fanouts) > MAX_CHANCES:
        raise InputError(
            f"{option('objective', 'shuffle')} needs vertices x parts x layers to be at most "
            f"{MAX_CHANCES:,}"
        )


class ShuffleModel:
    def __init__(self, weighted: WeightedGraph, sampler: Sampler, counts: Counts) -> None:
        self._weighted, self._rows = weighted, weighted.graph.incoming
        self._count = weighted.problem.part_count
        self._chances = np.minimum(draw_chances(sampler, counts), _CERTAIN)

    def rows(self, parts: Indices) -> float:
        """The expected rows shuffled in the forward pass of a mini-batch."""
        return _expected_rows(self._misses(parts), parts)

    def refined(
        self,
        parts: Indices,
        seed: int,
        clock: Clock,
        row_seconds: Floats | None = None,
        spread: Floats | None = None,
    ) -> Indices:
        """The best partition met in an annealing (by Gibbs sampling) that keeps the balance.

        It has the fewest rows, or with `row_seconds` for each layer, the least time. `spread` has
        further loads to even out, as in `annealing`.
        """
        weighted, rng, count = self._weighted, np.random.default_rng(seed), self._count
        spread = np.empty((len(parts), 0)) if spread is None else spread
        work = len(self._rows.neighbours) * self._chances.shape[1] * count
        passes = min(max(_WORK // (work + 1), _LEAST_PASSES), _MOST_PASSES)
        passes = passes if row_seconds is None else max(int(passes * _TIMED_SHARE), 2)
        misses, best, parts = self._misses(parts), parts, parts.copy()
        (cost, prices), sums = (
            _priced(misses, parts, row_seconds),
            sums_by_part(spread, parts, count),
        )
        least = cost + np.sum(sums**2)
        # A short annealing could not repair what a high temperature undoes, so it starts cooler.
        hottest = max(_HOTTEST * passes / _MOST_PASSES, _COLDEST)
        temperatures = np.geomspace(hottest, _COLDEST, passes) * cost / len(parts)
        for done, temperature in enumerate(temperatures.tolist()):
            if not clock.seconds_left:
                break
            clock.report("refining for the shuffle", done / passes)
            balance = weighted.loads, weighted.part_loads(parts), weighted.problem.limit
            traffic = self._rows, self._chances, misses, prices
            _gibbs_pass(*traffic, parts, *balance, spread, sums, temperature, rng)
            misses = self._misses(parts)  # Afresh, since products underflow.
            cost, latest = _priced(misses, parts, row_seconds)
            prices = (prices + latest) / 2  # Damped, or the busiest GPU would change at each pass.
            if (cost := cost + np.sum(sums**2)) < least:
                least, best = cost, parts.copy()
        return best

    def _misses(self, parts: Indices) -> Floats:
        misses = np.ones((len(parts), self._count, self._chances.shape[1]))
        _multiply_out(self._rows, self._chances, parts, misses)
        return misses


def _steps(graph: Adjacency, factors: Floats) -> float:
    """Each neighbour's factors are read once a pass, and small graphs get the most passes."""
    return 8 * len(graph.neighbours) * factors.size * _MOST_PASSES


def _expected_rows(misses: Floats, parts: Indices) -> float:
    at_home = misses[np.arange(len(parts)), parts]
    return max(float((misses.size - misses.sum()) - (at_home.size - at_home.sum())), 0.0)


def _priced(misses: Floats, parts: Indices, row_seconds: Floats | None) -> tuple[float, Floats]:
    """The cost of the shuffles, and its slope in the rows: [sent or received, part, layer]."""
    _, count, layers = misses.shape
    if row_seconds is None:
        return _expected_rows(misses, parts), np.full((2, count, layers), 0.5)
    needs = 1 - misses
    needs[np.arange(len(parts)), parts] = 0
    rows = np.stack([sums_by_part(needs.sum(axis=1), parts, count), needs.sum(axis=0)])
    most, softness = rows.max(axis=(0, 1)), _SOFTNESS * rows.mean(axis=(0, 1)) + 1e-9
    odds = np.exp((rows - most) / softness)
    soft_maximum = most + softness * np.log(odds.mean(axis=(0, 1)))
    return float(soft_maximum @ row_seconds), odds / odds.sum(axis=(0, 1)) * row_seconds


@kernel(compile_seconds=0.2, steps=lambda graph, misses: _steps(graph, misses[0, 0]))
def _multiply_out(graph: Adjacency, chances: Floats, parts: Indices, misses: Floats) -> None:
    for v in range(len(parts)):
        for slot in range(graph.offsets[v], graph.offsets[v + 1]):
            for layer in range(chances.shape[1]):
                misses[graph.neighbours[slot], parts[v], layer] *= 1 - chances[v, layer]


@helper
def _cost_if_joined(
    v: int,
    part: int,
    sources: NDArray[np.int32],
    chances: Floats,
    misses: Floats,
    prices: Floats,
    parts: Indices,
) -> float:
    """The price of the rows that `part` must fetch for v, and of those of v that it must send."""
    cost = 0.0
    for layer in range(chances.shape[1]):
        chance, unfetched = chances[v, layer], 0.0
        if chance:
            for u in sources:
                price = prices[0, parts[u], layer] + prices[1, part, layer]
                unfetched += price * misses[u, part, layer] * (parts[u] != part)
        cost += chance * unfetched / (1 - chance if part == parts[v] else 1)
        for other in range(misses.shape[1]):
            price = prices[0, part, layer] + prices[1, other, layer]
            cost += price * (1 - misses[v, other, layer]) * (other != part)
    return cost


@kernel(compile_seconds=2, steps=lambda graph, misses: _steps(graph, misses[0]))
def _gibbs_pass(
    graph: Adjacency,
    chances: Floats,
    misses: Floats,
    prices: Floats,
    parts: Indices,
    loads: Indices,
    part_loads: Indices,
    limit: int,
    spread: Floats,
    part_spread: Floats,
    temperature: float,
    rng: np.random.Generator,
) -> None:
    """Each vertex draws its part with odds exp(-cost / temperature), by the Gumbel-max trick."""
    for v in range(len(parts)):
        sources, old = graph.neighbours[graph.offsets[v] : graph.offsets[v + 1]], parts[v]
        new, least = old, _cost_if_joined(v, old, sources, chances, misses, prices, parts)
        least += temperature * math.log(rng.exponential() + 1e-300)
        for part in range(len(part_loads)):
            # A part that never draws v has no claim on it.
            if part == old or part_loads[part] + loads[v] > limit or misses[v, part].min() == 1:
                continue
            cost = _cost_if_joined(v, part, sources, chances, misses, prices, parts)
            for j in range(spread.shape[1]):
                cost += (
                    2 * spread[v, j] * (spread[v, j] + part_spread[part, j] - part_spread[old, j])
                )
            cost += temperature * math.log(rng.exponential() + 1e-300)
            if cost < least:
                new, least = part, cost
        if new != old:
            for j in range(spread.shape[1]):
                part_spread[old, j] -= spread[v, j]
                part_spread[new, j] += spread[v, j]
            for u in sources:
                for layer in range(chances.shape[1]):
                    misses[u, old, layer] /= 1 - chances[v, layer]
                    misses[u, new, layer] *= 1 - chances[v, layer]
            parts[v] = new
            part_loads[old] -= loads[v]
            part_loads[new] += loads[v]
