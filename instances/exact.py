"""Exact numbers: reading them from what users write, and scaling them to whole ones."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction
from numbers import Integral, Real

from tightcut.instances.errors import InputError, quoted

Number = int | float | str | Decimal | Fraction

# Python refuses to convert integers of more than 4,300 digits to or from text.
MAX_DIGITS = 4000
_BITS_PER_DIGIT = 3.32
# A share or a price may be as long as many rates together. This many digits take seconds to read.
MAX_STORED_DIGITS = 100 * MAX_DIGITS

_NUMBER = re.compile(r"[+-]?(\d+/0*[1-9]\d*|(\d+\.?\d*|\.\d+)([eE][+-]?0*\d{1,3})?)", re.ASCII)
_RATIO = re.compile(r"(-?\d+)(?:/(0*[1-9]\d*))?", re.ASCII)


def exact(value: object, what: str) -> Fraction:
    """`value` as a fraction. A decimal means what it says: 31.5 is 63/2 and 0.1 is 1/10."""
    if type(value) is int:  # The usual kinds come first, since abstract ones are slow to test for.
        return _of_workable_size(Fraction(value), what)
    if isinstance(value, Fraction):
        return _of_workable_size(value, what)
    if isinstance(value, bool) or not isinstance(value, str | Decimal | Real):
        raise InputError(f"{what} must be a number, not {quoted(value)}")
    if isinstance(value, Integral):
        return exact(int(value), what)
    text = str(value).strip()
    if max(map(len, text.split("/", 1))) > MAX_DIGITS:
        raise InputError(f"{what} has more than {MAX_DIGITS} digits")
    if not _NUMBER.fullmatch(text):
        raise InputError(
            f"{what} must be a finite number such as 25, 31.5 or 63/2, not {quoted(text)}"
        )
    return Fraction(text)


def _of_workable_size(number: Fraction, what: str) -> Fraction:
    top, bottom = number.as_integer_ratio()
    if (abs(top) | bottom).bit_length() > _BITS_PER_DIGIT * MAX_DIGITS:
        raise InputError(f"{what} has more than {MAX_DIGITS} digits")
    return number


def exact_text(number: Fraction | int) -> str:
    """As `str`, but of any length that `from_exact_text` reads back.

    >>> exact_text(Fraction(-3, 6)), len(exact_text(10**5000))
    ('-1/2', 5001)
    """
    top, bottom = number.numerator, number.denominator
    if max(abs(top), bottom).bit_length() > _BITS_PER_DIGIT * MAX_STORED_DIGITS:
        raise InputError(f"a result has more than {MAX_STORED_DIGITS:,} digits; round the rates")
    return f"{Decimal(top)}" if bottom == 1 else f"{Decimal(top)}/{Decimal(bottom)}"


def from_exact_text(value: object, what: str) -> Fraction:
    """As `exact`, for a number that was worked out, and may be longer than any that users give."""
    if isinstance(value, Fraction):
        return value
    if isinstance(value, str) and len(value) > MAX_DIGITS and (ratio := _RATIO.fullmatch(value)):
        if max(map(len, parts := ratio.groups("1"))) > MAX_STORED_DIGITS + 1:
            raise InputError(f"{what} has more than {MAX_STORED_DIGITS:,} digits")
        return Fraction(int(Decimal(parts[0])), int(Decimal(parts[1])))
    return exact(value, what)


def positive(value: object, what: str) -> Fraction:
    """`value` as a fraction above zero."""
    number = exact(value, what)
    if number.numerator <= 0:
        raise InputError(f"{what} must be above zero, not {quoted(value)}")
    return number


def whole(value: object, what: str, least: int, most: int) -> int:
    """`value` as an integer from `least` to `most`."""
    if isinstance(value, str | Decimal) and re.fullmatch(r"-?[0-9]{1,30}(\.0*)?", str(value)):
        value = int(Decimal(value))  # As spreadsheets and data frames write them.
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InputError(f"{what} must be a whole number, not {quoted(value)}")
    if not least <= int(value) <= most:
        raise InputError(f"{what} must be from {least} to {most}, not {quoted(value)}")
    return int(value)


def common_scale(numbers: Iterable[Fraction | int]) -> tuple[list[int], int]:
    """Whole numerators of `numbers` over their least common denominator, and that denominator."""
    ratios = [number.as_integer_ratio() for number in numbers]
    scale, denominators = 1, {denominator for _, denominator in ratios}
    for denominator in denominators:
        scale = math.lcm(scale, denominator)
        if scale.bit_length() > 100 * MAX_DIGITS:
            raise InputError("the fractions have no common denominator of a workable size")
    factors = {denominator: scale // denominator for denominator in denominators}
    return [numerator * factors[denominator] for numerator, denominator in ratios], scale


def exact_sum(numbers: Iterable[Fraction | int]) -> Fraction:
    """As `sum`, but much faster where few denominators differ.

    >>> exact_sum([Fraction(1, 2), Fraction(1, 3), Fraction(1, 2)]), exact_sum([])
    (Fraction(4, 3), Fraction(0, 1))
    """
    totals: dict[int, int] = {}
    for number in numbers:
        numerator, denominator = number.as_integer_ratio()
        totals[denominator] = totals.get(denominator, 0) + numerator
    return sum(map(Fraction, totals.values(), totals), Fraction(0))


def in_units(amounts: Iterable[int], unit: Fraction) -> list[Fraction]:
    """Each amount times `unit`. Equal amounts are worked out once, and share their result."""
    listed, (top, bottom) = list(amounts), unit.as_integer_ratio()
    products = {amount: Fraction(amount * top, bottom) for amount in set(listed)}
    return [products[amount] for amount in listed]


def least_proportion(numbers: Iterable[Fraction]) -> list[int]:
    """The least whole numbers in the same proportion: 1/2, 1/3 and 1/6 give 3, 2 and 1."""
    numerators, _ = common_scale(numbers)
    divisor = math.gcd(*numerators) or 1
    return [numerator // divisor for numerator in numerators]
