"""`torch_backend`, and its choice between a schedule and the library. PyTorch is not needed here."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum

from tightcut.collective.running.repertoire import Key, Repertoire, Schedules
from tightcut.instances.errors import InputError, choose, quoted
from tightcut.runtimes.processes import Backend, require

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


def torch_backend(schedules: Schedules, *, library: str | None = None, use: str = "faster") -> str:
    """Register a torch.distributed back end that runs these schedules, and return its name.

    A script changes one line: `init_process_group(tightcut.torch_backend("schedules"))`.

    Args:
        schedules: A result, a solution file or a folder of them, or a list of those.
        library: What carries our messages, and runs every call that we do not: "gloo" or "nccl".
            By default NCCL for tensors on a GPU, and Gloo for the others.
        use: With "faster", the first call of each power of two in size is timed both ways, and
            the faster is kept. With "always", every call that has a schedule runs on it.
    """
    if library not in (None, "gloo", "nccl"):
        raise InputError(f"unknown library {quoted(library)}; choose from gloo, nccl")
    chosen, repertoire = choose(Use, use, "use"), Repertoire.load(schedules)
    require(Backend.TORCH)
    from tightcut.collective.running.process_group import register

    return register(repertoire, library, chosen)
