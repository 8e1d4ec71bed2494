"""A torch.distributed process group that runs what it can on our schedules.

The library's own back ends are registered with it, so every method that is not replaced here, and
every call that a method here declines, is the library's.
"""

# ruff: noqa: SLF001 (PyTorch builds its own groups with these private names, and has no others)

import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any

import torch
from torch import distributed
from torch.distributed import ProcessGroup, ReduceOp

from tightcut.collective.running.calling import buffer_lengths, call_ours, call_torch, synchronize
from tightcut.collective.running.communicating import Communicator, agree
from tightcut.collective.running.dispatching import Dispatcher, Use
from tightcut.collective.running.repertoire import Key, Repertoire
from tightcut.instances.collective.problem import Collective
from tightcut.instances.errors import InputError
from tightcut.runtimes.buffers import untracked
from tightcut.runtimes.collective.execution.executor import Handle
from tightcut.runtimes.transports import GlooTransport, NcclTransport, Transport

NAME = "tightcut"

_REDUCTIONS = {ReduceOp.SUM: "sum", ReduceOp.AVG: "avg", ReduceOp.MIN: "min", ReduceOp.MAX: "max"}
_TYPES = {torch.float16, torch.bfloat16, torch.float32, torch.float64}
_TYPES |= {torch.uint8, torch.int8, torch.int32, torch.int64}
_RACE_ROUNDS = 3  # The first prepares and connects, so the least is taken.

Tensor = Any
Options = Any


def register(repertoire: Repertoire, library: str | None, use: Use) -> str:
    has_nccl = distributed.is_nccl_available() and torch.cuda.is_available()
    if library == "nccl" and not has_nccl:
        raise InputError("this PyTorch has no NCCL, or sees no GPU; use gloo")
    libraries = {"cpu": "gloo"}
    if torch.cuda.is_available():
        libraries["cuda"] = "nccl" if has_nccl and library != "gloo" else "gloo"

    def create(options: Any, nccl_options: Any) -> Any:
        members = options.global_ranks_in_group or range(options.group_size)
        world = distributed.get_world_size() if distributed.is_initialized() else len(members)
        own = repertoire.for_group(members, world)
        if options.group_rank == 0:
            own.warn()
        return ScheduledGroup(options, nccl_options, libraries, Dispatcher(own, use))

    distributed.Backend.register_backend(NAME, create, extended_api=True, devices=list(libraries))
    return NAME


def _library_backend(name: str, options: Any, nccl_options: Any) -> tuple[Any, Any]:
    place = distributed.PrefixStore(name, options.store), options.group_rank, options.group_size
    if name == "gloo":
        return ProcessGroup.BackendType.GLOO, distributed.ProcessGroupGloo(*place, options.timeout)
    nccl_options = nccl_options or distributed.ProcessGroupNCCL.Options()
    nccl_options._timeout = options.timeout
    nccl_options.global_ranks_in_group = options.global_ranks_in_group
    nccl_options.group_name = options.group_id
    return ProcessGroup.BackendType.NCCL, distributed.ProcessGroupNCCL(*place, nccl_options)


class _Work(distributed.Work):  # type: ignore[misc]
    """Our handle as PyTorch's. `then` is done to the outputs before anyone sees them."""

    def __init__(
        self, handle: Handle, outputs: list[Tensor], then: Callable[[], object] | None
    ) -> None:
        super().__init__()
        self._outputs, self._handle = outputs, handle
        devices = [outputs[0].device] if outputs[0].is_cuda else None
        ended = torch.futures.Future(devices=devices)

        def finish(_: object) -> list[Tensor]:
            handle.wait()  # Only an error that is raised in here reaches PyTorch's C++.
            if then:
                then()
            return outputs

        def on_end(_: Future[None]) -> None:
            ended.set_result(None)

        self._future = ended.then(finish)
        handle.future.add_done_callback(on_end)

    def wait(self, timeout: Any = None) -> bool:
        self._handle.future.result((timeout and timeout.total_seconds()) or None)
        self._future.wait()
        return True

    def is_completed(self) -> bool:
        return bool(self._future.done() and self._handle.done())

    def get_future(self) -> Any:
        return self._future

    def result(self) -> list[Tensor]:
        return self._outputs


