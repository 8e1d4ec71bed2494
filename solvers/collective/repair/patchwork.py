"""What is left of a schedule after a fault, in a form that is cheap to edit one hop at a time.

Amounts are whole numbers, of which the message is `scale`, so a fit into the links is exact. A
route of an all-to-all is held as a tree that has to reach only one rank.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from tightcut.instances.collective.faults import Remains
from tightcut.instances.collective.native_routes import NativeRoutes
from tightcut.instances.collective.problem import Phase
from tightcut.instances.exact import common_scale
from tightcut.schedules.collective.schedule import Route, Schedule, Transfer, Tree

# Units in the least amount. Divisible by all up to 16, so splits are even.
_FINENESS = 16 * 720_720
_LOST = -1  # In place of a node that is gone, or of a way.


class Way(NamedTuple):
    """A route, its links in the direction of the data, and the pairs of ranks that it joins."""

    route: Route
    links: list[int]
    hops: list[tuple[int, int]]


@dataclass(slots=True, eq=False)
class Part:
    """A tree. `into` has the way to each rank but the root; those to `moved` ranks are new."""

    group: int
    phase: Phase | None
    root: int
    members: frozenset[int] | tuple[int, int]
    into: dict[int, int]
    weight: int = 0
    moved: frozenset[int] = frozenset()


# What some parts carry between them: a root's shard in one phase, or one pair's demand.
_Duty = tuple[int, Phase | None, int, int | None]
_Shares = dict[_Duty, list[tuple[Fraction, Part]]]


class Patchwork:
    """The parts, with the load of each link and the peers of each rank.

    `broken` lists the hops, as a part and two ranks, that have lost only their route.
    """

    def __init__(self, remains: Remains, old: Schedule, bound: Fraction) -> None:
        self.problem, topology = remains.problem, remains.problem.topology
        self.is_rank = [node.is_compute for node in topology.nodes]
        self.native = NativeRoutes.of(topology) if self.problem.native_routes else None
        self.ways: list[Way] = []
        self.loads = [0] * len(topology.links)
        self.peers = [defaultdict[int, int](int) for _ in topology.nodes]
        self.broken: list[tuple[Part, int, int]] = []
        self.members = [frozenset(op.members) for op in self.problem.operations]
        self.ends_from: list[dict[int, None]] = [{} for _ in topology.nodes]  # By any way.
        self._numbers: dict[tuple[Route, bool], int] = {}
        self._ways_on: list[list[int]] = [[] for _ in topology.links]
        self._users: list[list[Part]] = []  # Of each way. Some may have left it since.
        self._uses: list[int] = []

        shared = list(self._with_new_shares(self._surviving(remains, old)))
        sizes = (operation.size for operation in self.problem.operations)
        rooms = (rate / bound for rate in {link.bandwidth for link in topology.links})
        denominators = {amount.denominator for amount in (*sizes, *rooms)}
        denominators |= {amount.denominator for amount, _ in shared}
        self.scale = math.lcm(*denominators) * _FINENESS
        self.parts = [part for _, part in shared]
        for amount, part in shared:
            part.weight = amount.numerator * (self.scale // amount.denominator)
        self.recount()

    def recount(self) -> None:
        """Work out the loads and the peers anew, without the parts that carry nothing."""
        self.parts = [part for part in self.parts if part.weight]
        users: list[list[Part]] = [[] for _ in self.ways]
        for part in self.parts:
            for way in part.into.values():
                users[way].append(part)
        self._users, self._uses = users, [*map(len, users)]
        self.loads[:] = [0] * len(self.loads)
        for peers in self.peers:
            peers.clear()
        for (_, links, hops), own in zip(self.ways, users, strict=True):
            if own:
                carried = sum([part.weight for part in own])
                for link in links:
                    self.loads[link] += carried
                self._join(hops, 1)

    def way(self, route: Route, phase: Phase | None) -> int | None:
        """The number of the way along a route, if it has all its links and may be taken."""
        is_backwards = phase is Phase.REDUCE
        if (number := self._numbers.get((route, is_backwards))) is None:
            index = self.problem.topology.link_index
            try:
                links = [index[step] for step in pairwise(route[::-1] if is_backwards else route)]
            except KeyError:
                return None
            if self.native and not self._is_native(route[::-1] if is_backwards else route):
                return None
            self._numbers[route, is_backwards] = number = len(self.ways)
            hops = list(pairwise(filter(self.is_rank.__getitem__, route)))
            self.ways.append(Way(route, links, hops))
            self.ends_from[route[0]][route[-1]] = None
            self._users.append([])
            self._uses.append(0)
            for link in links:
                self._ways_on[link].append(number)
        return number

    def users(self, link: int) -> list[tuple[Part, int]]:
        """Each part that uses a link, with the rank that it reaches that way."""
        ends = ((way, self.ways[way].route[-1]) for way in self._ways_on[link])
        return [(p, end) for way, end in ends for p in self._users[way] if p.into.get(end) == way]

    def split(self, part: Part, weight: int) -> Part:
        """A copy that takes over this much of a part's weight, or the part if that is all."""
        if weight == part.weight:
            return part
        part.weight -= weight
        self.parts.append(copy := replace(part, into=dict(part.into), weight=weight))
        for way in copy.into.values():
            self._users[way].append(copy)
            self._uses[way] += 1
        return copy

    def reroute(self, part: Part, end: int, way: int | None) -> list[int]:
        """Reach a rank by another way, or by none. Return the links whose loads have changed."""
        changed = []
        for own, sign in ((part.into.pop(end, None), -1), (way, 1)):
            if own is not None:
                _, links, hops = self.ways[own]
                for link in links:
                    self.loads[link] += sign * part.weight
                changed += links
                self._uses[own] += sign
                if self._uses[own] == (sign > 0):  # Its first user has come, or its last has gone.
                    self._join(hops, sign)
        if way is not None:
            part.into[end], part.moved = way, part.moved | {end}
            self._users[way].append(part)
        return changed

    @property
    def algbw(self) -> Fraction:
        pairs = zip(self.problem.topology.links, self.loads, strict=True)
        return self.scale * min(link.bandwidth / load for link, load in pairs if load)

    @property
    def kept(self) -> Fraction:
        """The part of the traffic that goes by the same route in the same tree as before."""
        moved = sum(part.weight * len(part.moved) for part in self.parts)
        return 1 - Fraction(moved, sum(part.weight * len(part.into) for part in self.parts))

    def schedule(self) -> Schedule:
        table: dict[Route, int] = {}
        listed = [
            table.setdefault(way.route, len(table)) if uses else -1
            for way, uses in zip(self.ways, self._uses, strict=True)
        ]

        @cache
        def share(group: int, weight: int) -> Fraction:
            return Fraction(weight, self.scale) / self.problem.operations[group].size

        trees, transfers = list[Tree](), list[Transfer]()
        for part in self.parts:
            ways: Collection[int] = part.into.values()
            if part.phase is None:
                (way,) = ways
                transfers.append(Transfer(listed[way], share(part.group, part.weight), part.group))
                continue
            self._put_parents_first(part)
            routes, own = [*map(listed.__getitem__, ways)], share(part.group, part.weight)
            trees.append(Tree(part.root, part.phase, own, routes, part.group))
        trees.sort(key=lambda tree: (tree.group, tree.phase is Phase.BROADCAST, tree.root))
        return Schedule(list(table), trees, transfers)

    def _put_parents_first(self, part: Part) -> None:
        """The ranks that hang from no moved one are still in their old order."""
        outline, done = Outline(self, part), set[int]()
        for top in sorted(part.moved, key=lambda end: outline.depth(end) or 0):
            for end in () if top in done else outline.branch(top):
                done.add(end)
                part.into[end] = part.into.pop(end)

    def _is_native(self, route: Route) -> bool:
        assert self.native is not None
        stops = [i for i, node in enumerate(route) if self.is_rank[node]]
        return all(self.native.is_native(route[a : b + 1]) for a, b in pairwise(stops))

    def _join(self, hops: Sequence[tuple[int, int]], sign: int) -> None:
        for a, b in hops:
            self.peers[a][b] = self.peers[b][a] = ways = self.peers[a][b] + sign
            if not ways:
                del self.peers[a][b], self.peers[b][a]

    def _surviving(self, remains: Remains, old: Schedule) -> _Shares:
        """The old trees and transfers whose roots are left, with the routes that are whole."""
        _, nodes, groups = remains
        position = defaultdict(lambda: _LOST, nodes)
        routes = [tuple(map(position.__getitem__, route)) for route in old.routes]
        ends = [route[-1] for route in routes]
        found: _Shares = defaultdict(list)

        @cache
        def ways_in(phase: Phase | None) -> tuple[list[tuple[int, int]], set[int]]:
            """Each route's end and way, and the routes that are broken between ranks that live."""
            ways = [self.way(route, phase) for route in routes]
            lost = {i for i, way in enumerate(ways) if way is None}
            whole = [(_LOST, _LOST) if w is None else (ends[i], w) for i, w in enumerate(ways)]
            return whole, {i for i in lost if _LOST not in (routes[i][0], ends[i])}

        def fill(part: Part, indices: Sequence[int]) -> Part:
            whole, broken = ways_in(part.phase)
            part.into = dict(map(whole.__getitem__, indices))
            if part.into.pop(_LOST, None) and broken:
                self.broken += [(part, routes[i][0], ends[i]) for i in indices if i in broken]
            return part

        for root, phase, share, indices, group in old.trees:
            if root in nodes and group in groups:
                part = Part(groups[group], phase, nodes[root], self.members[groups[group]], {})
                found[part.group, phase, part.root, None].append((share, fill(part, indices)))
        for index, share, group in old.transfers:
            sender, receiver = routes[index][0], ends[index]
            if _LOST not in (sender, receiver) and group in groups:
                part = Part(groups[group], None, sender, (sender, receiver), {})
                found[part.group, None, sender, receiver].append((share, fill(part, [index])))
        return found

    def _with_new_shares(self, found: _Shares) -> Iterator[tuple[Fraction, Part]]:
        """Each duty divided among its old parts as before. One with none gets a bare root."""
        for duty, amount in self._duties(found):
            group, phase, root, receiver = duty
            if (own := found.get(duty)) is None:
                members = self.members[group] if receiver is None else (root, receiver)
                yield amount, Part(group, phase, root, members, {})
            elif len(own) == 1:
                yield amount, own[0][1]
            else:
                weights, _ = common_scale(share for share, _ in own)
                unit = amount / sum(weights)
                yield from ((unit * w, part) for w, (_, part) in zip(weights, own, strict=True))

    def _duties(self, found: _Shares) -> Iterator[tuple[_Duty, Fraction]]:
        for group, operation in enumerate(self.problem.operations):
            members, phases, size = operation.members, operation.collective.phases, operation.size
            if not phases:
                even = None if operation.demands else size / len(members)
                for i, sender in enumerate(members):
                    for j, receiver in enumerate(members):
                        if i != j and (amount := even or size * operation.demand(i, j)):
                            yield (group, None, sender, receiver), amount
                continue
            shards = dict(zip(members, operation.shards or (), strict=False))
            if not shards:  # An allreduce keeps the roots that it has left.
                for root in members:
                    parts = found.get((group, phases[0], root, None), ())
                    shards[root] = sum((share for share, _ in parts), Fraction(0))
            shards = {root: own for root, own in shards.items() if own} or {members[0]: Fraction(1)}
            unit = size / sum(shards.values())
            for phase in phases:
                yield from (((group, phase, r, None), unit * own) for r, own in shards.items())


