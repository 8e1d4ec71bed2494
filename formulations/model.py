"""What every model that can be handed to a user has in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from tightcut.instances.errors import InputError

if TYPE_CHECKING:
    from tightcut.formulations.reading.base import Reading
    from tightcut.formulations.reading.numbers import ExactNumbers
    from tightcut.schedules.changed_model import ChangedModel


class Model(ABC):
    """A Pyomo model or a CVXPY problem, beside its decoder.

    A subclass takes a problem in its constructor, and sets `model`. Give the class to `formulate`
    as `method`.

    Attributes:
        model: The Pyomo model or the CVXPY problem.
        symmetry_rows: The Pyomo constraints that only spare a solver equivalent solutions. They
            are active only while an unchanged model is being solved.
        objective_means: What the objective stands for, as a written model says it.
        exact: If the model has been changed, its exact form and the point to decode.
    """

    name: ClassVar[str] = ""
    symmetry_rows: ClassVar[tuple[str, ...]] = ()
    model: Any
    objective_means = ""
    exact: ChangedModel | None = None

    @abstractmethod
    def __init__(self, problem: Any) -> None: ...

    @staticmethod
    def obstacle(problem: Any) -> str | None:
        """Why the model does not accept a problem, or None if it does."""
        return None

    @staticmethod
    def gives_way(problem: Any) -> bool:
        """Whether the next model of this name in the index suits the problem better."""
        return False

    @abstractmethod
    def decode(self) -> Any:
        """The solution that the values of the variables stand for."""

    @property
    def label(self) -> str:
        """What results give as their method."""
        return self.name or type(self).__name__

    def as_value(self, objective: float) -> float | None:
        """The `value` of a result whose solution has this objective, if one follows from it."""
        return objective

    @cached_property
    def numbers(self) -> ExactNumbers:
        from tightcut.formulations.reading.numbers import ExactNumbers  # It loads FLINT.

        return ExactNumbers()

    def read(self) -> Reading:
        """The model as it now stands, in exact arithmetic."""
        if is_cvxpy(self.model):
            from tightcut.formulations.reading.from_cvxpy import CvxpyReading

            return CvxpyReading(self.model, self.numbers)
        from tightcut.formulations.reading.from_pyomo import PyomoReading

        return PyomoReading(self.model, self.numbers)

    def admit_changes(self) -> None:  # noqa: B027
        """Widen whatever the model has narrowed on the strength of its own rows alone."""


def is_cvxpy(model: Any) -> bool:
    return type(model).__module__.startswith("cvxpy")


def require_solved(value: object) -> None:
    if value is None:
        raise InputError("the model has no solution to decode; solve it first")
