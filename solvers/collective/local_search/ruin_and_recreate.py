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

from tightcut.solvers.collective.graphs.hop_distance import FAR, Hops
from tightcut.solvers.kernel import Flags, Floats, Indices, helper, kernel, subroutine

Arcs = NDArray[np.int32]
Records = NDArray[Any]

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


# Working memory is kept in few arrays, since each one slows down the compiling of every call.
_NODE = np.dtype(
    [
        ("label", np.int64),
        ("first_child", np.int64),
        ("next_sibling", np.int64),
        ("touched_in", np.int64),  # The last move that changed it, and its label before that.
        ("old_label", np.int64),
        ("searched_in", np.int64),  # The last search that reached it, and in how few hops.
        ("fewest_hops", np.int64),
        ("seen_in", np.int64),  # For a switch: the last hop that reached it, and how cheaply.
        ("cost", np.float64),
    ]
)
# Two lists of nodes: a subtree, with how far each is below its top, and what a move has changed.
_LISTED = np.dtype([("node", np.int64), ("below", np.int64), ("touched", np.int64)])
# A search has come to `terminal`, `hops` from where it began, by way of the state `before`.
_STATE = np.dtype([("terminal", np.int64), ("hops", np.int64), ("before", np.int64)])
_HEAP_ENTRY = np.dtype([("key", np.float64), ("value", np.int64)])

# The places in `Scratch.counters`.
_RANDOM, _MOVES, _SEARCHES, _HOPS, _TOUCHED = range(5)


class Scratch(NamedTuple):
    """`heaps` are one for chains and one within a hop. The value of entry 0 is a heap's size."""

    counters: Indices
    noise: Floats
    nodes: Records
    listed: Records
    states: Records
    heaps: Records
    old_routes: Arcs
    switch_routes: Arcs
    state_routes: Arcs

    @property
    def hops_searched(self) -> int:
        return int(self.counters[_HOPS])


def scratch_for(size: int, arcs: int, route_width: int, seed: int) -> Scratch:
    states = _MAX_STATES + 16 * size
    return Scratch(
        counters=np.array([seed + 1, 0, 0, 0, 0]),
        noise=np.random.default_rng(seed).uniform(0.01, 0.03, _NOISE),
        nodes=np.zeros(size, _NODE),
        listed=np.zeros(size, _LISTED),
        states=np.zeros(states, _STATE),
        heaps=np.zeros((2, max(states, arcs) + 2), _HEAP_ENTRY),
        old_routes=np.zeros((size, route_width), np.int32),
        switch_routes=np.zeros((size, route_width), np.int32),
        state_routes=np.zeros((states, route_width), np.int32),
    )


class _Tree(NamedTuple):
    root: int
    weight: int
    height: int
    least_hops: Hops
    routes: Arcs


@kernel(compile_seconds=0, steps=lambda: 1)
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
            _load(network, tree, scratch)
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
    scratch.counters[_RANDOM] = scratch.counters[_RANDOM] * 48271 % 2147483647
    fraction: float = scratch.counters[_RANDOM] / 2147483647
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
        scratch.nodes[node].next_sibling = scratch.nodes[_parent(network, route)].first_child
        scratch.nodes[_parent(network, route)].first_child = node


@subroutine
def _load(network: Network, tree: _Tree, scratch: Scratch) -> None:
    """List each terminal's children, and label it with its depth."""
    for node in network.terminals:
        scratch.nodes[node].first_child, scratch.nodes[node].label = _NONE, FAR
    for node in network.terminals:
        _link(network, scratch, node, tree.routes[node])
    for position in range(_list_subtree(scratch, tree.root)):
        scratch.nodes[scratch.listed[position].node].label = scratch.listed[position].below


