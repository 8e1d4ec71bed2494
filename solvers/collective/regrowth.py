"""Moves parts of trees to cheaper links without letting any tree exceed a height.

Link e charges max(0, price[e] + stiffness * (load[e] - capacity[e])) for a further unit, so the
total is the augmented Lagrangian of the capacity constraints. A move takes away the route into a
terminal, or all the routes below it as well, attaches those terminals again along cheapest
chains of hops, and is undone if the total has risen.

Every attached terminal has a label, above its parent's and at most the height. A chain may run
through terminals whose labels are too high. It then becomes their way to the root, which lowers
their labels and so never harms what hangs below them.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tightcut.solvers.collective.hop_distance import FAR, Hops
from tightcut.solvers.kernel import Flags, Floats, Indices, helper, kernel, subroutine

Arcs = NDArray[np.int32]

_NONE = -1
_CARRIED = FAR + 1  # The label of what hangs below a terminal that is being moved.
_NOISE = 1 << 12
_MAX_STATES = 1 << 14
_FAN_OUT = 12  # How many of the terminals behind switches one hop goes on searching from.
_USUAL_REGROWTH = 24  # Larger subtrees are regrown the more seldom the larger they are.


class Network(NamedTuple):
    """The arcs into node v are arcs_in[first_in[v] : first_in[v + 1]].

    Where hops may join only peers, those lists leave out the arcs from terminals. The arcs that
    may start a hop to v are then peer_arcs[first_peer_arc[v] : first_peer_arc[v + 1]].
    """

    tail: Indices
    head: Indices
    first_in: Indices
    arcs_in: Indices
    terminals: Indices
    is_terminal: Flags
    first_peer_arc: Indices
    peer_arcs: Indices


class Charges(NamedTuple):
    load: Indices
    capacity: Indices
    price: Floats
    stiffness: float


class Trees(NamedTuple):
    """Tree t carries weight[t] from root[t], which is least_hops[row[t], v] hops from node v.

    routes[t, v] holds the number of arcs on the route into v, then those arcs from v backwards.
    """

    root: Indices
    weight: Indices
    row: Indices
    least_hops: Hops
    routes: Arcs


class Scratch(NamedTuple):
    """Working memory, by node unless said otherwise."""

    clock: Indices  # The random state, and the numbers of moves, searches and hops so far.
    noise: Floats
    label: Indices
    first_child: Indices
    next_sibling: Indices
    subtree: Indices
    below: Indices  # By position in `subtree`: how far below its top.
    touched: Indices  # How many nodes this move has changed, then those nodes.
    touched_in: Indices
    old_label: Indices
    old_routes: Arcs
    searched_in: Indices
    fewest_hops: Indices
    switch_seen_in: Indices
    switch_cost: Floats
    switch_routes: Arcs
    states: Indices  # By state of a search: its terminal, its hops, and the state before.
    state_routes: Arcs
    heap_keys: Floats  # Two heaps, for chains and within a hop. Item 0 of each is its size.
    heap_items: Indices


def scratch_for(size: int, arcs: int, route_width: int, seed: int) -> Scratch:
    states = _MAX_STATES + 16 * size
    heap = 2, max(states, arcs) + 2
    special: dict[str, Any] = {
        "clock": np.array([seed + 1, 0, 0, 0]),
        "noise": np.random.default_rng(seed).uniform(0.01, 0.03, _NOISE),
        "touched": np.zeros(size + 1, np.int64),
        "old_routes": np.zeros((size, route_width), np.int32),
        "switch_cost": np.zeros(size),
        "switch_routes": np.zeros((size, route_width), np.int32),
        "states": np.zeros((states, 3), np.int64),
        "state_routes": np.zeros((states, route_width), np.int32),
        "heap_keys": np.zeros(heap),
        "heap_items": np.zeros(heap, np.int64),
    }
    return Scratch._make(special.get(name, np.zeros(size, np.int64)) for name in Scratch._fields)


class _Tree(NamedTuple):
    root: int
    weight: int
    height: int
    least_hops: Hops
    routes: Arcs


@kernel
def regrow(
    network: Network,
    charges: Charges,
    trees: Trees,
    scratch: Scratch,
    chosen: Indices,
    height: int,
    is_lowering: bool,
) -> bool:
    """Try a move at each route of the chosen trees that uses an overloaded link.

    If `is_lowering`, instead attach anew all that is missing or too deep, and return whether that
    could be done.
    """
    for index in chosen:
        hops, routes = trees.least_hops[trees.row[index]], trees.routes[index]
        tree = _Tree(trees.root[index], trees.weight[index], height, hops, routes)
        if is_lowering:
            if not _lower(network, charges, tree, scratch):
                return False
            continue
        is_loaded, terminals = False, network.terminals
        start = int(_random(scratch) * len(terminals))
        for turn in range(start, start + len(terminals)):
            node = terminals[turn - len(terminals) if turn >= len(terminals) else turn]
            is_overloaded = False
            for step in range(1, routes[node, 0] + 1):
                arc = routes[node, step]
                is_overloaded |= charges.load[arc] > charges.capacity[arc]
            if is_overloaded:
                if not is_loaded:
                    _load(network, tree, scratch)
                    is_loaded = True
                _move(network, charges, tree, scratch, node)
    return True


@helper
def _random(scratch: Scratch) -> float:
    """Lehmer's generator, so that a search repeats exactly."""
    scratch.clock[0] = scratch.clock[0] * 48271 % 2147483647
    fraction: float = scratch.clock[0] / 2147483647
    return fraction


