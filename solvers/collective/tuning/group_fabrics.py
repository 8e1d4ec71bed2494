"""The fabric as each group of a job sees it while the others run too, and which see the same.

A group has the links of the native routes between its ranks. A link that several groups have is
divided in proportion to the bytes that each sends. That favours no schedule, so a baseline and a
program can be compared on it.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from fractions import Fraction

from tightcut.instances.collective.native_routes import NativeRoutes
from tightcut.instances.collective.topology import Link, Topology
from tightcut.solvers.clock import Clock

_ROUNDS = 4  # Of colour refinement. No native route has more switches on its way up.


def group_fabrics(
    topology: Topology, groups: Sequence[Sequence[int]], weights: Sequence[Fraction], clock: Clock
) -> list[Topology]:
    """For each group of ranks, a fabric of just those, in their order."""
    used: list[list[int]] = []
    totals: dict[int, Fraction] = defaultdict(Fraction)
    for ranks, weight in zip(groups, weights, strict=True):
        clock.step("dividing the links among the groups", len(used) / len(groups))
        used.append(_native_links(topology, ranks))
        for link in used[-1]:
            totals[link] += weight
    fabrics = []
    for ranks, weight, own in zip(groups, weights, used, strict=True):
        links = [topology.links[index] for index in own]
        ends = sorted({end for link in links for end in link[:2]})
        new = {
            old: at for at, old in enumerate(dict.fromkeys([*topology.rank_nodes(ranks), *ends]))
        }
        shared = tuple(
            Link(new[source], new[target], bandwidth * weight / totals[index], latency)
            for index, (source, target, bandwidth, latency) in zip(own, links, strict=True)
        )
        nodes = tuple(topology.nodes[old] for old in new)
        fabrics.append(replace(topology, nodes=nodes, links=shared, assumptions=()))
    return fabrics


def _native_links(topology: Topology, ranks: Sequence[int]) -> list[int]:
    own = topology.with_ranks(ranks)
    former = [topology.node_index[str(name)] for name in own.names]
    links = (own.links[index] for index in {arc[2] for arc in NativeRoutes(own).unfolded().arcs})
    return sorted(topology.link_index[former[link.source], former[link.target]] for link in links)


def alike(fabrics: Sequence[Topology], labels: Sequence[Hashable]) -> list[list[int]]:
    """Their positions, in classes with equal `labels` and links, whatever the switches are called.

    Colour refinement (Weisfeiler and Leman) tells them apart, each rank having its own colour. If
    it missed a difference, only a simulated time would be off: a program is right on any fabric.
    """
    colours: dict[Hashable, int] = {}
    classes: dict[Hashable, list[int]] = defaultdict(list)

    def colour(description: Hashable) -> int:
        return colours.setdefault(description, len(colours))

    for position, (fabric, label) in enumerate(zip(fabrics, labels, strict=True)):
        own = [colour((node[1:], at * node.is_compute)) for at, node in enumerate(fabric.nodes)]
        kinds = [colour(link[2:]) for link in fabric.links]
        for _ in range(_ROUNDS):
            near: list[list[tuple[int, int, int]]] = [[] for _ in own]
            for (source, target, _, _), kind in zip(fabric.links, kinds, strict=True):
                near[source].append((0, kind, own[target]))
                near[target].append((1, kind, own[source]))
            own = [colour((old, *sorted(seen))) for old, seen in zip(own, near, strict=True)]
        classes[label, frozenset(Counter(own).items())].append(position)
    return [*classes.values()]
