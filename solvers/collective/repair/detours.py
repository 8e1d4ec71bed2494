"""Hangs the loose branches of trees back on, and moves branches off overloaded links.

A branch may be hung by any rank near its top, if the hops between the two are turned round. That is
how a host comes to be entered through another GPU's NIC.

Overload is moved as excess is in a push-relabel algorithm. A full link costs one more than its
label, and a link with room next to nothing. A branch leaves an overloaded link for any detour that
is cheaper, and where there is none the label rises.
"""

import math
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from heapq import heapify, heappop, heappush
from itertools import chain
from typing import NamedTuple

from tightcut.instances.collective.problem import Phase
from tightcut.schedules.collective.schedule import Route
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.repair.patchwork import Outline, Part, Patchwork

# Among detours over links with room: the cost of an empty link of the median rate, of a new peer,
# of a hop that is turned round, and of a level. Together they stay below that of a full link.
_LINK, _NEW_PEER, _TURN, _LEVEL = 0.01, 0.01, 0.002, 0.002
_FULLEST, _SCARCEST = 1.3, 2  # Beyond these multiples, load and narrowness add no more to the cost.
_ENTRIES = 16  # Ranks of a branch by which it may be hung, from the top. That covers a host.
_VISITS = 3  # To one node in a search, on behalf of different ranks or heights.
_FAILURES = 6  # Branches that find no detour, before their link's label rises.
_PATIENCE = 8  # Rounds in which the overload does not fall below this part of its least:
_PROGRESS = 0.95


class _Entry(NamedTuple):
    """A rank to hang a branch by, the hops below it then, and the new way to each turned rank."""

    node: int
    height: int
    turned: tuple[tuple[int, int], ...] = ()


class _Detour(NamedTuple):
    entry: _Entry
    route: Route


