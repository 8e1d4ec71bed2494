"""The policies that rank single jobs: the four baselines, HPS and PBS.

They follow A. Mamirov, "Reducing Fragmentation and Starvation in GPU Clusters through Dynamic
Multi-Objective Scheduling" (arXiv 2512.10980). A job has g GPUs, is expected to take t seconds
for I iterations, and has waited w seconds. Ties go to the earlier job. Scores are one division of
two products, so that scores which are equal on paper are equal as floats.
"""

import heapq
from bisect import bisect_left, insort
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tightcut.solvers.jobs.simulator import Machine, PickingQueue


class Ranking:
    """A heap of jobs by key, from which those that have started fall away."""

    def __init__(self, queue: PickingQueue) -> None:
        self._has_started = queue.has_started
        self._heap: list[tuple[Any, int]] = []

    def add(self, key: Any, job: int) -> None:
        heapq.heappush(self._heap, (key, job))

    def first(self) -> int | None:
        heap = self._heap
        while heap and self._has_started[heap[0][1]]:
            heapq.heappop(heap)
        return heap[0][1] if heap else None


class LeastFirst(PickingQueue):
    """The job with the least key, which is fixed when the job arrives."""

    def __init__(self, machine: Machine, key: Callable[[int], Any]) -> None:
        super().__init__(machine)
        self._key, self._ranking = key, Ranking(self)

    def add(self, job: int) -> None:
        self._ranking.add(self._key(job), job)

    def pick(self) -> int | None:
        return self._ranking.first()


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

    def __call__(self, machine: Machine) -> PickingQueue:
        return _HpsQueue(machine, self)

    def bulk(self, seconds: float, gpus: int) -> float:
        return self.max_wait * (self.time_scale + seconds) * (self.gpu_scale + gpus)

    def score(self, bulk: float, wait: float) -> float:
        aged = self.max_wait if wait <= self.threshold else self.boost * min(wait, self.max_wait)
        return aged * self.time_scale * self.gpu_scale / bulk


class _HpsQueue(PickingQueue):
    """Fully aged jobs keep their order. Of the younger, only the least bulky can beat them."""

    def __init__(self, machine: Machine, rule: Hps) -> None:
        super().__init__(machine)
        self._rule, self._aged = rule, Ranking(self)
        self._bulks = list(map(rule.bulk, machine.seconds, machine.problem.sizes))
        self._young: list[tuple[float, int]] = []
        self._oldest_young = self._arrived = 0

    def add(self, job: int) -> None:
        insort(self._young, (self._bulks[job], job))
        self._arrived += 1

    def remove(self, job: int) -> None:
        super().remove(job)
        if job >= self._oldest_young:
            self._drop_young(job)

    def pick(self) -> int | None:
        rule, wait = self._rule, self._wait
        grown = max(rule.threshold, rule.max_wait)
        while (job := self._oldest_young) < self._arrived and wait(job) > grown:
            if not self.has_started[job]:
                self._drop_young(job)
                self._aged.add(self._bulks[job], job)
            self._oldest_young += 1
        best = self._aged.first()
        highest = -1.0 if best is None else rule.score(self._bulks[best], wait(best))
        if self._young:
            # The boost is greatest for the newest or for the oldest of them.
            ends = wait(self._arrived - 1), wait(self._oldest_young)
            luckiest = max(ends, key=lambda seconds: rule.score(1, seconds))
            for bulk, job in self._young:
                if best is not None and (rule.score(bulk, luckiest), -job) < (highest, -best):
                    break
                score = rule.score(bulk, wait(job))
                if best is None or (score, -job) > (highest, -best):
                    best, highest = job, score
        return best

    def _wait(self, job: int) -> float:
        problem = self.machine.problem
        return (self.machine.now - problem.submits[job]) / problem.ticks_per_second

    def _drop_young(self, job: int) -> None:
        del self._young[bisect_left(self._young, (self._bulks[job], job))]


@dataclass(frozen=True)
class Pbs:
    """Predictive backfill. The first of these that exists:

    the job of highest efficiency I / (g t), if that is above `efficiency`; the shortest of at most
    `small` GPUs; the smallest that takes less than `short`; the shortest.
    """

    efficiency: float = 0.1
    small: float = 2
    short: float = 3600

    def __call__(self, machine: Machine) -> PickingQueue:
        def key(job: int) -> tuple[int, float]:
            """The first rule that the job meets, and its rank under that rule."""
            gpus, seconds = machine.problem.sizes[job], machine.seconds[job]
            if (efficiency := efficiency_of(machine, job)) > self.efficiency:
                return 1, -efficiency
            if gpus <= self.small:
                return 2, seconds
            return (3, gpus) if seconds < self.short else (4, seconds)

        return LeastFirst(machine, key)