@subroutine
def _list_subtree(scratch: Scratch, top: int) -> int:
    """List a subtree breadth first, and return its size."""
    scratch.listed[0].node, scratch.listed[0].below = top, 0
    count, position = 1, 0
    while position < count:
        child = scratch.nodes[scratch.listed[position].node].first_child
        while child != _NONE:
            scratch.listed[count].node, scratch.listed[count].below = (
                child,
                scratch.listed[position].below + 1,
            )
            child, count = scratch.nodes[child].next_sibling, count + 1
        position += 1
    return count


@subroutine
def _note_change(tree: _Tree, scratch: Scratch, node: int) -> None:
    if scratch.nodes[node].touched_in != scratch.counters[_MOVES]:
        scratch.nodes[node].touched_in, scratch.nodes[node].old_label = (
            scratch.counters[_MOVES],
            scratch.nodes[node].label,
        )
        _copy_route(scratch.old_routes[node], tree.routes[node])
        scratch.listed[scratch.counters[_TOUCHED]].touched = node
        scratch.counters[_TOUCHED] += 1


@subroutine
def _set_route(
    network: Network, charges: Charges, tree: _Tree, scratch: Scratch, node: int, route: Arcs
) -> float:
    """Replace the route into a node, and return the change in the charges."""
    _note_change(tree, scratch, node)
    if tree.routes[node, 0]:
        parent = _parent(network, tree.routes[node])
        sibling = scratch.nodes[parent].first_child
        if sibling == node:
            scratch.nodes[parent].first_child = scratch.nodes[node].next_sibling
        else:
            while scratch.nodes[sibling].next_sibling != node:
                sibling = scratch.nodes[sibling].next_sibling
            scratch.nodes[sibling].next_sibling = scratch.nodes[node].next_sibling
    change = _shift_load(charges, tree.routes[node], -tree.weight)
    _copy_route(tree.routes[node], route)
    _link(network, scratch, node, route)
    return change + _shift_load(charges, route, tree.weight)


@helper
def _begin_move(scratch: Scratch) -> float:
    """Return what a hop costs in this move. It varies, so that some moves grow wide trees."""
    scratch.counters[_MOVES] += 1
    scratch.counters[_TOUCHED] = 0
    hop_cost: float = 0.003 * np.exp(7 * _random(scratch))
    return hop_cost


@subroutine
def _lower(network: Network, charges: Charges, tree: _Tree, scratch: Scratch) -> bool:
    hop_cost, count = _begin_move(scratch), 0
    for node in network.terminals:
        if scratch.nodes[node].label > tree.height:
            scratch.listed[count].node = node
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
            _note_change(tree, scratch, scratch.listed[position].node)
            scratch.nodes[scratch.listed[position].node].label = _CARRIED
        change = _set_route(network, charges, tree, scratch, node, tree.routes[tree.root])
        deadline = tree.height - scratch.listed[count - 1].below
        change += _attach(network, charges, tree, scratch, node, deadline, hop_cost)
        for position in range(1, count):
            entry = scratch.listed[position]
            scratch.nodes[entry.node].label = scratch.nodes[node].label + entry.below
    if change > 1e-9:
        for position in range(scratch.counters[_TOUCHED]):
            node = scratch.listed[position].touched
            _set_route(network, charges, tree, scratch, node, scratch.old_routes[node])
            scratch.nodes[node].label = scratch.nodes[node].old_label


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
    """Detach the first `count` listed terminals, and attach them in a random order.

    Return the change in the charges, or infinity once that is well above what it is `worth`.
    """
    change, listed = 0.0, scratch.listed
    for position in range(count):
        node, other = listed[position].node, int(_random(scratch) * (position + 1))
        change += _set_route(network, charges, tree, scratch, node, tree.routes[tree.root])
        scratch.nodes[node].label = FAR
        listed[position].node = listed[other].node
        listed[other].node = node
    for position in range(count):
        node = listed[position].node
        if scratch.nodes[node].label == FAR:
            change += _attach(network, charges, tree, scratch, node, tree.height, hop_cost)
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
    scratch.counters[_SEARCHES] += 1
    states, heap = scratch.states, scratch.heaps[0]
    states[1].terminal, states[1].hops, heap[0].value = node, 0, 0
    _push(heap, 0.0, 1)
    best, count = np.inf, 2
    while heap[0].value and heap[1].key + hop_cost < best:
        cost, state = _pop(heap)
        receiver, hops = states[state].terminal, states[state].hops
        if _is_dominated(scratch, receiver, hops):
            continue
        scratch.nodes[receiver].searched_in, scratch.nodes[receiver].fewest_hops = (
            scratch.counters[_SEARCHES],
            hops,
        )
        best, count = _scan_hop(
            network, charges, tree, scratch, state, cost + hop_cost, deadline, hop_cost, best, count
        )
    if best == np.inf:
        return np.inf
    change, state = 0.0, 0
    while state != 1:
        sender, receiver = states[state].terminal, states[states[state].before].terminal
        change += _set_route(network, charges, tree, scratch, receiver, scratch.state_routes[state])
        scratch.nodes[receiver].label = scratch.nodes[sender].label + 1
        state = states[state].before
    return change


