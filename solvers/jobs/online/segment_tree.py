"""A segment tree of minima, which finds the first job whose value is within a limit."""

import math
from collections.abc import Sequence

ANY_VALUE = 1e300  # A limit above every value, yet below the infinity that marks an absent job.


class SegmentTree:
    """Holds values for some of `jobs`, which stand in a fixed order. Each call takes O(log n).

    >>> tree = SegmentTree([7, 3, 5])
    >>> tree.insert(3, 40)
    >>> tree.insert(5, 10)
    >>> tree.first_within(50), tree.first_within(20), tree.first_within(5)
    (3, 5, None)
    """

    def __init__(self, jobs: Sequence[int]) -> None:
        self._jobs, self._first_leaf = jobs, 1 << (len(jobs) - 1).bit_length()
        self._leaves = {job: self._first_leaf + position for position, job in enumerate(jobs)}
        self._least = [math.inf] * (2 * self._first_leaf)

    def insert(self, job: int, value: float) -> None:
        least, node = self._least, self._leaves[job]
        while node and least[node] != value:
            least[node] = value
            if least[node ^ 1] < value:
                value = least[node ^ 1]
            node >>= 1

    def remove(self, job: int) -> None:
        self.insert(job, math.inf)

    def first_within(self, limit: float) -> int | None:
        """The first job in the order whose value is at most `limit`."""
        least, node = self._least, 1
        if least[node] > limit:
            return None
        while node < self._first_leaf:
            node = 2 * node + (least[2 * node] > limit)
        return self._jobs[node - self._first_leaf]
