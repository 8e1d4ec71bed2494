"""Runs each rank's program in a process of its own, over a transport."""

import io
from collections import defaultdict
from collections.abc import Mapping
from contextlib import nullcontext
from itertools import groupby
from typing import Any

import numpy as np

from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import InputError
from tightcut.runtimes.collective.execution.local import Array, Buffers
from tightcut.runtimes.collective.execution.program import Action, Program, Span
from tightcut.runtimes.processes import Backend, launched_rank, require, run_ranks, torch_group
from tightcut.runtimes.transports import Flat, Transport, joined, open_transport, zeros

_IDLE = Program(0, np.empty((0, 5), np.int64), {}, {})


def programs_by_rank(topology: Topology, programs: Mapping[int, Program]) -> list[Program]:
    """The programs of compute nodes, with their peers given as ranks."""
    rank_of = np.full(len(topology.nodes), -1)
    rank_of[list(topology.ranks)] = range(len(topology.ranks))
    by_rank = []
    for node in topology.ranks:
        program = programs.get(node, _IDLE)
        instructions = program.instructions.copy()
        instructions[:, 2] = rank_of[instructions[:, 2]]
        by_rank.append(Program(program.memory, instructions, program.inputs, program.outputs))
    return by_rank


def execute_rank(
    program: Program, inputs: Mapping[int, Flat], like: Flat, transport: Transport
) -> dict[int, Flat]:
    """One rank's outputs by group. What goes to one peer in one step travels as one message."""
    memory = zeros(like, program.memory)
    for group, (offset, length) in program.inputs.items():
        memory[offset : offset + length] = inputs[group]
    for _, rows in groupby(program.instructions.tolist(), key=lambda row: row[0]):
        outgoing: dict[int, list[Flat]] = defaultdict(list)
        incoming: dict[int, list[tuple[int, Flat]]] = defaultdict(list)
        for _, action, peer, offset, length in rows:
            if action == Action.SEND:
                outgoing[peer].append(memory[offset : offset + length])
            else:
                incoming[peer].append((action, memory[offset : offset + length]))
        arrived = {
            peer: zeros(like, sum(len(piece) for _, piece in pieces))
            for peer, pieces in incoming.items()
        }
        transport.exchange({peer: joined(pieces) for peer, pieces in outgoing.items()}, arrived)
        for peer, pieces in incoming.items():
            start = 0
            for action, piece in pieces:
                if action == Action.RECEIVE:
                    piece[:] = arrived[peer][start : start + len(piece)]
                else:
                    piece += arrived[peer][start : start + len(piece)]
                start += len(piece)
    return {
        group: joined([memory[start : start + length] for start, length in spans])
        for group, spans in program.outputs.items()
    }


def execute_in_processes(
    backend: Backend, topology: Topology, programs: Mapping[int, Program], inputs: Buffers
) -> Buffers:
    """All ranks' outputs. Under a launcher this process is one rank; otherwise it starts them."""
    like = next(iter(inputs.values()))[:0]
    packed = [
        _packed(program, {group: inputs[group, node] for group in program.inputs}, like)
        for node, program in zip(topology.ranks, programs_by_rank(topology, programs), strict=True)
    ]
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
        stream = io.BytesIO()
        np.savez(stream, allow_pickle=False, **_execute_packed(packed[transport.rank], transport))
        shared = transport.gather_all(stream.getvalue())
    return [dict(np.load(io.BytesIO(data), allow_pickle=False)) for data in shared]


def check_process_count(transport: Transport, ranks: int) -> None:
    if transport.ranks != ranks:
        raise InputError(f"the schedule has {ranks} ranks, but {transport.ranks} processes run")


def _packed(program: Program, inputs: Mapping[int, Array], like: Array) -> dict[str, Array]:
    arrays = {"like": like, "memory": np.array(program.memory), "code": program.instructions}
    for group, array in inputs.items():
        arrays[f"input {group}"] = array
        arrays[f"spans {group}"] = np.array([program.inputs[group], *program.outputs[group]])
    return arrays


def _execute_packed(arrays: Mapping[str, Array], transport: Transport) -> dict[str, Array]:
    groups = [int(key.split()[1]) for key in arrays if key.startswith("input")]
    spans = {g: [Span(*span) for span in arrays[f"spans {g}"].tolist()] for g in groups}
    starts, ends = {g: spans[g][0] for g in groups}, {g: spans[g][1:] for g in groups}
    program = Program(int(arrays["memory"]), arrays["code"], starts, ends)
    inputs = {group: arrays[f"input {group}"] for group in groups}
    outputs = execute_rank(program, inputs, arrays["like"], transport)
    return {str(group): array for group, array in outputs.items()}
