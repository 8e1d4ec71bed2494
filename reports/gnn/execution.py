"""What running, training and exporting a partition return."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tightcut.instances.files import FilePath, write_whole
from tightcut.reports.answer import Printable
from tightcut.reports.text import counted, labelled, plain, table

# For a comparison in double precision, relative to the largest output or gradient.
MAX_DIFFERENCE = 1e-9


@dataclass(frozen=True)
class Execution(Printable):
    """The counts are sums over the mini-batches.

    `differences` has each model that was run in processes, against a single process.
    """

    is_equal: bool
    parts: int
    batches: int
    edges: int
    rows_loaded: int
    rows_shuffled: int
    differences: Mapping[str, float]

    @property
    def correct(self) -> bool:
        return self.is_equal and all(
            difference <= MAX_DIFFERENCE for difference in self.differences.values()
        )

    def summary(self) -> str:
        rows = [
            ("plans", "checked: each edge computed once, each row loaded once, messages matched"),
            ("computed", counted(self.edges, "edge")),
            ("rows", f"{self.rows_loaded:,} loaded, {self.rows_shuffled:,} shuffled forwards"),
            (
                "NumPy",
                f"outputs and gradients {'equal' if self.is_equal else 'are NOT'} one device's",
            ),
        ]
        rows += [(model, _as_text(difference)) for model, difference in self.differences.items()]
        size = f"{self.batches} mini-batches on {counted(self.parts, 'part')}"
        return "\n".join([f"{'correct' if self.correct else 'WRONG'}: {size}", *labelled(rows)])

    def to_dict(self) -> dict[str, Any]:
        names = ("correct", "batches", "edges", "rows_loaded", "rows_shuffled", "differences")
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True)
class Training(Printable):
    """`losses` has each epoch's mean. `weights` are those of the best validated epoch, by name.

    The rest is measured over all `batches` of training, without validation. `seconds` is the mean
    wall-clock time of a process in each stage, waiting included. The counts are sums over them.
    """

    model: str
    processes: int
    losses: tuple[float, ...]
    validation_accuracy: float | None
    test_accuracy: float | None
    difference: float
    weights: Mapping[str, Any] = field(repr=False)
    mode: str
    is_emulated: bool
    batches: int
    seconds: Mapping[str, float]
    bytes_sent: Mapping[str, int]
    rows_loaded: int
    host_rows: int
    edges: int

    @property
    def correct(self) -> bool:
        """Whether the first mini-batch gave the outputs and gradients of a single process."""
        return self.difference <= MAX_DIFFERENCE

    def save(self, path: FilePath) -> None:
        """Write the weights as an .npz file, whole or not at all."""
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, **self.weights)
        write_whole(path, buffer.getvalue())

    def summary(self) -> str:
        rows = [("loss", f"{self.losses[0]:.3g} at first, {self.losses[-1]:.3g} at last")]
        accuracies = {"validation": self.validation_accuracy, "test": self.test_accuracy}
        rows += [(name, f"{a:.1%} accurate") for name, a in accuracies.items() if a is not None]
        rows.append(("check", _as_text(self.difference)))
        size = f"{counted(len(self.losses), 'epoch')} in "
        size += counted(self.processes, "process", "processes")
        head = f"{'trained' if self.correct else 'WRONG'}: {self.model}, {size}, {self.mode}"
        head += ", on emulated links" if self.is_emulated else ""
        return "\n".join([head, *labelled(rows), *self._measurements()])

    def _measurements(self) -> list[str]:
        counts = (self.rows_loaded, self.host_rows, self.edges)
        loaded, from_host, edges = (f"{count / self.batches:,.0f}" for count in counts)
        stages = [(name, seconds, self.bytes_sent[name]) for name, seconds in self.seconds.items()]
        stages.append(("all", sum(self.seconds.values()), sum(self.bytes_sent.values())))
        cells = [
            (name, f"{1e3 * seconds / self.batches:,.2f}", f"{sent / 1e6 / self.batches:,.3f}")
            for name, seconds, sent in stages
        ]
        head = (
            f"Measured for a mini-batch: {loaded} rows loaded, {from_host} of them from the host, "
        )
        return [f"{head}and {edges} edges.", *table(("stage", "ms", "MB sent"), cells)]

    def to_dict(self) -> dict[str, Any]:
        names = (
            "correct",
            "model",
            "is_emulated",
            "processes",
            "validation_accuracy",
            "test_accuracy",
        )
        measured = ("mode", "batches", "seconds", "bytes_sent", "rows_loaded", "host_rows", "edges")
        keys = {name: getattr(self, name) for name in (*names, *measured)}
        return keys | {"difference": self.difference, "losses": list(self.losses)}


@dataclass(frozen=True)
class Export(Printable):
    """`rows` is "id" if a row is found by its vertex's id, and "order" if by its place."""

    format: str
    path: str
    vertices: int
    part_count: int
    rows: str
    row_count: int
    caution: str | None = None

    def summary(self) -> str:
        size = (
            f"{counted(self.vertices, 'vertex', 'vertices')} in {counted(self.part_count, 'part')}"
        )
        lines = [f"wrote {plain(self.path)}: {size}, as {self.format}"]
        if spare := self.row_count - self.vertices:
            lines.append(f"Row i is vertex i. {counted(spare, 'unused id')} got the parts in turn.")
        return "\n".join([*lines, *filter(None, [self.caution])])

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))


def _as_text(difference: float) -> str:
    return f"outputs and gradients differ from a single process's by {difference:.1e} (relative)"
