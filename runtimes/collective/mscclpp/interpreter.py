"""Interprets an MSCCL++ execution plan (0.8 and later) symbolically.

Within a block only a `nop` or a barrier orders anything: a signal publishes what was done before
the last one, and a wait covers what is done after the next. A port's puts are done by a proxy, in
order with that port's signals. A rank's memory is its caller's until its blocks start and once
they end, so a missing handshake shows as a race. Pipelines are run on two slices of each chunk.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterator
from functools import reduce

from tightcut.instances.errors import InputError, quoted
from tightcut.instances.exact import whole
from tightcut.runtimes.collective.chunks import MAX_BUFFER_CHUNKS, Place
from tightcut.runtimes.collective.mscclpp.plan import MEMORY, PORT, Json, operations_of, shape_of
from tightcut.runtimes.collective.symbolic import (
    Cell,
    Machine,
    Memory,
    ProgramFault,
    Thread,
    VectorClock,
    Wait,
    added,
)

SLICES = 2  # The fewest with which one turn of a pipeline can race with the next.

_SUMS = ("copy", "re", "res", "rre", "rres")
_PUTS = ("put", "pws", "pwsf")

# One end of a channel: this rank, the peer, the type, and which of their channels it is.
_End = tuple[int, int, str, int]


class PlanInterpreter:
    def __init__(self, plan: Json) -> None:
        if plan["protocol"] == "LL":
            raise InputError("plans for the LL protocol, with its packets, are not interpreted")
        self.gpus, shape = plan["gpus"], shape_of(plan)
        self.ends = [_channel_ends(rank, gpu) for rank, gpu in enumerate(self.gpus)]
        others = sum(
            len(gpu["threadblocks"]) + len(ends[PORT])
            for gpu, ends in zip(self.gpus, self.ends, strict=True)
        )
        self.machine = Machine(shape.ranks + others)
        self.callers = {
            rank: self.machine.new_thread(f"the caller on gpu {rank}")
            for rank in range(shape.ranks)
        }
        scratch = {rank: gpu["scratch_chunks"] for rank, gpu in enumerate(self.gpus)}
        self.memory = Memory(shape, scratch, SLICES, self.callers)
        self.signals: dict[Hashable, deque[VectorClock]] = defaultdict(deque)
        self.traffic: Counter[tuple[int, int]] = Counter()  # In slices.
        self.owners: dict[Hashable, Thread] = {}
        self.proxies: dict[Hashable, Thread] = {}
        self.arrivals: dict[Hashable, list[VectorClock]] = defaultdict(list)

    def run(self, root: int | None) -> int | None:
        """Raise `ProgramFault` unless the plan is right. Return its root."""
        for caller in self.callers.values():
            caller.tick()
        blocks = [
            _Block(self, rank, own)
            for rank, gpu in enumerate(self.gpus)
            for own in gpu["threadblocks"]
        ]
        self.machine.run({block.thread: block.execute() for block in blocks})
        for key, left in self.signals.items():
            if left:
                cause = "sends a signal that is never awaited, and so upsets the next launch"
                raise ProgramFault("deadlock", f"{self.owners[key].name} {cause}")
        for (rank, *_), cell in self.memory.cells.items():
            cell.write(self.callers[rank], cell.value, "takes")
        return self.memory.check_result(root)


def _channel_ends(rank: int, gpu: Json) -> dict[str, list[_End]]:
    """A GPU's ends of its channels, by type and then by id."""
    ends: dict[str, list[_End]] = defaultdict(list)
    counts: Counter[tuple[int, str]] = Counter()
    for entry in gpu["channels"]:
        if (kind := entry["channel_type"]) not in (MEMORY, PORT):
            raise InputError(f"channels of type {quoted(kind)} are not interpreted")
        for peer in entry["connected_to"]:
            ends[kind].append((rank, peer, kind, counts[peer, kind]))
            counts[peer, kind] += 1
    return ends


