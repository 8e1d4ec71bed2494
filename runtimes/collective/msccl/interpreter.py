"""Interprets an MSCCL program symbolically, with the bounded FIFOs of its protocol."""

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from tightcut.instances.collective.problem import Collective
from tightcut.instances.errors import InputError, choose, quoted
from tightcut.instances.exact import whole
from tightcut.runtimes.collective.chunks import MAX_BUFFER_CHUNKS, Shape
from tightcut.runtimes.collective.msccl import program as msccl
from tightcut.runtimes.collective.msccl.program import Algorithm, Block, Step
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

_MSCCL_DEFAULT_MAX_BYTES = 1 << 27  # What MSCCL takes for a file without maxBytes.
_MAX_STEPS = 900  # With up to 71 messages in each, a block's time then fits its clock.

_STEP_NAMES = [f"step {position}" for position in range(_MAX_STEPS)]

_StepKey = tuple[int, int, int]  # A rank, a block and a position in it.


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


def _awaited(rank: int, step: Step, flagged: list[list[tuple[int, int]]]) -> _StepKey | None:
    """The step whose flag releases this one; at position -1 if there is none."""
    if step.after is None:
        return None
    if step.after[0] >= len(flagged):
        raise ProgramFault("structure", f"gpu {rank} has no tb {step.after[0]} to depend on")
    return rank, step.after[0], msccl.releasing_step(step.after, flagged)


@dataclass(eq=False)
class _Connection:
    """Each message holds the `cnt` of its step, its values, and what its sender had seen."""

    sender: Thread | None = None
    receiver: Thread | None = None
    messages: deque[tuple[int, list[Value], VectorClock | None]] = field(default_factory=deque)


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
        # How many will wait for a step, and its clock while any still will.
        self.waiters: Counter[_StepKey] = Counter()
        self.flags: dict[_StepKey, VectorClock] = {}

    def run(self, root: int | None) -> int | None:
        programs = {}
        for rank, gpu in enumerate(self.algorithm.gpus):
            flagged = [msccl.flagged_steps(block) for block in gpu.blocks]
            for number, block in enumerate(gpu.blocks):
                self.connect(rank, self.threads[rank][number], block)
                awaited = [_awaited(rank, step, flagged) for step in block.steps]
                self.waiters.update(key for key in awaited if key)
                programs[self.threads[rank][number]] = self.execute(rank, number, awaited)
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
        for step in block.steps:
            if step.operation != "nop" and not 1 <= step.length <= msccl.MAX_COUNT:
                raise refuse(f"has a step with cnt {step.length}, outside 1 to {msccl.MAX_COUNT}")

    def execute(self, rank: int, number: int, awaited: list[_StepKey | None]) -> Iterator[Wait]:
        thread, block = self.threads[rank][number], self.algorithm.gpus[rank].blocks[number]
        flags, waiters, at_once = self.flags, self.waiters, self.chunks_per_message
        source = self.connections.get((block.receive, rank, block.channel))
        target = self.connections.get((rank, block.send, block.channel))
        sender, receiver = source.sender if source else None, target.receiver if target else None
        for_data = Wait(source, sender, f"a message from gpu {block.receive}")
        for_room = Wait(target, receiver, f"room in its FIFO to gpu {block.send}")
        for position, (step, key) in enumerate(zip(block.steps, awaited, strict=True)):
            thread.doing = _STEP_NAMES[position]
            if key and step.after:
                while key not in flags:
                    why = f"tb {key[1]} step {step.after[1]}"
                    if key[2] < 0:
                        yield Wait(key, None, f"{why}, which lacks hasdep")
                    else:
                        yield Wait(key, self.threads[rank][key[1]], why)
                waiters[key] = left = waiters[key] - 1
                thread.learn(flags[key] if left else flags.pop(key))
            inward = source if step.operation in msccl.RECEIVING else None
            outward = target if step.operation in msccl.SENDING else None
            for start in range(0, step.length, at_once) if step.operation != "nop" else ():
                # A fused step needs data and room at the same time.
                while inward and not inward.messages:
                    yield for_data
                while outward and len(outward.messages) >= self.slots:
                    yield for_room
                self.handle(rank, thread, block, step, start, inward, outward)
            if step.is_awaited and (own := (rank, number, position)) in waiters:
                flags[own] = thread.seen()
                self.machine.wake(own)
        del thread.clock  # Thousands of clocks would otherwise be kept.

    def handle(
        self,
        rank: int,
        thread: Thread,
        block: Block,
        step: Step,
        start: int,
        inward: _Connection | None,
        outward: _Connection | None,
    ) -> None:
        """One message's worth of a step, from its chunk `start` on."""
        arrived, values = list[Value](), list[Value]()
        if inward:
            length, arrived, clock = inward.messages.popleft()
            if length != step.length:
                cause = f"receives {step.length} chunks, but gpu {block.receive} sends {length}"
                raise ProgramFault("structure", f"{thread} {cause}")
            if clock is not None:
                thread.learn(clock)
            self.machine.wake(inward)
        for at in range(start, min(step.length, start + self.chunks_per_message)):
            value = arrived[at - start] if arrived else None
            values.append(self.compute(rank, thread, step, at, value))
        thread.tick()
        if outward:
            outward.messages.append((step.length, values, None if self.is_local else thread.seen()))
            self.machine.wake(outward)

    def compute(self, rank: int, thread: Thread, step: Step, at: int, value: Value | None) -> Value:
        source = None
        if step.operation in msccl.READING:
            source = self.memory.cell(rank, step.source.moved(at) if at else step.source, by=thread)
            value = source.read(thread) if value is None else added(value, source.read(thread))
        assert value is not None
        if step.operation in msccl.WRITING:
            target = self.memory.cell(rank, step.target.moved(at) if at else step.target, by=thread)
            if step.operation == "re":
                value = added(target.read(thread), value)
            if step.operation != "cpy" or target is not source:  # That would change nothing.
                self.memory.store(thread, target, value)
        return value
