"""Makes a tree within a height cheaper, by moving one rank at a time to another level.

Given each rank's level, the best tree takes for each the cheapest hop from any level above it. So
the search is over levels alone (Gouveia, Paias and Sharma, "Restricted dynamic programming based
neighborhoods for the hop-constrained minimum spanning tree problem", 2011).
"""

from itertools import pairwise

import numpy as np

from tightcut.formulations.collective.streams import Stream
from tightcut.solvers.collective.lp.pricing import CheapestPaths
from tightcut.solvers.collective.symmetry.growth import Grown
from tightcut.solvers.kernel import Floats, Indices

_NO_HOP = 1e3  # Far above any tree's cost, where the dearest link has the price 1.
_IDLE_MOVES = 3  # Moves that gain nothing may open the way for others.
_TRACE = 1e-7  # Of a price on every link, which favours short paths.


class LevelSearch:
    """For a stream in which every rank is a member, at one set of link prices."""

    def __init__(self, stream: Stream, prices: Floats) -> None:
        self.members = stream.operation.members
        self.paths = CheapestPaths(stream, prices + _TRACE, self.members, through=False)
        self.costs = self.paths.costs.clip(max=_NO_HOP)
        np.fill_diagonal(self.costs, _NO_HOP)
        self.link_of = {arc: link for link, arc in enumerate(stream.arcs)}

    def improved(self, tree: Grown, height: int, random: np.random.Generator) -> Grown:
        levels = np.array([tree.depths[node] for node in self.members])
        idle = 0
        for _ in range(len(levels)):
            changes = self._changes(levels, height)
            changes += random.uniform(0, _TRACE / 100, changes.shape)
            rank, level = np.unravel_index(changes.argmin(), changes.shape)
            idle += bool(changes[rank, level] > -_TRACE / 10)
            if changes[rank, level] > _TRACE / 10 or idle > _IDLE_MOVES:
                break
            levels[rank] = level + 1
        parents = np.where(levels[:, None] < levels, self.costs, np.inf).argmin(axis=0).tolist()
        root, *others = np.argsort(levels, kind="stable").tolist()
        grown = Grown([], {self.members[root]: 0})
        for rank in others:
            route = self.paths.route(parents[rank], rank)
            grown.paths.append(tuple(map(self.link_of.__getitem__, pairwise(route))))
            grown.depths[route[-1]] = grown.depths[route[0]] + 1
        return grown

    def _changes(self, levels: Indices, height: int) -> Floats:
        """What it costs to move rank v to level k + 1, at [v, k]."""
        everyone, targets = np.arange(len(levels)), np.arange(1, height + 1)
        is_above = levels[:, None] < levels
        hops = np.where(is_above, self.costs, _NO_HOP)
        parents = hops.argmin(axis=0)
        best = hops[parents, everyone]
        hops[parents, everyone] = _NO_HOP
        without = np.where(everyone[:, None] == parents, hops.min(axis=0), best)
        gain = (self.costs - without).clip(max=0)
        gain[:, levels == 0] = 0
        others = (without - best).sum(axis=1)[:, None] + gain @ (levels[:, None] > targets)
        own = np.array([self.costs[levels < level].min(axis=0) for level in targets]).T
        changes: Floats = others + own - best[:, None]
        changes[levels == 0] = changes[everyone, levels - 1] = np.inf
        return changes
