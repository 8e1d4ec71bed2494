"""What a page is made of. Each part is built only when it is shown or saved."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Picture(NamedTuple):
    """On a page, pictures in a row with one `title` share a frame, and `label` tells them apart."""

    title: str
    caption: str
    figure: Figure
    label: str = ""


class Table(NamedTuple):
    """The first `labels` columns are set left, and the others right."""

    title: str
    caption: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1


class Fact(NamedTuple):
    """A headline figure."""

    label: str
    value: str
    unit: str = ""


@dataclass(frozen=True)
class Page:
    """`summary` gives what the command printed. `trees` gives the data for trees.js.

    `claims` stand under the headline, and say just what its status and figures cover.
    A notebook shows the first of the `figures`, which must therefore be quick to draw.
    """

    family: str
    title: str
    status: str
    facts: Sequence[Fact]
    summary: Callable[[], str]
    figures: Mapping[str, Callable[[], Picture]]
    tables: Mapping[str, Callable[[], Table]]
    trees: Callable[[], Mapping[str, Any]] | None = None
    warnings: Sequence[str] = ()
    claims: Sequence[str] = ()


MOST_ROWS = 40  # Of a table that could be of any length.


def first_of(shown: int, total: int, noun: str) -> str:
    """A sentence that says how much is left out, if anything is."""
    return f" Only {shown:,} of the {total:,} {noun} are shown." if shown < total else ""
