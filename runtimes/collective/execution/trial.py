"""A trial run: lower a schedule, execute it on real arrays and compare with NumPy."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tightcut.instances.collective.problem import Operation, Problem
from tightcut.instances.errors import InputError, option
from tightcut.instances.exact import whole
from tightcut.runtimes.collective.execution import layout
from tightcut.runtimes.collective.execution.distributed import execute_in_processes
from tightcut.runtimes.collective.execution.local import Array, execute
from tightcut.runtimes.collective.execution.lowering import lower
from tightcut.runtimes.collective.execution.program import Action
from tightcut.runtimes.collective.execution.reference import matches_numpy, random_inputs
from tightcut.runtimes.elements import MAX_BUFFER_BYTES, numeric_type
from tightcut.runtimes.processes import Backend
from tightcut.schedules.collective.schedule import Schedule, Transfer, Tree
from tightcut.schedules.collective.solution import MAX_CHUNKS

MAX_MESSAGES = 30_000_000  # Each takes about 100 bytes in the programs.
_USUAL_ELEMENTS = 1 << 24  # Over all ranks, when the user gives no length.
_USUAL_MESSAGES = 1_000_000  # The most that the default number of chunks may make.
_PLACES = {
    Backend.LOCAL: "all ranks in one process",
    Backend.MPI: "a process for each rank, over MPI",
    Backend.TORCH: "a process for each rank, over torch.distributed",
}

log = logging.getLogger("tightcut")


@dataclass(frozen=True)
class Execution:
    """The outcome of a run.

    `outputs` has one array for each member, group after group. `idle` counts the trees and
    transfers whose share of this message came to less than one element.
    """

    correct: bool
    backend: str
    length: int
    dtype: str
    chunks: int
    messages: int
    idle: int
    outputs: Sequence[Array] = field(repr=False)

    def __str__(self) -> str:
        return self.summary()

    def summary(self) -> str:
        verdict = "correct: every output equals" if self.correct else "WRONG: outputs differ from"
        lines = [
            f"{verdict} NumPy's",
            f"  {self.length:,} {self.dtype} elements, chunks: {self.chunks}, "
            f"messages: {self.messages:,}, {_PLACES[Backend(self.backend)]}",
        ]
        if self.idle:
            lines.append(
                f"  {self.idle:,} trees or routes carry no element at this length "
                f"({option('length')})"
            )
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "outputs"}


def run_trial(
    problem: Problem,
    schedule: Schedule,
    *,
    backend: Backend,
    inputs: Sequence[ArrayLike] | None,
    length: int | None,
    dtype: str | None,
    chunks: int | None,
    seed: int,
    usual_chunks: int | None = None,
    on_step: Callable[[float], None] | None = None,
) -> Execution:
    """Run a schedule, by default in `usual_chunks` or 4, or fewer if that is too many messages."""
    hops = schedule.route_uses
    if chunks is None:
        chunks = max(1, min(usual_chunks or 4, _USUAL_MESSAGES // hops))
    chunks = whole(chunks, "the number of chunks", 1, max(1, min(MAX_CHUNKS, MAX_MESSAGES // hops)))
    if inputs is None:
        length, arrays = _random_inputs(problem, schedule, length, dtype or "int64", chunks, seed)
    elif length is None and dtype is None:
        length, arrays = _given_inputs(problem, inputs)
    else:
        raise InputError("the inputs set the length and the type; give neither beside them")

    is_local = backend is Backend.LOCAL
    if problem.has_branching_switches and not is_local:
        log.info("processes have no switches, so the ranks do the copying and adding")
    programs, idle = lower(problem, schedule, length, chunks, in_switches=is_local)
    keys = [[(g, node) for node in op.members] for g, op in enumerate(problem.operations)]
    buffers = {
        key: array
        for group_keys, group_arrays in zip(keys, arrays, strict=True)
        for key, array in zip(group_keys, group_arrays, strict=True)
    }
    if is_local:
        results = execute(programs, buffers, on_step)
    else:
        results = execute_in_processes(backend, problem.topology, programs, buffers)
    outputs = [[results[key] for key in group_keys] for group_keys in keys]
    lengths = layout.message_lengths(problem, length)
    return Execution(
        correct=all(map(matches_numpy, problem.operations, lengths, arrays, outputs)),
        backend=str(backend),
        length=length,
        dtype=arrays[0][0].dtype.name,
        chunks=chunks,
        messages=sum(int((p.instructions[:, 1] == Action.SEND).sum()) for p in programs.values()),
        idle=idle,
        outputs=[array for group_outputs in outputs for array in group_outputs],
    )


def _random_inputs(
    problem: Problem, schedule: Schedule, length: int | None, dtype: str, chunks: int, seed: int
) -> tuple[int, list[list[Array]]]:
    element = numeric_type(dtype)
    buffers = sum(len(operation.members) for operation in problem.operations)
    if length is None:
        # Long enough for the thinnest tree to carry data, and odd so that little divides it.
        sizes = [operation.size for operation in problem.operations]
        parts: list[Tree | Transfer] = [*schedule.trees, *schedule.transfers]
        shares = [part.share * sizes[part.group] for part in parts] or schedule.pieces
        thinnest = min(shares) / max(sizes)
        length = min(max(1000, math.ceil(2 * chunks / thinnest)), _USUAL_ELEMENTS // buffers) | 1
    length = whole(length, "the length", 0, MAX_BUFFER_BYTES // (buffers * element.itemsize))
    random = np.random.default_rng(whole(seed, "the seed", 0, 2**63))
    pairs = zip(problem.operations, layout.message_lengths(problem, length), strict=True)
    return length, [random_inputs(operation, n, element, random) for operation, n in pairs]


def _given_inputs(problem: Problem, inputs: Sequence[ArrayLike]) -> tuple[int, list[list[Array]]]:
    if len(problem.operations) > 1:
        raise InputError("inputs can be given for a single collective only")
    operation: Operation = problem.operations[0]
    arrays = [np.asarray(array).ravel() for array in inputs]
    if len(arrays) != len(operation.members):
        raise InputError(f"there are {len(arrays)} inputs for {len(operation.members)} ranks")
    sizes = [len(array) for array in arrays]
    element = numeric_type(np.result_type(*[a for a in arrays if len(a)] or arrays).name)
    length = layout.length_of_inputs(operation, sizes)
    needed = [span.length for span in layout.input_spans(operation, length)]
    return length, [[a[:need].astype(element) for a, need in zip(arrays, needed, strict=True)]]
