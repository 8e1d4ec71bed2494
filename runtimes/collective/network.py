"""Times the blocks of a GPU program, in the model in which schedules are simulated.

A rank spends the overhead on each message, one at a time for each of its links. A link serves
messages in the order in which their heads reach it, and is busy for bytes / bandwidth with each.
Switches cut through. Messages take their native routes, in turn where several tie. Copying and
adding within a GPU take no time, and one block can fill any link.
"""

from __future__ import annotations

import gc
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field
from heapq import heappop, heappush, heapreplace
from itertools import count, cycle, islice

from tightcut.instances.collective.native_routes import NativeRoutes
from tightcut.instances.collective.timing import TimeModel
from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import InputError
from tightcut.runtimes.collective.symbolic import ProgramFault

# Beyond this many messages the pipeline is taken to be full, and each further pass adds a period.
MAX_MESSAGES = 30_000
SEARCH_MESSAGES = 4_000  # The same while programs are compared, where less precision will do.
_MOST_TIED_ROUTES = 16
_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000

Links = tuple[int, ...]
Pair = tuple[int, int]
Process = Iterator["Tally"]  # A block, which yields a tally to sleep until its next post.
# When a head is at a link, a tie-break, the route, the place in it, bytes, when the tail is there,
# and what to call with the time of arrival.
_Event = tuple[float, int, Links, int, float, float, Callable[[float], None]]


@contextmanager
def uncollected() -> Iterator[None]:
    """Collect cycles seldom: a large program is millions of tuples, which each one would walk."""
    before = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*before)


class Fabric:
    """A topology's links as times, and the routes between `ranks`, which are node positions.

    Ranks relay between a pair that no cable or switch joins; see `joins`.
    """

    def __init__(
        self, topology: Topology, model: TimeModel, ranks: Sequence[int] | None = None
    ) -> None:
        self.topology, self.model, self.ranks = topology, model, ranks or topology.ranks
        self.pace = [1e-9 / float(link.bandwidth) for link in topology.links]
        self.delay = model.link_delays(topology)
        self.overhead = [
            float(model.overhead) * topology.nodes[link.source].is_compute
            for link in topology.links
        ]
        self.native = NativeRoutes(topology)
        self._relayed = NativeRoutes(topology, relays=True)
        self._routes: dict[Pair, list[Links]] = {}

    def narrowed(self, topology: Topology) -> Fabric:
        """With the same routes, and the bandwidths of a topology that has the same links."""
        other = copy(self)
        other.pace = [1e-9 / float(link.bandwidth) for link in topology.links]
        return other

    def routes(self, sender: int, receiver: int) -> list[Links]:
        if (sender, receiver) not in self._routes:
            ends = self.ranks[sender], self.ranks[receiver]
            found = [*islice(self.native.routes(*ends), _MOST_TIED_ROUTES)]
            if not found:
                found = [*islice(self._relayed.routes(*ends), _MOST_TIED_ROUTES)]
            if not found:
                raise InputError(f"the topology has no route from rank {sender} to rank {receiver}")
            self._routes[sender, receiver] = [*map(self.native.links_of, found)]
        return self._routes[sender, receiver]

    def joins(self, sender: int, receiver: int) -> bool:
        """Whether the pair has a native route."""
        return self.native.route(self.ranks[sender], self.ranks[receiver]) is not None

    def latency(self, sender: int, receiver: int) -> float:
        return sum(self.delay[link] for link in self.routes(sender, receiver)[0])

    def loads(self, traffic: Mapping[Pair, float]) -> dict[int, float]:
        """The amount on each link, from the amounts between ranks."""
        loads: dict[int, float] = defaultdict(float)
        for pair, amount in traffic.items():
            for route in (routes := self.routes(*pair)):
                for link in route:
                    loads[link] += amount / len(routes)
        return loads

    def busiest(self, traffic: Mapping[Pair, float]) -> float:
        """The seconds that the busiest link needs for these bytes."""
        return self.longest(self.loads(traffic))

    def longest(self, loads: Mapping[int, float]) -> float:
        return max((load * self.pace[link] for link, load in loads.items()), default=0)

    def switch_links(self, members: Sequence[int]) -> dict[int, Pair]:
        """Each member's links up to and down from the one switch that joins them all."""
        nodes, index = [self.ranks[rank] for rank in members], self.topology.link_index
        routes = [self.native.route(nodes[0], node) for node in nodes[1:]]
        for switch in {route[1] for route in routes[:1] if route and len(route) == 3}:
            if all((node, switch) in index and (switch, node) in index for node in nodes):
                return {
                    rank: (index[node, switch], index[switch, node])
                    for rank, node in zip(members, nodes, strict=True)
                }
        raise InputError("the program has a switch channel for ranks that no one switch joins")


