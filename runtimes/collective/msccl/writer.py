"""From moves of chunks to an MSCCL program that keeps within a runtime's limits.

Each connection has a sending block and a receiving block of its own, and every block takes its
moves in the one order of the whole program. The first unfinished move can therefore always go
on, so there is no deadlock however short the FIFOs are. A step waits for the steps that last
touched its chunks, so there is no race.

A pair of ranks gets as many connections as its steps need, and its moves are dealt to them in
turn; or they work in series, each starting when the last has sent all, so that no move overtakes
a more urgent one. The runtime runs each block again for each slice of the chunks; successive passes
overlap more if the levels are divided among several `stages`, each with its own connections.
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
from tightcut.runtimes.long_work import watched

_NOWHERE = Place(INPUT, -1), Place(OUTPUT, -1)  # What a nop customarily names.
_NOTHING = range(0)


class Wiring(NamedTuple):
    """`lanes` has the number of connections for each sender, receiver and stage.

    If they work in series, each is dealt a `quota` of steps before the next gets any.
    """

    stages: int
    levels: int
    lanes: dict[Hashable, int]
    quota: dict[Hashable, int]

    def key(self, move: Move) -> tuple[int, int, int]:
        return move.sender, move.receiver, move.level * self.stages // self.levels


def wire(
    program: ChunkProgram,
    dialect: Dialect,
    limit: tuple[str, int],
    *,
    instances: int = 1,
    stages: int = 1,
    in_series: bool = False,
) -> Wiring:
    """The connections for up to so many `stages`, within a named `limit` on a GPU's blocks."""
    levels = 1 + max(move.level for move in program.moves)
    # The steps of a block that depends on several others include nops, so it gets half the room.
    room = dialect.steps // 2 if program.has_merged_flows else dialect.steps
    room -= in_series  # For the wait with which a block starts.
    wiring = Wiring(min(stages, levels), levels, {}, {})
    keys = [*map(wiring.key, program.moves)]
    moves, steps = Counter(keys), Counter(keys)
    if not dialect.has_fused:
        steps.update(key for key, move in zip(keys, program.moves, strict=True) if move.addend)
    blocks = Counter({copy.rank: 1 for copy in program.copies})
    for key, count in steps.items():
        is_mixed = moves[key] < count < 2 * moves[key]  # Then a block may end a step short.
        lanes = min(moves[key], max(instances, -(-count // (room - is_mixed))))
        wiring.lanes[key] = lanes
        if in_series:
            wiring.quota[key] = -(-count // lanes)
        blocks.update(dict.fromkeys(key[:2], lanes))
    if (needed := max(blocks.values())) <= limit[1]:
        return wiring
    if wiring.stages > 1:
        fewer = wiring.stages // 2
        return wire(program, dialect, limit, instances=instances, stages=fewer, in_series=in_series)
    raise over_limit(limit[0], needed, limit[1])


def to_msccl(
    program: ChunkProgram, dialect: Dialect, wiring: Wiring, attributes: Mapping[str, str]
) -> Algorithm:
    writer = _Writer(program, dialect)
    # For each lane: the steps that it has been dealt, and its blocks.
    lanes: dict[Hashable, list[list[int]]] = {}
    for move in watched(program.moves):
        if (own := lanes.get(key := wiring.key(move))) is None:
            own = lanes[key] = [[0, *writer.open(*key[:2])] for _ in range(wiring.lanes[key])]
        lane, follows = min(own), None
        if quota := wiring.quota.get(key):
            at = next(at for at, (dealt, *_) in enumerate(own) if dealt < quota)
            lane, follows = own[at], own[at - 1][1] if at and not own[at][0] else None
        lane[0] += _steps_to_receive(move, dialect)
        writer.add(move, lane[1], lane[2], follows)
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


class _Writer:
    def __init__(self, program: ChunkProgram, dialect: Dialect) -> None:
        self.dialect, self.scratch, self.channels = dialect, defaultdict(int, program.scratch), 1
        self.blocks: dict[int, list[Block]] = defaultdict(list)
        self._connections: set[tuple[int, int, int]] = set()
        self._sending: Counter[tuple[int, int]] = Counter()  # Blocks, by rank and channel.
        self._receiving: Counter[tuple[int, int]] = Counter()
        self._landings: dict[tuple[int, int, int], Place] = {}
        # For each chunk, the block and step that last wrote it, and those that have read it since.
        self._addresses = program.addresses()
        self._writers: dict[int, tuple[int, int]] = {}
        self._readers: dict[int, list[tuple[int, int]]] = {}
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

    def add(self, move: Move, sending: int, receiving: int, follows: int | None) -> None:
        """Its send waits for all that the block which it `follows` has so far."""
        _, _, sender, receiver, length, source, target, addend = move
        landing, starts = target, self._addresses[receiver]
        if addend and self.dialect.has_fused:
            self._append(receiver, receiving, "rrc", addend, target, length)
        elif addend:
            if starts[addend.buffer] + addend.chunk == starts[target.buffer] + target.chunk:
                addend = landing = self._landing(receiver, receiving, length)
            self._append(receiver, receiving, "r", source, landing, length)
            self._append(receiver, receiving, "re", addend, target, length)
        else:
            self._append(receiver, receiving, "r", source, target, length)
        self._append(sender, sending, "s", source, landing, length, follows)

    def _landing(self, rank: int, block: int, length: int) -> Place:
        """Scratch where a block puts each term before it adds it."""
        if (rank, block, length) not in self._landings:
            self._landings[rank, block, length] = Place(SCRATCH, self.scratch[rank])
            self.scratch[rank] += length
        return self._landings[rank, block, length]

    def _append(
        self,
        rank: int,
        block: int,
        operation: str,
        source: Place,
        target: Place,
        length: int,
        follows: int | None = None,
    ) -> None:
        starts, writers, readers = self._addresses[rank], self._writers, self._readers
        blocks, earlier = self.blocks[rank], list[tuple[int, int]]()
        steps, read, written, after = blocks[block].steps, _NOTHING, _NOTHING, None
        if follows is not None:
            earlier.append((follows, len(blocks[follows].steps) - 1))
        if operation != "r":
            first = starts[source.buffer] + source.chunk
            for chunk in (read := range(first, first + length)):
                if (writer := writers.get(chunk)) and writer[0] != block:
                    earlier.append(writer)
        if operation != "s":
            first = starts[target.buffer] + target.chunk
            for chunk in (written := range(first, first + length)):
                if chunk in readers:  # They have waited for its last writer.
                    earlier += [reader for reader in readers[chunk] if reader[0] != block]
                elif (writer := writers.get(chunk)) and writer[0] != block:
                    earlier.append(writer)
        for last in dict(sorted(earlier)).items() if len(earlier) > 1 else earlier:
            if after:
                steps.append(Step("nop", *_NOWHERE, 0, after))
            after, theirs = last, blocks[last[0]].steps
            if not (awaited := theirs[last[1]]).is_awaited:
                theirs[last[1]] = Step._make((*awaited[:5], True))
        here = block, len(steps)
        steps.append(Step(operation, source, target, length, after, False))
        for chunk in read:
            readers.setdefault(chunk, []).append(here)
        for chunk in written:
            writers[chunk] = here
            readers.pop(chunk, None)
