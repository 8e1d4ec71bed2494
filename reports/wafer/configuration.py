"""The configuration table, row by row."""

from collections.abc import Iterable
from typing import NamedTuple

from tightcut.instances.errors import InputError
from tightcut.instances.tables import csv_bytes
from tightcut.schedules.wafer.solution import Solution


class Setting(NamedTuple):
    """`connections` are pairs of an input pin and an output pin."""

    switch: str
    phase: int
    round: int
    micro_switch: str
    connections: tuple[tuple[int, int], ...]

    @property
    def adds(self) -> bool:
        return len({pin for _, pin in self.connections}) < len(self.connections)

    @property
    def copies(self) -> bool:
        return len({pin for pin, _ in self.connections}) < len(self.connections)


def settings_of(solution: Solution, switch: str) -> list[Setting]:
    if solution.routing is None:
        raise InputError("this result has no routing, and so no configuration table")
    stage = solution.problem.switch.stage
    return [
        Setting(switch, phase, turn, str(part), tuple(sorted(one.settings[part])))
        for phase, rounds in enumerate(solution.routing.phases)
        for turn, one in enumerate(rounds)
        for part in sorted(one.settings, key=lambda part: (stage(part), part))
    ]


def settings_csv(rows: Iterable[Setting]) -> bytes:
    header = (*Setting._fields, "adds", "copies")
    return csv_bytes([header, *map(_cells, rows)])


def _cells(row: Setting) -> tuple[object, ...]:
    pins = " ".join(f"{a}>{b}" for a, b in row.connections)
    return row.switch, row.phase, row.round, row.micro_switch, pins, int(row.adds), int(row.copies)
