"""What may come with a graph: its training set, labels, and a partition."""

import os
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tightcut.instances.errors import InputError, located, option, quoted
from tightcut.instances.exact import exact, whole
from tightcut.instances.files import FilePath, read_text
from tightcut.instances.gnn.arrays import read_array
from tightcut.instances.gnn.datasets import as_dataset
from tightcut.instances.gnn.graph import Graph, Integers, integers
from tightcut.instances.gnn.numbering import rows_by_id
from tightcut.instances.gnn.rows import as_integer, find_delimiter, split_rows
from tightcut.instances.tables import column_key, find_table

NO_LABEL = -1

VERTEX_COLUMNS = ("node", "nodeid", "vertex", "vertexid", "id")
_LABEL = ("label", "class", "target", "y")
_PART = ("part", "partition")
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
        share = exact(source.strip()[:-1], option("train")) / 100
        if not 0 <= share <= 1:
            raise InputError(f"{option('train')} must be from 0% to 100%, not {quoted(source)}")
        order = np.random.default_rng(seed).permutation(len(graph.ids))
        return np.sort(order[: int(np.ceil(float(share * len(order))))])
    is_path = isinstance(source, str | os.PathLike)
    with located(source if is_path else "the training set"):
        if dataset := as_dataset(source):
            source, is_path = dataset.splits().get("train", []), False
        listed = read_array(source) if is_path else source
        chosen = _read_training_set(graph, source) if listed is None else _listed(graph, listed)
        if not len(chosen):
            raise InputError(
                f"no vertex is for training; without {option('train')}, every vertex is"
            )
        return np.unique(chosen)


def _listed(graph: Graph, listed: Any) -> Integers:
    members = listed.tolist() if hasattr(listed, "tolist") else listed
    if not isinstance(members, Iterable):
        raise InputError("expected vertex ids, a mask, a file or a share such as '10%'")
    members = list(members)
    if members and all(isinstance(member, bool) for member in members):
        return np.flatnonzero(np.array(members)[vertex_rows(len(members), graph)])
    return integers([graph.position(member) for member in members])


def _read_training_set(graph: Graph, path: FilePath) -> Integers:
    text = read_text(path)
    if (table := _vertex_table(graph, text, _SPLIT)) is not None:
        return _splits(table).get("train", integers([]))
    rows = list(split_rows(text, find_delimiter(text)))
    if rows and column_key(rows[0][1][0]) in (*VERTEX_COLUMNS, "train"):
        rows.pop(0)
    if len(rows) > 1 and (wide := next((line for line, cells in rows if len(cells) > 1), None)):
        raise InputError(f"line {wide}: expected one vertex id a line, or columns node and split")
    return integers([position_on_line(graph, line, cell) for line, cells in rows for cell in cells])


def load_assignment(graph: Graph, source: Any, part_count: int) -> Integers:
    """Each vertex's part: from a mapping by id, a list in order, or a file such as is exported."""
    is_path = isinstance(source, str | os.PathLike)
    with located(source if is_path else "the assignment"):
        held = read_array(source) if is_path else source
        if held is None:
            entries = _read_assignment(graph, read_text(source))
        elif isinstance(held, Mapping):
            entries = [(quoted(key), graph.position(key), part) for key, part in held.items()]
        else:
            listed = np.asarray(held, dtype=object).ravel().tolist()
            rows = enumerate(np.arange(len(listed))[vertex_rows(len(listed), graph)].tolist())
            entries = [(f"row {row}", vertex, listed[row]) for vertex, row in rows]
        check_rows(len({vertex for _, vertex, _ in entries}), graph)
        parts = np.zeros(len(graph.ids), dtype=np.int64)
        for place, vertex, part in entries:
            parts[vertex] = whole(part, f"{place}: the part", 0, part_count - 1)
        return parts


