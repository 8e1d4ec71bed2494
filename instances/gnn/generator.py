"""Graphs known by name, and those generated from a size and a seed."""

import re

import numpy as np
from numpy.typing import NDArray

from tightcut.instances.errors import InputError, quoted

_MAX_GENERATED_EDGES = 20_000_000  # Drawing more would take several gigabytes.
_NETWORKX_GRAPHS = {
    "karate-club": "karate_club_graph",
    "les-miserables": "les_miserables_graph",
    "southern-women": "davis_southern_women_graph",
}
GRAPH_NAMES = (*_NETWORKX_GRAPHS, "grid", "power-law")


def is_graph_name(name: str) -> bool:
    return name.partition(":")[0] in GRAPH_NAMES


def named_graph(name: str, seed: int) -> NDArray[np.int64]:
    """The edges of a graph of networkx's, of "grid:ROWSxCOLUMNS" or "power-law:VERTICESxEDGES"."""
    import networkx as nx

    if name in _NETWORKX_GRAPHS:
        graph = nx.convert_node_labels_to_integers(getattr(nx, _NETWORKX_GRAPHS[name])())
        return np.array(graph.edges).T
    match = re.fullmatch(r"(grid|power-law):([1-9][0-9]{0,8})x([1-9][0-9]{0,8})", name)
    if not match:
        raise InputError(f"{quoted(name)}: write sizes as in grid:8x8 or power-law:1000x10000")
    a, b = int(match[2]), int(match[3])
    if (2 * a * b if match[1] == "grid" else max(a, b)) > _MAX_GENERATED_EDGES:
        raise InputError(f"{name}: over the limit of {_MAX_GENERATED_EDGES:,} generated edges")
    if match[1] == "power-law":
        return _power_law_edges(a, b, seed)
    at = np.arange(a * b).reshape(a, b)
    return np.hstack([[at[:-1].ravel(), at[1:].ravel()], [at[:, :-1].ravel(), at[:, 1:].ravel()]])


def _power_law_edges(vertices: int, edges: int, seed: int) -> NDArray[np.int64]:
    """At most `edges` distinct edges of a Chung-Lu graph whose degrees have the exponent 2.5."""

    rng = np.random.default_rng(seed)
    # Weights i^(-2/3) give that exponent. A tenth more is drawn, as loops and repeats are dropped.
    shares = np.cumsum(np.arange(10, vertices + 10) ** (-2 / 3))
    draws = rng.random((2, edges * 11 // 10)) * shares[-1]
    low, high = np.sort(rng.permutation(vertices)[np.searchsorted(shares, draws)], axis=0)
    keys = np.sort((low * vertices + high)[low != high])
    distinct = keys[np.diff(keys, prepend=-1) > 0]
    return np.stack(np.divmod(rng.permutation(distinct)[:edges], vertices))
