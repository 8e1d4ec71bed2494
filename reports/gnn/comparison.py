"""Split parallelism beside the other ways to share a mini-batch, and beside other partitions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tightcut.reports.answer import Printable
from tightcut.reports.text import counted, table
from tightcut.solvers.clock import Clock
from tightcut.solvers.gnn.sampling import strategies
from tightcut.solvers.gnn.sampling.sampler import Batch, Sampler
from tightcut.solvers.gnn.sampling.splitting import Splitter, choose_caches
from tightcut.solvers.gnn.sampling.strategies import Machine
from tightcut.solvers.kernel import Indices

OWN = "split, this partition"
_RIVALS = {
    "data parallel (DGL style)": strategies.data_parallel,
    "distributed cache (Quiver style)": strategies.distributed_cache,
    "push-pull (P3 style)": strategies.push_pull,
}


class Row(NamedTuple):
    """Means over the mini-batches. `cross_share` is the part of the edges that is cut."""

    name: str
    rows_loaded: float
    host_rows: float
    edges: float
    bytes_shuffled: float
    imbalance: float
    modelled_seconds: float
    cross_share: float | None = None


@dataclass(frozen=True)
class Comparison(Printable):
    rows: tuple[Row, ...]
    batches: int
    assumptions: tuple[str, ...]

    @property
    def loses_to(self) -> list[str]:
        """The rows whose modelled time is below that of the partition."""
        own = self._own.modelled_seconds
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

    @property
    def _own(self) -> Row:
        return next(row for row in self.rows if row.name == OWN)


@dataclass(frozen=True)
class Trial:
    """Mini-batches to compare on. `uses` says how often pre-sampling loaded each vertex."""

    sampler: Sampler
    batches: Sequence[Batch]
    gpus: int
    uses: Indices
    cache_rows: int
    machine: Machine

    def rows(self, partitions: Mapping[str, Indices], clock: Clock) -> tuple[Row, ...]:
        rows: list[Row] = []
        for name, parts in partitions.items():
            clock.step("splitting mini-batches", len(rows) / (len(partitions) + 1))
            rows.append(self._split_row(name, parts))
        return (*rows, *self._rival_rows())

    def _split_row(self, name: str, parts: Indices) -> Row:
        caches = choose_caches(parts, self.gpus, self.uses, self.cache_rows)
        splitter, costs, crossing = Splitter(self.sampler, parts, caches), [], 0
        for plans in map(splitter.plans, self.batches):
            costs.append(strategies.split_parallel(self.machine, plans))
            for part, plan in enumerate(plans):
                for _, block in plan.layers:
                    crossing += int(np.sum((parts[block.mixed] != part)[block.sources]))
        row = Row(name, *np.mean(costs, axis=0).tolist())
        return row._replace(cross_share=crossing / max(sum(cost.edges for cost in costs), 1))

    def _rival_rows(self) -> list[Row]:
        """Each vertex draws the same neighbours as in the split, which favours no one's luck."""
        heat = np.argsort(np.argsort(-self.uses, kind="stable"))
        costs = []
        for targets, keys in self.batches:
            samples = [
                self.sampler.sample(Batch(t, keys)) for t in np.array_split(targets, self.gpus)
            ]
            costs.append(
                [f(self.machine, samples, heat, self.cache_rows) for f in _RIVALS.values()]
            )
        means = np.mean(costs, axis=0).tolist()
        return [Row(name, *mean) for name, mean in zip(_RIVALS, means, strict=True)]
