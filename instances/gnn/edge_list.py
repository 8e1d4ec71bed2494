"""Edge lists as they are published: SNAP, CSV with a header, sparse or textual ids."""

import io
import re
from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tightcut.instances.errors import InputError, option, quoted
from tightcut.instances.gnn.graph import Graph, Integers, check_size, from_arcs, integers
from tightcut.instances.gnn.numbering import are_row_numbers
from tightcut.instances.gnn.rows import (
    SAMPLE_LINES,
    Row,
    as_float,
    as_integer,
    find_delimiter,
    split_rows,
)
from tightcut.instances.tables import column_key

_MAX_TITLE_LINES = 20
_END = r"(node|vertex)?(id)?"
_SOURCE = re.compile(rf"(source|src|from|start){_END}|(id|node|vertex)(id)?1")
_TARGET = re.compile(rf"(target|dst|dest|destination|to|end){_END}|(id|node|vertex)(id)?2")
_WEIGHT = re.compile(r"(edge)?weight|w|value|count")
# Meant as an integer, though "1.412" and "1.23457E+11" will be refused.
_NUMERAL = re.compile(r"[+-]?\d{1,18}(\.0*|(\.\d{3}){1,2}|(\.\d+)?[eE]\+\d+)?", re.ASCII)
_DECLARED = re.compile(r"^\W*[#%]\s*Nodes:\s*(\d{1,18})(?:\W+Edges:\s*(\d{1,18}))?", re.I | re.M)


class _Layout(NamedTuple):
    """Where the edges start, and what their cells hold."""

    first_line: int
    delimiter: str | None
    width: int
    is_numeric: bool
    header: list[str] | None
    source: int
    target: int
    weight: int | None


def parse_edge_list(text: str, *, directed: bool, vertices: int | None = None) -> Graph:
    """`vertices` is their number, with those that have no edge. It overrides a header."""
    layout = _find_layout(text)
    ends, weights = _read_quickly(text, layout) or _read_by_line(text, layout)
    declared = _DECLARED.search(text[:10_000])
    count = vertices or (int(declared[1]) if declared else None)
    ids, positions, assumed = _number_vertices(ends, count)
    if vertices is not None and len(ids) != vertices:
        raise InputError(
            f"the edges name {len(ids):,} vertices, from {quoted(ids[0])} to {quoted(ids[-1])}, "
            f"which does not fit {option('vertices', vertices)}"
        )
    graph = from_arcs(ids, positions[:, 0], positions[:, 1], weights, directed=directed)
    graph = graph.assuming(*assumed)
    promised = int(declared[2] or 0) if declared else 0
    if promised > len(ends) and promised != 2 * len(ends):  # Some count both directions.
        raise InputError(
            f"the header promises {promised:,} edges, but there are {len(ends):,}; "
            "if the file was cut off copy it again, and otherwise remove that comment"
        )
    if not layout.is_numeric and layout.header is None:
        return graph.assuming("that there is no header; one would read 'source,target'")
    return graph


def _find_layout(text: str) -> _Layout:
    delimiter = find_delimiter(text)
    sample = list(islice(split_rows(text[:1_000_000], delimiter), SAMPLE_LINES))
    named = next((row for row in sample[:_MAX_TITLE_LINES] if _named_columns(row[1])), None)
    source, target = (named and _named_columns(named[1])) or (0, 1)
    body = sample[sample.index(named) + 1 :] if named else sample

    def is_edge(cells: list[str]) -> bool:
        ends = [cells[column] for column in (source, target) if column < len(cells)]
        return len(ends) == 2 and all(_NUMERAL.fullmatch(end) or as_integer(end) for end in ends)

    header = named[1] if named else None
    is_numeric = 2 * sum(is_edge(cells) for _, cells in body) >= len(body)
    while is_numeric and not named and body and _is_title(body[0]):
        header = body.pop(0)[1]
    if not body:
        raise InputError("there are no edges; each line should hold two vertex ids")
    width = Counter(len(cells) for _, cells in body).most_common(1)[0][0]
    if header and not named and len(header) == width > 2 and not header[0]:
        source, target = 1, 2  # After a data frame's index.
    has_numbers = any(len(cells) == 3 and cells[2][-1].isdigit() for _, cells in body)
    weight = 2 if width == 3 and max(source, target) < 2 and has_numbers else None
    if header and len(header) >= width:
        keys = map(column_key, header)
        weight = next((i for i, key in enumerate(keys) if _WEIGHT.fullmatch(key)), None)
    width = max(width, source + 1, target + 1, (weight or 0) + 1)
    return _Layout(body[0][0], delimiter, width, is_numeric, header, source, target, weight)


