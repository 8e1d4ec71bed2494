"""The symmetry of a fabric that is built from copies: of GPUs, boxes, leaves, pods and spines.

Take out the nodes of some tiers. Components of the rest that are equal, and hang on the very same
nodes, are twins, and turning every set of twins by one place is a symmetry. Each set then folds
into one of its members, marked with their number. Whatever symmetry the folded graph has lifts to
one that commutes with the turn. A fault only takes its own part out of a set of twins.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from tightcut.solvers.collective.symmetry.coloured_graph import (
    ColouredGraph,
    Colours,
    class_sizes,
    components,
    mixed,
    sums,
)
from tightcut.solvers.kernel import Flags, Indices

_MOST_TIERS = 7  # Every subset of them is tried. The rarest share the last place.
_MOST_CHOICES = 64  # Nodes singled out in each component, to match it with its twins.


class Fold(NamedTuple):
    """Node v is copy number `copy[v]`, of `copies[v]`, of the node `original[v]`."""

    original: Indices
    copy: Indices
    copies: Indices
    mark: Colours

    @property
    def is_kept(self) -> Flags:
        kept: Flags = self.copy == 0
        return kept

    def turn(self) -> Indices:
        return self._copy_of(self.original, (self.copy + 1) % self.copies)

    def lifted(self, shift: Indices) -> Indices:
        """A symmetry of the folded graph, done to every copy alike."""
        kept = np.flatnonzero(self.is_kept)
        return self._copy_of(kept[shift[np.searchsorted(kept, self.original)]], self.copy)

    def _copy_of(self, original: Indices, copy: Indices) -> Indices:
        order = np.lexsort((self.copy, self.original))
        nodes: Indices = order[np.searchsorted(self.original[order], original) + copy]
        return nodes


def fold_twins(graph: ColouredGraph, tier: Indices) -> tuple[ColouredGraph, list[Fold]]:
    """Fold the smallest twins again and again. Nodes of one `tier` are taken out together."""
    _, tier, counts = np.unique(tier, return_inverse=True, return_counts=True)
    tier = np.argsort(np.argsort(-counts, kind="stable")).clip(max=_MOST_TIERS - 1)[tier]
    folds: list[Fold] = []
    while fold := next(filter(None, _folds(graph, tier)), None):
        folds.append(fold)
        marks = np.where(fold.copies > 1, mixed(fold.mark + np.uint64(len(folds))), np.uint64(0))
        graph = graph.induced(fold.is_kept, mixed(graph.colour) + marks)
        tier = tier[fold.is_kept]
    return graph, folds


def _folds(graph: ColouredGraph, tier: Indices) -> Iterator[Fold | None]:
    tiers, is_fixed = np.unique(tier).tolist(), class_sizes(graph.refined(graph.colour)) == 1
    if is_fixed.all():
        return
    for count in range(1, len(tiers) + 1):
        for chosen in combinations(tiers, count):
            yield _twin_components(graph, np.isin(tier, chosen) & ~is_fixed)
    yield _twins_in_cliques(graph)


def _twin_components(graph: ColouredGraph, is_inside: Flags) -> Fold | None:
    nodes = np.flatnonzero(is_inside)
    anchors = np.where(is_inside, np.uint64(0), mixed(np.arange(graph.size)))
    inner = graph.induced(is_inside, graph.colour + graph.around(anchors))
    part = components(inner.size, inner.tail, inner.head)
    has_twin = _has_twin(part, inner.colour)
    if not has_twin.any():
        return None
    nodes, inner = nodes[has_twin], inner.induced(has_twin, inner.colour)
    part = np.unique(part[has_twin], return_inverse=True)[1]
    colour = inner.refined(inner.colour)
    for _ in range(_MOST_CHOICES):
        # In every component at once, single out one node of the least colour that is shared.
        alike = np.flatnonzero(class_sizes(colour + mixed(part)) > 1)
        if not len(alike):
            whole = sums(part, mixed(colour), inner.size)[part]
            return _fold(graph.size, nodes, colour + mixed(whole), part, whole)
        alike = alike[np.lexsort((colour[alike], part[alike]))]
        colour[alike[np.unique(part[alike], return_index=True)[1]]] += np.uint64(1)
        colour = inner.refined(colour)
    return None


def _has_twin(part: Indices, colour: Colours) -> Flags:
    firsts, part = np.unique(part, return_inverse=True)
    has: Flags = class_sizes(sums(part, mixed(colour), len(firsts)))[part] > 1
    return has


def _twins_in_cliques(graph: ColouredGraph) -> Fold | None:
    """Single nodes that are joined to each other, and alike to all the rest."""
    own, nodes = mixed(np.arange(graph.size)), np.arange(graph.size)
    total = graph.colour + sums(graph.tail, own[graph.head] * graph.arc_colour, graph.size)
    # Give each end a loop of the arc's colour. Twins then see exactly the same.
    at_tail, at_head = (total[v] + own[v] * graph.arc_colour for v in (graph.tail, graph.head))
    is_twin, role, mark = at_tail == at_head, own.copy(), np.zeros(graph.size, np.uint64)
    role[graph.tail[is_twin]], mark[graph.tail[is_twin]] = (
        at_tail[is_twin],
        graph.arc_colour[is_twin],
    )
    fold = _fold(graph.size, nodes, role, nodes, role)
    return fold and fold._replace(mark=fold.mark + mixed(mark))


def _fold(size: int, nodes: Indices, role: Colours, part: Indices, whole: Colours) -> Fold | None:
    """Nodes of one `role` are copies of each other, numbered in the order of their `part`."""
    order = np.lexsort((part, role, whole))
    _, first, group, counts = np.unique(
        role[order], return_index=True, return_inverse=True, return_counts=True
    )
    if counts.max() == 1:
        return None
    original, copy, copies = np.arange(size), np.zeros(size, np.int64), np.ones(size, np.int64)
    nodes = nodes[order]
    original[nodes], copies[nodes] = nodes[first[group]], counts[group]
    copy[nodes] = np.arange(len(nodes)) - first[group]
    return Fold(original, copy, copies, mixed(copies))
