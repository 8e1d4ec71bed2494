"""From a step schedule to one program for each node. Chunk c runs c steps behind the first."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from tightcut.instances.collective.problem import Collective, Operation, Problem
from tightcut.instances.exact import common_scale
from tightcut.runtimes.collective.execution import layout
from tightcut.runtimes.collective.execution.program import Action, Program, Span
from tightcut.runtimes.collective.step_items import (
    Item,
    ItemMove,
    input_items,
    item_moves,
    output_items,
)
from tightcut.schedules.collective.schedule import Schedule
from tightcut.schedules.collective.steps import Pieces, runs_of


def lower_steps(
    problem: Problem, schedule: Schedule, length: int, chunks: int, *, in_switches: bool
) -> dict[int, Program]:
    """Programs by node, for a message of any `length`.

    Without `in_switches`, the first rank does the work of the switches that copy or add.
    """
    (operation,) = problem.operations
    pieces = Pieces(operation, schedule.pieces)
    spans = _piece_spans(operation, schedule, pieces, length)
    slices = [[layout.divide(span, [1] * chunks) for span in row] for row in spans]
    steps, lowering = list(item_moves(problem, schedule)), _Lowering(problem, length, in_switches)
    ends = []
    for chunk in range(chunks):
        lowering.step, lowering.home = chunk, [own[chunk] for own in slices[0]]
        lowering.spans = {i: slices[i.slot][i.piece][chunk] for i in input_items(operation, pieces)}
        for moves in steps:
            lowering.add_step(moves)
        ends.append(lowering.spans)
    programs = {
        n: Program(lowering.memory[n], lowering.instructions(n), {}, {})
        for n in {*operation.members, *lowering.rows}
    }
    for rank, start in enumerate(layout.input_spans(operation, length)):
        node, items = operation.members[rank], output_items(operation, pieces, rank)
        output = _joined([own[item] for item in items for own in ends if item in own])
        programs[node] = replace(programs[node], inputs={0: start}, outputs={0: output})
    return dict(sorted(programs.items()))


def _piece_spans(
    operation: Operation, schedule: Schedule, pieces: Pieces, length: int
) -> list[list[Span]]:
    """Where the pieces lie in the message: one list or, in an all-to-all, one for each origin."""
    weights, whole = common_scale(schedule.pieces)[0], Span(0, length)
    if operation.collective is Collective.ALLREDUCE:
        return [layout.divide(whole, weights)]
    rows = [layout.divide_by_shares(whole, operation.shards_or_equal)]
    if operation.collective is Collective.ALLTOALL:
        rows = layout.exchange_blocks(operation, length)
    return [
        [
            span
            for shard, own in zip(row, pieces.of_rank, strict=True)
            for first, end in runs_of(own)
            for span in layout.divide(shard, weights[first:end])
        ]
        for row in rows
    ]


def _joined(spans: Sequence[Span]) -> list[Span]:
    joined = [Span(0, 0)]
    for span in spans:
        if not joined[-1].length:
            joined[-1] = span
        elif sum(joined[-1]) == span.offset:
            joined[-1] = Span(joined[-1].offset, joined[-1].length + span.length)
        elif span.length:
            joined.append(span)
    return joined


class _Lowering:
    """For the chunk at hand, `spans` has each item's place, and `home` each piece's usual one."""

    def __init__(self, problem: Problem, length: int, in_switches: bool) -> None:
        self.ranks, self.exchanges = (
            problem.topology.ranks,
            not problem.operations[0].collective.phases,
        )
        self.is_compute = [node.is_compute for node in problem.topology.nodes]
        self.host = [
            n if own or in_switches else self.ranks[0] for n, own in enumerate(self.is_compute)
        ]
        self.spans: dict[Item, Span] = {}
        self.home: list[Span] = []
        self.memory = defaultdict(int, dict.fromkeys(self.ranks, length))
        self.rows: dict[int, list[tuple[int, int, int, int, int]]] = defaultdict(list)
        self.step = 0

    def allocate(self, node: int, length: int) -> Span:
        self.memory[node] += length
        return Span(self.memory[node] - length, length)

    def add_step(self, moves: Sequence[ItemMove]) -> None:
        sources = [self.spans[move.source] for move in moves]
        summed = {move.target for move in moves if move.adds}
        # Each is a path, the action at its end, the offset at each end, and a length.
        messages: list[tuple[tuple[int, ...], Action, int, int, int]] = []
        for (source, target, relays, adds), (offset, length) in zip(moves, sources, strict=True):
            path = self.host[source.node], *relays, self.host[target.node]
            if path[0] == path[1]:  # A rank has no link to itself.
                path = path[0], self.ranks[1], *path[1:]
            if path[-2] == path[-1]:
                path = *path[:-1], self.ranks[1], path[-1]
            if not adds:
                self.spans[target] = self.place_of(target, length, is_summed=target in summed)
            action = Action.RECEIVE_AND_ADD if target in summed else Action.RECEIVE
            start = self.spans[target].offset
            if messages and messages[-1][:4] == (
                path,
                action,
                offset - (before := messages[-1][4]),
                start - before,
            ):
                messages[-1] = *messages[-1][:4], before + length
            elif length:
                messages.append((path, action, offset, start, length))
        for path, action, offset, start, length in messages:
            offsets = [
                offset,
                *(self.allocate(relay, length).offset for relay in path[1:-1]),
                start,
            ]
            for leg, (a, b) in enumerate(pairwise(path)):
                arrival = action if leg == len(path) - 2 else Action.RECEIVE
                self.rows[a].append((self.step + leg, Action.SEND, b, offsets[leg], length))
                self.rows[b].append((self.step + leg, arrival, a, offsets[leg + 1], length))
        self.step += max((len(message[0]) - 1 for message in messages), default=0)

    def place_of(self, item: Item, length: int, *, is_summed: bool) -> Span:
        """For a new value. One that is the sum of several arrivals needs zeros to start from."""
        if not is_summed and item in self.spans:
            return self.spans[item]
        if not is_summed and not self.exchanges and not item.slot and self.is_compute[item.node]:
            return self.home[item.piece]
        return self.allocate(self.host[item.node], length)

    def instructions(self, node: int) -> NDArray[np.int64]:
        # The sort is stable, so both ends list the messages of one step in the same order.
        rows = sorted(self.rows[node], key=lambda row: (row[0], row[1] != Action.SEND))
        return np.array(rows, np.int64).reshape(-1, 5)
