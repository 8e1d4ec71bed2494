"""Changes to one tree's routes, with their effect on the loads and a record for undoing them."""

from tightcut.solvers.collective.graphs.hop_distance import FAR
from tightcut.solvers.collective.local_search.arrays import (
    NONE,
    Arcs,
    Lagrangian,
    Network,
    Records,
    Scratch,
    Tree,
)
from tightcut.solvers.kernel import helper, subroutine


@helper
def charge(lagrangian: Lagrangian, arc: int, weight: int) -> float:
    """The mean charge for each unit of `weight` more on an arc."""
    excess = lagrangian.load[arc] + weight / 2 - lagrangian.capacity[arc]
    amount: float = lagrangian.price[arc] + lagrangian.penalty * excess
    return amount if amount > 0 else 0.0


@helper
def shift_load(lagrangian: Lagrangian, route: Arcs, weight: int) -> float:
    """Put `weight` on a route, or take it off if negative. Return the change in the charges."""
    total = 0.0
    for step in range(1, route[0] + 1):
        total += charge(lagrangian, route[step], weight)
        lagrangian.load[route[step]] += weight
    return total if weight > 0 else -total


@helper
def copy_route(target: Arcs, route: Arcs) -> None:
    for step in range(route[0] + 1):
        target[step] = route[step]


@helper
def sender_of(network: Network, route: Arcs) -> int:
    sender: int = network.tail[route[route[0]]]
    return sender


@helper
def _add_child(network: Network, nodes: Records, node: int, route: Arcs) -> None:
    if route[0]:
        parent = nodes[sender_of(network, route)]
        nodes[node].next_sibling, parent.first_child = parent.first_child, node


@subroutine
def open_tree(network: Network, tree: Tree, scratch: Scratch) -> None:
    """List each terminal's children, and label it with its depth."""
    nodes, listed = scratch.nodes, scratch.listed
    for node in network.terminals:
        nodes[node].first_child, nodes[node].label = NONE, FAR
    for node in network.terminals:
        _add_child(network, nodes, node, tree.routes[node])
    for position in range(list_subtree(nodes, listed, tree.root)):
        nodes[listed[position].node].label = listed[position].below


@subroutine
def list_subtree(nodes: Records, listed: Records, top: int) -> int:
    """List a subtree breadth first, and return its size."""
    listed[0].node, listed[0].below = top, 0
    count, position = 1, 0
    while position < count:
        child = nodes[listed[position].node].first_child
        while child != NONE:
            listed[count].node, listed[count].below = child, listed[position].below + 1
            child, count = nodes[child].next_sibling, count + 1
        position += 1
    return count


@helper
def remember(tree: Tree, scratch: Scratch, node: int) -> None:
    """Keep a node's route and label as they were before this move."""
    run, own = scratch.run[0], scratch.nodes[node]
    if own.touched_in != run.moves:
        own.touched_in, own.old_label = run.moves, own.label
        copy_route(scratch.old_routes[node], tree.routes[node])
        scratch.listed[run.touched].touched = node
        run.touched += 1


@subroutine
def set_route(
    network: Network, lagrangian: Lagrangian, tree: Tree, scratch: Scratch, node: int, route: Arcs
) -> float:
    """Replace the route into a node, and return the change in the charges."""
    remember(tree, scratch, node)
    nodes, held = scratch.nodes, tree.routes[node]
    if held[0]:
        parent = nodes[sender_of(network, held)]
        sibling = parent.first_child
        if sibling == node:
            parent.first_child = nodes[node].next_sibling
        else:
            while nodes[sibling].next_sibling != node:
                sibling = nodes[sibling].next_sibling
            nodes[sibling].next_sibling = nodes[node].next_sibling
    change = shift_load(lagrangian, held, -tree.weight)
    copy_route(held, route)
    _add_child(network, nodes, node, route)
    return change + shift_load(lagrangian, route, tree.weight)
