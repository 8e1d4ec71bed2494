"""Which phases of which strategies can be routed, each case judged by the checker."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tightcut.instances.wafer.strategy import Strategy
from tightcut.reports.answer import Printable, as_json
from tightcut.reports.text import table
from tightcut.schedules.status import Status


class Case(NamedTuple):
    """`missed` means that colouring reports a conflict although a routing exists."""

    middles: int
    strategy: Strategy
    phase: str
    status: Status
    missed: bool


@dataclass(frozen=True)
class Survey(Printable):
    ports: int
    per_switch: int | None
    cases: Sequence[Case] = field(repr=False)
    npus: int | None = None  # Of the one wafer on which all were routed, if it is fixed.

    @property
    def unroutable(self) -> list[Case]:
        return [case for case in self.cases if case.status is Status.INFEASIBLE]

    @property
    def missed(self) -> list[Case]:
        return [case for case in self.cases if case.missed]

    @property
    def undecided(self) -> list[Case]:
        return [case for case in self.cases if case.status is Status.UNKNOWN]

    def summary(self) -> str:
        where = f"two levels, {self.per_switch} NPUs a switch" if self.per_switch else "one switch"
        where = f"a wafer of {self.npus} NPUs" if self.npus else where
        totals = self._totals()
        titles = ["m", "phases", "routed", "unroutable", "undecided", "missed by colouring"]
        lines = [
            f"every strategy of up to {self.ports} workers on {where}, each phase checked",
            *table(titles, ([f"{count:,}" for count in row.values()] for row in totals)),
        ]
        lines += [
            f"certified: m = {row['middles']} routes every phase"
            for row in totals
            if row["routed"] == row["phases"]
        ]
        for title, cases in self._lists().items():
            phases: dict[tuple[int, Strategy], list[str]] = {}
            for case in cases:
                phases.setdefault((case.middles, case.strategy), []).append(case.phase)
            rows = [[str(m), str(s.workers), str(s), ", ".join(p)] for (m, s), p in phases.items()]
            if rows:
                lines += [
                    "",
                    f"{title}:",
                    *table(["m", "workers", "MP,DP,PP", "phases"], rows, labels=4),
                ]
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        lists = {
            title: [{"middles": c.middles, "strategy": c.strategy, "phase": c.phase} for c in cases]
            for title, cases in self._lists().items()
        }
        figures = {"ports": self.ports, "per_switch": self.per_switch, "totals": self._totals()}
        figures["npus"] = self.npus
        return {key: as_json(value) for key, value in (figures | lists).items()}

    def _lists(self) -> dict[str, list[Case]]:
        return {"unroutable": self.unroutable, "undecided": self.undecided, "missed": self.missed}

    def _totals(self) -> list[dict[str, int]]:
        routed = [case for case in self.cases if case.status is Status.FEASIBLE]
        groups = {"phases": self.cases, "routed": routed, **self._lists()}
        return [
            {"middles": m}
            | {key: sum(c.middles == m for c in group) for key, group in groups.items()}
            for m in dict.fromkeys(case.middles for case in self.cases)
        ]
