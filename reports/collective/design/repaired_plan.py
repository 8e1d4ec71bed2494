"""A plan whose phases have each been repaired after a fault."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from tightcut.instances.collective.topology import Name
from tightcut.instances.training.step import Sharding
from tightcut.reports.answer import as_json
from tightcut.reports.collective.design.plan import Plan, time_text
from tightcut.reports.collective.fabric_text import by_host, hosts_text, signed_percent
from tightcut.reports.collective.repair import Repair
from tightcut.reports.text import counted, decimal, first_few, labelled, percent, plain


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class RepairedPlan(Plan):
    """Each phase's `result` is a `Repair` of that in the plan from `before`.

    `seats` has the GPU of each old rank that goes on. Those close up in order.
    """

    before: Plan
    seats: Mapping[int, Name]

    @property
    def kept(self) -> dict[str, Fraction | None]:
        """By phase, the part of the traffic that goes as it did. None for a new schedule."""
        return {p.name: p.result.kept for p in self.phases if isinstance(p.result, Repair)}

    @property
    def lost_ranks(self) -> tuple[int, ...]:
        """The old numbers of the ranks whose replicas were dropped."""
        return tuple(rank for rank in range(self.before.layout.ranks) if rank not in self.seats)

    @property
    def moved(self) -> dict[Name, Name]:
        """For each rank that must start on another GPU, its old GPU and its new one."""
        old = self.before.topology
        pairs = ((old.names[old.ranks[rank]], gpu) for rank, gpu in self.seats.items())
        return {source: target for source, target in pairs if source != target}

    def to_dict(self) -> dict[str, Any]:
        before = {
            "value": self.before.value,
            "ranks": self.before.layout.ranks,
            "dp": self.before.layout.dp,
        }
        own = {"before": before, "kept": self.kept, "lost_ranks": self.lost_ranks}
        return super().to_dict() | dict(as_json(own | {"moved": [*self.moved.items()]}))

    def summary(self) -> str:
        return "\n".join([super().summary(), "", "repair", *labelled(self._changes())])

    def _changes(self) -> Iterator[tuple[str, str]]:
        before, old = self.before, self.before.topology
        if gone := [name for name in old.names if str(name) not in self.topology.node_index]:
            yield "removed", ", ".join(first_few([*map(plain, by_host(gone, old))], 6))
        if moved := self.moved:
            ends = (hosts_text([*side], old) for side in (moved, moved.values()))
            yield "moved", f"{counted(len(moved), 'rank')} from {' to '.join(ends)}"
        if lost := self.lost_ranks:
            numbers = ", ".join(first_few(lost, 6))
            replicas = f"{before.layout.dp - self.layout.dp:,} of {before.layout.dp:,} replicas"
            yield (
                "lost",
                f"{replicas}, with ranks {numbers}; the others close up in order",
            )
            if (job := self.strategy.workload) and (was := before.strategy.workload):
                yield (
                    "batch",
                    f"{was.batch:,} -> {job.batch:,} samples, as many a replica as before",
                )
                if job.memory > was.memory:
                    yield "memory", f"{decimal(was.memory)} -> {decimal(job.memory)} GB on a GPU"
        is_sharded = (
            self.strategy.sharding is not Sharding.DDP or before.layout.dp == before.layout.ep
        )
        if is_sharded and (moved or lost):
            yield "restart", "from a checkpoint, as no other GPU holds the state that was lost"
        if self.value and before.value:
            times = f"{time_text(before.value)} -> {time_text(self.value)}"
            yield "time", f"{times} ({signed_percent(self.value / before.value - 1)})"
        for new in self.phases:
            first = next(p for p in before.phases if new.transfers[0] in p.transfers)
            part = self.kept[new.name]
            kept = "a new schedule" if part is None else f"{percent(part)} of the traffic kept"
            if not new.seconds:
                kept = "no schedule"
            elif first.seconds:
                kept += f", time {signed_percent(new.seconds / first.seconds - 1)}"
            yield "", f"{new.name}: {kept}"
