"""`connect`: certified schedules as collectives in the user's own MPI or PyTorch program."""

import logging
from functools import lru_cache
from typing import Any

import numpy as np

from tightcut.collective.checking import verify_text
from tightcut.collective.running.repertoire import Entry, Key, Repertoire, Schedules
from tightcut.instances.collective.problem import Collective
from tightcut.instances.errors import InputError, TightcutError, choose, option
from tightcut.instances.exact import positive, whole
from tightcut.runtimes.buffers import Flat, Reduction, empty, is_tensor, type_name
from tightcut.runtimes.collective.execution import layout
from tightcut.runtimes.collective.execution.distributed import check_process_count
from tightcut.runtimes.collective.execution.executor import Call, Executor
from tightcut.runtimes.collective.execution.lowering import rank_program
from tightcut.runtimes.collective.execution.plan import input_length, output_length
from tightcut.runtimes.processes import Backend
from tightcut.runtimes.transports import DEFAULT_TIMEOUT, BatchTransport, Transport, open_transport
from tightcut.schedules.collective.file import encode_solution
from tightcut.schedules.collective.solution import MAX_CHUNKS

_LAG = 2  # Steps from hop to hop. One to spare keeps a link busy; more delay the deepest hops.
_CALLS_KEPT = 256  # Prepared calls. A training step has a few dozen sizes.

log = logging.getLogger("tightcut")


class Communicator:
    """Collectives along certified schedules, as `connect` returns them.

    Each takes a NumPy array or a PyTorch tensor, and returns a new one of the same kind. As in
    MPI, all ranks make the same calls in the same order, with the same type and length.

    Keywords:
        out: Where to put the result instead. It may be the input, or hold it, or be a part of
            it, and the call is then in place.
        op: "sum", "avg", "min" or "max".
        wait: If False, return at once with a handle, whose `wait()` gives the result.
    """

    def __init__(
        self,
        repertoire: Repertoire,
        transport: Transport,
        chunks: int | None = None,
        scale: float = 1.0,
    ) -> None:
        self.rank, self.ranks = transport.rank, transport.ranks
        self._repertoire, self._chunks, self._scale = repertoire, chunks, scale
        self._transport, self._executor = transport, Executor(transport)
        self._call = lru_cache(maxsize=_CALLS_KEPT)(self._prepare)

    def allgather(self, array: Any, *, out: Any = None, wait: bool = True) -> Any:
        """All ranks' arrays, joined along the first axis."""
        return self._start((Collective.ALLGATHER, None), array, out, wait)

    def reduce_scatter(
        self, array: Any, *, op: str = "sum", out: Any = None, wait: bool = True
    ) -> Any:
        """This rank's part of the reduction. Part r starts at element r * length // ranks."""
        return self._start((Collective.REDUCE_SCATTER, None), array, out, wait, op)

    def allreduce(self, array: Any, *, op: str = "sum", out: Any = None, wait: bool = True) -> Any:
        """The reduction over all ranks."""
        return self._start((Collective.ALLREDUCE, None), array, out, wait, op)

    def broadcast(self, array: Any, root: int = 0, *, out: Any = None, wait: bool = True) -> Any:
        """The root's array. The others' give only the shape and the type."""
        return self._start((Collective.BROADCAST, self._root(root)), array, out, wait)

    def reduce(
        self, array: Any, root: int = 0, *, op: str = "sum", out: Any = None, wait: bool = True
    ) -> Any:
        """The reduction over all ranks at the root, and None elsewhere."""
        return self._start((Collective.REDUCE, self._root(root)), array, out, wait, op)

    def alltoall(self, array: Any, *, out: Any = None, wait: bool = True) -> Any:
        """Part r of every rank's array, at rank r. Parts are cut as for `reduce_scatter`."""
        return self._start((Collective.ALLTOALL, None), array, out, wait)

    def prepare(self, collective: str, array: Any, root: int = 0, *, op: str = "sum") -> None:
        """Plan the calls on arrays like this one now, so that the first is as quick as the rest."""
        kind, flat = choose(Collective, collective, "collective"), _flat(array)
        call = self._call_on((kind, self._root(root) if kind.is_rooted else None), flat, op)
        for in_place in (False, True):
            call.plan(flat.itemsize, in_place)

    def wait(self) -> None:
        """Return once the calls in the background have ended."""
        self._executor.drain()

    def _root(self, root: int) -> int:
        return whole(root, "the root", 0, self.ranks - 1)

    def _call_on(self, key: Key, flat: Flat, op: str) -> Call:
        reduction = choose(Reduction, op, "reduction")
        _check_reduction(reduction, type_name(flat))
        return self._call(key, self._length(key, flat), type_name(flat), flat.itemsize, reduction)

    def _start(self, key: Key, array: Any, out: Any, wait: bool, op: str = "sum") -> Any:
        call = self._call_on(key, flat := _flat(array), op)
        length = output_length(call.program)
        if key[0] is Collective.REDUCE and key[1] != self.rank:
            target, result = flat[:0], None
        elif out is None:
            result = _shaped(target := empty(flat, length), array, key[0])
        else:
            target, result = _flat_output(out, flat, length), out
        source = flat[: input_length(call.program)]  # Only the root's is read in a broadcast.
        handle = self._executor.start(call, source, target, result=result, is_awaited=wait)
        return handle.wait() if wait else handle

    def _length(self, key: Key, flat: Flat) -> int:
        """The elements of the whole message."""
        if not self._repertoire.of(key):
            self._repertoire.add(self._solved_by_rank_zero(key))
        entry = self._repertoire.of(key)[0]
        if entry.is_even or key[0] is Collective.REDUCE_SCATTER:
            return len(flat) * (self.ranks if key[0] is Collective.ALLGATHER else 1)
        sizes = [int(size) for size in self._gather_all(b"%d" % len(flat))]
        return layout.length_of_inputs(entry.operation, sizes)

    def _gather_all(self, data: bytes) -> list[bytes]:
        self._executor.drain()
        return self._transport.gather_all(data)

    def _solved_by_rank_zero(self, key: Key) -> Entry:
        """One rank solves for all, since a search that is bounded in time may end differently."""
        data = b""
        if self.rank == 0:
            from tightcut.collective.solving import solve  # The others need never load a solver.

            log.info("no %s schedule was loaded; solving for one on the same fabric", key[0])
            topology = self._repertoire.entries[0].result.topology
            try:
                solved = solve(topology, key[0], root=key[1], native_routes=True)
                data = encode_solution(solved.solution, {})
            except TightcutError as error:
                data = f"there is no schedule for {key[0]}: {error}".encode()
        if not (text := self._gather_all(data)[0].decode()).startswith("{"):
            raise InputError(text)
        return Entry(verify_text(text))

    def _prepare(
        self, key: Key, length: int, dtype: str, itemsize: int, reduction: Reduction
    ) -> Call:
        entry = self._repertoire.choice(key, size := length * itemsize)
        solution, chunks = (
            entry.result.solution,
            self._chunks or entry.chunks_for(size, self._scale),
        )
        assert solution.schedule is not None
        details = [f"root {key[1]}"] * key[0].is_rooted + [reduction] * (reduction != "sum")
        name = ", ".join([f"{key[0]} of {length:,} {dtype}", *details])
        lag = 1 if isinstance(self._transport, BatchTransport) else _LAG
        program = rank_program(solution.problem, solution.schedule, length, chunks, self.rank, lag)
        return Call(name, program, reduction)


