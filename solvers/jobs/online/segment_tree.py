"""A search for the first job in a fixed order whose value is within a limit."""

import math
from collections.abc import Sequence

ANY_VALUE = 1e300


class Shelf:
    """A binary tree over `jobs` that holds the least value below each node."""

    def __init__(self, jobs: Sequence[int]) -> None:
        self._jobs, self._first_leaf = jobs, 1 << (len(jobs) - 1).bit_length()
        self._leaves = {job: self._first_leaf + position for position, job in enumerate(jobs)}
        self._least = [math.inf] * (2 * self._first_leaf)

    def put(self, job: int, value: float) -> None:
        least, node = self._least, self._leaves[job]
        while node and least[node] != value:
            least[node] = value
            if least[node ^ 1] < value:
                value = least[node ^ 1]
            node >>= 1

    def take(self, job: int) -> None:
        self.put(job, math.inf)

    def first_within(self, limit: float) -> int | None:
        """The first job on the shelf whose value is at most `limit`."""
        least, node = self._least, 1
        if least[node] > limit:
            return None
        while node < self._first_leaf:
            node = 2 * node + (least[2 * node] > limit)
        return self._jobs[node - self._first_leaf]
