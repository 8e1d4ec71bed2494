"""What may come with a graph: its training set, labels and features."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tightcut.instances.errors import InputError, located, quoted
from tightcut.instances.exact import exact
from tightcut.instances.files import FilePath, read_text
from tightcut.instances.gnn.arrays import read_array
from tightcut.instances.gnn.graph import Graph, Integers, integers
from tightcut.instances.gnn.rows import Row, as_float, as_integer, find_delimiter, split_rows
from tightcut.instances.tables import column_key, find_table

MAX_FEATURE_ENTRIES = 1 << 30
NO_LABEL = -1

_VERTEX = ("node", "nodeid", "vertex", "vertexid", "id")
_LABEL = ("label", "class", "target", "y")
_SPLIT = ("split", "set")
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("", "none", "unused", "other", "rest", "unlabeled", "unlabelled", "na"), ""),
}


class Labels(NamedTuple):
    """Each vertex's class from 0, or `NO_LABEL`, and the vertices of each named split."""

    classes: Integers
    splits: Mapping[str, Integers]


def load_training_set(graph: Graph, source: Any, seed: int) -> Integers:
    """Positions, from ids, a mask, a file of either, a table of splits, or a share like "10%"."""
    if isinstance(source, str) and source.strip().endswith("%"):
        share = exact(source.strip()[:-1], "--train") / 100
        if not 0 <= share <= 1:
            raise InputError(f"--train must be from 0% to 100%, not {quoted(source)}")
        order = np.random.default_rng(seed).permutation(len(graph.ids))
        return np.sort(order[: int(np.ceil(float(share * len(order))))])
    is_path = isinstance(source, str | os.PathLike)
    with located(source if is_path else "the training set"):
        listed = read_array(source) if is_path else source
        chosen = _read_training_set(graph, source) if listed is None else _listed(graph, listed)
        if not len(chosen):
            raise InputError("no vertex is for training; without --train, every vertex is")
        return np.unique(chosen)


def _listed(graph: Graph, listed: Any) -> Integers:
    members = listed.tolist() if hasattr(listed, "tolist") else listed
    if not isinstance(members, Iterable):
        raise InputError("expected vertex ids, a mask, a file or a share such as '10%'")
    members = list(members)
    if members and all(isinstance(member, bool) for member in members):
        _check_rows(len(members), graph)
        return np.flatnonzero(members)
    return integers([graph.position(member) for member in members])


def _read_training_set(graph: Graph, path: FilePath) -> Integers:
    text = read_text(path)
    if (table := _vertex_table(graph, text, _SPLIT)) is not None:
        return _splits(table).get("train", integers([]))
    rows = list(split_rows(text, find_delimiter(text)))
    if rows and column_key(rows[0][1][0]) in (*_VERTEX, "train"):
        rows.pop(0)
    if len(rows) > 1 and (wide := next((line for line, cells in rows if len(cells) > 1), None)):
        raise InputError(f"line {wide}: expected one vertex id a line, or columns node and split")
    return integers([_position(graph, line, cell) for line, cells in rows for cell in cells])


def load_labels(graph: Graph, source: Any) -> Labels:
    """From a class for each vertex in order, or a table with node, label and perhaps split."""
    is_path = isinstance(source, str | os.PathLike)
    with located(source if is_path else "the labels"):
        held = read_array(source) if is_path else source
        if held is not None:
            classes = np.asarray(held).squeeze()
            if classes.ndim != 1 or classes.dtype.kind not in "iu":
                raise InputError("expected one whole number for each vertex")
            _check_rows(len(classes), graph)
            return Labels(_numbered(classes, classes >= 0), {})
        table = _vertex_table(graph, read_text(source), _LABEL)
        if table is None:
            raise InputError("expected a header with the columns node, label and perhaps split")
        names = np.full(len(graph.ids), "", dtype=object)
        for _, vertex, cells in table:
            name = _cell(cells, _LABEL)
            names[vertex] = name if (number := as_integer(name)) is None else f"{number:019d}"
        is_known = np.array([bool(name) and not name.startswith("-0") for name in names])
        return Labels(_numbered(names, is_known), _splits(table))


def _numbered(names: NDArray[Any], is_known: NDArray[np.bool_]) -> Integers:
    classes = np.full(len(names), NO_LABEL)
    classes[is_known] = np.unique(names[is_known], return_inverse=True)[1]
    return classes


