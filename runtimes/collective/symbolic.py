"""A machine on which GPU programs are interpreted with symbolic values.

Threads are generators that yield what they wait for. Waiting is deterministic in these formats,
so one interleaving decides whether there is a deadlock. Races are found with vector clocks, which
order two accesses only if every interleaving does.
"""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tightcut.instances.collective.problem import Collective
from tightcut.instances.errors import InputError
from tightcut.runtimes.collective.chunks import INPUT, OUTPUT, SCRATCH, Place, Shape
from tightcut.runtimes.long_work import look, watched

MAX_THREADS = 20_000  # Each has a clock with an entry for each: 800 MB at this limit.
MAX_CHUNKS_HANDLED = 5_000_000  # Each is interpreted in Python, so this bounds the time.

VectorClock = NDArray[np.uint16]
_MAX_TIME = 65_535  # The most that a clock's entry holds.
_TURNS_BETWEEN_LOOKS = 1024

# The sum of one input chunk over the ranks whose bits are set, or words for anything else.
Value = tuple[int, int] | str

_BUFFERS = {INPUT: "input", OUTPUT: "output", SCRATCH: "scratch"}


class ProgramFault(Exception):  # noqa: N818
    """What is wrong with a program. `kind` is result, deadlock, race or structure."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


class Thread:
    """`time` stamps its current step. `clock[t]` is the last stamp of thread t known to be past."""

    __slots__ = ("clock", "doing", "name", "number", "time")

    def __init__(self, number: int, name: str, clock: VectorClock) -> None:
        self.number, self.name, self.clock, self.time, self.doing = number, name, clock, 1, ""

    def __str__(self) -> str:
        return f"{self.name} {self.doing}".strip()

    def tick(self) -> None:
        """Order all that it has done before all that it will do."""
        self.time += 1
        if self.time > _MAX_TIME:
            raise InputError(f"{self.name} takes over {_MAX_TIME:,} steps, the limit of the check")

    def seen(self) -> VectorClock:
        """The clock to send with a message or a signal."""
        clock = self.clock.copy()
        clock[self.number] = self.time - 1
        return clock

    def learn(self, clock: VectorClock) -> None:
        self.clock = np.maximum(self.clock, clock)


class Wait(NamedTuple):
    """Sleep until `key` is woken, which only the thread `on` can do."""

    key: Hashable
    on: Thread | None
    why: str


class Machine:
    def __init__(self, threads: int) -> None:
        if threads > MAX_THREADS:
            raise InputError(f"the program has over {MAX_THREADS:,} blocks, the limit of the check")
        self._start, self._count = np.zeros(threads, np.uint16), 0
        self._ready: deque[tuple[Thread, Iterator[Wait]]] = deque()
        self._sleeping: dict[Hashable, list[tuple[Thread, Iterator[Wait]]]] = defaultdict(list)

    def new_thread(self, name: str, number: int | None = None) -> Thread:
        """Threads that never learn of each other may have the same `number`."""
        self._count += 1
        return Thread(self._count - 1 if number is None else number, name, self._start)

    def wake(self, key: Hashable) -> None:
        if key in self._sleeping:
            self._ready += self._sleeping.pop(key)

    def run(self, programs: Mapping[Thread, Iterator[Wait]]) -> None:
        self._ready += programs.items()
        waits: dict[Thread, Wait] = {}
        turns = 0
        while self._ready:
            if not (turns := turns + 1) % _TURNS_BETWEEN_LOOKS:
                look()
            thread, program = self._ready.popleft()
            if wait := next(program, None):
                waits[thread] = wait
                self._sleeping[wait.key].append((thread, program))
            else:
                waits.pop(thread, None)
        if waits:
            raise ProgramFault("deadlock", _explain(waits))


def _explain(waits: Mapping[Thread, Wait]) -> str:
    """Follow the waiting to a cycle, or to a thread that waits for one that has ended."""
    trail: dict[Thread, None] = {}
    thread: Thread | None = next(iter(waits))
    while thread is not None and thread in waits and thread not in trail:
        trail[thread], thread = None, waits[thread].on
    walked = list(trail)
    if thread not in trail:
        return f"{walked[-1]} waits for ever for {waits[walked[-1]].why}"
    cycle = [f"{own} waits for {waits[own].why}" for own in walked[walked.index(thread) :]]
    return "a cycle: " + "; ".join(cycle[:12]) + f"; and {len(cycle) - 12} more" * (len(cycle) > 12)


_Access = tuple[Thread, int, str]  # Who, its time, and what it was doing.


class Cell:
    """One chunk of memory, with its last write and the reads since."""

    __slots__ = ("name", "reads", "value", "written")

    def __init__(self, name: tuple[int, Place], value: Value, written: _Access | None) -> None:
        self.name, self.value, self.written = name, value, written
        self.reads: list[_Access] = []

    def read(self, thread: Thread) -> Value:
        if self.written:
            self._after(self.written, "writes", thread, "reads")
        self.reads.append((thread, thread.time, thread.doing))
        return self.value

    def write(self, thread: Thread, value: Value, verb: str = "writes") -> None:
        if self.written:
            self._after(self.written, "writes", thread, verb)
        for read in self.reads:
            if read[0] is not thread or read[2] is not thread.doing:
                self._after(read, "reads", thread, verb)
        self.value, self.written = value, (thread, thread.time, thread.doing)
        self.reads.clear()

    def _after(self, earlier: _Access, did: str, thread: Thread, does: str) -> None:
        other, time, doing = earlier
        if time > (thread.time - 1 if other is thread else thread.clock.item(other.number)):
            first = f"{other.name} {doing}".strip()
            raise ProgramFault(
                "race",
                f"{first} {did} {_where(*self.name)} and {thread} {does} it, in either order",
            )


class Memory:
    """The buffers of all ranks, each chunk in `slices` parts.

    If `owners` are given, each rank's buffers were last written by its owner.
    """

    def __init__(
        self,
        shape: Shape,
        scratch: Mapping[int, int],
        slices: int = 1,
        owners: Mapping[int, Thread] | None = None,
    ) -> None:
        self.shape, self._scratch, self._slices = shape, scratch, slices
        self._firsts = {rank: (owner, 1, "") for rank, owner in (owners or {}).items()}
        self.cells: list[Cell] = []
        # By rank, by buffer, and by their number in it.
        self._named: dict[int, dict[str, dict[int, Cell]]] = {
            rank: {buffer: {} for buffer in _BUFFERS} for rank in range(shape.ranks)
        }
        self._sizes = {buffer: shape.size(buffer) for buffer in (INPUT, OUTPUT)}
        self._larger = OUTPUT if shape.collective is Collective.ALLGATHER else INPUT
        self._part, self._handled = shape.part, 0

    def count(self, cells: int) -> None:
        """Note that so many more are about to be handled."""
        self._handled += cells
        if self._handled > MAX_CHUNKS_HANDLED * self._slices:
            raise InputError(
                f"the program handles over {MAX_CHUNKS_HANDLED:,} chunks, the limit of the check"
            )

    def cell(self, rank: int, buffer: str, number: int, by: object = "") -> Cell:
        """In place, two names may stand for one cell."""
        if known := (cells := self._named[rank][buffer]).get(number):
            return known
        shape, place = self.shape, Place(buffer, number // self._slices)
        size, start = self._sizes.get(buffer) or self._scratch[rank], rank * self._part
        if not 0 <= (chunk := place.chunk) < size:
            raise ProgramFault(
                "structure", f"{by} uses {_where(rank, place)}, which does not exist"
            )
        if shape.in_place and buffer != SCRATCH and buffer != self._larger:
            shift = start * self._slices * (size < shape.chunks)
            cells[number] = known = self.cell(rank, self._larger, number + shift)
            return known
        value: Value = "data that was never written"
        if buffer == INPUT:
            value = chunk, 1 << rank
        elif shape.in_place and buffer == OUTPUT and 0 <= chunk - start < self._part:
            value = chunk - start, 1 << rank
        cells[number] = new = Cell((rank, place), value, self._firsts.get(rank))
        self.cells.append(new)
        return new

    def store(self, thread: Thread, cell: Cell, value: Value) -> None:
        if not self.shape.in_place and cell.name[1].buffer == INPUT:
            raise ProgramFault("result", f"{thread} overwrites {_where(*cell.name)} out of place")
        cell.write(thread, value)

    def check_result(self, root: int | None) -> int | None:
        """Compare the outputs with the collective's. Return the root, found if it is not given."""
        shape = self.shape
        if shape.collective.is_rooted and root is None:
            root = self._apparent_root()
        ranks = [root or 0] if shape.collective is Collective.REDUCE else range(shape.ranks)
        for rank in watched(ranks, 32):
            self.count(self._sizes[OUTPUT] * (slices := self._slices))
            for chunk, expected in enumerate(self._outputs(rank, root or 0)):
                for number in range(chunk * slices, (chunk + 1) * slices):
                    if (found := self.cell(rank, OUTPUT, number).value) != expected:
                        cause = f"holds {_words(found)}, not {_words(expected)}"
                        raise ProgramFault(
                            "result", f"{_where(rank, Place(OUTPUT, chunk))} {cause}"
                        )
        return root

    def _outputs(self, rank: int, root: int) -> list[Value]:
        """What the collective leaves in each chunk of a rank's output."""
        collective, part, chunks = self.shape.collective, self._part, range(self._sizes[OUTPUT])
        is_scattered = collective in (Collective.ALLTOALL, Collective.REDUCE_SCATTER)
        first = rank * part * is_scattered
        if collective in (Collective.ALLGATHER, Collective.ALLTOALL):
            return [(first + chunk % (part or 1), 1 << chunk // (part or 1)) for chunk in chunks]
        terms = 1 << root if collective is Collective.BROADCAST else (1 << self.shape.ranks) - 1
        return [(first + chunk, terms) for chunk in chunks]

    def _apparent_root(self) -> int:
        firsts = [self.cell(rank, OUTPUT, 0).value for rank in range(self.shape.ranks)]
        masks = [0 if isinstance(value, str) else value[1] for value in firsts]
        if self.shape.collective is Collective.REDUCE:
            return max(range(len(masks)), key=lambda rank: masks[rank].bit_count())
        return max(0, Counter(masks).most_common(1)[0][0].bit_length() - 1)


def added(a: Value, b: Value) -> Value:
    if isinstance(a, str) or isinstance(b, str):
        return a if isinstance(a, str) else b
    if a[0] != b[0]:
        return f"a sum of the different chunks {a[0]} and {b[0]}"
    if a[1] & b[1]:
        return f"a sum that has rank {(a[1] & b[1]).bit_length() - 1} twice"
    return a[0], a[1] | b[1]


def _where(rank: int, place: Place) -> str:
    return f"{_BUFFERS[place.buffer]} chunk {place.chunk} of rank {rank}"


def _words(value: Value) -> str:
    if isinstance(value, str):
        return value
    chunk, mask = value
    ranks = [str(rank) for rank in range(mask.bit_length()) if mask >> rank & 1]
    if len(ranks) == 1:
        return f"input chunk {chunk} of rank {ranks[0]}"
    listed = (
        ", ".join(ranks) if len(ranks) <= 8 else f"{ranks[0]} to {ranks[-1]} ({len(ranks)} of them)"
    )
    return f"the sum of input chunk {chunk} over ranks {listed}"
