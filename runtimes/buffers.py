"""The few things that are done to a buffer, for NumPy arrays and PyTorch tensors alike."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from enum import StrEnum
from typing import Any

import numpy as np

# A contiguous NumPy array or PyTorch tensor of one dimension.
Flat = Any


class Reduction(StrEnum):
    SUM = "sum"
    AVG = "avg"
    MIN = "min"
    MAX = "max"


def is_tensor(array: object) -> bool:
    return hasattr(array, "new_zeros")


def empty(like: Flat, length: int) -> Flat:
    return like.new_empty(length) if is_tensor(like) else np.empty(length, like.dtype)


def copied(array: Flat) -> Flat:
    return array.clone() if is_tensor(array) else array.copy()


def type_name(array: Flat) -> str:
    """Such as "float32", whichever library holds the array."""
    return str(array.dtype).removeprefix("torch.")


def address(array: Flat) -> int:
    return int(array.data_ptr() if is_tensor(array) else array.ctypes.data)


def overlap(first: Flat, second: Flat) -> bool:
    starts = address(first), address(second)
    return bool(max(starts) < min(starts[0] + first.nbytes, starts[1] + second.nbytes))


def viewed_as(array: Flat, dtype: Any) -> Flat:
    """The same bytes as another type. PyTorch refuses that for some empty tensors."""
    return array.view(dtype) if len(array) or not is_tensor(array) else array.new_empty(0).to(dtype)


def as_bytes(array: Flat) -> Flat:
    if not is_tensor(array):
        return array.view(np.uint8)
    import torch

    return viewed_as(array, torch.uint8)


def quickest_view(array: Flat) -> Flat:
    """A tensor in host memory as an array, which is ten times as quick to slice.

    The 16-bit floats stay tensors: NumPy lacks one, and is slow to add the other.
    """
    is_plain = is_tensor(array) and array.device.type == "cpu"
    return array.numpy() if is_plain and "float16" not in type_name(array) else array


def untracked(array: Flat) -> AbstractContextManager[object]:
    """A context in which any tensor may be written, whatever mode its maker's thread was in."""
    if not is_tensor(array):
        return nullcontext()
    import torch

    mode: AbstractContextManager[object] = torch.inference_mode()
    return mode


def combiner(reduction: Reduction, like: Flat) -> Callable[..., Flat]:
    """The function f(a, b, out=c) of a reduction. An average is summed, and divided at the end."""
    name = {Reduction.MIN: "minimum", Reduction.MAX: "maximum"}.get(reduction, "add")
    library: Any = np
    if is_tensor(like):
        import torch

        library = torch
    function: Callable[..., Flat] = getattr(library, name)
    return function
