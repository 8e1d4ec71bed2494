"""Rates and delays that carry their unit, such as "400Gbps", "50 GB/s" and "0.5us"."""

import re
from fractions import Fraction

from tightcut.instances.collective.topology import checked_bandwidth, checked_latency
from tightcut.instances.errors import InputError, quoted
from tightcut.instances.exact import exact
from tightcut.instances.tables import number_text

_QUANTITY = re.compile(r"([+-]?[\d.,][\d.,'/ \u00a0\u202f]*(?:[eE][+-]?\d+)?)(.*)", re.DOTALL)
_RATE_UNIT = re.compile(r"([kmgt]?)(i?)(bits?|bytes?|be|b|)(ps|/s|/sec|)", re.IGNORECASE)
_SECONDS = {"s": 1, "sec": 1, "ms": 10**3, "us": 10**6, "\u03bcs": 10**6, "ns": 10**9}


def rate_unit(unit: str) -> Fraction | None:
    """The GB/s in one of a unit, if it is a unit of rate. "400G" counts bits, as on a cable."""
    match = _RATE_UNIT.fullmatch(unit := unit.replace(" ", ""))
    if not match or not (match[1] or (match[3] and match[4])):
        return None
    prefix, binary, word, per = match.groups()
    if word == "b" and unit.islower() and per != "ps":
        raise InputError(f"{quoted(unit)} may be bits or bytes; write Gbps or GB/s")
    is_bytes = word.lower().startswith("byte") or (word == "B" and per != "PS")
    size = (1024 if binary else 1000) ** " kmgt".index(prefix.lower() or " ")
    return Fraction(size, 10**9 if is_bytes else 8 * 10**9)


def delay_unit(unit: str) -> Fraction | None:
    """The seconds in one of a unit, if it is a unit of time."""
    per_second = _SECONDS.get(unit.strip().casefold())
    return None if per_second is None else Fraction(1, per_second)


def split_quantity(value: object, what: str, delimiter: str = ",") -> tuple[Fraction, str]:
    """A number and the text of its unit. `delimiter` is that of the table which it stands in."""
    if isinstance(value, str) and (match := _QUANTITY.fullmatch(value.strip())):
        return exact(number_text(match[1].strip(), delimiter), what), match[2].strip()
    return exact(value, what), ""


def parse_rate(
    value: object, what: str = "bandwidth", default: Fraction = Fraction(1), delimiter: str = ","
) -> Fraction:
    """A rate in GB/s. A bare number counts units of `default` GB/s.

    >>> parse_rate("400Gbps"), parse_rate(31.5)
    (Fraction(50, 1), Fraction(63, 2))
    """
    number, unit = split_quantity(value, what, delimiter)
    size = rate_unit(unit) if unit else default
    if size is None:
        raise InputError(f"{what} {quoted(value)} has an unknown unit; write 400Gbps or 50 GB/s")
    return checked_bandwidth(number * size, what)


def parse_latency(
    value: object, default: Fraction = Fraction(1), delimiter: str = ","
) -> Fraction | None:
    """A latency in seconds, if there is one. A bare number counts units of `default` seconds."""
    if value is None or value == "":
        return None
    number, unit = split_quantity(value, "latency", delimiter)
    size = delay_unit(unit) if unit else default
    if size is None:
        raise InputError(f"latency {quoted(value)} has an unknown unit; write s, ms, us or ns")
    return checked_latency(number * size)