class _Block:
    def __init__(self, plan: PlanInterpreter, rank: int, block: Json) -> None:
        self.plan, self.rank, self.operations = plan, rank, block["ops"]
        self.thread = plan.machine.new_thread(f"gpu {rank} block {block['id']}")
        self.thread.learn(plan.callers[rank].seen())
        self.heard: list[VectorClock] = []
        # Different threads queue a port's puts and its signal, so only a nop orders the two.
        self.before_puts: dict[Hashable, VectorClock] = {}
        self.barriers: Counter[int] = Counter()
        self.channels = {
            own["channel_type"]: [
                plan.ends[rank][own["channel_type"]][i] for i in own["channel_ids"]
            ]
            for own in block["channels"]
        }
        self.buffers = {
            own["access_channel_type"]: [
                plan.gpus[rank]["remote_buffers"][i] for i in own["remote_buffer_ids"]
            ]
            for own in block.get("remote_buffer_refs", ())
        }
        # Signals are anonymous, so only one block can count those of a channel.
        for op in (op for op in operations_of(block) if op["name"] not in ("put", *_SUMS)):
            for index in op.get("channel_ids", ()):
                end = self.channels[op["channel_type"]][index]
                if (other := plan.owners.setdefault(end, self.thread)) is not self.thread:
                    raise ProgramFault("race", f"{self.thread} shares a channel with {other}")

    def execute(self) -> Iterator[Wait]:
        for position, operation in enumerate(self.operations):
            if operation["name"] != "pipeline":
                yield from self.perform(operation, f"op {position}", None)
                continue
            length = whole(operation["iter_context"]["num_chunks"], "num_chunks", 1, 256)
            for inner in operation["ops"]:
                entries = *inner.get("src_buff", ()), *inner.get("dst_buff", ())
                if any(entry["size"] != length for entry in entries):
                    cause = f"op {position} has a size other than num_chunks"
                    raise ProgramFault("structure", f"{self.thread.name} {cause}")
            for turn in range(length * SLICES):
                for index, inner in enumerate(operation["ops"]):
                    yield from self.perform(inner, f"op {position}.{index}", turn)
        self.synchronise()
        self.plan.callers[self.rank].learn(self.thread.seen())

    def synchronise(self) -> None:
        self.thread.tick()
        self.before_puts.clear()
        while self.heard:
            self.thread.learn(self.heard.pop())

    def perform(self, operation: Json, doing: str, turn: int | None) -> Iterator[Wait]:
        name, plan, self.thread.doing = operation["name"], self.plan, doing
        kind = operation.get("channel_type", MEMORY)
        ends = [self.channels[kind][i] for i in operation.get("channel_ids", ())]
        if name == "nop":
            self.synchronise()
        elif name in ("signal", "rlxsignal"):
            for end in ends:
                self.signal(end, publishes=name == "signal")
        elif name in ("wait", "rlxwait"):
            for rank, peer, _, number in ends:
                while not plan.signals[key := (peer, rank, kind, number)]:
                    yield Wait(key, plan.owners.get(key), f"a signal from gpu {peer}")
                self.heard.append(plan.signals[key].popleft())
        elif name == "barrier":
            yield from self.meet(operation["barrier_id"], operation["num_threadblocks"])
        elif name in _PUTS:
            self.put(operation, ends if kind == PORT else None, turn)
        elif name in _SUMS:
            self.add(operation, kind, turn)
        else:
            raise InputError(f"the operation {quoted(name)} is not interpreted")

    def add(self, operation: Json, kind: str, turn: int | None) -> None:
        """Store the sum of the sources in each target, slice by slice."""
        sources = [self.cells(entry, kind, turn, is_read=True) for entry in operation["src_buff"]]
        targets = [self.cells(entry, kind, turn) for entry in operation["dst_buff"]]
        for cells in zip(*sources, *targets, strict=True):
            total = reduce(added, [cell.read(self.thread) for cell in cells[: len(sources)]])
            for cell in cells[len(sources) :]:
                self.plan.memory.store(self.thread, cell, total)

    def proxy(self, end: Hashable) -> Thread:
        """A port's proxy thread, ordered after all that this block has done so far."""
        if end not in self.plan.proxies:
            self.plan.proxies[end] = self.plan.machine.new_thread(
                f"the proxy of {self.thread.name}"
            )
        proxy = self.plan.proxies[end]
        proxy.learn(self.thread.seen())
        proxy.doing = self.thread.doing
        return proxy

    def signal(self, end: _End, *, publishes: bool = True) -> None:
        speaker = self.proxy(end) if end[2] == PORT else self.thread
        published = self.before_puts.get(end, speaker.seen()) if publishes else self.started()
        self.plan.signals[end].append(published)
        self.plan.machine.wake(end)

    def started(self) -> VectorClock:
        """All that a relaxed signal tells: that its rank has begun."""
        clock = 0 * self.thread.clock
        clock[self.plan.callers[self.rank].number] = 1
        return clock

    def meet(self, barrier: int, blocks: int) -> Iterator[Wait]:
        self.synchronise()
        self.barriers[barrier] += 1
        arrived = self.plan.arrivals[key := (self.rank, barrier, self.barriers[barrier])]
        arrived.append(self.thread.seen())
        self.plan.machine.wake(key)
        while len(arrived) < blocks:
            yield Wait(key, None, f"barrier {barrier}")
        self.heard += arrived
        self.synchronise()

    def put(self, operation: Json, ports: list[_End] | None, turn: int | None) -> None:
        kind = MEMORY if ports is None else PORT
        pairs = zip(operation["src_buff"], operation["dst_buff"], strict=True)
        if ports is None and len({entry["type"] for entry in operation["src_buff"]}) > 1:
            raise ProgramFault("structure", f"{self.thread} puts from more than one buffer")
        for index, (source, target) in enumerate(pairs):
            thread = self.thread if ports is None else self.proxy(ports[index])
            read, written = self.cells(source, kind, turn), self.cells(target, kind, turn)
            for old, new in zip(read, written, strict=True):
                if ports is not None and new.name[0] != ports[index][1]:
                    raise ProgramFault(
                        "structure", f"{self.thread} puts through a port to another rank"
                    )
                self.plan.memory.store(thread, new, old.read(thread))
            if ports is not None:
                if operation["name"] == "put":
                    self.before_puts.setdefault(ports[index], thread.seen())
                thread.tick()
                if operation["name"] != "put":
                    self.signal(ports[index])
                if operation["name"] == "pwsf":
                    self.heard.append(thread.seen())

    def cells(self, entry: Json, kind: str, turn: int | None, is_read: bool = False) -> list[Cell]:
        """The slices that an entry refers to: all of them, or the one of this turn."""
        remote = self.buffers[kind][entry["buffer_id"]] if "buffer_id" in entry else None
        rank, buffer = (remote["rank"], remote["type"]) if remote else (self.rank, entry["type"])
        size = entry["size"]
        if not 0 <= size <= MAX_BUFFER_CHUNKS:
            raise InputError(
                f"a size must be from 0 to {MAX_BUFFER_CHUNKS:,} chunks, not {quoted(size)}"
            )
        turns = range(size * SLICES) if turn is None else [turn]
        if remote:
            self.plan.traffic[(rank, self.rank) if is_read else (self.rank, rank)] += len(turns)
        start, cell = Place(buffer, entry["index"]), self.plan.memory.cell
        return [cell(rank, start.moved(at // SLICES), at % SLICES, self.thread) for at in turns]
