"""The load that the FRED paper's algorithms put on each link of its wafers.

Loads are multiples of one message. Transfers are pipelined, so the busiest link sets the time.
Nodes are positions in `Topology.nodes`, which for NPUs and I/O controllers are their ranks.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import pairwise

from tightcut.instances.collective.hardware.fred_presets import (
    COLUMNS,
    MESH_CONTROLLERS,
    NPUS,
    ROWS,
    fred_preset,
)
from tightcut.instances.wafer.flows import Flow

Hop = tuple[int, int]
Group = Sequence[int]

CONTROLLERS = range(NPUS, NPUS + len(MESH_CONTROLLERS))
_ONE = Fraction(1)


class Loads(ABC):
    """The traffic of one phase on a wafer. `sent` is what the NPUs put in, without forwarding."""

    def __init__(self, fabric: str) -> None:
        self.topology = fred_preset(fabric, "io")
        self.on_link: dict[Hop, Fraction] = defaultdict(Fraction)
        self.sent = Fraction(0)

    @property
    def time(self) -> Fraction:
        """Seconds for each GB of message."""
        links = self.topology.links
        return max(self.on_link[link.source, link.target] / link.bandwidth for link in links)

    def add_flow(self, flow: Flow) -> None:
        """An all-reduce, or a multicast from one NPU."""
        if flow.inputs == flow.outputs:
            self._allreduce(flow.inputs)
        else:
            self._multicast(flow.inputs[0], flow.outputs, _ONE)

    def add_stream(self, holders: Sequence[Group]) -> None:
        """A model of equal shards read in, each controller bringing an equal part of each shard."""
        share = Fraction(1, len(CONTROLLERS) * len(holders))
        for controller in CONTROLLERS:
            for group in holders:
                self._multicast(controller, group, share)

    @abstractmethod
    def _route(self, source: int, target: int) -> list[Hop]: ...

    @abstractmethod
    def _allreduce(self, group: Group) -> None: ...

    @abstractmethod
    def _multicast(self, source: int, targets: Group, amount: Fraction) -> None: ...

    def _carry(self, hops: Iterable[Hop], amount: Fraction) -> None:
        for hop in hops:
            self.on_link[hop] += amount

    def _tree(self, source: int, targets: Group) -> set[Hop]:
        return {hop for target in targets for hop in self._route(source, target)}

    def _ring(self, group: Group, message: Fraction) -> None:
        """A reduce-scatter and an allgather, half of the data going each way round."""
        each = message * 2 * (len(group) - 1) / len(group)
        for a, b in pairwise([*group, group[0]]):
            self._carry(self._route(a, b) + self._route(b, a), each / 2)
            self.sent += each

    def _two_rings(self, inner: Sequence[Group], message: Fraction) -> None:
        """Rings within groups of one size, and on the scattered parts rings across the groups."""
        for group in inner:
            self._ring(group, message)
        for across in zip(*inner, strict=True):
            self._ring(across, message / len(inner[0]))


class MeshLoads(Loads):
    def _route(self, source: int, target: int) -> list[Hop]:
        """X-Y routing: along the row, and then along the column."""
        corner = source - source % COLUMNS + target % COLUMNS
        along_row = range(source, corner, 1 if corner > source else -1)
        along_column = range(corner, target, COLUMNS if target > corner else -COLUMNS)
        return [*pairwise([*along_row, *along_column, target])]

    def _allreduce(self, group: Group) -> None:
        if len(group) < NPUS:
            self._ring(group, _ONE)
            return
        # One chunk takes the rows first and the other the columns, split to load both axes alike.
        rows = [range(row * COLUMNS, (row + 1) * COLUMNS) for row in range(ROWS)]
        rows_first = Fraction(COLUMNS * ROWS - 2 * COLUMNS + 1, 2 * (COLUMNS - 1) * (ROWS - 1))
        self._two_rings(rows, rows_first)
        self._two_rings([*zip(*rows, strict=True)], 1 - rows_first)

    def _multicast(self, source: int, targets: Group, amount: Fraction) -> None:
        if source not in CONTROLLERS:
            self._carry(self._tree(source, targets), amount)
            self.sent += amount
            return
        # As in the paper, streamed data reaches every NPU: straight across, and then sideways.
        first, step = MESH_CONTROLLERS[source - NPUS]
        spine = [first + i * step for i in range(COLUMNS if abs(step) == 1 else ROWS)]
        self._carry(pairwise([source, *spine]), amount)
        for npu in spine:
            row, column = divmod(npu, COLUMNS)
            ends = (column, NPUS - COLUMNS + column)
            if abs(step) > 1:
                ends = (row * COLUMNS, row * COLUMNS + COLUMNS - 1)
            self._carry(self._tree(npu, ends), amount)


class TreeLoads(Loads):
    def __init__(self, fabric: str) -> None:
        super().__init__(fabric)
        nodes = self.topology.nodes
        self._top = self.topology.find("l2")
        self._is_smart = nodes[self._top].reduce
        self._leaf = {a: b for a, b, *_ in self.topology.links if nodes[a].is_compute}

    def _route(self, source: int, target: int) -> list[Hop]:
        up, down = self._leaf[source], self._leaf[target]
        switches = [up] if up == down else [up, self._top, down]
        return [] if source == target else [*pairwise([source, *switches, target])]

    def _allreduce(self, group: Group) -> None:
        by_leaf = defaultdict(list)
        for npu in group:
            by_leaf[self._leaf[npu]].append(npu)
        if self._is_smart:
            tree = self._tree(group[0], group)
            self._carry(tree | {(b, a) for a, b in tree}, _ONE)
            self.sent += len(group)
        elif len({len(members) for members in by_leaf.values()}) == 1:
            self._two_rings([*by_leaf.values()], _ONE)
        else:
            self._ring(group, _ONE)

    def _multicast(self, source: int, targets: Group, amount: Fraction) -> None:
        """Switches that cannot copy leave it to a chain, which starts under the source's switch."""
        if self._is_smart:
            self._carry(self._tree(source, targets), amount)
            self.sent += amount
            return
        chain = sorted(targets, key=lambda npu: (self._leaf[npu] < self._leaf[source], npu))
        for a, b in pairwise([source, *chain]):
            self._carry(self._route(a, b), amount)
            self.sent += amount


def empty_loads(fabric: str) -> Loads:
    return (MeshLoads if fabric == "fred-mesh" else TreeLoads)(fabric)
