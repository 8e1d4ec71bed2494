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
_DEAD_END = 1 << 62


class GrownTree(NamedTuple):
    """Route i runs over arcs[ends[i - 1] : ends[i]]. With 0 `copies` the tree got stuck."""

    root: int
    copies: int
    arcs: Indices
    ends: Indices


class Grower:
    def __init__(self, graph: Graph, full_capacity: Amounts) -> None:
        self._graph = graph
        self._first_out, self._arcs_out = grouped(graph.tail, graph.size)
        self._full = np.maximum(full_capacity, 1)

    def grow(
        self,
        root: int,
        copies: int,
        capacity: Amounts,
        cuts: KnownCuts,
        noise: Floats | None = None,
    ) -> GrownTree:
        """A tree that can be taken `copies` times, or else as often as halving that allows."""
        graph = self._graph
        share_left = (capacity / self._full).astype(np.float64, copy=False)
        if noise is not None:
            share_left *= noise
        budget = capacity, cuts.slack, cuts.members, cuts.entered_by, cuts.entered_count
        network = graph.tail, graph.head, self._first_out, self._arcs_out, graph.is_terminal
        # The order only breaks ties, so 16 bits will do, and those sort in linear time.
        by_share = np.argsort((share_left * 65535).astype(np.uint16), kind="stable")
        room = 8 * len(graph.terminals) + graph.size
        while True:
            arcs, ends = np.empty(room, np.int64), np.empty(len(graph.terminals), np.int64)
            taken, routes = _grow(*network, *budget, share_left, by_share, root, copies, arcs, ends)
            if taken >= 0:
                used = ends[routes - 1] if routes else 0
                return GrownTree(root, int(taken), arcs[:used].copy(), ends[:routes])
            room *= 4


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


class _Search(NamedTuple):
    """A turn's labels, each switch's list of usable arcs in, and the route being traced."""

    tail: Indices
    share_left: Floats
    distance: Indices
    first_in: Indices
    next_in: Indices
    tried_in: Indices  # For each switch, the last attempt that went through it.
    weighed_in: Indices  # For each arc, the last attempt that tried it.
    path: Indices


@kernel(compile_seconds=0, steps=lambda: 1)
def _grow(
    tail: Indices,
    head: Indices,
    first_out: Indices,
    arcs_out: Indices,
    is_terminal: Flags,
    capacity: Amounts,
    slack: Amounts,
    members: Flags,
    entered_by: Indices,
    entered_count: Indices,
    share_left: Floats,
    by_share: Indices,
    root: int,
    copies: int,
    arcs: Indices,
    ends: Indices,
) -> tuple[int, int]:
    """Fill `arcs` and `ends`. Return the copies (-1 if `arcs` is too short) and the routes."""
    size, arc_count = len(is_terminal), len(tail)
    free_entry = np.zeros(len(slack), np.int64)
    for cut in range(len(slack)):
        free_entry[cut] = 0 if members[cut, root] else _NONE
    uses, paid = np.zeros(arc_count, capacity.dtype), np.zeros(len(slack), capacity.dtype)
    budget = _Budget(capacity, slack, members, entered_by, entered_count, uses, paid, free_entry)
    distance, first_in = np.zeros(size, np.int64), np.zeros(size, np.int64)
    next_in, tried_in = np.zeros(arc_count, np.int64), np.zeros(size, np.int64)
    path, queue = np.zeros(size, np.int64), np.zeros(size, np.int64)
    weighed_in = np.zeros(arc_count, np.int64)
    search = _Search(tail, share_left, distance, first_in, next_in, tried_in, weighed_in, path)
    last_arc_of, next_last = np.zeros(size, np.int64), np.zeros(arc_count, np.int64)
    offered_in, depth = np.zeros(arc_count, np.int64), np.zeros(size, np.int64)
    for node in range(size):
        depth[node] = _NONE
    depth[root] = 0

    routes, used, level, height, turn, attempt = 0, 0, 0, 0, 0, 0
    detours, grew = False, False
    while routes < len(ends) - 1:
        # Label the switches that this level's senders reach, and mark the arcs to new terminals.
        turn += 1
        reached, scanned, offers = 0, 0, 0
        for node in range(size):
            distance[node] = first_in[node] = last_arc_of[node] = tried_in[node] = _NONE
            if depth[node] == level:
                distance[node], queue[reached] = 0, node
                reached += 1
        while scanned < reached:
            node = queue[scanned]
            scanned += 1
            for slot in range(first_out[node], first_out[node + 1]):
                arc = arcs_out[slot]
                target = head[arc]
                if depth[target] != _NONE or not _is_open(budget, arc, copies):
                    continue
                if is_terminal[target]:
                    offered_in[arc] = turn
                    offers += 1
                    continue
                if distance[target] == _NONE:
                    distance[target], queue[reached] = distance[node] + 1, target
                    reached += 1
                if detours or distance[target] == distance[node] + 1:
                    next_in[arc], first_in[target] = first_in[target], arc

        routes_before, longest = routes, 0
        for position in range(arc_count if offers else 0):
            arc = by_share[position]
            if offered_in[arc] == turn:
                length = distance[tail[arc]]
                next_last[arc], last_arc_of[length] = last_arc_of[length], arc
                longest = max(longest, length)
        for length in range(longest + 1):
            arc = last_arc_of[length]
            while arc != _NONE:
                if depth[head[arc]] == _NONE:
                    attempt += 1
                    steps = _trace(budget, search, arc, head[arc], copies, attempt, detours)
                    if used + steps > len(arcs):
                        return -1, 0
                    if steps:
                        for step in range(steps):
                            arcs[used + step] = path[steps - 1 - step]
                        used += steps
                        ends[routes] = used
                        routes += 1
                        depth[head[arc]] = level + 1
                        height = max(height, level + 1)
                arc = next_last[arc]

        # A level is done when a turn adds nothing, or had no switch whose label could go stale.
        grew = grew or routes > routes_before
        if routes == routes_before or longest == 0:
            level += 1
        if level > height:
            level = 0
            if not detours or grew:
                detours, grew = True, False
            elif copies > 1:
                detours, copies = False, copies // 2
            else:
                return 0, routes
    return copies, routes


