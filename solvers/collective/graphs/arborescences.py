"""Minimum-cost spanning arborescences."""

import numpy as np

from tightcut.solvers.kernel import Floats, Indices


class Arborescences:
    """The cheapest spanning arborescence from every root, from one run of Edmonds' contraction.

    Clusters are merged along cycles of cheapest entering arcs until one is left. For a given
    root, each cluster's entering arc is kept unless the cluster holds the root or is entered by
    an arc that was kept for a larger one (Camerini, Fratta and Maffioli).

    >>> cheapest = Arborescences(np.array([[np.inf, 1, 5], [4, np.inf, 2], [3, 9, np.inf]]))
    >>> cheapest.arcs(0), cheapest.arcs(2)
    ([(0, 1), (1, 2)], [(2, 0), (0, 1)])
    """

    def __init__(self, costs: Floats) -> None:
        count = len(costs)
        finite = np.isfinite(costs)
        entering = list(np.where(finite, costs, 1 + count * costs[finite].sum()).T)
        heads: list[Indices] = [np.full(count, node) for node in range(count)]
        cluster_of, everyone = np.arange(count), np.arange(count)
        self._count = count
        self._arc: dict[int, tuple[int, int]] = {}
        self._merged_into: dict[int, int] = {}
        chain = [0]
        while (outside := np.flatnonzero(cluster_of != chain[-1])).size:
            last = chain[-1]
            tail = int(outside[entering[last][outside].argmin()])
            self._arc[last] = tail, int(heads[last][tail])
            entering[last] = entering[last] - entering[last][tail]
            if (parent := int(cluster_of[tail])) not in chain:
                chain.append(parent)
                continue
            cycle, merged = chain[chain.index(parent) :], len(entering)
            stacked = np.array([entering[cluster] for cluster in cycle])
            best = stacked.argmin(axis=0)
            entering.append(stacked[best, everyone])
            heads.append(np.array([heads[cluster] for cluster in cycle])[best, everyone])
            cluster_of[np.isin(cluster_of, cycle)] = merged
            self._merged_into |= dict.fromkeys(cycle, merged)
            chain[-len(cycle) :] = [merged]

    def arcs(self, root: int) -> list[tuple[int, int]]:
        """The tree's arcs, parents first."""
        entered: set[int] = set()
        children: list[list[int]] = [[] for _ in range(self._count)]

        def enter(cluster: int | None) -> None:
            while cluster is not None and cluster not in entered:
                entered.add(cluster)
                cluster = self._merged_into.get(cluster)

        enter(root)
        for cluster in sorted(self._arc, reverse=True):
            if cluster not in entered:
                tail, head = self._arc[cluster]
                children[tail].append(head)
                enter(head)
        arcs = [(root, child) for child in children[root]]
        for _, node in arcs:
            arcs += [(node, child) for child in children[node]]
        return arcs
