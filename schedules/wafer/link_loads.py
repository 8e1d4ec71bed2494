"""The load that the FRED paper's algorithms put on each link of a wafer.

Loads are multiples of one message. Transfers are pipelined, so the busiest link sets the time, and
the longest chain of links the latency. Nodes are numbered: NPUs, I/O controllers, switches.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import cached_property
from itertools import pairwise, permutations
from typing import NamedTuple

from tightcut.instances.errors import InputError
from tightcut.instances.training.step import Exchange
from tightcut.instances.wafer.design import Design
from tightcut.instances.wafer.tree import DOWN, UP, Crossing, Node

Hop = tuple[int, int]
Group = Sequence[int]

_ONE = Fraction(1)


class Cost(NamedTuple):
    """The seconds for each GB of message, and those that any message takes besides."""

    per_gigabyte: Fraction = Fraction(0)
    latency: Fraction = Fraction(0)


class Loads:
    """The traffic of one phase. `sent` is what the NPUs put in, without forwarding."""

    def __init__(self, fabric: "Fabric") -> None:
        self.fabric = fabric
        self.on_link: dict[Hop, Fraction] = defaultdict(Fraction)
        self.sent = Fraction(0)
        self.hops = 0

    @property
    def cost(self) -> Cost:
        rates, times = self.fabric.rates, [Fraction(0)]
        for hop, load in self.on_link.items():
            if hop not in rates:
                raise self.fabric.cut_off(*hop)
            times.append(load / rates[hop])
        return Cost(max(times), self.hops * self.fabric.design.latency)

    def add(self, exchange: Exchange, group: Group) -> None:
        """A handover is a multicast from the group's first NPU to the others."""
        fabric = self.fabric
        if exchange in (Exchange.FORWARD, Exchange.BACKWARD):
            hops = fabric.multicast(self, group[0], group[1:], _ONE)
        elif exchange is Exchange.ALLTOALL:
            routes = [fabric.route(a, b) for a, b in permutations(group, 2)]
            self.carry((hop for route in routes for hop in route), _ONE / len(group))
            self.sent += len(group) - 1
            hops = max(map(len, routes))
        elif exchange is Exchange.ALLREDUCE or fabric.adds:
            # A switch gathers or scatters by a multicast or a reduce for each member in turn,
            # which loads one direction of each link as much as an all-reduce does both.
            hops = fabric.allreduce(self, group, _ONE)
        else:  # Half of the rings of an all-reduce.
            hops = fabric.allreduce(self, group, _ONE / 2) // 2
        self.hops = max(self.hops, hops)

    def add_stream(self, holders: Sequence[Group]) -> None:
        """A model of equal shards read in, each controller bringing an equal part of each shard."""
        if not (controllers := self.fabric.controllers):
            raise InputError("streaming needs an I/O controller, and this wafer has none alive")
        for controller in controllers:
            self.fabric.stream(self, controller, holders, _ONE / len(controllers))

    def carry(self, hops: Iterable[Hop], amount: Fraction) -> None:
        for hop in hops:
            self.on_link[hop] += amount

    def ring(self, group: Group, message: Fraction) -> int:
        """A reduce-scatter and an allgather, half of the data going each way round."""
        each, longest = message * 2 * (len(group) - 1) / len(group), 0
        for a, b in pairwise([*group, group[0]]):
            there, back = self.fabric.route(a, b), self.fabric.route(b, a)
            self.carry(there + back, each / 2)
            self.sent += each
            longest = max(longest, len(there))
        return 2 * (len(group) - 1) * longest


