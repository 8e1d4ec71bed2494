"""The shape that the results of all problem families share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from enum import Enum
from fractions import Fraction
from typing import Any, ClassVar

from tightcut.instances.exact import exact_text
from tightcut.instances.files import FilePath
from tightcut.reports.notebook import illustrators
from tightcut.schedules.status import Status, Stop


class Printable(ABC):
    """Whatever a public function returns: text for people, and keys for programs."""

    def __str__(self) -> str:
        return self.summary()

    @abstractmethod
    def summary(self) -> str:
        """What the command prints."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """What the command prints with `--json`. Exact numbers are strings."""

    def _repr_html_(self) -> str:
        """What a notebook shows."""
        from html import escape

        return f"<pre>{escape(self.summary())}</pre>"


class Answer(Printable):
    """A solution that the checker has judged. `kind` names its family, as in its file."""

    kind: ClassVar[str]

    @property
    @abstractmethod
    def status(self) -> Status: ...

    @property
    @abstractmethod
    def stop(self) -> Stop:
        """Why the solver stopped."""

    @property
    @abstractmethod
    def method(self) -> str: ...

    @property
    @abstractmethod
    def value(self) -> Fraction | int | None:
        """The objective that the solution reaches."""

    @property
    @abstractmethod
    def bound(self) -> Fraction | int | None:
        """The proved bound on the objective."""

    @property
    def gap(self) -> Fraction | None:
        """The distance between the value and the bound, as a part of the larger."""
        return relative_gap(self.value, self.bound)

    @abstractmethod
    def save(self, path: FilePath) -> None:
        """Write the solution file, whole or not at all. A name ending in .gz is compressed."""

    def _repr_html_(self) -> str:
        """The summary, below the first figure of the report if that extra is installed."""
        return "".join(draw(self) for draw in illustrators) + super()._repr_html_()


def relative_gap(value: Fraction | int | None, bound: Fraction | int | None) -> Fraction | None:
    if value is None or bound is None:
        return None
    low, high = sorted([Fraction(value), Fraction(bound)])
    return (high - low) / (high or 1)


def as_json(value: object) -> Any:
    """The same value with its fractions and enumerations as strings, and its tuples as lists."""
    if isinstance(value, Fraction):
        return exact_text(value)
    if isinstance(value, Enum):
        return str(value)
    if isinstance(value, Mapping):
        return {key: as_json(item) for key, item in value.items()}
    return [as_json(item) for item in value] if isinstance(value, list | tuple) else value
