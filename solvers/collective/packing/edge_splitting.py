"""Switch removal by edge splitting, the second stage of ForestColl.

Splitting the arcs (u, w) and (w, t) by an amount moves that much capacity from both to a direct
arc (u, t). If the switch w can receive as much as it can send, all its outgoing capacity can be
split off without violating a cut.

A split lowers each cut by either its whole amount or nothing. So the most that can be split is
the amount tried less the greatest shortfall that it causes, which a minimum cut measures.
"""

from collections import defaultdict
from typing import NamedTuple

from tightcut.schedules.collective.schedule import Route
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.graphs.graph import Graph, Packing, indices
from tightcut.solvers.collective.graphs.min_cut import MinCuts
from tightcut.solvers.kernel import amounts

Arc = tuple[int, int]


class RoutedUnits(NamedTuple):
    """A part of an arc's capacity, and the physical route that it stands for."""

    units: int
    route: Route


class RoutedArcs:
    """The physical routes that make up the capacity of each arc."""

    def __init__(self) -> None:
        self.capacity: dict[Arc, int] = {}
        self._parts: dict[Arc, list[RoutedUnits]] = defaultdict(list)

    def add(self, part: RoutedUnits) -> None:
        arc = part.route[0], part.route[-1]
        self.capacity[arc] = self.capacity.get(arc, 0) + part.units
        self._parts[arc].append(part)

    def draw(self, arcs: list[Arc], units: int) -> list[tuple[int, list[Route]]]:
        """Take `units` from each of the arcs, in parts within which every arc keeps one route."""
        parts = []
        while units:
            tops = [self._parts[arc].pop() for arc in arcs]
            part = min(units, *(top.units for top in tops))
            for arc, top in zip(arcs, tops, strict=True):
                if top.units > part:
                    self._parts[arc].append(RoutedUnits(top.units - part, top.route))
                self.capacity[arc] -= part
                if not self.capacity[arc]:
                    del self.capacity[arc]
            parts.append((part, [top.route for top in tops]))
            units -= part
        return parts


def remove_switches(packing: Packing, clock: Clock) -> tuple[Packing, RoutedArcs]:
    """An instance with arcs between terminals only, and the routes that those arcs stand for."""
    graph, routed = packing.graph, RoutedArcs()
    for tail, head, units in zip(graph.tail, graph.head, packing.capacity, strict=True):
        if units:
            routed.add(RoutedUnits(units, (int(tail), int(head))))
    switches = [node for node in range(graph.size) if not graph.is_terminal[node]]
    for done, switch in enumerate(switches):
        tight_cuts: list[set[int]] = []
        targets = [head for tail, head in routed.capacity if tail == switch]
        for served, target in enumerate(targets):
            clock.step("removing switches", (done + served / len(targets)) / len(switches))
            _split_off(packing, routed, switch, target, tight_cuts)
        for arc in [arc for arc in routed.capacity if arc[1] == switch]:
            del routed.capacity[arc]  # Spare capacity into a switch with no way out.
    direct = Packing(
        _graph_of(graph, list(routed.capacity)), [*routed.capacity.values()], packing.supply
    )
    return direct, routed


def _split_off(
    packing: Packing, routed: RoutedArcs, switch: int, target: int, tight_cuts: list[set[int]]
) -> None:
    """Pair the whole arc from `switch` to `target` with arcs into the switch."""
    leaving = switch, target
    # Pairing an arc with its own opposite throws capacity away, so that comes last.
    sources = [tail for tail, head in routed.capacity if head == switch]
    sources.sort(key=lambda source: (source <= target, source))
    arcs = list(dict.fromkeys([*routed.capacity, *((s, target) for s in sources if s != target)]))
    position = {arc: index for index, arc in enumerate(arcs)}
    min_cuts = MinCuts(_graph_of(packing.graph, arcs))
    need = sum(packing.supply)
    largest = sum(packing.capacity) + need
    capacity = amounts([routed.capacity.get(arc, 0) for arc in arcs], largest)
    supply = amounts(packing.supply, largest)

    def split(source: int, units: int) -> None:
        capacity[[position[source, switch], position[leaving]]] -= units
        if source != target:
            capacity[position[source, target]] += units

    for source in sources:
        if any((source in cut) == (target in cut) != (switch in cut) for cut in tight_cuts):
            continue
        units = min(routed.capacity[source, switch], routed.capacity[leaving])
        split(source, units)
        if violated := min_cuts.cuts_below(capacity, supply, need):
            shortfall = need - violated[0].inflow
            split(source, -shortfall)
            units -= shortfall
            tight_cuts.append(set(violated[0].nodes.tolist()))
        for part, (first, second) in routed.draw([(source, switch), leaving], units):
            if source != target:
                routed.add(RoutedUnits(part, _without_loops(first + second[1:])))
        if leaving not in routed.capacity:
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