class Fabric(ABC):
    """The live links of a wafer with their `rates`, and its algorithms.

    An algorithm adds its traffic to some loads, and returns the length of its longest chain.
    """

    adds = False

    def __init__(self, design: Design) -> None:
        self.design, self.npus = design, design.tree.npus
        self.seats = design.tree.live_npus
        self.names = [f"gpu{npu}" for npu in range(self.npus)]
        self.names += [f"io{number}" for number in range(design.io_controllers)]
        self.rates: dict[Hop, Fraction] = {}
        self.controllers: dict[int, int] = {}  # The node that each live one is joined to.

    def cut_off(self, a: int, b: int) -> InputError:
        ends = " to ".join(self.names[node].replace("gpu", "npu") for node in (a, b))
        return InputError(f"on {self.design.name}, the dead parts leave no way from {ends}")

    @abstractmethod
    def route(self, source: int, target: int) -> list[Hop]: ...

    @abstractmethod
    def allreduce(self, loads: Loads, group: Group, message: Fraction) -> int: ...

    def multicast(self, loads: Loads, source: int, targets: Group, amount: Fraction) -> int:
        """Along the union of the routes, copied where they part."""
        routes = [self.route(source, target) for target in targets]
        loads.carry({hop for route in routes for hop in route}, amount)
        loads.sent += amount
        return max(map(len, routes))

    def stream(self, loads: Loads, source: int, holders: Sequence[Group], amount: Fraction) -> None:
        for group in holders:
            self.multicast(loads, source, group, amount / len(holders))

    def _attach(self, number: int, host: int) -> None:
        if number not in self.design.dead_controllers:
            controller = self.npus + number
            self.controllers[controller] = host
            self.rates[controller, host] = self.rates[host, controller] = self.design.io_rate


class Mesh(Fabric):
    """A dead NPU takes its links and its controllers along."""

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        alive, rows, columns = set(self.seats), design.rows, design.columns
        for a, b in design.mesh_links():
            if {a, b} <= alive and (a, b) not in design.dead_mesh_links:
                self.rates[a, b] = self.rates[b, a] = design.mesh_rate
        self._rows = [range(row * columns, (row + 1) * columns) for row in range(rows)]
        self._columns = [range(column, self.npus, columns) for column in range(columns)]
        # Each outward side of an edge NPU, as the line of NPUs that leads inwards from it.
        sides = [
            line[::way]
            for lines in (self._rows, self._columns)
            for way in (1, -1)
            for line in lines
        ]
        self._spines = {}
        for number in range(design.io_controllers):
            side = number * len(sides) // design.io_controllers
            if sides[side][0] in alive:
                self._attach(number, sides[side][0])
                across = self._columns if side < 2 * rows else self._rows
                self._spines[self.npus + number] = sides[side], across
        self._is_whole = len(alive) == self.npus and not design.dead_mesh_links
        self._ways: dict[int, dict[int, int]] = {}

    def route(self, source: int, target: int) -> list[Hop]:
        """X-Y routing: along the row, and then along the column. Past a fault, a shortest path."""
        columns = self.design.columns
        corner = source - source % columns + target % columns
        along_row = range(source, corner, 1 if corner > source else -1)
        along_column = range(corner, target, columns if target > corner else -columns)
        hops = [*pairwise([*along_row, *along_column, target])]
        if self._is_whole or all(hop in self.rates for hop in hops):
            return hops
        if target not in (before := self._breadth_first(source)):
            raise self.cut_off(source, target)
        path = [target]
        while path[-1] != source:
            path.append(before[path[-1]])
        return [*pairwise(reversed(path))]

    def allreduce(self, loads: Loads, group: Group, message: Fraction) -> int:
        rows, columns = self.design.rows, self.design.columns
        if len(group) < self.npus or 1 in (rows, columns):
            return loads.ring(group, message)
        # One chunk takes the rows first and the other the columns, split to load both axes alike.
        rows_first = Fraction(columns * rows - 2 * columns + 1, 2 * (columns - 1) * (rows - 1))
        along_rows = rows_first + (1 - rows_first) / rows
        along_columns = 1 - rows_first + rows_first / columns
        return max(loads.ring(row, message * along_rows) for row in self._rows) + max(
            loads.ring(column, message * along_columns) for column in self._columns
        )

    def stream(self, loads: Loads, source: int, holders: Sequence[Group], amount: Fraction) -> None:
        """As in the paper, streamed data reaches every NPU: straight across, and then sideways."""
        (spine, across), host = self._spines[source], self.controllers[source]
        loads.carry([(source, host)], amount)
        if not self._is_whole:
            before = self._breadth_first(host)
            for npu in (npu for group in holders for npu in group if npu not in before):
                raise self.cut_off(source, npu)
            loads.carry(((a, b) for b, a in before.items() if b != host), amount)
            return
        loads.carry(pairwise(spine), amount)
        for line in across:
            (npu,) = set(line).intersection(spine)
            loads.carry(self.route(npu, line[0]) + self.route(npu, line[-1]), amount)

    @cached_property
    def _neighbours(self) -> dict[int, list[int]]:
        neighbours = defaultdict(list)
        for a, b in self.rates:
            if b < self.npus:
                neighbours[a].append(b)
        return neighbours

    def _breadth_first(self, source: int) -> dict[int, int]:
        """The NPU before each one that can be reached."""
        if source not in self._ways:
            before, queue = {source: source}, [source]
            for npu in queue:
                queue += (new := [other for other in self._neighbours[npu] if other not in before])
                before |= dict.fromkeys(new, npu)
            self._ways[source] = before
        return self._ways[source]


