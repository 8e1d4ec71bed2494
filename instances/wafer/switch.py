"""The switch Fred_m(P), as a network of micro-switches and links.

A network of more than two ports has an R for each pair of inputs, m middle networks of ceil(P/2)
ports, and a D for each pair of outputs. An odd last port has a demultiplexer and a multiplexer in
their place. A network of two ports is one RD. The wiring is a rule and not a list, since the whole
switch has m^depth RDs and a routing uses few of them.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

from tightcut.instances.errors import InputError, quoted, spelt
from tightcut.instances.exact import whole

MAX_PORTS = 16_384
MAX_MIDDLES = 1024

# The middle taken at each level, from the outside in. It names a network within the switch.
Path = tuple[int, ...]

SIDES = ("in", "out")
_NAME = re.compile(r"((?:\d{1,4}/){0,20})(?:(in|out|r|d)(\d{1,5})|(rd|demux|mux))", re.ASCII)


class Part(NamedTuple):
    """A micro-switch of the network `within`, or the link at one of that network's ports.

    `kind` is "r", "d", "rd", "demux" or "mux", or for a link "in" or "out".
    """

    within: Path
    kind: str
    number: int = 0

    def __str__(self) -> str:
        number = "" if self.kind in ("rd", "demux", "mux") else self.number
        return "/".join([*map(str, self.within), f"{self.kind}{number}"])


@dataclass(frozen=True)
class Switch:
    ports: int
    middles: int
    dead: frozenset[Part] = frozenset()

    def __str__(self) -> str:
        return f"Fred_{self.middles}({self.ports})"

    @cached_property
    def widths(self) -> tuple[int, ...]:
        """The number of ports of a network at each level."""
        widths = [self.ports]
        while widths[-1] > 2:
            widths.append((widths[-1] + 1) // 2)
        return tuple(widths)

    @cached_property
    def depth(self) -> int:
        """The number of levels at which a middle is chosen."""
        return len(self.widths) - 1

    def at_port(self, within: Path, side: str, port: int) -> Part:
        """The micro-switch that a port of the network `within` leads to."""
        if len(within) == self.depth:
            return Part(within, "rd")
        if port | 1 == self.widths[len(within)]:
            return Part(within, "demux" if side == "in" else "mux")
        return Part(within, "r" if side == "in" else "d", port // 2)

    def link(self, part: Part, side: str, pin: int) -> Part | None:
        """The link on an input or output pin of a micro-switch, if it has that pin."""
        within, kind, number = part
        width = self.widths[len(within)]
        if kind in ("demux", "mux"):
            number = width // 2
        if kind == "rd" or (side == "in") == (kind in ("r", "demux")):
            port = 2 * number + pin
            return Part(within, side, port) if 0 <= pin < 2 and port < width else None
        inner_side = "in" if side == "out" else "out"
        return Part((*within, pin), inner_side, number) if 0 <= pin < self.middles else None

    def links(self, part: Part, side: str) -> list[Part]:
        """The links on the inputs or on the outputs of a micro-switch, by pin."""
        pins = range(max(2, self.middles))
        return [link for pin in pins if (link := self.link(part, side, pin))]

    def stage(self, part: Part) -> int:
        """How many micro-switches lie between an input and this one."""
        return 2 * self.depth - len(part.within) if part.kind in ("d", "mux") else len(part.within)

    def has(self, part: Part) -> bool:
        within, kind, number = part
        if len(within) > self.depth or not all(0 <= middle < self.middles for middle in within):
            return False
        width = self.widths[len(within)]
        if kind in SIDES:
            return 0 <= number < width
        port = width - 1 if kind in ("demux", "mux") else 2 * number
        side = "out" if kind in ("d", "mux") else "in"
        return 0 <= port < width and self.at_port(within, side, port) == part

    def micro_switches(self) -> Iterator[Part]:
        for level, width in enumerate(self.widths):
            for within in product(range(self.middles), repeat=level):
                for side in SIDES if level < self.depth else SIDES[:1]:
                    yield from (self.at_port(within, side, port) for port in range(0, width, 2))

    def census(self) -> dict[str, int]:
        """The number of micro-switches of each kind."""
        outer = [(self.middles**level, width) for level, width in enumerate(self.widths[:-1])]
        pairs = sum(networks * (width // 2) for networks, width in outer)
        odd = sum(networks * (width % 2) for networks, width in outer)
        return {"r": pairs, "d": pairs, "rd": self.middles**self.depth, "demux": odd, "mux": odd}

    @cached_property
    def dead_links(self) -> tuple[Part, ...]:
        """The links that no flow may use: dead ones, and the outer ones of dead micro-switches."""
        links = {part for part in self.dead if part.kind in SIDES}
        for part in self.dead - links:
            around = (link for side in SIDES for link in self.links(part, side))
            links.update(link for link in around if link.within == part.within)
        return tuple(sorted(links))

    def with_middles(self, middles: int) -> Switch:
        """The same switch with another m. Dead parts of middles that it lacks go with them."""
        if middles == self.middles:
            return self
        resized = Switch(self.ports, middles)
        return replace(resized, dead=frozenset(filter(resized.has, self.dead)))


def parse_part(name: object) -> Part:
    match = _NAME.fullmatch(name.strip().lower()) if isinstance(name, str) else None
    if not match:
        raise InputError(
            f"{quoted(name)} names no micro-switch or link; write r0, 1/d2, 0/1/rd, 1/demux, "
            "1/mux, 2/in3 or 2/out3, where each number before a slash picks a middle"
        )
    within = tuple(map(int, match[1].split("/")[:-1]))
    return Part(within, match[2] or match[4], int(match[3] or 0))


def make_switch(ports: object, middles: object, dead: Iterable[object] = ()) -> Switch:
    switch = Switch(whole(ports, "ports", 1, MAX_PORTS), whole(middles, "middles", 1, MAX_MIDDLES))
    parts = [parse_part(name) for name in dead]
    for part in parts:
        if not switch.has(part):
            lister = spelt("`tightcut wafer switch`", "`tightcut.wafer.switch()`")
            raise InputError(f"{switch} has no {part}; {lister} lists its parts")
    return replace(switch, dead=frozenset(parts))
