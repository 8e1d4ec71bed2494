"""The choice between our schedule and the library's own collective."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum

from tightcut.collective.running.repertoire import Key, Repertoire

LEAST_MEASURED = 64 << 10  # Bytes. Below this the library's compiled loop always wins.
_MARGIN = 0.95  # Ours must take less than this part of the library's time, so noise decides little.


class Use(StrEnum):
    FASTER = "faster"
    ALWAYS = "always"


@dataclass
class Dispatcher:
    """Says which calls of one group run on our schedules. All its ranks get the same answers.

    `race` runs a collective of some bytes both ways, and gives the slowest rank's seconds for
    ours and for the library's. It is called once for each power of two.
    """

    repertoire: Repertoire
    use: Use
    wins: dict[tuple[Key, int, str], bool] = field(default_factory=dict)

    def is_ours(
        self, key: Key, size: int, device: str, race: Callable[[], tuple[float, float]]
    ) -> bool:
        if not size or not self.repertoire.serves(key, size):
            return False
        if self.use is Use.ALWAYS:
            return True
        if size < LEAST_MEASURED:
            return False
        if (kind := (key, size.bit_length(), device)) not in self.wins:
            ours, library = race()
            self.wins[kind] = ours < _MARGIN * library
        return self.wins[kind]
