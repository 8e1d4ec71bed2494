"""Ways to lay a fabric's ranks out as a grid, found from the graph alone.

An axis divides the ranks into lines of one length. Islands of fast or short links give one grid
(within a box, then across boxes), and a direct network that is a Cartesian product gives another
(the axes of a torus or a hypercube). Any fabric is also a single line.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import combinations, pairwise
from typing import TYPE_CHECKING, NamedTuple

from tightcut.instances.collective.reachability import components
from tightcut.instances.collective.topology import Topology

if TYPE_CHECKING:
    from tightcut.solvers.collective.steps.routes import Routes  # It loads SciPy.

Line = tuple[int, ...]
Neighbours = tuple[tuple[int, ...], ...]

_MOST_FACTORED_DEGREE = 24  # Finding squares takes the cube of the degree.
_MOST_RATES = 16  # Fabrics have a few classes of link; more rates than this are noise.
_LEAST_SPLIT = 16  # A shorter line gains nothing from being two axes.


class Axis(NamedTuple):
    """`lines` of ranks. If all are wired alike by direct links, `neighbours` says how, by place."""

    lines: tuple[Line, ...]
    neighbours: Neighbours | None = None

    @property
    def length(self) -> int:
        return len(self.lines[0])


Grid = tuple[Axis, ...]


def find_grids(routes: Routes) -> list[Grid]:
    """The grids worth trying. The first axis of each is its nearest."""
    topology = routes.topology
    order, lengths = _hierarchy(routes)
    shapes = [lengths, [len(order)]]
    for position, length in enumerate(lengths):
        side = max(d for d in range(1, math.isqrt(length) + 1) if length % d == 0)
        if length >= _LEAST_SPLIT and side > 1:
            shapes.append([*lengths[:position], side, length // side, *lengths[position + 1 :]])
    grids = [shaped(order, shape) for shape in shapes]
    wiring = _direct_links(topology)
    grids = [tuple(_wired(axis.lines, wiring) for axis in grid) for grid in grids]
    return list(dict.fromkeys([*_product(wiring), *grids]))


def product_grid(topology: Topology) -> Grid:
    """The axes of a fabric whose direct links are a Cartesian product; otherwise none."""
    return next(_product(_direct_links(topology)), ())


def islands(routes: Routes) -> list[list[int]]:
    """The groups of ranks that the faster links join, just before slower ones join them all."""
    found = [parts for parts in _by_bandwidth(routes.topology) if len(parts) > 1]
    return found[-1] if found else [[rank] for rank in range(len(routes.topology.ranks))]


def _groups(keys: Iterable[Hashable]) -> list[list[int]]:
    groups = defaultdict(list)
    for rank, key in enumerate(keys):
        groups[key].append(rank)
    return list(groups.values())


def _by_bandwidth(topology: Topology) -> Iterator[list[list[int]]]:
    """The ranks in groups, as links of ever lower bandwidth join them."""
    by_rate = defaultdict(list)
    for link in topology.links:
        by_rate[link.bandwidth].append(link[:2])
    rank_of, joined = {node: rank for rank, node in enumerate(topology.ranks)}, []
    for position, rate in enumerate(sorted(by_rate, reverse=True)):
        joined += by_rate[rate]
        if position % -(-len(by_rate) // _MOST_RATES) == 0:
            yield [[rank_of[node] for node in part] for part in components(rank_of, joined)]


def _by_switch(topology: Topology) -> Iterator[list[list[int]]]:
    """The ranks by the first switch that they are cabled to, and by the second, at any rate."""
    switches = defaultdict(list)
    for source, target, *_ in topology.links:
        if not topology.nodes[target].is_compute:
            switches[source].append(target)
    for position in (0, 1):
        yield _groups(tuple(switches[node][position : position + 1]) for node in topology.ranks)


def _hierarchy(routes: Routes) -> tuple[list[int], list[int]]:
    """An order of the ranks that keeps nested, equal groups together, and each level's fan."""
    topology, count = routes.topology, len(routes.topology.ranks)
    levels = [[[rank] for rank in range(count)], [list(range(count))]]
    for parts in (*_by_bandwidth(topology), *_by_switch(topology)):
        trial = sorted([*levels, parts], key=len, reverse=True)
        is_even = len({len(part) for part in parts}) == 1
        if is_even and all(_refines(finer, coarser) for finer, coarser in pairwise(trial)):
            levels = trial
    if len(levels) == 2:
        return [rank for island in islands(routes) for rank in island], [count]
    labels = [{rank: part[0] for part in level for rank in part} for level in reversed(levels)]
    order = sorted(range(count), key=lambda rank: [label[rank] for label in labels])
    lengths = [len(finer) // len(coarser) for finer, coarser in pairwise(levels)]
    return _along_rails(routes, order, lengths[0]), lengths


def _refines(finer: list[list[int]], coarser: list[list[int]]) -> bool:
    label = {rank: part[0] for part in coarser for rank in part}
    return len(finer) > len(coarser) and all(len({label[r] for r in part}) == 1 for part in finer)


def _along_rails(routes: Routes, order: list[int], size: int) -> list[int]:
    """Give each place in an island to the rank nearest to that place in the island before."""
    nodes, placed = routes.topology.ranks, order[:size]
    for start in range(size, len(order), size):
        left = order[start : start + size]
        for above in placed[-size:]:
            times = [routes.seconds(nodes[above], nodes[rank]) for rank in left]
            # A slowed link on the same rail is still nearer than this.
            placed.append(left.pop(next(i for i, t in enumerate(times) if t <= 1.2 * min(times))))
    return placed


def shaped(order: Sequence[int], lengths: Sequence[int]) -> Grid:
    axes, stride = [], 1
    for length in lengths:
        firsts = (at for at in range(len(order)) if at // stride % length == 0)
        axes.append(Axis(tuple(tuple(order[at : at + stride * length : stride]) for at in firsts)))
        stride *= length
    return tuple(axes)


def _direct_links(topology: Topology) -> list[set[int]]:
    """For each rank, those to which it has a link both ways."""
    rank_of = {node: rank for rank, node in enumerate(topology.ranks)}
    wiring = [set[int]() for _ in rank_of]
    for a, b in topology.link_index:
        if a in rank_of and b in rank_of and (b, a) in topology.link_index:
            wiring[rank_of[a]].add(rank_of[b])
    return wiring


def _wired(lines: Sequence[Line], wiring: list[set[int]]) -> Axis:
    """The axis, with the links that all its lines have if those connect them."""
    places = [{rank: place for place, rank in enumerate(line)} for line in lines]
    shared = [
        set.intersection(
            *(
                {own[r] for r in wiring[line[place]] if r in own}
                for line, own in zip(lines, places, strict=True)
            )
        )
        for place in range(len(lines[0]))
    ]
    joined = ((place, other) for place, others in enumerate(shared) for other in others)
    is_connected = len(components(range(len(shared)), joined)) == 1
    neighbours = tuple(tuple(sorted(others)) for others in shared)
    return Axis(tuple(lines), neighbours if is_connected else None)


def _product(wiring: list[set[int]]) -> Iterator[Grid]:
    """The factors of a Cartesian product, by the square property (Sabidussi).

    Two links at a rank belong to different factors only if they span exactly one square, and that
    has no chord. Opposite sides of such a square belong to the same factor.
    """
    if not all(0 < len(others) <= _MOST_FACTORED_DEGREE for others in wiring):
        return
    cables = dict.fromkeys(frozenset((a, b)) for a, others in enumerate(wiring) for b in others)
    alike = []
    for rank, others in enumerate(wiring):
        for a, b in combinations(others, 2):
            corners = (wiring[a] & wiring[b]) - {rank}
            if len(corners) == 1 and b not in wiring[a] and corners.isdisjoint(others):
                alike.append((frozenset((rank, a)), frozenset((b, *corners))))
                alike.append((frozenset((rank, b)), frozenset((a, *corners))))
            else:
                alike.append((frozenset((rank, a)), frozenset((rank, b))))
    coordinates = []
    for factor in components(cables, alike):  # What the other factors join has one coordinate.
        parts = components(range(len(wiring)), ((a, b) for a, b in cables.keys() - factor))
        coordinates.append({rank: place for place, part in enumerate(parts) for rank in part})
    lengths = [1 + max(places.values()) for places in coordinates]
    at = {tuple(c[rank] for c in reversed(coordinates)): rank for rank in range(len(wiring))}
    if min(lengths) > 1 and math.prod(lengths) == len(at) == len(wiring):
        order = [at[point] for point in sorted(at)]
        yield tuple(_wired(axis.lines, wiring) for axis in shaped(order, lengths))
