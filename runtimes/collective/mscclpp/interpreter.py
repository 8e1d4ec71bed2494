"""Interprets an MSCCL++ execution plan (0.8 and later) symbolically.

Within a block only a `nop` or a barrier orders anything: a signal publishes what was done before
the last one, and a wait covers what is done after the next. A port's puts are done by a proxy, in
order with that port's signals. A rank's memory is its caller's until its blocks start and once
they end, so a missing handshake shows as a race. Pipelines are run on two slices of each chunk.

A packet carries its own flag, so it needs no signal: its reader waits for it, and is then taken to
come after all that its writer had done. A switch channel reads the sum over its ranks, and writes
to them all.
"""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterator
from functools import reduce

from tightcut.instances.errors import InputError, quoted
from tightcut.instances.exact import whole
from tightcut.runtimes.collective.chunks import MAX_BUFFER_CHUNKS, SCRATCH
from tightcut.runtimes.collective.mscclpp.plan import (
    PACKETS,
    PORT,
    PUTS,
    SUMS,
    Channels,
    End,
    Json,
    References,
    operations_of,
    packet_transfers,
    ports_that_put,
    shape_of,
)
from tightcut.runtimes.collective.symbolic import (
    Cell,
    Machine,
    Memory,
    ProgramFault,
    Thread,
    Value,
    VectorClock,
    Wait,
    added,
)

_LEAST_SLICES = 2  # The fewest with which one turn of a pipeline can race with the next.
_MOST_SLICES = 256  # Blocks that share an operation each need slices of their own.


def threads_needed(plan: Json) -> int:
    """The callers, the blocks and the proxies."""
    return sum(
        1 + len(gpu["threadblocks"]) + ports_that_put(Channels(rank, gpu))
        for rank, gpu in enumerate(plan["gpus"])
    )


class PlanInterpreter:
    """After a run, `traffic` has the slices between ranks, and `switched` those of switch channels.

    The latter go by the channel's ranks, one of them, and whether they go up to the switch.
    """

    def __init__(self, plan: Json) -> None:
        self.gpus, shape = plan["gpus"], shape_of(plan)
        self.has_packets = plan["protocol"] == "LL"
        self.channels = [Channels(rank, gpu) for rank, gpu in enumerate(self.gpus)]
        groups = {
            whole(op["tbg_info"]["tbg_size"], "tbg_size", 1, _MOST_SLICES)
            for gpu in self.gpus
            for block in gpu["threadblocks"]
            for op in operations_of(block)
            if "tbg_info" in op
        }
        self.slices = whole(math.lcm(_LEAST_SLICES, *groups), "tbg_size", 1, _MOST_SLICES)
        self.machine = Machine(threads_needed(plan))
        self.callers = {
            rank: self.machine.new_thread(f"the caller on gpu {rank}")
            for rank in range(shape.ranks)
        }
        scratch = {rank: gpu["scratch_chunks"] for rank, gpu in enumerate(self.gpus)}
        self.memory = Memory(shape, scratch, self.slices, self.callers)
        self.signals: dict[Hashable, deque[VectorClock]] = defaultdict(deque)
        self.traffic: Counter[tuple[int, int]] = Counter()
        self.switched: Counter[tuple[tuple[int, ...], int, bool]] = Counter()
        self.owners: dict[Hashable, Thread] = {}
        self.proxies: dict[Hashable, Thread] = {}
        self.arrivals: dict[Hashable, list[VectorClock]] = defaultdict(list)
        self.packets: dict[Cell, tuple[Value, VectorClock]] = {}
        # A semaphore's count is what is left of its first value, and the clocks of its releases.
        self.unused = {
            (rank, number): int(own["init_value"])
            for rank, gpu in enumerate(self.gpus)
            for number, own in enumerate(gpu.get("semaphores", ()))
        }
        self.released: dict[tuple[int, int], deque[VectorClock]] = defaultdict(deque)

    def run(self, root: int | None) -> int | None:
        """Raise `ProgramFault` unless the plan is right. Return its root."""
        for caller in self.callers.values():
            caller.tick()
        at_first = dict(self.unused)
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
        for (rank, number), count in at_first.items():
            if self.unused[rank, number] + len(self.released[rank, number]) != count:
                cause = "does not end at its first value, and so upsets the next launch"
                raise ProgramFault("deadlock", f"semaphore {number} of gpu {rank} {cause}")
        for cell in self.memory.cells:
            cell.write(self.callers[cell.name[0]], cell.value, "takes")
        return self.memory.check_result(root)


