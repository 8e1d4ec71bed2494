"""A problem as a graph with coloured nodes and arcs, whose automorphisms are its symmetries.

Colours are 64-bit hashes. A collision could only suggest a false symmetry, which the checker would
refuse.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tightcut.instances.collective.problem import Problem
from tightcut.solvers.kernel import Flags, Indices

Colours = NDArray[np.uint64]


def mixed(values: Colours | Indices) -> Colours:
    """A hash of each value, by the finaliser of SplitMix64."""
    x = values.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    hashed: Colours = x ^ (x >> np.uint64(31))
    return hashed


def numbered(keys: Iterable[Hashable]) -> Indices:
    """Equal keys get equal numbers."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=np.int64)


def sums(groups: Indices, values: Colours, size: int) -> Colours:
    totals = np.zeros(size, np.uint64)
    np.add.at(totals, groups, values)
    return totals


def class_sizes(colours: Colours | Indices) -> Indices:
    """For each item, how many have its colour."""
    _, inverse, counts = np.unique(colours, return_inverse=True, return_counts=True)
    return counts[inverse]


def components(size: int, tail: Indices, head: Indices) -> Indices:
    """The least node of each node's component, by hooking and pointer jumping."""
    label = np.arange(size)
    while (is_open := label[tail] != label[head]).any():
        tail, head = tail[is_open], head[is_open]
        a, b = label[tail], label[head]
        np.minimum.at(label, np.maximum(a, b), np.minimum(a, b))
        while ((above := label[label]) != label).any():
            label = above
    return label


@dataclass(frozen=True)
class ColouredGraph:
    """Every arc has one that runs the other way, though maybe of another colour."""

    colour: Colours
    is_rank: Flags
    tail: Indices
    head: Indices
    arc_colour: Colours

    @classmethod
    def of(cls, problem: Problem) -> ColouredGraph:
        """The fabric's nodes come first. Each of several operations is a node after them."""
        topology, operations = problem.topology, problem.operations
        nodes: list[Hashable] = [node[1:4] for node in topology.nodes]
        arcs: list[tuple[int, int, Hashable]] = [
            (a, b, rate.as_integer_ratio()) for a, b, rate, _ in topology.links
        ]
        repeats: Counter[Hashable] = Counter()
        for operation in operations:
            shards = list(zip(operation.members, operation.whole_shards, strict=True))
            if len(operations) == 1:
                for node, shard in shards:
                    nodes[node] = nodes[node], shard
            else:
                arcs += [(len(nodes), node, ("shard", shard)) for node, shard in shards]
                kind = operation.collective, operation.size
                repeats[kind, frozenset(shards)] += 1
                nodes.append((kind, repeats[kind, frozenset(shards)]))
        tails, heads, kinds = zip(*arcs, strict=True)
        is_rank = np.zeros(len(nodes), np.bool_)
        is_rank[list(topology.ranks)] = True
        none = np.zeros(0, np.int64)
        bare = cls(mixed(numbered(nodes)), is_rank, none, none, mixed(none))
        return bare.with_arcs(np.array(tails), np.array(heads), mixed(numbered(kinds)))

    @property
    def size(self) -> int:
        return len(self.colour)

    def with_arcs(self, tail: Indices, head: Indices, colour: Colours) -> ColouredGraph:
        """With these arcs and their opposites too. Parallel arcs merge into one."""
        tails, heads = np.r_[self.tail, tail, head], np.r_[self.head, head, tail]
        pairs, merged = np.unique(tails * self.size + heads, return_inverse=True)
        colours = sums(merged, np.r_[self.arc_colour, colour, mixed(colour)], len(pairs))
        return ColouredGraph(self.colour, self.is_rank, *np.divmod(pairs, self.size), colours)

    def induced(self, is_kept: Flags, colour: Colours) -> ColouredGraph:
        """The subgraph on some nodes, which are renumbered in order and take new colours."""
        number, arcs = np.cumsum(is_kept) - 1, is_kept[self.tail] & is_kept[self.head]
        ends = number[self.tail[arcs]], number[self.head[arcs]]
        return ColouredGraph(colour[is_kept], self.is_rank[is_kept], *ends, self.arc_colour[arcs])

    def around(self, colour: Colours) -> Colours:
        """A hash of the colours of each node's arcs and neighbours."""
        seen = mixed(colour)[self.head] * (self.arc_colour | np.uint64(1))
        return sums(self.tail, seen ^ (seen >> np.uint64(29)), self.size)

    def refined(self, colour: Colours) -> Colours:
        """Colour refinement: tell nodes apart by their neighbours, until that splits no class."""
        count = -1
        while count < (count := int(np.count_nonzero(np.diff(np.sort(colour))))):
            colour = mixed(colour) + self.around(colour)
        return colour
