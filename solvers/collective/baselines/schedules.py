"""The usual hand-designed collectives, routed on the same fabric in the same bandwidth model.

They are models of those algorithms, built from the graph alone, not measurements of a library.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from fractions import Fraction
from functools import cache, partial
from itertools import pairwise

import networkx as nx

from tightcut.instances.collective.problem import Operation, Problem
from tightcut.instances.collective.topology import Topology
from tightcut.schedules.collective.schedule import Route, Schedule, ScheduleBuilder
from tightcut.solvers.collective.baselines.routing import NoRouteError, Router

MAX_CHANNELS = 24
_MAX_RING_ENTRIES = 2_000_000

# A root, its share of the message, and its routes.
_Trees = Iterator[tuple[int, Fraction, list[Route]]]
_Design = Callable[[Topology, Operation, Router, int], _Trees]


def baselines(
    problem: Problem, most_channels: int = MAX_CHANNELS
) -> Iterator[tuple[str, Schedule | None]]:
    """Each baseline's name and schedule, or None where the fabric does not suit it."""
    if not any(operation.collective.phases for operation in problem.operations):
        yield "shortest paths", _schedule(problem, _rings, most_channels)
        return
    yield "ring", _schedule(problem, _rings, most_channels)
    yield "hierarchical ring", _schedule(problem, _hierarchical_rings, most_channels)
    yield "double binary tree", _schedule(problem, _double_binary_trees, most_channels)


def _schedule(problem: Problem, design: _Design, most: int) -> Schedule | None:
    builder, topology = ScheduleBuilder(), problem.topology
    try:
        for group, operation in enumerate(problem.operations):
            for phase in operation.collective.phases:
                for root, share, routes in design(
                    topology, operation, Router(topology, phase), most
                ):
                    builder.add_tree(root, phase, share, routes, group)
            if not operation.collective.phases:
                for route, share in _shortest_paths(topology, operation):
                    builder.add_transfer(route, share, group)
    except NoRouteError:
        return None
    return builder.build()


def _roots(operation: Operation) -> list[tuple[int, Fraction]]:
    pairs = zip(operation.members, operation.shards_or_equal, strict=True)
    return [(root, shard) for root, shard in pairs if shard]


def _chain(ring: list[Route], start: int) -> list[Route]:
    """Once round a ring from `start`, without the closing route."""
    position = [route[0] for route in ring].index(start)
    return (ring[position:] + ring[:position])[:-1]


def _channels(router: Router, members: Sequence[int], most: int) -> list[list[Route]]:
    """As many parallel rings as give the most bandwidth."""
    rings, speeds = [], []
    for count in range(1, most + 1):
        rings.append(router.ring(members, first=count - 1))
        speeds.append(round(count / router.congestion(), 9))
    return rings[: speeds.index(max(speeds)) + 1]


def _channel_limit(operation: Operation, least: int) -> int:
    size = len(operation.members) * len(_roots(operation))
    return max(least, min(MAX_CHANNELS, _MAX_RING_ENTRIES // size))


def _rings(topology: Topology, operation: Operation, router: Router, most: int) -> _Trees:
    rings = _channels(router, operation.members, min(most, _channel_limit(operation, least=8)))
    for root, shard in _roots(operation):
        yield from ((root, shard / len(rings), _chain(ring, root)) for ring in rings)


def _islands(topology: Topology, members: Sequence[int]) -> list[list[int]]:
    """The groups that the faster links join, just before slower ones would join them all."""
    by_rate = defaultdict(list)
    for link in topology.links:
        by_rate[link.bandwidth].append(link[:2])
    joined: nx.utils.UnionFind[int] = nx.utils.UnionFind()
    islands = [[member] for member in members]
    for rate in sorted(by_rate, reverse=True):
        for ends in by_rate[rate]:
            joined.union(*ends)
        groups = defaultdict(list)
        for member in members:
            groups[joined[member]].append(member)
        if len(groups) == 1:
            break
        islands = list(groups.values())
    return islands


def _hierarchical_rings(
    topology: Topology, operation: Operation, router: Router, most: int
) -> _Trees:
    """Round the ranks that hold the same place in each island, then round each island."""
    islands = _islands(topology, operation.members)
    if len({len(island) for island in islands}) > 1 or len(islands[0]) == 1:
        raise NoRouteError
    count = len(
        _channels(deepcopy(router), islands[0], min(most, _channel_limit(operation, least=1)))
    )
    rails = {
        member: ring
        for rail in zip(*islands, strict=True)
        for ring in [router.ring(rail)]
        for member in rail
    }
    for first in range(count):
        inner = [router.ring(island, first) for island in islands]
        ring_of = {route[0]: ring for ring in inner for route in ring}
        for root, shard in _roots(operation):
            across = _chain(rails[root], root)
            heads = [root, *(route[-1] for route in across)]
            yield root, shard / count, across + [r for h in heads for r in _chain(ring_of[h], h)]


def _binary_tree(nodes: Sequence[int]) -> tuple[int, list[tuple[int, int]]]:
    """The root and edges of the in-order binary tree whose leaves are the even positions."""
    middle = (1 << (len(nodes).bit_length() - 1)) - 1
    edges = []
    for part in (nodes[:middle], nodes[middle + 1 :]):
        if part:
            child, below = _binary_tree(part)
            edges += [(nodes[middle], child), *below]
    return nodes[middle], edges


def _double_binary_trees(
    topology: Topology, operation: Operation, router: Router, most: int
) -> _Trees:
    """Two trees over the islands, the leaves of each being inner nodes of the other.

    A chain runs through each island, and there is a pair of trees for each place in an island.
    """
    islands = _islands(topology, operation.members)
    places = min(most, *map(len, islands))
    for place in range(places):
        chains = [island[place:] + island[:place] for island in islands]
        heads = [chain[0] for chain in chains]
        for order in (heads, heads[1:] + heads[:1]):
            top, edges = _binary_tree(order)
            tree = nx.Graph(edges + [edge for chain in chains for edge in pairwise(chain)])
            route_of = cache(partial(_route_between, router))
            for root, shard in _roots(operation) if operation.shards else [(top, Fraction(1))]:
                yield root, shard / (2 * places), [route_of(*e) for e in nx.bfs_edges(tree, root)]


def _route_between(router: Router, start: int, end: int) -> Route:
    return router.route(start, {end})


def _shortest_paths(topology: Topology, operation: Operation) -> Iterator[tuple[Route, Fraction]]:
    """Each pair's demand on one path of the fewest links, whatever the others do."""
    graph = nx.DiGraph([link[:2] for link in topology.links])
    for i, sender in enumerate(operation.members):
        paths = nx.single_source_shortest_path(graph, sender) if sender in graph else {}
        for j, receiver in enumerate(operation.members):
            if i != j and operation.demand(i, j):
                yield tuple(paths[receiver]), operation.demand(i, j)


def baseline_variants(problem: Problem) -> dict[str, list[Schedule]]:
    """Each baseline with many channels and with one, as libraries use for small messages."""
    variants: dict[str, list[Schedule]] = defaultdict(list)
    for most_channels in (MAX_CHANNELS, 1):
        for name, schedule in baselines(problem, most_channels):
            if schedule is not None and schedule not in variants[name]:
                variants[name].append(schedule)
    return variants
