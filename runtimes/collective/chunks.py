"""A schedule as GPU runtimes take it: moves of equal chunks between input, output and scratch."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tightcut.instances.collective.problem import Collective, Phase, Problem
from tightcut.instances.errors import InputError
from tightcut.runtimes.long_work import watched
from tightcut.schedules.collective.hops import HopFinder, Hops
from tightcut.schedules.collective.schedule import Schedule, Transfer, Tree

INPUT, OUTPUT, SCRATCH = "i", "o", "s"
MAX_BUFFER_CHUNKS = 1 << 20  # In a buffer of a program that is read.
_BUFFER_STRIDE = 100_000_007  # Longer than any buffer. A prime, since addresses are hashed.


class LimitError(InputError):
    """A schedule does not fit a target. The message names the limit.

    `needed` is how much the program needs, as a multiple of the limit, where that is known.
    """

    def __init__(self, message: str, needed: float = math.inf) -> None:
        super().__init__(message)
        self.needed = needed


def over_limit(limit: str, needed: int, most: int) -> LimitError:
    return LimitError(f"{limit}: {needed:,} are needed, and the limit is {most:,}", needed / most)


class Place(NamedTuple):
    buffer: str
    chunk: int

    def moved(self, by: int) -> "Place":
        return Place(self.buffer, self.chunk + by)


class Shape(NamedTuple):
    """A collective whose larger buffer has `chunks` chunks. It fixes the layout of the buffers."""

    collective: Collective
    ranks: int
    chunks: int
    in_place: bool

    @property
    def part(self) -> int:
        return self.chunks // self.ranks

    def size(self, buffer: str) -> int:
        small = {Collective.ALLGATHER: INPUT, Collective.REDUCE_SCATTER: OUTPUT}
        return self.part if small.get(self.collective) == buffer else self.chunks

    def place(self, buffer: str, rank: int, chunk: int) -> Place:
        """Where a rank has a chunk of the message. In place, only the larger buffer is named."""
        if self.size(buffer) == self.chunks:
            return Place(buffer, chunk)
        if self.in_place:
            return Place(INPUT if buffer == OUTPUT else OUTPUT, chunk)
        return Place(buffer, chunk - rank * self.part)

    def stored_in(self, buffer: str) -> str:
        """One name for the input and the output, where they are the same memory."""
        return OUTPUT if self.in_place and buffer == INPUT else buffer


class Move(NamedTuple):
    """`length` chunks go from `source` to `target`, with `addend` added on arrival if it is given.

    The moves of one `flow` carry the same chunks. Each needs only moves of lower `level`, apart
    from those that add into the same place.
    """

    level: int
    flow: int
    sender: int
    receiver: int
    length: int
    source: Place
    target: Place
    addend: Place | None = None


class Copy(NamedTuple):
    rank: int
    length: int
    source: Place
    target: Place


@dataclass
class ChunkProgram:
    """Copies within a rank and then moves between ranks, which are right if done in this order.

    Some move needs a copy only if `copies_come_first`. Unless it `has_merged_flows`, no move needs
    one of another flow, and a rank passes on at each level only what came at the level before.
    """

    shape: Shape
    moves: list[Move] = field(default_factory=list)
    copies: list[Copy] = field(default_factory=list)
    scratch: dict[int, int] = field(default_factory=lambda: defaultdict(int))
    copies_come_first: bool = False
    has_merged_flows: bool = False

    def allocate(self, rank: int, count: int) -> Place:
        self.scratch[rank] += count
        return Place(SCRATCH, self.scratch[rank] - count)

    def addresses(self) -> list[dict[str, int]]:
        """By rank and buffer, a number for its first chunk. Scratch may still grow."""
        starts = {buffer: "ios".index(self.shape.stored_in(buffer)) for buffer in "ios"}
        return [
            {buffer: (3 * rank + at) * _BUFFER_STRIDE for buffer, at in starts.items()}
            for rank in range(self.shape.ranks)
        ]


def parts_of(problem: Problem) -> int:
    """How many equal parts the message has before it is cut into chunks."""
    return len(problem.topology.ranks) if problem.operations[0].collective.is_divided else 1


def least_chunks(problem: Problem, schedule: Schedule) -> int:
    """The fewest equal chunks of which every tree and transfer carries a whole number."""
    carriers: list[Tree | Transfer] = [*schedule.trees, *schedule.transfers]
    shares = [carrier.share for carrier in carriers] or schedule.pieces
    return math.lcm(parts_of(problem), *{share.denominator for share in shares})


def in_chunks(problem: Problem, schedule: Schedule, shape: Shape, longest: int) -> ChunkProgram:
    """The moves in order, none of more than `longest` chunks."""
    builder = _Builder(problem, schedule, shape, longest)
    if shape.collective.phases:
        builder.add_trees(schedule.trees)
    else:
        builder.add_transfers(schedule.transfers)
    builder.program.moves.sort()
    return builder.program


class _Builder:
    def __init__(self, problem: Problem, schedule: Schedule, shape: Shape, longest: int) -> None:
        self.program, self.shape, self.longest = ChunkProgram(shape), shape, longest
        self.finder = HopFinder(problem.topology, schedule)
        self.rank_of = {node: rank for rank, node in enumerate(problem.topology.ranks)}

    def hops(self, part: Tree | Transfer) -> Hops:
        hops = self.finder.hops(part)
        return hops._replace(nodes=[self.rank_of[node] for node in hops.nodes])

    def pieces(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        return ((at, min(self.longest, end - at)) for at in range(start, end, self.longest))

    def add_trees(self, trees: Sequence[Tree]) -> None:
        """Chunks go to the trees in order of root. An allreduce cuts where either phase does."""
        shape, carrier = self.shape, dict[Phase, list[Hops]]()
        for phase in shape.collective.phases:
            own = sorted((t for t in trees if t.phase is phase), key=lambda t: self.rank_of[t.root])
            carrier[phase] = []
            for tree in watched(own, 64):
                carrier[phase] += [self.hops(tree)] * int(tree.share * shape.chunks)
        summing = max((max(hops.depths) for hops in carrier.get(Phase.REDUCE, ())), default=0)
        start = 0
        for end in watched(range(1, shape.chunks + 1), 64):
            if end == shape.chunks or any(own[end] is not own[start] for own in carrier.values()):
                for chunk, count in self.pieces(start, end):
                    if Phase.REDUCE in carrier:
                        self.reduce(carrier[Phase.REDUCE][chunk], chunk, count, summing)
                    if Phase.BROADCAST in carrier:
                        self.spread(carrier[Phase.BROADCAST][chunk], chunk, count, summing)
                start = end

    def reduce(self, hops: Hops, chunk: int, count: int, levels: int) -> None:
        """Sum chunks up a tree. Partial sums stay in scratch, except in an allreduce's output."""
        program, place = self.program, self.shape.place
        held = [place(INPUT, rank, chunk) for rank in hops.nodes]
        totals: dict[int, Place] = {}
        for stop in sorted(range(1, len(held)), key=lambda s: (-hops.depths[s], hops.nodes[s])):
            parent, level = hops.parents[stop], levels - hops.depths[stop]
            sender, receiver = hops.nodes[stop], hops.nodes[parent]
            if parent not in totals:
                is_output = not parent or self.shape.collective is Collective.ALLREDUCE
                totals[parent] = (
                    place(OUTPUT, receiver, chunk)
                    if is_output
                    else program.allocate(receiver, count)
                )
            places = held[stop], totals[parent], held[parent]
            program.moves.append(Move(level, chunk, sender, receiver, count, *places))
            held[parent] = totals[parent]

    def spread(self, hops: Hops, chunk: int, count: int, first_level: int) -> None:
        root, result = hops.nodes[0], Place(OUTPUT, chunk)
        start = result if first_level else self.shape.place(INPUT, root, chunk)
        if not first_level and not self.shape.in_place:
            self.copy(Copy(root, count, start, result))
        for stop in range(1, len(hops.nodes)):
            parent, level = hops.parents[stop], first_level + hops.depths[stop] - 1
            ends, source = (hops.nodes[parent], hops.nodes[stop]), result if parent else start
            self.program.moves.append(Move(level, chunk, *ends, count, source, result))

    def add_transfers(self, transfers: Sequence[Transfer]) -> None:
        """Add an all-to-all. In place, the input is first put aside, as it gets overwritten."""
        program, shape = self.program, self.shape
        program.copies_come_first = shape.in_place
        for rank in range(shape.ranks):
            if shape.in_place:
                aside = program.allocate(rank, shape.chunks)
                self.copy(Copy(rank, shape.chunks, Place(INPUT, 0), aside))
            else:
                own = rank * shape.part
                self.copy(Copy(rank, shape.part, Place(INPUT, own), Place(OUTPUT, own)))
        sent: dict[tuple[int, int], int] = defaultdict(int)
        for transfer in watched(transfers):
            first, *_, last = ranks = self.hops(transfer).nodes
            done, amount = sent[first, last], int(transfer.share * shape.chunks)
            sent[first, last] += amount
            for at, count in self.pieces(done, done + amount):
                source = Place(SCRATCH if shape.in_place else INPUT, last * shape.part + at)
                places = [source, *(program.allocate(relay, count) for relay in ranks[1:-1])]
                places.append(Place(OUTPUT, first * shape.part + at))
                flow = (first * shape.ranks + last) * shape.part + at
                program.moves += [
                    Move(hop, flow, ranks[hop], ranks[hop + 1], count, places[hop], places[hop + 1])
                    for hop in range(len(ranks) - 1)
                ]

    def copy(self, new: Copy) -> None:
        """Add a copy. One rank's copies follow on from each other, so they become one."""
        copies = self.program.copies
        if copies and copies[-1].rank == new.rank:
            copies[-1] = copies[-1]._replace(length=copies[-1].length + new.length)
        else:
            copies.append(new)
