"""The load of each link of a fabric, and which links set the bound."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from tightcut.reports.collective.fabric_text import slow_links
from tightcut.reports.collective.result import Result
from tightcut.reports.pages.collective.layout import Layout, Pair, lay_out
from tightcut.reports.pages.kit import drawing
from tightcut.reports.pages.kit.content import Picture
from tightcut.reports.text import counted, decimal, percent


@dataclass(frozen=True)
class LinkLoads:
    """What the figures and tables of a result's links need. Links go by position."""

    result: Result

    @cached_property
    def rates(self) -> list[float]:
        return [float(link.bandwidth) for link in self.result.topology.links]

    @cached_property
    def busy(self) -> list[float]:
        """The part of each link's bandwidth that the schedule uses."""
        usage, algbw = self.result.verdict.usage, float(self.result.algbw or 0)
        if usage is None:
            return [0.0] * len(self.rates)
        pairs = zip(usage.loads, self.rates, strict=True)
        return [float(load) * algbw / rate for load, rate in pairs]

    @cached_property
    def limiting(self) -> set[int]:
        topology, limit = self.result.topology, self.result.bottleneck
        links = limit.links if limit else ()
        return {topology.link_index[topology.find(a), topology.find(b)] for a, b, _ in links}

    @cached_property
    def slow(self) -> dict[int, Fraction]:
        """The links that are slower than their like, with the rate of those."""
        return slow_links(self.result.topology)

    @cached_property
    def inside(self) -> set[int]:
        """The nodes on the smaller side of the cut."""
        limit = self.result.bottleneck
        return set(map(self.result.topology.find, limit.nodes if limit else ()))

    @cached_property
    def layout(self) -> Layout:
        return lay_out(self.result.topology, self.inside)

    @cached_property
    def bundles(self) -> dict[Pair, list[int]]:
        """The links from each spot of the layout to each other."""
        spot_of = {node: s for s, nodes in enumerate(self.layout.members) for node in nodes}
        bundles = defaultdict(list)
        for index, link in enumerate(self.result.topology.links):
            bundles[spot_of[link.source], spot_of[link.target]].append(index)
        return dict(bundles)

    def mean_busy(self, links: Sequence[int]) -> float:
        return sum(self.busy[k] * self.rates[k] for k in links) / sum(self.rates[k] for k in links)


def load_picture(fabric: LinkLoads) -> Picture:
    """Every link, however many there are: those of each rate, from the busiest down."""
    by_rate = defaultdict(list)
    for rate, busy in zip(fabric.rates, fabric.busy, strict=True):
        by_rate[f"{decimal(rate)} GB/s"].append(busy)
    groups = sorted(by_rate.items(), key=lambda item: -len(item[1]))
    if len(groups) > 4:
        groups[3:] = [("other rates", [busy for _, loads in groups[3:] for busy in loads])]
    figure, panels = drawing.canvas(2.0, len(groups), sharey=True)
    for axes, (name, loads) in zip(panels, groups, strict=True):
        levels, counts = np.unique(np.round(loads, 3), return_counts=True)
        steps = levels[::-1], np.cumsum([0, *counts[::-1]])
        axes.stairs(*steps, fill=True, color=drawing.PALE, alpha=0.45)
        axes.stairs(*steps, baseline=None, color=drawing.BLUE, linewidth=2)
        title = f"{counted(len(loads), 'link')} of {name}"
        axes.set(title=title, xlim=(0, len(loads)), ylim=(0, 1.03))
        axes.locator_params(axis="y", nbins=5)
        drawing.whole_ticks(axes.xaxis)
        drawing.label_ticks(axes.yaxis, percent)
    panels[0].set_ylabel("load")
    caption = (
        "Every link in each direction, from the busiest down. What is blank is spare bandwidth."
    )
    return Picture("Load by kind of link", caption, figure)
