"""METIS and MatrixMarket files, which state their size first and number vertices from 1."""

import io
import re
from dataclasses import replace

import numpy as np

from tightcut.instances.errors import InputError, option, quoted
from tightcut.instances.gnn.graph import Graph, check_size, from_arcs, integers
from tightcut.instances.gnn.rows import COMMENT_MARKS, as_float, as_integer, content_lines
from tightcut.instances.tables import is_comment


def is_matrix_market(text: str) -> bool:
    return "%%matrixmarket" in text[:1000].lower()


def has_metis_shape(text: str) -> bool:
    """Whether a first line "n m" is followed by as many lines and numbers as it promises."""
    _, header = next(content_lines(text[:1_000_000]), (0, ""))
    if not re.fullmatch(r"\s*\d{1,9}\s+\d{1,10}(\s+[01]{1,3}(\s+\d{1,3})?)?\s*", header):
        return False
    vertices, edges = map(int, header.split()[:2])
    if not (vertices and edges) or 2 * edges > len(text):
        return False
    widths = [len(line.split()) for _, line in content_lines(text)][1:]
    # A damaged METIS file still has lines of many lengths, which an edge list has not.
    is_ragged = len(set(widths)) > 2
    return is_ragged or (len(widths) <= vertices and sum(widths) >= 2 * edges > len(widths) - 1)


def parse_metis(text: str, *, directed: bool) -> Graph:
    lines = [
        (number, line)
        for number, line in enumerate(io.StringIO(text, newline=None), 1)
        if not is_comment(line.lstrip(), COMMENT_MARKS)
    ]
    start = next((i for i, (_, line) in enumerate(lines) if line.strip()), None)
    header = [] if start is None else _numbers(*lines[start])
    if start is None or not 2 <= len(header) <= 4:
        raise InputError(
            f"line {1 if start is None else lines[start][0]}: a METIS file starts with "
            f"'vertices edges'; for a list of edges give {option('format', 'edges')}"
        )
    count, edge_count, flags, constraints = header + [0, 1][len(header) - 2 :]
    check_size(count, edge_count)
    if not re.fullmatch("[01]{1,3}", str(flags)):
        raise InputError(f"line {lines[start][0]}: the format code {flags} is not three flags")
    has_sizes, has_loads, has_weights = map(int, f"{flags:03d}")
    skipped = has_sizes + has_loads * max(constraints, 1)
    body = lines[start + 1 :]
    for number, line in body[count:]:
        if line.strip():
            raise InputError(
                f"line {number}: the header promises only {count:,} vertices; "
                "note that an empty line is a vertex without neighbours"
            )
    sources: list[int] = []
    targets: list[int] = []
    weights: list[int] = []
    loads = []
    for vertex, (number, line) in enumerate(body[:count]):
        cells = _numbers(number, line)
        if len(cells) < skipped or (has_weights and (len(cells) - skipped) % 2):
            raise InputError(f"line {number}: a weight that the header promises is missing")
        neighbours = cells[skipped :: 1 + has_weights]
        _check_range(neighbours, count, number)
        sources += neighbours
        targets += [vertex] * len(neighbours)
        weights += cells[skipped + 1 :: 2] if has_weights else ()
        loads += cells[has_sizes : has_sizes + has_loads]
    # Editors drop empty lines at the end, so only missing neighbours show that a file is short.
    if len(body) < count and (skipped or len(sources) < 2 * edge_count):
        raise InputError(f"the file ends after {len(body):,} of {count:,} vertices; is it cut off?")
    tails, heads = integers(sources) - 1, integers(targets)
    one_way = np.flatnonzero(~np.isin(tails * count + heads, heads * count + tails))
    if len(one_way):
        vertex, other = heads[one_way[0]], tails[one_way[0]]
        raise InputError(
            f"line {body[vertex][0]}: vertex {vertex + 1} lists {other + 1}, which does not list it"
        )
    if len(sources) != 2 * edge_count:
        raise InputError(
            f"line {lines[start][0]}: the header promises {edge_count:,} edges, "
            f"but the lines hold {len(sources) // 2:,}"
        )
    given = np.array(weights, dtype=float) if has_weights else None
    graph = from_arcs(range(1, count + 1), tails, heads, given, directed=directed)
    if has_loads and constraints > 1:
        graph = graph.assuming(f"that the first of the {constraints} weights of a vertex counts")
    return replace(graph, vertex_weights=np.array(loads, dtype=float)) if has_loads else graph


def parse_matrix_market(text: str, *, directed: bool) -> Graph:
    """The entry in row i and column j is an arc from i to j."""
    banner = re.search(r"%%matrixmarket(.*)", text[:1000].lower().replace("\r", "\n"))
    words = banner[1].split() if banner else []
    if len(words) < 4 or words[1] != "coordinate":
        raise InputError(
            "line 1: expected '%%MatrixMarket matrix coordinate FIELD SYMMETRY'; "
            "save a dense matrix as a sparse one"
        )
    lines = content_lines(text)
    first, line = next(lines, (1, ""))
    size = _numbers(first, line)
    if len(size) != 3 or size[0] != size[1]:
        raise InputError(f"line {first}: expected 'rows columns entries' of a square matrix")
    check_size(size[0], size[2])
    width = {"pattern": 2, "complex": 4}.get(words[2], 3)
    ends: list[int] = []
    weights = []
    for number, line in lines:
        cells = line.split()
        if len(cells) != width:
            raise InputError(f"line {number}: expected {width} numbers, found {len(cells)}")
        ends += _numbers(number, " ".join(cells[:2]))
        _check_range(ends[-2:], size[0], number)
        if width == 3:
            weights.append(as_float(cells[2], None, number))
    if len(ends) != 2 * size[2]:
        raise InputError(
            f"line {first} promises {size[2]:,} entries, but there are {len(ends) // 2:,}; "
            "is the file cut off?"
        )
    sources, targets = (integers(ends).reshape(-1, 2) - 1).T
    given = np.array(weights) if width == 3 else None
    is_directed = directed and words[3] == "general"
    return from_arcs(range(1, size[0] + 1), sources, targets, given, directed=is_directed)


def _numbers(number: int, line: str) -> list[int]:
    numbers = []
    for cell in line.replace("\x1a", "").split():
        value = as_integer(cell)
        if value is None or value < 0:
            raise InputError(f"line {number}: {quoted(cell)} is not a whole number from 0 up")
        numbers.append(value)
    return numbers


def _check_range(vertices: list[int], count: int, number: int) -> None:
    for vertex in vertices:
        if not 1 <= vertex <= count:
            raise InputError(f"line {number}: vertex {vertex} is outside 1 to {count}")
