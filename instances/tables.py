"""Tables with a header, however a spreadsheet or a program has saved them."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from tightcut.instances.errors import InputError, quoted

_SPREADSHEET_ERRORS = (
    *("#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"),
    *("#SPILL!", "#CALC!", "#ERROR!"),
)

# A spreadsheet may split a line at its semicolons, so a formula can start after one too.
_RISKY = r'(?=[ "]*[=+\-@#\t\r])'
_NEEDS_GUARD, _HAS_GUARD = re.compile(f"(^|;){_RISKY}"), re.compile(f"(^|;)'{_RISKY}")
_DELIMITERS = ",;\t| "
_MAX_TITLE_LINES = 200  # How far down a header is looked for.
_MAX_HEADER_LENGTH = 100_000  # A longer line is not tried as a header.

# The same in other languages, such as "#WERT!" and "#NV".
_LOCAL_ERROR = re.compile(r"#(NV|N/[BD]|[^\W\d_a-z]+[!?]|[\u00a1\u00bf]\S+[!?])")
_SPACED_GROUP = re.compile(r"(?<=\d)[ '\u2019\u00a0\u2009\u202f](?=\d{3}\b)")
_DECIMAL_OR_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_WITH_COMMA = re.compile(r"[+-]?(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?([eE][+-]?\d+)?")
_WITH_POINT = re.compile(r"[+-]?(\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d+)?([eE][+-]?\d+)?")


class Table(NamedTuple):
    """`columns` are the header's cells as `column_key` spells them. Rows come with their line."""

    columns: list[str]
    rows: Iterator[tuple[int, list[str]]]
    delimiter: str


def column_key(title: str) -> str:
    """A title without its letter case, spaces and punctuation: "Job ID" gives "jobid"."""
    return re.sub(r"[\W_]+", "", title.lower())


def is_total(cell: str) -> bool:
    """Whether a cell is the label of a row or a column of totals."""
    return column_key(cell) in ("total", "totals", "sum", "subtotal", "grandtotal")


def is_comment(line: str, marks: tuple[str, ...] = ("#",)) -> bool:
    """Whether a line starts with one of the `marks`, and not with a spreadsheet's error."""
    return line.startswith(marks) and not line.startswith(_SPREADSHEET_ERRORS)


def find_table(text: str, is_header: Callable[[Collection[str]], bool]) -> Table | None:
    """The table under the first line whose column keys satisfy `is_header`, if there is one.

    Empty rows, rules of dashes, comments and repeats of the header are passed over. A full row
    that starts like "#12" or "#DIV/0!" is no comment. Short rows are padded.
    """
    lines = io.StringIO(text, newline=None)
    for number, line in enumerate(islice(lines, _MAX_TITLE_LINES), 1):
        # "# a,b" is a header in a comment, and in "#,a,b" the first column is called "#".
        title = line.lstrip("# ")
        for delimiter in _DELIMITERS if len(line) <= _MAX_HEADER_LENGTH else ():
            try:
                cells = next(csv.reader([title], delimiter=delimiter, skipinitialspace=True), [])
            except csv.Error:
                continue
            columns = [column_key(cell) for cell in cells]
            if len(columns) > 1 and is_header(columns):
                return Table(columns, _rows(lines, delimiter, columns, number), delimiter)
    return None


def number_text(cell: str, delimiter: str, mark: str | None = None, *, strict: bool = False) -> str:
    """A cell's number with a decimal point and no digit grouping. Other text comes back as is.

    "1,234" and "1.234" may each be a decimal or thousands. `mark` settles that, if `decimal_mark`
    has found the table's. Otherwise the first is a decimal between semicolons, and refused
    elsewhere. The second is a decimal, but if `strict` it is refused between semicolons.
    """
    if cell.isdecimal():
        return cell
    text = _SPACED_GROUP.sub("", cell).replace("\u2212", "-")
    if either := _DECIMAL_OR_THOUSANDS.fullmatch(text):
        is_doubtful = delimiter != ";" if either[1] == "," else strict and delimiter == ";"
        if mark is None and is_doubtful:
            raise InputError(
                f"{quoted(cell)} may be a decimal or thousands; "
                f"write {text.replace(either[1], '')} or {text}0"
            )
        return text.replace(either[1], "." if mark in (None, either[1]) else "")
    if "," in text or text.count(".") > 1:
        if _WITH_COMMA.fullmatch(text):
            return text.replace(".", "").replace(",", ".")
        if _WITH_POINT.fullmatch(text):
            return text.replace(",", "")
    return text


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The comma or the point, if the numbers among `cells` show which they use, and agree."""
    marks = set()
    for cell in cells:
        if not cell.isdecimal():
            text = _SPACED_GROUP.sub("", cell)
            comma, point = _WITH_COMMA.fullmatch(text), _WITH_POINT.fullmatch(text)
            if bool(comma) != bool(point):
                marks.add("," if comma else ".")
    return marks.pop() if len(marks) == 1 else None


def csv_bytes(rows: Iterable[Iterable[object]]) -> bytes:
    """CSV in which text stays text: what would pass for a formula or a comment gets a "'"."""

    def guarded(cell: object) -> object:
        return _NEEDS_GUARD.sub(r"\1'", cell) if isinstance(cell, str) else cell

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(guarded, row) for row in rows)
    return text.getvalue().encode()


def unguarded(cell: str) -> str:
    """A name as it was before `csv_bytes` wrote it."""
    return _HAS_GUARD.sub(r"\1", cell) if "'" in cell else cell


def _rows(
    lines: Iterator[str], delimiter: str, columns: list[str], header_line: int
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    width, line = len(columns), header_line
    try:
        for raw in reader:
            first, line = line + 1, header_line + reader.line_num
            if line > first and any(_holds_rows(cell, delimiter, width) for cell in raw):
                raise InputError(f"line {first}: a quote is not closed, and hides the rows below")
            cells = [cell.strip() for cell in raw]
            if _is_filler(cells, columns):
                continue
            if any(cells[width:]):
                raise InputError(
                    f"line {first}: {len(cells)} cells under {width} columns; "
                    f"put quotes round any cell that holds {delimiter!r}"
                )
            yield first, cells[:width] + [""] * (width - len(cells))
    except csv.Error as error:
        raise InputError(f"line {line + 1}: {error}; is a quote not closed?") from None


def _holds_rows(cell: str, delimiter: str, width: int) -> bool:
    later_lines = cell.splitlines()[1:] if delimiter != " " else []
    return any(text.count(delimiter) >= width - 1 for text in later_lines)


def _is_filler(cells: list[str], columns: list[str]) -> bool:
    if not "".join(cells).strip("-=:"):
        return True
    first = cells[0]
    if first.isdecimal():
        return False
    if first.startswith("#") and not _is_marked_row(cells, columns):
        return True
    return column_key(first) == columns[0] and [*map(column_key, cells)] == columns


def _is_marked_row(cells: list[str], columns: list[str]) -> bool:
    """Whether a leading "#" belongs to a number, or to a spreadsheet's error in any language."""
    first = cells[0]
    if first.startswith(_SPREADSHEET_ERRORS):
        return True
    is_overflow = len(first) > 3 and not first.strip("#") and all(cells[1:2])
    is_value = first[1:2].isdigit() or is_overflow or bool(_LOCAL_ERROR.fullmatch(first))
    return is_value and len(cells) >= len(columns)
