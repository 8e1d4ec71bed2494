"""What the searches of all four families are made of.

A `Search` pairs a problem and options, which never change, with an incumbent and bounds, which
only improve. So whenever the time runs out there is something to show. A `Method` is one row of a
family's table of methods: it says what it accepts, and works on a search.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Final, Generic, NamedTuple, TypeVar

from tightcut.instances.errors import InputError, option
from tightcut.instances.files import FilePath
from tightcut.schedules.status import Stop
from tightcut.solvers.backends.model_files import check_model_path
from tightcut.solvers.backends.modellers import DEFAULT_SOLVER
from tightcut.solvers.clock import Clock, OutOfTimeError
from tightcut.solvers.effort import Effort

Problem = TypeVar("Problem")
Candidate = TypeVar("Candidate")
Searched = TypeVar("Searched")

PROOF_SEARCH = "search"  # The method of a solution that the search for a proof has come upon.


@dataclass(frozen=True)
class Options:
    """How the user wants a problem solved. `model_path` is where to write the method's model."""

    method: str = "auto"
    solver: str = DEFAULT_SOLVER
    model_path: FilePath | None = None
    seed: int = 0

    @property
    def has_chosen_solver(self) -> bool:
        return str(self.solver).strip().lower() != DEFAULT_SOLVER


class Incumbent(NamedTuple, Generic[Candidate]):
    """The best solution so far, its cost, and the method that found it."""

    candidate: Candidate
    cost: Any
    method: str


class Search(ABC, Generic[Problem, Candidate]):
    """One problem on its way to a solution. Each family adds its cost and its bounds.

    A related problem, such as a relaxation, gets a search of its own, which may share `effort`.
    """

    def __init__(
        self,
        problem: Problem,
        clock: Clock,
        options: Options | None = None,
        effort: Effort | None = None,
    ) -> None:
        self.problem: Final = problem
        self.clock: Final = clock
        self.options = options or Options()  # A family narrows its type to its own options.
        self.effort: Final = effort or Effort()
        self.stop = Stop.FINISHED
        self._incumbent: Incumbent[Candidate] | None = None

    @abstractmethod
    def cost_of(self, candidate: Candidate) -> Any:
        """What is minimised: a number, or a tuple that breaks ties. None if it is infeasible."""

    @property
    def incumbent(self) -> Incumbent[Candidate] | None:
        return self._incumbent

    @property
    def best(self) -> Candidate | None:
        return None if self._incumbent is None else self._incumbent.candidate

    @property
    def method(self) -> str:
        """What found the incumbent, or else what was asked for."""
        return self.options.method if self._incumbent is None else self._incumbent.method

    def offer(
        self, candidate: Candidate | None, method: str | None = None, *, wins_ties: bool = False
    ) -> bool:
        """Keep a candidate if it beats the incumbent, and say whether it does.

        Without `method`, the credit stays where it is, as for a step that only polishes.
        """
        if candidate is None or (cost := self.cost_of(candidate)) is None:
            return False
        held = self._incumbent
        if held is not None and (cost > held.cost if wins_ties else cost >= held.cost):
            return False
        self._incumbent = Incumbent(candidate, cost, str(method or self.method))
        return True

    def stop_early(self, clock: Clock) -> None:
        """Note that a stage on this clock has ended with its question open."""
        self.stop = Stop.GAVE_UP if clock.seconds_left else Stop.TIME_LIMIT

    @contextmanager
    def until_out_of_time(self) -> Iterator[None]:
        """Leave the block quietly if a clock runs out in it, and note that as why it stopped."""
        try:
            yield
        except OutOfTimeError:
            self.note_time_limit()

    def note_time_limit(self) -> None:
        self.stop = Stop.TIME_LIMIT


@dataclass(frozen=True)
class Method(Generic[Searched]):
    """`obstacle` gives the reason why the method does not apply, or None if it does.

    It is asked about whatever its family hands to `find_method`, usually the problem.
    """

    run: Callable[[Searched], None]
    obstacle: Callable[[Any], str | None] = lambda _: None
    takes_solver: bool = False
    writes_model: bool = False


def find_method(
    table: Mapping[str, Method[Searched]], problem: object, options: Options
) -> Method[Searched]:
    """The method that the options name. What it cannot do is refused, before any work."""
    method, name = table[options.method], option("method", options.method)

    def choose_from(is_able: Callable[[Method[Searched]], bool]) -> str:
        able = [key for key, other in table.items() if is_able(other)]
        return f"use {' or '.join(able)}" if able else "no method does"

    if reason := method.obstacle(problem):
        remedy = choose_from(lambda other: not other.obstacle(problem))
        raise InputError(f"{name} does not apply: {reason}; {remedy}")
    if options.has_chosen_solver and not method.takes_solver:
        remedy = choose_from(lambda other: other.takes_solver)
        raise InputError(f"{name} takes no {option('solver')}; {remedy}")
    if options.model_path is not None:
        check_model_path(options.model_path)
        if not method.writes_model:
            remedy = choose_from(lambda other: other.writes_model)
            raise InputError(f"{name} has no model for {option('write_model')}; {remedy}")
    return method
