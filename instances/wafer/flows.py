"""Flows, the phases in which they run together, and collectives as flows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from tightcut.instances.errors import InputError
from tightcut.instances.wafer.switch import SIDES, Switch

# A link without its network: the level, the side and the port.
Position = tuple[int, str, int]


class Flow(NamedTuple):
    """Each of `outputs` gets the sum of `inputs`. `size` weighs its data against other flows'."""

    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    size: int = 1

    def ports(self, side: str) -> tuple[int, ...]:
        return self.inputs if side == "in" else self.outputs

    def positions(self, level: int) -> list[Position]:
        """The links that it takes at a level, in whichever network. Each level halves the ports."""
        return [
            (level, side, port)
            for side in SIDES
            for port in dict.fromkeys(outer >> level for outer in self.ports(side))
        ]

    def placed(self, port_of: Mapping[int, int]) -> Flow:
        """The flow after its workers have moved. Those not in `port_of` stay."""
        if not port_of:
            return self
        inputs, outputs = (tuple(port_of.get(p, p) for p in self.ports(side)) for side in SIDES)
        return Flow(inputs, outputs, self.size)


class Phase(NamedTuple):
    """Flows that run at once."""

    name: str
    flows: tuple[Flow, ...]


@dataclass(frozen=True)
class Problem:
    """Phases that take turns on one switch."""

    switch: Switch
    phases: tuple[Phase, ...]

    @property
    def workers(self) -> list[int]:
        """The ports that some flow uses."""
        flows = (flow for phase in self.phases for flow in phase.flows)
        return sorted({port for flow in flows for port in flow.inputs + flow.outputs})


def shared_ports(flows: Sequence[Flow]) -> Iterator[tuple[int, int, str, int]]:
    """Each two flows that use one port, with its side and number."""
    owners: dict[Position, int] = {}
    for number, flow in enumerate(flows):
        for position in flow.positions(0):
            if owners.setdefault(position, number) != number:
                yield owners[position], number, position[1], position[2]


class Collective(StrEnum):
    UNICAST = "unicast"
    MULTICAST = "multicast"
    BROADCAST = "broadcast"
    REDUCE = "reduce"
    ALLREDUCE = "allreduce"
    REDUCE_SCATTER = "reduce-scatter"
    ALLGATHER = "allgather"
    SCATTER = "scatter"
    GATHER = "gather"
    ALLTOALL = "alltoall"


def collective_steps(
    collective: Collective, group: tuple[int, ...], root: int | None = None, size: int = 1
) -> Iterator[list[Flow]]:
    """The flows of each step: one step for a simple collective, one a member for a compound one.

    `root` is the lone sender or receiver. It need not be in the group.
    """

    def flow(inputs: Sequence[int], outputs: Sequence[int]) -> Flow:
        return Flow(tuple(inputs), tuple(outputs), size)

    if collective in ("allreduce", "reduce-scatter", "allgather", "alltoall"):
        if root is not None:
            raise InputError(f'{collective} has no "root"; remove it')
    elif root is None:
        raise InputError(f'{collective} needs a "root", the port of its lone sender or receiver')
    if collective is Collective.UNICAST and len(group) > 1:
        raise InputError('a unicast goes from "root" to one port; for more, use multicast')
    lone = [] if root is None else [root]
    match collective:
        case Collective.UNICAST | Collective.MULTICAST | Collective.BROADCAST:
            yield [flow(lone, group)]
        case Collective.REDUCE:
            yield [flow(group, lone)]
        case Collective.ALLREDUCE:
            yield [flow(group, group)]
        case Collective.REDUCE_SCATTER:
            yield from ([flow(group, [port])] for port in group)
        case Collective.ALLGATHER:
            yield from ([flow([port], group)] for port in group)
        case Collective.SCATTER:
            yield from ([flow(lone, [port])] for port in group)
        case Collective.GATHER:
            yield from ([flow([port], lone)] for port in group)
        case Collective.ALLTOALL:
            for shift in range(1, len(group) + 1):
                receivers = group[shift:] + group[:shift]
                yield [flow([a], [b]) for a, b in zip(group, receivers, strict=True)]
