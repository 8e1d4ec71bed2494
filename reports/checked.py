"""A solution with the checker's verdict on it: what a family's `Result` is made of."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from tightcut.certificates.changed_model import Readings
from tightcut.instances.errors import InputError
from tightcut.instances.files import FilePath, write_whole
from tightcut.reports.answer import Answer, as_json
from tightcut.reports.changed_model import ModelResult
from tightcut.schedules.changed_model import store_model
from tightcut.schedules.document import with_object
from tightcut.schedules.status import Status, Stop
from tightcut.solvers.effort import Effort, Statistics


class _Solved(Protocol):
    @property
    def method(self) -> str: ...

    @property
    def stop(self) -> Stop: ...


class _Judged(Protocol):
    @property
    def status(self) -> Status: ...


Solution = TypeVar("Solution", bound=_Solved)
Verdict = TypeVar("Verdict", bound=_Judged)


@dataclass(frozen=True, repr=False, eq=False)
class Checked(Answer, Generic[Solution, Verdict]):
    _nothing: ClassVar[str] = "no schedule"  # What an unknown result has.

    solution: Solution
    verdict: Verdict
    effort: Effort = field(default_factory=Effort)
    model: ModelResult | None = field(default=None, kw_only=True)  # If a model has been changed.

    def summary(self) -> str:
        return "\n".join([self._own_summary(), *([self.model.summary()] if self.model else [])])

    def save(self, path: FilePath) -> None:
        """Write the solution file, whole or not at all. A name ending in .gz is compressed."""
        is_model_known = self.model is not None and self.model.status is not Status.UNKNOWN
        if self.status is Status.UNKNOWN and not is_model_known:
            raise InputError(f"{path}: there is {self._nothing} to save")
        document = self._encoded()
        if self.model:
            stored = store_model(self.model.changed, as_json(self.model.verdict._asdict()))
            document = with_object(document, "model", stored)
        write_whole(path, document)

    def readings(self) -> Readings:
        """What the solution makes of the variables of its family's model."""
        return {}

    @abstractmethod
    def _own_summary(self) -> str: ...

    @abstractmethod
    def _encoded(self) -> bytes:
        """The solution file."""

    @property
    def status(self) -> Status:
        return self.verdict.status

    @property
    def stop(self) -> Stop:
        """Why the solver stopped."""
        return self.solution.stop

    @property
    def method(self) -> str:
        """What made the solution."""
        return str(self.solution.method)

    @property
    def statistics(self) -> Statistics:
        """The time by stage, the size of the model, and the solver's own account of it."""
        return self.effort.statistics

    @property
    def assumptions(self) -> tuple[str, ...]:
        """What was assumed where the input was silent."""
        return ()

    def _with_shared_keys(self, own: dict[str, Any]) -> dict[str, Any]:
        """A family's `own` keys as JSON, after those that every result has."""
        exact = {"value": self.value, "bound": self.bound, "gap": self.gap}
        shared = {
            "kind": self.kind,
            "status": self.status,
            **{key: None if number is None else str(number) for key, number in exact.items()},
            "method": self.method,
            "stop": self.stop,
            "solver_bound": self.effort.solver_bound,
            "assumptions": self.assumptions,
        }
        return dict(as_json(shared | own | ({"model": self.model.to_dict()} if self.model else {})))
