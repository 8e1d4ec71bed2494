"""A symmetry of a fabric: permutations of its nodes that commute, called shifts.

On a torus they are the steps along each axis. On a cluster one turns the GPUs of every box, one the
boxes under every leaf, one the spines, and so on. An element of their group is a power of each.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from tightcut.instances.collective.problem import Problem
from tightcut.instances.errors import CheckError

Permutation = Sequence[int]


class Cycles:
    """A permutation's cycles, laid end to end in `points`, so that any power takes one step.

    >>> Cycles([1, 2, 0, 3]).moved(0, -1)
    2
    """

    def __init__(self, permutation: Permutation) -> None:
        size = len(permutation)
        self.points: list[int] = []
        self.start, self.place, self.length = [0] * size, [0] * size, [0] * size
        for first in range(size):
            if not self.length[first]:
                cycle = [first]
                while (point := permutation[cycle[-1]]) != first:
                    cycle.append(point)
                for place, point in enumerate(cycle):
                    self.start[point], self.place[point] = len(self.points), place
                    self.length[point] = len(cycle)
                self.points += cycle

    def moved(self, point: int, power: int) -> int:
        return self.points[self.start[point] + (self.place[point] + power) % self.length[point]]


@dataclass(frozen=True, eq=False, repr=False)
class Symmetry:
    """Shift s takes node v to node `shifts[s][v]`. The methods suppose that it is checked."""

    shifts: Sequence[Permutation]

    def __post_init__(self) -> None:
        object.__setattr__(self, "shifts", tuple(map(tuple, self.shifts)))

    @cached_property
    def cycles(self) -> list[Cycles]:
        return [Cycles(shift) for shift in self.shifts]

    def orders(self, nodes: Sequence[int]) -> list[int]:
        """For each shift, the least power that fixes all of these nodes."""
        return [math.lcm(*{cycles.length[node] for node in nodes}) for cycles in self.cycles]

    def orbit(self, node: int) -> dict[int, tuple[int, ...]]:
        """The images of a rank, each with the powers of the shifts that lead there."""
        found = {node: tuple[int, ...]()}
        for cycles in self.cycles:
            powers = range(cycles.length[node])
            found = {cycles.moved(v, k): (*way, k) for v, way in found.items() for k in powers}
        return found


def elements(permutations: Sequence[Permutation], size: int) -> Iterator[Permutation]:
    """Every product of one power of each permutation.

    >>> list(elements([[1, 0, 2, 3], [0, 1, 3, 2]], 4))
    [[0, 1, 2, 3], [0, 1, 3, 2], [1, 0, 2, 3], [1, 0, 3, 2]]
    """
    if not permutations:
        yield list(range(size))
        return
    last = permutations[-1]
    order = math.lcm(*Cycles(last).length)
    for element in elements(permutations[:-1], size):
        for _ in range(order):
            yield element
            element = [last[point] for point in element]


def group_images(problem: Problem, shift: Permutation) -> list[int]:
    """The operation that a shift takes each one to. Equal operations keep their order."""
    kinds = [
        (op.collective, op.size.as_integer_ratio(), op.members, op.whole_shards)
        for op in problem.operations
    ]

    def described(moved: Permutation) -> Iterator[Hashable]:
        seen: dict[Hashable, int] = {}
        for collective, size, members, shards in kinds:
            places = map(moved.__getitem__, members)
            key = collective, size, frozenset(zip(places, shards, strict=True))
            seen[key] = count = seen.get(key, 0) + 1
            yield key, count

    position = {key: group for group, key in enumerate(described(range(len(shift))))}
    try:
        return [position[key] for key in described(shift)]
    except KeyError:
        raise CheckError("a shift does not keep the collective's ranks, root or shards") from None
