"""Grows one tree breadth first, within the capacities and the slack of the cuts known so far.

Switches stay in the graph: a route is a path through them. Senders take turns by depth. Each
turn labels the switches with their distance from the senders, then traces a route back from each
terminal in reach: short routes first, then links with the greatest share of their capacity left.

A tree has to enter a known cut once if its root is outside, and that entry is free on a route
that ends inside. Every other entry is paid for from the cut's slack.
"""

from typing import NamedTuple

import numpy as np

from tightcut.solvers.collective.graphs.graph import Graph, grouped
from tightcut.solvers.collective.packing.known_cuts import KnownCuts
from tightcut.solvers.kernel import Amounts, Flags, Floats, Indices, helper, kernel

_NONE = -1
_DEAD_END = 1 << 62  # Later than any attempt.
_EXACT_IN_FLOATS = 1 << 53
# Amounts beyond 64 bits are counted in units that leave the copies so many bits. No tree uses an
# arc often enough to tell an amount of _PLENTY units from a greater one.
_COPY_BITS, _PLENTY = 24, 1 << 52


class GrownTree(NamedTuple):
    """Route i runs over arcs[ends[i - 1] : ends[i]]. With 0 `copies` the tree got stuck."""

    root: int
    copies: int
    arcs: Indices
    ends: Indices


class _Network(NamedTuple):
    """The arcs out of node v are arcs_out[first_out[v] : first_out[v + 1]]."""

    tail: Indices
    head: Indices
    first_out: Indices
    arcs_out: Indices
    is_terminal: Flags


class _Budget(NamedTuple):
    """What there is to spend, and what one copy of the tree has spent so far."""

    capacity: Amounts
    slack: Amounts
    members: Flags
    entered_by: Indices
    entered_count: Indices
    arc_uses: Amounts
    paid_entries: Amounts
    free_entry: Indices  # The attempt and arc that made it; _NONE while it is still to be had.


class _Turn(NamedTuple):
    """The labels of one turn, and the route being traced. `first_` and `next_` link lists."""

    share_left: Floats
    by_share: Indices  # The arcs, by rising share.
    depth: Indices  # Of the terminals in the tree.
    distance: Indices  # Of a switch from the senders.
    first_in: Indices  # The usable arcs into a switch.
    first_offer: Indices  # The arcs to new terminals, by the distance of their tails.
    tried_in: Indices  # For each switch, the last attempt that went through it.
    path: Indices
    queue: Indices
    next_in: Indices
    next_offer: Indices
    offered_in: Indices  # For each arc to a new terminal, the last turn that could use it.
    weighed_in: Indices  # For each arc, the last attempt that tried it.


