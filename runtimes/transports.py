"""Sends and receives over MPI or torch.distributed, for NumPy arrays and tensors alike.

A transport moves bytes only, so any element type works and all arithmetic is the caller's. There
are two kinds. With a `TaggedTransport` (MPI, Gloo) each message goes by itself, as soon as it is
posted. A `BatchTransport` (NCCL) has no tags, and runs one batch of messages after another.
"""

import io
import os
import threading
import time
from abc import ABC, abstractmethod
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from queue import Empty, SimpleQueue
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from tightcut.instances.errors import InputError, TightcutError, some
from tightcut.runtimes.buffers import Flat, as_bytes, is_tensor
from tightcut.runtimes.processes import Arrays, Backend, require

DEFAULT_TIMEOUT = 600.0  # Seconds without progress. PyTorch allows NCCL as long.

# Tag 0 is for `exchange`, 1 for the names of calls, and 2 for notices of failure.
NAME_TAG, _FAILURE_TAG, FIRST_DATA_TAG = 1, 2, 3

_NOTICE_BYTES = 500  # A longer notice is cut short.
_yield_core = getattr(os, "sched_yield", lambda: None)

Messages = Sequence[tuple[int, Flat]]  # Each with its peer.


class PeerError(TightcutError, RuntimeError):
    """Another rank died, stalled or made a different call."""


class Transport(ABC):
    rank: int
    ranks: int

    def exchange(self, sends: Mapping[int, Flat], receives: Mapping[int, Flat]) -> None:
        """Send one array to each of some peers while filling one from each of others."""
        self.batch(list(sends.items()), list(receives.items()))

    @abstractmethod
    def batch(self, sends: Messages, receives: Messages) -> None:
        """Move these at once. Between two ranks, the n-th send meets the n-th receive."""

    def gather_all(self, data: bytes) -> list[bytes]:
        """Every rank's `data`, on every rank."""
        peers = [peer for peer in range(self.ranks) if peer != self.rank]
        sizes = {peer: np.zeros(1, np.int64) for peer in peers}
        self.exchange(dict.fromkeys(peers, np.array([len(data)], np.int64)), sizes)
        parts = {peer: np.zeros(size[0], np.uint8) for peer, size in sizes.items() if size[0]}
        own = np.frombuffer(bytearray(data), np.uint8)
        self.exchange(dict.fromkeys(peers if data else (), own), parts)
        return [
            data if rank == self.rank else bytes(parts.get(rank, b"")) for rank in range(self.ranks)
        ]

    def gather_arrays(self, arrays: Arrays) -> list[dict[str, Flat]]:
        """Every rank's named NumPy arrays, on every rank."""
        np.savez(stream := io.BytesIO(), allow_pickle=False, **arrays)
        shared = self.gather_all(stream.getvalue())
        return [dict(np.load(io.BytesIO(data), allow_pickle=False)) for data in shared]


class TaggedTransport(Transport):
    """Messages between two ranks with one tag, below `tags`, meet in the order of posting."""

    tags: int
    timeout: float
    allows_threads = True

    @abstractmethod
    def post(self, is_send: bool, array: Flat, peer: int, tag: int, token: int | None) -> None:
        """Start a send or a receive. `completed` gives the token back when it has ended.

        A send that nothing waits for has the token None, which may be held back until the last.
        """

    @abstractmethod
    def completed(self, wait: bool = True) -> list[int | None]:
        """The tokens of messages that have ended: at least one if it may `wait`, or `PeerError`."""

    @abstractmethod
    def abort(self, cause: str) -> None:
        """Make the other ranks fail too, so that they need not wait for the timeout."""

    def batch(self, sends: Messages, receives: Messages) -> None:
        try:
            for is_send, messages in ((False, receives), (True, sends)):
                for peer, array in messages:
                    self.post(is_send, array, peer, 0, None if is_send else 0)
            left = len(sends) + len(receives)
            while left:
                left -= len(self.completed())
        except PeerError as error:
            self.abort(str(error))
            raise

    def _stalled(self, peers: Sequence[int]) -> PeerError:
        return PeerError(
            f"rank {self.rank} has waited {self.timeout:g} s for rank {some(sorted(set(peers)))}; "
            "a rank has stalled, or has not made this call"
        )


