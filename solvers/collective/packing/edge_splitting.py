"""Switch removal by edge splitting, the second stage of ForestColl.

Splitting the arcs (u, w) and (w, t) by an amount moves that much capacity from both to a direct
arc (u, t). If the switch w can receive as much as it can send, all its outgoing capacity can be
split off without violating a cut.

A split lowers each cut by either its whole amount or nothing. So the most that can be split is
the amount tried less the greatest shortfall that it causes, which one sweep measures.
"""

from collections import defaultdict
from typing import NamedTuple

from tightcut.schedules.collective.schedule import Route
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.graphs.graph import Graph, Packing, indices
from tightcut.solvers.collective.graphs.min_cut import Sweep
from tightcut.solvers.kernel import amounts

Arc = tuple[int, int]


class Stretch(NamedTuple):
    """So many units of an arc, which all stand for one physical route."""

    units: int
    route: Route


class RouteStock:
    """The physical routes that make up the capacity of each arc."""

    def __init__(self) -> None:
        self.capacity: dict[Arc, int] = {}
        self._stretches: dict[Arc, list[Stretch]] = defaultdict(list)

    def add(self, stretch: Stretch) -> None:
        arc = stretch.route[0], stretch.route[-1]
        self.capacity[arc] = self.capacity.get(arc, 0) + stretch.units
        self._stretches[arc].append(stretch)

    def draw(self, arcs: list[Arc], units: int) -> list[tuple[int, list[Route]]]:
        """Take `units` from each of the arcs, in parts within which every arc keeps one route."""
        parts = []
        while units:
            tops = [self._stretches[arc].pop() for arc in arcs]
            part = min(units, *(top.units for top in tops))
            for arc, top in zip(arcs, tops, strict=True):
                if top.units > part:
                    self._stretches[arc].append(Stretch(top.units - part, top.route))
                self.capacity[arc] -= part
                if not self.capacity[arc]:
                    del self.capacity[arc]
            parts.append((part, [top.route for top in tops]))
            units -= part
        return parts


def remove_switches(packing: Packing, clock: Clock) -> tuple[Packing, RouteStock]:
    """An instance with arcs between terminals only, and the routes that those arcs stand for."""
    graph, stock = packing.graph, RouteStock()
    for tail, head, units in zip(graph.tail, graph.head, packing.capacity, strict=True):
        if units:
            stock.add(Stretch(units, (int(tail), int(head))))
    switches = [node for node in range(graph.size) if not graph.is_terminal[node]]
    for done, switch in enumerate(switches):
        tight_cuts: list[set[int]] = []
        targets = [head for tail, head in stock.capacity if tail == switch]
        for served, target in enumerate(targets):
            clock.step("removing switches", (done + served / len(targets)) / len(switches))
            _split_off(packing, stock, switch, target, tight_cuts)
        for arc in [arc for arc in stock.capacity if arc[1] == switch]:
            del stock.capacity[arc]  # Spare capacity into a switch with no way out.
    direct = Packing(
        _graph_of(graph, list(stock.capacity)), [*stock.capacity.values()], packing.supply
    )
    return direct, stock


def _split_off(
    packing: Packing, stock: RouteStock, switch: int, target: int, tight_cuts: list[set[int]]
) -> None:
    """Pair the whole arc from `switch` to `target` with arcs into the switch."""
    leaving = switch, target
    # Pairing an arc with its own opposite throws capacity away, so that comes last.
    sources = [tail for tail, head in stock.capacity if head == switch]
    sources.sort(key=lambda source: (source <= target, source))
    arcs = list(dict.fromkeys([*stock.capacity, *((s, target) for s in sources if s != target)]))
    position = {arc: index for index, arc in enumerate(arcs)}
    sweep = Sweep(_graph_of(packing.graph, arcs))
    need = sum(packing.supply)
    largest = sum(packing.capacity) + need
    capacity = amounts([stock.capacity.get(arc, 0) for arc in arcs], largest)
    supply = amounts(packing.supply, largest)

    def split(source: int, units: int) -> None:
        capacity[[position[source, switch], position[leaving]]] -= units
        if source != target:
            capacity[position[source, target]] += units

    for source in sources:
        if any((source in cut) == (target in cut) != (switch in cut) for cut in tight_cuts):
            continue
        units = min(stock.capacity[source, switch], stock.capacity[leaving])
        split(source, units)
        if violated := sweep.short_cuts(capacity, supply, need):
            shortfall = need - violated[0].inflow
            split(source, -shortfall)
            units -= shortfall
            tight_cuts.append(set(violated[0].nodes.tolist()))
        for part, (first, second) in stock.draw([(source, switch), leaving], units):
            if source != target:
                stock.add(Stretch(part, _without_loops(first + second[1:])))
        if leaving not in stock.capacity:
            return
    raise AssertionError("a switch that is not overdrawn can always be split off")


def _without_loops(walk: Route) -> Route:
    path: list[int] = []
    for node in walk:
        if node in path:
            del path[path.index(node) :]
        path.append(node)
    return tuple(path)


def _graph_of(like: Graph, arcs: list[Arc]) -> Graph:
    tails, heads = zip(*arcs, strict=True)
    return Graph(like.size, indices(tails), indices(heads), like.terminals)
