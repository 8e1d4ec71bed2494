"""Tables with a header, however a spreadsheet or a program has saved them."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from typing import NamedTuple

from tightcut.instances.errors import InputError, quoted

_DELIMITERS = ",;\t| "
_MAX_TITLE_LINES = 50


class Table(NamedTuple):
    """`columns` are the header's cells as `column_key` spells them. Rows come with their line."""

    columns: list[str]
    rows: Iterator[tuple[int, list[str]]]
    delimiter: str


def column_key(title: str) -> str:
    """A title without its letter case, spaces and punctuation: "Job ID" gives "jobid"."""
    return re.sub(r"[\W_]+", "", title.lower())


def find_table(text: str, is_header: Callable[[Collection[str]], bool]) -> Table | None:
    """The table under the first line whose column keys satisfy `is_header`, if there is one.

    Empty rows, comments and repeats of the header are passed over. Short rows are padded.
    """
    lines = io.StringIO(text, newline=None)
    for number, line in enumerate(islice(lines, _MAX_TITLE_LINES), 1):
        for delimiter in _DELIMITERS:
            try:
                cells = next(_reader([line.lstrip("# ")], delimiter), [])
            except csv.Error:
                continue
            columns = [column_key(cell) for cell in cells]
            if len(columns) > 1 and is_header(columns):
                return Table(columns, _rows(lines, delimiter, columns, number), delimiter)
    return None


def number_text(cell: str, delimiter: str) -> str:
    """A cell's number with a decimal point and no digit grouping. Other text comes back as is."""
    text = re.sub(r"(?<=\d)[ '\u00a0\u202f](?=\d{3}\b)", "", cell)
    if "," not in text and text.count(".") < 2:
        return text
    if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", text) and delimiter != ";":
        raise InputError(f"{quoted(cell)} may be a decimal or thousands; write it without a comma")
    if re.fullmatch(r"[+-]?\d+,\d+([eE][+-]?\d+)?", text):
        return text.replace(",", ".")
    if re.fullmatch(r"[+-]?\d{1,3}(,\d{3})+(\.\d+)?", text):
        return text.replace(",", "")
    if re.fullmatch(r"[+-]?\d{1,3}(\.\d{3})+(,\d+)?", text):
        return text.replace(".", "").replace(",", ".")
    return text


def _reader(lines: Iterator[str] | list[str], delimiter: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _rows(
    lines: Iterator[str], delimiter: str, columns: list[str], header_line: int
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for raw in reader:
            cells, line = [cell.strip() for cell in raw], header_line + reader.line_num
            if not any(cells) or cells[0].startswith("#"):
                continue
            if column_key(cells[0]) == columns[0] and [*map(column_key, cells)] == columns:
                continue
            if any(cells[len(columns) :]):
                raise InputError(f"line {line}: {len(cells)} cells under {len(columns)} columns")
            yield line, cells[: len(columns)] + [""] * (len(columns) - len(cells))
    except csv.Error as error:
        raise InputError(f"line {header_line + reader.line_num}: {error}") from None
