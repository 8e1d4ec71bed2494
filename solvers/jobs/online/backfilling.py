"""Backfilling around one reservation: EASY, and the deadline policy.

Waiting jobs stand in a fixed order, and start in it. If the first does not fit, the nodes that
are expected to have room first are reserved for it. A later job may then start if it is expected
to end by that time, or if it fits beside the reservation.
"""

import heapq
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from tightcut.solvers.jobs.online.placement import choose_nodes, widest
from tightcut.solvers.jobs.online.segment_tree import ANY_VALUE, SegmentTree
from tightcut.solvers.jobs.online.simulator import Machine, Queue

_FREE = -1.0  # The expected end on an idle GPU, which sorts before any time.


@dataclass(frozen=True)
class Easy:
    """Backfilling in order of submission."""

    def __call__(self, machine: Machine) -> Queue:
        return _backfilling(machine, machine.problem.submits)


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
        return _backfilling(machine, deadlines)


def _backfilling(machine: Machine, keys: Sequence[float]) -> Queue:
    if machine.problem.is_uniform:
        return _UniformBackfilling(machine, keys)
    return GroupedBackfilling(machine, machine.problem.request_numbers, keys.__getitem__)


class _Forecast(Queue):
    """A queue that keeps, for each node, when its GPUs are expected to be free, in order."""

    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self._due: dict[int, float] = {}  # The expected end of each job that has started.
        self._free_at = [[_FREE] * size for size in machine.room]

    def finished(self, job: int) -> None:
        self._replace(job, self._due[job], _FREE)

    def _start(self, job: int, room: list[int] | None = None) -> None:
        self.machine.start(job, room)
        self._due[job] = self.machine.now + self.machine.estimates[job]
        self._replace(job, _FREE, self._due[job])

    def _beside(self, shadow_time: float, needed: dict[int, int]) -> list[int]:
        """The GPUs of each node that are free now, and that the reservation does not need."""
        beside = self.machine.room.copy()
        for node, gpus in needed.items():
            beside[node] = min(beside[node], bisect_right(self._free_at[node], shadow_time) - gpus)
        return beside

    def _replace(self, job: int, old: float, new: float) -> None:
        node_of = self.machine.problem.cluster.node_of
        for gpu in self.machine.gpus[job]:
            times = self._free_at[node_of[gpu]]
            del times[bisect_right(times, old) - 1]
            insort(times, new)


class GroupedBackfilling(_Forecast):
    """Backfilling on any cluster, in an order that may change with time.

    The jobs of one of the `groups` make the same request, and keep their order by `key`. A job
    that its quota holds back is passed over, and gets no reservation.
    """

    def __init__(
        self, machine: Machine, groups: Sequence[Hashable], key: Callable[[int], float]
    ) -> None:
        super().__init__(machine)
        self._rank = lambda job: (key(job), job)
        members: defaultdict[Hashable, list[int]] = defaultdict(list)
        for job in sorted(range(len(groups)), key=self._rank):
            members[groups[job]].append(job)
        trees = {group: SegmentTree(jobs) for group, jobs in members.items()}
        self._estimates_of = [trees[group] for group in groups]
        self._firsts: dict[SegmentTree, int] = {}  # Of the groups in which jobs wait.

    def add(self, job: int) -> None:
        self._estimates_of[job].insert(job, self.machine.estimates[job])
        self._note_first(self._estimates_of[job])

    def dispatch(self) -> None:
        machine = self.machine
        while any(machine.room):
            firsts = filter(machine.is_within_quota, self._firsts.values())
            if (head := min(firsts, key=self._rank, default=None)) is None:
                return
            if not machine.has_room(head):
                self._backfill(head)
                return
            self._start(head)

    def _fitting(self) -> list[int]:
        """The first job of each group that could start now."""
        machine, free = self.machine, sum(self.machine.room)
        small = (job for job in self._firsts.values() if machine.problem.sizes[job] <= free)
        return [job for job in small if machine.is_within_quota(job) and machine.has_room(job)]

    def _reserve(self, job: int) -> tuple[float, dict[int, int]]:
        """When the job is expected to fit, and the GPUs that it then needs of each node."""
        machine = self.machine

        def room_at(moment: float) -> list[int]:
            return [bisect_right(times, moment) for times in self._free_at]

        ends = sorted(set().union(*self._free_at))
        end = ends[bisect_left(ends, True, key=lambda t: machine.has_room(job, room_at(t)))]
        moment, sizes = max(end, machine.now), machine.problem.cluster.sizes
        return moment, choose_nodes(machine.requests[job], room_at(moment), sizes)

    def _backfill(self, head: int) -> None:
        machine = self.machine
        if not (fitting := self._fitting()):
            return
        shadow_time, needed = self._reserve(head)
        gap = shadow_time - machine.now
        while fitting:
            beside = self._beside(shadow_time, needed)
            found = (
                job if machine.has_room(job, beside) else self._estimates_of[job].first_within(gap)
                for job in fitting
            )
            chosen = min((job for job in found if job is not None), key=self._rank, default=None)
            if chosen is None:
                return
            self._start(chosen, None if machine.estimates[chosen] <= gap else beside)
            fitting = self._fitting()

    def _start(self, job: int, room: list[int] | None = None) -> None:
        super()._start(job, room)
        self._estimates_of[job].remove(job)
        self._note_first(self._estimates_of[job])

    def _note_first(self, group: SegmentTree) -> None:
        if (job := group.first_within(ANY_VALUE)) is None:
            del self._firsts[group]
        else:
            self._firsts[group] = job


class _UniformBackfilling(_Forecast):
    """The same for a fixed order on uniform nodes, where one number says which jobs fit."""

    def __init__(self, machine: Machine, keys: Sequence[float]) -> None:
        super().__init__(machine)
        self._ranks = [(key, job) for job, key in enumerate(keys)]
        by_size: defaultdict[int, list[int]] = defaultdict(list)
        for _, job in sorted(self._ranks):
            by_size[machine.problem.sizes[job]].append(job)
        self._estimates_by_size = {size: SegmentTree(by_size[size]) for size in sorted(by_size)}
        self._queue: list[tuple[float, int]] = []

    def add(self, job: int) -> None:
        heapq.heappush(self._queue, self._ranks[job])
        size, estimate = self.machine.problem.sizes[job], self.machine.estimates[job]
        self._estimates_by_size[size].insert(job, estimate)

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
            beside = self._beside(shadow_time, needed)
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
        super()._start(job, room)
        self._estimates_by_size[self.machine.problem.sizes[job]].remove(job)
