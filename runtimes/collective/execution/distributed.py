"""Runs each rank's program in a process of its own, over a transport."""

from collections.abc import Mapping
from contextlib import nullcontext
from itertools import accumulate
from typing import Any

import numpy as np

from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import InputError
from tightcut.runtimes.collective.execution.executor import Call, Executor
from tightcut.runtimes.collective.execution.local import Array, Buffers
from tightcut.runtimes.collective.execution.lowering import with_ranks_as_peers
from tightcut.runtimes.collective.execution.plan import output_length
from tightcut.runtimes.collective.execution.program import Program, Span
from tightcut.runtimes.processes import Backend, launched_rank, require, run_ranks, torch_group
from tightcut.runtimes.transports import Transport, open_transport

_IDLE = Program(0, np.empty((0, 5), np.int64), {}, {})


def execute_in_processes(
    backend: Backend, topology: Topology, programs: Mapping[int, Program], inputs: Buffers
) -> Buffers:
    """All ranks' outputs. Under a launcher this process is one rank; otherwise it starts them."""
    like = next(iter(inputs.values()))[:0]
    packed = []
    for node in topology.ranks:
        program = with_ranks_as_peers(topology, programs.get(node, _IDLE))
        packed.append(_packed(program, {g: inputs[g, node] for g in program.inputs}, like))
    if launched_rank(backend) is None:
        outputs = run_ranks(backend, __name__, {"backend": backend}, packed)
    else:
        outputs = _as_launched_rank(backend, packed)
    return {
        (int(group), node): array
        for node, arrays in zip(topology.ranks, outputs, strict=True)
        for group, array in arrays.items()
    }


def work(request: Mapping[str, Any], arrays: Mapping[str, Array]) -> dict[str, Array]:
    """What each process of `run_ranks` does."""
    return _execute_packed(arrays, open_transport(Backend(request["backend"])))


def _as_launched_rank(backend: Backend, packed: list[dict[str, Array]]) -> list[dict[str, Array]]:
    require(backend)
    with torch_group() if backend is Backend.TORCH else nullcontext():
        transport = open_transport(backend)
        check_process_count(transport, len(packed))
        return transport.gather_arrays(_execute_packed(packed[transport.rank], transport))


def check_process_count(transport: Transport, ranks: int) -> None:
    if transport.ranks != ranks:
        raise InputError(f"the schedule has {ranks} ranks, but {transport.ranks} processes run")


def _packed(program: Program, inputs: Mapping[int, Array], like: Array) -> dict[str, Array]:
    arrays = {"like": like, "memory": np.array(program.memory), "code": program.instructions}
    arrays["causal"] = np.array(program.is_causal)
    for group, array in inputs.items():
        arrays[f"input {group}"] = array
        arrays[f"spans {group}"] = np.array([program.inputs[group], *program.outputs[group]])
    return arrays


def _execute_packed(arrays: Mapping[str, Array], transport: Transport) -> dict[str, Array]:
    groups = sorted(int(key.split()[1]) for key in arrays if key.startswith("input"))
    spans = {g: [Span(*span) for span in arrays[f"spans {g}"].tolist()] for g in groups}
    starts, ends = {g: spans[g][0] for g in groups}, {g: spans[g][1:] for g in groups}
    program = Program(int(arrays["memory"]), arrays["code"], starts, ends, bool(arrays["causal"]))
    source = np.concatenate([arrays["like"], *(arrays[f"input {group}"] for group in groups)])
    target = np.empty(output_length(program), source.dtype)
    Executor(transport).start(Call("a trial run", program), source, target).wait()
    stops = list(accumulate(sum(span.length for span in ends[group]) for group in groups))
    return dict(zip(map(str, groups), np.split(target, stops), strict=False))
