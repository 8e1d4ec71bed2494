"""Exact solution of sparse linear equations."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction
from typing import Any

from flint import fmpq, fmpq_mat

from tightcut.schedules.linear_program import Exact

Equation = tuple[Mapping[int, Exact], Exact]

# Once every equation left is longer than this, dense elimination in FLINT is quicker.
_DENSE_LENGTH = 24
_MAX_DENSE_ENTRIES = 4_000_000
_CONSTANT = -1

_Terms = dict[int, Any]  # The sum of coefficient * unknown, plus the term _CONSTANT, is zero.


def solve_equations(
    equations: Iterable[Equation], guess: Callable[[int], Fraction]
) -> dict[int, Fraction]:
    """Values for the unknowns that occur. One that the equations leave free takes its `guess`.

    An equation that contradicts earlier ones is passed over, so the caller checks the result.
    """
    rows: dict[int, _Terms] = {}
    for index, (terms, right_side) in enumerate(equations):
        rows[index] = {unknown: _to_flint(factor) for unknown, factor in terms.items() if factor}
        rows[index][_CONSTANT] = -_to_flint(right_side)
    pivots = _eliminate_sparse(rows)
    pivots += _eliminate_dense(list(rows.values()))

    values = {_CONSTANT: fmpq(1)}
    for unknown, row in reversed(pivots):
        factor, total = row.pop(unknown), fmpq(0)
        for other, coefficient in row.items():
            if other not in values:
                values[other] = _to_flint(guess(other))
            total += coefficient * values[other]
        values[unknown] = -total / factor
    del values[_CONSTANT]
    return {unknown: Fraction(int(value.p), int(value.q)) for unknown, value in values.items()}


def _to_flint(number: Exact) -> Any:
    return fmpq(number.numerator, number.denominator)


def _eliminate_sparse(rows: dict[int, _Terms]) -> list[tuple[int, _Terms]]:
    """Pivot on the shortest equation and its rarest unknown, removing it from `rows`."""
    rows_with: dict[int, set[int]] = defaultdict(set)
    for index, row in rows.items():
        for unknown in row:
            rows_with[unknown].add(index)
    queue = [(len(row), index) for index, row in rows.items()]
    heapq.heapify(queue)
    pivots = []
    while queue:
        length, index = heapq.heappop(queue)
        if index not in rows or len(rows[index]) != length:
            continue
        if length > _DENSE_LENGTH and len(rows) * len(rows_with) <= _MAX_DENSE_ENTRIES:
            break
        row = rows.pop(index)
        for unknown in row:
            rows_with[unknown].discard(index)
        if length == 1:
            continue
        pivot = min((u for u in row if u != _CONSTANT), key=lambda u: len(rows_with[u]))
        pivots.append((pivot, row))
        for other in rows_with.pop(pivot):
            target = rows[other]
            ratio = target.pop(pivot) / row[pivot]
            for unknown, coefficient in row.items():
                if unknown != pivot:
                    target[unknown] = target.get(unknown, 0) - ratio * coefficient
                    rows_with[unknown].add(other)
                    if not target[unknown] and unknown != _CONSTANT:
                        del target[unknown]
                        rows_with[unknown].discard(other)
            heapq.heappush(queue, (len(target), other))
    return pivots


def _eliminate_dense(rows: list[_Terms]) -> list[tuple[int, _Terms]]:
    if not rows:
        return []
    unknowns = sorted({unknown for row in rows for unknown in row}, reverse=True)  # Constant last.
    column_of = {unknown: column for column, unknown in enumerate(unknowns)}
    matrix = fmpq_mat(len(rows), len(unknowns))
    for index, row in enumerate(rows):
        for unknown, coefficient in row.items():
            matrix[index, column_of[unknown]] = coefficient
    reduced, rank = matrix.rref()
    pivots = []
    for entries in reduced.tolist()[:rank]:
        row = {unknown: entry for unknown, entry in zip(unknowns, entries, strict=True) if entry}
        if (pivot := next(iter(row))) != _CONSTANT:
            pivots.append((pivot, row))
    return pivots
