"""Hot loops in plain Python over arrays, compiled by Numba when a problem's size repays it.

Compiling a kernel takes seconds, and even loading a compiled one takes half a second, while a
small problem is interpreted in less. So a kernel is interpreted until the time that this takes, or
is expected to take, reaches the price of the compiled code (the ski-rental rule). Both ways give
the same result to the last bit, so the choice never shows in an answer.

Given an array of Python integers (dtype object) a kernel is always interpreted, so exactness never
hangs on a number fitting in 64 bits.
"""

import hashlib
import inspect
import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, cached_property, update_wrapper
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar, Generic, ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray

from tightcut.solvers import clock
from tightcut.solvers.views import as_views

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

Indices = NDArray[np.int64]
Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
Amounts = NDArray[Any]  # int64 or object

# Leaves room for adding two amounts.
MAX_COMPILED_AMOUNT = 1 << 61

_STEP_SECONDS = 2e-7  # One pass through an innermost loop, interpreted.
_START_SECONDS = 0.5  # Importing Numba and loading a first kernel. Further ones load at once.

# Each helper, and whether it is compiled into its callers.
_helpers: dict[object, bool] = {}
_compiling = threading.Lock()  # Numba's cache folder and the clock's discount are global.


def amounts(values: Sequence[int], largest: int) -> Amounts:
    """An array for `values`, able to hold any number up to `largest` exactly."""
    return np.array(values, dtype=np.int64 if largest < MAX_COMPILED_AMOUNT else object)


def kernel(
    *, compile_seconds: float, steps: Callable[..., float], indexes_only: bool = False
) -> Callable[[Callable[Arguments, Returned]], "Kernel[Arguments, Returned]"]:
    """Mark a function as a kernel. Its arguments are numbers, arrays, and named tuples of them.

    Args:
        compile_seconds: About how long Numba takes over it.
        steps: Takes some of the kernel's arguments, by their names, and estimates the passes
            through its innermost loop, in this call and in those that are sure to follow.
        indexes_only: The kernel allocates nothing and only indexes its arrays, one axis at a time.
            It then compiles sooner, and is interpreted several times as fast, on memory views.
    """
    return lambda function: Kernel(function, compile_seconds, steps, indexes_only)


