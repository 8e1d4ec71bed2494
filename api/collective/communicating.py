"""`connect`: certified schedules as collectives in the user's own MPI or PyTorch program."""

import hashlib
import logging
import os
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tightcut.collective.checking import collective_result, verify_text
from tightcut.instances.collective.problem import Collective, Operation
from tightcut.instances.errors import InputError, TightcutError, choose
from tightcut.instances.exact import whole
from tightcut.instances.files import FilePath
from tightcut.reports.collective.result import Result
from tightcut.runtimes.collective.execution import layout
from tightcut.runtimes.collective.execution.distributed import (
    check_process_count,
    execute_rank,
    programs_by_rank,
)
from tightcut.runtimes.collective.execution.lowering import lower
from tightcut.runtimes.collective.execution.program import Program
from tightcut.runtimes.processes import Backend
from tightcut.runtimes.transports import Flat, Transport, is_tensor, open_transport
from tightcut.schedules.collective.file import encode_solution
from tightcut.schedules.collective.solution import MAX_CHUNKS, Solution

# A collective, and the rank at its root if it has one.
_Key = tuple[Collective, int | None]

_CHUNK_BYTES = 1 << 20
_MOST_CHUNKS = 32

log = logging.getLogger("tightcut")


class Communicator:
    """Collectives along certified schedules, as `connect` returns them.

    Each takes a NumPy array or a PyTorch tensor, leaves it unchanged, and returns a new one of
    the same kind. Reductions are sums. As in MPI, all ranks make the same calls in the same
    order, with the same type and length.
    """

    def __init__(
        self, solutions: dict[_Key, Solution], transport: Transport, chunks: int | None
    ) -> None:
        self._solutions, self._transport, self._chunks = solutions, transport, chunks
        self._program = lru_cache(maxsize=256)(self._lowered)
        self.rank, self.ranks = transport.rank, transport.ranks

    def allgather(self, array: Any) -> Any:
        """All ranks' arrays, joined along the first axis."""
        flat, key = _flat(array), (Collective.ALLGATHER, None)
        length = len(flat) * self.ranks
        if len(set(self._operation(key).shards_or_equal)) > 1:
            length = self._agreed_length(key, len(flat))
        return _shaped(self._run(key, flat, length), array)

    def reduce_scatter(self, array: Any) -> Any:
        """This rank's part of the sum. Part r starts at element r * length // ranks."""
        flat = _flat(array)
        return _shaped(self._run((Collective.REDUCE_SCATTER, None), flat, len(flat)), array)

    def allreduce(self, array: Any) -> Any:
        """The sum over all ranks."""
        flat = _flat(array)
        return self._run((Collective.ALLREDUCE, None), flat, len(flat)).reshape(np.shape(array))

    def broadcast(self, array: Any, root: int = 0) -> Any:
        """The root's array. The others' give only the shape and the type."""
        flat, root = _flat(array), self._root(root)
        own = flat if self.rank == root else flat[:0]
        return self._run((Collective.BROADCAST, root), own, len(flat)).reshape(np.shape(array))

    def reduce(self, array: Any, root: int = 0) -> Any:
        """The sum over all ranks at the root, and None elsewhere."""
        flat, root = _flat(array), self._root(root)
        total = self._run((Collective.REDUCE, root), flat, len(flat))
        return total.reshape(np.shape(array)) if self.rank == root else None

    def alltoall(self, array: Any) -> Any:
        """Part r of every rank's array, at rank r. Parts are cut as for `reduce_scatter`."""
        flat, key = _flat(array), (Collective.ALLTOALL, None)
        length = self._agreed_length(key, len(flat)) if self._operation(key).demands else len(flat)
        return _shaped(self._run(key, flat, length), array)

    def _root(self, root: int) -> int:
        return whole(root, "the root", 0, self.ranks - 1)

    def _operation(self, key: _Key) -> Operation:
        if key not in self._solutions:
            self._solutions[key] = self._solved_by_rank_zero(key)
        return self._solutions[key].problem.operations[0]

    def _solved_by_rank_zero(self, key: _Key) -> Solution:
        """One rank solves for all, since a search that is bounded in time may end differently."""
        from tightcut.collective.solving import solve  # The other ranks need never load a solver.

        data = b""
        if self.rank == 0:
            log.info("no %s schedule was loaded; solving for one on the same fabric", key[0])
            topology = next(iter(self._solutions.values())).problem.topology
            try:
                data = encode_solution(solve(topology, key[0], root=key[1]).solution, {})
            except TightcutError as error:
                data = f"there is no schedule for {key[0]}: {error}".encode()
        text = self._transport.gather_all(data)[0].decode()
        if not text.startswith("{"):
            raise InputError(text)
        return verify_text(text).solution

    def _agreed_length(self, key: _Key, own: int) -> int:
        """The message's length where the ranks hold unequal amounts of it."""
        sizes = [int(size) for size in self._transport.gather_all(b"%d" % own)]
        return layout.length_of_inputs(self._operation(key), sizes)

    def _run(self, key: _Key, flat: Flat, length: int) -> Flat:
        roots = sum(map(bool, self._operation(key).shards_or_equal))
        bytes_per_root = length * flat.itemsize // roots
        suiting = self._solutions[key].chunks or 1 + bytes_per_root // _CHUNK_BYTES
        program = self._program(key, length, self._chunks or min(suiting, _MOST_CHUNKS))
        return execute_rank(program, {0: flat}, flat, self._transport)[0]

    def _lowered(self, key: _Key, length: int, chunks: int) -> Program:
        problem, schedule = self._solutions[key].problem, self._solutions[key].schedule
        assert schedule is not None
        programs = lower(problem, schedule, length, chunks, in_switches=False).programs
        return programs_by_rank(problem.topology, programs)[self.rank]