@helper
def _charge(charges: Charges, arc: int, weight: int) -> float:
    """The charge for each unit of `weight` more on an arc."""
    excess = charges.load[arc] + weight / 2 - charges.capacity[arc]
    charge: float = charges.price[arc] + charges.stiffness * excess
    return charge if charge > 0 else 0.0


@helper
def _shift_load(charges: Charges, route: Arcs, weight: int) -> float:
    """Put `weight` on a route, or take it off if negative. Return the change in the charges."""
    total = 0.0
    for step in range(1, route[0] + 1):
        total += _charge(charges, route[step], weight)
        charges.load[route[step]] += weight
    return total if weight > 0 else -total


@helper
def _copy_route(target: Arcs, route: Arcs) -> None:
    for step in range(route[0] + 1):
        target[step] = route[step]


@helper
def _parent(network: Network, route: Arcs) -> int:
    parent: int = network.tail[route[route[0]]]
    return parent


@helper
def _link(network: Network, scratch: Scratch, node: int, route: Arcs) -> None:
    if route[0]:
        scratch.next_sibling[node] = scratch.first_child[_parent(network, route)]
        scratch.first_child[_parent(network, route)] = node


@subroutine
def _load(network: Network, tree: _Tree, scratch: Scratch) -> None:
    """List each terminal's children, and label it with its depth."""
    for node in network.terminals:
        scratch.first_child[node], scratch.label[node] = _NONE, FAR
    for node in network.terminals:
        _link(network, scratch, node, tree.routes[node])
    for position in range(_list_subtree(scratch, tree.root)):
        scratch.label[scratch.subtree[position]] = scratch.below[position]


@subroutine
def _list_subtree(scratch: Scratch, top: int) -> int:
    """Fill `subtree` and `below` breadth first, and return their length."""
    scratch.subtree[0], scratch.below[0] = top, 0
    count, position = 1, 0
    while position < count:
        child = scratch.first_child[scratch.subtree[position]]
        while child != _NONE:
            scratch.subtree[count], scratch.below[count] = child, scratch.below[position] + 1
            child, count = scratch.next_sibling[child], count + 1
        position += 1
    return count


@subroutine
def _note_change(tree: _Tree, scratch: Scratch, node: int) -> None:
    if scratch.touched_in[node] != scratch.clock[1]:
        scratch.touched_in[node], scratch.old_label[node] = scratch.clock[1], scratch.label[node]
        _copy_route(scratch.old_routes[node], tree.routes[node])
        scratch.touched[0] += 1
        scratch.touched[scratch.touched[0]] = node


@subroutine
def _set_route(
    network: Network, charges: Charges, tree: _Tree, scratch: Scratch, node: int, route: Arcs
) -> float:
    """Replace the route into a node, and return the change in the charges."""
    _note_change(tree, scratch, node)
    if tree.routes[node, 0]:
        parent = _parent(network, tree.routes[node])
        sibling = scratch.first_child[parent]
        if sibling == node:
            scratch.first_child[parent] = scratch.next_sibling[node]
        else:
            while scratch.next_sibling[sibling] != node:
                sibling = scratch.next_sibling[sibling]
            scratch.next_sibling[sibling] = scratch.next_sibling[node]
    change = _shift_load(charges, tree.routes[node], -tree.weight)
    _copy_route(tree.routes[node], route)
    _link(network, scratch, node, route)
    return change + _shift_load(charges, route, tree.weight)