class BatchTransport(Transport):
    """Batches are queued in order, perhaps on a device, and the host does not wait for them."""

    @abstractmethod
    def placed(self, array: Flat) -> Flat:
        """A NumPy array's bytes where `batch` takes them without waiting."""

    @abstractmethod
    def require_equal(self, found: Flat, expected: Flat, message: str) -> None:
        """Queue a comparison of two `placed` arrays, which fails with this message."""

    @contextmanager
    def aside(self, arrays: Sequence[Flat]) -> Iterator[Any]:
        """Queue work on these arrays apart from the caller's. Gives the CUDA stream, if any."""
        yield None


class MpiTransport(TaggedTransport):
    # MPI cannot wait with a timeout, so it is polled: at once for this long, and then with naps.
    _EAGER_SECONDS, _NAP_SECONDS = 1e-3, 1e-4

    def __init__(self, communicator: Any = None, timeout: float = DEFAULT_TIMEOUT) -> None:
        from mpi4py import MPI

        given = MPI.COMM_WORLD if communicator is None else communicator
        self.rank, self.ranks, self.timeout = given.rank, given.size, timeout
        self.tags = MPI.COMM_WORLD.Get_attr(MPI.TAG_UB)
        self.allows_threads = MPI.Query_thread() == MPI.THREAD_MULTIPLE
        self._pending: dict[tuple[int, bool, int], deque[tuple[Any, int | None]]] = defaultdict(
            deque
        )
        # A copy, so that no message of ours meets one of the user's.
        self._communicator, made = given.Idup()
        deadline = time.monotonic() + timeout
        while not made.Test():
            if time.monotonic() > deadline:
                _abort_at_exit()
                raise PeerError(f"rank {self.rank} has waited {timeout:g} s for others to connect")
            time.sleep(self._NAP_SECONDS)

    def post(self, is_send: bool, array: Flat, peer: int, tag: int, token: int | None) -> None:
        start = self._communicator.Isend if is_send else self._communicator.Irecv
        self._pending[peer, is_send, tag].append((start(_host_bytes(array), peer, tag), token))

    def completed(self, wait: bool = True) -> list[int | None]:
        start = time.monotonic()
        while not (tokens := self._ended()) and wait:
            if self._communicator.Iprobe(tag=_FAILURE_TAG):
                notice = bytearray(_NOTICE_BYTES)
                self._communicator.Recv(notice, tag=_FAILURE_TAG)
                raise PeerError(notice.rstrip(b"\0").decode(errors="replace"))
            if (waited := time.monotonic() - start) > self.timeout:
                raise self._stalled([peer for peer, _, _ in self._pending])
            if waited > self._EAGER_SECONDS:
                time.sleep(self._NAP_SECONDS)
            else:
                _yield_core()
        return tokens

    def _ended(self) -> list[int | None]:
        tokens = []
        for channel, requests in list(self._pending.items()):
            while requests and requests[0][0].Test():
                tokens.append(requests.popleft()[1])
            if not requests:
                del self._pending[channel]
        return tokens

    def abort(self, cause: str) -> None:
        _abort_at_exit()
        notice = np.frombuffer(cause.encode()[:_NOTICE_BYTES], np.uint8)
        for peer in set(range(self.ranks)) - {self.rank}:
            self.post(True, notice, peer, _FAILURE_TAG, 0)


def _abort_at_exit() -> None:
    """MPI's usual exit waits for all ranks and all messages, which may now be for ever."""
    from mpi4py.run import set_abort_status

    set_abort_status(1)


def _host_bytes(array: Flat) -> Flat:
    if not is_tensor(array):
        return as_bytes(array)
    if array.device.type != "cpu":
        raise InputError("the mpi back end takes tensors in host memory; use the torch back end")
    return as_bytes(array).numpy()


