"""Hot loops that run compiled on 64-bit integers, and interpreted on larger ones.

A kernel is plain Python over NumPy arrays. Given an array of Python integers (dtype object) it
runs as written, so exactness never hangs on a number fitting in 64 bits. Numba's cache notices
changes only in a kernel's own file, so keep its helpers there.
"""

import logging
from collections.abc import Callable, Sequence
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

import numba
import numpy as np
from numba.core import event
from numba.extending import register_jitable
from numpy.typing import NDArray

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

Indices = NDArray[np.int64]
Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
Amounts = NDArray[Any]  # int64 or object

# Leaves room for adding two amounts.
MAX_COMPILED_AMOUNT = 1 << 61

log = logging.getLogger("tightcut")


def amounts(values: Sequence[int], largest: int) -> Amounts:
    """An array for `values`, able to hold any number up to `largest` exactly."""
    return np.array(values, dtype=np.int64 if largest < MAX_COMPILED_AMOUNT else object)


def kernel(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    try:
        compiled = numba.njit(cache=True, nogil=True)(function)
    except RuntimeError:  # No folder is writable for the cache.
        compiled = numba.njit(nogil=True)(function)

    @wraps(function)
    def dispatch(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
        returned: Returned
        if any(type(arg) is np.ndarray and arg.dtype.hasobject for arg in args):
            returned = function(*args, **kwargs)
        elif compiled.overloads:
            returned = compiled(*args, **kwargs)
        else:
            with event.install_listener("numba:compile", _CompileNotice()):
                returned = compiled(*args, **kwargs)
        return returned

    return dispatch


def helper(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """A function that kernels call. It may not allocate, which spares it reference counting."""
    register_jitable(_nrt=False, forceinline=True)(function)
    return function


def subroutine(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """A helper that is too large to be compiled again at every call."""
    register_jitable(_nrt=False)(function)
    return function


@cache
def _announce_compiling() -> None:
    log.info("compiling kernels for this machine; this takes some seconds, once")


class _CompileNotice(event.Listener):  # type: ignore[misc]
    def on_start(self, _: object) -> None:
        _announce_compiling()

    def on_end(self, _: object) -> None:
        pass
