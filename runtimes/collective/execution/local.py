"""Runs all the programs of a collective in this process, on NumPy arrays."""

from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tightcut.instances.errors import CheckError
from tightcut.runtimes.collective.execution.program import Action, Program

Array = NDArray[Any]

# Arrays by (group, node).
Buffers = dict[tuple[int, int], Array]


def execute(
    programs: Mapping[int, Program],
    inputs: Buffers,
    on_step: Callable[[float], None] | None = None,
) -> Buffers:
    """Run step by step. Nodes share nothing but the first-in, first-out queues between them."""
    dtype = next(iter(inputs.values())).dtype
    memories = {node: np.zeros(program.memory, dtype) for node, program in programs.items()}
    for (group, node), array in inputs.items():
        offset, length = programs[node].inputs[group]
        memories[node][offset : offset + length] = array

    steps = 1 + max(int(program.instructions[:, 0].max(initial=0)) for program in programs.values())
    by_step = {
        node: np.split(p.instructions, np.searchsorted(p.instructions[:, 0], range(1, steps)))
        for node, p in programs.items()
    }
    for step in range(steps):
        if on_step:
            on_step(step / steps)
        _run_step({node: parts[step] for node, parts in by_step.items()}, memories)
    return {
        (group, node): np.concatenate([memories[node][start : start + n] for start, n in spans])
        for node, program in programs.items()
        for group, spans in program.outputs.items()
    }


def _run_step(instructions: dict[int, Array], memories: dict[int, Array]) -> None:
    queues: dict[tuple[int, int], deque[Array]] = defaultdict(deque)
    for node, rows in instructions.items():
        for _, _, peer, offset, length in rows[rows[:, 1] == Action.SEND].tolist():
            queues[node, peer].append(memories[node][offset : offset + length].copy())
    for node, rows in instructions.items():
        for _, action, peer, offset, length in rows[rows[:, 1] != Action.SEND].tolist():
            queue = queues[peer, node]
            if not queue or len(queue[0]) != length:
                raise CheckError(f"node {node} waits for a message that node {peer} does not send")
            if action == Action.RECEIVE:
                memories[node][offset : offset + length] = queue.popleft()
            else:
                memories[node][offset : offset + length] += queue.popleft()
    if any(queues.values()):
        raise CheckError("a message is sent that no node receives")
