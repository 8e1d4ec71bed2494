"""The cables that a budget should buy."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

from tightcut.instances.collective.changes import Candidate, with_cables
from tightcut.instances.collective.problem import Problem
from tightcut.instances.collective.topology import Name, Topology
from tightcut.instances.collective.writing import write_topology
from tightcut.instances.errors import option
from tightcut.instances.files import FilePath
from tightcut.reports.answer import Printable, as_json
from tightcut.reports.collective import fabric_text as words
from tightcut.reports.text import decimal, first_few, labelled, rate
from tightcut.schedules.linear_program import LinearProgram
from tightcut.schedules.proof_tree import ProofTree
from tightcut.schedules.status import Status, Stop
from tightcut.solvers.collective.design.upgrading import Plan
from tightcut.solvers.collective.design.what_if import Throughput


class Purchase(NamedTuple):
    """`cables` cables between two nodes, each of this bandwidth and cost."""

    source: Name
    target: Name
    bandwidth: Fraction
    cost: Fraction
    cables: int


@dataclass(frozen=True, repr=False, eq=False)
class Upgrade(Printable):
    _problem: Problem
    _before: Throughput
    _candidates: Sequence[Candidate]
    _plan: Plan
    budget: Fraction

    @property
    def status(self) -> Status:
        """`optimal` if the checker has verified that no plan within the budget is faster."""
        return words.status_of(self._plan.throughput._replace(bound=self.bound))

    @property
    def algbw(self) -> Fraction:
        """What the upgraded fabric is proved to attain."""
        return self._plan.throughput.attained

    @property
    def bound(self) -> Fraction:
        return self._plan.bound

    @property
    def cost(self) -> Fraction:
        return self._plan.cost

    @property
    def refutation(self) -> tuple[LinearProgram, ProofTree | None]:
        """The program of the plans that could beat `bound`, and its proof tree if it needed one."""
        return self._plan.refutation

    @property
    def purchases(self) -> list[Purchase]:
        names = self._problem.topology.names
        return [Purchase(names[c.a], names[c.b], c.rate, c.cost, n) for c, n in self._chosen]

    @cached_property
    def topology(self) -> Topology:
        """The fabric with the cables added."""
        return with_cables(self._problem.topology, self._chosen)

    @property
    def _chosen(self) -> list[tuple[Candidate, int]]:
        return [pair for pair in zip(self._candidates, self._plan.counts, strict=True) if pair[1]]

    def save(self, path: FilePath) -> None:
        """Write the upgraded fabric as .json, .graphml or .dot, whole or not at all."""
        write_topology(self.topology, path)

    def summary(self) -> str:
        rows = [("before", words.throughput_text(self._before))]
        bought = [
            f"{p.cables} x {p.source} - {p.target}  {decimal(p.bandwidth)} GB/s"
            for p in self.purchases
        ]
        rows += [("" if i else "add", text) for i, text in enumerate(first_few(bought, 40))]
        if not bought:
            rows.append(("add", "nothing"))
        else:
            rows.append(("cost", f"{decimal(self.cost)} of {decimal(self.budget)}"))
            rows.append(("after", words.throughput_text(self._plan.throughput)))
            if self._before.is_exact and self._plan.throughput.is_exact:
                rows.append(("gain", words.signed_percent(self.algbw / self._before.bound - 1)))
        if self.status is Status.OPTIMAL:
            rows.append(("proved", f"no plan within the budget is faster, for {self._plan.covers}"))
        else:
            rows.append(("bound", f"no plan within the budget beats {rate(self.bound)}"))
            if self._plan.stop is not Stop.FINISHED:
                rows.append(
                    ("stopped", f"the search or its proof did not finish ({option('time_limit')})")
                )
        return "\n".join([f"{words.title(self._problem)}: {self.status}", *labelled(rows)])

    def to_dict(self) -> dict[str, Any]:
        after = self._plan.throughput._replace(bound=self.bound, covers=self._plan.covers)
        keys = words.throughput_keys(self._problem, after) | {
            "before": self._before.attained,
            "budget": self.budget,
            "cost": self.cost,
            "purchases": [purchase._asdict() for purchase in self.purchases],
            "stop": self._plan.stop,
        }
        return dict(as_json(keys))
