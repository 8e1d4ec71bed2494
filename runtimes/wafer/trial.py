"""A trial run: real arrays pushed through the configured switches, and compared with NumPy."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, count, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tightcut.certificates.wafer.verdict import wafer_circuits
from tightcut.certificates.wafer.wiring import push, push_wafer, wire
from tightcut.instances.errors import InputError
from tightcut.instances.exact import whole
from tightcut.instances.wafer.fallback import passes
from tightcut.instances.wafer.flows import Flow
from tightcut.runtimes.elements import MAX_BUFFER_BYTES, numeric_type
from tightcut.schedules.wafer.solution import Solution, WaferSolution

Array = NDArray[Any]
Arrays = dict[int, Array]
Carry = Callable[[Arrays], Arrays]

_USUAL_LENGTH = 1001
_USUAL_BYTES = 1 << 27


class Trial(NamedTuple):
    """`outputs[phase][worker]` is what a worker received."""

    correct: bool
    length: int
    dtype: str
    outputs: Sequence[Mapping[int, Array]]


def run_trial(
    solution: Solution | WaferSolution,
    inputs: Sequence[ArrayLike] | None,
    length: int | None,
    dtype: str | None,
    seed: int,
    on_step: Callable[[float], None] | None = None,
) -> Trial:
    """Each worker puts the same array into every phase."""
    outside = solution if isinstance(solution, Solution) else solution.outside
    ports, phases = outside.problem.switch.ports, outside.problem.phases
    carriers = _carriers(solution)
    if inputs is None:
        # The inputs, the partial sums, and at most one new array for each flow that is kept.
        buffers = 2 * ports + sum(len(phase.flows) for phase in phases)
        arrays = _random_inputs(ports, buffers, length, dtype or "int64", seed)
    elif length is None and dtype is None:
        arrays = _given_inputs(ports, inputs)
    else:
        raise InputError("the inputs set the length and the type; give neither beside them")
    outputs, is_correct = [], True
    for index, phase in enumerate(phases):
        if on_step:
            on_step(index / len(phases))
        received = dict(_run_phase(outside, index, arrays, carriers))
        is_correct &= all(_matches_numpy(flow, arrays, received) for flow in phase.flows)
        outputs.append(received)
    return Trial(is_correct, len(arrays[0]), arrays[0].dtype.name, outputs)


def _carriers(solution: Solution | WaferSolution) -> Iterator[Carry]:
    """For each round of each phase in turn, what the hardware makes of its inputs."""
    if isinstance(solution, WaferSolution):
        for turn in count():
            circuits = wafer_circuits(solution, turn)
            yield partial(push_wafer, solution.wafer.tree, circuits, add=np.add)
    elif routing := solution.routing:
        switch = solution.problem.switch.with_middles(routing.middles)
        for one in chain.from_iterable(routing.phases):
            yield partial(push, wire(switch, one.settings), add=np.add)


def _run_phase(
    solution: Solution, index: int, arrays: Arrays, carriers: Iterator[Carry]
) -> Iterator[tuple[int, Array]]:
    routing, problem = solution.routing, solution.problem
    if routing is None:
        raise InputError("this result has no routing to run")
    flows = [flow.placed(routing.moves) for flow in problem.phases[index].flows]
    worker_at = {routing.moves.get(worker, worker): worker for worker in problem.workers}
    own = {port: arrays[worker] for port, worker in worker_at.items()}
    for one in routing.phases[index]:
        carry = next(carriers)
        whole_flows = [flows[number] for number in one.flows if number not in one.unicast]
        received = carry({port: own[port] for flow in whole_flows for port in flow.inputs})
        for number in one.unicast:
            received |= _relay(flows[number], own, carry)
        yield from ((worker_at[port], a) for port, a in received.items() if port in worker_at)


def _relay(flow: Flow, own: Arrays, carry: Carry) -> Arrays:
    """A flow that has fallen back: the workers add and pass on, one unicast at a time."""
    summing, spreading = passes(flow)
    total = own[summing[0]]
    for sender, receiver in pairwise(summing):
        total = carry({sender: total})[receiver] + own[receiver]
    held = {spreading[0]: total}
    for sender, receiver in pairwise(spreading):
        held[receiver] = carry({sender: held[sender]})[receiver]
    return {port: held[port] for port in flow.outputs}


def _matches_numpy(flow: Flow, arrays: Arrays, received: Mapping[int, Array]) -> bool:
    """Integers must be equal, and sums of floats within the rounding error of any order."""
    if not received.keys() >= set(flow.outputs):
        return False
    terms = np.stack([arrays[port] for port in flow.inputs])
    results = [received[port] for port in flow.outputs]
    if terms.dtype.kind != "f":
        total = terms.sum(axis=0, dtype=terms.dtype)
        return all(np.array_equal(result, total) for result in results)
    total, scale = (part.sum(axis=0, dtype=np.float64) for part in (terms, np.abs(terms)))
    slack = np.nan_to_num((len(terms) - 1) * float(np.finfo(terms.dtype).eps) * scale)
    return all(np.isclose(r, total, rtol=0, atol=slack, equal_nan=True).all() for r in results)


def _random_inputs(ports: int, buffers: int, length: int | None, dtype: str, seed: int) -> Arrays:
    element = numeric_type(dtype)
    row_bytes = buffers * element.itemsize
    if length is None:
        length = min(_USUAL_LENGTH, _USUAL_BYTES // row_bytes)
    shape = ports, whole(length, "the length", 0, MAX_BUFFER_BYTES // row_bytes)
    random = np.random.default_rng(whole(seed, "the seed", 0, 2**63))
    if element.kind == "f":
        return {port: random.standard_normal(shape[1]).astype(element) for port in range(ports)}
    limits = np.iinfo(element)
    return dict(enumerate(random.integers(limits.min, limits.max, shape, element, endpoint=True)))


def _given_inputs(ports: int, inputs: Sequence[ArrayLike]) -> Arrays:
    arrays = [np.asarray(array).ravel() for array in inputs]
    if len(arrays) != ports or len({len(array) for array in arrays}) > 1:
        raise InputError(f"give {ports} inputs, one for each port, all of one length")
    element = numeric_type(np.result_type(*{array.dtype for array in arrays}).name)
    return {port: array.astype(element) for port, array in enumerate(arrays)}
