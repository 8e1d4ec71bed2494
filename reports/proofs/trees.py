"""What the programs of a fabric need of trees: their hops, their paths and their least cost."""

from collections.abc import Iterable, Iterator, Sequence, Set
from fractions import Fraction
from itertools import pairwise

import networkx as nx

from tightcut.certificates.collective.prices import Onward, distances
from tightcut.schedules.collective.schedule import Route


def tree_hops(
    root: int, routes: Iterable[Route], junctions: Set[int], ranks: Set[int]
) -> Iterator[tuple[int, Route]]:
    """A tree's routes cut at each junction, each piece with the depth at which it starts."""
    depths = {root: 0}
    for route in routes:
        depth, first = depths[route[0]], 0
        for last, node in enumerate(route[1:], 1):
            if node in junctions:
                if node != route[first]:
                    yield depth, route[first : last + 1]
                depth, first = depth + (node in ranks), last
                depths.setdefault(node, depth)


def tree_paths(
    root: int, routes: Iterable[Route], sinks: Iterable[int]
) -> Iterator[tuple[int, tuple[int, int]]]:
    """Each step on the way from the root to each sink, by the first route to reach a node."""
    way_to: dict[int, Route] = {}
    for route in routes:
        for last, node in enumerate(route[1:], 1):
            way_to.setdefault(node, route[: last + 1])
    for sink in sinks:
        node = sink
        while node != root:
            yield from ((sink, arc) for arc in pairwise(way_to[node]))
            node = way_to[node][0]


def edmonds_moats(onward: Onward, members: Sequence[int]) -> list[tuple[frozenset[int], Fraction]]:
    """Sets of members with tolls: the optimal dual of the cheapest arborescence, for every root.

    While the free hops do not join all members both ways, take the strong components that no free
    hop enters, and lower the price of every hop into each by the least such price, its toll.
    """
    reach = {u: distances(onward, u, set(members)) for u in members}
    no_route = 1 + len(members) * sum(price for hops in onward for _, price in hops)
    left = {(u, v): reach[u].get(v, no_route) for u in members for v in members if u != v}
    free = nx.DiGraph([hop for hop, price in left.items() if not price])
    free.add_nodes_from(members)
    moats = []
    while len(components := nx.condensation(free)) > 1:
        for component in (c for c in components if not components.in_degree(c)):
            inside = frozenset(components.nodes[component]["members"])
            entering = [(u, v) for u in members if u not in inside for v in inside]
            toll = min(left[hop] for hop in entering)
            for hop in entering:
                left[hop] -= toll
            free.add_edges_from(hop for hop in entering if not left[hop])
            moats.append((inside, Fraction(toll)))
    return moats
