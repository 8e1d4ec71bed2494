"""The paper's router: colour the conflict graph with the middles, then do the same inside each.

The paper names no colouring algorithm. This one is DSATUR, which is exact for two colours. It never
returns to an earlier choice, so its failure proves nothing.
"""

import heapq
import random
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from tightcut.formulations.wafer.plan import Word
from tightcut.instances.wafer.flows import Flow, Position
from tightcut.instances.wafer.switch import Path, Switch
from tightcut.solvers.wafer.tabu import complete

Graph = Mapping[int, set[int]]


def conflict_graph(flows: Sequence[Flow], members: Collection[int], level: int) -> Graph:
    """Flows are joined if they would need one link of a network at `level`."""
    graph: dict[int, set[int]] = {member: set() for member in members}
    users: dict[Position, list[int]] = defaultdict(list)
    for member in members:
        for position in flows[member].positions(level):
            for other in users[position]:
                graph[member].add(other)
                graph[other].add(member)
            users[position].append(member)
    return graph


def colour(
    switch: Switch,
    flows: Sequence[Flow],
    begun: Sequence[Word] | None = None,
    chance: random.Random | None = None,
) -> dict[int, Word]:
    """The round and the middles of each flow that it can route, continuing the words `begun`.

    With `chance`, flows are spread over the middles, which keeps the inner networks sparse, and
    tabu search completes each colouring that DSATUR leaves unfinished.

    Unless no flow has a way round the dead parts, at least one is routed. These two flows enter at
    one micro-switch, so they take different middles:

    >>> colour(Switch(ports=4, middles=2), [Flow((0,), (0,)), Flow((1,), (2,))])
    {1: (0, 1), 0: (0, 0)}
    """
    faults = _Faults(switch)
    networks: dict[Word, list[int]] = defaultdict(list)
    for number, word in enumerate([(0,)] * len(flows) if begun is None else begun):
        if faults.is_open(flows[number], word[1:]):
            networks[word].append(number)
    words: dict[int, Word] = {}
    while networks:
        word, members = networks.popitem()
        if len(word) > switch.depth:
            words |= dict.fromkeys(members, word)
            continue
        if len(members) == 1 and not switch.dead:  # As in most of the inner networks.
            words[members[0]] = word + (0,) * (switch.depth + 1 - len(word))
            continue
        barred = {member: faults.barred(flows[member], word[1:]) for member in members}
        graph = conflict_graph(flows, members, len(word))
        chosen: Mapping[int, int] = _dsatur(graph, switch.middles, barred, spreads=bool(chance))
        if chance and len(chosen) < len(members):
            barred = {member: faults.barred(flows[member], word[1:]) for member in members}
            chosen = complete(graph, switch.middles, barred, chosen, chance)
        for member, middle in chosen.items():
            networks[*word, middle].append(member)
    return words


def colour_all(
    switch: Switch,
    flows: Sequence[Flow],
    begun: Sequence[Word] | None = None,
    chance: random.Random | None = None,
) -> list[Word] | None:
    words = colour(switch, flows, begun, chance)
    return [words[number] for number in range(len(flows))] if len(words) == len(flows) else None


def _dsatur(
    graph: Graph, colours: int, barred: Mapping[int, set[int]], *, spreads: bool
) -> dict[int, int]:
    """The vertex with the fewest colours left takes the lowest; one with none is passed over.

    If it `spreads`, the colours are tried from the one after that which was given last.
    """
    queue = [(-len(barred[v]), -len(graph[v]), v) for v in graph]
    heapq.heapify(queue)
    chosen, done, order = {}, set(), list(range(colours))
    while queue:
        if (vertex := heapq.heappop(queue)[2]) in done:
            continue
        done.add(vertex)
        lowest = next((c for c in order if c not in barred[vertex]), None)
        if lowest is None:
            continue
        chosen[vertex] = lowest
        if spreads:
            order = [(lowest + 1 + step) % colours for step in range(colours)]
        for other in graph[vertex] - done:
            if lowest not in barred[other]:
                barred[other].add(lowest)
                heapq.heappush(queue, (-len(barred[other]), -len(graph[other]), other))
    return chosen


class _Faults:
    """Looks ahead, so that no flow is sent into a middle that it cannot get through."""

    def __init__(self, switch: Switch) -> None:
        self._middles = switch.middles
        self._dead: dict[Path, set[Position]] = defaultdict(set)
        self._damaged_middles: dict[Path, set[int]] = defaultdict(set)
        for within, side, port in switch.dead_links:
            self._dead[within].add((len(within), side, port))
            for level, middle in enumerate(within):
                self._damaged_middles[within[:level]].add(middle)

    def is_open(self, flow: Flow, within: Path) -> bool:
        if within in self._dead and not self._dead[within].isdisjoint(flow.positions(len(within))):
            return False
        return len(self.barred(flow, within)) < self._middles

    def barred(self, flow: Flow, within: Path) -> set[int]:
        damaged = self._damaged_middles.get(within, ())
        return {middle for middle in damaged if not self.is_open(flow, (*within, middle))}