@helper
def _begin_move(scratch: Scratch) -> float:
    """Return what a hop costs in this move. It varies, so that some moves grow wide trees."""
    scratch.clock[1] += 1
    scratch.touched[0] = 0
    hop_cost: float = 0.003 * np.exp(7 * _random(scratch))
    return hop_cost


@subroutine
def _lower(network: Network, charges: Charges, tree: _Tree, scratch: Scratch) -> bool:
    _load(network, tree, scratch)
    hop_cost, count = _begin_move(scratch), 0
    for node in network.terminals:
        if scratch.label[node] > tree.height:
            scratch.subtree[count] = node
            count += 1
    change: float = _regrow_listed(network, charges, tree, scratch, count, hop_cost, np.inf)
    return change < np.inf


@subroutine
def _move(network: Network, charges: Charges, tree: _Tree, scratch: Scratch, node: int) -> None:
    hop_cost, parent = _begin_move(scratch), _parent(network, tree.routes[node])
    is_regrown = _random(scratch) < 0.5
    if is_regrown and parent != tree.root and _random(scratch) < 0.2:
        node = parent
    count = _list_subtree(scratch, node)
    if is_regrown and count * _random(scratch) < _USUAL_REGROWTH:
        change = _regrow_listed(network, charges, tree, scratch, count, hop_cost, 0.0)
    else:
        for position in range(count):
            _note_change(tree, scratch, scratch.subtree[position])
            scratch.label[scratch.subtree[position]] = _CARRIED
        change = _set_route(network, charges, tree, scratch, node, tree.routes[tree.root])
        deadline = tree.height - scratch.below[count - 1]
        change += _attach(network, charges, tree, scratch, node, deadline, hop_cost)
        for position in range(1, count):
            scratch.label[scratch.subtree[position]] = scratch.label[node] + scratch.below[position]
    if change > 1e-9:
        for position in range(1, scratch.touched[0] + 1):
            node = scratch.touched[position]
            _set_route(network, charges, tree, scratch, node, scratch.old_routes[node])
            scratch.label[node] = scratch.old_label[node]


@subroutine
def _regrow_listed(
    network: Network,
    charges: Charges,
    tree: _Tree,
    scratch: Scratch,
    count: int,
    hop_cost: float,
    worth: float,
) -> float:
    """Detach the first terminals of `subtree`, and attach them in a random order.

    Return the change in the charges, or infinity once that is well above what it is `worth`.
    """
    change, listed = 0.0, scratch.subtree
    for position in range(count):
        node, other = listed[position], int(_random(scratch) * (position + 1))
        change += _set_route(network, charges, tree, scratch, node, tree.routes[tree.root])
        scratch.label[node] = FAR
        listed[position] = listed[other]
        listed[other] = node
    for position in range(count):
        if scratch.label[listed[position]] == FAR:
            change += _attach(
                network, charges, tree, scratch, listed[position], tree.height, hop_cost
            )
            if change > worth + 1e-9:
                return np.inf
    return change


@subroutine
def _attach(
    network: Network,
    charges: Charges,
    tree: _Tree,
    scratch: Scratch,
    node: int,
    deadline: int,
    hop_cost: float,
) -> float:
    """Give a node a label within the deadline, by Dijkstra's search backwards over hops.

    State 0 holds the best end of a chain so far. Return the change in the charges.
    """
    scratch.clock[2] += 1
    states, keys, items = scratch.states, scratch.heap_keys[0], scratch.heap_items[0]
    states[1, 0], states[1, 1], items[0] = node, 0, 0
    _push(keys, items, 0.0, 1)
    best, count = np.inf, 2
    while items[0] and keys[1] + hop_cost < best:
        cost, state = _pop(keys, items)
        receiver, hops = states[state, 0], states[state, 1]
        if _is_dominated(scratch, receiver, hops):
            continue
        scratch.searched_in[receiver], scratch.fewest_hops[receiver] = scratch.clock[2], hops
        best, count = _scan_hop(
            network, charges, tree, scratch, state, cost + hop_cost, deadline, hop_cost, best, count
        )
    if best == np.inf:
        return np.inf
    change, state = 0.0, 0
    while state != 1:
        sender, receiver = states[state, 0], states[states[state, 2], 0]
        change += _set_route(network, charges, tree, scratch, receiver, scratch.state_routes[state])
        scratch.label[receiver] = scratch.label[sender] + 1
        state = states[state, 2]
    return change


