"""The policies that rank single jobs: the four baselines, HPS and PBS.

They follow A. Mamirov, "Reducing Fragmentation and Starvation in GPU Clusters through Dynamic
Multi-Objective Scheduling" (arXiv 2512.10980). A job has g GPUs, is expected to take t seconds
for I iterations, and has waited w seconds. Ties go to the earlier job. Scores are one division of
two products, so that scores which are equal on paper are equal as floats.
"""

import heapq
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tightcut.solvers.jobs.online.segment_tree import ANY_VALUE, SegmentTree
from tightcut.solvers.jobs.online.simulator import Machine, PickingQueue, Queue, in_lanes


class JobHeap:
    """A heap of jobs by key, with lazy deletion of those that have started."""

    def __init__(self, queue: PickingQueue) -> None:
        self._has_started = queue.has_started
        self._heap: list[tuple[Any, int]] = []

    def add(self, key: Any, job: int) -> None:
        heapq.heappush(self._heap, (key, job))

    def first(self, from_job: int = 0) -> int | None:
        """The waiting job with the least key. Those before `from_job` are deleted too."""
        heap = self._heap
        while heap and (self._has_started[heap[0][1]] or heap[0][1] < from_job):
            heapq.heappop(heap)
        return heap[0][1] if heap else None


class LeastFirst(PickingQueue):
    """The job with the least key, which is fixed when the job arrives."""

    def __init__(self, machine: Machine, key: Callable[[int], Any]) -> None:
        super().__init__(machine)
        self._key, self._heap = key, JobHeap(self)

    def add(self, job: int) -> None:
        self._heap.add(self._key(job), job)

    def pick(self) -> int | None:
        return self._heap.first()

    def rank(self, job: int) -> Any:
        return self._key(job)


def least_first(machine: Machine, key: Callable[[int], Any]) -> Queue:
    return in_lanes(machine, lambda: LeastFirst(machine, key))


def iterations_of(machine: Machine, job: int) -> float:
    """A job's iterations; one for each expected second if the trace gives none."""
    given = machine.problem.jobs[job].iterations
    return machine.seconds[job] if given is None else float(given)


def efficiency_of(machine: Machine, job: int) -> float:
    """I / (g t), which is 1 / g if the trace gives no iterations."""
    gpus, given = machine.problem.sizes[job], machine.problem.jobs[job].iterations
    return 1 / gpus if given is None else float(given) / (gpus * machine.seconds[job])


@dataclass(frozen=True)
class Hps:
    """Hybrid priority: the highest A(w) / ((1 + t / time_scale) (1 + g / gpu_scale)).

    A(w) is 1 up to `threshold`, and then `boost` * min(w / max_wait, 1).
    """

    threshold: float = 300
    boost: float = 2
    max_wait: float = 1800
    time_scale: float = 3600
    gpu_scale: float = 4

    def __call__(self, machine: Machine) -> Queue:
        return in_lanes(machine, lambda: _HpsQueue(machine, self))

    def divisor(self, seconds: float, gpus: int) -> float:
        return self.max_wait * (self.time_scale + seconds) * (self.gpu_scale + gpus)

    def score(self, divisor: float, wait: float) -> float:
        aged = self.max_wait if wait <= self.threshold else self.boost * min(wait, self.max_wait)
        return aged * self.time_scale * self.gpu_scale / divisor


class _HpsQueue(PickingQueue):
    """A job is fresh up to `threshold`, ageing up to `max_wait`, and then aged.

    A(w) is constant for the fresh and for the aged, so each of those is a heap by divisor. An
    ageing job can be the best of its kind only if its divisor is below that of every older one.
    """

    def __init__(self, machine: Machine, rule: Hps) -> None:
        super().__init__(machine)
        self._rule = rule
        self._divisors = list(map(rule.divisor, machine.seconds, machine.problem.sizes))
        self.has_started = [True] * len(self._divisors)  # The jobs of other lanes never wait here.
        self._fresh, self._aged = JobHeap(self), JobHeap(self)
        self._ageing = SegmentTree(range(len(self._divisors)))
        self._first_ageing = self._first_fresh = self._arrived = 0

    def add(self, job: int) -> None:
        self._fresh.add(self._divisors[job], job)
        self.has_started[job], self._arrived = False, job + 1

    def rank(self, job: int) -> float:
        return -self._rule.score(self._divisors[job], self._wait(job))

    def remove(self, job: int) -> None:
        super().remove(job)
        self._ageing.remove(job)

    def pick(self) -> int | None:
        self._grow_older()
        divisors, limit = self._divisors, ANY_VALUE
        firsts = self._aged.first(), self._fresh.first(from_job=self._first_fresh)
        rivals = [job for job in firsts if job is not None]
        while (job := self._ageing.first_within(limit)) is not None:
            rivals.append(job)
            limit = math.nextafter(divisors[job], 0)
        return max(
            sorted(rivals), key=lambda j: self._rule.score(divisors[j], self._wait(j)), default=None
        )

    def _grow_older(self) -> None:
        rule, wait = self._rule, self._wait
        while (job := self._first_fresh) < self._arrived and wait(job) > rule.threshold:
            if not self.has_started[job]:
                self._ageing.insert(job, self._divisors[job])
            self._first_fresh += 1
        while (job := self._first_ageing) < self._first_fresh and wait(job) >= rule.max_wait:
            if not self.has_started[job]:
                self._ageing.remove(job)
                self._aged.add(self._divisors[job], job)
            self._first_ageing += 1

    def _wait(self, job: int) -> float:
        problem = self.machine.problem
        return (self.machine.now - problem.submits[job]) / problem.ticks_per_second


@dataclass(frozen=True)
class Pbs:
    """Predictive backfill. The first of these that exists:

    the job of highest efficiency I / (g t), if that is above `efficiency`; the shortest of at most
    `small` GPUs; the smallest that takes less than `short`; the shortest.
    """

    efficiency: float = 0.1
    small: float = 2
    short: float = 3600

    def __call__(self, machine: Machine) -> Queue:
        def key(job: int) -> tuple[int, float]:
            """The first rule that the job meets, and its rank under that rule."""
            gpus, seconds = machine.problem.sizes[job], machine.seconds[job]
            if (efficiency := efficiency_of(machine, job)) > self.efficiency:
                return 1, -efficiency
            if gpus <= self.small:
                return 2, seconds
            return (3, gpus) if seconds < self.short else (4, seconds)

        return least_first(machine, key)
