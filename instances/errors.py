"""The errors that tightcut raises on purpose."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from enum import StrEnum
from typing import TypeVar

Choice = TypeVar("Choice", bound=StrEnum)


class TightcutError(Exception):
    """Base of every error that tightcut raises on purpose."""


class InputError(TightcutError, ValueError):
    """A file, graph or option cannot be used. The message gives the place and the cause."""


class CheckError(TightcutError):
    """The checker refused a solution, a certificate or a claim."""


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