def _read_assignment(graph: Graph, text: str) -> list[tuple[str, int, object]]:
    if (table := _vertex_table(graph, text, _PART)) is not None:
        return [(f"line {line}", vertex, _cell(cells, _PART)) for line, vertex, cells in table]
    lines = list(split_rows(text, find_delimiter(text)))
    rows = (lines[row] for row in np.arange(len(lines))[vertex_rows(len(lines), graph)])
    return [(f"line {line}", v, " ".join(cells)) for v, (line, cells) in enumerate(rows)]


def load_labels(graph: Graph, source: Any) -> Labels:
    """From a class for each vertex in order, or a table with node, label and perhaps split."""
    is_path = isinstance(source, str | os.PathLike)
    with located(source if is_path else "the labels"):
        splits = {}
        if dataset := as_dataset(source):
            splits = {
                name: np.unique(_listed(graph, ids)) for name, ids in dataset.splits().items()
            }
            source, is_path = dataset.labels(), False
        held = read_array(source) if is_path else source
        if held is not None:
            classes = np.asarray(held).squeeze()
            if classes.ndim != 1 or classes.dtype.kind not in "iu":
                raise InputError("expected one whole number for each vertex")
            classes = classes[vertex_rows(len(classes), graph)]
            return Labels(_numbered(classes, classes >= 0), splits)
        table = _vertex_table(graph, read_text(source), _LABEL)
        if table is None:
            raise InputError("expected a header with the columns node, label and perhaps split")
        names = np.full(len(graph.ids), "", dtype=object)
        for _, vertex, cells in table:
            names[vertex] = _class_name(_cell(cells, _LABEL))
        return Labels(_numbered(names, names != ""), _splits(table))


def _class_name(cell: str) -> str:
    """Text that sorts numbers by value, and is empty for a missing or negative label."""
    if (number := as_integer(cell)) is not None:
        return f"{number:019d}" if number >= 0 else ""
    return "" if cell.lower() in ("na", "n/a", "#n/a", "nan", "null") else cell


def _numbered(names: NDArray[Any], is_known: NDArray[np.bool_]) -> Integers:
    classes = np.full(len(names), NO_LABEL)
    classes[is_known] = np.unique(names[is_known], return_inverse=True)[1]
    return classes


_Table = list[tuple[int, int, dict[str, str]]]  # Line, vertex, and cells by column.


def _vertex_table(graph: Graph, text: str, needed: Collection[str]) -> _Table | None:
    found = find_table(
        text, lambda keys: all({*keys} & {*names} for names in (VERTEX_COLUMNS, needed))
    )
    if found is None:
        return None
    table: _Table = []
    first_seen: dict[int, tuple[int, list[str]]] = {}
    for line, row in found.rows:
        cells = dict(zip(found.columns, row, strict=True))
        vertex = position_on_line(graph, line, _cell(cells, VERTEX_COLUMNS))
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


def position_on_line(graph: Graph, line: int, vertex_id: str) -> int:
    try:
        return graph.position(vertex_id)
    except InputError as error:
        if (number := as_integer(vertex_id)) is not None and str(number) != vertex_id:
            return position_on_line(graph, line, str(number))
        raise InputError(f"line {line}: {error}") from None


def vertex_rows(count: int, graph: Graph) -> Integers | slice:
    """The vertices' rows in an array that has one for each vertex, or for each id from 0 up."""
    rows = None if count == len(graph.ids) else rows_by_id(graph.ids)
    # Ids that start at 1 may count from 1, and then the last row is a vertex without an edge.
    if rows is not None and rows[0] != 1 and count == rows[-1] + 1:
        return rows
    check_rows(count, graph)
    return slice(None)


def check_rows(count: int, graph: Graph) -> None:
    if count != len(graph.ids):
        cause = f"there are {count:,} rows for {len(graph.ids):,} vertices"
        remedy = f"; if the others have no edge, load the graph with {option('vertices', count)}"
        raise InputError(cause + remedy * (count > len(graph.ids)))
