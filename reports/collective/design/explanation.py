"""The limiting cut, and what widening it gains."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

from tightcut.instances.collective.changes import changed
from tightcut.instances.collective.problem import Problem
from tightcut.instances.errors import option
from tightcut.reports.answer import Printable, as_json
from tightcut.reports.collective import fabric_text as words
from tightcut.reports.collective.bottleneck import Bottleneck, NamedLink, named_links
from tightcut.reports.text import counted, decimal, labelled, rate
from tightcut.schedules.status import Status, Stop
from tightcut.solvers.collective.design.what_if import Throughput
from tightcut.solvers.collective.design.widening import Widening


class Improvement(NamedTuple):
    """With `links` `factor` times as fast, algbw is `gain` higher, and then `next_limit` binds.

    Unless `is_exact`, `algbw` and `gain` are those of the bound.
    """

    links: tuple[NamedLink, ...]
    factor: Fraction
    algbw: Fraction
    gain: Fraction
    is_exact: bool
    next_limit: Bottleneck | None


@dataclass(frozen=True, repr=False, eq=False)
class Explanation(Printable):
    _problem: Problem
    _base: Throughput
    _widenings: list[Widening]
    stop: Stop

    @property
    def status(self) -> Status:
        return words.status_of(self._base)

    @property
    def bound(self) -> Fraction:
        return self._base.bound

    @cached_property
    def bottleneck(self) -> Bottleneck:
        return words.bottleneck_of(self._problem, self._base.certificate)

    @cached_property
    def improvements(self) -> list[Improvement]:
        """The fewest links first."""
        return sorted(map(self._improvement, self._widenings), key=lambda found: len(found.links))

    def _improvement(self, widening: Widening) -> Improvement:
        factor, changes, after, next_limit = widening
        topology = self._problem.topology
        ends = {index: topology.links[index][:2] for index in changes}
        links = named_links(
            topology, (i for i, (a, b) in ends.items() if a < b or not topology.is_duplex)
        )
        widened = changed(self._problem, changes)
        limit = words.bottleneck_of(widened, next_limit) if next_limit else None
        is_exact = after.is_exact and self._base.is_exact
        return Improvement(
            links, factor, after.bound, after.bound / self.bound - 1, is_exact, limit
        )

    def summary(self) -> str:
        rows = [("algbw", words.throughput_text(self._base))]
        rows.append(("limited by", words.bottleneck_text(self.bottleneck, self._problem.topology)))
        rows += [("", line) for line in words.link_lines(self.bottleneck.links, 8)]
        for improvement in self.improvements:
            rows += self._advice(improvement)
        if self.stop is Stop.TIME_LIMIT:
            rows.append(
                (
                    "stopped",
                    f"the time ran out before all upgrades were tried ({option('time_limit')})",
                )
            )
        return "\n".join([words.title(self._problem), *labelled(rows)])

    def _advice(self, found: Improvement) -> Iterator[tuple[str, str]]:
        topology = self._problem.topology
        times = f"{float(found.factor):.4g} times as fast"
        gain = f"{rate(found.algbw)}, {words.signed_percent(found.gain)}"
        proof = "" if found.is_exact else " (a bound; that it is attained is not proved)"
        yield "upgrade", f"{counted(len(found.links), 'link')} {times}: {gain}{proof}"
        joint = "-" if topology.is_duplex else "->"
        yield from (("", line) for line in words.link_lines(found.links, 4, joint))
        if found.next_limit:
            yield "", f"then limited by {words.bottleneck_text(found.next_limit, topology)}"
        else:
            yield "", f"no other cut binds up to {decimal(found.factor)} times"

    def to_dict(self) -> dict[str, Any]:
        improvements = [
            found._asdict()
            | {"next_limit": found.next_limit and words.bottleneck_keys(found.next_limit)}
            for found in self.improvements
        ]
        keys = words.throughput_keys(self._problem, self._base) | {
            "bottleneck": words.bottleneck_keys(self.bottleneck),
            "improvements": improvements,
            "stop": self.stop,
        }
        return dict(as_json(keys))