class _Block:
    def __init__(self, plan: PlanInterpreter, rank: int, block: Json) -> None:
        self.plan, self.rank, self.operations = plan, rank, block["ops"]
        self.thread = plan.machine.new_thread(f"gpu {rank} block {block['id']}")
        self.thread.learn(plan.callers[rank].seen())
        self.heard: list[VectorClock] = []
        # Different threads queue a port's puts and its signal, so only a nop orders the two.
        self.before_puts: dict[Hashable, VectorClock] = {}
        self.barriers: Counter[int] = Counter()
        self.references = References(plan.channels[rank], block)
        # Signals are anonymous, so only one block can count those of a channel.
        for op in operations_of(block):
            for end in () if op["name"] in ("put", *SUMS, *PACKETS) else self.references.ends(op):
                if (other := plan.owners.setdefault(end, self.thread)) is not self.thread:
                    raise ProgramFault("race", f"{self.thread} shares a channel with {other}")

    def execute(self) -> Iterator[Wait]:
        for position, operation in enumerate(self.operations):
            if operation["name"] != "pipeline":
                yield from self.perform(operation, f"op {position}", None)
                continue
            length = whole(operation["iter_context"]["num_chunks"], "num_chunks", 1, 256)
            whole(operation["iter_context"]["unit_size"], "unit_size", 1, 1 << 32)
            for inner in operation["ops"]:
                entries = *inner.get("src_buff", ()), *inner.get("dst_buff", ())
                if any(entry["size"] != length for entry in entries):
                    cause = f"op {position} has a size other than num_chunks"
                    raise ProgramFault("structure", f"{self.thread.name} {cause}")
            for turn in range(length * self.plan.slices):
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
        ends = self.references.ends(operation)
        if name == "nop":
            self.synchronise()
        elif name in ("signal", "rlxsignal"):
            for end in ends:
                self.signal(end, publishes=name == "signal")
        elif name in ("wait", "rlxwait"):
            for rank, peer, kind, number in ends:
                while not plan.signals[key := (peer, rank, kind, number)]:
                    yield Wait(key, plan.owners.get(key), f"a signal from gpu {peer}")
                self.heard.append(plan.signals[key].popleft())
        elif name == "barrier":
            yield from self.meet(operation["barrier_id"], operation["num_threadblocks"])
        elif name in ("sem_acquire", "sem_release"):
            for number in operation["semaphore_ids"]:
                yield from self.count((self.rank, number), is_release=name == "sem_release")
        elif name == "flush":
            if "dst_buff" in operation:  # The kernel takes the number of channels from that.
                self.heard += [plan.proxies[end].seen() for end in ends if end in plan.proxies]
        elif name in PUTS:
            self.put(operation, ends if operation.get("channel_type") == PORT else None, turn)
        elif name == "get":
            for source, target in zip(operation["src_buff"], operation["dst_buff"], strict=True):
                if source["index"] != target["index"]:
                    cause = "gets between different offsets, which the kernel swaps"
                    raise ProgramFault("structure", f"{self.thread} {cause}")
                self.add(operation, [source], [target], turn)
        elif name in SUMS:
            self.add(operation, operation["src_buff"], operation["dst_buff"], turn)
        elif name in PACKETS:
            if not plan.has_packets or turn is not None:
                cause = "uses packets, which need the LL protocol and no pipeline"
                raise ProgramFault("structure", f"{self.thread} {cause}")
            for transfer in packet_transfers(operation):
                yield from self.add_packets(operation, *transfer)
        else:
            raise InputError(f"there is no operation {quoted(name)}")

    def count(self, semaphore: tuple[int, int], *, is_release: bool) -> Iterator[Wait]:
        plan, left = self.plan, self.plan.unused[semaphore]
        if is_release:
            plan.released[semaphore].append(self.thread.seen())
            plan.machine.wake(semaphore)
        elif left > 0:
            plan.unused[semaphore] -= 1
        else:
            while not plan.released[semaphore]:
                yield Wait(semaphore, None, f"semaphore {semaphore[1]}")
            self.heard.append(plan.released[semaphore].popleft())

    def add(self, operation: Json, read: list[Json], written: list[Json], turn: int | None) -> None:
        """Store the sum of the sources in each target, slice by slice."""
        sources = [own for e in read for own in self.cells(operation, e, turn, is_read=True)]
        targets = [own for entry in written for own in self.cells(operation, entry, turn)]
        for cells in zip(*sources, *targets, strict=True):
            total = reduce(added, [cell.read(self.thread) for cell in cells[: len(sources)]])
            for cell in cells[len(sources) :]:
                self.plan.memory.store(self.thread, cell, total)

    def add_packets(
        self, operation: Json, read: list[Json], written: list[Json], plain: int, unpacked: int
    ) -> Iterator[Wait]:
        """Likewise, where all but so many `plain` sources and `unpacked` targets are packets."""
        plan, thread = self.plan, self.thread
        sources = [own for e in read for own in self.cells(operation, e, None, is_read=True)]
        targets = [own for entry in written for own in self.cells(operation, entry, None)]
        for cells in zip(*sources, *targets, strict=True):
            terms, stores = cells[: len(sources)], cells[len(sources) :]
            if any(c.name[1].buffer != SCRATCH for c in (*terms[plain:], *stores[unpacked:])):
                raise ProgramFault("structure", f"{thread} has packets outside the scratch")
            for cell in terms[plain:]:
                while cell not in plan.packets:
                    yield Wait(cell, None, f"packets in scratch chunk {cell.name[1].chunk}")
                thread.learn(plan.packets[cell][1])
            values = [cell.read(thread) for cell in terms[:plain]]
            total = reduce(added, values + [plan.packets[cell][0] for cell in terms[plain:]])
            for cell in stores[:unpacked]:
                plan.memory.store(thread, cell, total)
            thread.tick()
            for cell in stores[unpacked:]:
                if plan.packets.get(cell, (total,))[0] != total:
                    where = f"scratch chunk {cell.name[1].chunk} of rank {cell.name[0]}"
                    raise ProgramFault("race", f"{thread} writes packets over others in {where}")
                plan.packets.setdefault(cell, (total, thread.seen()))
                plan.machine.wake(cell)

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

    def signal(self, end: End, *, publishes: bool = True) -> None:
        speaker = self.proxy(end) if end in self.plan.proxies else self.thread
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

    def put(self, operation: Json, ports: list[End] | None, turn: int | None) -> None:
        pairs = zip(operation["src_buff"], operation["dst_buff"], strict=True)
        if ports is None and len({entry["type"] for entry in operation["src_buff"]}) > 1:
            raise ProgramFault("structure", f"{self.thread} puts from more than one buffer")
        for index, (source, target) in enumerate(pairs):
            thread = self.thread if ports is None else self.proxy(ports[index])
            (read,), (written,) = (self.cells(operation, e, turn) for e in (source, target))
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

    def cells(
        self, operation: Json, entry: Json, turn: int | None, *, is_read: bool = False
    ) -> list[list[Cell]]:
        """On each rank that an entry names, its slices: all of them, or the one of this turn."""
        plan, size, (buffer, ranks) = (
            self.plan,
            entry["size"],
            self.references.locate(operation, entry),
        )
        if not 0 <= size <= MAX_BUFFER_CHUNKS:
            raise InputError(
                f"a size must be from 0 to {MAX_BUFFER_CHUNKS:,} chunks, not {quoted(size)}"
            )
        turns = range(size * plan.slices) if turn is None else range(turn, turn + 1)
        if group := operation.get("tbg_info"):
            part = size * plan.slices // group["tbg_size"]
            first = part * group["tb_id"]
            turns = range(first + turns.start, first + min(part, turns.stop))
        if "switch_channel_id" in entry:
            if self.rank not in ranks:
                raise ProgramFault("structure", f"{self.thread} is not in its switch channel")
            for rank in ranks:
                plan.switched[tuple(ranks), rank, is_read] += len(turns)
            plan.switched[tuple(ranks), self.rank, not is_read] += len(turns)
        elif ranks[0] != self.rank:
            plan.traffic[(ranks[0], self.rank) if is_read else (self.rank, ranks[0])] += len(turns)
        plan.memory.count(len(turns) * len(ranks))
        start, cell = entry["index"] * plan.slices, plan.memory.cell
        return [[cell(rank, buffer, start + at, self.thread) for at in turns] for rank in ranks]
