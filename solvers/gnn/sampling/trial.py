"""Runs the same mini-batches under each partition and each rival design, and counts the costs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tightcut.solvers.clock import Clock
from tightcut.solvers.gnn.sampling import cost_model
from tightcut.solvers.gnn.sampling.cost_model import Machine
from tightcut.solvers.gnn.sampling.sampler import Batch, Sampler
from tightcut.solvers.gnn.sampling.splitting import Splitter, choose_caches
from tightcut.solvers.kernel import Indices

_RIVALS = {
    "data parallel (DGL style)": cost_model.data_parallel,
    "distributed cache (Quiver style)": cost_model.distributed_cache,
    "push-pull (P3 style)": cost_model.push_pull,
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
            costs.append(cost_model.split_parallel(self.machine, plans))
            for part, plan in enumerate(plans):
                for _, block in plan.layers:
                    crossing += int(np.sum((parts[block.mixed] != part)[block.sources]))
        row = Row(name, *np.mean(costs, axis=0).tolist())
        return row._replace(cross_share=crossing / max(sum(cost.edges for cost in costs), 1))

    def _rival_rows(self) -> list[Row]:
        """Each vertex draws the same neighbours as in the split, so chance favours no design."""
        ranking = np.argsort(np.argsort(-self.uses, kind="stable"))
        costs = []
        for targets, keys in self.batches:
            samples = [
                self.sampler.sample(Batch(t, keys)) for t in np.array_split(targets, self.gpus)
            ]
            costs.append(
                [f(self.machine, samples, ranking, self.cache_rows) for f in _RIVALS.values()]
            )
        means = np.mean(costs, axis=0).tolist()
        return [Row(name, *mean) for name, mean in zip(_RIVALS, means, strict=True)]
