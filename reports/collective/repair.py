"""A repaired schedule, with what has changed and what was lost."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import Any

from tightcut.certificates.collective.peers import peers_by_rank
from tightcut.instances.collective.topology import Name
from tightcut.instances.errors import option
from tightcut.reports.answer import as_json
from tightcut.reports.collective.fabric_text import by_host, signed_percent
from tightcut.reports.collective.result import Result
from tightcut.reports.text import counted, decimal, first_few, labelled, percent, plain
from tightcut.schedules.status import Stop

_WORTH_A_REMARK = Fraction(1, 100)  # Of the bound.


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Repair(Result):
    """The result on the fabric that is left, and the one from `before`.

    `kept` is the part of the traffic that goes by the same route in the same tree as it did. It is
    None if the schedule is a new one. `lost_groups` are positions among the old groups.
    """

    before: Result
    kept: Fraction | None
    lost_groups: tuple[int, ...]
    _why_new: str | None = field(default=None)

    @property
    def lost_ranks(self) -> tuple[int, ...]:
        """By their old numbers. Those that are left keep their order, and are numbered anew."""
        old, left = self.before.topology, self.topology.node_index
        return tuple(r for r, node in enumerate(old.ranks) if str(old.names[node]) not in left)

    @property
    def new_pairs(self) -> tuple[tuple[Name, Name], ...] | None:
        """The ranks that talk to each other now and did not before, unless the schedule is new."""
        if self.kept is None:
            return None
        old = set(_pairs(self.before, self._old_peers))
        return tuple(pair for pair in _pairs(self, self._new_peers) if pair not in old)

    @cached_property
    def peers(self) -> int | None:
        return super().peers if self.kept is None else max(map(len, self._new_peers.values()))

    def to_dict(self) -> dict[str, Any]:
        own = ("kept", "lost_ranks", "lost_groups", "new_pairs")
        before = {key: getattr(self.before, key) for key in ("algbw", "height", "peers", "ranks")}
        keys = {"before": before} | {key: getattr(self, key) for key in own}
        return super().to_dict() | dict(as_json(keys))

    def _own_summary(self) -> str:
        return "\n".join([super()._own_summary(), "repair", *labelled(self._changes())])

    def _changes(self) -> Iterator[tuple[str, str]]:
        before, left = self.before, self.topology.node_index
        if gone := [name for name in before.topology.names if str(name) not in left]:
            names = ", ".join(first_few([*map(plain, by_host(gone, before.topology))], 6))
            yield "removed", names
        if lost := self.lost_ranks:
            numbers = ", ".join(first_few(lost, 6))
            yield "lost", f"rank{'s' * (len(lost) > 1)} {numbers}; the others close up in order"
        if self.lost_groups:
            yield "lost", f"the groups {', '.join(first_few(self.lost_groups, 6))}"
        if not (self.algbw and before.algbw):
            return
        rates = f"{decimal(before.algbw)} -> {decimal(self.algbw)} GB/s"
        yield "algbw", f"{rates} ({signed_percent(self.algbw / before.algbw - 1)})"
        yield (
            "shape",
            f"height {before.height} -> {self.height}, peers {before.peers} -> {self.peers}",
        )
        if self.kept is None:
            yield "kept", f"the schedule is a new one: {self._why_new}"
        else:
            yield "kept", f"{percent(self.kept)} of the traffic goes by the same routes"
            pairs = [f"{plain(a)} - {plain(b)}" for a, b in self.new_pairs or ()]
            named = f": {', '.join(first_few(pairs, 3))}" if pairs else ""
            yield "connect", f"{counted(len(pairs), 'new pair')} of ranks{named}"
        if self.gap and self.gap > _WORTH_A_REMARK and self.stop is not Stop.TIME_LIMIT:
            yield "", f"a higher {option('max_height')} or {option('max_peers')} may close the gap"

    @cached_property
    def _old_peers(self) -> dict[int, set[int]]:
        return _peers(self.before)

    @cached_property
    def _new_peers(self) -> dict[int, set[int]]:
        return _peers(self)

    @property
    def _solution_is_fresh(self) -> bool:
        """A repair is compared with the old schedule. Baselines would take longer than it does."""
        return False


def _peers(result: Result) -> dict[int, set[int]]:
    assert result.solution.schedule is not None
    return peers_by_rank(result.topology, result.solution.schedule)


def _pairs(result: Result, peers: dict[int, set[int]]) -> Iterator[tuple[Name, Name]]:
    names = result.topology.names
    return ((names[a], names[b]) for a in sorted(peers) for b in sorted(peers[a]) if a < b)
