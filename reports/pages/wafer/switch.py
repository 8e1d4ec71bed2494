"""A wafer switch as its micro-switches and links, with each flow in a colour."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from tightcut.certificates.wafer.wiring import Circuit
from tightcut.instances.wafer.flows import Flow
from tightcut.instances.wafer.switch import SIDES, Part, Path, Switch
from tightcut.reports.pages.collective.layout import Point
from tightcut.reports.pages.kit import drawing
from tightcut.reports.text import first_few

MOST_ROWS = 100  # Of links down the figure. Beyond it, inner levels become closed boxes.
MOST_PORTS = 1024  # A larger switch is not drawn.

_HALF_WIDTH = 0.17  # Of a box, in stages.
_MOST_INCHES = 11
_NAME_INCHES = 0.3  # The height that a box and its name need.
_MOST_IDLE_MIDDLES = 8  # With more middles, only those in use are drawn.


@dataclass
class Floorplan:
    """Where things are. x counts stages, and y runs from 0 at the top to 1.

    A link runs from `starts[link]` to `ends[link]`. Networks at the level `depth` are closed boxes,
    unless that is the innermost.
    """

    switch: Switch
    middles: Sequence[int]
    depth: int
    boxes: dict[Part, tuple[float, float, float]] = field(default_factory=dict)
    starts: dict[Part, Point] = field(default_factory=dict)
    ends: dict[Part, Point] = field(default_factory=dict)

    @classmethod
    def of(cls, switch: Switch, circuit: Circuit) -> "Floorplan":
        """As many levels as stay legible. Of many middles, only those in use are drawn."""
        middles = list(range(switch.middles))
        if switch.middles > _MOST_IDLE_MIDDLES:
            middles = sorted({m for _, link in circuit for m in link.within} or {0})
        plan = cls(switch, middles, switch.depth)
        while plan.depth > 1 and plan.rows > MOST_ROWS:
            plan.depth -= 1
        plan._place((), 0, 1)
        for port in range(switch.ports):
            link_in, link_out = Part((), "in", port), Part((), "out", port)
            plan.starts[link_in] = -0.55, plan.ends[link_in][1]
            plan.ends[link_out] = 2 * plan.depth + 0.55, plan.starts[link_out][1]
        return plan

    @property
    def rows(self) -> int:
        return max(
            self.switch.ports, int(len(self.middles) ** self.depth) * self.switch.widths[self.depth]
        )

    @property
    def height(self) -> float:
        """Of the drawing, in inches."""
        return float(np.clip(0.25 * self.rows + 0.6, 2.6, _MOST_INCHES))

    @property
    def is_named(self) -> bool:
        return len(self.named) == len(self.boxes)

    @cached_property
    def named(self) -> list[Part]:
        """The boxes with room for a name above them. Of crowded outer ones, every few."""
        columns = defaultdict(list)
        for part, (x, _, _) in self.boxes.items():
            columns[x].append(part)
        named = []
        for parts in columns.values():
            every = math.ceil(len(parts) * _NAME_INCHES / self.height)
            named += parts[::every] if every == 1 or not parts[0].within else []
        return named

    def _place(self, within: Path, top: float, bottom: float) -> None:
        level, width = len(within), self.switch.widths[len(within)]
        if level == self.depth:
            links = {side: [Part(within, side, port) for port in range(width)] for side in SIDES}
            kind = "rd" if level == self.switch.depth else "network"
            self._box(Part(within, kind), level, (top + bottom) / 2, 0.36 * (bottom - top), links)
            return
        pitch = (bottom - top) / -(-width // 2)
        for side, x in zip(SIDES, (level, 2 * self.depth - level), strict=True):
            for port in range(0, width, 2):
                part = self.switch.at_port(within, side, port)
                links = {s: self._drawn(self.switch.links(part, s), level) for s in SIDES}
                reach = min(0.36 * pitch, 1.6 / self.rows + 0.012)
                self._box(part, x, top + pitch * (port / 2 + 0.5), reach, links)
        share = (bottom - top) / len(self.middles)
        for row, middle in enumerate(self.middles):
            self._place((*within, middle), top + share * (row + 0.03), top + share * (row + 0.97))

    def _drawn(self, links: Iterable[Part], level: int) -> list[Part]:
        return [k for k in links if len(k.within) == level or k.within[-1] in self.middles]

    def _box(
        self, part: Part, x: float, y: float, reach: float, links: Mapping[str, Sequence[Part]]
    ) -> None:
        self.boxes[part] = x, y, reach
        for side, pins, edge in (("in", self.ends, -1), ("out", self.starts, 1)):
            for pin, link in enumerate(links[side]):
                offset = reach * ((2 * pin + 1) / len(links[side]) - 1)
                pins[link] = x + edge * _HALF_WIDTH, y + offset


def flows_on_links(flows: Sequence[tuple[int, Flow]], circuit: Circuit) -> dict[Part, int]:
    """The number of the flow on each link that is in use."""
    carried = {
        Part((), side, port): number
        for number, flow in flows
        for side in SIDES
        for port in flow.ports(side)
    }
    for before, after in circuit:
        carried[after] = carried[before]
    return carried


def switch_figure(plan: Floorplan, flows: Sequence[tuple[int, Flow]], circuit: Circuit) -> Figure:
    """`flows` come with their numbers. Without a circuit, only their ports are coloured."""
    named = dict(flows)
    key_rows = -(-min(len(named), len(drawing.COLOURS)) // 3)
    height = plan.height
    figure, (axes,) = drawing.canvas(height + 0.22 * key_rows)
    axes.set(xlim=(-0.8, 2 * plan.depth + 0.8), ylim=(1.01, -0.1 / height))
    axes.set_axis_off()
    carried = flows_on_links(flows, circuit)
    shades = {number: drawing.colour(i) for i, number in enumerate(named)}
    thickness = float(np.clip(12 * height / plan.rows, 0.7, 2.2))

    wires = {link: (start, plan.ends[link]) for link, start in plan.starts.items()}
    idle = [wire for link, wire in wires.items() if link not in carried]
    _lines(axes, idle, colors="#d5dbe1", linewidths=0.7)
    dead = [wires[link] for link in plan.switch.dead if link in wires]
    _lines(axes, dead, colors=drawing.ALERT, linewidths=1.2, linestyles=":")
    _draw_boxes(axes, plan)
    lit = [(wire, carried[link]) for link, wire in wires.items() if link in carried]
    lit += _inside_boxes(plan, circuit, carried)
    colours = [shades[number] for _, number in lit]
    _lines(
        axes, [w for w, _ in lit], colors=colours, linewidths=thickness, capstyle="round", zorder=3
    )
    _label(axes, plan, height)
    if len(named) <= len(drawing.COLOURS):
        whole = defaultdict(list)
        for number, flow in flows:
            whole[number].append(flow)
        entries = [
            (Line2D([], [], color=shades[n], linewidth=3), f"flow {n}: {_ports(pieces)}")
            for n, pieces in whole.items()
        ]
        drawing.legend(
            figure, entries, columns=4 if max((len(t) for _, t in entries), default=0) < 26 else 3
        )
    return figure


def _ports(pieces: Sequence[Flow]) -> str:
    inputs, outputs = (
        ",".join(first_few(sorted({p for f in pieces for p in f.ports(side)}), 4)) for side in SIDES
    )
    inputs, outputs = (ports.replace(",and", " and") for ports in (inputs, outputs))
    return f"{inputs} \u2192 {'the same' if inputs == outputs and len(inputs) > 8 else outputs}"


def _lines(axes: Axes, wires: Sequence[tuple[Point, Point]], **look: Any) -> None:
    if wires:
        as_pixels = len(wires) > drawing.MOST_SHAPES // 2
        axes.add_collection(LineCollection(wires, rasterized=as_pixels, **look))


def _inside_boxes(
    plan: Floorplan, circuit: Circuit, carried: Mapping[Part, int]
) -> list[tuple[tuple[Point, Point], int]]:
    """The connections of each micro-switch. In a closed box, a flow's links meet at one point."""
    wires = [
        ((plan.ends[before], plan.starts[after]), carried[after])
        for before, after in circuit
        if before in plan.ends and after in plan.starts
    ]
    pins = defaultdict(list)
    for link, number in carried.items():
        if len(link.within) == plan.depth < plan.switch.depth:
            pins[link.within, number].append(
                (plan.ends if link.kind == "in" else plan.starts)[link]
            )
    for (_, number), points in pins.items():
        hub = plan.depth, float(np.mean([y for _, y in points]))
        wires += [((point, hub), number) for point in points]
    return wires


