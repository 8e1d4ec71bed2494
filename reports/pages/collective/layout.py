"""Where the nodes of a fabric are drawn: in tiers, on a grid or on a circle.

A fabric that is too large for that is folded first, so that nodes that are wired alike become one.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence, Set
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

import networkx as nx

from tightcut.instances.collective.topology import Topology

Point = tuple[float, float]
Pair = tuple[int, int]

WIDTH = 9.0  # Inches. The limits below are what stays legible in that width.
MOST_IN_A_ROW = 64  # Ranks side by side, or on a circle.
MOST_ON_A_GRID = 1024
MOST_CABLES = 4200
MOST_FOLDED = 24  # Groups of alike nodes in a folded fabric.


@dataclass(frozen=True)
class Layout:
    """Spot s stands for the nodes `members[s]`, at `places[s]`, in inches within WIDTH by `height`.

    `cables` has each pair of linked spots, the lower first, with the control point of its curve.
    """

    members: Sequence[Sequence[int]]
    places: Sequence[Point]
    cables: dict[Pair, Point | None]
    height: float
    spacing: float
    is_grid: bool = False

    @property
    def is_crowded(self) -> bool:
        """A grid so fine that cables which pass over nodes would hide those between neighbours."""
        return self.is_grid and self.spacing < 0.45

    @property
    def is_folded(self) -> bool:
        return any(len(nodes) > 1 for nodes in self.members)


def lay_out(topology: Topology, marked: Set[int] = frozenset()) -> Layout:
    """Folding keeps the `marked` nodes apart from the others."""
    count, ranks = len(topology.nodes), len(topology.ranks)
    members = [[node] for node in range(count)]
    if len(topology.links) <= 2 * MOST_CABLES and count == ranks <= MOST_ON_A_GRID:
        pairs = {(min(link[:2]), max(link[:2])) for link in topology.links}
        if count > 4 and (columns := _grid_columns(count, pairs)):
            return _on_grid(members, pairs, columns)
        if count <= MOST_IN_A_ROW:
            return _on_circle(members, pairs)
    if ranks > MOST_IN_A_ROW or count > 3 * MOST_IN_A_ROW or len(topology.links) > 2 * MOST_CABLES:
        members = _alike(topology, marked)
    return _in_tiers(topology, members)


def _alike(topology: Topology, marked: Set[int]) -> list[list[int]]:
    """Colour refinement: split classes by their links to other classes, while they stay few."""

    def numbered(keys: Iterable[Hashable]) -> list[int]:
        numbers: dict[Hashable, int] = {}
        return [numbers.setdefault(key, len(numbers)) for key in keys]

    classes = numbered((node.is_compute, i in marked) for i, node in enumerate(topology.nodes))
    rates = [float(link.bandwidth) for link in topology.links]
    while True:
        around: list[list[tuple[int, float]]] = [[] for _ in classes]
        for (source, target, *_), rate in zip(topology.links, rates, strict=True):
            around[source].append((classes[target], rate))
            around[target].append((classes[source], -rate))
        finer = numbered((own, *sorted(links)) for own, links in zip(classes, around, strict=True))
        if not max(classes) < max(finer) < MOST_FOLDED:
            break
        classes = finer
    members = defaultdict(list)
    for node, own in enumerate(classes):
        members[own].append(node)
    return list(members.values())


def _grid_columns(count: int, pairs: Set[Pair]) -> int | None:
    """The squarest grid in rank order whose rows and columns hold all the links."""
    divisors = [columns for columns in range(count // 2, 1, -1) if count % columns == 0]
    for columns in sorted(divisors, key=lambda columns: columns + count // columns):
        if all(a // columns == b // columns or (a - b) % columns == 0 for a, b in pairs):
            return columns if max(columns, count // columns) <= 2 * MOST_IN_A_ROW else None
    return None


def _on_grid(members: list[list[int]], pairs: Set[Pair], columns: int) -> Layout:
    rows, cells = len(members) // columns, [divmod(i, columns) for i in range(len(members))]
    if rows > columns:  # A page is wider than it is high.
        rows, columns, cells = columns, rows, [(column, row) for row, column in cells]
    across, down = min(2.1, WIDTH / columns), min(1.5, 7 / (rows + 2), 2 * WIDTH / columns)
    places = [
        (WIDTH / 2 + across * (column - (columns - 1) / 2), down * (rows - row - 0.5))
        for row, column in cells
    ]
    cables: dict[Pair, Point | None] = {}
    for a, b in sorted(pairs):
        x, y = _midway(places[a], places[b])
        drop, run = (cells[b][axis] - cells[a][axis] for axis in (0, 1))
        # A longer cable bows out further.
        bend = x - 0.8 * min(across, down) * drop / (rows - 1), y + 0.8 * down * run / (columns - 1)
        cables[a, b] = None if drop + run == 1 else bend
    return Layout(members, places, cables, rows * down, min(across, down), is_grid=True)


def _on_circle(members: list[list[int]], pairs: Set[Pair]) -> Layout:
    radius = min(3.0, 1 + len(members) / 14)
    angles = [math.pi * (1 - 2 * i / len(members)) for i in range(len(members))]
    places = [(WIDTH / 2 + radius * math.cos(a), 0.4 + radius * (1 + math.sin(a))) for a in angles]
    spacing = math.dist(places[0], places[1])
    return Layout(members, places, dict.fromkeys(sorted(pairs)), 2 * radius + 0.8, spacing)


def _in_tiers(topology: Topology, members: list[list[int]]) -> Layout:
    """Ranks in a row, their fastest switches or their direct links above, other switches below."""
    spot_of = {node: spot for spot, nodes in enumerate(members) for node in nodes}
    graph: nx.Graph[int] = nx.empty_graph(len(members))
    for link in topology.links:
        graph.add_edge(spot_of[link.source], spot_of[link.target], rate=link.bandwidth)
    ranks = [spot for spot, nodes in enumerate(members) if topology.nodes[nodes[0]].is_compute]
    tiers = _tiers(graph, ranks)

    xs: dict[int, float] = {}
    spacing = WIDTH
    for tier in sorted(set(tiers.values()), key=abs):
        spots = [spot for spot in graph if tiers[spot] == tier]
        wanted = {s: fmean([xs[n] for n in graph[s] if n in xs] or [WIDTH / 2]) for s in spots}
        spots.sort(key=lambda spot: round(wanted[spot], 6))
        even = WIDTH / len(spots)
        gap = min((wanted[b] - wanted[a] for a, b in pairwise(spots)), default=even)
        if tier == 0 or gap < 0.6 * even:
            wanted, gap = {spot: even * (i + 0.5) for i, spot in enumerate(spots)}, even
        xs |= wanted
        spacing = min(spacing, gap)

    top, bottom = max(tiers.values()), min(tiers.values())
    step = min(1.35, 6 / (top - bottom + 1))
    level = [(a, b) for a, b in graph.edges if tiers[a] == tiers[b]]
    below = 0.4 + 0.6 * step * any(tiers[a] == bottom < 0 for a, _ in level)
    above = 0.4 + 0.8 * step * any(tiers[a] == top for a, _ in level)
    places = [(xs[spot], below + step * (tiers[spot] - bottom)) for spot in range(len(members))]
    cables: dict[Pair, Point | None] = {(min(pair), max(pair)): None for pair in graph.edges}
    longest = max((abs(xs[a] - xs[b]) for a, b in level), default=0) or 1
    for a, b in level:
        x, y = _midway(places[a], places[b])
        rise = step * (0.35 + 1.35 * abs(xs[a] - xs[b]) / longest if a != b else 1)
        cables[min(a, b), max(a, b)] = x, y + (rise if tiers[a] >= 0 else -0.8 * rise)
    return Layout(members, places, cables, below + step * (top - bottom) + above, spacing)


def _tiers(graph: "nx.Graph[int]", ranks: list[int]) -> dict[int, int]:
    """Each spot's distance from the ranks, negative for those that go below."""
    distance = {spot: d for d, spots in enumerate(nx.bfs_layers(graph, ranks)) for spot in spots}
    tiers = {spot: -distance.get(spot, 1) for spot in graph}
    if not graph.subgraph(ranks).number_of_edges():
        fastest = {
            max(graph[rank], key=lambda n: graph[rank][n]["rate"]) for rank in ranks if graph[rank]
        }
        for switches in nx.connected_components(graph.subgraph(set(graph) - set(ranks))):
            if 2 * len(switches & fastest) > sum(distance.get(s) == 1 for s in switches):
                tiers |= {spot: -tiers[spot] for spot in switches}
    return tiers


def _midway(a: Point, b: Point) -> Point:
    return (a[0] + b[0]) / 2, (a[1] + b[1]) / 2
