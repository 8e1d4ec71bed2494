"""Simulates a schedule event by event, with latency, overhead, pipelining and contention.

A rank spends the overhead on each message, one at a time for each of its links. A link serves
messages in the order in which their heads reach it, and is busy for bytes / bandwidth with each.
Switches cut through: the head goes on after the link's delay, and the tail cannot overtake. A
rank passes a chunk on once it has all of it. Chunks enter one period apart, the period being the
longest that any link, or any rank's overhead on one link, needs for a chunk.
"""

import heapq
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from tightcut.instances.collective.problem import Problem
from tightcut.instances.collective.timing import TimeModel
from tightcut.schedules.collective.messages import Messages
from tightcut.schedules.collective.schedule import Schedule
from tightcut.schedules.collective.solution import MAX_CHUNKS
from tightcut.solvers.collective.graphs.graph import grouped, indices
from tightcut.solvers.kernel import Floats, Indices, kernel

# Beyond this many events the pipeline is taken to be full, and each further chunk adds a period.
MAX_EVENTS = 400_000
SEARCH_EVENTS = 50_000  # The same while chunk counts are compared, where less precision will do.
_LEAST_CHUNKS_RUN = 2
_MESSAGE_BITS = 40
_LATENCY_BOUND = (
    0.8  # With links busy for less of the time, a single chunk may be a second optimum.
)


class Timing(NamedTuple):
    """Simulated `seconds` for `size` bytes in `chunks`."""

    size: int
    seconds: float
    chunks: int