def _tensor_bytes(array: Flat) -> Flat:
    import torch

    if is_tensor(array):
        return as_bytes(array)
    return torch.from_numpy(as_bytes(array if array.flags.writeable else array.copy()))


class GlooTransport(TaggedTransport):
    """Gloo can only wait for one given message, so each peer and direction has a waiting thread."""

    _IDLE_SECONDS = 60.0  # A thread that has nothing to wait for ends after this.
    _FOR_EVER = timedelta(days=30)  # The timeout is kept by `completed`, over all peers together.
    # Tags have 31 bits. The upper half is cut into a range for each transport on a group.
    tags, _RANGES = 1 << 22, 256

    def __init__(self, group: Any, timeout: float = DEFAULT_TIMEOUT, number: int = 0) -> None:
        self._group, self.timeout = group, timeout
        self.rank, self.ranks = group.rank(), group.size()
        self._first_tag = (self._RANGES + number % self._RANGES) * self.tags
        self._waiters: dict[tuple[int, bool, bool], SimpleQueue[Any]] = {}
        self._ended: SimpleQueue[tuple[int, int, Exception | None]] = SimpleQueue()
        self._awaited: Counter[int] = Counter()
        self._unwatched: list[tuple[int, Any]] = []  # Sends that are not worth waking a thread.
        self._lock = threading.Lock()

    def post(self, is_send: bool, array: Flat, peer: int, tag: int, token: int | None) -> None:
        tensor = _tensor_bytes(array)
        on_host = tensor.cpu()  # Gloo sends from host memory only.
        start = self._group.send if is_send else self._group.recv
        try:
            work = start([on_host], peer, self._first_tag + tag)
        except RuntimeError as error:
            raise self._lost(peer, error) from error
        if token is None:
            self._unwatched.append((peer, work))
            return
        target = None if is_send or on_host is tensor else tensor
        self._awaited[peer] += 1
        channel = peer, is_send, tag == NAME_TAG
        with self._lock:
            if channel not in self._waiters:
                self._waiters[channel] = SimpleQueue()
                threading.Thread(target=self._wait, args=[channel], daemon=True).start()
            self._waiters[channel].put((work, token, on_host, target))

    def _wait(self, channel: tuple[int, bool, bool]) -> None:
        waiting = self._waiters[channel]
        while True:
            try:
                self._ended.put(
                    (channel[0], *self._outcome(*waiting.get(True, self._IDLE_SECONDS)))
                )
            except Empty:
                with self._lock:
                    if waiting.empty():
                        del self._waiters[channel]
                        return

    def _outcome(
        self, work: Any, token: int, on_host: Flat, target: Flat
    ) -> tuple[int, Exception | None]:
        try:
            work.wait(self._FOR_EVER)
            if target is not None:
                target.copy_(on_host)
        except RuntimeError as error:
            return token, error
        return token, None

    def completed(self, wait: bool = True) -> list[int | None]:
        if not wait and self._ended.empty():
            return []
        if self._unwatched and not self._awaited.total():
            peer, work = self._unwatched.pop()
            try:
                work.wait(timedelta(seconds=self.timeout))
            except RuntimeError as error:
                is_stall = "Timed out" in str(error)
                raise self._stalled([peer]) if is_stall else self._lost(peer, error) from error
            return [None]
        try:
            peer, token, failure = self._ended.get(timeout=self.timeout)
        except Empty:
            raise self._stalled(list(+self._awaited)) from None
        self._awaited[peer] -= 1
        if failure:
            raise self._lost(peer, failure) from failure
        return [token]

    def _lost(self, peer: int, error: Exception) -> PeerError:
        return PeerError(
            f"rank {self.rank} has lost rank {peer}, which has died or failed: "
            + str(error).partition("\n")[0]
        )

    def abort(self, cause: str) -> None:
        """When a wait times out, Gloo closes all the group's connections. Nothing else does."""
        never = _tensor_bytes(np.zeros(1, np.uint8))
        for peer in set(range(self.ranks)) - {self.rank}:
            with suppress(RuntimeError):
                work = self._group.recv([never], peer, self._first_tag + _FAILURE_TAG)
                work.wait(timedelta(milliseconds=1))
        with suppress(Empty):  # A thread that woke while Python exits would crash it.
            while self._awaited.total():
                self._awaited[self._ended.get(timeout=1)[0]] -= 1


