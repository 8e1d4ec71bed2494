"""Interprets an MSCCL program symbolically, with the bounded FIFOs of its protocol."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from tightcut.instances.collective.problem import Collective
from tightcut.instances.errors import InputError, choose, quoted
from tightcut.instances.exact import whole
from tightcut.runtimes.collective.chunks import MAX_BUFFER_CHUNKS, Place, Shape
from tightcut.runtimes.collective.msccl import program as msccl
from tightcut.runtimes.collective.msccl.program import Algorithm, Block, Gpu
from tightcut.runtimes.collective.symbolic import (
    Machine,
    Memory,
    ProgramFault,
    Thread,
    Value,
    VectorClock,
    Wait,
    added,
)
from tightcut.runtimes.long_work import watched

_MSCCL_DEFAULT_MAX_BYTES = 1 << 27  # What MSCCL takes for a file without maxBytes.
_MAX_STEPS = 900  # With up to 71 messages in each, a block's time then fits its clock.

_STEP_NAMES = [f"step {position}" for position in range(_MAX_STEPS)]
# Whether each type of step receives, reads, writes and sends.
_EFFECTS = {
    name: [name in own for own in (msccl.RECEIVING, msccl.READING, msccl.WRITING, msccl.SENDING)]
    for name in msccl.OPERATIONS
}


def shapes_of(algorithm: Algorithm) -> list[Shape]:
    """The shape of the collective in place, out of place or both, as the file allows."""
    collective = choose(Collective, algorithm.attributes["coll"], "collective")
    ranks = len(algorithm.gpus)
    chunks = whole(algorithm.number("nchunksperloop"), "nchunksperloop", 1, MAX_BUFFER_CHUNKS)
    placements = [bool(algorithm.number("inplace"))]
    if placements[0] and algorithm.number("outofplace"):
        placements.append(False)
    shapes = [Shape(collective, ranks, chunks, in_place) for in_place in placements]
    if collective.is_divided and chunks % ranks:
        raise InputError(f"nchunksperloop, {chunks}, is no multiple of ngpus, {ranks}")
    if algorithm.attributes["proto"] not in msccl.PROTOCOLS:
        raise InputError(
            f"proto must be Simple, LL or LL128, not {quoted(algorithm.attributes['proto'])}"
        )
    return shapes


def traffic_of(algorithm: Algorithm) -> Counter[tuple[int, int]]:
    """The chunks that each rank sends to each other."""
    traffic: Counter[tuple[int, int]] = Counter()
    for rank, gpu in enumerate(algorithm.gpus):
        for block in gpu.blocks:
            sending = (step for step in block.steps if step.operation in msccl.SENDING)
            traffic[rank, block.send] += sum(step.length for step in sending)
    return +traffic


def interpret(algorithm: Algorithm, shape: Shape, root: int | None) -> int | None:
    """Raise `ProgramFault` unless it is right at the largest size allowed. Return its root."""
    return _interpret(algorithm, shape, root, _chunks_per_message(algorithm, shape)[-1])


def deadlocks_from(algorithm: Algorithm, shape: Shape) -> int | None:
    """The least size that the file allows at which it deadlocks, in bytes.

    Small chunks go several to a message, so a step needs more of its FIFO as the size grows.
    """
    payload = msccl.PROTOCOLS[algorithm.attributes["proto"]].payload
    lengths = {
        step.length for gpu in algorithm.gpus for block in gpu.blocks for step in block.steps
    }
    tried = None
    for at_once in (allowed := _chunks_per_message(algorithm, shape)):
        if tried == (tried := [-(-length // at_once) for length in lengths]):
            continue
        try:
            _interpret(algorithm, shape, None, at_once)
        except ProgramFault as fault:
            if fault.kind == "deadlock" and at_once == allowed[0]:
                return algorithm.number("minBytes")
            if fault.kind == "deadlock":
                return (payload // (at_once + 1) + 1) * shape.chunks
    return None


def size_range(algorithm: Algorithm) -> tuple[int, int | None]:
    """The least and the greatest size that a file is used for."""
    largest = algorithm.number("maxBytes", _MSCCL_DEFAULT_MAX_BYTES)
    return algorithm.number("minBytes"), largest if largest > 0 else None


def _chunks_per_message(algorithm: Algorithm, shape: Shape) -> range:
    """From the least size allowed to the greatest."""
    protocol, (least, most) = msccl.PROTOCOLS[algorithm.attributes["proto"]], size_range(algorithm)
    last = protocol.chunks_per_message(max(1, most // shape.chunks)) if most else 1
    first = protocol.chunks_per_message(max(1, least / shape.chunks))
    return range(max(first, last), last - 1, -1)


def _interpret(algorithm: Algorithm, shape: Shape, root: int | None, at_once: int) -> int | None:
    """Flags alone order most programs, and then a block's clock need cover only its own GPU."""
    try:
        return _Interpreter(algorithm, shape, at_once, is_local=True).run(root)
    except ProgramFault as fault:
        if fault.kind != "race":
            raise
    return _Interpreter(algorithm, shape, at_once, is_local=False).run(root)


