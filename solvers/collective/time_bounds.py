"""Finds the arguments that bound a collective's time from below.

Each argument gives a bound at every size, so they are found once, and a size then costs little.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import suppress
from fractions import Fraction
from typing import TypeVar

from tightcut.certificates.collective.latency.delays import Delays, nearest_first
from tightcut.certificates.collective.latency.time_bound import least_time
from tightcut.certificates.collective.prices import Onward
from tightcut.instances.collective.problem import Collective, Phase, Problem
from tightcut.instances.collective.timing import TimeModel
from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import CheckError
from tightcut.schedules.collective.solution import Certificate
from tightcut.schedules.collective.time_proof import (
    Argument,
    Spreading,
    TimedCut,
    TimedPrices,
    TimeProof,
)

# Each cut that is tried costs two shortest-path searches, so larger fabrics try fewer. This many
# links may be searched for one side of a cut: every choice on 16 ranks, and a handful on 1,024.
_LINKS_PER_SIDE = 24_000
_LEAST_CHOICES = 3
_SPEEDS = 3  # The fabric is divided into islands at up to this many of its bandwidths.

Value = TypeVar("Value")


class TimeBounds:
    """The greatest lower bound found for each size. `steady` is what is known of throughput."""

    def __init__(self, problem: Problem, model: TimeModel, steady: Certificate) -> None:
        self._problem, self._model, self._steady = problem, model, steady
        self._topology = topology = problem.topology
        self._delays = Delays(topology, model.latency, model.overhead)
        self._members = frozenset(node for op in problem.operations for node in op.members)
        self._senders, self._receivers = _senders_and_receivers(problem)
        self._choices = max(_LEAST_CHOICES, _LINKS_PER_SIDE // len(topology.links))
        speeds = sorted({link.bandwidth for link in topology.links})[:-1]
        self._slow_speeds = _spread(speeds, _SPEEDS)
        self._bounds: list[tuple[Argument, Callable[[int], Fraction]]] = []
        tried: list[Argument] = [*self._spreading(), *dict.fromkeys(self._cuts()), *self._prices()]
        for argument in tried:
            with suppress(CheckError):  # Some of the candidates bound nothing.
                seconds = least_time(problem, self._delays, argument, steady.moats)
                self._bounds.append((argument, seconds))

    def at(self, size: int) -> TimeProof:
        times = [seconds(size) for _, seconds in self._bounds]
        argument, _ = self._bounds[times.index(max(times))]
        return TimeProof(size, self._model.latency, self._model.overhead, max(times), argument)

    def _spreading(self) -> Iterator[Spreading]:
        """From the sender with the least bandwidth, and from the one with the fewest links."""
        fewest = min(sorted(self._senders), key=lambda rank: len(self._delays.onward[rank]))
        yield from map(Spreading, sorted({fewest, self._narrowest(sending=True)}))

    def _cuts(self) -> Iterator[TimedCut]:
        """For each side: all ranks, one sink and its far sources, one source and its far sinks."""
        delays = self._delays
        for side in dict.fromkeys(self._sides()):
            sources, sinks = self._senders & side, self._receivers - side
            if not sources or not sinks:
                continue
            yield TimedCut(side, sources, sinks)
            ends = max(1, self._choices // 100)
            for sink in _farthest(delays.after(sources), sinks, ends):
                for far in self._layers(delays.before([sink]), sources):
                    yield TimedCut(side, far, frozenset([sink]))
            for source in _farthest(delays.before(sinks), sources, ends):
                for far in self._layers(delays.after([source]), sinks):
                    yield TimedCut(side, frozenset([source]), far)

    def _sides(self) -> Iterator[frozenset[int]]:
        everything = frozenset(range(len(self._topology.nodes)))
        if self._steady.cut is not None:
            yield self._steady.cut
        # Going to the farthest rank and back finds the ends of a long path, if not the longest.
        (sink,) = _farthest(self._delays.after([min(self._senders)]), self._receivers, 1)
        (source,) = _farthest(self._delays.before([sink]), self._senders, 1)
        for rank in (source, self._narrowest(sending=True)):
            yield frozenset([rank])
        for rank in (sink, self._narrowest(sending=False)):
            yield everything - {rank}
        for speed in self._slow_speeds:
            links = enumerate(self._topology.links)
            islands = _islands(self._topology, {i for i, link in links if link.bandwidth <= speed})
            yield islands[source]
            yield everything - islands[sink]

    def _layers(self, ticks: Mapping[int, int], ranks: Set[int]) -> Iterator[frozenset[int]]:
        """The ranks at each distance or beyond. There are fewer, but their data comes later."""
        reached = [rank for rank in ranks if rank in ticks]
        for least in _spread(sorted({ticks[rank] for rank in reached}), self._choices):
            yield frozenset(rank for rank in reached if ticks[rank] >= least)

    def _prices(self) -> Iterator[TimedPrices]:
        steady, topology = self._steady, self._topology
        collectives = {operation.collective for operation in self._problem.operations}
        if steady.prices and collectives != {Collective.ALLREDUCE}:
            yield TimedPrices(steady.prices, self._members)
        if Collective.ALLREDUCE not in collectives:
            return
        for prices in self._symmetric_prices():
            yield TimedPrices(prices, self._members)
            # Among one rank of each free island the cost is the same, and the links wait longer.
            islands = _islands(topology, prices.keys())
            held = (island & self._members for island in set(islands))
            yield TimedPrices(prices, frozenset(min(ranks) for ranks in held if ranks))

    def _symmetric_prices(self) -> Iterator[dict[int, Fraction]]:
        """On a duplex fabric, an allreduce's prices lose nothing by being the same both ways."""
        links, index = self._topology.links, self._topology.link_index
        if self._steady.prices:
            both: dict[int, Fraction] = defaultdict(Fraction)
            for link, price in self._steady.prices.items():
                for each in {link, index.get((links[link].target, links[link].source), link)}:
                    both[each] += price
            yield {link: price for link, price in both.items() if price}
        at_ranks = {
            i: Fraction(ends)
            for i, link in enumerate(links)
            if (ends := len(self._members.intersection(link[:2])))
        }
        yield at_ranks
        for speed in self._slow_speeds:
            yield {i: price for i, price in at_ranks.items() if links[i].bandwidth <= speed}

    def _narrowest(self, *, sending: bool) -> int:
        totals = dict.fromkeys(sorted(self._senders if sending else self._receivers), 0.0)
        for link in self._topology.links:
            if (end := link.source if sending else link.target) in totals:
                totals[end] += float(link.bandwidth)
        return min(totals, key=totals.__getitem__)


