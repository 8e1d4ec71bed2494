"""Smart batch (SBS), in the notation of `priorities`."""

import heapq
from dataclasses import dataclass

from tightcut.solvers.jobs.online.priorities import JobHeap, efficiency_of, iterations_of
from tightcut.solvers.jobs.online.simulator import Machine, PickingQueue, Queue, in_lanes

_FAMILIES = ("resnet", "bert", "transformer", "lstm")


@dataclass(frozen=True)
class Sbs:
    """The first job of the best batch: a run of waiting jobs of one model family, in queue order.

    A batch has `min_batch` to `max_batch` jobs and at most `max_gpus` GPUs. Its score is
    sum(I) / (sum(g) max(t) (1 + Var(t) + Var(g))). If there is no batch, the pick is the highest
    efficiency / ((1 + g / gpu_scale) (1 + t / time_scale)).
    """

    min_batch: int = 3
    max_batch: int = 5
    max_gpus: float = 8
    time_scale: float = 3600
    gpu_scale: float = 4

    def __call__(self, machine: Machine) -> Queue:
        return in_lanes(machine, lambda: _SbsQueue(machine, self))


class _SbsQueue(PickingQueue):
    """Each family is a linked list. A batch is scored once, and stands until a member starts."""

    def __init__(self, machine: Machine, rule: Sbs) -> None:
        super().__init__(machine)
        jobs = machine.problem.jobs
        self._rule, self._singles = rule, JobHeap(self)
        self._iterations = [iterations_of(machine, job) for job in range(len(jobs))]
        self._batches: list[tuple[float, list[int]]] = []
        # Past the jobs stands one sentinel for each family, which closes its list into a ring.
        self._first_sentinel = len(jobs)
        self._before = list(range(len(jobs) + len(_FAMILIES) + 1))
        self._after = self._before.copy()

    def add(self, job: int) -> None:
        self._singles.add(self._single_key(job), job)
        sentinel = self._first_sentinel + _family(self.machine.problem.jobs[job].model)
        last = self._before[sentinel]
        self._link(job, sentinel)
        self._link(last, job)
        self._score_batches_across(last, job)

    def remove(self, job: int) -> None:
        super().remove(job)
        self._link(self._before[job], self._after[job])
        self._score_batches_across(self._before[job], self._after[job])

    def pick(self) -> int | None:
        batches = self._batches
        while batches and any(map(self.has_started.__getitem__, batches[0][1])):
            heapq.heappop(batches)
        return batches[0][1][0] if batches else self._singles.first()

    def rank(self, job: int) -> tuple[int, float]:
        return (0, self._batches[0][0]) if self._batches else (1, self._single_key(job))

    def _single_key(self, job: int) -> float:
        machine, rule = self.machine, self._rule
        gpus, seconds = machine.problem.sizes[job], machine.seconds[job]
        divisor = (rule.gpu_scale + gpus) * (rule.time_scale + seconds)
        return -efficiency_of(machine, job) / divisor

    def _link(self, earlier: int, later: int) -> None:
        self._after[earlier], self._before[later] = later, earlier

    def _run_from(self, job: int, links: list[int]) -> list[int]:
        run: list[int] = []
        while job < self._first_sentinel and len(run) < self._rule.max_batch - 1:
            run.append(job)
            job = links[job]
        return run

    def _score_batches_across(self, earlier: int, later: int) -> None:
        """Score the batches that hold both of two jobs that have just become neighbours."""
        rule, sizes, seconds = self._rule, self.machine.problem.sizes, self.machine.seconds
        left, right = (
            self._run_from(earlier, self._before)[::-1],
            self._run_from(later, self._after),
        )
        run = left + right
        for first in range(len(left) if right else 0):
            gpus = gpu_squares = 0
            time = time_squares = longest = iterations = 0.0
            for count, job in enumerate(run[first : first + rule.max_batch], 1):
                g, t = sizes[job], seconds[job]
                gpus, gpu_squares = gpus + g, gpu_squares + g * g
                if gpus > rule.max_gpus:
                    break
                time, time_squares = time + t, time_squares + t * t
                longest, iterations = max(longest, t), iterations + self._iterations[job]
                if count >= rule.min_batch and first + count > len(left):
                    spread = count * (time_squares + gpu_squares) - time * time - gpus * gpus
                    score = iterations * count**2 / (gpus * longest * (count**2 + max(spread, 0)))
                    heapq.heappush(self._batches, (-score, run[first : first + count]))


def _family(model: str) -> int:
    return next((k for k, name in enumerate(_FAMILIES) if name in model.lower()), len(_FAMILIES))
