"""The features of a graph's vertices, from an array or from text."""

import os
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tightcut.instances.errors import InputError, located, quoted
from tightcut.instances.files import read_text
from tightcut.instances.gnn.arrays import read_array
from tightcut.instances.gnn.datasets import as_dataset
from tightcut.instances.gnn.graph import Graph
from tightcut.instances.gnn.rows import Row, as_float, find_delimiter, split_rows
from tightcut.instances.gnn.vertex_data import (
    VERTEX_COLUMNS,
    check_rows,
    position_on_line,
    vertex_rows,
)
from tightcut.instances.tables import column_key

MAX_FEATURE_ENTRIES = 1 << 30


def load_features(graph: Graph, source: Any) -> NDArray[np.float32]:
    """A row for each vertex: from an array or sparse matrix in order, or from lines of text."""
    is_path = isinstance(source, str | os.PathLike)
    with located(source if is_path else "the features"):
        if dataset := as_dataset(source):
            source, is_path = dataset.features(), False
        held = read_array(source) if is_path else source
        if held is None:
            held = _parse_features(graph, read_text(source))
        if hasattr(held, "toarray"):
            _check_entries(*held.shape)
            held = held.toarray()
        table = np.asarray(held)
        if table.ndim != 2 or table.dtype.kind not in "biuf" or not table.shape[1]:
            raise InputError("expected a table of numbers with a row for each vertex")
        features = table[vertex_rows(len(table), graph)].astype(np.float32, copy=False)
        if len(faulty := np.flatnonzero(~np.isfinite(features).all(axis=1))):
            raise InputError(
                f"vertex {quoted(graph.ids[faulty[0]])} has a value that is not finite"
            )
        return features


def _parse_features(graph: Graph, text: str) -> NDArray[np.float32]:
    """Each line has an id, then either every value or the columns that equal 1."""
    delimiter = find_delimiter(text)
    rows = list(split_rows(text, delimiter))
    header = next((i for i, row in enumerate(rows[:50]) if _id_column(row) is not None), None)
    if header is not None:
        rows = _with_ids_first(rows[header], rows[header + 1 :])
    if not rows:
        raise InputError("there are no rows of features")
    declared = re.search(r"(\d{1,10}) binary columns", text[:1000])
    widths = [len(cells) - 1 for _, cells in rows]
    is_sparse = bool(declared) or (
        header is None and len(set(widths)) > 1 and all(map(_lists_columns, rows))
    )
    if is_sparse:
        for line, cells in rows:
            if not _lists_columns((line, cells)):
                raise InputError(f"line {line}: expected an id, then distinct column numbers")
        last = max((int(cell) for _, cells in rows for cell in cells[1:]), default=0)
        width = max(last + 1, int(declared[1]) if declared else 0)
    else:
        width = widths[0]
    _check_entries(len(graph.ids), width)
    features, seen = np.zeros((len(graph.ids), width), np.float32), set[int]()
    for line, (vertex_id, *cells) in rows:
        if (vertex := position_on_line(graph, line, vertex_id)) in seen:
            raise InputError(f"line {line}: vertex {quoted(vertex_id)} has a row already")
        seen.add(vertex)
        if is_sparse:
            features[vertex, list(map(int, cells))] = 1
        elif len(cells) == width:
            features[vertex] = [as_float(cell, delimiter, line) for cell in cells]
        else:
            raise InputError(f"line {line}: {len(cells)} values, but the first row has {width}")
    check_rows(len(seen), graph)
    return features


def _id_column(row: Row) -> int | None:
    return next((i for i, cell in enumerate(row[1]) if column_key(cell) in VERTEX_COLUMNS), None)


def _with_ids_first(header: Row, rows: list[Row]) -> list[Row]:
    """The id, then the cells that have a title. A data frame's index has none."""
    titles, first = header[1], _id_column(header) or 0
    columns = [first, *(i for i, title in enumerate(titles) if title and i != first)]
    for line, cells in rows:
        if len(cells) != len(titles):
            raise InputError(f"line {line}: {len(cells)} cells under {len(titles)} columns")
    return [(line, [cells[i] for i in columns]) for line, cells in rows if cells != titles]


def _lists_columns(row: Row) -> bool:
    columns = row[1][1:]
    is_whole = all(cell.isascii() and cell.isdigit() and len(cell) < 11 for cell in columns)
    return is_whole and len(set(columns)) == len(columns)


def _check_entries(rows: int, columns: int) -> None:
    if rows * columns > MAX_FEATURE_ENTRIES:
        raise InputError(f"{rows:,} x {columns:,} features exceed {MAX_FEATURE_ENTRIES:,} entries")
