"""Split parallelism beside the other ways to share a mini-batch, and beside other partitions."""

from dataclasses import dataclass
from typing import Any

from tightcut.reports.answer import Printable
from tightcut.reports.text import counted, table
from tightcut.solvers.gnn.baselines import Row

OWN = "split, this partition"


@dataclass(frozen=True)
class Comparison(Printable):
    rows: tuple[Row, ...]
    batches: int
    assumptions: tuple[str, ...]

    @property
    def loses_to(self) -> list[str]:
        """The rows whose modelled time is below that of the partition."""
        own = next(row.modelled_seconds for row in self.rows if row.name == OWN)
        return [row.name for row in self.rows if row.modelled_seconds < own]

    def summary(self) -> str:
        titles = ("", "rows loaded", "from host", "edges", "cut", "MB shuffled", "imbalance")
        cells = [
            (
                row.name,
                *(f"{count:,.0f}" for count in (row.rows_loaded, row.host_rows, row.edges)),
                "" if row.cross_share is None else f"{row.cross_share:.1%}",
                f"{row.bytes_shuffled / 1e6:,.2f}",
                f"{row.imbalance:.2f}",
                f"{row.modelled_seconds * 1e3:,.3f}",
            )
            for row in self.rows
        ]
        verdict = "No row beats this partition in modelled time."
        if self.loses_to:
            verdict = f"In modelled time this partition loses to: {'; '.join(self.loses_to)}."
        batches = counted(self.batches, "fresh mini-batch", "fresh mini-batches")
        head = f"Means over {batches}. Times are modelled, not measured."
        return "\n".join([head, *table((*titles, "modelled ms"), cells), verdict])

    def to_dict(self) -> dict[str, Any]:
        return {
            "rows": [row._asdict() for row in self.rows],
            "loses_to": self.loses_to,
            "batches": self.batches,
            "assumptions": list(self.assumptions),
        }
