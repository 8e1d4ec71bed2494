"""What a reading of a model gives, whichever library it was written in."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from fractions import Fraction

from tightcut.schedules.changed_model import ChangedModel


class Reading(ABC):
    """`stated` is the linear part of a model, without a point. `left_out` names the rest."""

    stated: ChangedModel
    left_out: list[str]

    @abstractmethod
    def floats(self) -> list[float | None]:
        """The value that each variable now has."""

    @abstractmethod
    def load(self, point: Sequence[Fraction]) -> None:
        """Give the model's variables these values, as nearly as floats can."""