@dataclass(eq=False, slots=True)
class _Flag:
    """So many `waiters` have yet to learn the `clock` of the step that raises it."""

    waiters: int = 0
    clock: VectorClock | None = None


@dataclass(eq=False, slots=True)
class _Connection:
    """Each message holds the `cnt` of its step, its values, and what its sender had seen."""

    sender: Thread | None = None
    receiver: Thread | None = None
    messages: list[tuple[int, list[Value], VectorClock | None]] = field(default_factory=list)


def _flags(rank: int, gpu: Gpu) -> tuple[list[list[_Flag | None]], list[dict[int, _Flag]]]:
    """By block and position, the flag that each step waits for, and those that steps raise.

    A wait that no step ends is for the flag at position -1.
    """
    releasing = [*map(msccl.releasing_steps, gpu.blocks)]
    raised: list[dict[int, _Flag]] = [defaultdict(_Flag) for _ in gpu.blocks]

    def flag_for(block: int, step: int) -> _Flag:
        if block >= len(releasing):
            raise ProgramFault("structure", f"gpu {rank} has no tb {block} to depend on")
        step, positions = step if step > 0 else 0, releasing[block]
        flag = raised[block][positions[step] if step < len(positions) else -1]
        flag.waiters += 1
        return flag

    awaited = [[flag_for(*s.after) if s.after else None for s in own.steps] for own in gpu.blocks]
    return awaited, raised


