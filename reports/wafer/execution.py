"""The outcome of pushing arrays through a routing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tightcut.reports.answer import Printable
from tightcut.reports.text import counted


@dataclass(frozen=True)
class Execution(Printable):
    """`outputs[phase][worker]` is the array that a worker received, by its port as first stated."""

    correct: bool
    length: int
    dtype: str
    outputs: Sequence[Mapping[int, Any]] = field(repr=False)

    def summary(self) -> str:
        verdict = "correct: every output equals" if self.correct else "WRONG: outputs differ from"
        return (
            f"{verdict} NumPy's\n  {self.length:,} {self.dtype} elements at each port, "
            f"{counted(len(self.outputs), 'phase')}, in a software model of the micro-switches"
        )

    def to_dict(self) -> dict[str, Any]:
        phases = len(self.outputs)
        return {
            "correct": self.correct,
            "length": self.length,
            "dtype": self.dtype,
            "phases": phases,
        }
