"""Refines a partition for the rows that are shuffled, in place of the edges that are cut.

A vertex is sent to another part once in a layer, however many vertices there drew it. In layer l
vertex v draws a given neighbour with the chance a[v, l] = P(v is computed) min(1, fanout / degree).
Taking the draws as independent, part p does not need u with the chance

    miss[u, p, l] = the product of 1 - a[v, l] over the v in p that u sends to,

and the expected rows are the sum of 1 - miss[u, p, l] over u, l and the parts p that do not own u.
"""

import math

import numpy as np
from numpy.typing import NDArray

from tightcut.instances.errors import InputError, option
from tightcut.instances.gnn.graph import Adjacency
from tightcut.instances.gnn.problem import Problem
from tightcut.solvers.clock import Clock
from tightcut.solvers.gnn.partitioning.weighted import WeightedGraph
from tightcut.solvers.gnn.sampling.presampling import Counts
from tightcut.solvers.gnn.sampling.sampler import Sampler
from tightcut.solvers.kernel import Floats, Indices, helper, kernel

MAX_CHANCES = 200_000_000
_CERTAIN = 1 - 1e-3  # So that a vertex's factor can be divided out again.
# The passes over the vertices are as many as take a few seconds, counted in factors read.
_WORK, _LEAST_PASSES, _MOST_PASSES = 400_000_000, 4, 200
_HOTTEST, _COLDEST = 0.6, 0.003  # Temperatures, in units of the mean rows shuffled for a vertex.


def check_shuffle_size(problem: Problem) -> None:
    if len(problem.ids) * problem.part_count * len(problem.sampling.fanouts) > MAX_CHANCES:
        raise InputError(
            f"{option('objective', 'shuffle')} needs vertices x parts x layers to be at most "
            f"{MAX_CHANCES:,}"
        )


class ShuffleModel:
    def __init__(self, weighted: WeightedGraph, sampler: Sampler, counts: Counts) -> None:
        self._weighted, self._rows = weighted, weighted.graph.incoming
        per_neighbour = np.divide.outer(sampler.fanouts, np.maximum(sampler.degrees, 1))
        chances = counts.computed / counts.batches * np.minimum(per_neighbour, 1)
        self._chances = np.ascontiguousarray(np.minimum(chances, _CERTAIN).T)

    def rows(self, parts: Indices) -> float:
        """The expected rows shuffled in the forward pass of a mini-batch."""
        return _expected_rows(self._misses(parts), parts)

    def refined(self, parts: Indices, seed: int, clock: Clock) -> Indices:
        """The best partition met in an annealing (by Gibbs sampling) that keeps the balance."""
        weighted, rng = self._weighted, np.random.default_rng(seed)
        work = len(self._rows.neighbours) * self._chances.shape[1] * weighted.problem.part_count
        passes = min(max(_WORK // (work + 1), _LEAST_PASSES), _MOST_PASSES)
        misses, best, parts = self._misses(parts), parts, parts.copy()
        least = _expected_rows(misses, parts)
        # A short annealing could not repair what a high temperature undoes, so it starts cooler.
        hottest = max(_HOTTEST * passes / _MOST_PASSES, _COLDEST)
        temperatures = np.geomspace(hottest, _COLDEST, passes) * least / len(parts)
        for done, temperature in enumerate(temperatures.tolist()):
            if not clock.seconds_left:
                break
            clock.report("refining for the shuffle", done / passes)
            balance = weighted.loads, weighted.part_loads(parts), weighted.problem.limit
            _gibbs_pass(self._rows, self._chances, misses, parts, *balance, temperature, rng)
            misses = self._misses(parts)  # Afresh, since products underflow.
            if (rows := _expected_rows(misses, parts)) < least:
                least, best = rows, parts.copy()
        return best

    def _misses(self, parts: Indices) -> Floats:
        misses = np.ones((len(parts), self._weighted.problem.part_count, self._chances.shape[1]))
        _multiply_out(self._rows, self._chances, parts, misses)
        return misses


def _steps(graph: Adjacency, factors: Floats) -> float:
    """Each neighbour's factors are read once a pass, and small graphs get the most passes."""
    return 8 * len(graph.neighbours) * factors.size * _MOST_PASSES


def _expected_rows(misses: Floats, parts: Indices) -> float:
    at_home = misses[np.arange(len(parts)), parts]
    return max(float((misses.size - misses.sum()) - (at_home.size - at_home.sum())), 0.0)


@kernel(compile_seconds=0.2, steps=lambda graph, misses: _steps(graph, misses[0, 0]))
def _multiply_out(graph: Adjacency, chances: Floats, parts: Indices, misses: Floats) -> None:
    for v in range(len(parts)):
        for slot in range(graph.offsets[v], graph.offsets[v + 1]):
            for layer in range(chances.shape[1]):
                misses[graph.neighbours[slot], parts[v], layer] *= 1 - chances[v, layer]


@helper
def _rows_if_joined(
    v: int, part: int, sources: NDArray[np.int32], chances: Floats, misses: Floats, parts: Indices
) -> float:
    """The rows that `part` must fetch for v, less the row of v, which it need not fetch then."""
    rows = 0.0
    for layer in range(chances.shape[1]):
        chance, unfetched = chances[v, layer], 0.0
        if chance:
            for u in sources:
                unfetched += misses[u, part, layer] * (parts[u] != part)
        if part == parts[v]:
            unfetched /= 1 - chance
        rows += chance * unfetched - (1 - misses[v, part, layer])
    return rows


@kernel(compile_seconds=2, steps=lambda graph, misses: _steps(graph, misses[0]))
def _gibbs_pass(
    graph: Adjacency,
    chances: Floats,
    misses: Floats,
    parts: Indices,
    loads: Indices,
    part_loads: Indices,
    limit: int,
    temperature: float,
    rng: np.random.Generator,
) -> None:
    """Each vertex draws its part with odds exp(-rows / temperature), by the Gumbel-max trick."""
    for v in range(len(parts)):
        sources, old = graph.neighbours[graph.offsets[v] : graph.offsets[v + 1]], parts[v]
        new, least = old, _rows_if_joined(v, old, sources, chances, misses, parts)
        least += temperature * math.log(rng.exponential() + 1e-300)
        for part in range(len(part_loads)):
            # A part that never draws v has no claim on it.
            if part == old or part_loads[part] + loads[v] > limit or misses[v, part].min() == 1:
                continue
            rows = _rows_if_joined(v, part, sources, chances, misses, parts)
            rows += temperature * math.log(rng.exponential() + 1e-300)
            if rows < least:
                new, least = part, rows
        if new != old:
            for u in sources:
                for layer in range(chances.shape[1]):
                    misses[u, old, layer] /= 1 - chances[v, layer]
                    misses[u, new, layer] *= 1 - chances[v, layer]
            parts[v] = new
            part_loads[old] -= loads[v]
            part_loads[new] += loads[v]
