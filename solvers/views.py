"""Arrays in the forms that plain Python indexes fastest, for kernels that are interpreted.

Indexing a NumPy array makes a NumPy scalar, and arithmetic on those is slow. A memory view gives
Python's own numbers. Rows and records are looked at through objects that are made on first use.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import make_dataclass
from functools import cache
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray


@contextmanager
def as_views(values: Sequence[Any]) -> Iterator[list[Any]]:
    """The same numbers, arrays and named tuples. Whatever is written to them is in the arrays.

    >>> table, records = np.zeros((2, 2), int), np.zeros(1, [("cost", float), ("hops", int)])
    >>> with as_views([table, records]) as (rows, entries):
    ...     rows[1][0] = entries[0].hops = 7
    >>> table.tolist(), records.tolist()
    ([[0, 0], [7, 0]], [(0.0, 7)])
    """
    copies: list[_Records] = []
    yield [_view(value, copies) for value in values]
    for records in copies:
        records.write_back()


def _view(value: Any, copies: list["_Records"]) -> Any:
    if isinstance(value, tuple):
        return value._make(_view(field, copies) for field in value)  # type: ignore[attr-defined]
    if not isinstance(value, np.ndarray) or value.dtype.hasobject:
        return value
    if value.ndim > 1:
        return _Rows(value, copies)
    if value.dtype.names:
        copies.append(_Records(value))
        return copies[-1]
    return value.data


class _Rows(dict[int, Any]):
    def __init__(self, array: NDArray[Any], copies: list["_Records"]) -> None:
        self._array, self._copies = array, copies

    def __missing__(self, index: int) -> Any:
        row = self[index] = _view(self._array[index], self._copies)
        return row

    def __len__(self) -> int:
        return len(self._array)


class _Records(dict[int, Any]):
    def __init__(self, array: NDArray[Any]) -> None:
        self._array, self._names = array, array.dtype.names or ()

    def __missing__(self, index: int) -> Any:
        record = self[index] = _record_class(self._names)(*self._array.item(index))
        return record

    def __len__(self) -> int:
        return len(self._array)

    def write_back(self) -> None:
        self._array[list(self.keys())] = list(map(attrgetter(*self._names), self.values()))


@cache
def _record_class(names: tuple[str, ...]) -> type:
    return make_dataclass("Record", names, slots=True, repr=False, eq=False)
