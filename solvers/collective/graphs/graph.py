"""The directed graph that the packing algorithms work on, and what they make of it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tightcut.instances.collective.problem import Phase
from tightcut.instances.collective.topology import Topology
from tightcut.schedules.collective.schedule import Route
from tightcut.solvers.kernel import Amounts, Flags, Indices


@dataclass(frozen=True, eq=False)
class Graph:
    """Arcs from `tail` to `head`. Trees span the `terminals`; all other nodes only forward."""

    size: int
    tail: Indices
    head: Indices
    terminals: Indices

    @classmethod
    def of(cls, topology: Topology, terminals: Iterable[int], phase: Phase) -> Graph:
        """Arc i is link i. Reducing is broadcasting on the reversed graph."""
        sources = indices([link.source for link in topology.links])
        targets = indices([link.target for link in topology.links])
        ends = (targets, sources) if phase is Phase.REDUCE else (sources, targets)
        return cls(len(topology.nodes), *ends, indices(list(terminals)))

    @cached_property
    def is_terminal(self) -> Flags:
        return self.flags(self.terminals)

    @cached_property
    def node_objects(self) -> Amounts:
        """One Python object for each node, so that a million routes do not each hold their own."""
        return np.arange(self.size).astype(object)

    def flags(self, nodes: Indices) -> Flags:
        marked = np.zeros(self.size, dtype=np.bool_)
        marked[nodes] = True
        return marked

    def entering(self, inside: Flags) -> Indices:
        """The arcs that enter a node set."""
        return np.flatnonzero(inside[self.head] & ~inside[self.tail])

    def overdrawn_switches(self, capacity: Sequence[int]) -> list[int]:
        """The forwarding nodes that can send more than they can receive."""
        surplus = [0] * self.size
        for tail, head, amount in zip(
            self.tail.tolist(), self.head.tolist(), capacity, strict=True
        ):
            surplus[tail] += amount
            surplus[head] -= amount
        return [n for n, amount in enumerate(surplus) if amount > 0 and not self.is_terminal[n]]


@dataclass(frozen=True)
class Packing:
    """An instance in whole numbers: pack `supply[v]` trees at each node v within `capacity`.

    It can be done if no forwarding node is overdrawn, and every node set that holds a terminal
    can be entered by all the trees rooted outside it (Edmonds; Bang-Jensen, Frank and Jackson).
    """

    graph: Graph
    capacity: Sequence[int]
    supply: Sequence[int]


class PackedTree(NamedTuple):
    """`copies` equal trees. The routes are listed parents first."""

    root: int
    copies: int
    routes: Iterable[Route]


def indices(values: Sequence[int]) -> Indices:
    return np.array(values, dtype=np.int64)


def grouped(keys: Indices, size: int) -> tuple[Indices, Indices]:
    """Positions sorted by key: those with key k are order[first[k] : first[k + 1]]."""
    first = np.zeros(size + 1, dtype=np.int64)
    np.cumsum(np.bincount(keys, minlength=size), out=first[1:])
    return first, np.argsort(keys, kind="stable")
