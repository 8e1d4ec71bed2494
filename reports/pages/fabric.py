"""The fabric, with the load of each link and the cut or the links that set the bound."""

from collections import defaultdict
from collections.abc import Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import NDArray

from tightcut.reports.collective.result import Result
from tightcut.reports.pages import drawing
from tightcut.reports.pages.content import Picture
from tightcut.reports.pages.drawing import ALERT, INK, MUTED, SCALE, short
from tightcut.reports.pages.layout import WIDTH, Layout, Pair, lay_out
from tightcut.reports.text import counted, decimal

_WASH = "#fde3d6"
_MOST_NOTES = 4


@dataclass(frozen=True)
class Fabric:
    """What the figures and tables of a result's links need. Links go by position."""

    result: Result

    @cached_property
    def rates(self) -> list[float]:
        return [float(link.bandwidth) for link in self.result.topology.links]

    @cached_property
    def busy(self) -> list[float]:
        """The part of each link's bandwidth that the schedule uses."""
        usage, algbw = self.result._verdict.usage, float(self.result.algbw or 0)
        loads = usage.loads if usage else [0] * len(self.rates)
        return [float(load) * algbw / rate for load, rate in zip(loads, self.rates, strict=True)]

    @cached_property
    def limiting(self) -> set[int]:
        topology, limit = self.result.topology, self.result.bottleneck
        ends = (
            ((topology.find(k.source), topology.find(k.target)) for k in limit.links)
            if limit
            else ()
        )
        return {topology.link_index[pair] for pair in ends}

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


def fabric_picture(fabric: Fabric) -> Picture:
    result, layout = fabric.result, fabric.layout
    figure, (axes,) = drawing.canvas(layout.height + 0.75)
    axes.set(xlim=(-0.1, WIDTH + 0.1), ylim=(0, layout.height))
    axes.set_axis_off()
    _draw_links(axes, fabric)
    _draw_nodes(axes, fabric)
    heading = f"{result.collective} on {counted(result.ranks, 'rank')}: {result.status}"
    caption = "Thicker cables are faster."
    if result.algbw:
        heading += f", algbw {decimal(result.algbw)} GB/s"
        caption = (
            f"Each half of a cable shows the load of the data that arrives at its end. {caption}"
        )
        shades = ScalarMappable(Normalize(0, 1), SCALE)
        ticks = drawing.colour_bar(axes, shades, "link load", shrink=0.7, aspect=28, pad=0.005)
        drawing.label_ticks(ticks, drawing.as_percent)
    axes.set_title(heading, fontweight="bold")
    drawing.legend(figure, _key(fabric))
    if layout.is_folded:
        caption += (
            " The fabric is folded: nodes that are wired alike are drawn as one, and the links"
            " between two such groups as one cable with their mean load."
        )
    return Picture("Fabric and link loads" if result.algbw else "Fabric", caption, figure)


def _curve(layout: Layout, start: int, end: int) -> NDArray[np.float64]:
    """Points along a cable, the middle one halfway."""
    a, b = np.array(layout.places[start]), np.array(layout.places[end])
    if (bend := layout.cables[min(start, end), max(start, end)]) is None:
        return np.linspace(a, b, 3)
    t = np.linspace(0, 1, 21)[:, None]
    loop = np.sin(2 * np.pi * t) * [0.3, 0] * (start == end)
    return np.array((1 - t) ** 2 * a + 2 * t * (1 - t) * np.array(bend) + t**2 * b + loop)


