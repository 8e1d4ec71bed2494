"""The fabric, with the load of each link and the cut or the links that set the bound."""

from collections import defaultdict
from collections.abc import Sequence, Set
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

from tightcut.reports.pages.collective.layout import WIDTH, Layout, Pair
from tightcut.reports.pages.collective.loads import LinkLoads
from tightcut.reports.pages.kit import drawing
from tightcut.reports.pages.kit.content import Picture
from tightcut.reports.pages.kit.drawing import ALERT, INK, MUTED, SCALE, short
from tightcut.reports.text import counted, decimal, percent

_MOST_SLOW_NOTES = 8  # Cables that are slower than their like, and are labelled so.
_MOST_NOTES = 4  # Limiting cables that get their rate written on them.


def fabric_picture(fabric: LinkLoads) -> Picture:
    result, layout = fabric.result, fabric.layout
    figure, (axes,) = drawing.canvas(layout.height + 0.75)
    axes.set(xlim=(-0.1, WIDTH + 0.1), ylim=(-0.05, layout.height + 0.1))
    axes.set_axis_off()
    _draw_links(axes, fabric)
    is_numbered = _draw_nodes(axes, fabric)
    heading = f"{result.collective} on {counted(result.ranks, 'rank')}"
    caption = "Thicker cables are faster."
    if result.algbw:
        heading += f": {result.status}, algbw {decimal(result.algbw)} GB/s"
        caption = (
            f"Each half of a cable shows the load of the data that arrives at its end. {caption}"
        )
        shades = ScalarMappable(Normalize(0, 1), SCALE)
        ticks = drawing.colour_bar(axes, shades, "link load", shrink=0.7, aspect=28, pad=0.005)
        drawing.label_ticks(ticks, percent)
    axes.set_title(heading, fontweight="bold")
    drawing.legend(figure, _key(fabric))
    if is_numbered:
        caption += " Where a name does not fit, a GPU has its rank."
    if layout.is_crowded:
        caption += " Cables that pass over other nodes are faint."
    if layout.is_folded:
        caption += (
            " The fabric is folded: nodes that are wired much alike are drawn as one, and the links"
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


def _draw_links(axes: Axes, fabric: LinkLoads) -> None:
    layout, bundles, fastest = fabric.layout, fabric.bundles, max(fabric.rates, default=1)
    thickest = float(np.clip(9 * layout.spacing, 1.3, 4.2))
    limited = [pair for pair, links in bundles.items() if not fabric.limiting.isdisjoint(links)]
    thickest *= 0.7 if len(limited) > _MOST_NOTES else 1

    def draw(pairs: Sequence[Pair], outline: float = 0, alpha: float = 1) -> None:
        if not pairs:
            return
        pieces, widths = [], []
        for start, end in pairs:
            points = _curve(layout, start, end)
            rate = max(fabric.rates[k] for k in bundles[start, end])
            is_shared = start != end and (end, start) in bundles
            pieces.append(points[len(points) // 2 :] if is_shared else points)
            widths.append(outline + thickest * (0.3 + 0.7 * (rate / fastest) ** 0.75))
        loads = SCALE([fabric.mean_busy(bundles[pair]) for pair in pairs])
        colours = ALERT if outline else loads if fabric.result.algbw else drawing.RULE
        lines = LineCollection(pieces, colors=colours, linewidths=widths, alpha=alpha)
        lines.set_rasterized(len(pairs) > drawing.MOST_SHAPES // 2)
        axes.add_collection(lines)

    is_crowded = layout.is_crowded
    others = sorted(bundles.keys() - limited)
    passing = {pair for pair in others if is_crowded and layout.cables[min(pair), max(pair)]}
    draw(sorted(passing), alpha=0.16)
    draw([pair for pair in others if pair not in passing])
    draw(limited, outline=5 if len(limited) <= _MOST_NOTES else 2.8 if len(limited) <= 64 else 1.4)
    draw(limited)
    noted = limited if len(limited) <= _MOST_NOTES and not is_crowded else []
    if layout.is_folded and len(layout.cables) <= 14:
        noted = [*noted, *(pair for pair in bundles if not {pair, pair[::-1]} & {*noted})]
    slow = [pair for pair, links in bundles.items() if not fabric.slow.keys().isdisjoint(links)]
    _note_links(axes, fabric, [*slow[: 2 * _MOST_SLOW_NOTES], *noted], set(limited))


def _note_links(axes: Axes, fabric: LinkLoads, pairs: Sequence[Pair], limited: Set[Pair]) -> None:
    """Write the rate on each cable, unless an earlier note is in the way."""
    taken: list[tuple[float, float, float]] = []
    for pair in pairs:
        links, points = fabric.bundles[pair], _curve(fabric.layout, *pair)
        rates = sorted({fabric.rates[k] for k in links})
        text = " to ".join(map(decimal, dict.fromkeys([rates[0], rates[-1]]))) + " GB/s"
        x, y = points[len(points) // 2]
        text = text if len(links) == 1 else f"{len(links):,} \u00d7 {text}"
        if slow := [k for k in links if k in fabric.slow]:
            worst = min(slow, key=fabric.rates.__getitem__)
            text = f"slow: {decimal(fabric.rates[worst])} of {decimal(fabric.slow[worst])} GB/s"
        reach = 0.037 * len(text) + 0.04
        if any(abs(x - u) < reach + other and abs(y - v) < 0.2 for u, v, other in taken):
            continue
        taken.append((x, y, reach))
        shade = ALERT if pair in limited or slow else MUTED
        axes.text(
            x,
            y,
            text,
            color=shade,
            size=8.5,
            zorder=6 if slow else 3,
            ha="center",
            va="center",
            bbox={"boxstyle": "round,pad=0.25", "fc": "white", "ec": shade, "lw": 0.7},
        )


def _draw_nodes(axes: Axes, fabric: LinkLoads) -> bool:
    """Names where they fit, or else ranks, or else dots. Returns whether ranks stand for names."""
    topology, layout = fabric.result.topology, fabric.layout
    rank_of = {node: rank for rank, node in enumerate(topology.ranks)}
    rows = defaultdict(list)
    for (first, *rest), (x, y) in zip(layout.members, layout.places, strict=True):
        label = short(topology.names[first], 18) + (f"\nand {len(rest):,} alike" if rest else "")
        rows[first in rank_of, 0 if first in rank_of else y].append((first, x, y, label))
    is_numbered = False
    for (is_rank, _), row in rows.items():
        xs = sorted(x for _, x, _, _ in row)
        room = 66 * (layout.spacing if is_rank else min(np.diff(xs), default=WIDTH))
        longest = max(len(line) for *_, label in row for line in label.split("\n"))
        size = min(9, room / (0.62 * longest + 1.5))
        dots = defaultdict(list)
        for node, x, y, label in row:
            look = _look(is_rank, node in fabric.inside)
            if size >= 6 or (node in fabric.inside and len(fabric.inside) == 1 and room < 13):
                box = {"boxstyle": f"round,pad=0.4,rounding_size={0.8 if is_rank else 0.2}", **look}
                axes.text(
                    x, y, label, size=max(size, 6), ha="center", va="center", bbox=box, zorder=5
                )
                continue
            dots[node in fabric.inside].append((x, y))
            if is_rank and room >= 13 and len(row) <= 256:
                text = "+" * ("\n" in label)
                axes.text(
                    x, y, f"{rank_of[node]}{text}", size=6.5, ha="center", va="center", zorder=4
                )
                is_numbered = True
        is_large = is_rank and len(row) <= 256
        area = float(np.clip(0.86 * room, 3, 19) if is_large else np.clip(room / 2.5, 3, 11)) ** 2
        for is_inside, points in dots.items():
            across, up = np.transpose(points)
            look = _look(is_rank, is_inside)
            axes.scatter(across, up, area, marker="o" if is_rank else "s", zorder=3, **look)
    return is_numbered


def _look(is_rank: bool, is_inside: bool) -> dict[str, Any]:
    if is_inside:
        return {"fc": drawing.WASH, "ec": ALERT, "lw": 1.8}
    return {"fc": "white" if is_rank else drawing.FAINT, "ec": INK if is_rank else MUTED, "lw": 0.8}


def _key(fabric: LinkLoads) -> list[tuple[Artist, str]]:
    entries: list[tuple[Artist, str]] = []
    if (limit := fabric.result.bottleneck) and limit.links:
        links = f"{counted(len(limit.links), 'link')}, {decimal(limit.bandwidth)} GB/s in all"
        kind = "limiting cut" if limit.nodes else "links that set the bound"
        entries.append((Line2D([], [], color=ALERT, linewidth=3), f"{kind}: {links}"))
        if limit.nodes:
            side = f"its {'receiving' if limit.inward else 'sending'} side"
            entries.append((Patch(**_look(is_rank=True, is_inside=True)), side))
    return entries
