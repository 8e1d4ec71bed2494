"""Bandwidth and traffic per NPU, and the hotspot of streaming, as tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from tightcut.reports.answer import Printable, as_json
from tightcut.reports.text import decimal, table
from tightcut.schedules.wafer.bandwidth import Hotspot, Rate


@dataclass(frozen=True)
class Bandwidths(Printable):
    rates: Sequence[Rate]
    hotspots: Sequence[Hotspot]
    _controllers: str = ""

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
        }
        if spots:
            sections[self._controllers] = table(titles, spots, labels=2)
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
        titles = ["MP,DP,PP", "phase", *dict.fromkeys(rate.fabric for rate in self.rates)]
        return table(titles, ([*key, *cells] for key, cells in rows.items()), labels=2)