def connect(
    schedules: Result | FilePath | Sequence[Result | FilePath],
    *,
    backend: str,
    group: Any = None,
    chunks: int | None = None,
) -> Communicator:
    """Load schedules in every process of an MPI or torch.distributed job.

    Args:
        schedules: One result or solution file, or one for each collective. A collective that is
            called without one is solved for on first use, on the first schedule's fabric.
        backend: "mpi" or "torch".
        group: An MPI communicator or a torch process group; all processes by default.
        chunks: How many pieces each tree's data is pipelined in; by default it suits the length.
    """
    listed = [schedules] if isinstance(schedules, Result | str | os.PathLike) else schedules
    transport = open_transport(choose(Backend, backend, "back end"), group)
    solutions: dict[_Key, Solution] = {}
    fault, digest = "", hashlib.sha256()
    try:
        if not listed:
            raise InputError("give at least one schedule")
        for source in listed:
            solution = collective_result(source).solution
            check_process_count(transport, len(solution.problem.topology.ranks))
            if (key := _key(solution)) in solutions:
                raise InputError(f"there are two schedules for {key[0]}; keep one")
            solutions[key] = solution
            digest.update(encode_solution(solution, {}))
        chunks = None if chunks is None else whole(chunks, "the number of chunks", 1, MAX_CHUNKS)
    except TightcutError as error:
        fault = str(error)
    # A fault on one rank is raised on all, so that none is left waiting for it.
    reports = transport.gather_all(f"{digest.hexdigest()} {chunks}\n{fault}".encode())
    for rank, report in enumerate(reports):
        if fault := report.decode().partition("\n")[2]:
            raise InputError(f"rank {rank}: {fault}")
    if len(set(reports)) > 1:
        raise InputError("the ranks have loaded different schedules; give all the same files")
    return Communicator(solutions, transport, chunks)


def _key(solution: Solution) -> _Key:
    operation = solution.problem.whole_fabric
    if operation is None:
        raise InputError("a schedule for groups cannot be connected; solve each collective alone")
    is_rooted = operation.collective.is_rooted
    return operation.collective, operation.root if is_rooted else None


def _flat(array: Any) -> Flat:
    if is_tensor(array):
        return array.detach().contiguous().reshape(-1)
    flat = np.ascontiguousarray(array).reshape(-1)
    if flat.dtype.kind not in "biufc":
        raise InputError(f"a collective takes numbers, not an array of {flat.dtype}")
    return flat


def _shaped(flat: Flat, like: Any) -> Any:
    """With the later axes of `like`, if whole rows came back."""
    row = tuple(np.shape(like))[1:]
    size = int(np.prod(row))
    return flat.reshape(len(flat) // size, *row) if size and len(flat) % size == 0 else flat
