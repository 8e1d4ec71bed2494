"""A rank's program as tasks on the caller's own buffers, each of which waits only for its data.

A `Program` speaks of one memory. Here that memory is cut wherever a message starts or ends, and
each segment gets a home: in the caller's output if it ends there, and otherwise in scratch. A
segment of the input is read where it lies until something is added to it. So a message goes
straight from one rank's buffer into another's, unless it must be added or is small. Those are
staged, and the small ones of one step and peer travel together.

A task depends only on tasks of its own or earlier steps, and is listed after them. So the plan
ends whether its tasks start as soon as they may, or step by step.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import groupby, pairwise
from operator import ne
from typing import NamedTuple

import numpy as np

from tightcut.instances.errors import CheckError
from tightcut.runtimes.collective.execution.program import Action, Program, Span

INPUT, OUTPUT, SCRATCH, STAGING = range(4)  # The buffers. The last two are the executor's.

PACK_BYTES = 128 << 10  # Copying less than this twice costs less than a message of its own.
STAGING_BYTES = 64 << 20  # Past this, staging is used again in a circle.
_STEPS_STAGED = 4  # But the circle holds this many steps, so that receives are posted early.
# The receives that are open from one peer. No large message leaves before its receive is posted, so
# this keeps a sender from filling a link's queue ahead of what other peers are waiting for.
RECEIVE_WINDOW = 2


class Place(NamedTuple):
    buffer: int
    start: int
    stop: int


class Move(NamedTuple):
    """Copy `source` to `target`; or, with an `operand`, put their reduction there."""

    target: Place
    source: Place
    operand: Place | None = None


class Kind(IntEnum):
    SEND = 0
    RECEIVE = 1
    MOVE = 2


@dataclass(slots=True)
class Task:
    """A message at `place`, or some `moves`.

    It may start once `needs` things have happened. Its end counts for each task in `unlocks`,
    and its start for `follower`, the next message to or from the same peer.
    """

    kind: Kind
    step: int
    peer: int = -1
    place: Place = Place(INPUT, 0, 0)  # noqa: RUF009 (it is a tuple)
    moves: list[Move] = field(default_factory=list)
    needs: int = 0
    unlocks: list[int] = field(default_factory=list)
    follower: int | None = None


class Plan(NamedTuple):
    """`scratch` and `staging` are the elements that those buffers must hold."""

    tasks: list[Task]
    scratch: int
    staging: int


def input_length(program: Program) -> int:
    """The inputs of all groups lie in one buffer, one after another, and so do the outputs."""
    return sum(span.length for span in program.inputs.values())


def output_length(program: Program) -> int:
    return sum(span.length for spans in program.outputs.values() for span in spans)


def in_place_shift(program: Program) -> int | None:
    """How many elements after the output's start the input starts, if the two can share memory."""
    spans = [span for own in program.outputs.values() for span in own]
    if len(program.inputs) != 1 or len(spans) != 1:
        return None
    return next(iter(program.inputs.values())).offset - spans[0].offset