def _draw_boxes(axes: Axes, plan: Floorplan) -> None:
    corners = [
        [(x + dx * _HALF_WIDTH, y + dy * reach) for dx, dy in ((-1, -1), (1, -1), (1, 1), (-1, 1))]
        for x, y, reach in plan.boxes.values()
    ]
    is_dead = [part in plan.switch.dead for part in plan.boxes]
    faces = ["#f8c4ab" if dead else "#f6f8fa" for dead in is_dead]
    edges = [drawing.ALERT if dead else "#9aa6b2" for dead in is_dead]
    axes.add_collection(PolyCollection(corners, fc=faces, ec=edges, linewidths=0.7, zorder=2))


def _label(axes: Axes, plan: Floorplan, height: float) -> None:
    look: dict[str, Any] = {"color": drawing.MUTED, "size": 8, "va": "center"}
    every = 1 << max(0, (int(plan.switch.ports * 0.17 / height)).bit_length())
    for port in range(0, plan.switch.ports, every):
        (left, y), (right, _) = plan.starts[Part((), "in", port)], plan.ends[Part((), "out", port)]
        axes.text(left - 0.05, y, str(port), ha="right", **look)
        axes.text(right + 0.05, y, str(port), ha="left", **look)
    for part in plan.named:
        column, y, reach = plan.boxes[part]
        name = "/".join(map(str, part.within)) + "/" if part.kind == "network" else str(part)
        axes.text(
            column,
            y - reach,
            name,
            ha="center",
            va="bottom",
            size=6.5,
            color=drawing.MUTED,
            zorder=4,
        )
    for x in range(2 * plan.depth + 1):
        stage = "R: adds" if x < plan.depth else "D: copies"
        if x == plan.depth:
            inner = plan.switch.widths[x]
            stage = "RD: both" if x == plan.switch.depth else f"{inner}-port networks"
        axes.text(x, 1.02, stage, ha="center", transform=axes.get_xaxis_transform(), **look)
