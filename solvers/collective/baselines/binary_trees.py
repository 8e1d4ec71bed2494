"""NCCL's double binary tree: two trees over the islands, the leaves of each inside the other.

A chain runs through each island, and there is a pair of trees for each place in an island.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cache
from itertools import pairwise

from tightcut.instances.collective.problem import Phase
from tightcut.schedules.collective.schedule import Route
from tightcut.solvers.collective.baselines.designs import Site
from tightcut.solvers.collective.baselines.routing import Router


def double_binary_trees(
    site: Site, channels: int, *, from_the_top: bool
) -> Iterator[tuple[int, Fraction, list[Route]]]:
    """Each tree's root, share and routes. An allreduce roots them `from_the_top`."""
    router, islands = Router(site.topology, Phase.BROADCAST), [*map(site.members_of, site.islands)]
    places = min(channels, *map(len, islands))
    for place in range(places):
        chains = [island[place:] + island[:place] for island in islands]
        # As in NCCL, the parent's cable and the children's start at different ranks.
        for order in (chains, chains[1:] + chains[:1]):
            top, edges = _binary_tree(range(len(order)))
            joints = [
                (order[above][1 % len(order[above])], order[below][0]) for above, below in edges
            ]
            beside = defaultdict(list)
            for a, b in joints + [edge for chain in chains for edge in pairwise(chain)]:
                beside[a].append(b)
                beside[b].append(a)
            route = cache(lambda start, end: router.route(start, {end}))
            roots = {order[top][0]: Fraction(1)} if from_the_top else site.shards
            for root, shard in roots.items():
                hops = [(root, root)] if shard else []
                for parent, node in hops:
                    hops += [(node, child) for child in beside[node] if child != parent]
                if hops:
                    yield root, shard / (2 * places), [route(*hop) for hop in hops[1:]]


def _binary_tree(nodes: Sequence[int]) -> tuple[int, list[tuple[int, int]]]:
    """The root and edges of the in-order binary tree whose leaves are the even positions."""
    middle = (1 << (len(nodes).bit_length() - 1)) - 1
    edges = []
    for part in (nodes[:middle], nodes[middle + 1 :]):
        if part:
            child, below = _binary_tree(part)
            edges += [(nodes[middle], child), *below]
    return nodes[middle], edges
