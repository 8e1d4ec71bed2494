"""A splitting problem in the arrays that partitioners and local searches take."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tightcut.instances.gnn.graph import Graph, integers
from tightcut.instances.gnn.problem import Problem
from tightcut.solvers.kernel import Floats, Indices

# An edge that was never drawn may yet be. Searches count so many of those as one draw.
_UNSEEN_EDGES_PER_DRAW = 8


class Arrays(NamedTuple):
    """For kernels. Each neighbour has a positive cost, nearly in proportion to the weight."""

    offsets: Indices
    neighbours: NDArray[np.int32]
    costs: Indices
    loads: Indices
    limit: int


@dataclass(frozen=True, eq=False)
class WeightedGraph:
    """`loads` are the weights of the vertices, and `costs` those of the edges."""

    problem: Problem
    graph: Graph

    @cached_property
    def loads(self) -> Indices:
        return integers(self.problem.vertex_weights)

    @cached_property
    def costs(self) -> Indices:
        return integers(self.problem.edge_weights)

    @cached_property
    def arrays(self) -> Arrays:
        rows, scale = self.graph.adjacency, 1 if self.costs.all() else _UNSEEN_EDGES_PER_DRAW
        costs = np.maximum(scale * self.costs, 1)[rows.edges]
        return Arrays(rows.offsets, rows.neighbours, costs, self.loads, self.problem.limit)

    @cached_property
    def strengths(self) -> Floats:
        """The weight of each vertex's edges."""
        total = np.zeros(len(self.loads))
        for ends in (self.graph.tails, self.graph.heads):
            total += np.bincount(ends, self.costs, len(total))
        return total

    @cached_property
    def links(self) -> Any:
        """The weights of the edges, as a symmetric sparse matrix without zeros."""
        from scipy.sparse import csr_array

        rows, count = self.graph.adjacency, len(self.loads)
        costs = self.costs.astype(float)[rows.edges]
        links = csr_array((costs, rows.neighbours.copy(), rows.offsets.copy()), (count, count))
        links.eliminate_zeros()
        return links

    def cut(self, parts: Indices) -> int:
        return int(self.costs[parts[self.graph.tails] != parts[self.graph.heads]].sum())

    def part_loads(self, parts: Indices) -> Indices:
        return integers(np.bincount(parts, self.loads, self.problem.part_count))

    def is_balanced(self, parts: Indices) -> bool:
        return bool(self.part_loads(parts).max() <= self.problem.limit)


def sums_by_part(table: NDArray[Any], parts: Indices, part_count: int) -> NDArray[Any]:
    """A row for each part: the sum of its vertices' rows of `table`."""
    sums = np.zeros((part_count, table.shape[1]), dtype=table.dtype)
    for j, column in enumerate(table.T):
        sums[:, j] = np.bincount(parts, column, part_count)
    return sums


def contracted(graph: Arrays, clusters: Indices, count: int) -> Arrays:
    """The graph with a vertex for each cluster. Parallel edges add up, and inner ones vanish."""
    from scipy.sparse import csr_array

    rows, columns = np.repeat(clusters, np.diff(graph.offsets)), clusters[graph.neighbours]
    outer = rows != columns
    matrix = csr_array((graph.costs[outer], (rows[outer], columns[outer])), shape=(count, count))
    loads = sums_by_part(graph.loads[:, None], clusters, count).ravel()
    neighbours = matrix.indices.astype(np.int32)
    return Arrays(integers(matrix.indptr), neighbours, matrix.data, loads, graph.limit)
