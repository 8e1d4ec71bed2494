"""Attaches a terminal to its tree along a cheapest chain of hops, within a deadline.

Every attached terminal has a label, above its parent's and at most the height. A chain may run
through terminals whose labels are too high. It then becomes their way to the root, which lowers
their labels and so never harms what hangs below them.

Two of Dijkstra's searches are nested, both backwards. The outer goes over states (a terminal, and
the hops so far), and the inner scans the switches behind one terminal for its possible senders.
"""

from math import inf

from tightcut.solvers.collective.local_search.arrays import (
    CARRIED,
    NOISE_COUNT,
    Arcs,
    Lagrangian,
    Network,
    Scratch,
    Tree,
    draw,
)
from tightcut.solvers.collective.local_search.edits import charge, copy_route, set_route, shift_load
from tightcut.solvers.collective.local_search.heap import pop, push
from tightcut.solvers.kernel import helper, subroutine

_BEST, _START = 0, 1  # The states that hold the far end of the best chain, and its near end.
_FAN_OUT = 12  # Behind a switch all senders are much alike, so a scan goes on from only so many.


@subroutine
def attach(
    network: Network, lagrangian: Lagrangian, tree: Tree, scratch: Scratch, node: int, deadline: int
) -> float:
    """Give a node a label within the deadline. Return the change in the charges, or infinity."""
    run, states, heap = scratch.run[0], scratch.states, scratch.heaps[0]
    run.searches, run.deadline, run.best, run.states = run.searches + 1, deadline, inf, _START + 1
    states[_START].terminal, states[_START].hops, heap[0].value = node, 0, 0
    push(heap, 0.0, _START)
    while heap[0].value and heap[1].key + run.hop_cost < run.best:
        cost, state = pop(heap)
        receiver, hops = states[state].terminal, states[state].hops
        if not _is_dominated(scratch, receiver, hops):
            reached = scratch.nodes[receiver]
            reached.searched_in, reached.fewest_hops = run.searches, hops
            refund = -shift_load(lagrangian, tree.routes[receiver], -tree.weight)
            _scan_hop(network, lagrangian, tree, scratch, state, cost + run.hop_cost, refund)
            shift_load(lagrangian, tree.routes[receiver], tree.weight)
    if run.best == inf:
        return inf
    change, state = 0.0, _BEST
    while state != _START:
        sender, receiver = states[state].terminal, states[states[state].before].terminal
        route = scratch.state_routes[state]
        change += set_route(network, lagrangian, tree, scratch, receiver, route)
        scratch.nodes[receiver].label = scratch.nodes[sender].label + 1
        state = states[state].before
    return change


@helper
def _is_dominated(scratch: Scratch, node: int, hops: int) -> bool:
    """Whether this search has been at the node already, as cheaply and in as few hops."""
    own = scratch.nodes[node]
    is_dominated: bool = own.searched_in == scratch.run[0].searches and own.fewest_hops <= hops
    return is_dominated


@helper
def _scan_hop(
    network: Network,
    lagrangian: Lagrangian,
    tree: Tree,
    scratch: Scratch,
    state: int,
    so_far: float,
    refund: float,
) -> None:
    """Extend a state by each hop into its terminal, whose present route is worth `refund`."""
    run, heap, receiver = scratch.run[0], scratch.heaps[1], scratch.states[state].terminal
    run.scans, run.fan_out = run.scans + 1, 0
    heap[0].value, scratch.switch_routes[receiver][0], scratch.nodes[receiver].cost = 0, 0, 0.0
    push(heap, 0.0, receiver)
    salt = int(draw(run) * NOISE_COUNT)
    first_peer_arc = network.first_peer_arc[receiver]
    peer_degree = network.first_peer_arc[receiver + 1] - first_peer_arc
    while heap[0].value and so_far + max(heap[1].key - refund, 0.0) < run.best:
        behind, node = pop(heap)
        if behind > scratch.nodes[node].cost:
            continue
        first, degree = network.first_in[node], network.first_in[node + 1] - network.first_in[node]
        offered = degree + peer_degree
        start, run.steps = int(draw(run) * offered), run.steps + offered
        for turn in range(start, start + offered):
            slot = turn - offered if turn >= offered else turn
            if slot < degree:
                arc = network.arcs_in[first + slot]
            else:
                arc = network.peer_arcs[first_peer_arc + slot - degree]
                if network.head[arc] != node:
                    continue
            cost = behind + charge(lagrangian, arc, tree.weight)
            cost += scratch.noise[(arc + salt) % NOISE_COUNT]
            total = so_far + (cost - refund if cost > refund else 0.0)
            if total >= run.best:
                continue
            sender = network.tail[arc]
            if network.is_terminal[sender]:
                _reach_terminal(tree, scratch, state, node, arc, sender, total)
            else:
                _reach_switch(scratch, node, arc, sender, cost)


@helper
def _reach_switch(scratch: Scratch, node: int, arc: int, switch: int, cost: float) -> None:
    """The scan has come from `node` to a switch. Go on from it if this is the cheapest way."""
    own, onward = scratch.nodes[switch], scratch.switch_routes[node]
    has_room = onward[0] + 2 < len(onward)
    if has_room and (own.seen_in != scratch.run[0].scans or cost < own.cost):
        own.seen_in, own.cost = scratch.run[0].scans, cost
        _extend_route(scratch.switch_routes[switch], onward, arc)
        push(scratch.heaps[1], cost, switch)


@helper
def _reach_terminal(
    tree: Tree, scratch: Scratch, state: int, node: int, arc: int, sender: int, total: float
) -> None:
    """The scan has come from `node` to a sender. The chain ends if its label is low enough."""
    run, before, label = scratch.run[0], scratch.states[state], scratch.nodes[sender].label
    hops, is_switched = before.hops + 1, node != before.terminal
    if label == CARRIED or tree.least_hops[sender] + hops > run.deadline:
        return
    if label + hops <= run.deadline:
        if total + run.hop_cost * label >= run.best:
            return
        run.best, slot = total + run.hop_cost * label, _BEST
    else:
        is_full = run.states == len(scratch.states) or (is_switched and run.fan_out >= _FAN_OUT)
        if is_full or _is_dominated(scratch, sender, hops):
            return
        slot, run.states, run.fan_out = run.states, run.states + 1, run.fan_out + is_switched
        push(scratch.heaps[0], total, slot)
    reached = scratch.states[slot]
    reached.terminal, reached.hops, reached.before = sender, hops, state
    _extend_route(scratch.state_routes[slot], scratch.switch_routes[node], arc)


@helper
def _extend_route(target: Arcs, route: Arcs, arc: int) -> None:
    copy_route(target, route)
    target[0] += 1
    target[target[0]] = arc
