"""Every single failure of a cable or a switch, ranked by the throughput that it costs."""

from collections import defaultdict
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

from tightcut.instances.collective.changes import Outage
from tightcut.instances.collective.problem import Problem
from tightcut.instances.collective.topology import Name
from tightcut.instances.errors import option
from tightcut.reports.answer import Printable, as_json
from tightcut.reports.collective import fabric_text as words
from tightcut.reports.text import counted, decimal, labelled, percent, table
from tightcut.solvers.collective.design.what_if import Throughput

_MAX_ROWS = 25  # About a screen. The JSON has them all.


class Failure(NamedTuple):
    """The loss of a switch, or of one cable between two `nodes`.

    The optimum afterwards is proved to lie from `algbw` to `bound`. `loss` is a part of the
    optimum before; unless `is_exact` it is the least that the loss can be.
    """

    kind: str
    nodes: tuple[Name, ...]
    bandwidth: Fraction
    algbw: Fraction
    bound: Fraction
    loss: Fraction
    is_exact: bool

    @classmethod
    def of(cls, outage: Outage, before: Throughput, after: Throughput) -> "Failure":
        kind = "cable" if len(outage.nodes) == 2 else "switch"
        kept = after.bound / before.attained if before.attained else Fraction(bool(after.bound))
        is_exact = after.is_exact and (before.is_exact or not after.bound)
        loss = max(1 - kept, Fraction(0))
        return cls(
            kind, outage.nodes, outage.bandwidth, after.attained, after.bound, loss, is_exact
        )


@dataclass(frozen=True, repr=False, eq=False)
class FailureRanking(Printable):
    """What `failures` returns. The greatest loss comes first."""

    _problem: Problem
    _base: Throughput
    failures: list[Failure]

    def summary(self) -> str:
        alike: dict[object, list[Failure]] = defaultdict(list)
        for failure in self.failures:
            size = failure.bandwidth if failure.kind == "cable" else None
            alike[failure.loss, failure.is_exact, failure.kind, size].append(failure)
        groups = list(alike.values())
        unproved = sum(not failure.is_exact for failure in self.failures)
        proof = "each loss is exact, with the schedule planned anew"
        if unproved:
            proof = f"{unproved:,} losses are only lower bounds (see {option('time_limit')})"
        rows = [("algbw", words.throughput_text(self._base)), ("proved", proof)]
        lines = table(
            ["failure of", "such as", "count", "loss", "GB/s"],
            map(self._row, groups[:_MAX_ROWS]),
            labels=2,
        )
        if rest := sum(map(len, groups[_MAX_ROWS:])):
            lines.append(f"and {rest:,} more that cost no more ({option('json')} lists all)")
        head = f"{words.title(self._problem)}: {counted(len(self.failures), 'single failure')}"
        return "\n".join([head, *labelled(rows), "", *lines])

    def _row(self, group: list[Failure]) -> list[str]:
        first = group[0]
        kind = (
            f"a cable of {decimal(first.bandwidth)} GB/s" if first.kind == "cable" else "a switch"
        )
        joint = " - " if self._problem.topology.is_duplex else " -> "
        loss, left = percent(first.loss), decimal(first.bound) if first.bound else "cut off"
        if not first.is_exact:
            loss, left = f"at least {loss}", f"at most {decimal(max(f.bound for f in group))}"
        return [kind, joint.join(map(str, first.nodes)), f"{len(group):,}", loss, left]

    def to_dict(self) -> dict[str, Any]:
        keys = words.throughput_keys(self._problem, self._base)
        keys["failures"] = [failure._asdict() for failure in self.failures]
        return dict(as_json(keys))
