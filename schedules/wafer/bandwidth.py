"""Bandwidth and traffic per NPU, and the hotspot of streaming, all derived from link loads."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from tightcut.instances.wafer.strategy import Strategy
from tightcut.schedules.wafer.link_loads import Fabric
from tightcut.schedules.wafer.traffic import STREAM, phases_of


class Rate(NamedTuple):
    """`sent` is in messages for each NPU. `bandwidth` is that over the time, in GB/s."""

    strategy: Strategy
    phase: str
    fabric: str
    bandwidth: Fraction
    sent: Fraction
    algbw: Fraction


class Hotspot(NamedTuple):
    """With each controller broadcasting at line rate, the most loaded link would need `demand`."""

    fabric: str
    link: str
    demand: Fraction
    capacity: Fraction
    io_share: Fraction


def rates(strategies: Sequence[Strategy], fabrics: Sequence[Fabric]) -> list[Rate]:
    found = []
    for strategy in strategies:
        for phase, traffic in phases_of(strategy).items():
            for fabric in fabrics:
                loads = traffic.loads(strategy, fabric)
                # In a multicast, each NPU that sends at all sends one message.
                sent = Fraction(1) if phase == "pp" else loads.sent / strategy.workers
                algbw = 1 / loads.cost.per_gigabyte
                found.append(Rate(strategy, phase, fabric.design.name, sent * algbw, sent, algbw))
    return found


def hotspot(fabric: Fabric) -> Hotspot:
    loads = STREAM.loads(Strategy(1, len(fabric.seats), 1), fabric)
    line_rate, rates = len(fabric.controllers) * fabric.design.io_rate, fabric.rates
    inner = sorted(hop for hop in rates if hop[0] not in fabric.controllers)
    a, b = max(inner, key=lambda hop: loads.on_link[hop] / rates[hop])
    link, demand = f"{fabric.names[a]}>{fabric.names[b]}", loads.on_link[a, b] * line_rate
    share = 1 / (loads.cost.per_gigabyte * line_rate)
    return Hotspot(fabric.design.name, link, demand, rates[a, b], share)