class NcclTransport(BatchTransport):
    """Each batch is one NCCL group. PyTorch's watchdog ends a rank whose batch never does."""

    def __init__(self, group: Any, device: Any) -> None:
        import torch

        self._group, self._device = group, device
        self.rank, self.ranks = group.rank(), group.size()
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        # NCCL sets a group up in its first call, which all ranks must therefore make.
        group.allreduce([torch.zeros(1, device=device)]).wait()

    def placed(self, array: Flat) -> Flat:
        return _tensor_bytes(array).to(self._device)

    def batch(self, sends: Messages, receives: Messages) -> None:
        if not sends and not receives:
            return
        group, targets = self._group, [_tensor_bytes(array) for _, array in receives]
        arrivals = [target.to(self._device) for target in targets]
        sources = [self.placed(array) for _, array in sends]
        if self._stream:
            group._start_coalescing(self._device)  # noqa: SLF001 (as batch_isend_irecv does)
        works = [group.recv([t], peer, 0) for (peer, _), t in zip(receives, arrivals, strict=True)]
        works += [group.send([t], peer, 0) for (peer, _), t in zip(sends, sources, strict=True)]
        if self._stream:
            works = [group._end_coalescing(self._device)]  # noqa: SLF001
        for work in works:
            work.wait()  # On a GPU it is the stream that waits.
        for target, arrival in zip(targets, arrivals, strict=True):
            if arrival is not target:
                target.copy_(arrival)

    def require_equal(self, found: Flat, expected: Flat, message: str) -> None:
        import torch

        torch._assert_async((found == expected).all(), message)  # noqa: SLF001 (the host goes on)

    @contextmanager
    def aside(self, arrays: Sequence[Flat]) -> Iterator[Any]:
        import torch

        if self._stream:
            self._stream.wait_stream(torch.cuda.current_stream(self._device))
            for array in arrays:
                if is_tensor(array) and array.is_cuda:
                    array.record_stream(self._stream)
        with torch.cuda.stream(self._stream):
            yield self._stream


def uses_nccl(backend_config: str) -> bool:
    """Whether a group has NCCL for its GPUs. `get_backend` cannot tell, if none was named.

    >>> uses_nccl("cpu:gloo,cuda:nccl"), uses_nccl("cpu:gloo,cuda:gloo")
    (True, False)
    """
    return any(pair.endswith("nccl") for pair in backend_config.split(","))


_transports_on: WeakKeyDictionary[Any, int] = WeakKeyDictionary()  # By process group.


def torch_transport(group: Any, on_gpus: bool, timeout: float) -> Transport:
    import torch

    if on_gpus:
        device = group.bound_device_id or torch.device("cuda", torch.cuda.current_device())
        return NcclTransport(group, device)
    _transports_on[group] = _transports_on.get(group, 0) + 1
    return GlooTransport(group, timeout, _transports_on[group])


def open_transport(
    backend: Backend, group: Any = None, timeout: float = DEFAULT_TIMEOUT
) -> Transport:
    """`group` is an MPI communicator or a torch process group; all processes by default."""
    if backend is Backend.LOCAL:
        raise InputError("the local back end has no processes to connect; use mpi or torch")
    require(backend)
    if backend is Backend.MPI:
        return MpiTransport(group, timeout)
    import torch
    from torch import distributed

    if not distributed.is_initialized():
        raise InputError("call torch.distributed.init_process_group first")
    group = distributed.group.WORLD if group is None else group
    if distributed.get_rank(group) < 0:
        raise InputError("this process is not in the group")
    on_gpus = torch.cuda.is_available() and uses_nccl(distributed.get_backend_config(group))
    return torch_transport(getattr(group, "library", group), on_gpus, timeout)
