"""From moves of chunks to an MSCCL program that keeps within a runtime's limits.

Each connection has a sending block and a receiving block of its own, and every block takes its
moves in the one order of the whole program. The first unfinished move can therefore always go
on, so there is no deadlock however short the FIFOs are. A step waits for the steps that last
touched its chunks, so there is no race.

A pair of ranks gets as many connections as its steps need, and its moves are dealt to them in
turn. The runtime runs each block again for each slice of the chunks; successive passes overlap
more if the levels are divided among several `stages`, each with its own connections.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from typing import NamedTuple

from tightcut.runtimes.collective.chunks import (
    INPUT,
    OUTPUT,
    SCRATCH,
    ChunkProgram,
    Move,
    Place,
    over_limit,
)
from tightcut.runtimes.collective.msccl import program as msccl
from tightcut.runtimes.collective.msccl.program import Algorithm, Block, Dialect, Gpu, Step

_NOWHERE = Place(INPUT, -1), Place(OUTPUT, -1)  # What a nop customarily names.


class Wiring(NamedTuple):
    """`lanes` has the number of connections for each sender, receiver and stage."""

    stages: int
    levels: int
    lanes: dict[Hashable, int]

    def key(self, move: Move) -> tuple[int, int, int]:
        return move.sender, move.receiver, move.level * self.stages // self.levels


def wire(
    program: ChunkProgram,
    dialect: Dialect,
    limit: tuple[str, int],
    *,
    instances: int = 1,
    stages: int = 1,
) -> Wiring:
    """The connections for up to so many `stages`, within a named `limit` on a GPU's blocks."""
    levels = 1 + max(move.level for move in program.moves)
    # The steps of a block that depends on several others include nops, so it gets half the room.
    room = dialect.steps // 2 if program.has_merged_flows else dialect.steps
    wiring = Wiring(min(stages, levels), levels, {})
    moves, steps = Counter[tuple[int, int, int]](), Counter[tuple[int, int, int]]()
    for move in program.moves:
        moves[key := wiring.key(move)] += 1
        steps[key] += _steps_to_receive(move, dialect)
    blocks = Counter({copy.rank: 1 for copy in program.copies})
    for key, count in steps.items():
        is_mixed = moves[key] < count < 2 * moves[key]  # Then a block may end a step short.
        lanes = min(moves[key], max(instances, -(-count // (room - is_mixed))))
        wiring.lanes[key] = lanes
        blocks.update(dict.fromkeys(key[:2], lanes))
    if (needed := max(blocks.values())) <= limit[1]:
        return wiring
    if wiring.stages > 1:
        return wire(program, dialect, limit, instances=instances, stages=wiring.stages // 2)
    raise over_limit(limit[0], needed, limit[1])


def to_msccl(
    program: ChunkProgram, dialect: Dialect, wiring: Wiring, attributes: Mapping[str, str]
) -> Algorithm:
    writer = _Writer(program, dialect)
    # For each lane: the steps that it has been dealt, and its blocks.
    lanes: dict[Hashable, list[list[int]]] = {}
    for move in program.moves:
        if (own := lanes.get(key := wiring.key(move))) is None:
            own = lanes[key] = [[0, *writer.open(*key[:2])] for _ in range(wiring.lanes[key])]
        lane = min(own)
        lane[0] += _steps_to_receive(move, dialect)
        writer.add(move, lane[1], lane[2])
    shape = program.shape
    sizes = shape.size(INPUT), shape.size(OUTPUT)
    gpus = [Gpu((*sizes, writer.scratch[r]), writer.blocks[r]) for r in range(shape.ranks)]
    figures = {
        "nchannels": writer.channels,
        "nchunksperloop": shape.chunks,
        "ngpus": shape.ranks,
        "coll": dialect.word_for(shape.collective),
        "inplace": int(shape.in_place),
        "outofplace": int(not shape.in_place),
    }
    return Algorithm({**attributes, **{k: str(v) for k, v in figures.items()}}, gpus)


def _steps_to_receive(move: Move, dialect: Dialect) -> int:
    return 1 if move.addend is None or dialect.has_fused else 2


class _History(NamedTuple):
    """For each chunk, the block and step that last wrote it, and those that have read it since."""

    writer: dict[int, tuple[int, int]]
    readers: dict[int, list[tuple[int, int]]]


class _Writer:
    def __init__(self, program: ChunkProgram, dialect: Dialect) -> None:
        self.dialect, self.scratch, self.channels = dialect, defaultdict(int, program.scratch), 1
        self.blocks: dict[int, list[Block]] = defaultdict(list)
        self._stored_in = {buffer: program.shape.stored_in(buffer) for buffer in "ios"}
        self._connections: set[tuple[int, int, int]] = set()
        self._sending: Counter[tuple[int, int]] = Counter()  # Blocks, by rank and channel.
        self._receiving: Counter[tuple[int, int]] = Counter()
        self._landings: dict[tuple[int, int, int], Place] = {}
        self._histories: list[dict[str, _History]] = []  # By rank and buffer.
        for _ in range(program.shape.ranks):
            own = {buffer: _History({}, {}) for buffer in "ios"}
            self._histories.append({buffer: own[self._stored_in[buffer]] for buffer in own})
        for rank, length, source, target in program.copies:
            self.blocks[rank] = self.blocks[rank] or [Block(-1, -1, 0, [])]
            for at in range(0, length, msccl.MAX_COUNT):
                count = min(msccl.MAX_COUNT, length - at)
                self._append(rank, 0, "cpy", source.moved(at), target.moved(at), count)

    def open(self, sender: int, receiver: int) -> tuple[int, int]:
        """Add a block at each end, on the first channel with room, and return their numbers."""
        most, channel = msccl.MAX_BLOCKS_PER_CHANNEL, 0
        while (
            (sender, receiver, channel) in self._connections
            or self._sending[sender, channel] == most
            or self._receiving[receiver, channel] == most
        ):
            channel += 1
        self._connections.add((sender, receiver, channel))
        self._sending[sender, channel] += 1
        self._receiving[receiver, channel] += 1
        self.channels = max(self.channels, channel + 1)
        self.blocks[sender].append(Block(receiver, -1, channel, []))
        self.blocks[receiver].append(Block(-1, sender, channel, []))
        return len(self.blocks[sender]) - 1, len(self.blocks[receiver]) - 1

    def add(self, move: Move, sending: int, receiving: int) -> None:
        _, _, sender, receiver, length, source, target, addend = move
        landing = target
        if addend is None:
            steps = [("r", source, target)]
        elif self.dialect.has_fused:
            steps = [("rrc", addend, target)]
        elif (self._stored_in[addend.buffer], addend.chunk) != (
            self._stored_in[target.buffer],
            target.chunk,
        ):
            steps = [("r", source, target), ("re", addend, target)]
        else:
            landing = self._landing(receiver, receiving, length)
            steps = [("r", source, landing), ("re", landing, target)]
        self._append(sender, sending, "s", source, landing, length)
        for step in steps:
            self._append(receiver, receiving, *step, length)

    def _landing(self, rank: int, block: int, length: int) -> Place:
        """Scratch where a block puts each term before it adds it."""
        if (rank, block, length) not in self._landings:
            self._landings[rank, block, length] = Place(SCRATCH, self.scratch[rank])
            self.scratch[rank] += length
        return self._landings[rank, block, length]

    def _append(
        self, rank: int, block: int, operation: str, source: Place, target: Place, length: int
    ) -> None:
        histories, earlier = self._histories[rank], []
        sources, targets = histories[source.buffer], histories[target.buffer]
        read = range(source.chunk, source.chunk + length) if operation != "r" else ()
        written = range(target.chunk, target.chunk + length) if operation != "s" else ()
        for chunk in read:
            if writer := sources.writer.get(chunk):
                earlier.append(writer)
        for chunk in written:  # Its readers have waited for its last writer.
            if readers := targets.readers.get(chunk):
                earlier += readers
            elif writer := targets.writer.get(chunk):
                earlier.append(writer)
        blocks = self.blocks[rank]
        steps, awaited = blocks[block].steps, dict(sorted(earlier))
        awaited.pop(block, None)
        after = None
        for other, position in awaited.items():
            if after:
                steps.append(Step("nop", *_NOWHERE, 0, after))
            after, theirs = (other, position), blocks[other].steps
            if not theirs[position].is_awaited:
                theirs[position] = Step(*theirs[position][:5], True)
        here = block, len(steps)
        steps.append(Step(operation, source, target, length, after))
        for chunk in read:
            sources.readers.setdefault(chunk, []).append(here)
        for chunk in written:
            targets.writer[chunk] = here
            targets.readers.pop(chunk, None)
