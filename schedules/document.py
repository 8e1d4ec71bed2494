"""Writes the solution file of any family. `envelope` reads its first keys back."""

from collections.abc import Iterable, Mapping

import msgspec

from tightcut.schedules.envelope import FORMAT

_encode = msgspec.json.Encoder(enc_hook=list).encode  # Arrays are written as lists.


def encode_document(kind: str, keys: Mapping[str, object]) -> bytes:
    """JSON with a line for each key, after `format` and `kind`."""
    document = {"format": FORMAT, "kind": kind, **keys}
    lines = (_encode(key) + b": " + _encode(value) for key, value in document.items())
    return b"{" + b",\n ".join(lines) + b"}\n"


def line_by_line(items: Iterable[object]) -> msgspec.Raw:
    """A list that `encode_document` writes with a line for each item."""
    return msgspec.Raw(b"[\n  " + b",\n  ".join(map(_encode, items)) + b"]")


def with_object(document: bytes, key: str, keys: Mapping[str, object]) -> bytes:
    """What `encode_document` has written, with one more key at its end."""
    return b"%s,\n %s: %s}\n" % (document.removesuffix(b"}\n"), _encode(key), _encode(keys))
