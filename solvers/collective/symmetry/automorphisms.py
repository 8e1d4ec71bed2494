"""Commuting automorphisms that move every rank, by individualisation and refinement.

Single out a node on the left and its image on the right, and refine both colourings. When all
colours differ, they pair the nodes off (McKay and Piperno, "Practical graph isomorphism, II").
Each shift that is found joins the graph as arcs, so that later ones commute with it.
"""

import math
from collections.abc import Iterator

import numpy as np

from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.symmetry.coloured_graph import (
    ColouredGraph,
    Colours,
    class_sizes,
    components,
    mixed,
)
from tightcut.solvers.kernel import Indices

STAGE = "finding the symmetry"
# A search for one shift may refine so often: more on a small graph, where it costs little.
_LEAST_TRIES, _MOST_TRIES, _TRIED_ARCS = 40, 300, 1_000_000


def free_shifts(graph: ColouredGraph, clock: Clock) -> list[Indices]:
    """Shifts under which only the identity fixes a rank.

    Steps that take every rank to a neighbour come first. They are a torus's translations, and a
    reflection that was taken instead would commute with few of those.
    """
    shifts: list[Indices] = []
    marked, orbit = graph, np.arange(graph.size)
    for to_neighbours in (True, False):
        while shift := _Search(graph, marked, orbit, clock, to_neighbours).first():
            shifts.append(shift[0])
            orbit, nodes = shift[1], np.arange(graph.size)
            marked = marked.with_arcs(nodes, shift[0], mixed(np.full(graph.size, -len(shifts))))
    return shifts


class _Search:
    """For one more shift. `orbit` labels the orbits of the earlier ones, which `marked` holds."""

    def __init__(
        self,
        graph: ColouredGraph,
        marked: ColouredGraph,
        orbit: Indices,
        clock: Clock,
        to_neighbours: bool,
    ) -> None:
        self.graph, self.marked, self.orbit, self.clock = graph, marked, orbit, clock
        self.to_neighbours = to_neighbours
        self.tries = min(_MOST_TRIES, max(_LEAST_TRIES, _TRIED_ARCS // (1 + len(graph.tail))))
        self.left = [marked.refined(marked.colour)]
        self.chosen: list[int] = []

    def first(self) -> tuple[Indices, Indices] | None:
        """A shift, and the orbits with it."""
        graph, is_rank = self.graph, self.graph.is_rank
        before = int(class_sizes(self.orbit[is_rank])[0])
        if math.gcd(*np.unique(class_sizes(self.left[0][is_rank])).tolist()) == before:
            return None
        nodes = np.arange(graph.size)
        for shift in self._extensions(0, self.left[0]):
            lengths = class_sizes(components(graph.size, nodes, shift))
            orbit = components(graph.size, np.r_[nodes, nodes], np.r_[self.orbit, shift])
            order = lengths[is_rank][0]
            is_free = (class_sizes(orbit[is_rank]) == before * order).all()
            if is_free and (lengths[is_rank] == order).all() and not (order % lengths).any():
                return shift, orbit
        return None

    def _extensions(self, depth: int, right: Colours) -> Iterator[Indices]:
        graph, left = self.graph, self.left[depth]
        if depth == len(self.chosen):
            sizes = class_sizes(left)
            if sizes.max() == 1:
                shift = np.empty(graph.size, np.int64)
                shift[np.argsort(left)] = np.argsort(right)
                yield shift
                return
            # A node of the largest class is in general position, and so settles the most.
            self.chosen.append(int(np.argmax(sizes + graph.size * (graph.is_rank & (sizes > 1)))))
            self.left.append(self._singling_out(left, self.chosen[-1]))
        node, wanted = self.chosen[depth], self.left[depth + 1]
        is_candidate = right == left[node]
        if graph.is_rank[node]:
            is_candidate &= self.orbit != self.orbit[node]
            if self.to_neighbours:
                is_candidate &= np.isin(np.arange(graph.size), graph.head[graph.tail == node])
        for image in np.flatnonzero(is_candidate).tolist():
            if self.tries <= 0:
                return
            found = self._singling_out(right, image)
            if found.sum() == wanted.sum() and self._can_step(wanted, found):
                yield from self._extensions(depth + 1, found)

    def _singling_out(self, colour: Colours, node: int) -> Colours:
        self.clock.step(STAGE)
        self.tries -= 1
        return self.marked.refined(colour + (np.arange(len(colour)) == node))

    def _can_step(self, left: Colours, right: Colours) -> bool:
        """Whether each rank still has a neighbour to go to, if it must."""
        graph, can = self.graph, ~self.graph.is_rank
        can[graph.tail[left[graph.tail] == right[graph.head]]] = True
        return not self.to_neighbours or bool(can.all())