class Tally:
    """Counts what blocks wait for, such as messages or signals: `times[n]` is of post n."""

    __slots__ = ("_ready", "times", "waiting")

    def __init__(self, network: Network, posted: int = 0) -> None:
        self.times = [0.0] * posted
        self.waiting: list[Process] = []
        self._ready = network.ready

    def post(self, time: float) -> None:
        """Count one more at `time`, which may lie ahead. None overtakes the one before."""
        times = self.times
        times.append(time if not times or time > times[-1] else times[-1])
        if self.waiting:
            self._ready += self.waiting
            self.waiting.clear()


class Network:
    """One run. Blocks keep their own time and run ahead; only links are served in time order."""

    def __init__(self, fabric: Fabric) -> None:
        self.fabric = fabric
        self.ends: list[float] = []  # When each block ended.
        self.ready: list[Process] = []
        self.busy = [0.0] * len(fabric.pace)
        self._events: list[_Event] = []
        self._numbers = count()
        self._turns: dict[tuple[Fabric, int, int], Iterator[Links]] = {}

    def shared_with(self, fabric: Fabric) -> Network:
        """The same run, for blocks that number the ranks as this fabric does."""
        other = copy(self)
        other.fabric = fabric
        return other

    def routes(self, sender: int, receiver: int) -> Iterator[Links]:
        """The routes of a pair's messages, one after another."""
        if (key := (self.fabric, sender, receiver)) not in self._turns:
            self._turns[key] = cycle(self.fabric.routes(sender, receiver))
        return self._turns[key]

    def send(self, now: float, route: Links, size: float, arrive: Callable[[float], None]) -> None:
        """`arrive` is told the time of arrival as soon as that is known."""
        heappush(self._events, (now, next(self._numbers), route, 0, size, now, arrive))

    def at(self, time: float, act: Callable[[float], None]) -> None:
        self.send(time, (), 0, act)

    def run(self, blocks: Iterable[Process] = ()) -> float:
        """The time at which the last message arrives or the last block ends."""
        events, ready, busy = self._events, self.ready, self.busy
        pace, delay, overhead = self.fabric.pace, self.fabric.delay, self.fabric.overhead
        link_free, sender_free = [0.0] * len(pace), [0.0] * len(pace)
        ready += reversed([*blocks])
        unfinished, last = len(ready), 0.0
        while ready or events:
            while ready:
                if wait := next(block := ready.pop(), None):
                    wait.waiting.append(block)
                else:
                    unfinished -= 1
            while events and not ready:
                head, number, route, place, size, tail, arrive = events[0]
                if route:  # This is the hot loop, so it compares in place of calling `max`.
                    link = route[place]
                    if not place:
                        free = sender_free[link]
                        head = sender_free[link] = (head if head > free else free) + overhead[link]
                    if (free := link_free[link]) > head:
                        head = free
                    busy[link] += (held := size * pace[link])
                    link_free[link] = free = head + held
                    tail = (tail if tail > free else free) + delay[link]
                    if place + 1 < len(route):
                        onward = head + delay[link], number, route, place + 1, size, tail, arrive
                        heapreplace(events, onward)
                        continue
                    if tail > last:
                        last = tail
                heappop(events)
                arrive(tail)
        if unfinished:
            raise ProgramFault("deadlock", "the program deadlocks at this size")
        return max([last, *self.ends])


@dataclass
class Passes:
    """A program that repeats itself for each `span` bytes of the message, in so many `messages`.

    `blocks` gives its blocks on a network, for a message of some size.
    """

    fabric: Fabric
    span: int
    messages: int
    blocks: Callable[[Network, float], list[Process]]
    _runs: dict[int, tuple[float, float]] = field(default_factory=dict)

    def seconds(self, size: int, most_messages: int = MAX_MESSAGES) -> float:
        """Simulate as many passes as may be, and carry on at the rate of the last of them."""
        passes = max(2, most_messages // max(1, self.messages))
        if size <= (passes + passes // 2) * self.span:
            return self._run(size)[0]
        (fewer, _), (more, busiest) = (self._run(n * self.span) for n in (passes // 2, passes))
        period = max((more - fewer) / (passes - passes // 2), busiest / passes)
        return more + (size / self.span - passes) * period

    def _run(self, size: int) -> tuple[float, float]:
        if size not in self._runs:
            network = Network(self.fabric)
            self._runs[size] = network.run(self.blocks(network, size)), max(network.busy)
        return self._runs[size]


def together(programs: Sequence[tuple[Passes, float]]) -> Passes:
    """Programs on ranks of one topology that start at once, each with its part of the message."""

    def blocks(network: Network, size: float) -> list[Process]:
        return [
            block
            for own, part in programs
            for block in own.blocks(network.shared_with(own.fabric), size * part)
        ]

    span = max(round(own.span / part) for own, part in programs)
    messages = sum(round(own.messages * span * part / own.span) for own, part in programs)
    return Passes(programs[0][0].fabric, span, messages, blocks)
