"""Puts a program's moves in the order in which its blocks should take them.

A block does its steps one after another, so a step that waits holds up all behind it. The order is
therefore found by list scheduling: one pass is simulated in which each connection, whenever its
FIFO has room, sends the most urgent move whose data is there. The moves are then listed as they
arrived. A pass in that order keeps the links busy by itself, with no help from the next.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from heapq import heappop, heappush

from tightcut.runtimes.collective.chunks import ChunkProgram, Move
from tightcut.runtimes.collective.network import Fabric, Network

_GOLDEN = 0.6180339887498949  # Its multiples, less their whole parts, spread most evenly.


class Precedence:
    """Which moves must wait for which, from the places that they read and write.

    Additions into one place may come in any order. `sum_of[i]` is the first of those of move i.
    """

    def __init__(self, program: ChunkProgram) -> None:
        self.program = program
        self.needs: list[Sequence[int]] = []
        self.sum_of: dict[int, int] = {}
        stored_in = {buffer: program.shape.stored_in(buffer) for buffer in "ios"}
        writers: dict[tuple[int, str, int], list[int]] = {}
        readers: dict[tuple[int, str, int], list[int]] = {}
        moves = program.moves
        for index, (_, _, sender, receiver, length, source, target, addend) in enumerate(moves):
            needs: set[int] = set()
            read = [(sender, stored_in[source.buffer], source.chunk + at) for at in range(length)]
            written = [
                (receiver, stored_in[target.buffer], target.chunk + at) for at in range(length)
            ]
            earlier = writers.get(written[0]) if addend == target else None
            if earlier and self._joins(index, earlier, any(key in readers for key in written)):
                needs.update(self.needs[earlier[0]])
                earlier.append(index)
            else:
                if addend is not None:
                    self.sum_of[index] = index
                    buffer = stored_in[addend.buffer]
                    read += [(receiver, buffer, addend.chunk + at) for at in range(length)]
                own = [index]
                for key in written:
                    needs.update(writers.get(key, ()), readers.pop(key, ()))
                    writers[key] = own
            for key in read:
                if index not in (before := writers.get(key, ())):
                    needs.update(before)
                    readers.setdefault(key, []).append(index)
            self.needs.append(tuple(needs))
        self.followers: list[list[int]] = [[] for _ in moves]
        for index, own_needs in enumerate(self.needs):
            for need in own_needs:
                self.followers[need].append(index)

    def _joins(self, index: int, earlier: list[int], is_read: bool) -> bool:
        """Make a move one more term of the sum that `earlier` are making, if it can be."""
        move, first = self.program.moves[index], self.program.moves[earlier[0]]
        is_same = (first.target, first.length) == (move.target, move.length)
        # A sum that starts from another place reads it with whichever term comes first.
        if is_read or not is_same or first.addend is None:
            return False
        if first.addend != first.target and (first.flow, first.level) != (move.flow, move.level):
            return False
        self.sum_of[index] = earlier[0]
        return True

    def in_separate_flows(self) -> list[Move]:
        """The moves, with a flow for each set of them that needs no other."""
        leader = list(range(len(self.needs)))

        def leader_of(index: int) -> int:
            while leader[index] != index:
                leader[index] = leader[leader[index]]
                index = leader[index]
            return index

        for index, needs in enumerate(self.needs):
            for other in (*needs, self.sum_of.get(index, index)):
                leader[leader_of(other)] = leader_of(index)
        flows: dict[int, int] = {}
        return [
            move._replace(flow=flows.setdefault(leader_of(index), len(flows)))
            for index, move in enumerate(self.program.moves)
        ]

    def listed(self, order: Sequence[int]) -> ChunkProgram:
        """The program in another order that keeps to the needs."""
        moves, begun, listed = self.program.moves, set(), []
        for index in order:
            move = moves[index]
            if (first := self.sum_of.get(index)) is not None:
                addend = move.target if first in begun else moves[first].addend
                move = move if addend == move.addend else move._replace(addend=addend)
                begun.add(first)
            listed.append(move)
        return replace(self.program, moves=listed)


def urgencies(
    precedence: Precedence, fabric: Fabric, chunk_bytes: float, stagger: float
) -> list[float]:
    """For each move, the latest that it should start, but for a constant.

    That is its flow's deadline less the longest chain of moves that follows. The deadlines of the
    flows of one tree are spread over `stagger` times the length of the pass: with 0 the program
    goes level by level, and with 1 flow by flow.
    """
    moves, traffic = precedence.program.moves, precedence.program.traffic()
    slowest = {pair: max(fabric.pace[link] for link in fabric.routes(*pair)[0]) for pair in traffic}
    latency = {pair: fabric.latency(*pair) for pair in traffic}
    chains = [0.0] * len(moves)
    for index in reversed(range(len(moves))):
        move, after = moves[index], precedence.followers[index]
        own = move.length * chunk_bytes * slowest[move[2:4]] + latency[move[2:4]]
        chains[index] = own + (max([chains[other] for other in after]) if after else 0)
    span = stagger * fabric.busiest(traffic) * chunk_bytes
    places = _places_of_flows(moves) if stagger else defaultdict(float)
    return [span * places[move.flow] - chain for move, chain in zip(moves, chains, strict=True)]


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


def arrival_times(
    precedence: Precedence,
    fabric: Fabric,
    urgency: Sequence[float],
    connections: Sequence[Hashable],
    room: Mapping[Hashable, int],
    chunk_bytes: float,
) -> list[float]:
    """When each move arrives, if its connection has `room` for so many on their way at once."""
    moves, followers, network = precedence.program.moves, precedence.followers, Network(fabric)
    lacking, free = [len(needs) for needs in precedence.needs], dict(room)
    queues: dict[Hashable, list[tuple[float, int]]] = defaultdict(list)
    times = [0.0] * len(moves)

    def start(connection: Hashable, now: float, most: int = 1 << 30) -> None:
        queue = queues[connection]
        for _ in range(min(len(queue), free[connection], most)):
            free[connection] -= 1
            move = moves[index := heappop(queue)[1]]
            route = next(network.routes(move.sender, move.receiver))
            network.send(now, route, move.length * chunk_bytes, partial(expect, index))

    def expect(index: int, time: float) -> None:
        network.at(time, partial(arrive, index))

    def arrive(index: int, now: float) -> None:
        times[index] = now
        free[connections[index]] += 1
        woken = {connections[index]: None}
        for follower in followers[index]:
            lacking[follower] -= 1
            if not lacking[follower]:
                heappush(queues[connections[follower]], (urgency[follower], follower))
                woken[connections[follower]] = None
        for connection in woken:
            start(connection, now)

    for index, count in enumerate(lacking):
        if not count:
            heappush(queues[connections[index]], (urgency[index], index))
    for _ in range(max(room.values())):  # In turns, as blocks that start together share a link.
        for connection in [*queues]:
            start(connection, 0.0, 1)
    network.run()
    return times
