"""Bandwidth and traffic per NPU, and the hotspot of streaming, all derived from link loads."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from tightcut.instances.collective.hardware.fred_presets import FRED_PRESETS, IO_RATE, NPUS
from tightcut.instances.wafer.strategy import Strategy
from tightcut.schedules.wafer.iteration import Traffic
from tightcut.schedules.wafer.link_loads import CONTROLLERS

_PHASES = {Traffic.MP: "mp", Traffic.DP: "dp", Traffic.FORWARD: "pp"}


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


def rates(strategies: Sequence[Strategy]) -> list[Rate]:
    return [
        _rate(strategy, traffic, fabric)
        for strategy in strategies
        for traffic in _PHASES
        if traffic.flows(strategy)
        for fabric in FRED_PRESETS
    ]


def hotspots() -> list[Hotspot]:
    return [_hotspot(fabric) for fabric in FRED_PRESETS]


def _rate(strategy: Strategy, traffic: Traffic, fabric: str) -> Rate:
    loads, senders = traffic.loads(strategy, fabric), strategy.workers
    # In a multicast, each NPU that sends at all sends one message.
    sent = Fraction(1) if traffic is Traffic.FORWARD else loads.sent / senders
    return Rate(strategy, _PHASES[traffic], fabric, sent / loads.time, sent, 1 / loads.time)


def _hotspot(fabric: str) -> Hotspot:
    loads = Traffic.STREAM.loads(Strategy(1, NPUS, 1), fabric)
    line_rate, names = len(CONTROLLERS) * IO_RATE, loads.topology.names
    inner = [link for link in loads.topology.links if link.source not in CONTROLLERS]
    a, b, capacity, _ = max(inner, key=lambda e: loads.on_link[e.source, e.target] / e.bandwidth)
    demand = loads.on_link[a, b] * line_rate
    return Hotspot(fabric, f"{names[a]}>{names[b]}", demand, capacity, 1 / (loads.time * line_rate))
