"""A pre-emptive policy: the least remaining GPU time first."""

import heapq
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from tightcut.solvers.jobs.online.simulator import Machine, Queue


@dataclass(frozen=True)
class Preempt:
    """Every waiting job that fits starts, the least expected remaining GPU time first.

    One that does not fit pre-empts running jobs, those with the most left first, if that makes
    room. Each must have over `margin` times as much GPU time left as the job and one restart take.
    """

    margin: float = 2

    def __call__(self, machine: Machine) -> Queue:
        return _Preempting(machine, max(1, self.margin))


class _Preempting(Queue):
    def __init__(self, machine: Machine, margin: float) -> None:
        super().__init__(machine)
        self._margin = margin
        self._left = list(machine.estimates)  # The ticks that a job's next stint should take.
        self._waiting: dict[int, list[tuple[float, int]]] = {}  # A heap for each request.
        self._running: defaultdict[int, list[tuple[float, int]]] = defaultdict(list)  # By size.
        self._due: dict[int, float] = {}
        self._safe_until: dict[int, int] = {}  # A job is left alone until it has done some work.

    def add(self, job: int) -> None:
        problem = self.machine.problem
        heap = self._waiting.setdefault(problem.request_numbers[job], [])
        heapq.heappush(heap, (problem.sizes[job] * self._left[job], job))

    def finished(self, job: int) -> None:
        running = self._running[self.machine.problem.sizes[job]]
        del running[bisect_left(running, (self._due[job], job))]

    def dispatch(self) -> None:
        machine, passed_over = self.machine, set[int]()
        while heads := [(h[0], r) for r, h in self._waiting.items() if r not in passed_over]:
            (_, job), request = min(heads)
            fits = machine.is_within_quota(job) and machine.has_room(job)
            if not (victims := [] if fits else self._victims(job)) and not fits:
                passed_over.add(request)
                continue
            heapq.heappop(self._waiting[request])
            if not self._waiting[request]:
                del self._waiting[request]
            for victim in victims:
                self.finished(victim)
                machine.preempt(victim)
                self._left[victim] = self._due[victim] - machine.now + machine.problem.restart_ticks
                self.add(victim)
                passed_over.clear()
            self._start(job)

    def _start(self, job: int) -> None:
        machine = self.machine
        machine.start(job)
        self._safe_until[job] = machine.now + machine.problem.restart_ticks * (job in self._due)
        self._due[job] = machine.now + self._left[job]
        insort(self._running[machine.problem.sizes[job]], (self._due[job], job))

    def _candidates(self, job: int) -> Iterator[int]:
        """The jobs that `job` may pre-empt, the most GPU time left first, if there are enough."""
        machine, size = self.machine, self.machine.problem.sizes[job]
        least = self._margin * size * (self._left[job] + machine.problem.restart_ticks)
        firsts = {
            gpus: bisect_right(running, (machine.now + least / gpus, len(self._left)))
            for gpus, running in self._running.items()
        }

        def longest_first(gpus: int) -> Iterator[tuple[float, int]]:
            for k in reversed(range(firsts[gpus], len(self._running[gpus]))):
                due, other = self._running[gpus][k]
                yield gpus * (machine.now - due), other

        held = sum(gpus * (len(self._running[gpus]) - first) for gpus, first in firsts.items())
        if held and held + sum(machine.room) >= size:
            for _, other in heapq.merge(*map(longest_first, firsts)):
                if self._safe_until[other] < machine.now:
                    yield other

    def _victims(self, job: int) -> list[int]:
        """Jobs whose pre-emption lets `job` start, none of which could be spared. Or none."""
        machine, node_of = self.machine, self.machine.problem.cluster.node_of
        room, request = machine.room.copy(), machine.requests[job]
        allowance = {holder: machine.allowance[holder] for holder in request.holders}

        def fits_after(other: int, change: int) -> bool:
            for gpu in machine.gpus[other]:
                room[node_of[gpu]] += change
            for holder in allowance.keys() & machine.requests[other].holders:
                allowance[holder] += change * len(machine.gpus[other])
            is_allowed = all(left >= request.gpus for left in allowance.values())
            return is_allowed and machine.has_room(job, room)

        chosen = []
        for other in self._candidates(job):
            chosen.append(other)
            if fits_after(other, 1):
                break
        else:
            return []
        for other in chosen[-2::-1]:
            if fits_after(other, -1):
                chosen.remove(other)
            else:
                fits_after(other, 1)
        return chosen
