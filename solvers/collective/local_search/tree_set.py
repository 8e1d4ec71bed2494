"""The trees of one stream as the arrays that ruin and recreate works on, and back as routes."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, pairwise

import numpy as np

from tightcut.instances.collective.problem import Phase, Problem
from tightcut.schedules.collective.schedule import Route
from tightcut.solvers.collective.graphs.graph import Graph, grouped, indices
from tightcut.solvers.collective.graphs.hop_distance import hops_by_peers, hops_from
from tightcut.solvers.collective.local_search.arrays import (
    Arcs,
    Lagrangian,
    Network,
    Trees,
    scratch_for,
)
from tightcut.solvers.collective.local_search.ruin_and_recreate import ruin_and_recreate
from tightcut.solvers.kernel import Flags, Indices

_DETOUR_ARCS = 2  # Enough to go round one busy switch.
_STEPS_PER_SCAN = 200  # On a large fabric a scan looks at more arcs, and then counts as several.
_STEPS_BETWEEN_PAUSES = 10_000_000


class TreeSet:
    """Trees from `roots` that carry `weights`. They start without routes."""

    def __init__(
        self,
        graph: Graph,
        roots: Sequence[int],
        weights: Sequence[int],
        peers: Flags | None = None,
    ) -> None:
        self.graph = graph
        self._network = _network(graph, peers)
        distinct, rows = np.unique(indices(roots), return_inverse=True)
        hops = hops_by_peers(graph, distinct, peers)
        self.least_height = int(hops[:, graph.terminals].max())
        self._width = 1 + _longest_route(graph)
        routes = np.zeros((len(roots), graph.size, self._width), np.int32)
        self.trees = Trees(indices(roots), indices(weights), rows, hops, routes)
        self._scratch = scratch_for(graph.size, len(graph.tail), self._width)

    @property
    def scans(self) -> int:
        """How many hops have been scanned so far."""
        (run,) = self._scratch.run
        return int(max(run["scans"], run["steps"] // _STEPS_PER_SCAN))

    def set_routes(self, routes: Sequence[Route], trees: Sequence[Sequence[int]]) -> None:
        """Give each tree the routes that it lists. One that is too long is left out."""
        table, ends = self._as_rows(routes)
        for index, listed in enumerate(trees):
            own = indices(listed)
            self.trees.routes[index, ends[own]] = table[own]

    def loads(self) -> Indices:
        total = np.zeros(len(self.graph.tail), np.int64)
        for weight, routes in zip(self.trees.weight, self.trees.routes, strict=True):
            total += weight * np.bincount(_arcs_of(routes), minlength=len(total))
        return total

    def lower(
        self,
        lagrangian: Lagrangian,
        height: int,
        chosen: Indices,
        may_go_on: Callable[[], bool] = lambda: True,
    ) -> bool:
        """Attach all that is missing or too deep in these trees. Return whether that worked."""
        run = self._scratch.run
        while True:
            run["pause"] = run["steps"] + _STEPS_BETWEEN_PAUSES
            if not ruin_and_recreate(
                self._network, lagrangian, self.trees, self._scratch, chosen, height, True
            ):
                return False
            if run["steps"] <= run["pause"]:
                return True
            if not may_go_on():
                return False

    def improve(self, lagrangian: Lagrangian, height: int, chosen: Indices) -> None:
        """Try a move at each route of these trees that uses an overloaded link."""
        ruin_and_recreate(
            self._network, lagrangian, self.trees, self._scratch, chosen, height, False
        )

    def routes_of(self, routes: Arcs) -> Iterator[Route]:
        """The routes in one tree's array, in order of depth."""
        graph, lengths = self.graph, routes[:, 0]
        parent = graph.tail[routes[np.arange(graph.size), lengths]]
        depth, above = (lengths > 0).astype(np.int64), np.where(lengths, parent, range(graph.size))
        # Pointer jumping: each round doubles how far `above` is from its node.
        while (further := depth[above]).any():
            depth, above = depth + further, above[above]
        ends = np.argsort(depth, kind="stable")[graph.size - np.count_nonzero(lengths) :]
        nodes = np.column_stack([ends, graph.tail[routes[ends, 1:]]])[:, ::-1]
        flat = graph.node_objects[nodes[np.arange(self._width)[::-1] <= lengths[ends, None]]]
        bounds, listed = [0, *np.cumsum(lengths[ends] + 1).tolist()], tuple(flat)
        yield from [listed[start:end] for start, end in pairwise(bounds)]

    def _as_rows(self, routes: Sequence[Route]) -> tuple[Arcs, Indices]:
        """Each route as a row of the array, and the node that it ends at."""
        graph = self.graph
        nodes = np.fromiter(chain.from_iterable(routes), np.int64)
        sizes = np.fromiter(map(len, routes), np.int64)
        lasts, keys = np.cumsum(sizes) - 1, graph.tail * graph.size + graph.head
        order = np.argsort(keys)
        found = np.searchsorted(keys[order], nodes[:-1] * graph.size + nodes[1:])
        arcs = order[found.clip(max=len(keys) - 1)]  # Other streams' routes give nonsense, unused.
        table = np.zeros((len(routes), self._width), np.int32)
        table[:, 0] = np.where(sizes <= self._width, sizes - 1, 0)
        for step in range(1, self._width):
            table[:, step] = np.where(step <= table[:, 0], arcs[(lasts - step).clip(0)], 0)
        return table, nodes[lasts]


class StreamTreeSet(TreeSet):
    """The trees of one phase of one operation."""

    def __init__(
        self,
        problem: Problem,
        group: int,
        phase: Phase,
        roots: Sequence[int],
        weights: Sequence[int],
        peers: Flags | None,
    ) -> None:
        graph = Graph.of(problem.topology, problem.operations[group].members, phase)
        super().__init__(graph, roots, weights, peers)
        self.group, self.phase = group, phase


def _network(graph: Graph, peers: Flags | None) -> Network:
    shared, receivers, peer_arcs = np.arange(len(graph.tail)), indices([]), indices([])
    if peers is not None:
        shared = shared[~graph.is_terminal[graph.tail]]
        own = [np.flatnonzero(peers[receiver, graph.tail]) for receiver in range(graph.size)]
        receivers, peer_arcs = np.repeat(range(graph.size), [*map(len, own)]), np.concatenate(own)
    first_in, order = grouped(graph.head[shared], graph.size)
    return Network(
        tail=graph.tail,
        head=graph.head,
        first_in=first_in,
        arcs_in=shared[order],
        terminals=graph.terminals,
        is_terminal=graph.is_terminal,
        first_peer_arc=grouped(receivers, graph.size)[0],
        peer_arcs=peer_arcs,
    )


def _arcs_of(routes: Arcs) -> Arcs:
    return routes[:, 1:][np.arange(routes.shape[1] - 1) < routes[:, :1]]


def _longest_route(graph: Graph) -> int:
    """Room for the arcs of a shortest route between any two terminals, and for a detour."""
    switches = np.flatnonzero(~graph.is_terminal)
    if not len(switches):
        return 1
    inner = ~graph.is_terminal[graph.tail] & ~graph.is_terminal[graph.head]
    every_node = Graph(graph.size, graph.tail[inner], graph.head[inner], np.arange(graph.size))
    apart = hops_from(every_node, switches)
    longest = int(apart[apart < graph.size].max())
    return 2 + longest + (_DETOUR_ARCS if longest else 0)
