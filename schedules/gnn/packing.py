"""Long lists of 64-bit integers as short text, for the proofs of large graphs.

The lowest bytes of all numbers come first, then the second lowest, and so on, which puts like with
like. Each of the lower seven is XORed with the highest, so that a small negative number also ends
in zeros. That is compressed by zlib and written in base 64. Short lists stay plain JSON.
"""

import base64
import sys
import zlib
from array import array
from collections.abc import Sequence

from tightcut.instances.errors import InputError

Stored = list[int] | str

_LONGEST_PLAIN, _WIDTH = 1000, 8
MAX_PACKED_NUMBERS = 200_000_000  # In all the lists of a file.


def pack(numbers: Sequence[int]) -> Stored:
    if len(numbers) <= _LONGEST_PLAIN:
        return list(numbers)
    data = _little_endian(array("q", numbers)).tobytes()
    writer, pieces = zlib.compressobj(strategy=zlib.Z_RLE), []
    for plane in _folded([data[i::_WIDTH] for i in range(_WIDTH)]):
        pieces += [writer.compress(plane), writer.flush(zlib.Z_BLOCK)]  # Each gets its own code.
    return base64.b64encode(b"".join([*pieces, writer.flush()])).decode()


class Unpacker:
    """Reads the lists of one file, and stops before they outgrow the limit."""

    def __init__(self) -> None:
        self._bytes_left = MAX_PACKED_NUMBERS * _WIDTH

    def __call__(self, stored: Stored) -> Sequence[int]:
        if not isinstance(stored, str):
            return stored
        reader = zlib.decompressobj()
        try:
            planes = reader.decompress(
                base64.b64decode(stored, validate=True), self._bytes_left + 1
            )
        except (ValueError, zlib.error):
            planes = b""
        self._bytes_left -= len(planes)
        if self._bytes_left < 0:
            raise InputError(f"the proof holds more than {MAX_PACKED_NUMBERS:,} numbers")
        if not reader.eof or len(planes) % _WIDTH:
            raise InputError("a packed list of the proof is damaged; copy the file again")
        data, count = bytearray(len(planes)), len(planes) // _WIDTH
        unfolded = _folded([planes[i * count : (i + 1) * count] for i in range(_WIDTH)])
        for i, plane in enumerate(unfolded):
            data[i::_WIDTH] = plane
        return _little_endian(array("q", data))


def _folded(planes: list[bytes]) -> list[bytes]:
    """Its own inverse."""
    *lower, highest = planes
    signs = int.from_bytes(highest)
    return [*((int.from_bytes(plane) ^ signs).to_bytes(len(plane)) for plane in lower), highest]


def _little_endian(numbers: "array[int]") -> "array[int]":
    if sys.byteorder == "big":
        numbers.byteswap()
    return numbers