def make_plan(
    program: Program,
    itemsize: int,
    *,
    in_place: bool = False,
    pack_bytes: int = PACK_BYTES,
    staging_bytes: int = STAGING_BYTES,
) -> Plan:
    """The plan of a program. All ranks must give the same `itemsize` and `pack_bytes`."""
    planner = _Planner(program, in_place, staging_bytes // itemsize)
    for step, rows in groupby(program.instructions.tolist(), key=lambda row: row[0]):
        for (is_send, peer), pieces in _messages(rows, pack_bytes // itemsize):
            (planner.send if is_send else planner.receive)(step, peer, pieces)
    return planner.finish()


_Piece = tuple[int, int, int]  # An action, an offset and a length.


def _messages(
    rows: Iterable[list[int]], small: int
) -> Iterator[tuple[tuple[bool, int], list[_Piece]]]:
    """The messages of a step, sends first. Both ends see the same lengths, so they pack alike."""
    channels: dict[tuple[bool, int], list[_Piece]] = defaultdict(list)
    for _, action, peer, offset, length in rows:
        if length:
            channels[action == Action.SEND, peer].append((action, offset, length))
    for channel, pieces in channels.items():
        if packed := [piece for piece in pieces if piece[2] < small]:
            yield channel, packed
        yield from ((channel, [piece]) for piece in pieces if piece[2] >= small)


@dataclass(slots=True)
class _Segment:
    """Where a part of the memory belongs and now is, and the tasks that last used its home."""

    home: Place
    now: Place | None = None
    writer: int | None = None
    readers: list[int] = field(default_factory=list)

    @property
    def value(self) -> Place:
        if self.now is None:
            raise CheckError("the program reads memory that nothing has written")
        return self.now


class _Planner:
    def __init__(self, program: Program, in_place: bool, staging_budget: int) -> None:
        self.tasks: list[Task] = []
        self.is_causal = program.is_causal
        self.messages: dict[tuple[Kind, int], list[int]] = defaultdict(list)  # By peer.

        inputs = [program.inputs[group] for group in sorted(program.inputs)]
        outputs = [span for group in sorted(program.outputs) for span in program.outputs[group]]
        steps, _, _, offsets, lengths = program.instructions.T
        ends = [end for start, length in inputs + outputs for end in (start, start + length)]
        self.cuts = np.unique(np.concatenate([offsets, offsets + lengths, ends])).tolist()
        self.position = {cut: index for index, cut in enumerate(self.cuts)}
        self.results = list(self._laid_out(outputs, OUTPUT))
        homes, held = dict(self.results), dict(self._laid_out(inputs, INPUT))
        self.segments = [
            _Segment(homes.get(index, Place(SCRATCH, *ends)), held.get(index))
            for index, ends in enumerate(pairwise(self.cuts))
        ]
        for index in homes.keys() & held.keys() if in_place else ():
            self.segments[index].now = homes[index]
        self.scratch = self._close_up_scratch(program)

        busiest_step = int(np.bincount(steps, lengths).max(initial=0))
        self.circle = max(staging_budget, _STEPS_STAGED * busiest_step)
        self.staged: deque[tuple[Place, int]] = deque()  # Oldest first, with its last user.
        self.staging_end = self.staging = 0

    def _laid_out(self, spans: list[Span], buffer: int) -> Iterator[tuple[int, Place]]:
        """Each segment of the spans, with its place when they are joined in a buffer."""
        at = 0
        for offset, length in spans:
            for index in range(self.position[offset], self.position[offset + length]):
                yield index, Place(buffer, at, at := at + self.cuts[index + 1] - self.cuts[index])

    def _close_up_scratch(self, program: Program) -> int:
        """Give room in scratch only to what is received there. Returns how much that is."""
        arrivals = program.instructions[program.instructions[:, 1] != Action.SEND]
        starts, stops = arrivals[:, 3], arrivals[:, 3] + arrivals[:, 4]
        opened, closed = (np.searchsorted(np.sort(x), self.cuts, "right") for x in (starts, stops))
        at = 0
        for segment, is_written in zip(self.segments, (opened > closed).tolist(), strict=False):
            if segment.home.buffer == SCRATCH and is_written:
                length = segment.home.stop - segment.home.start
                segment.home = Place(SCRATCH, at, at := at + length)
        return at

    def _within(self, offset: int, length: int) -> list[_Segment]:
        return self.segments[self.position[offset] : self.position[offset + length]]

    def send(self, step: int, peer: int, pieces: list[_Piece]) -> None:
        segments = [segment for _, *span in pieces for segment in self._within(*span)]
        sources = [segment.value for segment in segments]
        writers = [segment.writer for segment in segments]
        if whole := _joined(sources):
            reader = self._add(Task(Kind.SEND, step, peer, whole), writers)
        else:
            whole, parts, earlier = self._stage(sources)
            packing = Task(Kind.MOVE, step, moves=list(map(Move, parts, sources)))
            reader = self._add(packing, writers + earlier)
            self.staged.append((whole, self._add(Task(Kind.SEND, step, peer, whole), [reader])))
        for segment in segments:
            if segment.now == segment.home:
                segment.readers.append(reader)

    def receive(self, step: int, peer: int, pieces: list[_Piece]) -> None:
        segments, operands = [], []  # What arrives is combined with the operand, if there is one.
        for action, *span in pieces:
            for segment in self._within(*span):
                segments.append(segment)
                operands.append(segment.now if action == Action.RECEIVE_AND_ADD else None)
                segment.now = segment.home
        homes = [segment.home for segment in segments]
        users = [task for s in segments for task in (s.writer, *s.readers) if task is not None]
        is_free = not users or (self.is_causal and not any(operands))
        whole = _joined(homes)
        if whole and is_free and all(map(ne, homes, operands)):
            writer = self._add(Task(Kind.RECEIVE, step, peer, whole), [])
            if moves := [Move(h, h, own) for h, own in zip(homes, operands, strict=True) if own]:
                writer = self._add(Task(Kind.MOVE, step, moves=moves), [writer])
        else:
            whole, parts, earlier = self._stage(homes)
            arrival = self._add(Task(Kind.RECEIVE, step, peer, whole), earlier)
            unpacking = Task(Kind.MOVE, step, moves=list(map(Move, homes, parts, operands)))
            writer = self._add(unpacking, [arrival, *users])
            self.staged.append((whole, writer))
        for segment in segments:
            segment.writer, segment.readers = writer, []

    def _stage(self, places: list[Place]) -> tuple[Place, list[Place], list[int | None]]:
        """Room for these in a row, the part for each, and the tasks that must first leave it."""
        length, earlier = sum(place.stop - place.start for place in places), []
        if self.staging_end + length > self.circle:
            while self.staged and self.staged[0][0].start >= self.staging_end:
                self.staged.rotate(-1)  # What lies past the turn stays for the next round.
            self.staging_end = 0
        whole = Place(STAGING, self.staging_end, self.staging_end + length)
        while self.staged and whole.start <= (old := self.staged[0][0]).start < whole.stop:
            earlier.append(user := self.staged.popleft()[1])
            if old.stop > whole.stop:
                self.staged.appendleft((old._replace(start=whole.stop), user))
        at = whole.start
        parts = [Place(STAGING, at, at := at + place.stop - place.start) for place in places]
        self.staging_end, self.staging = whole.stop, max(self.staging, whole.stop)
        return whole, parts, list(earlier)

    def _add(self, task: Task, after: Iterable[int | None]) -> int:
        number, awaited = len(self.tasks), {earlier for earlier in after if earlier is not None}
        if task.kind is not Kind.MOVE:
            if before := self.messages[task.kind, task.peer]:
                self.tasks[before[-1]].follower = number
                task.needs += 1
            if task.kind is Kind.RECEIVE and len(before) >= RECEIVE_WINDOW:
                awaited.add(before[-RECEIVE_WINDOW])
            before.append(number)
        for earlier in awaited:
            self.tasks[earlier].unlocks.append(number)
            task.needs += 1
        self.tasks.append(task)
        return number

    def finish(self) -> Plan:
        """Add the copying of what the rank keeps of its own input."""
        left = [(place, self.segments[index]) for index, place in self.results]
        left = [(place, segment) for place, segment in left if segment.value != place]
        if left:
            moves = _merged([Move(place, segment.value) for place, segment in left])
            step = self.tasks[-1].step if self.tasks else 0
            self._add(Task(Kind.MOVE, step, moves=moves), [segment.writer for _, segment in left])
        return Plan(self.tasks, self.scratch, self.staging)


def _joined(places: list[Place]) -> Place | None:
    """The one place that these make, if each starts where the last stops."""
    if any(a.stop != b.start or a.buffer != b.buffer for a, b in pairwise(places)):
        return None
    return Place(places[0].buffer, places[0].start, places[-1].stop)


def _merged(copies: list[Move]) -> list[Move]:
    merged = copies[:1]
    for copy in copies[1:]:
        target = _joined([merged[-1].target, copy.target])
        source = _joined([merged[-1].source, copy.source])
        merged[-1:] = [Move(target, source)] if target and source else [merged[-1], copy]
    return merged
