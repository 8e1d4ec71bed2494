"""Backfilling around one reservation: EASY, and the deadline policy.

Waiting jobs stand in a fixed order, and start in it. If the first does not fit, the nodes that
are expected to have room first are reserved for it. A later job may then start if it is expected
to end by that time, or if it fits beside the reservation.
"""

import heapq
from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from tightcut.solvers.jobs.online.placement import widest
from tightcut.solvers.jobs.online.segment_tree import ANY_VALUE, SegmentTree
from tightcut.solvers.jobs.online.simulator import Machine, Queue

_FREE = -1.0  # The expected end on an idle GPU, which sorts before any time.


@dataclass(frozen=True)
class Easy:
    """Backfilling in order of submission."""

    def __call__(self, machine: Machine) -> Queue:
        return _Backfilling(machine, machine.problem.submits)


@dataclass(frozen=True)
class Deadline:
    """Backfilling in order of the deadlines submit + min(`stretch` * GPU-seconds, `patience`).

    Small jobs go first, but no job is outranked by one submitted more than `patience` after it.
    """

    stretch: float = 1
    patience: float = 7 * 86_400

    def __call__(self, machine: Machine) -> Queue:
        problem = machine.problem
        longest = self.patience * problem.ticks_per_second
        jobs = zip(problem.submits, problem.sizes, machine.estimates, strict=True)
        deadlines = [submit + min(self.stretch * g * t, longest) for submit, g, t in jobs]
        return _Backfilling(machine, deadlines)


class _Backfilling(Queue):
    def __init__(self, machine: Machine, keys: Sequence[float]) -> None:
        super().__init__(machine)
        self._ranks = [(key, job) for job, key in enumerate(keys)]
        by_size: defaultdict[int, list[int]] = defaultdict(list)
        for _, job in sorted(self._ranks):
            by_size[machine.problem.sizes[job]].append(job)
        self._estimates_by_size = {size: SegmentTree(by_size[size]) for size in sorted(by_size)}
        self._queue: list[tuple[float, int]] = []
        self._due: dict[int, float] = {}  # The expected end of each job that has started.
        # For each node, when its GPUs are expected to be free, in order.
        self._free_at = [[_FREE] * machine.per_node for _ in machine.room]

    def add(self, job: int) -> None:
        heapq.heappush(self._queue, self._ranks[job])
        size, estimate = self.machine.problem.sizes[job], self.machine.estimates[job]
        self._estimates_by_size[size].insert(job, estimate)

    def finished(self, job: int) -> None:
        self._replace(job, self._due[job], _FREE)

    def dispatch(self) -> None:
        machine, queue = self.machine, self._queue
        while queue and (most := machine.widest):
            _, head = queue[0]
            if head in self._due:
                heapq.heappop(queue)
            elif machine.problem.sizes[head] <= most:
                self._start(head)
            else:
                self._backfill(*self._reserve(machine.problem.sizes[head]))
                return

    def _reserve(self, size: int) -> tuple[float, dict[int, int]]:
        """When a job of `size` is expected to fit, and the GPUs that it then needs of each node."""
        free_at, per_node = self._free_at, self.machine.per_node
        whole, rest = divmod(size, per_node)

        def soonest(gpus: int, count: int) -> list[int]:
            times = [node[gpus - 1] for node in free_at]
            if count == 1:
                return [times.index(min(times))]
            return sorted(range(len(times)), key=times.__getitem__)[:count]

        needed = dict.fromkeys(soonest(per_node, whole) if whole else (), per_node)
        if rest:
            needed[next(n for n in soonest(rest, whole + 1) if n not in needed)] = rest
        return max(self.machine.now, *(free_at[n][g - 1] for n, g in needed.items())), needed

    def _backfill(self, shadow_time: float, needed: dict[int, int]) -> None:
        """Start the jobs that end by the reservation's time, or fit beside the `needed` GPUs."""
        machine = self.machine
        gap = shadow_time - machine.now
        while most := machine.widest:
            beside = machine.room.copy()
            for node, gpus in needed.items():
                spare = bisect_right(self._free_at[node], shadow_time) - gpus
                beside[node] = min(beside[node], spare)
            most_beside, found = widest(beside, machine.per_node), []
            for size, estimates in self._estimates_by_size.items():
                if size > most:
                    break
                job = estimates.first_within(ANY_VALUE if size <= most_beside else gap)
                if job is not None:
                    found.append(job)
            if not found:
                return
            job = min(found, key=self._ranks.__getitem__)
            self._start(job, None if machine.estimates[job] <= gap else beside)

    def _start(self, job: int, room: list[int] | None = None) -> None:
        machine = self.machine
        machine.start(job, room)
        self._estimates_by_size[machine.problem.sizes[job]].remove(job)
        self._due[job] = machine.now + machine.estimates[job]
        self._replace(job, _FREE, self._due[job])

    def _replace(self, job: int, old: float, new: float) -> None:
        for gpu in self.machine.gpus[job]:
            times = self._free_at[gpu // self.machine.per_node]
            del times[bisect_right(times, old) - 1]
            insort(times, new)
