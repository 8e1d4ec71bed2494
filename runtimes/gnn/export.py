"""A partition in the forms that other systems read."""

import io
import json
from collections.abc import Hashable, Sequence
from enum import StrEnum
from pathlib import Path

import numpy as np

from tightcut.instances.files import FilePath, check_writable, make_folder, write_whole
from tightcut.instances.gnn.graph import Integers
from tightcut.instances.tables import csv_bytes

DISTDGL_FILES = ("_N.txt", "partition_meta.json")  # _N is DGL's name for the only node type.


class Target(StrEnum):
    NPY = "npy"
    METIS = "metis"
    DISTDGL = "distdgl"
    CSV = "csv"


class RowOrder(StrEnum):
    AUTO = "auto"
    ID = "id"
    ORDER = "order"


def in_rows(parts: Sequence[int], rows: Integers, part_count: int) -> list[int]:
    """Each vertex's part in its row. Rows of no vertex get the parts in turn, which stay even."""
    table = np.full(rows[-1] + 1, -1)
    table[rows] = parts
    spare = np.flatnonzero(table < 0)
    table[spare] = np.arange(len(spare)) % part_count
    return list(table.tolist())


def write_partition(
    target: Target, path: FilePath, ids: Sequence[Hashable], parts: Sequence[int], part_count: int
) -> None:
    if target is Target.NPY:
        buffer = io.BytesIO()
        np.save(buffer, np.asarray(parts, dtype=np.int64))
        write_whole(path, buffer.getvalue())
    elif target is Target.CSV:
        names = (name if isinstance(name, int) else str(name) for name in ids)
        write_whole(path, csv_bytes([("vertex", "part"), *zip(names, parts, strict=True)]))
    elif target is Target.METIS:
        write_whole(path, _lines(parts))
    else:
        _write_distdgl(Path(path), parts, part_count)


def _lines(parts: Sequence[int]) -> bytes:
    return "".join(f"{part}\n" for part in parts).encode()


def _write_distdgl(folder: Path, parts: Sequence[int], part_count: int) -> None:
    make_folder(folder)
    # DGL accepts no other name but "random".
    meta = {"version": "1.0.0", "num_parts": part_count, "algo_name": "metis"}
    for name in DISTDGL_FILES:
        check_writable(folder / name)
    for name, data in zip(DISTDGL_FILES, (_lines(parts), json.dumps(meta).encode()), strict=True):
        write_whole(folder / name, data)