class Outline:
    """A part's shape, worked out only where it is asked about, since a fault touches little of it.

    The branch from `without` down counts as loose. An outline is stale once the part is edited.
    """

    def __init__(self, work: Patchwork, part: Part, without: int | None = None) -> None:
        self._ways, self._ends_from, self._into = work.ways, work.ends_from, part.into
        self._depths: dict[int | None, int | None] = {part.root: 0, without: None}
        self._children: dict[int, list[tuple[int, int]]] | None = None
        self.scans = 0

    def depth(self, node: int) -> int | None:
        """The hops from the root, or None if the node does not hang from it."""
        depths, climbed = self._depths, []
        while node not in depths and (number := self._into.get(node)) is not None:
            climbed.append(way := self._ways[number])
            node = way.route[0]
        depth = depths.get(node)
        for route, _, hops in reversed(climbed):
            depths[route[-1]] = depth = None if depth is None else depth + len(hops)
        return depth

    def children(self, node: int) -> list[tuple[int, int]]:
        """The ranks that a rank serves, each with the hops that this takes."""
        if self._children is None:
            ways, into, ends = self._ways, self._into, self._ends_from[node]
            if self.scans + len(ends) < len(into):
                self.scans += len(ends)
                near = (ways[into[end]] for end in ends if end in into)
                return [(route[-1], len(hops)) for route, _, hops in near if route[0] == node]
            self._children, self.scans = defaultdict(list), self.scans + len(into)
            for route, _, hops in map(ways.__getitem__, into.values()):
                self._children[route[0]].append((route[-1], len(hops)))
        return self._children.get(node, [])

    def branch(self, top: int) -> dict[int, list[tuple[int, int]]]:
        """The children of each rank from `top` down, parents first."""
        found, order = {}, [top]
        for node in order:  # The list grows as it is read.
            found[node] = own = self.children(node)
            order += [child for child, _ in own]
        return found
