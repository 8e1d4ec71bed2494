"""Divides the message sizes among candidates and the library.

The division minimises the sum over the sizes of log(time), plus a cost for each file. That is a
shortest path through the sizes, whose state is who serves the size.
"""

import math
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

LEAST_GAIN = 1.02  # Less is within the error of the shortened simulations.
FILE_COST = 0.01  # A further file must save 1% at one size, or as much over several.

_Path = tuple[float, list[int | None]]  # Its cost, and who serves each size so far.


class Stretch(NamedTuple):
    """The sizes at `positions` go to the candidate `owner`, or with None to the library."""

    owner: int | None
    positions: range


def spans(sizes: Sequence[int], largest: int) -> list[range]:
    """The messages that each size stands for: those that are nearer to it than to another.

    >>> spans([4, 8, 16], 20)
    [range(4, 6), range(6, 12), range(12, 21)]
    """
    ends = [sizes[0], *((low + high + 1) // 2 for low, high in pairwise(sizes)), largest + 1]
    return [range(*pair) for pair in pairwise(ends)]


def divide(
    seconds: Sequence[Sequence[float]],
    library: Sequence[float],
    file_cost: float = FILE_COST,
    starts: int | None = None,
) -> list[Stretch]:
    """`seconds` has each candidate's time at each size. A file begins at the first `starts` only.

    >>> divide([[1, 1, 9], [2, 0.999, 9]], library=[2, 2, 2])
    [Stretch(owner=0, positions=range(0, 2)), Stretch(owner=None, positions=range(2, 3))]
    """
    paths: dict[int | None, _Path] = {None: (0.0, [])}
    for at, theirs in enumerate(library):
        cost, owners = min(paths.values(), key=lambda path: path[0])
        onward: dict[int | None, _Path] = {None: (cost + math.log(theirs), [*owners, None])}
        for owner, own in enumerate(seconds):
            ways = [paths[owner]] if owner in paths else []
            if starts is None or at < starts:
                ways.append((cost + file_cost, owners))
            if ways and own[at] * LEAST_GAIN <= theirs:
                so_far, before = min(ways, key=lambda path: path[0])
                onward[owner] = so_far + math.log(own[at]), [*before, owner]
        paths = onward
    stretches, start = [], 0
    for chosen, run in groupby(min(paths.values(), key=lambda path: path[0])[1]):
        stretches.append(Stretch(chosen, range(start, start := start + len([*run]))))
    return stretches
