"""A solution with the checker's verdict on it: what a family's `Result` is made of."""

from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar

from tightcut.reports.answer import Answer, as_json
from tightcut.schedules.status import Status, Stop
from tightcut.solvers.effort import Effort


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
    solution: Solution
    verdict: Verdict
    effort: Effort = field(default_factory=Effort)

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
        return dict(as_json(shared | own))
