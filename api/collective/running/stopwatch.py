"""What each rank of `bench` does: time our collective and the library's, and compare results."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tightcut.collective.checking import verify_text
from tightcut.collective.running import calling
from tightcut.collective.running.communicating import Communicator
from tightcut.collective.running.repertoire import Entry, Repertoire
from tightcut.instances.collective.problem import Collective
from tightcut.runtimes.buffers import Flat, copied, empty
from tightcut.runtimes.collective.execution.distributed import check_process_count
from tightcut.runtimes.processes import Arrays, Backend
from tightcut.runtimes.transports import BatchTransport, Transport, open_transport


def work(request: Mapping[str, Any], _: Arrays) -> dict[str, NDArray[Any]]:
    transport = open_transport(Backend(request["backend"]), None, request["timeout"])
    return measure(request, transport)


def measure(request: Mapping[str, Any], transport: Transport) -> dict[str, NDArray[Any]]:
    """`clock[case, way, repeat]` has a call's start and end; way 0 is ours, and 1 the library's.

    The request has `solutions` as text, and `cases` of a solution's position, a length and chunks.
    """
    entries = [Entry(verify_text(text)) for text in request["solutions"]]
    check_process_count(transport, entries[0].result.ranks)
    library = (_Mpi if request["backend"] == Backend.MPI else _Torch)(transport)
    clock = np.zeros((len(request["cases"]), 2, request["repeats"], 2))
    correct = []
    for case, (position, length, chunks) in enumerate(request["cases"]):
        key = entries[position].key
        ours = Communicator(Repertoire([entries[position]], []), transport, chunks)
        ways: list[Callable[[Flat, Flat], None]] = [
            partial(calling.call_ours, ours, key),
            partial(library.call, key),
        ]
        sizes = calling.buffer_lengths(key[0], length, transport.ranks)
        assert sizes
        given = library.placed(_whole_numbers(sizes[0], request["dtype"], transport))
        source = copied(given)
        target = empty(source, sizes[1]) if key[0].is_divided else source
        ours.prepare(key[0], source, key[1] or 0)
        results = []
        for way, call in enumerate(ways):
            # An untimed call warms caches and connections, which on slow links do not matter.
            for repeat in range(0 if request["is_emulated"] else -1, request["repeats"]):
                target[:] = 0
                source[:] = given
                calling.synchronize(source)
                transport.gather_all(b"")
                start = time.monotonic()
                call(source, target)
                calling.synchronize(source)
                clock[case, way, max(repeat, 0)] = start, time.monotonic()
                transport.gather_all(b"")  # Those that end early must not take the others' cores.
            results.append(copied(target))
        is_unused = key[0] is Collective.REDUCE and key[1] != transport.rank
        correct.append(is_unused or bool((results[0] == results[1]).all()))
    return {"clock": clock, "correct": np.array(correct), "library": np.array(library.name)}


def _whole_numbers(length: int, dtype: str, transport: Transport) -> NDArray[Any]:
    """Random, and so small that their sum is exact in this type, in any order."""
    kind = np.dtype(dtype)
    exact = 2 ** np.finfo(kind).nmant if kind.kind == "f" else np.iinfo(kind).max
    above = min(max(2, exact // transport.ranks), 256)
    return (
        np.random.default_rng(transport.rank).integers(above, size=length, dtype="u1").astype(kind)
    )


class _Mpi:
    def __init__(self, transport: Transport) -> None:
        from mpi4py import MPI

        self.name, self.call = MPI.get_vendor()[0], partial(calling.call_mpi, MPI.COMM_WORLD)

    def placed(self, array: NDArray[Any]) -> Flat:
        return array


class _Torch:
    def __init__(self, transport: Transport) -> None:
        from torch import distributed

        group, self._on_gpus = distributed.group.WORLD, isinstance(transport, BatchTransport)
        self.name = "NCCL" if self._on_gpus else "Gloo"
        self.call = partial(calling.call_torch, getattr(group, "library", group))

    def placed(self, array: NDArray[Any]) -> Flat:
        import torch

        return torch.from_numpy(array).to("cuda" if self._on_gpus else "cpu")
