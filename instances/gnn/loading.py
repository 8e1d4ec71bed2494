"""From whatever holds a graph (a file, an array, a matrix, networkx) to a `Graph`."""

import os
from dataclasses import replace
from enum import StrEnum
from numbers import Integral, Real
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from tightcut.instances.errors import InputError, choose, located, option, quoted
from tightcut.instances.exact import whole
from tightcut.instances.files import FilePath, read_text
from tightcut.instances.gnn import counted_formats
from tightcut.instances.gnn.arrays import read_array
from tightcut.instances.gnn.datasets import OgbFolder, PygData, as_dataset
from tightcut.instances.gnn.edge_list import parse_edge_list
from tightcut.instances.gnn.graph import Graph, check_size, from_arcs, integers
from tightcut.instances.gnn.problem import MAX_VERTICES, TO_HEAD, TO_TAIL

# A `Graph`, a path, an edge_index array, a SciPy sparse matrix, a networkx graph or PyG's `Data`.
GraphSource: TypeAlias = Any

_METIS_SUFFIXES = {".graph", ".mgraph", ".metis"}


class Format(StrEnum):
    EDGES = "edges"
    METIS = "metis"
    MTX = "mtx"


def load_graph(
    source: GraphSource,
    *,
    directed: bool = False,
    format: str | None = None,
    vertices: int | None = None,
) -> Graph:
    """A graph from a file, an OGB folder, an `edge_index`, a sparse matrix, networkx or PyG.

    Args:
        directed: Messages pass only from an edge's source to its target. Otherwise, both ways.
            PyG's `Data` always passes them along its `edge_index`, as in PyG.
        format: "edges", "metis" or "mtx", for a text file that is not recognised by its content.
        vertices: The number of vertices of an edge list or `edge_index`, with those that have
            no edge.
    """
    if isinstance(source, Graph):
        if (directed and source.directions is None) or format or vertices is not None:
            raise InputError("this graph is loaded already; give the options to `load_graph`")
        return source
    is_path = isinstance(source, str | os.PathLike)
    with located(source if is_path else "the graph"):
        held = read_array(source) if is_path else source
        is_text, is_networkx = is_path and held is None, hasattr(held, "is_multigraph")
        if vertices is not None:
            vertices = whole(vertices, option("vertices"), 1, MAX_VERTICES)
        if dataset := as_dataset(source):
            graph = _from_dataset(dataset, directed)
        elif is_text:
            graph = _read(source, format, directed, vertices)
        elif is_networkx:
            graph = _from_networkx(held, directed)
        elif hasattr(held, "tocoo"):
            graph = _from_matrix(held, directed)
        else:
            graph = _from_edge_index(held, directed, vertices)
        if vertices not in (None, len(graph.ids)):
            raise InputError(f"it has {len(graph.ids):,} vertices; leave out {option('vertices')}")
        return graph


def _read(path: FilePath, format: str | None, directed: bool, vertices: int | None) -> Graph:
    text = read_text(path)
    if text.lstrip().startswith(("{", "<")):
        raise InputError("expected an edge list, METIS or MatrixMarket, not JSON or XML")
    if format is not None:
        chosen = choose(Format, format, "format")
    elif counted_formats.is_matrix_market(text):
        chosen = Format.MTX
    elif _METIS_SUFFIXES & {suffix.lower() for suffix in Path(path).suffixes}:
        chosen = Format.METIS
    else:
        return _read_unmarked(text, directed, vertices)
    if chosen is Format.EDGES:
        return parse_edge_list(text, directed=directed, vertices=vertices)
    parse = {
        Format.METIS: counted_formats.parse_metis,
        Format.MTX: counted_formats.parse_matrix_market,
    }[chosen]
    return parse(text, directed=directed)


def _read_unmarked(text: str, directed: bool, vertices: int | None) -> Graph:
    """Both formats are lines of numbers, but hardly any edge list passes METIS's checks."""
    if not counted_formats.has_metis_shape(text):
        return parse_edge_list(text, directed=directed, vertices=vertices)
    try:
        graph = counted_formats.parse_metis(text, directed=directed)
    except InputError as as_metis:
        try:
            return parse_edge_list(text, directed=directed, vertices=vertices)
        except InputError as as_edges:
            raise InputError(f"as an edge list, {as_edges}. As METIS, {as_metis}") from None
    return graph.assuming(f"that the file is in METIS format ({option('format')})")


def _from_edge_index(source: Any, directed: bool, vertices: int | None) -> Graph:
    try:
        ends = np.asarray(source)
    except (ValueError, TypeError):
        ends = np.empty(0)
    if ends.ndim != 2 or 2 not in ends.shape or ends.dtype.kind not in "iu":
        raise InputError(
            "expected a path, an integer edge_index of shape (2, edges), "
            "a SciPy sparse matrix or a networkx graph"
        )
    if ends.min(initial=0) < 0:
        raise InputError("an edge_index numbers its vertices from 0, but this one goes below")
    count = int(ends.max()) + 1 if ends.size else 0
    if vertices is not None:
        count = whole(vertices, option("vertices"), count, MAX_VERTICES)
    check_size(count, ends.size // 2)
    sources, targets = integers(ends if len(ends) == 2 else ends.T)
    graph = from_arcs(range(count), sources, targets, directed=directed)
    if ends.shape == (2, 2):
        return graph.assuming("that the two edges are the columns of the array, not its rows")
    return graph


def _from_dataset(dataset: PygData | OgbFolder, directed: bool) -> Graph:
    ends, count = dataset.edges()
    if ends.size and ends.max() >= count:
        raise InputError(f"an edge has the vertex {ends.max():,}, but there are only {count:,}")
    graph = _from_edge_index(ends, directed or isinstance(dataset, PygData), count)
    is_symmetric = graph.directions is not None and np.all(graph.directions == TO_HEAD | TO_TAIL)
    return replace(graph, directions=None) if is_symmetric and not directed else graph


def _from_matrix(matrix: Any, directed: bool) -> Graph:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"an adjacency matrix is square, but this one is {matrix.shape}")
    check_size(matrix.shape[0], matrix.nnz)
    entries = matrix.tocsr().tocoo()  # Adds up repeated entries, as SciPy defines them.
    kept = entries.data != 0
    sources, targets = integers(entries.row[kept]), integers(entries.col[kept])
    weights = entries.data[kept].real.astype(float)
    return from_arcs(range(matrix.shape[0]), sources, targets, weights, directed=directed)


def _from_networkx(source: Any, directed: bool) -> Graph:
    if all(isinstance(node, Integral) for node in source):
        ids = sorted(map(int, source))
    else:
        try:
            ids = sorted(source)
        except TypeError:
            ids = sorted(source, key=str)
    if len({str(node) for node in ids}) < len(ids):
        raise InputError("two vertices have ids that read the same as text; rename one")
    position = {node: index for index, node in enumerate(ids)}
    ends = integers([(position[a], position[b]) for a, b in source.edges()]).reshape(-1, 2)
    weights = _attribute([weight for *_, weight in source.edges(data="weight")])
    graph = from_arcs(
        ids, ends[:, 0], ends[:, 1], weights, directed=directed and source.is_directed()
    )
    loads = _attribute([source.nodes[node].get("weight") for node in ids])
    return replace(graph, vertex_weights=loads)


def _attribute(values: list[Any]) -> Any:
    """The weights, 1 where one is missing, or None if all are."""
    for value in values:
        if value is not None and not isinstance(value, Real):
            raise InputError(f"the weight {quoted(value)} is not a number")
    if all(value is None for value in values):
        return None
    return np.array([1 if value is None else value for value in values], dtype=float)
