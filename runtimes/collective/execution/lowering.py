"""From a schedule to one program for each rank, with pipelined chunks.

Each root's part of the message is cut into chunks, and each chunk is divided among the root's
trees by their shares. Chunk c crosses a hop at depth d in step c + d, so every link has work in
every step once the pipeline is full. An allreduce spreads chunk c as soon as it has been summed.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tightcut.instances.collective.problem import Operation, Phase, Problem
from tightcut.instances.collective.topology import Topology
from tightcut.instances.exact import common_scale
from tightcut.runtimes.collective.execution import layout
from tightcut.runtimes.collective.execution.compact_lowering import compact_program
from tightcut.runtimes.collective.execution.program import Action, Program, Span
from tightcut.runtimes.collective.execution.step_lowering import lower_steps
from tightcut.schedules.collective.compact import CompactSchedule
from tightcut.schedules.collective.hops import HopFinder, Hops
from tightcut.schedules.collective.schedule import Schedule, Transfer, Tree


class Lowered(NamedTuple):
    """Programs by node, and how many trees or transfers were too thin to get an element."""

    programs: dict[int, Program]
    idle: int


def lower(
    problem: Problem, schedule: Schedule, length: int, chunks: int, *, in_switches: bool = True
) -> Lowered:
    """Programs for a checked schedule, on a message of any `length` in elements."""
    if schedule.sends:
        return Lowered(lower_steps(problem, schedule, length, chunks, in_switches=in_switches), 0)
    lowering = _Lowering(problem, schedule, chunks, in_switches)
    lowering.add_all(length)
    return Lowered(lowering.programs(), lowering.idle)


def rank_program(
    problem: Problem, schedule: Schedule, length: int, chunks: int, rank: int, lag: int = 1
) -> Program:
    """One rank's program alone, with its peers given as ranks. Switches only forward.

    A chunk moves on `lag` steps after it came. Where steps only give the order of the messages, a
    lag above 1 lets a link work on other chunks while one is on its way.
    """
    if isinstance(schedule, CompactSchedule) and schedule.is_stored_compactly:
        return compact_program(schedule, length, chunks, rank, lag)
    node = problem.topology.ranks[rank]
    if schedule.sends:
        programs = lower_steps(problem, schedule, length, chunks, in_switches=False)
    else:
        lowering = _Lowering(problem, schedule, chunks, False, node, lag)
        lowering.add_all(length)
        programs = lowering.programs()
    return with_ranks_as_peers(problem.topology, programs[node])


def with_ranks_as_peers(topology: Topology, program: Program) -> Program:
    rank_of = np.full(len(topology.nodes), -1)
    rank_of[list(topology.ranks)] = range(len(topology.ranks))
    instructions = program.instructions.copy()
    instructions[:, 2] = rank_of[instructions[:, 2]]
    return replace(program, instructions=instructions)


class _Lowering:
    """With `only`, the instructions of all other nodes are left out."""

    def __init__(
        self,
        problem: Problem,
        schedule: Schedule,
        chunks: int,
        in_switches: bool,
        only: int | None = None,
        lag: int = 1,
    ) -> None:
        self.problem, self.schedule, self.chunks, self.only = problem, schedule, chunks, only
        self.lag = lag
        self.finder = HopFinder(problem.topology, schedule, in_switches=in_switches)
        self.memory = np.zeros(len(problem.topology.nodes), dtype=np.int64)
        self.inputs: dict[int, dict[int, Span]] = defaultdict(dict)
        self.outputs: dict[int, dict[int, Sequence[Span]]] = defaultdict(dict)
        self.blocks: list[NDArray[np.int64]] = [np.empty((0, 6), dtype=np.int64)]
        self.idle = 0

    def add_all(self, length: int) -> None:
        for group, elements in enumerate(layout.message_lengths(self.problem, length)):
            if self.problem.operations[group].collective.phases:
                self.add_trees(group, elements)
            else:
                self.add_transfers(group, elements)

    def allocate(self, node: int, length: int) -> int:
        self.memory[node] += length
        return int(self.memory[node]) - length

    def add_trees(self, group: int, length: int) -> None:
        operation = self.problem.operations[group]
        base = np.full(len(self.memory), -1)
        starts, ends = layout.input_spans(operation, length), layout.output_spans(operation, length)
        for node, start, end in zip(operation.members, starts, ends, strict=True):
            base[node] = offset = self.allocate(node, length)
            self.inputs[node][group] = Span(offset + start.offset, start.length)
            self.outputs[node][group] = [Span(offset + end.offset, end.length)]

        trees: dict[tuple[int, Phase], list[Tree]] = defaultdict(list)
        for tree in self.schedule.trees:
            if tree.group == group:
                trees[tree.root, tree.phase].append(tree)
        for root, shard in zip(operation.members, _shards(operation, trees, length), strict=True):
            first_step = 0
            for phase in operation.collective.phases:
                own = trees[root, phase]
                hops = [self.finder.hops(tree) for tree in own]
                for stops, pieces in zip(hops, self.pieces(shard, own), strict=True):
                    self.add_hops(stops, base[stops.nodes], pieces, phase, first_step)
                first_step += max((max(stops.depths) for stops in hops), default=0)

    def add_transfers(self, group: int, length: int) -> None:
        members, routes = self.problem.operations[group].members, self.schedule.routes
        blocks = layout.exchange_blocks(self.problem.operations[group], length)
        base = {node: self.allocate(node, length) for node in members}
        transfers: dict[tuple[int, int], list[Transfer]] = defaultdict(list)
        for transfer in self.schedule.transfers:
            if transfer.group == group:
                transfers[routes[transfer.route][0], routes[transfer.route][-1]].append(transfer)

        for j, receiver in enumerate(members):
            self.inputs[receiver][group] = Span(base[receiver], sum(blocks[j][-1]))
            arrived = self.outputs[receiver][group] = []
            for sender, row in zip(members, blocks, strict=True):
                source, size = base[sender] + row[j].offset, row[j].length
                target = source if sender == receiver else self.allocate(receiver, size)
                arrived.append(Span(target, size))
                own = transfers[sender, receiver]
                for transfer, pieces in zip(own, self.pieces(Span(0, size), own), strict=True):
                    stops = self.finder.hops(transfer)
                    offsets = np.array([source, *[-1] * (len(stops.nodes) - 2), target])
                    self.add_hops(stops, offsets, pieces, Phase.BROADCAST, 0)

    def pieces(self, span: Span, parts: Sequence[Tree | Transfer]) -> list[tuple[Span, ...]]:
        """For each tree or transfer, its piece of each chunk of `span`."""
        weights, _ = common_scale(part.share for part in parts)
        chunks = layout.divide(span, [1] * self.chunks) if parts else []
        return list(zip(*(layout.divide(chunk, weights) for chunk in chunks), strict=True))

    def add_hops(
        self,
        hops: Hops,
        base: NDArray[np.int64],
        pieces: Sequence[Span],
        phase: Phase,
        first_step: int,
    ) -> None:
        """Move the pieces along the hops. A stop whose `base` is -1 relays through scratch."""
        nodes, depths = np.array(hops.nodes), np.array(hops.depths[1:])
        senders, receivers = np.array(hops.parents[1:]), np.arange(1, len(nodes))
        steps, arrival = first_step + depths - 1, Action.RECEIVE
        if phase is Phase.REDUCE:
            senders, receivers = receivers, senders
            steps, arrival = first_step + depths.max() - depths, Action.RECEIVE_AND_ADD
        self.idle += not any(piece.length for piece in pieces)
        # From here on, a row for each chunk that has elements, and a column for each stop or hop.
        table = np.array([(chunk, *piece) for chunk, piece in enumerate(pieces) if piece.length])
        chunks, starts, lengths = table.reshape(-1, 3, 1).astype(np.int64).transpose(1, 0, 2)
        offsets = base + starts
        for relay in np.flatnonzero(base < 0):
            first = self.allocate(nodes[relay], int(lengths.sum()))
            offsets[:, relay] = first + lengths.cumsum() - lengths[:, 0]
        for own, peers, action in (senders, receivers, Action.SEND), (receivers, senders, arrival):
            kept = slice(None) if self.only is None else nodes[own] == self.only
            own, peers, when = own[kept], peers[kept], self.lag * steps[kept] + chunks
            columns = nodes[own], when, action, nodes[peers], offsets[:, own], lengths
            self.blocks.append(np.stack(np.broadcast_arrays(*columns), axis=-1).reshape(-1, 6))

    def programs(self) -> dict[int, Program]:
        table = np.concatenate(self.blocks)
        self.blocks.clear()
        # The sort is stable, so both ends list the messages of one step in the same order.
        table = table[np.lexsort((table[:, 2] != Action.SEND, table[:, 1], table[:, 0]))]
        bounds = np.searchsorted(table[:, 0], np.arange(len(self.memory) + 1))
        return {
            node: Program(
                int(self.memory[node]),
                table[bounds[node] : bounds[node + 1], 1:],
                self.inputs[node],
                self.outputs[node],
                is_causal=True,
            )
            for node in range(len(self.memory))
            if self.memory[node] or node in self.inputs
        }


def _shards(
    operation: Operation, trees: dict[tuple[int, Phase], list[Tree]], length: int
) -> list[Span]:
    shares = operation.shards or [
        sum((tree.share for tree in trees[root, Phase.REDUCE]), Fraction(0))
        for root in operation.members
    ]
    return layout.divide_by_shares(Span(0, length), shares)
