"""What a solve cost, and what the solver that it called has said of itself."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from tightcut.schedules.status import Stop
from tightcut.solvers.clock import now

_Amount = TypeVar("_Amount", int, float)


@dataclass(frozen=True)
class SolverStatistics:
    """A solver's own account of a model that it was handed. Nothing here has been checked.

    Attributes:
        name: With its options, as in "highs:presolve=off".
        status: Why it stopped. "finished" is its claim to have solved the model.
        incumbent: The objective of its best solution, in the units of the result's `value`.
        bound: Its bound on the objective, in the same units.
        seconds: Wall-clock time, with handing the model over and reading the solution back.
        reported_seconds: The time by the solver's own clock, which leaves those out.
        nodes: Of its branch-and-bound tree.
        iterations: Simplex and interior-point iterations.
        calls: How many models it was handed. The times and the counts are totals over them.
    """

    name: str
    status: Stop
    incumbent: float | None = None
    bound: float | None = None
    seconds: float = 0.0
    reported_seconds: float | None = None
    nodes: int | None = None
    iterations: int | None = None
    calls: int = 1

    @property
    def has_answered(self) -> bool:
        """Whether it claims to have solved the model, or to have found it infeasible."""
        return self.status in (Stop.FINISHED, Stop.INFEASIBLE)

    def followed_by(self, later: "SolverStatistics") -> "SolverStatistics":
        """Both calls as one. A question that the first left open stays open."""
        return replace(
            later,
            status=later.status if self.has_answered else self.status,
            seconds=self.seconds + later.seconds,
            reported_seconds=_total(self.reported_seconds, later.reported_seconds),
            nodes=_total(self.nodes, later.nodes),
            iterations=_total(self.iterations, later.iterations),
            calls=self.calls + later.calls,
        )


def _total(first: _Amount | None, second: _Amount | None) -> _Amount | None:
    return first if second is None else second if first is None else first + second


@dataclass(frozen=True)
class Statistics:
    """What it took to get a result. A result that was read from a file has only zeros and None.

    Attributes:
        solver: None unless the method hands a whole model to a solver.
        variables: Of the method's model, if it has one. Likewise `constraints`.
        seconds: Wall-clock time without compiling. "build" states the problem and the model,
            "solver" is the solver's, "search" is tightcut's own (its algorithms, decoding, and
            the search for a proof), and "check" is the checker's.
    """

    solver: SolverStatistics | None
    variables: int | None
    constraints: int | None
    seconds: Mapping[str, float]


@dataclass
class Effort:
    """Where a search notes its statistics. The stage "solve" includes the solver's time.

    `decoded` is the solver's own solution as a candidate, whether or not the search has kept it.
    `spare_seconds` is what a time limit has left for figures that a result works out when asked.
    """

    variables: int | None = None
    constraints: int | None = None
    solver: SolverStatistics | None = None
    decoded: Any = None
    spare_seconds: float = math.inf
    seconds: dict[str, float] = field(default_factory=lambda: {"build": 0, "solve": 0, "check": 0})

    @property
    def solver_bound(self) -> float | None:
        """The bound that the solver reported. Nothing has checked it."""
        return None if self.solver is None else self.solver.bound

    @property
    def statistics(self) -> Statistics:
        in_solver = 0.0 if self.solver is None else self.solver.seconds
        seconds = {
            "build": self.seconds["build"],
            "solver": in_solver,
            "search": max(0.0, self.seconds["solve"] - in_solver),
            "check": self.seconds["check"],
        }
        return Statistics(self.solver, self.variables, self.constraints, seconds)

    def add_solver_call(self, call: SolverStatistics) -> None:
        self.solver = call if self.solver is None else self.solver.followed_by(call)

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        """Count the time inside towards `stage`, less what an inner stage counts."""
        start, counted = now(), sum(self.seconds.values())
        try:
            yield
        finally:
            inner = sum(self.seconds.values()) - counted
            self.seconds[stage] += now() - start - inner
