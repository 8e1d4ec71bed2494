"""Lines of cells without a fixed header, whatever separates them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice

from tightcut.instances.errors import InputError, quoted
from tightcut.instances.tables import is_comment, number_text

Row = tuple[int, list[str]]

COMMENT_MARKS = ("#", "%", "//")
SAMPLE_LINES = 200

_INTEGER = re.compile(r"[+-]?\d{1,18}(\.0*)?", re.ASCII)
_GROUPED = re.compile(r"[1-9]\d{0,2}([, '\u00a0\u202f]\d{3}){1,5}", re.ASCII)
_SCIENTIFIC = re.compile(r"\d(\.\d{1,30})?[eE]\+?(0?\d|1[0-4])", re.ASCII)


def content_lines(text: str) -> Iterator[tuple[int, str]]:
    """The numbered lines that are neither blank nor comments."""
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        stripped = line.strip().lstrip('"')
        if stripped.strip(',;|-:"\t \x1a') and not is_comment(stripped, COMMENT_MARKS):
            yield number, line.rstrip("\n")


def find_delimiter(text: str) -> str | None:
    """The mark that most of the first lines hold, or None for white space."""
    lines = [line.strip() for _, line in islice(content_lines(text[:1_000_000]), SAMPLE_LINES)]
    counts = Counter(mark for line in lines for mark in "\t;|," if mark in line.split(" #")[0])
    for mark in "\t;|,":
        if 2 * counts[mark] > len(lines):
            # Tabs and spaces get mixed in lists of numbers; only names can hold a space.
            is_numeric = not any(re.search(r"[^\W\d]", line) for line in lines[-3:])
            return None if mark == "\t" and is_numeric else mark
    return None


def split_rows(text: str, delimiter: str | None) -> Iterator[Row]:
    """Each content line's cells, without quotes, trailing comments or empty cells at the end."""
    for number, line in content_lines(text):
        if "#" in line and '"' not in line:
            line = re.split(r"\s#(?:\s|$)", line)[0]
        if '"' in line:
            try:
                line = line if delimiter else line.strip().replace("\t", " ")
                cells = next(csv.reader([line], delimiter=delimiter or " ", skipinitialspace=True))
            except csv.Error as error:
                raise InputError(f"line {number}: {error}") from None
        else:
            cells = (line.strip().strip("|") if delimiter == "|" else line).split(delimiter)
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield number, cells


def as_integer(cell: str) -> int | None:
    """A whole number, also as spreadsheets and numpy.savetxt write it."""
    if _INTEGER.fullmatch(cell):
        return int(cell.partition(".")[0])
    if _GROUPED.fullmatch(cell):
        return int(re.sub(r"\D", "", cell))
    if _SCIENTIFIC.fullmatch(cell) and (number := Decimal(cell)) == int(number):
        # A long id such as 1.23457E+11 has lost its last digits.
        is_complete = number < 10**6 or len(number.as_tuple().digits) > number.adjusted()
        return int(number) if is_complete else None
    return None


def as_float(cell: str, delimiter: str | None, line: int) -> float:
    try:
        return float(cell)
    except ValueError:
        try:
            return float(number_text(cell, delimiter or " "))
        except InputError as error:
            raise InputError(f"line {line}: {error}") from None
        except ValueError:
            raise InputError(f"line {line}: {quoted(cell)} is not a number") from None