@helper
def _is_dominated(scratch: Scratch, node: int, hops: int) -> bool:
    is_searched = scratch.searched_in[node] == scratch.clock[2]
    is_dominated: bool = is_searched and scratch.fewest_hops[node] <= hops
    return is_dominated


@subroutine
def _scan_hop(
    network: Network,
    charges: Charges,
    tree: _Tree,
    scratch: Scratch,
    state: int,
    so_far: float,
    deadline: int,
    hop_cost: float,
    best: float,
    count: int,
) -> tuple[float, int]:
    """Extend a state by each hop into its terminal. Return the best chain and the state count."""
    scratch.clock[3] += 1
    receiver, hops = scratch.states[state, 0], scratch.states[state, 1] + 1
    refund = -_shift_load(charges, tree.routes[receiver], -tree.weight)
    keys, items, routes = scratch.heap_keys[1], scratch.heap_items[1], scratch.switch_routes
    items[0], routes[receiver, 0], scratch.switch_cost[receiver] = 0, 0, 0.0
    _push(keys, items, 0.0, receiver)
    first_peer_arc, last_peer_arc = network.first_peer_arc[receiver : receiver + 2]
    fan_out, salt = 0, int(_random(scratch) * _NOISE)
    while items[0] and so_far + max(keys[1] - refund, 0.0) < best:
        behind, node = _pop(keys, items)
        if behind > scratch.switch_cost[node]:
            continue
        first, degree = network.first_in[node], network.first_in[node + 1] - network.first_in[node]
        offered = degree + last_peer_arc - first_peer_arc
        start = int(_random(scratch) * offered)
        for turn in range(start, start + offered):
            slot = turn - offered if turn >= offered else turn
            if slot < degree:
                arc = network.arcs_in[first + slot]
            else:
                arc = network.peer_arcs[first_peer_arc + slot - degree]
                if network.head[arc] != node:
                    continue
            sender = network.tail[arc]
            cost = behind + _charge(charges, arc, tree.weight)
            cost += scratch.noise[(arc + salt) % _NOISE]
            total = so_far + max(cost - refund, 0.0)
            if total >= best:
                continue
            if not network.is_terminal[sender]:
                is_new = scratch.switch_seen_in[sender] != scratch.clock[3]
                has_room = routes[node, 0] + 2 < routes.shape[1]
                if has_room and (is_new or cost < scratch.switch_cost[sender]):
                    scratch.switch_seen_in[sender] = scratch.clock[3]
                    scratch.switch_cost[sender] = cost
                    _extend_route(routes[sender], routes[node], arc)
                    _push(keys, items, cost, sender)
                continue
            label = scratch.label[sender]
            if label == _CARRIED or tree.least_hops[sender] + hops > deadline:
                continue
            if label + hops <= deadline:
                if total + hop_cost * label >= best:
                    continue
                best, slot = total + hop_cost * label, 0
            else:
                is_full = count == len(scratch.states) or (node != receiver and fan_out >= _FAN_OUT)
                if is_full or _is_dominated(scratch, sender, hops):
                    continue
                slot, count, fan_out = count, count + 1, fan_out + (node != receiver)
                _push(scratch.heap_keys[0], scratch.heap_items[0], total, slot)
            scratch.states[slot, 0], scratch.states[slot, 1] = sender, hops
            scratch.states[slot, 2] = state
            _extend_route(scratch.state_routes[slot], routes[node], arc)
    _shift_load(charges, tree.routes[receiver], tree.weight)
    return best, count


@helper
def _extend_route(target: Arcs, route: Arcs, arc: int) -> None:
    _copy_route(target, route)
    target[0] += 1
    target[target[0]] = arc


@subroutine
def _push(keys: Floats, items: Indices, key: float, item: int) -> None:
    items[0] += 1
    slot = items[0]
    while slot > 1 and keys[slot // 2] > key:
        keys[slot], items[slot] = keys[slot // 2], items[slot // 2]
        slot //= 2
    keys[slot], items[slot] = key, item


@subroutine
def _pop(keys: Floats, items: Indices) -> tuple[float, int]:
    least, last, slot = (keys[1], items[1]), items[0], 1
    while 2 * slot < last:
        child = 2 * slot
        child += child + 1 < last and keys[child + 1] < keys[child]
        if keys[child] >= keys[last]:
            break
        keys[slot], items[slot], slot = keys[child], items[child], child
    keys[slot], items[slot], items[0] = keys[last], items[last], last - 1
    return least
