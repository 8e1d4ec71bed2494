"""One root's cheap and low tree, or its cheapest paths, in time nearly linear in the links.

Trees grow as in Prim's algorithm, over paths through switches. That gives the cheapest tree where
a hop costs the same both ways and the height is free. Otherwise it is a heuristic.
"""

import math
from collections.abc import Mapping, Sequence
from heapq import heappop, heappush
from typing import NamedTuple

from tightcut.formulations.collective.orbit_lp import Path, Quotient
from tightcut.formulations.collective.streams import stream
from tightcut.instances.collective.problem import Phase

_FIELD = 1 << 30  # Above any depth, and any number of ways.
_NONE_BELOW: Mapping[int, int] = {}

_Way = tuple[int, int, int, Path]  # To a node, at a depth and a price, from the tree.


class Grown(NamedTuple):
    """A path to each other member, parents first, and the depth of each member in that order."""

    paths: list[Path]
    depths: dict[int, int]

    @property
    def height(self) -> int:
        return max(self.depths.values())


class Grower:
    """For one phase of one operation. An all-to-all has no phase."""

    def __init__(self, quotient: Quotient, group: int, phase: Phase | None) -> None:
        topology, self.is_tree = quotient.problem.topology, phase is not None
        self.members = set(quotient.problem.operations[group].members)
        own = stream(quotient.problem, group, phase or Phase.BROADCAST)
        self.tails, (nodes, arcs) = [tail for tail, _ in own.arcs], own.routing
        self.onward: list[list[tuple[int, int, int, bool]]] = [[] for _ in nodes]
        is_compute = [topology.nodes[node].is_compute for node in nodes]
        for tail, head, link in arcs:
            self.onward[tail].append((head, link, quotient.row_of[link], is_compute[head]))
        self._free = [0] * len(quotient.row_sizes)

    def lowest(self, root: int) -> Grown:
        """The tree of a breadth-first search."""
        return self.grow(root, self._free)

    def within(
        self, root: int, prices: Sequence[int], height: int, patience: int, guide: Grown
    ) -> Grown:
        """A cheap tree within a height that the tree `guide` keeps to.

        A member must be reached early enough for those that hang below it in the guide, so none is
        ever left out.
        """
        below: dict[int, int] = {}
        for node, path in zip(reversed(guide.depths), reversed(guide.paths), strict=False):
            parent = self.tails[path[0]]
            needed = below.get(node, 0) + guide.depths[node] - guide.depths[parent]
            below[parent] = max(below.get(parent, 0), needed)
        return self.grow(root, prices, height, patience, below if self.is_tree else {})

    def grow(
        self,
        root: int,
        prices: Sequence[int],
        height: int | None = None,
        patience: int = 0,
        below: Mapping[int, int] = _NONE_BELOW,
    ) -> Grown:
        """Serve the members that `height` allows, leaving room for `below[v]` hops after each v.

        A step deeper counts as `patience` more in the choice of the next member.
        """
        onward, members, is_tree = self.onward, self.members, self.is_tree
        grown, depths = Grown([], {}), dict[int, int]()
        best, labels = [math.inf] * len(onward), dict[int, list[tuple[int, int]]]()
        ways: list[_Way] = [(root, 0, 0, ())]
        # Integers compare much faster than tuples. One holds a rank, a depth and a way's position.
        queue, best[root] = [0], -1
        while queue and len(depths) < len(members):
            key, position = divmod(heappop(queue), _FIELD)
            node, depth, cost, path = ways[position]
            if node in members and node not in depths:
                depths[node] = depth
                if path:
                    grown.paths.append(path)
                if is_tree:
                    cost, path, best[node] = 0, (), -1
            elif (is_tree and node in members) or (not height and key > best[node]):
                continue
            if depth == height:
                continue
            for head, link, row, is_hop in onward[node]:
                if best[head] == -1:
                    continue
                price, level = cost + prices[row], depth + is_hop
                key = (price + patience * level) * _FIELD + level
                if not height or (is_tree and head in members):
                    if key >= best[head] or (height and level + below.get(head, 0) > height):
                        continue
                    best[head] = key
                elif not _is_new_label(labels.setdefault(head, []), price, level):
                    continue
                heappush(queue, key * _FIELD + len(ways))
                ways.append((head, level, price, (*path, link)))
        return grown._replace(depths=depths)


def _is_new_label(known: list[tuple[int, int]], price: int, level: int) -> bool:
    """Note a way through a node, unless a known one is as cheap and has as few hops."""
    for other_price, other_level in known:
        if other_price <= price and other_level <= level:
            return False
    known.append((price, level))
    return True
