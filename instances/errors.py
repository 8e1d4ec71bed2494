"""The errors that tightcut raises on purpose."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from enum import StrEnum
from typing import TypeVar

Choice = TypeVar("Choice", bound=StrEnum)

_names_flags = ContextVar("names_flags", default=False)


class TightcutError(Exception):
    """Base of every error that tightcut raises on purpose."""


class InputError(TightcutError, ValueError):
    """A file, graph or option cannot be used. The message gives the place and the cause."""


class CheckError(TightcutError):
    """The checker refused a solution, a certificate or a claim."""


def option(keyword: str, value: object = None) -> str:
    """An option as its user types it: a flag on the command line, and a keyword in Python.

    >>> option("max_peers"), option("method", "milp")
    ('max_peers=', "method='milp'")
    >>> with naming_flags():
    ...     option("max_peers"), option("method", "milp")
    ('--max-peers', '--method milp')
    """
    if _names_flags.get():
        return f"--{keyword.replace('_', '-')}" + ("" if value is None else f" {value}")
    if value is None:
        return f"{keyword}="
    return f"{keyword}={repr(str(value)) if isinstance(value, str) else value}"


@contextmanager
def naming_flags() -> Iterator[None]:
    """Have the messages made inside name flags."""
    token = _names_flags.set(True)
    try:
        yield
    finally:
        _names_flags.reset(token)


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put `place` in front of any input error raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def quoted(value: object) -> str:
    """A user's value as it appears in a message: escaped, and cut short if long."""
    text = repr(value) if isinstance(value, str) else str(value)
    return text if len(text) <= 60 else text[:57] + "..."


def suggestion(word: object, known: Iterable[object]) -> str:
    """A ' (did you mean ...?)' for the nearest known word, or nothing."""
    spellings = {str(name).lower(): name for name in known}
    nearest = get_close_matches(str(word).lower()[:100], spellings, n=1)
    return f" (did you mean {quoted(spellings[nearest[0]])}?)" if nearest else ""


def choose(options: type[Choice], word: object, what: str) -> Choice:
    """The option that `word` names, whatever its letter case, hyphens and underscores."""

    def plain(text: object) -> str:
        return str(text).strip().lower().replace("-", "").replace("_", "")

    for option in options:
        if plain(option.value) == plain(word):
            return option
    raise InputError(f"unknown {what} {quoted(word)}; choose from {', '.join(options)}")
