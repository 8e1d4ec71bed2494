"""Runs one rank's plans over a transport, in the order of the calls, now or in the background."""

import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import groupby
from typing import Any

import numpy as np

from tightcut.runtimes import buffers
from tightcut.runtimes.buffers import Flat, Reduction
from tightcut.runtimes.collective.execution.plan import (
    RECEIVE_WINDOW,
    Kind,
    Move,
    Plan,
    Task,
    in_place_shift,
    make_plan,
)
from tightcut.runtimes.collective.execution.program import Program
from tightcut.runtimes.transports import (
    FIRST_DATA_TAG,
    NAME_TAG,
    BatchTransport,
    PeerError,
    TaggedTransport,
    Transport,
)

_NAME_BYTES = 96  # Enough for the longest name of a call.
_THEIR_NAME = -1  # A token. Those of tasks are their positions.


@dataclass
class Call:
    """A collective of one size and type, prepared once and run any number of times.

    `name` says in words what all ranks must agree on, such as "allreduce (sum) of 8 int32".
    """

    name: str
    program: Program
    reduction: Reduction = Reduction.SUM
    plans: dict[bool, Plan] = field(default_factory=dict)  # In place, and not.
    placed_name: Flat = None

    def plan(self, itemsize: int, in_place: bool) -> Plan:
        if in_place not in self.plans:
            self.plans[in_place] = make_plan(self.program, itemsize, in_place=in_place)
        return self.plans[in_place]

    @property
    def name_bytes(self) -> Flat:
        return np.frombuffer(bytearray(self.name.encode().ljust(_NAME_BYTES)), np.uint8)


class Handle:
    """A collective that is under way. Leave its buffers alone until `wait` has returned."""

    def __init__(self, future: Future[None], result: Any, stream: Any = None) -> None:
        self.future, self.stream, self._result = future, stream, result
        self._event = stream and stream.record_event()

    def done(self) -> bool:
        return self.future.done() and (not self._event or self._event.query())

    def wait(self) -> Any:
        """The result, or the call's error. On a GPU it is the current stream that waits."""
        self.future.result()
        if self._event:
            self._event.wait()
        return self._result


class Executor:
    """All ranks start the same calls in the same order. After a failure, every call fails."""

    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self._thread = ThreadPoolExecutor(1, "tightcut")
        self._latest: Future[None] | None = None
        self._failure: BaseException | None = None
        self._spare: dict[object, Flat] = {}  # Bytes for scratch and staging, by device.

    def start(
        self, call: Call, source: Flat, target: Flat, *, result: Any = None, is_awaited: bool = True
    ) -> Handle:
        """Start a call. One that `is_awaited` at once is spared the change of threads."""
        transport, stream = self.transport, None
        future: Future[None] = Future()
        if isinstance(transport, BatchTransport):
            # Batches must be queued in the order of all calls on the group, the library's too.
            with transport.aside([source, target]) as stream:
                self._run(call, source, target)
        elif is_awaited or not getattr(transport, "allows_threads", False):
            self.drain()
            self._run(call, source, target)
        else:
            self._latest = self._thread.submit(self._run, call, source, target)
            return Handle(self._latest, result)
        future.set_result(None)
        return Handle(future, result, stream)

    def drain(self) -> None:
        """Wait for the calls in the background. Their errors are left to their handles."""
        if self._latest:
            wait([self._latest])

    def _run(self, call: Call, source: Flat, target: Flat) -> None:
        if self._failure:
            raise PeerError(f"an earlier call has failed: {self._failure}")
        try:
            with buffers.untracked(source):
                self._reduce_and_move(call, source, target)
        except BaseException as error:
            self._failure = error
            if isinstance(self.transport, TaggedTransport):
                is_named = isinstance(error, PeerError)
                self.transport.abort(
                    str(error) if is_named else f"rank {self.transport.rank} has failed: {error!r}"
                )
            raise

    def _reduce_and_move(self, call: Call, source: Flat, target: Flat) -> None:
        source, target = buffers.quickest_view(source), buffers.quickest_view(target)
        divisor = self.transport.ranks if call.reduction is Reduction.AVG else 1
        if divisor > 1 and buffers.type_name(source) == "float16":
            source, divisor = source / divisor, 1  # The sum might pass 65,504, the largest half.
        in_place = buffers.overlap(source, target)
        if in_place:
            shift = (buffers.address(source) - buffers.address(target)) / source.itemsize
            if shift != in_place_shift(call.program):
                source, in_place = buffers.copied(source), False
        plan = call.plan(source.itemsize, in_place)
        spare = self._spare_like(source, plan.scratch + plan.staging)
        memory = _Memory([source, target, spare, spare[plan.scratch :]], call.reduction)
        if isinstance(self.transport, TaggedTransport):
            _run_as_ready(call, plan.tasks, memory, self.transport)
        else:
            assert isinstance(self.transport, BatchTransport)
            _run_in_batches(call, plan.tasks, memory, self.transport)
        if divisor > 1:
            target /= divisor

    def _spare_like(self, like: Flat, length: int) -> Flat:
        """The buffer that all calls share, grown if need be."""
        device, size = (buffers.is_tensor(like), str(like.device)), length * like.itemsize
        if device not in self._spare or len(self._spare[device]) < size:
            self._spare[device] = buffers.empty(buffers.as_bytes(like), size)
        return buffers.viewed_as(self._spare[device][:size], like.dtype)