class Switched(Fabric):
    """The live uplinks of a switch count as one link. Controllers are dealt out in turn."""

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        tree, self.adds = design.tree, design.in_network
        index = {Node(0, npu): npu for npu in range(self.npus)}
        index |= {switch: number for number, switch in enumerate(tree.children, len(self.names))}
        self.names += map(tree.name, tree.children)
        self._parent = {index[node]: index[tree.parent(node)] for node in tree.wires}
        self.uplinks = set[Hop]()
        for node in tree.wires:
            a, b = index[node], index[tree.parent(node)]
            for way, hop in ((UP, (a, b)), (DOWN, (b, a))):
                if count := len(tree.live_wires[Crossing(node, way)]):
                    self.rates[hop] = count * (
                        design.uplink_rate if node.level else design.link_rate
                    )
                    self.uplinks |= {hop} if node.level == 1 else set()
        leaves = [self._parent[npu] for npu in range(self.npus)]
        leaves, alive = [*dict.fromkeys(leaves)], {self._parent[npu] for npu in self.seats}
        for number in range(design.io_controllers):
            if (leaf := leaves[number % len(leaves)]) in alive:
                self._attach(number, leaf)
        self._parent |= self.controllers

    def route(self, source: int, target: int) -> list[Hop]:
        rising, falling = [source], [target]
        while rising[-1] != falling[-1]:
            rising.append(self._parent[rising[-1]])
            falling.append(self._parent[falling[-1]])
        return [*pairwise(rising + falling[-2::-1])]

    def allreduce(self, loads: Loads, group: Group, message: Fraction) -> int:
        if not self.adds:
            return self._rings(loads, dict(zip(group, group, strict=True)), message)
        routes = [self.route(group[0], npu) for npu in group]
        tree = {hop for route in routes for hop in route}
        loads.carry(tree | {(b, a) for a, b in tree}, message)
        loads.sent += len(group) * message
        return max(map(len, routes))

    def multicast(self, loads: Loads, source: int, targets: Group, amount: Fraction) -> int:
        """Switches that cannot copy leave it to a chain, which starts under the source's switch."""
        if self.adds:
            return super().multicast(loads, source, targets, amount)
        leaf = self._parent
        chain = sorted(targets, key=lambda npu: (leaf[npu] < leaf[source], npu))
        hops = [hop for a, b in pairwise([source, *chain]) for hop in self.route(a, b)]
        loads.carry(hops, amount)
        loads.sent += len(chain) * amount
        return len(hops)

    def _rings(self, loads: Loads, above: dict[int, int], message: Fraction) -> int:
        """Rings under each switch, and on the scattered parts the same across the switches.

        `above` has each NPU's node at the level reached. A group spread unevenly has one ring.
        """
        under = defaultdict(list)
        for npu, node in above.items():
            under[self._parent[node]].append(npu)
        if len(under) == 1 or len({len(members) for members in under.values()}) > 1:
            return loads.ring([*above], message)
        within = max(loads.ring(members, message) for members in under.values())
        part = message * len(under) / len(above)
        return within + max(
            self._rings(loads, dict(zip(across, under, strict=True)), part)
            for across in zip(*under.values(), strict=True)
        )


def fabric_of(design: Design) -> Fabric:
    return (Mesh if design.is_mesh else Switched)(design)
