"""Greedy gossip, for short messages on any fabric.

Whenever a rank's link is free, the rank sends a peer all that it has and that nobody has yet sent
there. It picks the peer to which most is new, and first the one to whose whole island it is. All
of a rank's links work at once, which no plan on a grid has them do. Bytes are taken to be free.
"""

import heapq
from collections.abc import Sequence
from functools import cache

from tightcut.instances.collective.problem import Collective, Operation, Phase
from tightcut.schedules.collective.schedule import Route, Schedule
from tightcut.schedules.collective.steps import StepBuilder, equal_pieces
from tightcut.solvers.collective.steps.grids import islands
from tightcut.solvers.collective.steps.routes import Routes, UnreachableError
from tightcut.solvers.collective.steps.spreading import Hop, add_spreading, add_summing, cut_shards

_TICKS = 10**12  # A second, in whole numbers so that events which coincide compare as equal.
_ARRIVAL, _TURN = 0, 1  # At one instant, all arrivals come before any send.


def gossip(operation: Operation, routes: Routes, *, through_one_rank: bool = False) -> Schedule:
    """Any collective but an all-to-all. An allreduce may sum everything in its first rank."""
    count = len(operation.members)
    pieces, first = cut_shards(operation.shards_or_equal)
    if operation.collective is Collective.ALLREDUCE and through_one_rank:
        nodes = operation.members
        centre = min(nodes, key=lambda a: max(routes.seconds(a, b) for b in nodes))
        pieces, first = equal_pieces(1), [int(nodes[rank] == centre) for rank in range(count)]
    builder, spread = StepBuilder(pieces), cache(lambda own: _spread(own, first))
    if Phase.REDUCE in operation.collective.phases:
        add_summing(builder, spread(routes.backward))
    if Phase.BROADCAST in operation.collective.phases:
        add_spreading(builder, spread(routes))
    return builder.build()


def _peers_beyond(routes: Routes) -> dict[int, dict[int, Route]]:
    """From each node, the quickest route to each rank that it reaches through switches alone."""
    topology, found = routes.topology, {}
    compute = set(topology.ranks)
    for node in {link.target for link in topology.links if link.source in compute}:
        reached, peers = {node}, []
        for at in (queue := [node]):
            if at in compute:
                peers.append(at)
                continue
            onward = {topology.links[link].target for link in routes.leaving[at]} - reached
            reached |= onward
            queue += sorted(onward)
        ways = (routes.between(node, peer) for peer in sorted(peers))
        found[node] = {way[-1]: way for way in ways if compute.isdisjoint(way[:-1])}
    return found


def _spread(routes: Routes, pieces_by_rank: Sequence[int]) -> list[Hop]:
    topology, beyond = routes.topology, _peers_beyond(routes)
    nodes, links, everything = topology.ranks, topology.links, sum(pieces_by_rank)
    overhead, delays = (
        round(routes.model.overhead * _TICKS),
        (routes.delay * _TICKS).round().tolist(),
    )
    held = dict(zip(nodes, pieces_by_rank, strict=True))
    lacks = {node: everything ^ pieces for node, pieces in held.items()}
    island_of = {nodes[rank]: i for i, island in enumerate(islands(routes)) for rank in island}
    island_lacks = dict.fromkeys(island_of.values(), everything)
    for node, pieces in held.items():
        island_lacks[island_of[node]] &= ~pieces
    idle = {node: routes.leaving[node].tolist() for node in nodes}
    events = [(0, _ARRIVAL, node, pieces) for node, pieces in held.items() if pieces]
    hops: list[Hop] = []
    while events:
        now, kind, node, detail = heapq.heappop(events)
        if kind == _ARRIVAL:
            held[node] |= detail
            while idle[node]:
                heapq.heappush(events, (now, _TURN, node, idle[node].pop()))
            continue
        ways, own, best, peer = beyond[links[detail].target], held[node], (0, 0, 0), -1
        for other in ways:
            if new := own & lacks[other]:
                news = (new & island_lacks[island_of[other]]).bit_count()
                if (
                    gain := (news + new.bit_count(), -len(ways[other]), (node - other) % len(nodes))
                ) > best:
                    best, peer = gain, other
        if peer < 0:
            idle[node].append(detail)
            continue
        hops.append(hop := Hop(now, (node, *ways[peer]), own & lacks[peer]))
        lacks[peer] ^= hop.pieces
        island_lacks[island_of[peer]] &= ~hop.pieces
        on_the_way = overhead + int(sum(delays[link] for link in routes.links_of(hop.route)))
        heapq.heappush(events, (now + max(1, on_the_way), _ARRIVAL, peer, hop.pieces))
        heapq.heappush(events, (now + overhead, _TURN, node, detail))
    if any(lacks.values()):
        raise UnreachableError
    return hops