def _draw_links(axes: Axes, fabric: Fabric) -> None:
    layout, bundles, fastest = fabric.layout, fabric.bundles, max(fabric.rates, default=1)
    thickest = float(np.clip(9 * layout.spacing, 1.3, 4.2))
    pieces, widths, loads, halos = [], [], [], []
    limited = [pair for pair, links in bundles.items() if not fabric.limiting.isdisjoint(links)]
    for (start, end), links in sorted(bundles.items(), key=lambda item: item[0] in limited[:64]):
        points, rate = _curve(layout, start, end), max(fabric.rates[k] for k in links)
        is_shared = start != end and (end, start) in bundles
        pieces.append(points[len(points) // 2 :] if is_shared else points)
        widths.append(thickest * (0.25 + 0.75 * (rate / fastest) ** 0.75))
        loads.append(fabric.mean_busy(links))
        if not fabric.limiting.isdisjoint(links):
            halos.append((pieces[-1], widths[-1] + min(3, thickest * 0.7)))
    as_pixels = len(pieces) > drawing.MOST_SHAPES
    if halos:
        outlines, thickness = zip(*halos, strict=True)
        axes.add_collection(
            LineCollection(outlines, colors=ALERT, linewidths=thickness, rasterized=as_pixels)
        )
    colours = SCALE(loads) if fabric.result.algbw else drawing.RULE
    axes.add_collection(
        LineCollection(pieces, colors=colours, linewidths=widths, rasterized=as_pixels)
    )
    noted = limited if len(limited) <= _MOST_NOTES else []
    if layout.is_folded and len(layout.cables) <= 14:
        noted = [*noted, *(pair for pair in bundles if not {pair, pair[::-1]} & {*noted})]
    _note_links(axes, fabric, noted, set(limited))


def _note_links(axes: Axes, fabric: Fabric, pairs: Sequence[Pair], limited: Set[Pair]) -> None:
    for pair in {frozenset(pair): pair for pair in reversed(pairs)}.values():
        links, points = fabric.bundles[pair], _curve(fabric.layout, *pair)
        rates = sorted({fabric.rates[k] for k in links})
        text = " to ".join(map(decimal, dict.fromkeys([rates[0], rates[-1]]))) + " GB/s"
        shade = ALERT if pair in limited else MUTED
        axes.text(
            *points[len(points) // 2],
            text if len(links) == 1 else f"{len(links):,} \u00d7 {text}",
            color=shade,
            size=8.5,
            ha="center",
            va="center",
            bbox={"boxstyle": "round,pad=0.25", "fc": "white", "ec": shade, "lw": 0.7},
        )


def _draw_nodes(axes: Axes, fabric: Fabric) -> None:
    topology, layout = fabric.result.topology, fabric.layout
    labels = [
        short(topology.names[first], 18) + (f"\nand {len(rest):,} alike" if rest else "")
        for first, *rest in layout.members
    ]
    is_rank = [topology.nodes[nodes[0]].is_compute for nodes in layout.members]
    is_inside = [nodes[0] in fabric.inside for nodes in layout.members]
    in_row = np.unique([round(y, 6) for _, y in layout.places], return_counts=True)
    crowd = dict(zip(*in_row, strict=True))
    dots = defaultdict(list)
    for label, rank, inside, (x, y) in zip(labels, is_rank, is_inside, layout.places, strict=True):
        room = 72 * (layout.spacing if rank else 0.7 * WIDTH / crowd[round(y, 6)])
        size = min(9, room / (0.62 * max(map(len, label.split("\n"))) + 1.5))
        look = _look(rank, inside)
        if size >= 6.5:
            box = {"boxstyle": f"round,pad=0.4,rounding_size={0.8 if rank else 0.2}", **look}
            axes.text(x, y, label, size=size, ha="center", va="center", bbox=box)
        else:
            dots[rank, inside].append((x, y))
            if (rank and len(crowd) < 8 and layout.spacing > 0.12) or (
                inside and sum(is_inside) < 3
            ):
                backing = {"fc": "white", "ec": "none", "alpha": 0.85, "pad": 0.8}
                text = label.replace("\n", " ")
                axes.text(
                    x, y - 0.13, text, size=7, rotation=90, ha="center", va="top", bbox=backing
                )
    area = float(np.clip(40 * layout.spacing, 3, 13)) ** 2
    for (rank, inside), points in dots.items():
        marker, look = "o" if rank else "s", _look(rank, inside)
        axes.scatter(*np.transpose(points), s=area, marker=marker, zorder=3, **look)


def _look(is_rank: bool, is_inside: bool) -> dict[str, Any]:
    if is_inside:
        return {"fc": _WASH, "ec": ALERT, "lw": 1.8}
    return {"fc": "white" if is_rank else drawing.FAINT, "ec": INK if is_rank else MUTED, "lw": 0.8}


def _key(fabric: Fabric) -> list[tuple[Artist, str]]:
    entries: list[tuple[Artist, str]] = []
    if (limit := fabric.result.bottleneck) and limit.links:
        links = f"{counted(len(limit.links), 'link')}, {decimal(limit.bandwidth)} GB/s in all"
        kind = "limiting cut" if limit.nodes else "links that set the bound"
        entries.append((Line2D([], [], color=ALERT, linewidth=3), f"{kind}: {links}"))
        if limit.nodes:
            side = f"its {'receiving' if limit.inward else 'sending'} side"
            entries.append((Patch(**_look(is_rank=True, is_inside=True)), side))
    return entries


def load_picture(fabric: Fabric) -> Picture:
    """Every link, however many there are: those of each rate, from the busiest down."""
    by_rate = defaultdict(list)
    for rate, busy in zip(fabric.rates, fabric.busy, strict=True):
        by_rate[f"{decimal(rate)} GB/s"].append(busy)
    groups = sorted(by_rate.items(), key=lambda item: -len(item[1]))
    if len(groups) > 4:
        groups[3:] = [("other rates", [busy for _, loads in groups[3:] for busy in loads])]
    figure, panels = drawing.canvas(2.4, len(groups), sharey=True)
    for axes, (name, loads) in zip(panels, groups, strict=True):
        levels, counts = np.unique(np.round(loads, 3), return_counts=True)
        axes.stairs(levels[::-1], np.cumsum([0, *counts[::-1]]), fill=True, color="#2f7fb8")
        axes.set(
            title=f"{counted(len(loads), 'link')} of {name}", xlim=(0, len(loads)), ylim=(0, 1)
        )
        drawing.whole_ticks(axes.xaxis)
        drawing.label_ticks(axes.yaxis, drawing.as_percent)
    panels[0].set_ylabel("load")
    caption = (
        "Every link in each direction, from the busiest down. What is blank is spare bandwidth."
    )
    return Picture("Load by kind of link", caption, figure)