@helper
def _is_dominated(scratch: Scratch, node: int, hops: int) -> bool:
    is_searched = scratch.nodes[node].searched_in == scratch.counters[_SEARCHES]
    is_dominated: bool = is_searched and scratch.nodes[node].fewest_hops <= hops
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
    scratch.counters[_HOPS] += 1
    receiver, hops = scratch.states[state].terminal, scratch.states[state].hops + 1
    refund = -_shift_load(charges, tree.routes[receiver], -tree.weight)
    heap, routes = scratch.heaps[1], scratch.switch_routes
    heap[0].value, routes[receiver, 0], scratch.nodes[receiver].cost = 0, 0, 0.0
    _push(heap, 0.0, receiver)
    first_peer_arc = network.first_peer_arc[receiver]
    peer_degree = network.first_peer_arc[receiver + 1] - first_peer_arc
    fan_out, salt = 0, int(_random(scratch) * _NOISE)
    while heap[0].value and so_far + max(heap[1].key - refund, 0.0) < best:
        behind, node = _pop(heap)
        if behind > scratch.nodes[node].cost:
            continue
        first, degree = network.first_in[node], network.first_in[node + 1] - network.first_in[node]
        offered = degree + peer_degree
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
                is_new = scratch.nodes[sender].seen_in != scratch.counters[_HOPS]
                has_room = routes[node, 0] + 2 < routes.shape[1]
                if has_room and (is_new or cost < scratch.nodes[sender].cost):
                    scratch.nodes[sender].seen_in = scratch.counters[_HOPS]
                    scratch.nodes[sender].cost = cost
                    _extend_route(routes[sender], routes[node], arc)
                    _push(heap, cost, sender)
                continue
            label = scratch.nodes[sender].label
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
                _push(scratch.heaps[0], total, slot)
            scratch.states[slot].terminal, scratch.states[slot].hops = sender, hops
            scratch.states[slot].before = state
            _extend_route(scratch.state_routes[slot], routes[node], arc)
    _shift_load(charges, tree.routes[receiver], tree.weight)
    return best, count


@helper
def _extend_route(target: Arcs, route: Arcs, arc: int) -> None:
    _copy_route(target, route)
    target[0] += 1
    target[target[0]] = arc


@subroutine
def _push(heap: Records, key: float, value: int) -> None:
    heap[0].value += 1
    slot = heap[0].value
    while slot > 1 and heap[slot // 2].key > key:
        heap[slot] = heap[slot // 2]
        slot //= 2
    heap[slot].key, heap[slot].value = key, value


@subroutine
def _pop(heap: Records) -> tuple[float, int]:
    least, last, slot = (heap[1].key, heap[1].value), heap[0].value, 1
    while 2 * slot < last:
        child = 2 * slot
        child += child + 1 < last and heap[child + 1].key < heap[child].key
        if heap[child].key >= heap[last].key:
            break
        heap[slot] = heap[child]
        slot = child
    heap[slot] = heap[last]
    heap[0].value = last - 1
    return least