class Grower:
    def __init__(self, graph: Graph, full_capacity: Amounts) -> None:
        self._graph, self._full = graph, np.maximum(full_capacity, 1)
        leaving = grouped(graph.tail, graph.size)
        self._network = _Network(graph.tail, graph.head, *leaving, graph.is_terminal)

    def grow(
        self,
        root: int,
        copies: int,
        capacity: Amounts,
        cuts: KnownCuts,
        noise: Floats | None = None,
    ) -> GrownTree:
        """A tree that can be taken `copies` times, or else as often as halving that allows."""
        share_left = (capacity / self._full).astype(np.float64, copy=False)
        if noise is not None:
            share_left *= noise
        # The order only breaks ties, so 16 bits will do, and those sort in linear time.
        by_share = np.argsort((share_left * 65535).astype(np.uint16), kind="stable")
        if capacity.dtype != object:
            return self._grown(root, copies, capacity, cuts.slack, cuts, share_left, by_share)
        while True:  # Rounding down is exact here: n units fit in x if and only if n <= x // unit.
            unit = max(1, copies >> _COPY_BITS)
            left, slack = (
                np.minimum(own // unit, _PLENTY).astype(np.int64) for own in (capacity, cuts.slack)
            )
            tree = self._grown(root, copies // unit, left, slack, cuts, share_left, by_share)
            if tree.copies or unit == 1:
                return tree._replace(copies=tree.copies * unit)
            copies = unit // 2

    def _grown(
        self,
        root: int,
        copies: int,
        capacity: Amounts,
        slack: Amounts,
        cuts: KnownCuts,
        share_left: Floats,
        by_share: Indices,
    ) -> GrownTree:
        graph, known = self._graph, (slack, cuts.members, cuts.entered_by, cuts.entered_count)
        room = 8 * len(graph.terminals) + graph.size
        while True:
            free_entry = np.where(cuts.members[: len(cuts.slack), root], 0, _NONE)
            spent = np.zeros_like(capacity), np.zeros_like(slack)
            budget = _Budget(capacity, *known, *spent, free_entry)
            by_node, by_arc = np.full((7, graph.size), _NONE), np.zeros((4, len(capacity)), int)
            turn = _Turn(share_left, by_share, *by_node, *by_arc)
            arcs, ends = np.empty(room, np.int64), np.zeros(len(graph.terminals), np.int64)
            taken, routes = _grow(self._network, budget, turn, root, copies, arcs, ends)
            if taken >= 0:
                return GrownTree(
                    root, int(taken), arcs[: ends[routes]].copy(), ends[1 : routes + 1]
                )
            room *= 4


@kernel(
    compile_seconds=2.5,
    steps=lambda network, ends: 15 * len(network.tail) * len(ends),  # About a tree for each root.
    indexes_only=True,
)
def _grow(
    network: _Network,
    budget: _Budget,
    turn: _Turn,
    root: int,
    copies: int,
    arcs: Indices,
    ends: Indices,
) -> tuple[int, int]:
    """Put route i in arcs[ends[i] : ends[i + 1]]. Return the copies, and the number of routes.

    The copies are 0 if the tree is stuck, and -1 if `arcs` is too short.
    """
    turn.depth[root] = 0
    routes, level, height, turns, attempt = 0, 0, 0, 0, 0
    detours, grew = False, False
    while routes < len(ends) - 1:
        turns += 1
        has_offers = _label_switches(network, budget, turn, level, copies, detours, turns)
        longest, routes_before = _list_offers(network, turn, turns) if has_offers else 0, routes
        for length in range(longest + 1):
            arc = turn.first_offer[length]
            while arc != _NONE:
                if turn.depth[network.head[arc]] == _NONE:
                    attempt += 1
                    steps = _trace(network, budget, turn, arc, copies, attempt, detours)
                    if ends[routes] + steps > len(arcs):
                        return -1, 0
                    if steps:
                        _record_route(turn.path, steps, arcs, ends, routes)
                        routes, height = routes + 1, max(height, level + 1)
                        turn.depth[network.head[arc]] = level + 1
                arc = turn.next_offer[arc]

        # A level is done when a turn adds nothing, or had no switch whose label could go stale.
        grew = grew or routes > routes_before
        if routes == routes_before or longest == 0:
            level += 1
        if level > height:  # Go round again: with detours while they help, then with fewer copies.
            level = 0
            if not detours or grew:
                detours, grew = True, False
            elif copies > 1:
                detours, copies = False, copies // 2
            else:
                return 0, routes
    return copies, routes


@helper
def _label_switches(
    network: _Network,
    budget: _Budget,
    turn: _Turn,
    level: int,
    copies: int,
    detours: bool,
    stamp: int,
) -> bool:
    """Search breadth first from the senders at this depth. Say if a new terminal is in reach."""
    depth, distance, first_in, queue = turn.depth, turn.distance, turn.first_in, turn.queue
    reached, scanned, has_offers = 0, 0, False
    for node in range(len(depth)):
        distance[node] = first_in[node] = turn.first_offer[node] = turn.tried_in[node] = _NONE
        if depth[node] == level:
            distance[node], queue[reached] = 0, node
            reached += 1
    while scanned < reached:
        node = queue[scanned]
        scanned += 1
        for slot in range(network.first_out[node], network.first_out[node + 1]):
            arc = network.arcs_out[slot]
            target = network.head[arc]
            if depth[target] != _NONE or not _is_open(budget, arc, copies):
                continue
            if network.is_terminal[target]:
                turn.offered_in[arc], has_offers = stamp, True
                continue
            if distance[target] == _NONE:
                distance[target], queue[reached] = distance[node] + 1, target
                reached += 1
            if detours or distance[target] == distance[node] + 1:
                turn.next_in[arc], first_in[target] = first_in[target], arc
    return has_offers


@helper
def _list_offers(network: _Network, turn: _Turn, stamp: int) -> int:
    """List the arcs to new terminals by distance, the fullest last. Return the longest."""
    longest, offered_in = 0, turn.offered_in
    for arc in turn.by_share:
        if offered_in[arc] == stamp:
            length = turn.distance[network.tail[arc]]
            turn.next_offer[arc], turn.first_offer[length] = turn.first_offer[length], arc
            longest = max(longest, length)
    return longest


@helper
def _record_route(path: Indices, steps: int, arcs: Indices, ends: Indices, route: int) -> None:
    for step in range(steps):
        arcs[ends[route] + step] = path[steps - 1 - step]
    ends[route + 1] = ends[route] + steps


@helper
def _is_open(budget: _Budget, arc: int, copies: int) -> bool:
    """Whether some route might still use this arc."""
    if (budget.arc_uses[arc] + 1) * copies > budget.capacity[arc]:
        return False
    for position in range(budget.entered_count[arc]):
        cut = budget.entered_by[arc][position]
        spent = (budget.paid_entries[cut] + 1) * copies
        if spent > budget.slack[cut] and budget.free_entry[cut] != _NONE:
            return False
    return True


@helper
def _spend(budget: _Budget, arc: int, receiver: int, copies: int, attempt: int) -> bool:
    """Put the arc on a route to `receiver`, and say whether that stays within the budget."""
    budget.arc_uses[arc] += 1
    affordable: bool = budget.arc_uses[arc] * copies <= budget.capacity[arc]
    for position in range(budget.entered_count[arc]):
        cut = budget.entered_by[arc][position]
        if budget.free_entry[cut] == _NONE and budget.members[cut][receiver]:
            budget.free_entry[cut] = attempt * len(budget.capacity) + arc
        else:
            budget.paid_entries[cut] += 1
            affordable &= budget.paid_entries[cut] * copies <= budget.slack[cut]
    return affordable


@helper
def _refund(budget: _Budget, arc: int, attempt: int) -> None:
    budget.arc_uses[arc] -= 1
    for position in range(budget.entered_count[arc]):
        cut = budget.entered_by[arc][position]
        if budget.free_entry[cut] == attempt * len(budget.capacity) + arc:
            budget.free_entry[cut] = _NONE
        else:
            budget.paid_entries[cut] -= 1


@helper
def _trace(
    network: _Network,
    budget: _Budget,
    turn: _Turn,
    last_arc: int,
    copies: int,
    attempt: int,
    detours: bool,
) -> int:
    """Search depth first from `last_arc` back to a sender. Return the route's length, or 0.

    On shortest routes a switch that leads nowhere is dropped for the rest of the turn, as in
    Dinic's algorithm. With detours it is tried afresh for each receiver.
    """
    steps, arc, receiver = 0, last_arc, network.head[last_arc]
    while True:
        if arc == _NONE:  # The switch at the front of the route leads nowhere: step back.
            steps -= 1
            _refund(budget, turn.path[steps], attempt)
            if not detours:
                turn.tried_in[network.tail[turn.path[steps]]] = _DEAD_END
        elif turn.tried_in[network.tail[arc]] < attempt:
            turn.weighed_in[arc] = attempt
            if _spend(budget, arc, receiver, copies, attempt):
                turn.path[steps] = arc
                steps += 1
                if turn.distance[network.tail[arc]] == 0:
                    return steps
                turn.tried_in[network.tail[arc]] = attempt
            else:
                _refund(budget, arc, attempt)
        if steps == 0:
            return 0
        arc = _best_arc_in(
            network, budget, turn, network.tail[turn.path[steps - 1]], copies, attempt
        )


@helper
def _best_arc_in(
    network: _Network, budget: _Budget, turn: _Turn, switch: int, copies: int, attempt: int
) -> int:
    """The untried arc from the nearest switch, and among those the one with most left."""
    best, best_score = _NONE, -np.inf
    arc: int = turn.first_in[switch]
    while arc != _NONE:
        source = network.tail[arc]
        if turn.weighed_in[arc] != attempt and turn.tried_in[source] < attempt:
            kept = 1 - _ratio(budget.arc_uses[arc] * copies, budget.capacity[arc])
            score = turn.share_left[arc] * kept - 2 * turn.distance[source]
            if kept > 0 and score > best_score:
                best, best_score = arc, score
        arc = turn.next_in[arc]
    return best


@helper
def _ratio(part: int, whole: int) -> float:
    """Python and Numba round the quotient of longer integers differently, so they are cut."""
    while whole >= _EXACT_IN_FLOATS:
        part, whole = part >> 16, whole >> 16
    return part / whole
