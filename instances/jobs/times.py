"""Moments and spans of time as logs and spreadsheets spell them."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from fractions import Fraction

from tightcut.instances.errors import InputError, option, quoted
from tightcut.instances.exact import exact
from tightcut.instances.jobs.trace import MICROSECONDS, Seconds, simplest
from tightcut.instances.tables import number_text

_EPOCH = datetime(1970, 1, 1)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
    r"(?P<a>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<mark>[-/. ]) ?"
    r"(?P<b>\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?(?:[-/.,] ?| )(?P<c>\d{1,4})"
    r"(?:(?:t|,? +(?:at )?)(?P<hour>\d{1,2})[:.](?P<minute>\d\d)"
    r"(?:[:.](?P<second>\d\d)(?P<part>[.,]\d{1,9})?)?\s*(?P<half>[ap])?(?(half)\.?m\.?)"
    r"\s*(?P<zone>z|utc|gmt|[+-]\d\d(?::?\d\d)?)?)?",
    re.ASCII,
)
_CLOCK_SPAN = re.compile(
    r"(?:(\d{1,6})(?:-| days?,? ))?(\d{1,9}):([0-5]\d):([0-5]\d)(?:[.,](\d{1,9}))?", re.ASCII
)


class DateOrder(StrEnum):
    DAY_FIRST = "day-first"
    MONTH_FIRST = "month-first"


def date_order_of(cells: Iterable[str]) -> DateOrder | None:
    """The order that the first unambiguous date shows: 13/01/2024, 01/13/2024 or 01.02.2024."""
    for cell in cells:
        if match := re.match(r"(\d{1,2})([-/.]) ?(\d{1,2})\2", cell):
            if int(match[3]) > 12:
                return DateOrder.MONTH_FIRST
            if int(match[1]) > 12 or match[2] == ".":
                return DateOrder.DAY_FIRST
    return None


class Cells:
    """Reads the numbers and times of one file, whose moments must all be of one kind."""

    def __init__(
        self, delimiter: str = ",", mark: str | None = None, order: DateOrder | None = None
    ) -> None:
        self._delimiter, self._mark, self._order = delimiter, mark, order
        self._kind: str | None = None
        self.lacks_seconds = False

    @property
    def has_dates(self) -> bool:
        return self._kind not in (None, "a number")

    def number(self, cell: str, what: str) -> Seconds:
        digits = cell.removesuffix(".0")
        if digits.isdecimal() and len(digits) < 20:
            return int(digits)
        return simplest(exact(number_text(cell, self._delimiter, self._mark, strict=True), what))

    def span(self, cell: str, what: str) -> Seconds:
        """Seconds, or [days-]hours:minutes:seconds."""
        if ":" not in cell:
            return self.number(cell, what)
        if not (match := _CLOCK_SPAN.fullmatch(cell)):
            raise InputError(f"{what} must be seconds or [days-]hh:mm:ss, not {quoted(cell)}")
        days, hours, minutes, seconds = (int(part or 0) for part in match.groups()[:4])
        part = Fraction(f"0.{match[5]}") if match[5] else 0
        return simplest(((days * 24 + hours) * 60 + minutes) * 60 + seconds + part)

    def moment(self, cell: str, what: str) -> Seconds:
        """A number of seconds, or a date as seconds since 1970."""
        date = self._date(cell, what)
        kind = "a number" if date is None else "a date" + " with a time zone" * bool(date.tzinfo)
        if self._kind not in (None, kind):
            if date is None:
                raise InputError(f"{what} {quoted(cell)} is no date; write 2024-05-31 14:30:00")
            raise InputError(
                f"{what} {quoted(cell)} is {kind}, but an earlier time is {self._kind}; "
                "write them all alike"
            )
        self._kind = kind
        if date is None:
            return self.span(cell, what)
        since = date - _EPOCH.replace(tzinfo=UTC if date.tzinfo else None)
        if since.microseconds:
            return Fraction(since // timedelta(microseconds=1), MICROSECONDS)
        return since.days * 86_400 + since.seconds

    def _date(self, cell: str, what: str) -> datetime | None:
        if cell.isdecimal():
            return None
        try:
            if len(cell) >= 19 and cell[4] == "-" and cell[-1].isdigit():
                return datetime.fromisoformat(cell)
        except ValueError:
            pass
        text = cell.lower().replace("\u202f", " ").replace("\u00a0", " ")
        match = _DATE.fullmatch(text) if len(text) < 80 else None
        if match and match["c"].isdigit() and len(match["c"]) != 3:  # 1.234.567 is a number.
            try:
                return self._spelled_date(match)
            except ValueError as error:
                raise InputError(f"{what} {quoted(cell)} {_fault(error)}") from None
        if re.search(r"\d[/-]\d+[/-]\d|\d \d\d?:\d\d", cell):
            raise InputError(f"{what} {quoted(cell)} is no date; write 2024-05-31 14:30:00")
        return None

    def _spelled_date(self, match: re.Match[str]) -> datetime:
        a, b, c = match["a"], match["b"], match["c"]
        if a.isdigit() and len(a) > 2:
            year, month, day = a, b, c
        elif match["mark"] == "-" and (a + b).isdigit() and len(c) < 4:
            raise InputError("may have the year first or last; write the year in full")
        elif b.isalpha() or (a.isdigit() and self._is_day_first(a, b)):
            day, month, year = a, b, c
        else:
            month, day, year = a, b, c
        if month.isalpha() and month[:3] not in _MONTHS:
            raise ValueError("the month is unknown")
        number = _MONTHS.index(month[:3]) + 1 if month.isalpha() else int(month)
        century = 0 if len(year) > 2 else 2000 if int(year) < 69 else 1900
        self.lacks_seconds |= match["second"] is None
        hour = int(match["hour"] or 0)
        if match["half"]:
            hour = hour % 12 + 12 * (match["half"] == "p")
        zone = "Z" if (match["zone"] or "").isalpha() else match["zone"] or ""
        return datetime.fromisoformat(
            f"{century + int(year):04}-{number:02}-{int(day):02}T{hour:02}:"
            f"{match['minute'] or '00'}:{match['second'] or '00'}{match['part'] or ''}{zone}"
        )

    def _is_day_first(self, a: str, b: str) -> bool:
        if self._order is None and int(a) != int(b):
            raise InputError(
                "may have the day or the month first; say which with "
                f"{option('date_order', DateOrder.DAY_FIRST)} or month-first"
            )
        return self._order is DateOrder.DAY_FIRST


def _fault(error: ValueError) -> str:
    return str(error) if isinstance(error, InputError) else f"is no date: {error}"
