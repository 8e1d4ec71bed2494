"""What is proved of a changed model, kept apart from what is proved of the problem."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

from tightcut.certificates.changed_model import ModelVerdict
from tightcut.reports.answer import Printable, as_json
from tightcut.reports.text import counted, labelled, plain
from tightcut.schedules.changed_model import MINIMISE, ChangedModel, Key
from tightcut.schedules.proof_tree import Leaf
from tightcut.schedules.status import Status


@dataclass(frozen=True, repr=False, eq=False)
class ModelResult(Printable):
    """A result's `model`. Its `status`, `value` and `bound` are in the model's own objective."""

    changed: ChangedModel
    verdict: ModelVerdict

    def __repr__(self) -> str:
        return f"<ModelResult: {self.status}, value {self.value}, bound {self.bound}>"

    @property
    def status(self) -> Status:
        return self.verdict.status

    @property
    def value(self) -> Fraction | None:
        return self.verdict.value

    @property
    def bound(self) -> Fraction | None:
        return self.verdict.bound

    @cached_property
    def values(self) -> dict[str, Any]:
        """The exact value of each variable by name; for an indexed one, a dictionary by index."""
        return _by_component(self.changed.values.items())

    @cached_property
    def prices(self) -> dict[str, Any] | None:
        """Likewise, what the bound gains as a row's limit rises by one, if duals prove it."""
        model, proof = self.changed, self.changed.proof or ()
        if len(proof) != 1 or not isinstance(leaf := proof[0], Leaf) or leaf.empty:
            return None
        duals = (leaf.multipliers.get(row, Fraction(0)) for row in range(len(model.rows)))
        return _by_component(zip(model.rows, (model.sense * y for y in duals), strict=True))

    def to_dict(self) -> dict[str, Any]:
        model = self.changed
        return {"name": model.name, **as_json(self.verdict._asdict()), "tied": model.is_tied}

    def summary(self) -> str:
        model, steps = self.changed, len(self.changed.proof or ())
        evidence = f"a proof tree of {counted(steps, 'step')}" if steps > 1 else "its duals"
        rows = [] if self.value is None else [("objective", _shown(self.value))]
        if self.status is Status.OPTIMAL:
            best = "least" if model.sense == MINIMISE else "greatest"
            rows.append(("proved", f"the {best} in this model, by {evidence}"))
        elif self.status is Status.INFEASIBLE:
            rows.append(("proved", f"no point meets its constraints, by {evidence}"))
        elif self.bound is not None:
            rows.append(("bound", f"{_shown(self.bound)}, proved by {evidence}"))
        if self.value is not None:
            tie = "meets its constraints" if model.is_tied else "is checked apart from this model"
            rows.append(("solution", f"the one above {tie}"))
        title = f"your model ({plain(model.name)}): {self.status}"
        return "\n".join([title, *labelled(rows)])


def _shown(number: Fraction) -> str:
    rounded = f"{float(number):.6g}"
    is_worth_showing = Fraction(rounded) != number and len(str(number)) <= 24
    return rounded + (f" ({number})" if is_worth_showing else "")


def _by_component(entries: Iterable[tuple[Key, Fraction]]) -> dict[str, Any]:
    grouped: dict[str, Any] = {}
    for (name, *index), number in entries:
        if not index:
            grouped[str(name)] = number
        elif isinstance(own := grouped.setdefault(str(name), {}), dict):
            own[index[0] if len(index) == 1 else tuple(index)] = number
    return grouped
