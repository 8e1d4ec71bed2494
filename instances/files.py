"""Reading files however they were saved, and writing them whole or not at all."""

import codecs
import gzip
import io
import json
import os
import re
import shutil
import sys
import zlib
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

from tightcut.instances.errors import InputError, quoted

FilePath = str | os.PathLike[str]

MAX_FILE_BYTES = 1 << 30  # After unpacking. A file is held in memory whole.
_BLOCK_BYTES = 1 << 22  # Read at a time, so that gzip is stopped soon after a limit.
# Real files shrink up to about a hundredfold, and one phrase repeated a thousandfold. What unpacks
# to less than a block is too small to do harm.
_MAX_GZIP_RATIO = 200
# A value, or a line, takes up to 100 bytes of memory and some microseconds to read. Files that
# describe things pack up to four in a byte; tables of data, mostly zeros, may pack many more.
_MAX_VALUES_PER_PACKED_BYTE, _HARMLESS_VALUES = 8, 1 << 20
# A list or an object takes about 100 bytes of memory. Real JSON spends more text on each than this.
_LEAST_CHARACTERS_PER_CONTAINER, _HARMLESS_CONTAINERS = 5, 1 << 19
_SHARED_DECIMALS = 1024  # Each takes 100 bytes, and most files repeat a few.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def read_text(path: FilePath, max_bytes: int = MAX_FILE_BYTES, *, varied: bool = False) -> str:
    """The text of a file, or of standard input for "-", gzipped or not, in any usual encoding.

    Real files of a `varied` kind never repeat one value at length, so their gzip may hold fewer.
    """
    try:
        if str(path) == "-":
            if sys.stdin is None:
                raise InputError("standard input is closed")
            data = _read_within(sys.stdin.buffer, max_bytes)
        else:
            with Path(path).open("rb") as stream:
                _check_size(os.fstat(stream.fileno()).st_size, max_bytes)
                data = _read_within(stream, max_bytes)
        if data.startswith(b"\x1f\x8b"):
            data = _unpacked(data, max_bytes, varied)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError("the gzip data is cut off or damaged; copy the file again") from None
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror or error}") from None
    text = _decode(data)
    if text.lstrip().startswith("```"):  # Copied from Markdown. The lines keep their numbers.
        text = re.sub(r"(?m)^[ \t]*```.*$", "", text)
    if not text or text.isspace():
        raise InputError("the file is empty")
    return text


def _check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise InputError(f"the file is larger than the limit of {max_bytes >> 20} MiB")


def _read_within(stream: IO[bytes], max_bytes: int) -> bytes:
    blocks, size = [], 0
    while block := stream.read(_BLOCK_BYTES):
        size += len(block)
        _check_size(size, max_bytes)
        blocks.append(block)
    return b"".join(blocks)


def _unpacked(packed: bytes, max_bytes: int, varied: bool) -> bytes:
    """It is measured first, with nothing kept, so that a refusal takes no memory."""
    stream, size, values = gzip.GzipFile(fileobj=io.BytesIO(packed)), 0, 0
    most_values = max(_HARMLESS_VALUES, _MAX_VALUES_PER_PACKED_BYTE * len(packed))
    advice = "which is the limit; if you trust the file, unpack it first"
    while block := stream.read(_BLOCK_BYTES):
        size += len(block)
        _check_size(size, max_bytes)
        if size > max(_BLOCK_BYTES, _MAX_GZIP_RATIO * len(packed)):
            raise InputError(
                f"the gzip data unpacks to over {_MAX_GZIP_RATIO} times its size, {advice}"
            )
        if varied and values <= most_values:
            values += block.count(b",") + max(block.count(b"\n"), block.count(b"\r"))
    if values > most_values:
        raise InputError(
            f"the gzip data has over {_MAX_VALUES_PER_PACKED_BYTE} values or lines for each "
            f"of its bytes, {advice}"
        )
    stream.seek(0)
    return stream.read(size)


def _decode(data: bytes) -> str:
    encoding = next((name for mark, name in _BYTE_ORDER_MARKS if data.startswith(mark)), None)
    if encoding is None and b"\0" in data[:2]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        text = data.decode(encoding or "utf-8")
    except UnicodeDecodeError:
        if encoding:
            raise InputError(f"the file is cut off or is not valid {encoding} text") from None
        text = data.decode("cp1252", errors="replace")
    if "\0" in text:
        raise InputError("the file is binary; save it as plain text")
    return text


def check_json_density(text: str) -> None:
    """Refuse JSON that is little but brackets, before it takes thirty times its size in memory."""
    containers = text.count("[") + text.count("{")
    if containers > max(_HARMLESS_CONTAINERS, len(text) // _LEAST_CHARACTERS_PER_CONTAINER):
        raise InputError(
            f"the JSON has {containers:,} lists or objects with next to nothing in them"
        )


def parse_json(text: str) -> Any:
    """JSON with exact decimals. A repeated key is refused, since a value would be lost."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if key in found:
                raise InputError(f"the key {quoted(key)} stands twice in one JSON object")
            found[key] = value
        return found

    check_json_density(text)
    try:
        decimal = lru_cache(_SHARED_DECIMALS)(Decimal)
        return json.loads(text, parse_float=decimal, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        if text.startswith(("//", "/*", "#"), error.pos):
            raise InputError(f"{place}: JSON allows no comments; remove it") from None
        if not text.lstrip().startswith(("{", "[")):
            raise InputError(f"{place}: expected JSON, which starts with {{ or [") from None
        if not text.rstrip().endswith(("}", "]")) or error.pos >= len(text.rstrip()):
            raise InputError(f"{place}: the JSON breaks off; was the file cut off?") from None
        raise InputError(f"{place}: not valid JSON: {error.msg}") from None
    except RecursionError:
        raise InputError("the JSON is nested too deeply") from None
    except InputError:
        raise
    except (ValueError, ArithmeticError):
        raise InputError("the JSON holds a number with too many digits") from None


def check_writable(path: FilePath) -> None:
    """Refuse an output path that cannot work, so that no long run is wasted on it."""
    target = Path(path).resolve()
    if target.is_dir():
        raise InputError(f"{path}: is a folder; give a file name")
    if not target.parent.is_dir():
        raise InputError(f"{path}: the folder {Path(path).parent} does not exist")
    if not os.access(target if target.exists() else target.parent, os.W_OK):
        raise InputError(f"{path}: cannot be written: Permission denied")


def check_folder(path: FilePath) -> None:
    """Refuse a folder for outputs that is not there and cannot be made."""
    if not Path(path).is_dir():
        if os.path.lexists(path):
            raise InputError(f"{path}: is a file; give the name of a folder")
        check_writable(path)


def make_folder(path: FilePath) -> None:
    check_folder(path)
    try:
        Path(path).mkdir(exist_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot be made a folder: {error.strerror}") from None


def write_whole(path: FilePath, data: bytes) -> None:
    """Write a file in one step: on any failure or interrupt, the old one stays as it was."""
    check_writable(path)
    target = Path(path).resolve()
    draft = target.with_name(f".tightcut-{os.urandom(6).hex()}.part")
    if target.suffix == ".gz":
        data = gzip.compress(data, compresslevel=3, mtime=0)
    try:
        if Path(path).exists() and not Path(path).is_file():
            Path(path).write_bytes(data)  # A pipe or device must not be replaced by a file.
            return
        try:
            with draft.open("xb") as stream:
                stream.write(data)
                stream.flush()
                os.fsync(stream.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}") from None
