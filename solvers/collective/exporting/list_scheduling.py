"""Finds the order in which a program's blocks should take its moves.

A block does its steps one after another, so a step that waits holds up all behind it. One pass is
therefore simulated in which each connection, whenever its FIFO has room, sends the most urgent move
whose data is there. The moves are then listed as they arrived. A pass in that order keeps the links
busy by itself, with no help from the next.

That order can be improved by justification, as in project scheduling: the pass is run backwards,
the last arrival first, and what ends last there is most urgent when it is run forwards again.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from itertools import chain, count
from typing import NamedTuple

import numpy as np

from tightcut.runtimes.collective.chunks import Move
from tightcut.runtimes.collective.network import Fabric, Pair
from tightcut.runtimes.collective.ordering import Precedence
from tightcut.runtimes.long_work import look
from tightcut.solvers.collective.exporting.links import (
    Records,
    Traffic,
    cross,
    drop_least,
    push,
    replace_least,
    send,
)
from tightcut.solvers.collective.graphs.graph import grouped
from tightcut.solvers.kernel import Floats, Indices, helper, kernel, subroutine

_GOLDEN = 0.6180339887498949  # Its multiples, less their whole parts, spread most evenly.

# `lacking` counts the moves that it still waits for.
_MOVE = [
    *((name, np.int64) for name in ("way", "connection", "lacking")),
    *((name, np.float64) for name in ("size", "urgency", "arrival")),
]
# The `length` moves that wait for its `room` are a heap from `base` on.
_CONNECTION = [(name, np.int64) for name in ("base", "length", "room")]


class _Queues(NamedTuple):
    connections: Records
    keys: Floats
    items: Indices


class Pass:
    """One pass over a program's moves, with chunks of `chunk_bytes` on the wire."""

    def __init__(self, precedence: Precedence, fabric: Fabric, chunk_bytes: float) -> None:
        self._moves, self._fabric = precedence.program.moves, fabric
        self._pairs: dict[Pair, int] = defaultdict(count().__next__)
        self._table = table = np.zeros(len(self._moves), _MOVE)
        table["way"] = [self._pairs[move[2:4]] for move in self._moves]
        table["size"] = [move.length * chunk_bytes for move in self._moves]
        counts = np.array([*map(len, precedence.needs)], np.int64)
        needs = np.fromiter(chain.from_iterable(precedence.needs), np.int64)
        self._needs = np.concatenate([[0], np.cumsum(counts)]), needs
        self._starts, arcs = grouped(needs, len(table))
        self._followers = np.arange(len(table)).repeat(counts)[arcs]
        self._ways = [fabric.routes(*pair) for pair in self._pairs]

    def urgencies(self, stagger: float) -> Floats:
        """For each move, the latest that it should start, but for a constant.

        That is its flow's deadline less the longest chain of moves that follows. The deadlines of
        the flows of one tree are spread over `stagger` times the length of the pass: with 0 the
        program goes level by level, and with 1 flow by flow.
        """
        fabric, pairs, table = self._fabric, self._pairs, self._table
        slowest = np.array([max(fabric.pace[k] for k in way[0]) for way in self._ways])
        latency = np.array([fabric.latency(*pair) for pair in pairs])
        chains: Floats = table["size"] * slowest[table["way"]] + latency[table["way"]]
        _add_longest_chains(chains, self._starts, self._followers)
        if not stagger:
            return -chains
        traffic = dict(zip(pairs, np.bincount(table["way"], table["size"]).tolist(), strict=True))
        places = _places_of_flows(self._moves)
        deadlines = np.array([places[move.flow] for move in self._moves])
        urgencies: Floats = stagger * fabric.busiest(traffic) * deadlines - chains
        return urgencies

    def arrival_times(
        self,
        urgency: Floats,
        connections: Sequence[Hashable],
        room: Mapping[Hashable, int],
        rounds: int,
    ) -> Floats:
        """When each move arrives, if its connection has `room` for so many on their way at once.

        It is the shortest pass among the first and those of so many `rounds` of justification.
        """
        number_of = {key: number for number, key in enumerate(room)}
        self._table["connection"] = numbers = np.array([number_of[key] for key in connections])
        own = np.zeros(len(room), _CONNECTION)
        own["room"] = [*room.values()]
        own["base"][1:] = np.cumsum(np.bincount(numbers, minlength=len(room)))[:-1]
        forwards = self._starts, self._followers
        best = times = self._run(urgency, own, *forwards)
        for _ in range(rounds):
            look()
            times = self._run(-self._run(-times, own, *self._needs), own, *forwards)
            best = min(best, times, key=np.max)
        return best

    def _run(
        self, urgency: Floats, connections: Records, starts: Indices, followers: Indices
    ) -> Floats:
        table = self._table.copy()
        table["urgency"], table["lacking"] = urgency, np.bincount(followers, minlength=len(table))
        queues = _Queues(connections.copy(), np.zeros(len(table)), np.zeros(len(table), np.int64))
        traffic = Traffic.on(self._fabric, self._ways, len(table))
        _schedule(table, starts, followers, queues, traffic, int(connections["room"].max()))
        return table["arrival"]


