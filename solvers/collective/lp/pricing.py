"""The cheapest trees under link prices, in floating point, for column generation."""

from collections.abc import Iterator, Sequence, Set
from functools import cache

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from tightcut.formulations.collective.streams import Stream
from tightcut.schedules.collective.schedule import Route
from tightcut.solvers.collective.graphs.arborescences import Arborescences
from tightcut.solvers.collective.graphs.branching_trees import branch_in_switches
from tightcut.solvers.kernel import Flags, Floats


class CheapestPaths:
    """Cheapest paths between `ends`. Unless `through` is set, none passes through another end."""

    def __init__(
        self, stream: Stream, prices: Floats, ends: Sequence[int], *, through: bool
    ) -> None:
        self._nodes, count = stream.routing.nodes, len(stream.routing.nodes)
        tails, heads, links = np.array(stream.routing.arcs).T
        # Paths start from a copy of each end, which has the end's arcs out.
        copy_of = np.arange(count)
        if not through:
            copy_of[list(ends)] = count + np.arange(len(ends))
        size = count + len(ends)
        arcs = copy_of[tails].astype(np.int32), heads.astype(np.int32)
        self._starts = copy_of[list(ends)].tolist()
        distances, before = dijkstra(
            sparse.csr_array((prices[links], arcs), (size, size)),
            indices=self._starts,
            return_predecessors=True,
        )
        self.ends, self.costs, self._before = ends, distances[:, list(ends)], before.tolist()

    def route(self, start: int, end: int) -> Route:
        """The path between two ends, given by their positions."""
        before, nodes = self._before[start], [self.ends[end]]
        while nodes[-1] != self._starts[start]:
            nodes.append(before[nodes[-1]])
        return (self.ends[start], *map(self._nodes.__getitem__, nodes[-2::-1]))


def cheapest_trees(
    stream: Stream, prices: Floats, roots: Sequence[int], spanned: Set[int], branching: Set[int]
) -> Iterator[tuple[int, list[Route]]]:
    """For each root, the cheapest tree that spans the members and the `spanned` switches.

    Without `branching` switches that is the cheapest of all. With them it is a heuristic.
    """
    members = stream.operation.members
    ends = [*members, *sorted(spanned)]
    paths = CheapestPaths(stream, prices, ends, through=False)
    trees = Arborescences(paths.costs)
    for root in roots:
        arcs = trees.arcs(members.index(root))
        if all(np.isfinite(paths.costs[arc]) for arc in arcs):
            routes = [paths.route(*arc) for arc in arcs]
            yield root, branch_in_switches(routes, set(members), branching) if branching else routes


def cheapest_exchanges(stream: Stream, prices: Floats) -> Iterator[tuple[int, list[Route]]]:
    """For each sender of an all-to-all, the cheapest path to each of its receivers."""
    operation = stream.operation
    paths = CheapestPaths(stream, prices, operation.members, through=True)
    everyone = range(len(operation.members))
    for i, sender in enumerate(operation.members):
        receivers = (j for j in everyone if not operation.demands or operation.demands[i][j])
        yield sender, [paths.route(i, j) for j in receivers if j != i]


def cheapest_exchanges_within(
    stream: Stream, prices: Floats, height: int, peers: Flags | None
) -> Iterator[tuple[int, list[Route]]]:
    """As `cheapest_exchanges`, in at most `height` hops between `peers`, by Bellman and Ford."""
    operation, members = stream.operation, stream.operation.members
    paths = CheapestPaths(stream, prices, members, through=False)
    hop = (
        paths.costs
        if peers is None
        else np.where(peers[np.ix_(members, members)], paths.costs, np.inf)
    )
    route_of, everyone = cache(paths.route), np.arange(len(members))
    for i, sender in enumerate(members):
        costs, before = np.where(everyone == i, 0, np.inf), []
        for _ in range(height):
            last = (costs[:, None] + hop).argmin(axis=0)
            is_cheaper = costs[last] + hop[last, everyone] < costs
            if not is_cheaper.any():
                break
            costs = np.where(is_cheaper, costs[last] + hop[last, everyone], costs)
            before.append(np.where(is_cheaper, last, everyone).tolist())
        routes = []
        for j, receiver in enumerate(members):
            if j != i and (not operation.demands or operation.demands[i][j]):
                route, at = Route([receiver]), j
                for step in reversed(before):
                    if step[at] != at:
                        route, at = route_of(step[at], at)[:-1] + route, step[at]
                routes.append(route)
        yield sender, routes
