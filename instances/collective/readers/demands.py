"""An all-to-all demand matrix, from JSON or from a table as spreadsheets and NumPy save it."""

import csv
import re

from tightcut.instances.errors import InputError, located
from tightcut.instances.exact import exact
from tightcut.instances.files import FilePath, parse_json, read_text

_MAX_BYTES = 256 << 20  # Sixteen bytes for each pair of 4,096 ranks.
_TOTALS = ("total", "totals", "sum", "grand total")


def read_demands(path: FilePath) -> list[list[str]]:
    """The square matrix in a file. Titles, headers, labels and totals are passed over."""
    with located(path):
        text = read_text(path, _MAX_BYTES)
        if text.lstrip().startswith("["):
            matrix: list[list[str]] = parse_json(text)
            return matrix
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
                    exact(cell, "a demand")
        return [row[labels:] for _, row in rows]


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
    if rows and rows[-1][1][0].lower() in _TOTALS:
        rows = rows[:-1]
    if any(cells[-1].lower() in _TOTALS for _, cells in rows):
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