def connect(
    schedules: Schedules,
    *,
    backend: str,
    group: Any = None,
    chunks: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> Communicator:
    """Load schedules in every process of an MPI or torch.distributed job.

    Args:
        schedules: A result, a solution file or a folder of them, or a list of those. Each call
            takes the schedule that suits its size. A collective that has none is solved for on
            first use, on the first schedule's fabric.
        backend: "mpi" or "torch".
        group: An MPI communicator or a torch process group; all processes by default.
        chunks: How many pieces each tree's data is pipelined in; by default it suits the length.
        timeout: Seconds in which nothing arrives or leaves, after which a call fails.
    """
    seconds = float(positive(timeout, option("timeout")))
    transport = open_transport(choose(Backend, backend, "back end"), group, seconds)
    repertoire, fault = Repertoire([], []), ""
    try:
        repertoire = Repertoire.load(schedules)
        for entry in repertoire.entries:
            check_process_count(transport, entry.result.ranks)
        chunks = None if chunks is None else whole(chunks, "the number of chunks", 1, MAX_CHUNKS)
    except TightcutError as error:
        fault = str(error)
    agree(transport, f"{repertoire.digest} {chunks}", fault)
    if transport.rank == 0:
        repertoire.warn()
    return Communicator(repertoire, transport, chunks)


def agree(transport: Transport, settings: str, fault: str = "") -> None:
    """Raise one rank's fault on all, so that none is left waiting; and so if settings differ."""
    reports = transport.gather_all(f"{settings}\n{fault}".encode())
    for rank, report in enumerate(reports):
        if fault := report.decode().partition("\n")[2]:
            raise InputError(f"rank {rank}: {fault}")
    if len(set(reports)) > 1:
        raise InputError("the ranks have loaded different schedules; give all the same files")


def _check_reduction(reduction: Reduction, dtype: str) -> None:
    if reduction is Reduction.AVG and "float" not in dtype and "complex" not in dtype:
        raise InputError(f"an average needs floats, not {dtype}")
    if reduction in (Reduction.MIN, Reduction.MAX) and "complex" in dtype:
        raise InputError(f"complex numbers have no {reduction}")


def _flat(array: Any) -> Flat:
    if is_tensor(array):
        return array.data.contiguous().reshape(-1)  # As the libraries do, we bypass autograd.
    flat = np.ascontiguousarray(array).reshape(-1)
    if flat.dtype.kind not in "biufc" and flat.dtype.name != "bfloat16":
        raise InputError(f"a collective takes numbers, not an array of {flat.dtype}")
    return flat


def _flat_output(out: Any, like: Flat, length: int) -> Flat:
    if is_tensor(like):
        is_usable = is_tensor(out) and out.is_contiguous() and out.device == like.device
    else:
        is_usable = isinstance(out, np.ndarray) and out.flags.c_contiguous and out.flags.writeable
    if not is_usable:
        raise InputError(
            "`out` must be contiguous and writable, and of the input's kind and device"
        )
    if (flat := _flat(out)).dtype != like.dtype or len(flat) != length:
        raise InputError(
            f"`out` has {len(flat):,} {type_name(flat)}, but the result is "
            f"{length:,} {type_name(like)}"
        )
    return flat


def _shaped(flat: Flat, like: Any, collective: Collective) -> Any:
    """With the shape of `like`; or with its later axes, if it is divided and whole rows came."""
    shape = tuple(np.shape(like))
    if not collective.is_divided:
        return flat.reshape(shape)
    size = int(np.prod(shape[1:]))
    return flat.reshape(len(flat) // size, *shape[1:]) if size and len(flat) % size == 0 else flat
