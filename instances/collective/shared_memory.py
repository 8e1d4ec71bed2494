"""Which ranks share memory, as far as a fabric's links tell."""

import networkx as nx

from tightcut.instances.collective.topology import Link, Topology


def hosts_of(topology: Topology) -> list[int]:
    """For each rank, a number for its host: what direct cables and its widest link join it to."""
    joined: nx.utils.UnionFind[int] = nx.utils.UnionFind()
    widest: dict[int, Link] = {}
    for link in topology.links:
        if topology.nodes[link.source].is_compute:
            if topology.nodes[link.target].is_compute:
                joined.union(link.source, link.target)
            if link.bandwidth > widest.setdefault(link.source, link).bandwidth:
                widest[link.source] = link
    for link in widest.values():
        joined.union(link.source, link.target)
    return [joined[node] for node in topology.ranks]
