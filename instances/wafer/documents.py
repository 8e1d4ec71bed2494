"""The shapes within the JSON that users write."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from tightcut.instances.errors import InputError, located, quoted, suggestion
from tightcut.instances.files import FilePath, parse_json, read_text

Parsed = TypeVar("Parsed")
Source = Mapping[str, Any] | FilePath

MAX_DOCUMENT_BYTES = 1 << 26


def load_document(source: Source, parse: Callable[[object], Parsed]) -> Parsed:
    """`parse` applied to a mapping, or to the JSON in a file."""
    if not isinstance(source, str | os.PathLike):
        return parse(source)
    with located(source):
        return parse(parse_json(read_text(source, MAX_DOCUMENT_BYTES, varied=True)))


def keyed(entry: object, required: Sequence[str], optional: Sequence[str]) -> dict[str, Any]:
    """An object with only these keys. A key whose value is null counts as absent."""
    if not isinstance(entry, Mapping):
        raise InputError(
            f"expected an object with {', '.join(required or optional)}, not {quoted(entry)}"
        )
    known = [*required, *optional]
    for key in entry:
        if key not in known:
            hint = suggestion(key, known)
            raise InputError(f"unknown key {quoted(key)}{hint}; the keys are {', '.join(known)}")
    given = {key: value for key, value in entry.items() if value is not None}
    for key in required:
        if key not in given:
            raise InputError(f'"{key}" is missing')
    return given


def listed(values: object, what: str) -> list[Any]:
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise InputError(f"{what} must be a list, not {quoted(values)}")
    return list(values)