class _Memory:
    def __init__(self, arrays: Sequence[Flat], reduction: Reduction) -> None:
        self._arrays = arrays
        self._combine: Callable[..., Flat] = buffers.combiner(reduction, arrays[0])

    def message(self, task: Task) -> Flat:
        return self._arrays[task.place.buffer][task.place.start : task.place.stop]

    def move(self, moves: list[Move]) -> None:
        arrays = self._arrays
        for (buffer, start, stop), source, operand in moves:
            value = arrays[source[0]][source[1] : source[2]]
            if operand is None:
                arrays[buffer][start:stop] = value
            else:
                own = arrays[operand[0]][operand[1] : operand[2]]
                self._combine(own, value, out=arrays[buffer][start:stop])


def _neighbours(transport: Transport) -> tuple[int, int]:
    """Each rank checks the call of the one before it, so any difference is seen somewhere."""
    return (transport.rank - 1) % transport.ranks, (transport.rank + 1) % transport.ranks


def _run_as_ready(
    call: Call, tasks: list[Task], memory: _Memory, transport: TaggedTransport
) -> None:
    """Start each task as soon as what it needs has happened.

    The tag comes from the call's name. So the data of different calls does not meet, and need not
    wait for the names to be compared.
    """
    before, after = _neighbours(transport)
    their_name = np.empty(_NAME_BYTES, np.uint8)
    transport.post(False, their_name, before, NAME_TAG, _THEIR_NAME)
    transport.post(True, call.name_bytes, after, NAME_TAG, None)
    tag = FIRST_DATA_TAG + zlib.crc32(call.name.encode()) % (transport.tags - FIRST_DATA_TAG)

    def urgency(number: int) -> tuple[int, int]:
        """Receives go ahead, since the sender's notice of each must not queue behind data."""
        task = tasks[number]
        return task.step - RECEIVE_WINDOW * (task.kind is Kind.RECEIVE), number

    def release(numbers: Sequence[int]) -> None:
        for number in numbers:
            needs[number] -= 1
            if not needs[number]:
                heappush(ready, urgency(number))

    needs = [task.needs for task in tasks]
    ready = sorted(urgency(number) for number, count in enumerate(needs) if not count)
    under_way = 2
    while under_way or ready:
        if ready:
            task = tasks[number := heappop(ready)[1]]
            if task.kind is Kind.MOVE:
                memory.move(task.moves)
                release(task.unlocks)
                continue
            is_send = task.kind is Kind.SEND
            token = None if is_send and not task.unlocks else number
            transport.post(is_send, memory.message(task), task.peer, tag, token)
            under_way += 1
            release(() if task.follower is None else [task.follower])
        for token in transport.completed(wait=not ready):
            under_way -= 1
            if token is None:
                continue
            if token != _THEIR_NAME:
                release(tasks[token].unlocks)
            elif (name := bytes(their_name).decode().strip()) != call.name:
                raise PeerError(
                    f"rank {transport.rank} has called {call.name}, but rank {before} {name}"
                )


def _run_in_batches(
    call: Call, tasks: list[Task], memory: _Memory, transport: BatchTransport
) -> None:
    """One batch for each step, with packing before it and unpacking after.

    A send and its receive are in the same step. So by induction on the steps every batch ends,
    even if each waits for the one before, and a send for its receive.
    """
    before, after = _neighbours(transport)
    if call.placed_name is None:
        call.placed_name = transport.placed(call.name_bytes)
    their_name = buffers.empty(call.placed_name, _NAME_BYTES)
    transport.batch([(after, call.placed_name)], [(before, their_name)])
    mismatch = f"rank {transport.rank} has called {call.name}, but rank {before} has not"
    transport.require_equal(their_name, call.placed_name, mismatch)
    for _, of_step in groupby(tasks, key=lambda task: task.step):
        sends, receives, unpacking = [], [], []
        for task in of_step:
            if task.kind is Kind.SEND:
                sends.append((task.peer, memory.message(task)))
            elif task.kind is Kind.RECEIVE:
                receives.append((task.peer, memory.message(task)))
            elif receives:
                unpacking += task.moves
            else:
                memory.move(task.moves)
        transport.batch(sends, receives)
        memory.move(unpacking)