class Simulator:
    """One schedule's messages as arrays, ready to be run at any size."""

    def __init__(self, problem: Problem, schedule: Schedule, model: TimeModel) -> None:
        topology, messages = problem.topology, Messages(problem, schedule)
        # A stop that follows another is fed by an arc without a path, listed after the messages.
        earlier, later = np.array(messages.follows, np.int64).reshape(-1, 2).T
        sources = np.concatenate([indices(messages.sources), earlier])
        self._leaving, self._arcs = grouped(sources, messages.stops)
        self._targets = np.concatenate([indices(messages.targets), later])
        self._paths, self._parts = indices(messages.paths), np.array(messages.parts)
        self._needs = np.bincount(self._targets, minlength=messages.stops)
        by_path = messages.links_by_path()
        lengths = indices([len(links) for links in by_path])
        self._starts = np.concatenate([[0], np.cumsum(lengths)])
        self._links = np.fromiter(chain.from_iterable(by_path), np.int64)
        self._events = int(lengths[self._paths].sum())

        self._pace = np.array([1e-9 / float(link.bandwidth) for link in topology.links])
        self._delay = np.array(model.link_delays(topology))
        from_rank = [topology.nodes[link.source].is_compute for link in topology.links]
        self._overhead = float(model.overhead) * np.array(from_rank)
        parts = np.bincount(self._paths, self._parts, len(by_path)).repeat(lengths)
        sent = np.bincount(self._links[self._starts[self._paths]], minlength=len(self._pace))
        self._byte_time = (np.bincount(self._links, parts, len(self._pace)) * self._pace).max()
        self._overhead_time = (sent * self._overhead).max()
        # By chunk size and count. A message twice as long, in twice the chunks, starts alike.
        self._runs: dict[tuple[float, int], float] = {}

    def floor(self, size: int, chunks: int = 1) -> float:
        """No run takes less: this is how long the busiest link or sender works."""
        return float(max(size * self._byte_time, chunks * self._overhead_time))

    def least(self, size: int, chunks: int = 1) -> float:
        """A better floor: the last chunk enters late, and still has the longest chain to go."""
        busy = self.floor(size, chunks)
        return max(busy, busy * (chunks - 1) / chunks + self._longest_chain)

    def run(self, size: int, chunks: int, most_events: int = MAX_EVENTS) -> Timing:
        period = self.floor(size, chunks) / chunks
        count = min(chunks, max(_LEAST_CHUNKS_RUN, most_events // self._events))
        if (key := (size / chunks, count)) not in self._runs:
            self._runs[key] = self._follow(*key, period, self._delay, self._overhead)
        return Timing(size, self._runs[key] + (chunks - count) * period, chunks)

    def settled(self, size: int) -> Timing:
        """The best number of chunks, timed in a longer run than the search's."""
        return self.run(size, self.fastest(size).chunks)

    @cached_property
    def _longest_chain(self) -> float:
        """The time of empty messages that never wait for a link or a sender."""
        return self._follow(0.0, 1, 0.0, self._delay + self._overhead, 0 * self._overhead)

    def _follow(
        self, size: float, count: int, period: float, delay: Floats, overhead: Floats
    ) -> float:
        waiting = np.tile(self._needs, (count, 1))
        routing = self._leaving, self._arcs, self._targets, self._paths, self._starts, self._links
        return _simulate(*routing, self._parts * size, self._pace, delay, overhead, period, waiting)

    def guessed(self, size: int) -> Timing:
        """The better of one chunk and as many as hide their overhead behind the transfers."""
        whole, transfers = self.run(size, 1), self.floor(size, 0)
        hidden = transfers / self._overhead_time if self._overhead_time else size
        chunks = int(min(MAX_CHUNKS, hidden))
        if chunks < 2 or whole.seconds < 1.02 * transfers:  # Under 2% is not worth a second run.
            return whole
        return min(whole, self.run(size, chunks), key=lambda timing: timing.seconds)

    def fastest(self, size: int) -> Timing:
        """The best number of chunks among the powers of two, by climbing from a guess."""
        most = _power_of_two(min(MAX_CHUNKS, size))
        # Up to this many chunks, the overhead hides behind the transfers.
        hidden = size * self._byte_time / self._overhead_time if self._overhead_time else most
        best = self.run(size, _power_of_two(min(most, max(1, hidden))), SEARCH_EVENTS)
        for factor in (2, 0.5):
            start = best
            while 1 <= (chunks := int(best.chunks * factor)) <= most:
                if self.least(size, chunks) >= best.seconds:
                    break
                if (other := self.run(size, chunks, SEARCH_EVENTS)).seconds >= best.seconds:
                    break
                best = other
            if best is not start:
                break
        if best.chunks > 2 and self.floor(size, 0) < _LATENCY_BOUND * best.seconds:
            best = min(best, self.run(size, 1), key=lambda timing: timing.seconds)
        return best


def _power_of_two(most: float) -> int:
    return 1 << (int(most).bit_length() - 1)


def fastest_among(simulators: Sequence[Simulator], size: int) -> tuple[int, Timing]:
    """Which schedule takes the least time, and that time, from a longer run than the search's."""
    first, *others = sorted(range(len(simulators)), key=lambda i: simulators[i].floor(size))
    chosen, best = first, simulators[first].fastest(size)
    for index in others:
        if simulators[index].least(size) < best.seconds:
            timing = simulators[index].fastest(size)
            if timing.seconds < best.seconds:
                chosen, best = index, timing
    return chosen, simulators[chosen].run(size, best.chunks)


@kernel(compile_seconds=3, steps=lambda waiting, targets: 100 * len(waiting) * len(targets))
def _simulate(
    leaving: Indices,
    arcs: Indices,
    targets: Indices,
    paths: Indices,
    starts: Indices,
    links: Indices,
    sizes: Floats,
    pace: Floats,
    delay: Floats,
    overhead: Floats,
    period: float,
    waiting: Indices,
) -> float:
    """The time at which the last message arrives.

    An event is (when its head is at a link, its chunk and message as one number). `place` has
    that link's position on the path, and `tails` when the tail is there. `waiting[chunk, stop]`
    counts what a stop still lacks.
    """
    link_free, sender_free = np.zeros(len(pace)), np.zeros(len(pace))
    complete, last = np.zeros(waiting.shape), 0.0
    first_stops = np.flatnonzero(waiting[0] == 0)
    released = np.zeros(waiting.shape[1], np.int64)  # A stack of the stops that lack nothing more.
    place, tails = (
        np.zeros((len(waiting), len(paths)), np.int64),
        np.zeros((len(waiting), len(paths))),
    )
    events, entered = [(np.inf, 0)], 0
    while len(events) > 1 or entered < len(waiting):
        if entered < len(waiting) and entered * period <= events[0][0]:
            chunk, count = entered, len(first_stops)
            for at in range(count):
                released[at], complete[chunk, first_stops[at]] = first_stops[at], entered * period
            entered += 1
        else:
            head, key = events[0]
            chunk, message = key >> _MESSAGE_BITS, key & ((1 << _MESSAGE_BITS) - 1)
            at = starts[paths[message]] + place[chunk, message]
            link = links[at]
            if not place[chunk, message]:
                head = sender_free[link] = max(head, sender_free[link]) + overhead[link]
            head = max(head, link_free[link])
            link_free[link] = head + sizes[message] * pace[link]
            tail = max(tails[chunk, message], link_free[link]) + delay[link]
            if at + 1 < starts[paths[message] + 1]:
                place[chunk, message] += 1
                tails[chunk, message] = tail
                heapq.heapreplace(events, (head + delay[link], key))
                continue
            heapq.heappop(events)
            stop, last = targets[message], max(last, tail)
            complete[chunk, stop] = max(complete[chunk, stop], tail)
            waiting[chunk, stop] -= 1
            released[0], count = stop, int(waiting[chunk, stop] == 0)
        while count:
            count -= 1
            stop = released[count]
            now = complete[chunk, stop]
            for at in range(leaving[stop], leaving[stop + 1]):
                arc = arcs[at]
                if arc < len(paths):
                    heapq.heappush(events, (now, chunk << _MESSAGE_BITS | arc))
                    continue
                later = targets[arc]
                complete[chunk, later] = max(complete[chunk, later], now)
                waiting[chunk, later] -= 1
                if not waiting[chunk, later]:
                    released[count] = later
                    count += 1
    return last
