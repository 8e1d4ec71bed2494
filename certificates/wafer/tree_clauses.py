"""The clauses that every routing on a tree of switches would satisfy, whatever its uplinks.

A flow picks a wire at each crossing. That decides the ports of its share of each switch, and the
shares of a switch need words as in `clauses`. Variables are numbered in the order of first use,
which is part of the file format.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from tightcut.certificates.cnf import Formula
from tightcut.certificates.wafer.clauses import Needs, add_seats, add_words, alternatives
from tightcut.instances.wafer.flows import Flow, Position
from tightcut.instances.wafer.switch import SIDES
from tightcut.instances.wafer.tree import DOWN, UP, Crossing, Node, Tree, Wafer
from tightcut.schedules.wafer.solution import Claim, Goal


class _End(NamedTuple):
    """A share of a flow has a port on this crossing, unless one of the `excuses` is true."""

    switch: Node
    is_falling: bool
    side: str
    crossing: Crossing
    excuses: tuple[int, ...]


def tree_resources(tree: Tree, goal: Goal, claim: Claim) -> tuple[Tree, int]:
    """The tree and the rounds that a claim is about. A flow has at most two shares of a switch."""
    if goal is Goal.ROUNDS:
        return tree, len(claim.flows) if claim.limit is None else claim.limit
    if goal is Goal.MIDDLES:
        touched = max((middle + 1 for _, part in tree.dead for middle in part.within), default=0)
        ample = touched + 2 * len(claim.flows)
        return tree.with_middles(ample if claim.limit is None else claim.limit), 1
    return tree, 1


def tree_formula(
    wafer: Wafer, goal: Goal, claim: Claim, on_growth: Callable[[], None] | None = None
) -> Formula:
    """A flow's key is its phase, its number, and its hop if it is a unicast of a fallback."""
    formula = Formula(on_growth)
    tree, rounds = tree_resources(wafer.tree, goal, claim)
    ends: dict[Hashable, Iterable[_End]]
    if goal is Goal.PLACEMENT:
        _add_positions(formula, wafer, claim)
        for index, (_, flows) in enumerate(wafer.phases):
            ends = {
                (index, number, None): _moving_ends(formula, tree, (index, number), flow)
                for number, flow in enumerate(flows)
            }
            _add_switches(formula, tree, 1, claim.levels, ends)
        return formula
    flows = wafer.phases[claim.phase].flows
    ends = {
        (claim.phase, number, hop): _fixed_ends(tree, flow, excuses)
        for number, hop, flow, excuses in alternatives(formula, goal, claim, flows)
    }
    for rank, key in enumerate(ends):  # Rounds can be renumbered in the order of first use.
        for turn in range(rank + 1, rounds):
            formula.add(-formula.variable("round", key, turn))
    _add_switches(formula, tree, rounds, claim.levels, ends)
    return formula


def _add_switches(
    formula: Formula, tree: Tree, rounds: int, levels: int, ends: dict[Hashable, Iterable[_End]]
) -> None:
    """Each share has its flow's round, and the ports of the wires that its flow picks."""
    shares: dict[Node, dict[Hashable, list[tuple[str, int, tuple[int, ...]]]]] = defaultdict(dict)
    for key, own in ends.items():
        for switch, is_falling, side, crossing, excuses in own:
            if (share := (key, switch, is_falling)) not in shares[switch]:
                shares[switch][share] = []
                for turn in range(rounds):
                    a, b = formula.variable("round", key, turn), ("digit", share, 0, turn)
                    formula.add(a, -formula.variable(*b))
                    formula.add(-a, formula.variable(*b))
            wires = range(tree.wires[crossing.node])
            picks = [formula.variable("picks", key, crossing, wire) for wire in wires]
            formula.add(*picks, *excuses)
            ports = [tree.port(switch, crossing.node, wire) for wire in wires]
            shares[switch][share] += [
                (side, port, (*excuses, -pick) if len(picks) > 1 else excuses)
                for port, pick in zip(ports, picks, strict=True)
            ]
    for node, own_shares in shares.items():
        needs: dict[Hashable, Needs] = {
            share: partial(_needs, formula, share, ports) for share, ports in own_shares.items()
        }
        outer = min(levels, tree.switches[node].depth)
        add_words(formula, tree.switches[node], rounds, outer, needs, orders_rounds=False)


def _needs(
    formula: Formula, share: Hashable, ports: list[tuple[str, int, tuple[int, ...]]], level: int
) -> Iterator[tuple[Position, tuple[int, ...]]]:
    """Each position once, with one variable for all the ports that may lead to it."""
    ways = defaultdict(list)
    for side, port, excuses in ports:
        ways[level, side, port >> level].append(excuses)
    for position, own in ways.items():
        if len(own) == 1 or () in own:
            yield position, min(own, key=len)
        else:
            uses = formula.variable("uses", share, position)
            for excuses in own:
                formula.add(uses, *excuses)
            yield position, (-uses,)


def _fixed_ends(tree: Tree, flow: Flow, excuses: tuple[int, ...]) -> Iterator[_End]:
    for switch, is_falling, *sides in tree.shares(flow):
        for side, crossings in zip(SIDES, sides, strict=True):
            yield from (_End(switch, is_falling, side, one, excuses) for one in crossings)


def _under(formula: Formula, worker: int, node: Node) -> int:
    """True just if the worker sits on this NPU, or below this switch."""
    return formula.variable(*(("under", worker, node) if node.level else ("sits", worker, node[1])))


def _add_positions(formula: Formula, wafer: Wafer, claim: Claim) -> None:
    add_seats(formula, wafer.from_outside, claim)
    for worker in wafer.from_outside.workers:
        seats = [(_under(formula, worker, Node(0, npu)), 1) for npu in range(wafer.npus)]
        formula.at_most(("seats", worker), 1, seats)
        for switch, children in wafer.tree.children.items():
            below = [_under(formula, worker, child) for child in children]
            formula.add(-_under(formula, worker, switch), *below)
            for literal in below:
                formula.add(_under(formula, worker, switch), -literal)


def _moving_ends(formula: Formula, tree: Tree, key: Hashable, flow: Flow) -> Iterator[_End]:
    """`Tree.shares` for workers whose places are variables."""
    under = partial(_under, formula)
    apart = {node: formula.variable("apart", key, node) for node in tree.children}
    for node, literal in apart.items():  # True just if some input is not below this switch.
        formula.add(-literal, *(-under(worker, node) for worker in flow.inputs))
        for worker in flow.inputs:
            formula.add(literal, under(worker, node))
    for node in tree.wires:
        up, down, parent = Crossing(node, UP), Crossing(node, DOWN), tree.parent(node)
        climbs, falls = (formula.variable("crosses", key, one) for one in (up, down))
        for worker in flow.inputs:
            outsiders = dict.fromkeys(flow.inputs + flow.outputs)
            for unless in [(under(w, node),) for w in outsiders] if node.level else [()]:
                formula.add(climbs, -under(worker, node), *unless)
        for worker in flow.outputs:
            formula.add(falls, -under(worker, node), *([-apart[node]] if node.level else []))
        yield _End(parent, False, "in", up, (-climbs,))
        yield _End(parent, False, "out", down, (-falls, apart[parent]))
        yield _End(parent, True, "out", down, (-falls, -apart[parent]))
        if node.level:
            yield _End(node, False, "out", up, (-climbs,))
            yield _End(node, True, "in", down, (-falls,))