class ScheduledGroup(ProcessGroup):  # type: ignore[misc]
    """`library` is a plain group of the same ranks. `scheduled` counts the calls that we ran."""

    def __init__(
        self, options: Any, nccl_options: Any, libraries: dict[str, str], dispatcher: Dispatcher
    ) -> None:
        super().__init__(options.group_rank, options.group_size)
        self.library = ProcessGroup(options.store, options.group_rank, options.group_size)
        self.scheduled: Counter[str] = Counter()
        self._libraries, self._dispatcher = libraries, dispatcher
        self._store, self._seconds = options.store, options.timeout.total_seconds()
        self._communicators: dict[Any, Communicator] = {}
        made = {
            n: _library_backend(n, options, nccl_options) for n in sorted({*libraries.values()})
        }
        for group in (self, self.library):
            for device, name in libraries.items():
                group._set_default_backend(made[name][0])
                group._register_backend(torch.device(device), *made[name])
        self._host = GlooTransport(self.library, self._seconds)
        agree(self._host, f"{dispatcher.repertoire.digest} {dispatcher.use}")

    def getBackendName(self) -> str:  # noqa: N802 (PyTorch's name)
        return NAME

    def get_group_store(self) -> Any:
        return self._store

    def _communicator(self, device: Any) -> Communicator:
        if device not in self._communicators:
            transport: Transport = self._host
            if device.type != "cpu":
                transport = NcclTransport(self.library, device)
            self._communicators[device] = Communicator(self._dispatcher.repertoire, transport)
        return self._communicators[device]

    def _takes(self, key: Key, tensors: Sequence[Tensor], size: int, op: str | None) -> bool:
        """This looks only at what is the same on all ranks, so that they decide alike."""
        first = tensors[0]
        if (
            op is None
            or first.dtype not in _TYPES
            or (op == "avg" and not first.is_floating_point())
        ):
            return False
        if any(t.layout != torch.strided or t.dtype != first.dtype for t in tensors):
            return False
        if first.device.type != "cpu" and self._libraries.get(first.device.type) != "nccl":
            return False
        race = partial(self._race, key, first, size // first.itemsize)
        return self._dispatcher.is_ours(key, size, first.device.type, race)

    def _race(self, key: Key, like: Tensor, length: int) -> tuple[float, float]:
        self._drain()
        source, target = map(like.new_zeros, buffer_lengths(key[0], length, self.size()) or ())
        target = target if key[0].is_divided else source
        ways = (
            partial(call_ours, self._communicator(like.device), key, source, target),
            partial(call_torch, self.library, key, source, target),
        )
        seconds = torch.zeros(_RACE_ROUNDS, len(ways), dtype=torch.float64)
        for attempt in range(_RACE_ROUNDS):
            for index, way in enumerate(ways):
                synchronize(like)
                self._host.gather_all(b"")
                start = time.perf_counter()
                way()
                synchronize(like)
                seconds[attempt, index] = time.perf_counter() - start
        self.library.allreduce([seconds], ReduceOp.MAX).wait()
        ours, library = seconds.amin(0).tolist()
        return ours, library

    def _run(
        self,
        key: Key,
        sources: Sequence[Tensor],
        targets: Sequence[Tensor],
        options: Options,
    ) -> _Work | None:
        """Start a call on the sources joined, into the targets joined; or decline it."""
        op = _REDUCTIONS.get(options.reduceOp.op) if hasattr(options, "reduceOp") else "sum"
        sizes = [sum(t.numel() for t in side) for side in (sources, targets)]
        if tuple(sizes) != buffer_lengths(key[0], max(sizes), self.size()):
            return None
        if any(len({t.numel() for t in side}) > 1 for side in (sources, targets)):
            return None
        if not self._takes(key, [*sources, *targets], max(sizes) * sources[0].element_size(), op):
            return None
        self.scheduled[key[0]] += 1
        source = sources[0] if len(sources) == 1 else torch.cat([t.reshape(-1) for t in sources])
        target, then = targets[0].data, None
        if len(targets) > 1 or not target.is_contiguous():
            target = target.new_empty(sizes[1])
            if key[0] is not Collective.REDUCE or key[1] == self.rank():
                then = partial(_spread, target, targets)
        communicator = self._communicator(target.device)
        handle = call_ours(communicator, key, source, target, str(op), wait=False)
        return _Work(handle, list(targets), then)

    def _drain(self) -> None:
        for communicator in self._communicators.values():
            communicator.wait()

    def _in_place(self, collective: Collective, tensors: Any, opts: Options) -> _Work | None:
        if not isinstance(tensors, list) or len(tensors) != 1 or not hasattr(opts, "timeout"):
            return None
        root = opts.rootRank if collective.is_rooted else None
        return self._run((collective, root), tensors, tensors, opts)

    def allreduce(self, tensors: Any, *opts: Options, **named: Any) -> Any:
        work = opts and self._in_place(Collective.ALLREDUCE, tensors, opts[0])
        return work or self.library.allreduce(tensors, *opts, **named)

    def broadcast(self, tensors: Any, *opts: Options, **named: Any) -> Any:
        work = opts and self._in_place(Collective.BROADCAST, tensors, opts[0])
        return work or self.library.broadcast(tensors, *opts, **named)

    def reduce(self, tensors: Any, *opts: Options, **named: Any) -> Any:
        work = opts and self._in_place(Collective.REDUCE, tensors, opts[0])
        return work or self.library.reduce(tensors, *opts, **named)

    def allgather(self, outputs: Any, inputs: Any, *opts: Options) -> Any:
        work = None
        if opts and isinstance(inputs, list) and len(inputs) == 1:
            work = self._run((Collective.ALLGATHER, None), inputs, outputs[0], opts[0])
        return work or self.library.allgather(outputs, inputs, *opts)

    def reduce_scatter(self, outputs: Any, inputs: Any, *opts: Options) -> Any:
        work = None
        if opts and isinstance(outputs, list) and len(outputs) == 1:
            work = self._run((Collective.REDUCE_SCATTER, None), inputs[0], outputs, opts[0])
        return work or self.library.reduce_scatter(outputs, inputs, *opts)

    def all_gather_single(self, output: Tensor, source: Tensor, *opts: Options) -> Any:
        work = opts and self._run((Collective.ALLGATHER, None), [source], [output], opts[0])
        return work or self.library._allgather_base(output, source, *opts)

    def reduce_scatter_single(self, output: Tensor, source: Tensor, *opts: Options) -> Any:
        work = opts and self._run((Collective.REDUCE_SCATTER, None), [source], [output], opts[0])
        return work or self.library._reduce_scatter_base(output, source, *opts)

    def all_to_all_single(
        self, output: Tensor, source: Tensor, received: Any, sent: Any, *opts: Options
    ) -> Any:
        work = None
        if opts and not received and not sent:  # With lists, only some ranks' may be even.
            work = self._run((Collective.ALLTOALL, None), [source], [output], opts[0])
        return work or self.library.alltoall_base(output, source, received, sent, *opts)

    # Functional collectives, and so DTensor, call these with one tensor each.
    def all_gather_single_coalesced(self, outputs: Any, inputs: Any, *opts: Options) -> Any:
        if len(inputs) == 1:
            return self.all_gather_single(outputs[0], inputs[0], *opts)
        return self.library.allgather_into_tensor_coalesced(outputs, inputs, *opts)

    def reduce_scatter_single_coalesced(self, outputs: Any, inputs: Any, *opts: Options) -> Any:
        if len(inputs) == 1:
            return self.reduce_scatter_single(outputs[0], inputs[0], *opts)
        return self.library.reduce_scatter_tensor_coalesced(outputs, inputs, *opts)

    def barrier(self, *opts: Options, **named: Any) -> Any:
        self._drain()
        return self.library.barrier(*opts, **named)

    def shutdown(self) -> None:
        self._drain()
        self.library.shutdown()

    # The names that older releases of PyTorch call.
    _allgather_base = all_gather_single
    _reduce_scatter_base = reduce_scatter_single
    alltoall_base = all_to_all_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced


def _spread(joined: Tensor, targets: Sequence[Tensor]) -> None:
    if joined.is_cuda:
        joined.record_stream(torch.cuda.current_stream(joined.device))
    with untracked(joined):
        for target, part in zip(targets, joined.chunk(len(targets)), strict=True):
            target.data.copy_(part.view(target.shape))
