"""A square table of numbers, as spreadsheets and NumPy save it."""

import csv
import re
from typing import NamedTuple

from tightcut.instances.errors import InputError, located
from tightcut.instances.exact import exact
from tightcut.instances.tables import is_total


class Square(NamedTuple):
    """`labels` are the names in front of the rows, unless those are just numbered."""

    rows: list[list[str]]
    labels: list[str] | None


def parse_square(text: str, entry: str) -> Square:
    """Titles, headers and totals are passed over. `entry` is what messages call a cell."""
    rows = _without_totals(_rows(text))
    while rows and not any(map(_is_number, rows[0][1][1:])):
        rows.pop(0)
    if rows and _numbers_the_columns(rows[0][1], len(rows) - 1):
        rows.pop(0)
    if not rows:
        raise InputError("there are no rows of numbers")
    labels = int(len(rows[0][1]) == len(rows) + 1 and _has_labels([row for _, row in rows]))
    for line, row in rows:
        with located(f"line {line}"):
            if len(row) - labels != len(rows):
                raise InputError(f"{len(row) - labels} entries in a matrix of {len(rows)} rows")
            for cell in row[labels:]:
                exact(cell, entry)
    is_named = labels and not _is_number(rows[0][1][0])
    names = [row[0] for _, row in rows] if is_named else None
    return Square([row[labels:] for _, row in rows], names)


def _rows(text: str) -> list[tuple[int, list[str]]]:
    lines = [(number, line) for number, line in enumerate(text.splitlines(), 1) if line.strip()]
    lines = [(number, line) for number, line in lines if not line.lstrip().startswith("#")]
    delimiter = next((mark for mark in "\t;,|" if lines and mark in lines[-1][1]), None)
    rows = []
    for number, line in lines:
        try:
            cells = next(csv.reader([line], delimiter=delimiter)) if delimiter else line.split()
        except csv.Error as error:
            raise InputError(f"line {number}: {error}") from None
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        for cell in cells:
            if re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):
                raise InputError(
                    f"line {number}: {cell} may be a decimal or thousands; drop the comma"
                )
        if cells:
            rows.append((number, [re.sub(r"^(\d+),(\d+)$", r"\1.\2", cell) for cell in cells]))
    return rows


def _without_totals(rows: list[tuple[int, list[str]]]) -> list[tuple[int, list[str]]]:
    if rows and is_total(rows[-1][1][0]):
        rows = rows[:-1]
    if any(is_total(cells[-1]) for _, cells in rows):
        rows = [(line, cells[:-1]) for line, cells in rows if len(cells) > 1]
    return rows


def _numbers_the_columns(cells: list[str], count: int) -> bool:
    """Whether a first row is a header such as pandas writes: ",0,1,2" or "0,1,2"."""
    return _counts(cells if cells[0] else cells[1:], count)


def _has_labels(rows: list[list[str]]) -> bool:
    firsts = [row[0] for row in rows]
    return not any(map(_is_number, firsts)) or _counts(firsts, len(rows))


def _counts(cells: list[str], count: int) -> bool:
    """Whether the cells count upwards from 0 or 1."""
    return any(cells == [str(start + i) for i in range(count)] for start in (0, 1))


def _is_number(cell: str) -> bool:
    try:
        exact(cell, "a cell")
    except InputError:
        return False
    return True
