"""What the solution files of all problem families share: `format` and `kind`."""

from enum import StrEnum
from typing import TypeVar

import msgspec

from tightcut.instances.errors import InputError, quoted, spelt
from tightcut.instances.files import check_json_density, parse_json

FORMAT_VERSION = 1
FORMAT = f"tightcut/{FORMAT_VERSION}"


class Kind(StrEnum):
    """The problem families."""

    COLLECTIVE = "collective"
    WAFER = "wafer"
    GNN = "gnn"
    JOBS = "jobs"


Document = TypeVar("Document")


class _Envelope(msgspec.Struct):
    format: str = ""
    kind: str = ""


def decode(text: str, shape: type[Document]) -> Document:
    """Parse JSON into `shape`, turning any complaint into an input error."""
    try:
        return msgspec.json.decode(text, type=shape)
    except msgspec.ValidationError as error:
        raise InputError(f"not a valid solution file: {error}") from None
    except msgspec.DecodeError as error:
        if text.lstrip().startswith("{") and text.count("{") > text.count("}"):
            raise InputError("the JSON breaks off; was the file cut off?") from None
        raise InputError(f"not a solution file: {error}") from None
    except RecursionError:
        raise InputError("the JSON is nested too deeply") from None


def plain_values(text: str) -> dict[str, object]:
    """The keys at the top of a file that hold one number or one string."""
    values = decode(text, dict[str, msgspec.Raw]).items()
    return {
        key: parse_json(bytes(raw).decode())
        for key, raw in values
        if memoryview(raw)[0] not in b"[{"
    }


def kind_of(text: str) -> str:
    """The problem family of a solution file whose format this version can read."""
    check_json_density(text)
    envelope = decode(text, _Envelope)
    product, _, version = envelope.format.partition("/")
    if product != "tightcut":
        writer = spelt("tightcut solve -o", "Result.save()")
        raise InputError(
            f'not a solution file: it lacks "format": "{FORMAT}"; `{writer}` writes one'
        )
    if version != str(FORMAT_VERSION):
        raise InputError(
            f"the format {quoted(envelope.format)} is unknown or newer than {FORMAT}, "
            "which this version reads; upgrade tightcut"
        )
    return envelope.kind
