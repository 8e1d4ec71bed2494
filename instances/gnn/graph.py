"""A simple graph in arrays, with its user's vertex ids."""

from __future__ import annotations

from array import array
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tightcut.instances.errors import InputError, option, quoted
from tightcut.instances.gnn.problem import MAX_EDGES, MAX_VERTICES, TO_HEAD, TO_TAIL, Problem
from tightcut.instances.tables import unguarded

Integers = NDArray[np.int64]


class Adjacency(NamedTuple):
    """The neighbours of v, ascending, and the edges to them are at offsets[v]:offsets[v + 1]."""

    offsets: Integers
    neighbours: NDArray[np.int32]
    edges: NDArray[np.int32]


@dataclass(frozen=True, repr=False, eq=False)
class Graph:
    """A graph as `tightcut.gnn.load_graph` returns it.

    `ids` are the user's vertex ids, ascending. Everywhere else a vertex is its position there.
    Each pair of neighbours is one edge, tail < head. `assumptions` says what the reader made of
    the source. The weights are the source's own, if it has any.
    """

    ids: Sequence[Hashable]
    tails: Integers
    heads: Integers
    directions: Integers | None = None
    vertex_weights: NDArray[np.float64] | None = None
    edge_weights: NDArray[np.float64] | None = None
    assumptions: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"<Graph: {len(self.ids)} vertices, {len(self.tails)} edges>"

    @classmethod
    def of(cls, problem: Problem) -> Graph:
        directions = None if problem.directions is None else integers(problem.directions)
        return cls(problem.ids, integers(problem.tails), integers(problem.heads), directions)

    def assuming(self, *assumptions: str) -> Graph:
        return replace(self, assumptions=self.assumptions + assumptions)

    @cached_property
    def adjacency(self) -> Adjacency:
        """Every edge from both of its ends."""
        return self._rows(slice(None), slice(None))

    @cached_property
    def incoming(self) -> Adjacency:
        """For each vertex, those that send it messages."""
        if self.directions is None:
            return self.adjacency
        return self._rows(self.directions & TO_HEAD > 0, self.directions & TO_TAIL > 0)

    def position(self, vertex_id: object) -> int:
        """Where a vertex stands in `ids`. An id may be given as its text."""
        text = str(vertex_id).strip()
        for spelling in (str(vertex_id), text, text.removesuffix(".0"), unguarded(text)):
            if spelling in self._positions:
                return self._positions[spelling]
        raise InputError(
            f"the graph has no vertex {quoted(vertex_id)}; "
            f"if it has no edge, count it in {option('vertices')} or give it a line to itself"
        )

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {str(vertex_id): position for position, vertex_id in enumerate(self.ids)}

    def _rows(self, to_head: Any, to_tail: Any) -> Adjacency:
        from scipy.sparse import coo_array

        numbers, size = np.arange(len(self.tails), dtype=np.int32), len(self.ids)
        rows = np.concatenate([self.heads[to_head], self.tails[to_tail]], dtype=np.int32)
        columns = np.concatenate([self.tails[to_head], self.heads[to_tail]], dtype=np.int32)
        edges = np.concatenate([numbers[to_head], numbers[to_tail]])
        matrix = coo_array((edges, (rows, columns)), shape=(size, size)).tocsr()
        return Adjacency(integers(matrix.indptr), matrix.indices.astype(np.int32), matrix.data)


def integers(values: Sequence[int] | ArrayLike) -> Integers:
    return np.asarray(values, dtype=np.int64)


def packed(values: ArrayLike) -> Sequence[int]:
    """The same numbers in a sequence of the standard library, for the checker."""
    return array("q", integers(values).tobytes())


def check_size(vertices: int, edges: int) -> None:
    if vertices > MAX_VERTICES or edges > MAX_EDGES:
        raise InputError(
            f"{vertices:,} vertices and {edges:,} edges are beyond the limits of "
            f"{MAX_VERTICES:,} and {MAX_EDGES:,}"
        )
    if vertices <= 0:
        raise InputError("the graph has no vertices")


def from_arcs(
    ids: Sequence[Hashable],
    sources: Integers,
    targets: Integers,
    weights: NDArray[np.float64] | None = None,
    *,
    directed: bool,
) -> Graph:
    """The graph of arcs between positions. Of a pair's repeats, the greatest weight counts."""
    check_size(len(ids), len(sources))
    proper = sources != targets
    sources, targets = sources[proper], targets[proper]
    keys = np.minimum(sources, targets) * len(ids) + np.maximum(sources, targets)
    directions = merged = None
    if directed or weights is not None:
        order = np.argsort(keys)
        keys = keys[order]
    else:
        keys.sort()
    firsts = np.flatnonzero(np.diff(keys, prepend=-1))
    if directed:
        ways = np.where(sources < targets, TO_HEAD, TO_TAIL)
        directions = np.bitwise_or.reduceat(ways[order], firsts)
    if weights is not None:
        merged = np.maximum.reduceat(weights[proper][order], firsts)
    tails, heads = np.divmod(keys[firsts], len(ids))
    graph = Graph(ids, tails, heads, directions, edge_weights=merged)
    loops = len(proper) - len(sources)
    return graph.assuming(f"that self-loops do not count ({loops:,} dropped)") if loops else graph