def _named_columns(cells: list[str]) -> tuple[int, int] | None:
    keys = [column_key(cell) for cell in cells]
    sources = [i for i, key in enumerate(keys) if _SOURCE.fullmatch(key)]
    targets = [i for i, key in enumerate(keys) if _TARGET.fullmatch(key)]
    return (sources[0], targets[0]) if sources and targets else None


def _is_title(row: Row) -> bool:
    """Words, or a data frame's column numbers. An id beside a word is a damaged edge."""
    cells = row[1]
    is_number = [as_integer(cell) is not None for cell in cells[:2]]
    return cells == ["", "0", "1"] or (not is_number[0] and (len(cells) > 3 or not any(is_number)))


def _read_quickly(text: str, layout: _Layout) -> tuple[Integers, NDArray[np.float64] | None] | None:
    """The usual large file, which holds nothing but integers, at the speed of C."""
    if not layout.is_numeric:
        return None
    try:
        table = np.loadtxt(
            io.TextIOWrapper(io.BytesIO(text.encode()), encoding="utf-8"),
            dtype=np.int64,
            comments=None,
            delimiter=layout.delimiter,
            skiprows=layout.first_line - 1,
            ndmin=2,
        )
    except (ValueError, OverflowError):
        return None
    if table.shape[1] != layout.width:
        return None
    weights = None if layout.weight is None else table[:, layout.weight].astype(float)
    return table[:, [layout.source, layout.target]], weights


def _read_by_line(text: str, layout: _Layout) -> tuple[NDArray[Any], NDArray[np.float64] | None]:
    ends: list[int | str] = []
    weights: list[float] = []
    for line, cells in split_rows(text, layout.delimiter):
        if line < layout.first_line or cells == layout.header:
            continue
        if len(cells) != layout.width and not _fits_header(cells, layout):
            raise InputError(
                f"line {line}: expected {layout.width} fields as on the other lines, found "
                f"{len(cells)} in {quoted(' '.join(cells))}; each line holds one edge"
            )
        for cell in (cells[layout.source], cells[layout.target]):
            vertex = as_integer(cell) if layout.is_numeric else cell or None
            if vertex is None:
                raise InputError(
                    f"line {line}: {quoted(cell)} is no vertex id like the others; "
                    "correct the line, or start it with #"
                )
            ends.append(vertex)
        if layout.weight is not None and not cells[layout.weight].startswith("{"):
            weights.append(as_float(cells[layout.weight], layout.delimiter, line))
    table = np.array(ends, dtype=np.int64 if layout.is_numeric else object).reshape(-1, 2)
    return table, np.array(weights) if len(weights) == len(table) else None


def _fits_header(cells: list[str], layout: _Layout) -> bool:
    """Whether only cells that are not read are missing, or networkx's attributes follow."""
    needed = max(layout.source, layout.target, layout.weight or 0) + 1
    if len(cells) > 2 and cells[2].startswith("{"):
        return len(cells) >= needed
    return layout.header is not None and needed <= len(cells) <= len(layout.header)


def _number_vertices(
    ends: NDArray[Any], declared: int | None
) -> tuple[Sequence[Hashable], Integers, list[str]]:
    """The ids, `ends` as positions, and what was assumed of the vertices that have no edge."""
    if declared is not None and ends.dtype != object:
        first = int(ends.min() > 0 and ends.max() == declared)
        if ends.min() >= first and ends.max() < declared + first:
            check_size(declared, len(ends))
            guess = f"that the vertices are 0 to {declared - 1}, though no edge has vertex 0"
            return range(first, declared + first), ends - first, [guess] * bool(ends.min() > first)
    ids, positions = np.unique(ends, return_inverse=True)
    if declared is None and ends.dtype != object and are_row_numbers(len(ids), ids[0], ids[-1]):
        numbers = range(int(ids[0] == 1), int(ids[-1]) + 1)
        if unnamed := len(numbers) - len(ids):
            assumed = (
                f"that the vertices are {numbers[0]} to {numbers[-1]}, of which {unnamed:,} "
                f"{'has' if unnamed == 1 else 'have'} no edge ({option('vertices')})"
            )
            return numbers, ends - numbers[0], [assumed]
    return ids.tolist(), integers(positions).reshape(-1, 2), []