class _Interpreter:
    """If it `is_local`, messages order nothing: it misses no race, but may see one too many."""

    def __init__(
        self, algorithm: Algorithm, shape: Shape, chunks_per_message: int, *, is_local: bool
    ) -> None:
        self.algorithm, self.is_local = algorithm, is_local
        self.memory = Memory(shape, {rank: gpu.sizes[2] for rank, gpu in enumerate(algorithm.gpus)})
        counts = [len(gpu.blocks) for gpu in algorithm.gpus]
        self.machine = Machine(max(counts) if is_local else sum(counts))
        self.slots = msccl.PROTOCOLS[algorithm.attributes["proto"]].slots
        self.chunks_per_message = chunks_per_message
        self.connections: dict[tuple[int, int, int], _Connection] = {}
        self.threads = [
            [
                self.machine.new_thread(f"gpu {rank} tb {number}", number if is_local else None)
                for number in range(count)
            ]
            for rank, count in enumerate(counts)
        ]

    def run(self, root: int | None) -> int | None:
        programs = {}
        for rank, gpu in enumerate(watched(self.algorithm.gpus, 16)):
            awaited, raised = _flags(rank, gpu)
            for number, (thread, block) in enumerate(
                zip(self.threads[rank], gpu.blocks, strict=True)
            ):
                self.connect(rank, thread, block)
                programs[thread] = self.execute(rank, number, awaited[number], raised)
        self.machine.run(programs)
        for (_, receiver, channel), connection in self.connections.items():
            if connection.messages and connection.sender:
                message = f"a message to gpu {receiver} on channel {channel}"
                cause = f"{connection.sender.name} sends {message} that is never received"
                raise ProgramFault("deadlock", cause)
        return self.memory.check_result(root)

    def connect(self, rank: int, thread: Thread, block: Block) -> None:
        def refuse(cause: str) -> ProgramFault:
            return ProgramFault("structure", f"{thread.name} {cause}")

        if len(block.steps) > _MAX_STEPS:
            raise refuse(f"has {len(block.steps):,} steps, far more than any runtime takes")
        lengths = [step.length for step in block.steps if step.operation != "nop"]
        for end, peer, users in (
            ("sender", block.send, msccl.SENDING),
            ("receiver", block.receive, msccl.RECEIVING),
        ):
            if peer == rank or not -1 <= peer < len(self.threads):
                raise refuse(f"has {peer} as a peer")
            if peer == -1:
                if any(step.operation in users for step in block.steps):
                    raise refuse(f"is a {end} without a peer")
                continue
            if not 0 <= block.channel < self.algorithm.number("nchannels"):
                raise refuse(f"is on channel {block.channel}, which nchannels leaves unconnected")
            key = (rank, peer, block.channel) if end == "sender" else (peer, rank, block.channel)
            connection = self.connections.setdefault(key, _Connection())
            if other := getattr(connection, end):
                raise refuse(f"shares its connection with {other.name}")
            setattr(connection, end, thread)
        for length in set(lengths):
            if not 1 <= length <= msccl.MAX_COUNT:
                raise refuse(f"has a step with cnt {length}, outside 1 to {msccl.MAX_COUNT}")
        self.memory.count(sum(lengths))

    def execute(
        self, rank: int, number: int, awaited: list[_Flag | None], raised: list[dict[int, _Flag]]
    ) -> Iterator[Wait]:
        thread, block = self.threads[rank][number], self.algorithm.gpus[rank].blocks[number]
        wake, at_once, own_flags = self.machine.wake, self.chunks_per_message, raised[number]
        inward = self.connections.get((block.receive, rank, block.channel)) or _Connection()
        outward = self.connections.get((rank, block.send, block.channel)) or _Connection()
        for_data = Wait(inward, inward.sender, f"a message from gpu {block.receive}")
        for_room = Wait(outward, outward.receiver, f"room in its FIFO to gpu {block.send}")
        for position, (operation, source, target, length, after, _) in enumerate(block.steps):
            thread.doing = _STEP_NAMES[position]
            if (flag := awaited[position]) and after:
                while flag.clock is None:
                    why = f"tb {after[0]} step {after[1]}"
                    if raised[after[0]].get(-1) is flag:
                        yield Wait(flag, None, f"{why}, which lacks hasdep")
                    else:
                        yield Wait(flag, self.threads[rank][after[0]], why)
                thread.learn(flag.clock)
                flag.waiters -= 1
                if not flag.waiters:  # Millions of clocks would otherwise be kept.
                    flag.clock = None
            receives, reads, writes, sends = _EFFECTS[operation]
            for start in range(0, length, at_once) if operation != "nop" else ():
                # A fused step needs data and room at the same time.
                while receives and not inward.messages:
                    yield for_data
                while sends and len(outward.messages) >= self.slots:
                    yield for_room
                values: list[Value] = []
                if receives:
                    sent, values, clock = inward.messages.pop(0)
                    if sent != length:
                        cause = f"receives {length} chunks, but gpu {block.receive} sends {sent}"
                        raise ProgramFault("structure", f"{thread} {cause}")
                    if clock is not None:
                        thread.learn(clock)
                    wake(inward)
                chunks = range(start, length if length < start + at_once else start + at_once)
                places = source if reads else None, target if writes else None
                self.compute(rank, thread, operation, *places, chunks, values)
                thread.tick()
                if sends:
                    outward.messages.append(
                        (length, values, None if self.is_local else thread.seen())
                    )
                    wake(outward)
            if position in own_flags:
                own_flags[position].clock = thread.seen()
                wake(own_flags[position])
        del thread.clock

    def compute(
        self,
        rank: int,
        thread: Thread,
        operation: str,
        source: Place | None,
        target: Place | None,
        chunks: range,
        values: list[Value],
    ) -> None:
        """Some `chunks` of a step. `values` has those that arrived, and gets those to be sent."""
        memory, read = self.memory, None
        for position, at in enumerate(chunks):
            if source:
                read = memory.cell(rank, source.buffer, source.chunk + at, thread)
                if position < len(values):
                    values[position] = added(values[position], read.read(thread))
                else:
                    values.append(read.read(thread))
            if target:
                written = memory.cell(rank, target.buffer, target.chunk + at, thread)
                if operation == "re":
                    values[position] = added(written.read(thread), values[position])
                if operation != "cpy" or written is not read:  # That would change nothing.
                    memory.store(thread, written, values[position])
