"""Trees that are grown in time, so that every link has work from a pass's start to its end.

Trees that are optimal in steady state may use a link only at their last level, and it then idles
through most of a pass. Here the pass itself is simulated. Whenever the links between two ranks are
free, the sender passes on the chunk that is rarest near the receiver: the rarest-first rule of
BitTorrent, on the time-expanded network. Each chunk's hops are a tree. Sums are the same backwards.
"""

from collections.abc import Collection, Mapping
from fractions import Fraction
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import shortest_path

from tightcut.instances.collective.problem import Phase, Problem
from tightcut.runtimes.collective.chunks import Move
from tightcut.runtimes.collective.network import Fabric, Pair
from tightcut.schedules.collective.schedule import Route, Schedule, Tree
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.limits.chunking import apportioned

# A copy of a chunk counts for the inverse of its distance in time, to this power. Less lets many
# far copies outweigh one near one, so that a chunk crosses a narrow cut twice.
_NEARNESS_POWER = 3


class TimedTrees(NamedTuple):
    """A tree for each chunk and phase. `arrivals` are by phase, chunk and the hop's far end."""

    schedule: Schedule
    arrivals: Mapping[tuple[Phase, int, int], float]

    def arrival_of(self, move: Move) -> float:
        if move.addend is None:
            return self.arrivals[Phase.BROADCAST, move.flow, move.receiver]
        return self.arrivals[Phase.REDUCE, move.flow, move.sender]


class _Hop(NamedTuple):
    parent: int
    child: int
    start: float
    end: float


def timed_trees(
    problem: Problem,
    fabric: Fabric,
    pairs: Collection[Pair],
    chunks: int,
    chunk_bytes: float,
    clock: Clock,
) -> TimedTrees | None:
    """Hops join only these `pairs` of sender and receiver, by a native route."""
    (operation,), nodes = problem.operations, problem.topology.ranks
    shards = apportioned(operation.shards_or_equal, chunks)
    roots = [rank for rank, shard in enumerate(shards) for _ in range(shard)]
    routes: dict[Route, int] = {}
    trees, arrivals = [], {}
    grown: dict[object, list[list[_Hop]] | None] = {}
    for phase in operation.collective.phases:
        way = -1 if phase is Phase.REDUCE else 1
        links = {pair[::way]: fabric.routes(*pair)[0] for pair in sorted(pairs)}
        key = frozenset(links) if problem.topology.is_duplex else phase
        if key not in grown:
            grown[key] = _Growth(fabric, links, roots, chunk_bytes).run(clock)
        if (hops := grown[key]) is None:
            return None
        for chunk, own in enumerate(hops):
            used = []
            for parent, child, start, end in own:
                route = fabric.native.route(*(nodes[parent], nodes[child])[::way])
                assert route is not None
                used.append(routes.setdefault(route[::way], len(routes)))
                arrivals[phase, chunk, child] = end if way > 0 else -start
            trees.append(Tree(nodes[roots[chunk]], phase, Fraction(1, chunks), used))
    return TimedTrees(Schedule(list(routes), trees), arrivals)


class _Growth:
    def __init__(
        self,
        fabric: Fabric,
        links: Mapping[tuple[int, ...], tuple[int, ...]],
        roots: list[int],
        chunk_bytes: float,
    ) -> None:
        ranks, self.links = len(fabric.ranks), links
        self.held = [
            max(chunk_bytes * pace, overhead)
            for pace, overhead in zip(fabric.pace, fabric.overhead, strict=True)
        ]
        self.takes = {
            pair: max(self.held[link] for link in route) + sum(fabric.delay[link] for link in route)
            for pair, route in links.items()
        }
        hop_times = np.zeros((ranks, ranks))
        for pair, seconds in self.takes.items():
            hop_times[pair] = seconds
        distance = shortest_path(csr_array(hop_times))
        np.fill_diagonal(distance, np.inf)
        self.nearness = (distance.min() / distance) ** _NEARNESS_POWER
        self.feeders: list[list[tuple[int, ...]]] = [[] for _ in range(ranks)]
        for pair in links:
            self.feeders[pair[1]].append(pair)
        self.free = [0.0] * len(fabric.pace)
        self.arrival = np.full((ranks, len(roots)), np.inf)
        self.plenty = np.zeros((ranks, len(roots)))  # Infinite once the chunk is on its way there.
        self.lacking = [len(roots)] * ranks
        self.hops: list[list[_Hop]] = [[] for _ in roots]
        for chunk, root in enumerate(roots):
            self.plan(chunk, root, 0.0)

    def plan(self, chunk: int, rank: int, time: float) -> None:
        self.arrival[rank, chunk] = time
        self.plenty[:, chunk] += self.nearness[rank]
        self.plenty[rank, chunk] = np.inf
        self.lacking[rank] -= 1

    def run(self, clock: Clock) -> list[list[_Hop]] | None:
        """Each chunk's hops, parents first; or None if the pairs do not reach every rank."""
        turn = count()
        # Those that share a link take turns. Senders start with different receivers.
        first = sorted(self.links, key=lambda p: (self.takes[p], (p[1] - p[0]) % len(self.lacking)))
        queue = [(0.0, next(turn), pair) for pair in first]
        idle: list[list[tuple[int, ...]]] = [[] for _ in self.lacking]
        while queue:
            now, place, pair = heappop(queue)
            sender, receiver = pair
            if not self.lacking[receiver]:
                continue
            if (free := self.free_from(pair)) > now:
                heappush(queue, (free, place, pair))
                continue
            plenty, there = self.plenty[receiver], self.arrival[sender]
            choice = np.where(there <= now, plenty, np.inf)
            if choice[chunk := int(choice.argmin())] == np.inf:
                if (coming := float(there.min(where=plenty < np.inf, initial=np.inf))) < np.inf:
                    heappush(queue, (coming, place, pair))
                else:
                    idle[sender].append(pair)
                continue
            end = now + self.takes[pair]
            if self.comes_sooner(chunk, pair, now, end):
                heappush(queue, ((now + end) / 2, place, pair))
                continue
            for link in self.links[pair]:
                self.free[link] = now + self.held[link]
            self.plan(chunk, receiver, end)
            self.hops[chunk].append(_Hop(sender, receiver, now, end))
            heappush(queue, (self.free_from(pair), next(turn), pair))
            while idle[receiver]:
                heappush(queue, (end, next(turn), idle[receiver].pop()))
            if not self.lacking[receiver]:
                clock.step("growing trees in time")
        return None if any(self.lacking) else self.hops

    def free_from(self, pair: tuple[int, ...]) -> float:
        return max([self.free[link] for link in self.links[pair]])

    def comes_sooner(self, chunk: int, pair: tuple[int, ...], now: float, end: float) -> bool:
        """Whether a faster hop could bring it, after all else that the receiver lacks."""
        receiver = pair[1]
        for other in self.feeders[receiver]:
            if (needed := self.lacking[receiver] * self.takes[other]) < end - now and other != pair:
                start = max(now, self.free_from(other), self.arrival[other[0], chunk])
                if start + needed < end:
                    return True
        return False