@helper
def _is_open(budget: _Budget, arc: int, copies: int) -> bool:
    """Whether some route might still use this arc."""
    if (budget.arc_uses[arc] + 1) * copies > budget.capacity[arc]:
        return False
    for position in range(budget.entered_count[arc]):
        cut = budget.entered_by[arc, position]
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
        cut = budget.entered_by[arc, position]
        if budget.free_entry[cut] == _NONE and budget.members[cut, receiver]:
            budget.free_entry[cut] = attempt * len(budget.capacity) + arc
        else:
            budget.paid_entries[cut] += 1
            affordable &= budget.paid_entries[cut] * copies <= budget.slack[cut]
    return affordable


@helper
def _refund(budget: _Budget, arc: int, attempt: int) -> None:
    budget.arc_uses[arc] -= 1
    for position in range(budget.entered_count[arc]):
        cut = budget.entered_by[arc, position]
        if budget.free_entry[cut] == attempt * len(budget.capacity) + arc:
            budget.free_entry[cut] = _NONE
        else:
            budget.paid_entries[cut] -= 1


@helper
def _trace(
    budget: _Budget,
    search: _Search,
    last_arc: int,
    receiver: int,
    copies: int,
    attempt: int,
    detours: bool,
) -> int:
    """Search depth first from `last_arc` back to a sender. Return the route's length, or 0.

    On shortest routes a switch that leads nowhere is dropped for the rest of the turn, as in
    Dinic's algorithm. With detours it is tried afresh for each receiver.
    """
    steps, arc = 0, last_arc
    while True:
        if arc == _NONE:  # The switch at the front of the route leads nowhere: step back.
            steps -= 1
            _refund(budget, search.path[steps], attempt)
            if not detours:
                search.tried_in[search.tail[search.path[steps]]] = _DEAD_END
        elif search.tried_in[search.tail[arc]] < attempt:
            search.weighed_in[arc] = attempt
            if _spend(budget, arc, receiver, copies, attempt):
                search.path[steps] = arc
                steps += 1
                if search.distance[search.tail[arc]] == 0:
                    return steps
                search.tried_in[search.tail[arc]] = attempt
            else:
                _refund(budget, arc, attempt)
        if steps == 0:
            return 0
        arc = _best_arc_in(budget, search, search.tail[search.path[steps - 1]], copies, attempt)


@helper
def _best_arc_in(budget: _Budget, search: _Search, switch: int, copies: int, attempt: int) -> int:
    best, best_score = _NONE, -np.inf
    arc: int = search.first_in[switch]
    while arc != _NONE:
        source = search.tail[arc]
        if search.weighed_in[arc] != attempt and search.tried_in[source] < attempt:
            kept = 1 - budget.arc_uses[arc] * copies / budget.capacity[arc]
            score = search.share_left[arc] * kept - 2 * search.distance[source]
            if kept > 0 and score > best_score:
                best, best_score = arc, score
        arc = search.next_in[arc]
    return best
