"""Instances that a study makes from a few numbers and a seed."""

import random
import re
from enum import StrEnum
from typing import Any

from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import InputError, quoted
from tightcut.instances.exact import whole
from tightcut.instances.wafer.switch import MAX_PORTS

_MAX_GENERATED_EDGES = 20_000_000
_NETWORKX_GRAPHS = {
    "karate-club": "karate_club_graph",
    "les-miserables": "les_miserables_graph",
    "southern-women": "davis_southern_women_graph",
}
GRAPH_NAMES = (*_NETWORKX_GRAPHS, "grid", "power-law")


class Pattern(StrEnum):
    ALLREDUCE = "allreduce"
    SEPARATE = "separate"
    MIXED = "mixed"


def with_slow_links(topology: Topology, count: int, seed: int) -> Topology:
    """Random links at half their rate."""
    cables, names = [link for link in topology.links if link.source < link.target], topology.names
    for link in random.Random(seed).sample(cables, whole(count, "slow_links", 0, len(cables))):
        topology = topology.with_bandwidth(names[link.source], names[link.target], "50%")
    return topology


def random_flows(ports: int, size: int, pattern: str, seed: int) -> dict[str, Any]:
    """Groups of `size` ports, which fill the switch. A mixed set has sizes from 1 to `size`."""
    ports, size = whole(ports, "ports", 1, MAX_PORTS), whole(size, "group", 1, MAX_PORTS)
    chance, flows = random.Random(seed), []
    inputs, outputs = chance.sample(range(ports), ports), chance.sample(range(ports), ports)
    if pattern == Pattern.ALLREDUCE:
        outputs = inputs
    while inputs and outputs:
        a, b = (chance.randint(1, size) if pattern == Pattern.MIXED else size for _ in range(2))
        flows.append({"inputs": inputs[:a], "outputs": outputs[:b]})
        inputs, outputs = inputs[a:], outputs[b:]
    return {"ports": ports, "flows": flows}


def is_graph_name(name: str) -> bool:
    return name.partition(":")[0] in GRAPH_NAMES


def named_graph(name: str, seed: int) -> Any:
    """The edges of a graph of networkx's, of "grid:ROWSxCOLUMNS" or "power-law:VERTICESxEDGES"."""
    import networkx as nx
    import numpy as np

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


def _power_law_edges(vertices: int, edges: int, seed: int) -> Any:
    """Up to so many distinct edges of a Chung-Lu graph whose degrees have the exponent 2.5."""
    import numpy as np

    rng = np.random.default_rng(seed)
    shares = np.cumsum(np.arange(10, vertices + 10) ** (-2 / 3))
    draws = rng.random((2, edges * 11 // 10)) * shares[-1]
    low, high = np.sort(rng.permutation(vertices)[np.searchsorted(shares, draws)], axis=0)
    keys = np.sort((low * vertices + high)[low != high])
    distinct = keys[np.diff(keys, prepend=-1) > 0]
    return np.stack(np.divmod(rng.permutation(distinct)[:edges], vertices))