_Table = list[tuple[int, int, dict[str, str]]]  # Line, vertex, and cells by column.


def _vertex_table(graph: Graph, text: str, needed: Collection[str]) -> _Table | None:
    found = find_table(text, lambda keys: all({*keys} & {*names} for names in (_VERTEX, needed)))
    if found is None:
        return None
    table: _Table = []
    first_seen: dict[int, tuple[int, list[str]]] = {}
    for line, row in found.rows:
        cells = dict(zip(found.columns, row, strict=True))
        vertex = _position(graph, line, _cell(cells, _VERTEX))
        earlier_line, earlier = first_seen.setdefault(vertex, (line, row))
        if earlier != row:
            raise InputError(f"line {line}: this vertex has other values on line {earlier_line}")
        table.append((line, vertex, cells))
    return table


def _cell(cells: Mapping[str, str], names: Iterable[str]) -> str:
    return next((cells[name] for name in names if name in cells), "")


def _splits(table: _Table) -> dict[str, Integers]:
    members: dict[str, list[int]] = {}
    for line, vertex, cells in table:
        word = _cell(cells, _SPLIT)
        if column_key(word) not in _SPLITS:
            raise InputError(
                f"line {line}: the split {quoted(word)} is not train, val, test or none"
            )
        members.setdefault(_SPLITS[column_key(word)], []).append(vertex)
    return {name: np.unique(vertices) for name, vertices in members.items() if name}


def load_features(graph: Graph, source: Any) -> NDArray[np.float32]:
    """A row for each vertex: from an array or sparse matrix in order, or from lines of text."""
    is_path = isinstance(source, str | os.PathLike)
    with located(source if is_path else "the features"):
        held = read_array(source) if is_path else source
        if held is None:
            held = _parse_features(graph, read_text(source))
        if hasattr(held, "toarray"):
            _check_entries(*held.shape)
            held = held.toarray()
        table = np.asarray(held)
        if table.ndim != 2 or table.dtype.kind not in "biuf" or not table.shape[1]:
            raise InputError("expected a table of numbers with a row for each vertex")
        _check_rows(len(table), graph)
        features = table.astype(np.float32, copy=False)
        if len(faulty := np.flatnonzero(~np.isfinite(features).all(axis=1))):
            raise InputError(
                f"vertex {quoted(graph.ids[faulty[0]])} has a value that is not finite"
            )
        return features


def _parse_features(graph: Graph, text: str) -> NDArray[np.float32]:
    """Each line has an id, then either every value or the columns that equal 1."""
    delimiter = find_delimiter(text)
    rows = list(split_rows(text, delimiter))
    header = next((i for i, row in enumerate(rows[:50]) if column_key(row[1][0]) in _VERTEX), None)
    rows = rows if header is None else rows[header + 1 :]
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
        if (vertex := _position(graph, line, vertex_id)) in seen:
            raise InputError(f"line {line}: vertex {quoted(vertex_id)} has a row already")
        seen.add(vertex)
        if is_sparse:
            features[vertex, list(map(int, cells))] = 1
        elif len(cells) == width:
            features[vertex] = [as_float(cell, delimiter, line) for cell in cells]
        else:
            raise InputError(f"line {line}: {len(cells)} values, but the first row has {width}")
    _check_rows(len(seen), graph)
    return features


def _lists_columns(row: Row) -> bool:
    columns = row[1][1:]
    is_whole = all(cell.isascii() and cell.isdigit() and len(cell) < 11 for cell in columns)
    return is_whole and len(set(columns)) == len(columns)


def _position(graph: Graph, line: int, vertex_id: str) -> int:
    try:
        return graph.position(vertex_id)
    except InputError as error:
        if (number := as_integer(vertex_id)) is not None and str(number) != vertex_id:
            return _position(graph, line, str(number))
        raise InputError(f"line {line}: {error}") from None


def _check_rows(count: int, graph: Graph) -> None:
    if count != len(graph.ids):
        raise InputError(f"there are {count:,} rows for {len(graph.ids):,} vertices")


def _check_entries(rows: int, columns: int) -> None:
    if rows * columns > MAX_FEATURE_ENTRIES:
        raise InputError(f"{rows:,} x {columns:,} features exceed {MAX_FEATURE_ENTRIES:,} entries")
