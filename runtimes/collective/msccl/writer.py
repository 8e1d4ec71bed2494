"""From moves of chunks to an MSCCL program that keeps within a runtime's limits.

Each connection has a sending block and a receiving block of its own, and every block takes its
moves in the one order of the whole program. The first unfinished move can therefore always go
on, so there is no deadlock however short the FIFOs are.

A runtime pipelines by running each block again for each slice of the chunks. Moves of different
levels overlap only if they are in different blocks, so levels get as many stages as blocks allow.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping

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
from tightcut.runtimes.collective.symbolic import MAX_THREADS

# Blocks spin while they wait, so all must be resident at once. An A100 has this many SMs.
MAX_RESIDENT_BLOCKS = 108


def to_msccl(
    program: ChunkProgram, dialect: Dialect, lanes: int, attributes: Mapping[str, str]
) -> tuple[Algorithm, int]:
    """The algorithm and its number of stages. `lanes` copies of each connection share its moves."""
    connections, stages = _connect(program, dialect, lanes)
    writer = _Writer(program, dialect)
    blocks_of: dict[Move, tuple[int, int]] = {}
    for moves in connections:
        blocks_of |= dict.fromkeys(moves, writer.open(moves[0].sender, moves[0].receiver))
    for move in program.moves:
        writer.add(move, *blocks_of[move])
    shape, used = program.shape, writer.channels
    sizes = shape.size(INPUT), shape.size(OUTPUT)
    gpus = [Gpu((*sizes, writer.scratch[r]), writer.blocks[r]) for r in range(shape.ranks)]
    own = {
        "nchannels": used,
        "nchunksperloop": shape.chunks,
        "ngpus": shape.ranks,
        "coll": dialect.word_for(shape.collective),
        "inplace": int(shape.in_place),
        "outofplace": int(not shape.in_place),
    }
    return Algorithm({**attributes, **{k: str(v) for k, v in own.items()}}, gpus), stages


def _steps_to_receive(move: Move, dialect: Dialect) -> int:
    return 1 if move.addend is None or dialect.has_fused else 2


def _connect(program: ChunkProgram, dialect: Dialect, lanes: int) -> tuple[list[list[Move]], int]:
    limits = {
        "blocks per GPU": dialect.blocks,
        "resident blocks per GPU": MAX_RESIDENT_BLOCKS,
        "blocks per GPU that the check can follow": MAX_THREADS // program.shape.ranks,
    }
    kind, most = min(limits.items(), key=lambda item: item[1])
    levels = program.moves[-1].level + 1
    copying = Counter(copy.rank for copy in program.copies)
    for stages in range(min(levels, dialect.channels), 0, -1):
        by_key: dict[tuple[int, ...], list[list[Move]]] = defaultdict(list)
        room: dict[tuple[int, ...], int] = defaultdict(int)
        for move in program.moves:
            stage, lane = move.level * stages // levels, move.flow // move.length % lanes
            key = move.sender, move.receiver, stage, lane
            if room[key] < _steps_to_receive(move, dialect):
                by_key[key].append([])
                room[key] = dialect.steps
            room[key] -= _steps_to_receive(move, dialect)
            by_key[key][-1].append(move)
        connections = [moves for own in by_key.values() for moves in own]
        pairs = Counter((moves[0].sender, moves[0].receiver) for moves in connections)
        blocks = copying + Counter(rank for pair in pairs.elements() for rank in pair)
        has_channels = max(pairs.values()) <= dialect.channels
        if max(blocks.values()) <= most and (has_channels or stages == 1):
            return connections, stages
    raise over_limit(kind, max(blocks.values()), most, of_peers=True)


class _Writer:
    def __init__(self, program: ChunkProgram, dialect: Dialect) -> None:
        self.dialect, self.scratch, self.channels = dialect, defaultdict(int, program.scratch), 1
        self.in_place = program.shape.in_place
        self.blocks: dict[int, list[Block]] = defaultdict(list)
        self._connections: set[tuple[int, int, int]] = set()
        self._sending: Counter[tuple[int, int]] = Counter()  # Blocks, by rank and channel.
        self._receiving: Counter[tuple[int, int]] = Counter()
        self._last_write: dict[tuple[int, int], tuple[int, int]] = {}
        self._copied: dict[int, tuple[int, int]] = {}
        for rank, length, source, target in program.copies:
            self.blocks[rank].append(Block(-1, -1, 0, []))
            for at in range(0, length, msccl.MAX_COUNT):
                count = min(msccl.MAX_COUNT, length - at)
                step = Step("cpy", source.moved(at), target.moved(at), count)
                done = self._append(rank, len(self.blocks[rank]) - 1, step)
            if program.copies_come_first:
                self._copied[rank] = done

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
        _, flow, sender, receiver, length, source, target, addend = move
        ready = self._last_write.get((sender, flow), self._copied.get(sender))
        summed = self._last_write.get((receiver, flow))
        landing = target
        if addend is None:
            steps = [Step("r", source, target, length, self._copied.get(receiver))]
        elif self.dialect.has_fused:
            steps = [Step("rrc", addend, target, length, summed)]
        else:
            # The first term may land where the sum is kept, unless the rank's own is there.
            if summed or (self.in_place and target.buffer in (INPUT, OUTPUT)):
                landing = addend = Place(SCRATCH, self.scratch[receiver])
                self.scratch[receiver] += length
            steps = [Step("r", source, landing, length), Step("re", addend, target, length, summed)]
        self._append(sender, sending, Step("s", source, landing, length, ready))
        for step in steps:
            self._last_write[receiver, flow] = self._append(receiver, receiving, step)

    def _append(self, rank: int, block: int, step: Step) -> tuple[int, int]:
        steps = self.blocks[rank][block].steps
        if step.after and step.after[0] == block:
            step = step._replace(after=None)
        if step.after:
            awaited, position = self.blocks[rank][step.after[0]].steps, step.after[1]
            awaited[position] = awaited[position]._replace(is_awaited=True)
        steps.append(step)
        return block, len(steps) - 1
