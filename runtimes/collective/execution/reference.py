"""What a collective should give, computed directly with NumPy."""

from collections.abc import Sequence

import numpy as np

from tightcut.instances.collective.problem import Collective, Operation, Phase
from tightcut.runtimes.collective.execution import layout
from tightcut.runtimes.collective.execution.local import Array


def random_inputs(
    operation: Operation, length: int, dtype: np.dtype[np.generic], random: np.random.Generator
) -> list[Array]:
    def draw(count: int) -> Array:
        if dtype.kind == "f":
            return random.standard_normal(count).astype(dtype)
        return np.frombuffer(random.bytes(count * dtype.itemsize), dtype)

    return [draw(span.length) for span in layout.input_spans(operation, length)]


def matches_numpy(
    operation: Operation, length: int, inputs: Sequence[Array], outputs: Sequence[Array]
) -> bool:
    """Equal element for element, except that a sum of floats may differ by its rounding."""
    if operation.collective is Collective.ALLTOALL:
        blocks = layout.exchange_blocks(operation, length)
        sent = [
            np.split(array, [block.offset for block in row[1:]])
            for array, row in zip(inputs, blocks, strict=True)
        ]
        return all(map(_equal, map(np.concatenate, zip(*sent, strict=True)), outputs))
    if Phase.REDUCE not in operation.collective.phases:
        gathered = np.concatenate(inputs)
        return all(_equal(gathered, output) for output in outputs)

    stacked, dtype = np.stack(inputs), inputs[0].dtype
    spans = [slice(start, start + n) for start, n in layout.output_spans(operation, length)]
    pairs = zip(spans, outputs, strict=True)
    if dtype.kind != "f":
        total = stacked.sum(axis=0, dtype=dtype)
        return all(_equal(total[span], output) for span, output in pairs)
    total = stacked.sum(axis=0, dtype=np.float64)
    # However n floats are added, the error is within n * epsilon of the sum of their magnitudes.
    error = len(inputs) * float(np.finfo(dtype).eps) * np.abs(stacked).sum(axis=0, dtype=np.float64)
    return all(
        output.shape == total[span].shape
        and np.isclose(output, total[span], 0, np.nan_to_num(error[span]), equal_nan=True).all()
        for span, output in pairs
    )


def _equal(expected: Array, found: Array) -> bool:
    return np.array_equal(expected, found, equal_nan=expected.dtype.kind == "f")
