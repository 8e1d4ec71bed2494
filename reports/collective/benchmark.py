"""Measured times of our schedules and of a library's own collectives, and their file."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from fractions import Fraction
from itertools import groupby
from typing import Annotated, Any

import msgspec

from tightcut.instances.collective.problem import Collective
from tightcut.instances.errors import located
from tightcut.instances.exact import positive
from tightcut.instances.files import FilePath, read_text, write_whole
from tightcut.reports.answer import Printable
from tightcut.reports.text import counted, decimal, percent, plain, table
from tightcut.schedules.envelope import FORMAT, decode, kind_of

KIND = "bench"

_Positive = Annotated[float, msgspec.Meta(gt=0)]


@dataclass(frozen=True)
class Row:
    """One collective at one `size` in bytes. Times and rates are at the fabric's full scale.

    `seconds` and `library_seconds` are measured. `simulated_seconds` is for the same schedule in
    as many `chunks`, and `certified` is its proved steady-state algbw, as a fraction of GB/s.
    """

    collective: Collective
    root: int | None
    size: Annotated[int, msgspec.Meta(gt=0)]
    chunks: int
    seconds: _Positive
    library_seconds: _Positive
    simulated_seconds: _Positive
    certified: str
    correct: bool

    @property
    def name(self) -> str:
        return f"{self.collective}, root {self.root}" if self.root else str(self.collective)

    @property
    def algbw(self) -> float:
        return self.size / self.seconds / 1e9

    @property
    def library_algbw(self) -> float:
        return self.size / self.library_seconds / 1e9

    @property
    def simulated_algbw(self) -> float:
        return self.size / self.simulated_seconds / 1e9

    @property
    def certified_algbw(self) -> float:
        return float(Fraction(self.certified))


@dataclass(frozen=True)
class Benchmark(Printable):
    """What `bench` returns. `network` is "emulated", "loopback" or "launcher".

    Emulated links ran at `scale` times their rates, and the times are multiplied by it.
    """

    rows: Annotated[Sequence[Row], msgspec.Meta(min_length=1)]
    ranks: Annotated[int, msgspec.Meta(gt=1)]
    library: str
    network: str
    scale: _Positive
    dtype: str
    repeats: int
    notes: Sequence[str] = ()

    @property
    def correct(self) -> bool:
        """Whether every result of ours equals the library's, on every rank."""
        return all(row.correct for row in self.rows)

    @property
    def method(self) -> str:
        where = {
            "emulated": f"on an emulated fabric, whose links ran at {self.scale:.3g} of their "
            "rates. Figures are at full scale",
            "loopback": "on this machine's loopback, which is not the fabric",
        }.get(self.network, "under the launcher")
        return plain(
            f"Measured over {self.library} with {self.ranks} ranks, {where}. "
            f"Each time is the median of {counted(self.repeats, 'call')} on {self.dtype}."
        )

    def by_collective(self) -> dict[str, list[Row]]:
        return {name: list(rows) for name, rows in groupby(self.rows, lambda row: row.name)}

    def busbw(self, row: Row) -> float:
        return row.algbw * float(row.collective.bus_factor(self.ranks))

    def cells(self, rows: Sequence[Row]) -> tuple[list[str], list[list[str]]]:
        """The titles and the rows of a table."""
        titles = ["size (B)", "chunks", "time", "algbw", "busbw", "library time", "library algbw"]
        titles += ["speed-up", "simulated", "certified", "of certified", "results"]
        return titles, [
            [
                *(str(row.size), str(row.chunks), f"{row.seconds * 1e6:.1f}"),
                *(decimal(row.algbw), decimal(self.busbw(row))),
                *(f"{row.library_seconds * 1e6:.1f}", decimal(row.library_algbw)),
                f"{row.library_seconds / row.seconds:.2f}x",
                *(decimal(row.simulated_algbw), decimal(row.certified_algbw)),
                percent(row.algbw / row.certified_algbw),
                "equal" if row.correct else "WRONG",
            ]
            for row in rows
        ]

    def summary(self) -> str:
        lines = [self.method, "Times are in microseconds, rates in GB/s.", *map(plain, self.notes)]
        for name, rows in self.by_collective().items():
            lines += ["", f"# {name}", *table(*self.cells(rows), labels=0)]
        verdict = "correct: every result equals" if self.correct else "WRONG: results differ from"
        return "\n".join([*lines, "", f"{verdict} the library's"])

    def to_dict(self) -> dict[str, Any]:
        rates = ("algbw", "library_algbw", "simulated_algbw", "certified_algbw")
        rows = [
            asdict(row)
            | {name: getattr(row, name) for name in rates}
            | {"collective": str(row.collective), "busbw": self.busbw(row)}
            for row in self.rows
        ]
        return {"correct": self.correct, **vars(self), "rows": rows, "notes": list(self.notes)}

    def save(self, path: FilePath) -> None:
        """Write the measurements, which `report` draws."""
        document = {"format": FORMAT, "kind": KIND, **self.to_dict()}
        write_whole(path, (json.dumps(document, indent=1) + "\n").encode())


def load_benchmark(path: FilePath) -> Benchmark | None:
    """The measurements in a file, or None if it is one of our other files."""
    with located(path):
        if kind_of(text := read_text(path)) != KIND:
            return None
        benchmark = decode(text, Benchmark)
        for row in benchmark.rows:
            positive(row.certified, "the certified algbw")
        return benchmark
