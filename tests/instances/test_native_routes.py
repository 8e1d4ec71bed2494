"""Native routes, against all simple paths."""

from itertools import pairwise, permutations

import networkx as nx
import pytest

import tightcut
from tightcut.instances.collective.native_routes import NativeRoutes

from fabrics import random_fabric


@pytest.mark.parametrize("relays", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_they_are_the_widest_of_the_shortest(seed, relays):
    fabric = tightcut.load_topology(random_fabric(seed, duplex=seed % 2 == 0, most_gpus=4))
    rates = {link[:2]: link.bandwidth for link in fabric.links}
    native = NativeRoutes(fabric, relays=relays)
    for a, b in permutations(fabric.ranks, 2):
        paths = [*map(tuple, nx.all_simple_paths(nx.DiGraph(list(rates)), a, b))]
        costs = {
            path: (len(path), -min(rates[step] for step in pairwise(path)))
            for path in paths
            if relays or set(fabric.ranks).isdisjoint(path[1:-1])
        }
        best = {path for path, cost in costs.items() if cost == min(costs.values())}
        assert sorted(native.routes(a, b)) == sorted(best)
        assert {path for path in paths if native.is_native(path)} == best
        assert native.route(a, b) in (best or {None})


@pytest.mark.parametrize("seed", range(12))
def test_the_links_among_some_ranks(seed):
    fabric = tightcut.load_topology(random_fabric(seed, duplex=seed % 2 == 0, most_gpus=5))
    native, ranks = NativeRoutes.of(fabric), fabric.ranks[:3]
    routes = (route for a, b in permutations(ranks, 2) for route in native.routes(a, b))
    assert native.links_among(ranks) == {k for route in routes for k in native.links_of(route)}
