"""Bandwidth and traffic per NPU, and the hotspot of streaming, all derived from link loads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

from tightcut.instances.collective.hardware.fred_presets import FRED_PRESETS, IO_RATE, NPUS
from tightcut.instances.wafer.strategy import Strategy
from tightcut.reports.answer import Printable, as_json
from tightcut.reports.text import decimal, table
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


@dataclass(frozen=True)
class Bandwidths(Printable):
    rates: Sequence[Rate]
    hotspots: Sequence[Hotspot]

    def summary(self) -> str:
        spots = [
            [spot.fabric, spot.link, *map(decimal, (spot.demand, spot.capacity, spot.io_share))]
            for spot in self.hotspots
        ]
        titles = ["fabric", "busiest link", "needs GB/s", "has GB/s", "I/O runs at"]
        sections = {
            "GB/s that an NPU sends at, under the paper's algorithms (modelled)": self._table(
                lambda rate: rate.bandwidth
            ),
            "what an NPU sends, in messages": self._table(lambda rate: rate.sent),
            "algbw of each group, GB/s": self._table(lambda rate: rate.algbw),
            f"{len(CONTROLLERS)} I/O controllers, each broadcasting at {IO_RATE} GB/s": table(
                titles, spots, labels=2
            ),
        }
        return "\n\n".join("\n".join([title, *lines]) for title, lines in sections.items())

    def to_dict(self) -> dict[str, Any]:
        return {
            "rates": [as_json(rate._asdict()) for rate in self.rates],
            "hotspots": [as_json(spot._asdict()) for spot in self.hotspots],
        }

    def _table(self, figure: Callable[[Rate], Fraction]) -> list[str]:
        rows: dict[tuple[str, str], list[str]] = {}
        for rate in self.rates:
            rows.setdefault((str(rate.strategy), rate.phase), []).append(decimal(figure(rate)))
        titles = ["MP,DP,PP", "phase", *FRED_PRESETS]
        return table(titles, ([*key, *cells] for key, cells in rows.items()), labels=2)


def bandwidth_table(strategies: Sequence[Strategy]) -> Bandwidths:
    rates = [
        _rate(strategy, traffic, fabric)
        for strategy in strategies
        for traffic in _PHASES
        if traffic.flows(strategy)
        for fabric in FRED_PRESETS
    ]
    return Bandwidths(rates, [_hotspot(fabric) for fabric in FRED_PRESETS])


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
