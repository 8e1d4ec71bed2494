"""A plan whose phases have each been repaired after a fault in the links or switches."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from tightcut.reports.answer import as_json
from tightcut.reports.collective.design.plan import Plan
from tightcut.reports.collective.fabric_text import signed_percent
from tightcut.reports.collective.repair import Repair
from tightcut.reports.text import labelled, percent


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class RepairedPlan(Plan):
    """Each phase's `result` is a `Repair` of that in the plan from `before`."""

    before: Plan

    @property
    def kept(self) -> dict[str, Fraction | None]:
        """By phase, the part of the traffic that goes as it did. None for a new schedule."""
        return {p.name: p.result.kept for p in self.phases if isinstance(p.result, Repair)}

    def to_dict(self) -> dict[str, Any]:
        own = {"before": as_json({"value": self.before.value}), "kept": as_json(self.kept)}
        return super().to_dict() | own

    def summary(self) -> str:
        rows = []
        for old, new in zip(self.before.phases, self.phases, strict=True):
            part = self.kept[new.name]
            kept = "a new schedule" if part is None else f"{percent(part)} of the traffic kept"
            if old.seconds and new.seconds:
                kept += f", time {signed_percent(new.seconds / old.seconds - 1)}"
            rows.append(("", f"{new.name}: {kept}"))
        return "\n".join([super().summary(), "repair", *labelled(rows)])