def _places_of_flows(moves: Sequence[Move]) -> dict[int, float]:
    """From 0 to 1, evenly among the flows that take the same hops."""
    hops: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for move in moves:
        hops[move.flow].append(move[2:4])
    alike: dict[Hashable, list[int]] = defaultdict(list)
    for flow, own in sorted(hops.items()):
        alike[tuple(own)].append(flow)
    return {
        flow: (position + number * _GOLDEN % 1) / len(flows)
        for number, flows in enumerate(alike.values())
        for position, flow in enumerate(flows)
    }


@kernel(compile_seconds=0.5, steps=lambda followers: 10 * len(followers), indexes_only=True)
def _add_longest_chains(times: Floats, starts: Indices, followers: Indices) -> None:
    for move in range(len(times) - 1, -1, -1):
        longest = 0.0
        for at in range(starts[move], starts[move + 1]):
            longest = max(longest, times[followers[at]])
        times[move] += longest


@helper
def _enqueue(queues: _Queues, moves: Records, move: int) -> None:
    queue = queues.connections[moves[move].connection]
    push(queues.keys, queues.items, queue.base, queue.length, moves[move].urgency, move)
    queue.length += 1


@subroutine
def _start(
    queues: _Queues,
    connection: int,
    most: int,
    moves: Records,
    traffic: Traffic,
    sent: int,
    arrived: int,
    now: float,
) -> int:
    """Send up to so many of a connection's moves, and return how many all have then `sent`."""
    queue = queues.connections[connection]
    for _ in range(min(queue.length, queue.room, most)):
        move = queues.items[queue.base]
        drop_least(queues.keys, queues.items, queue.base, queue.length)
        queue.length, queue.room = queue.length - 1, queue.room - 1
        send(traffic, sent - arrived, sent, move, moves[move].way, moves[move].size, now)
        sent += 1
    return sent


@kernel(compile_seconds=2, steps=lambda moves: 400 * len(moves), indexes_only=True)
def _schedule(
    moves: Records,
    starts: Indices,
    followers: Indices,
    queues: _Queues,
    traffic: Traffic,
    room: int,
) -> None:
    sent = arrived = 0
    for move in range(len(moves)):
        if not moves[move].lacking:
            _enqueue(queues, moves, move)
    for _ in range(room):  # In turns, as blocks that start together share a link.
        for connection in range(len(queues.connections)):
            sent = _start(queues, connection, 1, moves, traffic, sent, arrived, 0.0)
    while arrived < sent:
        number = traffic.heads[0]
        message = traffic.messages[number]
        if message.at < message.end:
            if cross(traffic, sent - arrived):
                replace_least(traffic.times, traffic.heads, 0, sent - arrived, message.tail, number)
            continue
        drop_least(traffic.times, traffic.heads, 0, sent - arrived)
        arrived, move, now = arrived + 1, message.owner, message.tail
        moves[move].arrival = now
        queues.connections[moves[move].connection].room += 1
        for at in range(starts[move], starts[move + 1]):
            moves[followers[at]].lacking -= 1
            if not moves[followers[at]].lacking:
                _enqueue(queues, moves, followers[at])
        sent = _start(queues, moves[move].connection, room, moves, traffic, sent, arrived, now)
        for at in range(starts[move], starts[move + 1]):
            connection = moves[followers[at]].connection
            sent = _start(queues, connection, room, moves, traffic, sent, arrived, now)
