"""The record of one run of a study."""

from enum import StrEnum
from fractions import Fraction
from typing import Annotated, Any

import msgspec

from tightcut.reports.answer import relative_gap
from tightcut.schedules.status import Status, Stop

RUN_ID = r"^[0-9a-f]{16}\Z"

_Exact = Annotated[str, msgspec.Meta(pattern=r"^-?[0-9]{1,4000}(/[1-9][0-9]{0,4000})?\Z")]
_SolutionFile = Annotated[str, msgspec.Meta(pattern=r"^solutions/[0-9a-f]{16}\.json\.gz\Z")]


class Outcome(StrEnum):
    """How a run's process ended. A solver that keeps to its time limit has `answered`."""

    ANSWERED = "answered"
    TIMED_OUT = "timed-out"
    OUT_OF_MEMORY = "out-of-memory"
    CRASHED = "crashed"
    REFUSED = "refused"
    CHECK_FAILED = "check-failed"


class Run(msgspec.Struct, frozen=True, kw_only=True):
    """One method on one instance. Figures that a run did not reach are None.

    Attributes:
        id: A digest of all that defines the run, the contents of its input files included.
        problem: The same for all runs whose values can be compared: one instance, one seed.
        instance: A label for people, made of the `parameters`.
        size: The number of ranks, ports, vertices or jobs, as `size_unit` says.
        method: As asked for. `found_by` is what has made the solution, such as "auto"'s choice.
        solver: None for a method that has no choice of solver, or was given none.
        options: The method's other options.
        status: What the checker has verified; "unknown" unless the outcome is "answered".
        objective: What `value` and `bound` count, such as "algbw". Empty for plain routing.
        variant: Set if the method has solved a problem of its own, such as a narrower one.
        solver_status: With the other fields of that prefix, the `SolverStatistics` of the solver
            under test. They are its word, which nothing has checked.
        fallback: What has stepped in where the method fell short, and `fallback_value` what that
            has reached. The status, the value and the solution file are the method's own.
        seconds: Wall-clock time of the whole call, without starting Python and importing.
        stages: The seconds of that spent to "build", "solve" and "check", and in a user's "method".
        peak_megabytes: Resident memory of the run's process, in 10^6 bytes.
        figures: The family's other numbers and words, by their keys in `--json`.
        solution: The solution file, relative to the study's folder.
        started: In UTC, as ISO 8601.
        machine: The "host", "system", "processor" and "cores" of the worker.
        versions: Of Python, tightcut and the solver libraries on the worker.
    """

    id: Annotated[str, msgspec.Meta(pattern=RUN_ID)]
    problem: str
    family: str
    instance: str
    parameters: dict[str, Any] = {}
    size: int | None = None
    size_unit: str = ""
    seed: int = 0
    method: str
    solver: str | None = None
    options: dict[str, Any] = {}
    time_limit: float | None = None
    outcome: Outcome
    status: Status = Status.UNKNOWN
    stop: Stop | None = None
    objective: str = ""
    is_maximised: bool = False
    exact_value: _Exact | None = None
    exact_bound: _Exact | None = None
    variant: str = ""
    fallback: str | None = None
    fallback_value: float | None = None
    solver_status: Stop | None = None
    solver_incumbent: float | None = None
    solver_bound: float | None = None
    solver_seconds: float | None = None
    solver_nodes: int | None = None
    solver_iterations: int | None = None
    seconds: float | None = None
    stages: dict[str, float] = {}
    peak_megabytes: float | None = None
    variables: int | None = None
    constraints: int | None = None
    figures: dict[str, Any] = {}
    solution: _SolutionFile | None = None
    error: str | None = None
    started: str = ""
    machine: dict[str, str] = {}
    versions: dict[str, str] = {}

    @property
    def value(self) -> Fraction | None:
        return None if self.exact_value is None else Fraction(self.exact_value)

    @property
    def bound(self) -> Fraction | None:
        """The proved bound on the objective."""
        return None if self.exact_bound is None else Fraction(self.exact_bound)

    @property
    def gap(self) -> Fraction | None:
        """The distance between the value and the bound, as a part of the larger."""
        return relative_gap(self.value, self.bound)

    @property
    def approach(self) -> str:
        """The method with its solver and options: one curve of a plot."""
        solver = [self.solver] if self.solver else []
        return " ".join([self.method, *solver, *settings(self.options)])

    @property
    def search_seconds(self) -> float | None:
        """The part of the stage "solve" that is tightcut's own, if the rest is a solver's."""
        if self.solver_seconds is None or "solve" not in self.stages:
            return None
        return max(0.0, self.stages["solve"] - self.solver_seconds)

    @property
    def found_by(self) -> str | None:
        return None if self.status is Status.UNKNOWN else self.figures.get("method")

    @property
    def solved(self) -> bool | None:
        """Whether the solver under test says that it has finished. None if there is no such word.

        Its claim does not count if the checker has not accepted its solution, or has accepted
        one where it says that there is none.
        """
        if self.solver_status is None:
            return None
        has_solution = self.status in (Status.OPTIMAL, Status.FEASIBLE)
        if self.solver_status is Stop.INFEASIBLE:
            return not has_solution and self.fallback is None
        return self.solver_status is Stop.FINISHED and has_solution

    @property
    def proved(self) -> bool:
        """Proved optimal or infeasible, or routed where that is all that was asked."""
        is_routed = self.status is Status.FEASIBLE and not self.objective
        return is_routed or self.status in (Status.OPTIMAL, Status.INFEASIBLE)


def settings(values: dict[str, Any]) -> list[str]:
    """Keys and values as they appear in labels."""
    return [f"{key}={setting_text(value)}" for key, value in values.items()]


def setting_text(value: object) -> str:
    if isinstance(value, list):
        return ",".join(map(setting_text, value))
    if isinstance(value, dict):
        return "{" + " ".join(settings(value)) + "}"
    return str(value).lower() if isinstance(value, bool) else str(value)
