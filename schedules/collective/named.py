"""Trees, routes, sends and certificates as users see and build them: in their nodes' names."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from fractions import Fraction
from functools import cache
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from tightcut.instances.collective.problem import Phase
from tightcut.instances.collective.topology import Name, Topology
from tightcut.instances.errors import CheckError, choose, quoted
from tightcut.instances.exact import Number, exact
from tightcut.schedules.collective import solution
from tightcut.schedules.collective.certificate_file import (
    NodeIndex,
    StoredCertificate,
    restore_certificate,
    store_certificate,
)
from tightcut.schedules.collective.schedule import Schedule
from tightcut.schedules.collective.solution import CountingProof, HeightProof, HopMoat, Moat
from tightcut.schedules.collective.steps import buffers_in, members_of, runs_of
from tightcut.schedules.given import as_in_a_file, expect, items_of, listed

if TYPE_CHECKING:
    import networkx as nx


class Tree(NamedTuple):
    """`share` of the message, spread from `root` or summed on its way there.

    Each of `routes` lists the nodes on a way that leads away from the root, switches included.
    `phase` is "broadcast" or "reduce"; without one the tree serves each phase of its collective.
    Trees without a share divide what the others leave of their root's shard equally. `group` is
    a position in `groups`.
    """

    root: Name
    routes: Sequence[Sequence[Name]]
    share: Number | None = None
    phase: str | None = None
    group: int = 0

    def to_networkx(self) -> nx.DiGraph[Name]:
        """An arborescence on the ends of the routes and the switches where the tree branches.

        Each edge has its `route`, and the graph has the tree's other fields.

        >>> list(Tree("a", [("a", "sw", "b"), ("sw", "c")]).to_networkx().edges)
        [('a', 'sw'), ('sw', 'b'), ('sw', 'c')]
        """
        import networkx as nx

        graph: nx.DiGraph[Name] = nx.DiGraph()
        graph.graph.update(root=self.root, share=self.share, phase=self.phase, group=self.group)
        graph.add_node(self.root)
        forks = {route[0] for route in self.routes} - {self.root}
        for route in self.routes:
            start = 0
            for end, node in enumerate(route[1:], 1):
                if node in forks or end == len(route) - 1:
                    graph.add_edge(route[start], node, route=tuple(route[start : end + 1]))
                    forks.discard(node)  # A later route only passes through it.
                    start = end
        return graph


class Route(NamedTuple):
    """`share` of a sender's all-to-all message, sent along the nodes of `path`.

    Routes without a share divide what the others leave of their pair's demand equally.
    """

    path: Sequence[Name]
    share: Number | None = None
    group: int = 0


class Send(NamedTuple):
    """One message of a step schedule, along the nodes of `path`. Those of a `step` leave in order.

    It carries `parts` of the message, all by default, as its sender held them before this step. A
    part is a rank's number, for that rank's shard or block, or a start and an end from 0 to 1.
    They replace the receiver's copies, or are added to them if it `adds`. In an all-to-all they
    are of the inputs of the ranks in `origins`, by default the sender's. The message is the sum of
    the sender's buffers in `reads`, and goes to each of the receiver's in `writes`.
    """

    step: int
    path: Sequence[Name]
    parts: Sequence[int | tuple[Number, Number]] | None = None
    adds: bool = False
    origins: Sequence[int] | None = None
    reads: Sequence[int] = (0,)
    writes: Sequence[int] = (0,)


class Certificate(NamedTuple):
    """Evidence for upper bounds on algbw. Each part that is present gives one.

    `cut` is the nodes on the sending side of a cut. `prices` go by the two ends of a link. The
    other parts are those of docs/certificates.md, as a result hands them out.
    """

    cut: Collection[Name] | None = None
    prices: Mapping[tuple[Name, Name], Number] | None = None
    moats: Sequence[Moat] = ()
    counting: CountingProof | None = None
    heights: Sequence[HeightProof] = ()


def name_schedule(schedule: Schedule, topology: Topology) -> tuple[Tree | Route | Send, ...]:
    names = topology.names
    paths = [tuple([names[node] for node in route]) for route in schedule.routes]
    if schedule.sends:
        cuts = list(accumulate(schedule.pieces, initial=Fraction(0)))
        parts = cache(lambda pieces: tuple((cuts[a], cuts[b]) for a, b in runs_of(pieces)))
        ranks = cache(lambda origins: tuple(members_of(origins)) or None)
        return tuple(
            Send(step, paths[i], parts(pieces), adds, ranks(origins), *map(buffers_in, buffers))
            for step, i, pieces, adds, origins, *buffers in schedule.sends
        )
    trees = (
        Tree(names[root], tuple([paths[index] for index in routes]), share, str(phase), group)
        for root, phase, share, routes, group in schedule.trees
    )
    return (*trees, *(Route(paths[i], share, group) for i, share, group in schedule.transfers))


def link_ends(topology: Topology, link: int) -> tuple[Name, Name]:
    return topology.names[topology.links[link].source], topology.names[topology.links[link].target]


def name_certificate(certificate: solution.Certificate, topology: Topology) -> Certificate:
    node = topology.names.__getitem__
    return Certificate(*_relabelled(certificate, node, lambda link: link_ends(topology, link)))


def number_certificate(certificate: object, topology: Topology) -> solution.Certificate:
    """The inverse of `name_certificate`, for what a user gives. It checks names, not proofs."""

    def link(ends: object) -> int:
        if len(pair := listed(ends, "a link")) != 2:
            raise CheckError(f"a link is a pair of nodes, not {quoted(ends)}")
        index = topology.link_index.get((topology.find(pair[0]), topology.find(pair[1])))
        if index is None:
            raise CheckError(f"there is no link from {quoted(pair[0])} to {quoted(pair[1])}")
        return index

    named = expect(certificate, Certificate, "tightcut.Certificate")
    with as_in_a_file():
        numbered = solution.Certificate(*_relabelled(named, topology.find, link))
        text = msgspec.json.encode(store_certificate(numbered, topology))
        stored = msgspec.json.decode(text, type=StoredCertificate)
    index = NodeIndex({name: position for position, name in enumerate(topology.names)})
    return restore_certificate(stored, topology, index)


def _relabelled(
    certificate: Certificate | solution.Certificate,
    node: Callable[[Any], Any],
    link: Callable[[Any], Any],
) -> tuple[Any, Any, tuple[Moat, ...], CountingProof | None, tuple[HeightProof, ...]]:
    """The parts of a certificate, with other labels for its nodes and links."""

    def nodes(side: object) -> frozenset[Any]:
        return frozenset(map(node, listed(side, "a set of nodes")))

    def prices(by_link: object) -> dict[Any, Fraction]:
        return {link(key): exact(y, "a price") for key, y in items_of(by_link, "the prices")}

    def hop_moat(moat: HopMoat) -> HopMoat:
        deadlines = {node(key): hops for key, hops in moat.deadlines.items()}
        root = None if moat.root is None else node(moat.root)
        return moat._replace(deadlines=deadlines, root=root)

    return (
        None if certificate.cut is None else nodes(certificate.cut),
        None if certificate.prices is None else prices(certificate.prices),
        tuple(
            Moat(nodes(inside), exact(toll, "a toll"), choose(Phase, phase, "phase"), *group)
            for inside, toll, phase, *group in certificate.moats
        ),
        certificate.counting,
        tuple(
            HeightProof(proof.height, prices(proof.prices), tuple(map(hop_moat, proof.moats)))
            for proof in certificate.heights
        ),
    )
