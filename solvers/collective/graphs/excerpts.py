"""Some groups of a problem on just their own links, as a small problem by itself.

Nodes are numbered by their place in the groups, so the excerpts of alike boxes are equal.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import chain
from typing import NamedTuple

from tightcut.instances.collective.native_routes import NativeRoutes
from tightcut.instances.collective.problem import Phase, Problem
from tightcut.instances.collective.reachability import components
from tightcut.instances.collective.topology import Link, Node, Topology
from tightcut.schedules.collective.schedule import Schedule, ScheduleBuilder
from tightcut.schedules.collective.solution import Certificate, Moat


class Excerpt(NamedTuple):
    """The former position of each node and group. Ranks outside the groups have become switches."""

    problem: Problem
    nodes: Sequence[int]
    groups: Sequence[int]

    def add_to(self, builder: ScheduleBuilder, schedule: Schedule) -> None:
        """Put the excerpt's schedule into one for the whole problem."""
        routes = [tuple(self.nodes[node] for node in route) for route in schedule.routes]
        for root, phase, share, indices, group in schedule.trees:
            own = [routes[index] for index in indices]
            builder.add_tree(self.nodes[root], phase, share, own, self.groups[group])
        for index, share, group in schedule.transfers:
            builder.add_transfer(routes[index], share, self.groups[group])

    def priced_in(self, whole: Topology, proof: Certificate) -> list[Certificate]:
        """Its bounds as prices in the whole fabric, where other links leave the same cut.

        A cut becomes a price of 1 on each link that leaves it, with a moat on each side.
        """
        links, found = self.problem.topology.links, [proof] if proof.prices else []
        if side := proof.cut:
            prices = {
                e: Fraction(1) for e, k in enumerate(links) if k[0] in side and k[1] not in side
            }
            others = frozenset(range(len(self.nodes))) - side
            moats = [
                Moat(nodes, Fraction(1), phase, group)
                for group, operation in enumerate(self.problem.operations)
                for phase, nodes in ((Phase.BROADCAST, others), (Phase.REDUCE, side))
                if not nodes.isdisjoint(operation.members)
            ]
            found.append(Certificate(prices=prices, moats=moats))
        former = [whole.link_index[self.nodes[k.source], self.nodes[k.target]] for k in links]
        return [
            Certificate(
                prices={former[link]: price for link, price in (one.prices or {}).items()},
                moats=[
                    Moat(frozenset(self.nodes[v] for v in nodes), toll, phase, self.groups[group])
                    for nodes, toll, phase, group in one.moats
                ],
            )
            for one in found
        ]


def excerpt(problem: Problem, groups: Sequence[int], links: Iterable[int]) -> Excerpt:
    topology, operations = problem.topology, [problem.operations[group] for group in groups]
    members = dict.fromkeys(node for operation in operations for node in operation.members)
    kept = [topology.links[link] for link in sorted(links)]
    former = list(dict.fromkeys(chain(members, (end for link in kept for end in link[:2]))))
    place = {node: position for position, node in enumerate(former)}
    nodes = (
        Node(
            place[node],
            node in members,
            topology.nodes[node].multicast,
            topology.nodes[node].reduce,
        )
        for node in former
    )
    own = sorted(Link(place[link.source], place[link.target], link.bandwidth) for link in kept)
    total = sum(operation.size for operation in operations)
    moved = (
        replace(op, members=tuple(place[node] for node in op.members), size=op.size / total)
        for op in operations
    )
    alone = replace(problem, topology=Topology(tuple(nodes), tuple(own)), operations=tuple(moved))
    return Excerpt(alone, former, groups)


def independent_excerpts(problem: Problem) -> list[Excerpt]:
    """The least sets of groups that share no link with others, on native routes without relays."""
    native = NativeRoutes.of(problem.topology)
    links = [native.links_among(operation.members) for operation in problem.operations]
    uses = ((group, -1 - link) for group, own in enumerate(links) for link in own)
    return [
        excerpt(problem, groups, set().union(*(links[group] for group in groups)))
        for groups in components(range(len(links)), uses)
    ]
