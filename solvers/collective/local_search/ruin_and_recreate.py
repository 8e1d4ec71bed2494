"""Moves parts of trees to cheaper links without letting any tree exceed a height.

A move ruins the route into a terminal, or all the routes below it as well, recreates them along
cheapest chains of hops, and is undone if the sum of the charges has risen (Schrimpf and others,
2000).
"""

from math import exp, inf

from tightcut.solvers.collective.graphs.hop_distance import FAR
from tightcut.solvers.collective.local_search.arrays import (
    CARRIED,
    Arcs,
    Lagrangian,
    Network,
    Scratch,
    Tree,
    Trees,
    draw,
)
from tightcut.solvers.collective.local_search.chains import attach
from tightcut.solvers.collective.local_search.edits import (
    list_subtree,
    open_tree,
    remember,
    sender_of,
    set_route,
)
from tightcut.solvers.kernel import Indices, helper, kernel, subroutine

# A move draws its cost for a hop evenly on a log scale, from below an arc's noise to 3, which is
# about the charge for overloading an arc by three trees. Cheap hops give deep trees that find
# spare capacity, and dear ones give wide trees that leave room within the height.
_LEAST_HOP_COST, _HOP_COST_LOG_RANGE = 0.003, 7
_RUIN_CHANCE = 0.5  # That a move ruins a whole subtree, and does not carry it along.
_PARENT_CHANCE = 0.2  # That the ruin starts one level higher, which frees the siblings too.
_USUAL_RUIN = 24  # A larger subtree is ruined the more seldom the larger it is.
_TOLERANCE = 1e-9  # A move that changes nothing is kept, which lets the search cross plateaus.

_STEPS_PER_ROUTE = 1000  # In a whole search: a few scans, of some hundred steps each.


@kernel(
    compile_seconds=8,
    steps=lambda network, trees: _STEPS_PER_ROUTE * len(trees.root) * len(network.terminals),
    indexes_only=True,
)
def ruin_and_recreate(
    network: Network,
    lagrangian: Lagrangian,
    trees: Trees,
    scratch: Scratch,
    chosen: Indices,
    height: int,
    is_lowering: bool,
) -> bool:
    """Try a move at each route of the chosen trees that uses an overloaded link.

    If `is_lowering`, instead attach anew all that is missing or too deep, and return whether that
    could be done. That ends early at the run's `pause`, and a further call goes on from there.
    """
    terminals = network.terminals
    for index in chosen:
        hops, routes = trees.least_hops[trees.row[index]], trees.routes[index]
        tree = Tree(trees.root[index], trees.weight[index], height, hops, routes)
        if is_lowering:
            open_tree(network, tree, scratch)
            if not _lower(network, lagrangian, tree, scratch):
                return False
            if scratch.run[0].steps > scratch.run[0].pause:
                break
            continue
        is_open, start = False, int(draw(scratch.run[0]) * len(terminals))
        for turn in range(start, start + len(terminals)):
            node = terminals[turn - len(terminals) if turn >= len(terminals) else turn]
            if _is_overloaded(lagrangian, routes[node]):
                if not is_open:
                    open_tree(network, tree, scratch)
                    is_open = True
                _move(network, lagrangian, tree, scratch, node)
    return True


@helper
def _is_overloaded(lagrangian: Lagrangian, route: Arcs) -> bool:
    is_overloaded = False
    for step in range(1, route[0] + 1):
        is_overloaded |= lagrangian.load[route[step]] > lagrangian.capacity[route[step]]
    return is_overloaded


@helper
def _begin_move(scratch: Scratch) -> None:
    run = scratch.run[0]
    run.moves, run.touched = run.moves + 1, 0
    run.hop_cost = _LEAST_HOP_COST * exp(_HOP_COST_LOG_RANGE * draw(run))


@helper
def _lower(network: Network, lagrangian: Lagrangian, tree: Tree, scratch: Scratch) -> bool:
    _begin_move(scratch)
    count = 0
    for node in network.terminals:
        if scratch.nodes[node].label > tree.height:
            scratch.listed[count].node = node
            count += 1
    return _recreate_listed(network, lagrangian, tree, scratch, count, inf) < inf


@helper
def _move(
    network: Network, lagrangian: Lagrangian, tree: Tree, scratch: Scratch, node: int
) -> None:
    _begin_move(scratch)
    run, nodes, listed = scratch.run[0], scratch.nodes, scratch.listed
    parent, is_ruined = sender_of(network, tree.routes[node]), draw(run) < _RUIN_CHANCE
    if is_ruined and parent != tree.root and draw(run) < _PARENT_CHANCE:
        node = parent
    count = list_subtree(nodes, listed, node)
    if is_ruined and count * draw(run) < _USUAL_RUIN:
        change = _recreate_listed(network, lagrangian, tree, scratch, count, 0.0)
    else:
        change = _carry_listed(network, lagrangian, tree, scratch, count)
    if change > _TOLERANCE:
        for position in range(run.touched):
            node = listed[position].touched
            set_route(network, lagrangian, tree, scratch, node, scratch.old_routes[node])
            nodes[node].label = nodes[node].old_label


@helper
def _carry_listed(
    network: Network, lagrangian: Lagrangian, tree: Tree, scratch: Scratch, count: int
) -> float:
    """Attach the listed subtree elsewhere, whole. Return the change in the charges."""
    nodes, listed = scratch.nodes, scratch.listed
    top, no_route = listed[0].node, tree.routes[tree.root]
    for position in range(count):
        remember(tree, scratch, listed[position].node)
        nodes[listed[position].node].label = CARRIED
    change = set_route(network, lagrangian, tree, scratch, top, no_route)
    change += attach(network, lagrangian, tree, scratch, top, tree.height - listed[count - 1].below)
    for position in range(1, count):
        nodes[listed[position].node].label = nodes[top].label + listed[position].below
    return change


@subroutine
def _recreate_listed(
    network: Network, lagrangian: Lagrangian, tree: Tree, scratch: Scratch, count: int, most: float
) -> float:
    """Detach the first `count` listed terminals, and attach them in a random order.

    Return the change in the charges, or infinity as soon as that is above `most`.
    """
    change, listed, no_route = 0.0, scratch.listed, tree.routes[tree.root]
    for position in range(count):
        node, other = listed[position].node, int(draw(scratch.run[0]) * (position + 1))
        change += set_route(network, lagrangian, tree, scratch, node, no_route)
        scratch.nodes[node].label = FAR
        listed[position].node, listed[other].node = listed[other].node, node
    for position in range(count):
        node = listed[position].node
        if scratch.nodes[node].label == FAR:
            change += attach(network, lagrangian, tree, scratch, node, tree.height)
            if change > most + _TOLERANCE:
                return inf
        if most == inf and scratch.run[0].steps > scratch.run[0].pause:
            break
    return change
