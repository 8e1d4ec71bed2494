"""A wafer as a tree of switches, and the share of each flow that each switch carries.

A switch has the wires from below on its first ports, child after child, and then its own uplinks.
A flow is added up as low in the tree as it can be, and copied as low as it can be. So it takes at
most one uplink of a switch upwards and one downwards; which ones is the router's choice.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from tightcut.instances.errors import InputError
from tightcut.instances.wafer.flows import Flow, Phase, Problem
from tightcut.instances.wafer.switch import Part, Switch

MAX_NPUS = 4096
MAX_SWITCH_PHASES = 1_000_000

UP, DOWN = "up", "down"


class Node(NamedTuple):
    """An NPU at level 0, and above that a switch."""

    level: int
    number: int


class Crossing(NamedTuple):
    """The wires between a node and its parent, in one direction."""

    node: Node
    way: str


class Share(NamedTuple):
    """What one switch does for a flow. A falling share has the finished sum from above."""

    switch: Node
    is_falling: bool
    inputs: tuple[Crossing, ...]
    outputs: tuple[Crossing, ...]


# The wire that each flow, by its position, takes at each crossing above the NPUs.
Uplinks = Mapping[tuple[int, Crossing], int]


@dataclass(frozen=True)
class Tree:
    """`per_switch` and `uplinks` have an entry for each level but the top, which is one switch.

    `dead` has parts of switches. A dead NPU or uplink is the dead links of its port.
    """

    npus: int
    per_switch: tuple[int, ...]
    uplinks: tuple[int, ...]
    middles: int
    dead: frozenset[tuple[Node, Part]] = frozenset()

    @cached_property
    def top(self) -> Node:
        return Node(len(self.per_switch) + 1, 0)

    @cached_property
    def children(self) -> dict[Node, list[Node]]:
        """Of each switch, level after level from the lowest."""
        children = defaultdict(list)
        row = [Node(0, npu) for npu in range(self.npus)]
        while row != [self.top]:
            for node in row:
                children[self.parent(node)].append(node)
            row = [*dict.fromkeys(map(self.parent, row))]
        return dict(children)

    @cached_property
    def wires(self) -> dict[Node, int]:
        """From each node to its parent. No switch has more of them than it has from below."""
        wires = {Node(0, npu): 1 for npu in range(self.npus)}
        for node, below in self.children.items():
            if node != self.top:
                wires[node] = min(self.uplinks[node.level - 1], sum(wires[one] for one in below))
        return wires

    @cached_property
    def switches(self) -> dict[Node, Switch]:
        """Those of one level are all of a size, even if the last has idle ports."""
        dead = defaultdict(set)
        for node, part in self.dead:
            dead[node].add(part)
        switches = {}
        for node, below in self.children.items():
            ports = sum(self.wires[one] for one in below)
            if node != self.top:
                ports = self.port(node, node, self.uplinks[node.level - 1])
            sound = Switch(ports, self.middles)
            switches[node] = replace(sound, dead=frozenset(filter(sound.has, dead[node])))
        return switches

    @cached_property
    def live_wires(self) -> dict[Crossing, list[int]]:
        """Those whose ports are sound at both ends."""
        dead = {
            (node, link.kind, link.number)
            for node, switch in self.switches.items()
            for link in switch.dead_links
            if not link.within
        }
        live = {}
        for node, count in self.wires.items():
            parent = self.parent(node)
            for way, above, below in ((UP, "in", "out"), (DOWN, "out", "in")):
                live[Crossing(node, way)] = [
                    wire
                    for wire in range(count)
                    if (parent, above, self.port(parent, node, wire)) not in dead
                    and not (node.level and (node, below, self.port(node, node, wire)) in dead)
                ]
        return live

    @cached_property
    def live_npus(self) -> list[int]:
        """Those that can send and receive."""
        return [
            npu
            for npu in range(self.npus)
            if all(self.live_wires[Crossing(Node(0, npu), way)] for way in (UP, DOWN))
        ]

    def name(self, node: Node) -> str:
        if node.level == 0:
            return f"npu{node.number}"
        return f"l{node.level}" if node == self.top else f"l{node.level}-{node.number}"

    def parent(self, node: Node) -> Node:
        if node.level >= len(self.per_switch):
            return self.top
        return Node(node.level + 1, node.number // self.per_switch[node.level])

    def npus_under(self, node: Node) -> range:
        span = self.npus if node == self.top else math.prod(self.per_switch[: node.level])
        return range(node.number * span, min(self.npus, (node.number + 1) * span))

    def port(self, switch: Node, node: Node, wire: int) -> int:
        """Where a wire from `node` to its parent meets `switch`, which is one of those two."""
        each = self.uplinks[switch.level - 2] if switch.level > 1 else 1
        if switch.level > len(self.per_switch):
            return node.number * each + wire
        children = self.per_switch[switch.level - 1]
        return (children if node == switch else node.number % children) * each + wire

    def with_middles(self, middles: int) -> Tree:
        return self if middles == self.middles else replace(self, middles=middles)

    def shares(self, flow: Flow) -> tuple[Share, ...]:
        if flow not in self._known_shares:
            self._known_shares[flow] = tuple(self._shares(flow))
        return self._known_shares[flow]

    @cached_property
    def _known_shares(self) -> dict[Flow, tuple[Share, ...]]:
        return {}

    @cached_property
    def ends(self) -> dict[Node, dict[int, tuple[Node, int]]]:
        """For each port of each switch, its wire: the lower of the two nodes, and a number."""
        return {
            switch: {
                self.port(switch, node, wire): (node, wire)
                for node in (*children, switch)
                for wire in range(self.wires.get(node, 0))
            }
            for switch, children in self.children.items()
        }

    def _shares(self, flow: Flow) -> Iterator[Share]:
        """Level after level, until one switch has all the inputs and all the outputs below it."""
        rising, falling = (
            [Crossing(Node(0, npu), way) for npu in sorted(npus)]
            for npus, way in ((flow.inputs, UP), (flow.outputs, DOWN))
        )
        while rising:
            senders, receivers = self._by_parent(rising), self._by_parent(falling)
            # With all the inputs under one switch, the outputs there are served without a detour.
            near = receivers.pop(min(senders), ()) if len(senders) == 1 else ()
            rising = [Crossing(switch, UP) for switch in senders] if receivers else []
            falling = [Crossing(switch, DOWN) for switch in receivers]
            for switch, inputs in senders.items():
                onward = (Crossing(switch, UP),) if receivers else ()
                yield Share(switch, False, inputs, near + onward)
            for switch, outputs in receivers.items():
                yield Share(switch, True, (Crossing(switch, DOWN),), outputs)

    def split(self, flows: Sequence[Flow], uplinks: Uplinks) -> dict[Node, tuple[Flow, ...]]:
        """The flows of each switch, between its own ports."""
        carried: dict[Node, list[Flow]] = {node: [] for node in self.children}
        for number, flow in enumerate(flows):
            for switch, _, *sides in self.shares(flow):
                inputs, outputs = (
                    tuple(self.port(switch, c.node, uplinks.get((number, c), 0)) for c in side)
                    for side in sides
                )
                carried[switch].append(Flow(inputs, outputs))
        return {node: tuple(own) for node, own in carried.items()}

    def crossings(self, flow: Flow) -> list[Crossing]:
        """Those above the NPUs."""
        ends = (end for share in self.shares(flow) for end in share.inputs + share.outputs)
        return [*dict.fromkeys(end for end in ends if end.node.level)]

    def first_uplinks(self, flows: Sequence[Flow]) -> Uplinks | None:
        """Each flow takes the uplink of its first wire from below, or else the first free one.

        None if some switch has too few.
        """
        chosen, taken = dict[tuple[int, Crossing], int](), set[tuple[Crossing, int]]()
        for number, flow in enumerate(flows):
            for switch, is_falling, inputs, outputs in self.shares(flow):
                first, own = (outputs[0], inputs[0]) if is_falling else (inputs[0], outputs[-1])
                if own.node == switch:
                    free = [wire for wire in self.live_wires[own] if (own, wire) not in taken]
                    if not free:
                        return None
                    usual = self.port(switch, first.node, chosen.get((number, first), 0))
                    chosen[number, own] = usual if usual in free else free[0]
                    taken.add((own, chosen[number, own]))
        return chosen

    def _by_parent(self, crossings: Sequence[Crossing]) -> dict[Node, tuple[Crossing, ...]]:
        grouped = defaultdict(list)
        for crossing in crossings:
            grouped[self.parent(crossing.node)].append(crossing)
        return {parent: tuple(own) for parent, own in grouped.items()}


@dataclass(frozen=True)
class Wafer:
    """Phases that take turns on a tree. The ports of their flows are NPUs."""

    tree: Tree
    phases: tuple[Phase, ...]

    def __post_init__(self) -> None:
        if len(self.tree.children) * len(self.phases) > MAX_SWITCH_PHASES:
            raise InputError(f"the switches have more than {MAX_SWITCH_PHASES:,} phases in all")

    @property
    def npus(self) -> int:
        return self.tree.npus

    @property
    def names(self) -> list[str]:
        return [*map(self.tree.name, self.tree.children)]

    @property
    def from_outside(self) -> Problem:
        """The wafer as if it were one switch, for all that does not look inside."""
        return Problem(Switch(self.npus, self.tree.middles), self.phases)
