"""For work on programs of millions of steps: a way to watch or end it, and fewer collections."""

import gc
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain, islice
from typing import TypeVar

Item = TypeVar("Item")

_OBJECTS_BETWEEN_COLLECTIONS = 5_000_000
_ITEMS_BETWEEN_LOOKS = 2048

_watcher: ContextVar[Callable[[], None]] = ContextVar("watcher", default=lambda: None)


@contextmanager
def uncollected() -> Iterator[None]:
    """Collect cycles seldom: a large program is millions of tuples, which each one would walk."""
    before = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*before)


@contextmanager
def watched_by(watcher: Callable[[], None]) -> Iterator[None]:
    """Long loops call `watcher` now and then, and it may raise to end them."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def look() -> None:
    _watcher.get()()


def watched(items: Iterable[Item], at_once: int = _ITEMS_BETWEEN_LOOKS) -> Iterator[Item]:
    """The same items, with a `look` after each so many.

    >>> with watched_by(lambda: print("look")):
    ...     [*watched("abcde", 2)]
    look
    look
    ['a', 'b', 'c', 'd', 'e']
    """

    def batches(rest: Iterator[Item]) -> Iterator[list[Item]]:
        while batch := [*islice(rest, at_once)]:
            yield batch
            if len(batch) == at_once:
                look()

    return chain.from_iterable(batches(iter(items)))