def helper(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """A function that kernels call. It may not allocate, which spares it reference counting."""
    _helpers[function] = True
    return function


def subroutine(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """A helper that is too large to be compiled again at every call."""
    _helpers[function] = False
    return function


@contextmanager
def always_compiling() -> Iterator[None]:
    """Interpret no kernel that can be compiled, as when methods are timed against each other."""
    before, Kernel.is_eager = Kernel.is_eager, True
    try:
        yield
    finally:
        Kernel.is_eager = before


class Kernel(Generic[Arguments, Returned]):
    is_eager: ClassVar[bool] = os.environ.get("TIGHTCUT_ALWAYS_COMPILE", "0") != "0"
    is_disabled: ClassVar[bool] = os.environ.get("NUMBA_DISABLE_JIT", "0") != "0"
    compilations: ClassVar[int] = 0
    _is_numba_started: ClassVar[bool] = False
    _all_interpreted_seconds: ClassVar[float] = 0.0

    def __init__(
        self,
        function: Callable[Arguments, Returned],
        compile_seconds: float,
        steps: Callable[..., float],
        indexes_only: bool,
    ) -> None:
        update_wrapper(self, function)
        self._function: Callable[..., Returned] = function
        self._price, self._steps, self._indexes_only = compile_seconds, steps, indexes_only
        names = list(inspect.signature(function).parameters)
        self._size_arguments = [names.index(name) for name in inspect.signature(steps).parameters]
        self._interpreted_seconds = 0.0
        self._dispatcher: Any = None

    def __call__(self, *args: Arguments.args, **keywords: Arguments.kwargs) -> Returned:
        if keywords:
            raise TypeError("a kernel takes its arguments by position")
        if Kernel.is_disabled or _holds_objects(args):
            return self._interpret(args)
        if self._dispatcher is None:
            if not Kernel.is_eager and not self._repays_compiling(args):
                return self._interpret(args)
            with _compiling:
                if self._dispatcher is None:
                    self._compile(args)
        returned: Returned = self._dispatcher(*args)
        return returned

    def compile_soon(self) -> None:
        """From now on compile as readily as if it were cached, for a search against the clock."""
        self._price = min(self._price, _START_SECONDS)

    def _repays_compiling(self, args: Sequence[Any]) -> bool:
        expected = _STEP_SECONDS * self._steps(*(args[i] for i in self._size_arguments))
        if not self._is_cached:
            return max(self._interpreted_seconds, expected) > self._price
        spent = Kernel._all_interpreted_seconds
        return Kernel._is_numba_started or spent + expected > _START_SECONDS

    def _interpret(self, args: Sequence[Any]) -> Returned:
        start = time.monotonic()
        with np.errstate(over="ignore"):  # Hashes wrap round on purpose.
            if self._indexes_only:
                with as_views(args) as views:
                    returned = self._function(*views)
            else:
                returned = self._function(*args)
        self._interpreted_seconds += (seconds := time.monotonic() - start)
        Kernel._all_interpreted_seconds += seconds
        return returned

    def _compile(self, args: Sequence[Any]) -> None:
        start = time.monotonic()
        import numba

        if not self._is_cached:
            _announce_compiling()
        for own in _reached_from(self._function)[1:]:
            _register(own)
        options = {"nogil": True, "no_cfunc_wrapper": True, "_nrt": not self._indexes_only}
        dispatcher = numba.njit(**options)(self._function)
        if self._folder is not None:
            _enable_caching(dispatcher, self._folder)
        dispatcher.compile(tuple(map(numba.typeof, args)))
        self._dispatcher, Kernel._is_numba_started = dispatcher, True
        if dispatcher.stats.cache_misses:
            Kernel.compilations += 1
            clock.discount(time.monotonic() - start)

    @cached_property
    def _is_cached(self) -> bool:
        """Numba reads no cache that it cannot write to."""
        folder = self._folder
        return folder is not None and os.access(folder, os.W_OK) and any(folder.glob("*/*.nbc"))

    @cached_property
    def _folder(self) -> Path | None:
        """A folder outside the package, named after all that the compiled code depends on."""
        from platformdirs import user_cache_dir

        numba = find_spec("numba")
        assert numba is not None
        assert numba.origin is not None
        reached = _reached_from(self._function)
        sources = sorted({numba.origin, *map(inspect.getfile, reached)})
        stamps = [(path, Path(path).stat().st_mtime) for path in sources]
        constants = [v for own in reached for v in _globals_of(own) if isinstance(v, int | float)]
        digest = hashlib.sha256(repr([sys.version, stamps, constants]).encode()).hexdigest()[:16]
        try:
            base = os.environ.get("NUMBA_CACHE_DIR") or user_cache_dir("tightcut")
        except (RuntimeError, OSError):  # The user has no home folder.
            return None
        return Path(base, f"{self._function.__name__.strip('_')}-{digest}")


def _enable_caching(dispatcher: Any, folder: Path) -> None:
    """Only if the folder is writable, since Numba would otherwise fall back on the package."""
    from numba import config

    users_folder, config.CACHE_DIR = config.CACHE_DIR, str(folder)
    try:
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                dispatcher.enable_caching()
    finally:
        config.CACHE_DIR = users_folder


def _holds_objects(args: Any) -> bool:
    for arg in args:  # A plain loop, since every call of a kernel pays for it.
        if type(arg) is np.ndarray:
            if arg.dtype.hasobject:
                return True
        elif isinstance(arg, (np.ndarray, tuple)) and _holds_objects(arg):
            return True
    return False


def _globals_of(function: Callable[..., Any]) -> list[object]:
    return [function.__globals__.get(name) for name in function.__code__.co_names]


def _reached_from(function: Callable[..., Any]) -> list[Callable[..., Any]]:
    """A kernel, and then the helpers that it calls, at any depth."""
    reached = [function]
    for caller in reached:
        functions = filter(inspect.isfunction, _globals_of(caller))
        reached += [own for own in functions if own in _helpers and own not in reached]
    return reached


@cache
def _register(function: Callable[..., Any]) -> None:
    from numba.extending import register_jitable

    register_jitable(_nrt=False, no_cfunc_wrapper=True, forceinline=_helpers[function])(function)


@cache
def _announce_compiling() -> None:
    logging.getLogger("tightcut").info(
        "compiling kernels for this machine; this takes some seconds, once"
    )