def _senders_and_receivers(problem: Problem) -> tuple[frozenset[int], frozenset[int]]:
    senders, receivers = set[int](), set[int]()
    for op in problem.operations:
        giving = taking = owners = [
            node for node, shard in zip(op.members, op.shards_or_equal, strict=True) if shard
        ]
        if op.demands:
            pairs = [(i, j) for i, row in enumerate(op.demands) for j, x in enumerate(row) if x]
            giving = [op.members[i] for i, j in pairs if i != j]
            taking = [op.members[j] for i, j in pairs if i != j]
        elif op.collective.phases == (Phase.REDUCE,):
            giving, taking = list(op.members), owners
        else:
            taking = list(op.members)
        senders.update(giving)
        receivers.update(taking)
    return frozenset(senders), frozenset(receivers)


def _farthest(ticks: Mapping[int, int], ranks: Set[int], count: int) -> list[int]:
    return sorted(ranks, key=lambda rank: (-ticks.get(rank, -1), rank))[:count]


def _spread(values: list[Value], count: int) -> list[Value]:
    """At most `count` values, evenly spaced, with the first and the last."""
    if len(values) <= count:
        return values
    return [values[i * (len(values) - 1) // (count - 1)] for i in range(count)]


def _islands(topology: Topology, without: Set[int]) -> list[frozenset[int]]:
    """For each node, those that it is connected to without these links."""
    onward: Onward = [[] for _ in topology.nodes]
    for index, link in enumerate(topology.links):
        if index not in without:
            onward[link.source].append((link.target, 0))
            onward[link.target].append((link.source, 0))
    islands: dict[int, frozenset[int]] = {}
    for node in range(len(onward)):
        if node not in islands:
            island = frozenset(other for _, other, _ in nearest_first(onward, [node]))
            islands |= dict.fromkeys(island, island)
    return [islands[node] for node in range(len(onward))]
