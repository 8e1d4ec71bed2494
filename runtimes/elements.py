"""The types of number that a trial run may carry, and how much of them."""

from typing import Any

import numpy as np

from tightcut.instances.errors import InputError, quoted

MAX_BUFFER_BYTES = 2 << 30  # Over all the arrays of a trial.

# Integers and floats of 8 to 64 bits.
_TYPES = {np.dtype(code).name: np.dtype(code) for code in "bhiqBHIQefd"}


def numeric_type(name: object) -> np.dtype[Any]:
    """The type with this name. A NumPy type or dtype stands for its own."""
    if (dtype := _TYPES.get(getattr(name, "__name__", str(name)))) is None:
        raise InputError(f"unknown type {quoted(name)}; choose from {', '.join(_TYPES)}")
    return dtype