class Detours:
    """Edits that keep within a height and a number of peers, aiming at the rate `goal`."""

    def __init__(self, work: Patchwork, height: int, peers: int, goal: Fraction) -> None:
        self.work, self.height, self.most_peers = work, height, peers
        topology = work.problem.topology
        rooms = {r: int(r * work.scale / goal) for r in {k.bandwidth for k in topology.links}}
        self.rooms = [max(1, rooms[link.bandwidth]) for link in topology.links]
        median = sorted(self.rooms)[len(self.rooms) // 2]
        self._scarcity = [_LINK * min(_SCARCEST, median / room) for room in self.rooms]
        self._labels, self._prices = [0] * len(self.rooms), [0.0] * len(self.rooms)
        self.reprice(range(len(self.rooms)))
        # For trees that spread and for those that sum: the arcs into each node.
        self._arcs: list[list[list[tuple[int, int]]]] = [
            [[] for _ in topology.nodes] for _ in Phase
        ]
        for link, (source, target, _, _) in enumerate(topology.links):
            self._arcs[False][target].append((source, link))
            self._arcs[True][source].append((target, link))
        self._random, self.scans = random.Random(0), 0

    def reprice(self, links: Iterable[int]) -> None:
        for link in links:
            load, room = self.work.loads[link], self.rooms[link]
            price = self._scarcity[link] * (1 + 3 * min(_FULLEST, load / room) ** 4)
            self._prices[link] = price + (1 + self._labels[link]) * (load >= room)

    @property
    def overload(self) -> int:
        pairs = zip(self.work.loads, self.rooms, strict=True)
        return sum(load - room for load, room in pairs if load > room)

    def complete(self, clock: Clock) -> bool:
        """Make every part reach all its ranks, whatever the load. Return whether that was done."""
        for part, start, end in self.work.broken:  # The same hop by other switches, if any.
            clock.step("rerouting broken hops")
            found = self._cheapest(part, [_Entry(end, 0)], {start: self.height - 1}.get)
            if found and part.weight:
                self._hang(part, found)
        for part in self.work.parts:
            if len(part.into) < len(part.members) - 1:
                clock.step("joining loose branches")
                if not (self._join(part) or self._regrow(part) or self._regrow(part, whole=True)):
                    return False
        return True

    def fit(self, clock: Clock, most_scans: float, effort: int = 1) -> bool:
        """Move branches until no link is overloaded, or that stalls. Return whether all fit.

        A higher `effort` tries so many times more branches, and waits as much longer for progress.
        """
        least, stalled, loads = math.inf, 0, self.work.loads
        self._labels = [0] * len(loads)
        self.reprice(range(len(loads)))
        while overload := self.overload:
            stalled = 0 if overload < least * _PROGRESS else stalled + 1
            least = least if stalled else overload
            if stalled > _PATIENCE * effort:
                return False
            for link in [e for e, room in enumerate(self.rooms) if loads[e] > room]:
                clock.step("relieving overloaded links")
                if self.scans > most_scans:
                    return False
                self._relieve(link, _FAILURES * effort)
        return True

    def _join(self, part: Part) -> bool:
        """Hang each loose branch on as it is, the cheapest first."""
        outline, tops = Outline(self.work, part), {*part.members} - part.into.keys() - {part.root}
        entries = {top: list(self._entries(part, outline, top)) for top in sorted(tops)}
        while entries:
            loose = chain.from_iterable(entries.values())
            if not (found := self._cheapest(part, loose, Outline(self.work, part).depth)):
                return False
            self._hang(part, found)
            node, _, turned = found.entry
            del entries[turned[0][0] if turned else node]
        return True

    def _regrow(self, part: Part, *, whole: bool = False) -> bool:
        """Take apart the loose branches, or the `whole` tree, and hang each rank near the root."""
        depth = Outline(self.work, part).depth
        depths = {v: d for v in part.members if (d := depth(v)) is not None and not (whole and d)}
        loose = [node for node in part.members if node not in depths]
        for node in loose:
            self.reprice(self.work.reroute(part, node, None))
        for level in range(1, self.height + 1):
            for node in loose:
                if found := self._cheapest(part, [_Entry(node, self.height - level)], depths.get):
                    self._hang(part, found)
                    depths[node] = depths[found.route[0]] + len(
                        self.work.ways[part.into[node]].hops
                    )
            loose = [node for node in loose if node not in depths]
        return not loose

    def _relieve(self, link: int, most_failures: int) -> None:
        users, failures, work = self.work.users(link), 0, self.work
        self._random.shuffle(users)
        users.sort(key=lambda user: user[1] not in user[0].moved)  # Those have changed already.
        for part, top in users:
            if work.loads[link] <= self.rooms[link] or failures == most_failures:
                break
            if link in work.ways[part.into[top]].links:
                failures += not self._move(part, top, link)
        if work.loads[link] > self.rooms[link]:
            self._labels[link] += 1
            self.reprice([link])

    def _move(self, part: Part, top: int, link: int) -> bool:
        """Take as much of a branch off a link as is needed, and as the detour has room for."""
        work, prices = self.work, self._prices
        outline, freed = Outline(work, part, top), work.ways[part.into[top]].links
        entries, limit = list(self._entries(part, outline, top)), 1 + self._labels[link]
        for own in freed:
            prices[own] = 0
        prices[link] = math.inf
        found = self._cheapest(part, entries, outline.depth, limit)
        self.reprice(freed)
        self.scans += outline.scans
        if found is None:
            return False
        change = Counter[int]()
        for end, way in self._new_ways(part, found):
            change.update(work.ways[way].links)
            change.subtract(work.ways[part.into[end]].links)
        weight = min(part.weight, work.loads[link] - self.rooms[link])
        for own, more in change.items():
            if more > 0 and (room := self.rooms[own] - work.loads[own]) >= more:
                weight = min(weight, room // more)
        self._hang(work.split(part, weight), found)
        return True

    def _new_ways(self, part: Part, detour: _Detour) -> list[tuple[int, int]]:
        way = self.work.way(detour.route, part.phase)
        assert way is not None
        return [(detour.entry.node, way), *detour.entry.turned]

    def _hang(self, part: Part, detour: _Detour) -> None:
        for end, way in self._new_ways(part, detour):
            self.reprice(self.work.reroute(part, end, way))

    def _entries(self, part: Part, outline: Outline, top: int) -> Iterator[_Entry]:
        children, below = outline.branch(top), dict[int, int]()
        for node, own in reversed(children.items()):
            below[node] = max((below[c] + hops for c, hops in own), default=0)
        queue = [_Entry(top, 0)]  # Here a height counts only what lies beyond the turned hops.
        for node, above, turned in queue:
            yield _Entry(node, max(above, below[node]), turned)
            own = children[node]
            for child, hops in own[: _ENTRIES - len(queue)]:
                way = self.work.way(self.work.ways[part.into[child]].route[::-1], part.phase)
                if way is not None:
                    others = max([above, *(below[c] + h for c, h in own if c != child)])
                    queue.append(_Entry(child, others + hops, (*turned, (node, way))))

    def _cheapest(
        self,
        part: Part,
        entries: Iterable[_Entry],
        depth: Callable[[int], int | None],
        limit: float = math.inf,
    ) -> _Detour | None:
        """The cheapest route below `limit` to an entry from a rank with a `depth`, by Dijkstra."""
        work, is_summing = self.work, part.phase is Phase.REDUCE
        prices, arcs, native = self._prices, self._arcs[is_summing], work.native
        is_rank, peers, members = work.is_rank, work.peers, part.members
        own_group = None if work.problem.relay else work.members[part.group]
        # A label has the hops from the next rank to the foot of the branch, and the last rank.
        queue: list[tuple[float, int, Route, int, _Entry]] = []
        for entry in entries:
            cost = sum(_TURN + sum(prices[e] for e in work.ways[w].links) for _, w in entry.turned)
            queue.append((cost, entry.height + 1, (entry.node,), entry.node, entry))
        heapify(queue)
        best, visits = None, dict[int, set[tuple[int, int]]]()
        while queue and queue[0][0] < limit:
            cost, hops, route, last, entry = heappop(queue)
            seen = visits.setdefault(route[0], set())
            if hops > self.height or len(seen) == _VISITS or (hops, last) in seen:
                continue
            seen.add((hops, last))
            self.scans += len(arcs[route[0]])
            known, has_room = peers[last], len(peers[last]) < self.most_peers
            for node, link in arcs[route[0]]:
                if (total := cost + prices[link]) >= limit or node in route:
                    continue
                if is_rank[node] and own_group is not None and node not in own_group:
                    continue
                if native and not self._may_be_native(node, route, last, is_summing):
                    continue
                if not is_rank[node]:
                    heappush(queue, (total, hops, (node, *route), last, entry))
                    continue
                if node not in known:
                    # A rank inside a route may gain two peers at once.
                    gained = 1 + (node not in members)
                    if not has_room or len(peers[node]) + gained > self.most_peers:
                        continue
                    total += _NEW_PEER
                if (level := depth(node)) is not None:
                    total += _LEVEL * (level + hops)
                    if level + hops <= self.height and total < limit:
                        best, limit = _Detour(entry, (node, *route)), total
                elif node not in members:
                    heappush(queue, (total, hops + 1, (node, *route), node, entry))
        return best

    def _may_be_native(self, node: int, route: Route, last: int, is_summing: bool) -> bool:
        """Whether a hop to `last` that has grown by `node` is native, or from a switch shortest."""
        assert self.work.native is not None
        hop = node, *route[: route.index(last) + 1]
        if self.work.is_rank[node]:
            return self.work.native.is_native(hop[::-1] if is_summing else hop)
        return (
            self.work.native.fewest_links(*((last, node) if is_summing else (node, last)))
            == len(hop) - 1
        )
