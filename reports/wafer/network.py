"""The micro-switches and links of one switch, written out."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tightcut.instances.errors import InputError, option
from tightcut.instances.wafer.switch import Switch
from tightcut.reports.answer import Printable
from tightcut.reports.text import counted, labelled, table

MAX_LISTED = 200_000
_MOST_PRINTED = 200


@dataclass(frozen=True, repr=False)
class Network(Printable):
    """What `switch` returns."""

    _switch: Switch

    def __repr__(self) -> str:
        return f"<Network: {self._switch}>"

    @property
    def counts(self) -> dict[str, int]:
        """The number of micro-switches of each kind."""
        return self._switch.census()

    def wiring(self) -> list[dict[str, Any]]:
        """Each micro-switch's `name` and `kind`, and the links on its `inputs` and `outputs`."""
        switch = self._switch
        if (size := sum(self.counts.values())) > MAX_LISTED:
            raise InputError(
                f"{switch} has {size:,} micro-switches; at most {MAX_LISTED:,} are listed"
            )
        return [
            {
                "name": str(part),
                "kind": part.kind,
                "inputs": [*map(str, switch.links(part, "in"))],
                "outputs": [*map(str, switch.links(part, "out"))],
            }
            for part in sorted(switch.micro_switches(), key=switch.stage)
        ]

    def summary(self) -> str:
        switch, size = self._switch, sum(self.counts.values())
        lines = [
            f"{switch}: {counted(size, 'part')} in {counted(2 * switch.depth + 1, 'stage')}",
            *labelled((kind, f"{count:,}") for kind, count in self.counts.items() if count),
        ]
        if size <= _MOST_PRINTED:
            lines += ["", *table(["part", "links in", "links out"], self._rows(), labels=3)]
        elif size <= MAX_LISTED:
            lines.append(f"{option('json')} lists them")
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        switch = self._switch
        return {
            "ports": switch.ports,
            "middles": switch.middles,
            "counts": self.counts,
            "wiring": self.wiring() if sum(self.counts.values()) <= MAX_LISTED else None,
        }

    def _rows(self) -> Iterator[list[str]]:
        for part in self.wiring():
            yield [part["name"], " ".join(part["inputs"]), " ".join(part["outputs"])]
