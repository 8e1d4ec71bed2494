"""The event simulator. It is deterministic, and its clock counts whole ticks."""

import heapq
import math
import random
from abc import ABC, abstractmethod
from bisect import insort
from collections.abc import Callable, Sequence
from statistics import NormalDist
from typing import Any

from tightcut.instances.errors import InputError
from tightcut.instances.jobs.problem import Problem
from tightcut.schedules.jobs.solution import Pause, Schedule
from tightcut.solvers.clock import Clock
from tightcut.solvers.jobs.online.placement import Placer, widest

_EVENTS_BETWEEN_REPORTS = 256


class Machine:
    """The cluster at one moment, as policies see it. Jobs are positions in the problem.

    `estimates` are in ticks, and `seconds` are the same in seconds. `room` counts the free GPUs
    of each node, and `allowance` those left of each quota.
    """

    def __init__(self, problem: Problem, estimates: Sequence[float], place: Placer) -> None:
        cluster = problem.cluster
        self.per_node, self._node_of = cluster.gpus_per_node, cluster.node_of
        self.requests = [problem.requests[number] for number in problem.request_numbers]
        self.problem, self.estimates, self._place = problem, estimates, place
        self.seconds = [estimate / problem.ticks_per_second for estimate in estimates]
        self.now = 0
        self.room = list(cluster.sizes)
        self.allowance = dict(problem.quotas)
        self.starts = [0] * len(estimates)
        self.gpus: list[Sequence[int]] = [()] * len(estimates)
        self.running: list[tuple[int, int]] = []  # A heap of true ends, which no policy may read.
        self._free = list(map(list, cluster.gpus_of))
        self._first_gpus: dict[int, Sequence[int]] = {}  # Of the jobs that have been pre-empted.
        self._pauses: dict[int, list[Pause]] = {}
        self._stopped: dict[int, tuple[int, int]] = {}  # When, and with how many ticks to go.

    @property
    def widest(self) -> int:
        """The most GPUs that one job can get now, on uniform nodes."""
        return widest(self.room, self.per_node)

    @property
    def schedule(self) -> Schedule:
        gpus = [self._first_gpus.get(job, own) for job, own in enumerate(self.gpus)]
        return Schedule(self.starts, gpus, self._pauses)

    def is_within_quota(self, job: int) -> bool:
        gpus, _, _, holders = self.requests[job]
        return not holders or all(self.allowance[holder] >= gpus for holder in holders)

    def has_room(self, job: int, room: list[int] | None = None) -> bool:
        """Whether the job fits the free GPUs, or else `room`. Quotas aside."""
        request, room = self.requests[job], room or self.room
        if self.problem.is_uniform:
            return request.gpus <= widest(room, self.per_node)
        return request.fits(room, self.problem.cluster.sizes)

    def start(self, job: int, room: list[int] | None = None) -> None:
        """Start or resume a job that fits, within `room` if it may not have all that is free."""
        request = self.requests[job]
        self.gpus[job] = gpus = self._place(request, room or self.room, self._free)
        for gpu in gpus:
            self._free[node := self._node_of[gpu]].remove(gpu)
            self.room[node] -= 1
        for holder in request.holders:
            self.allowance[holder] -= request.gpus
        if job in self._stopped:
            stop, ticks = self._stopped.pop(job)
            self._pauses.setdefault(job, []).append(Pause(stop, self.now, gpus))
        else:
            self.starts[job], ticks = self.now, self.problem.durations[job]
        heapq.heappush(self.running, (self.now + ticks, job))

    def preempt(self, job: int) -> None:
        """Stop a job that is at work. It keeps its progress, and pays a restart when it resumes."""
        end, _ = self.running.pop([other for _, other in self.running].index(job))
        heapq.heapify(self.running)
        self._first_gpus.setdefault(job, self.gpus[job])
        self._stopped[job] = self.now, end - self.now + self.problem.restart_ticks
        self._release(job)

    def finish_next(self) -> int:
        _, job = heapq.heappop(self.running)
        self._release(job)
        return job

    def _release(self, job: int) -> None:
        for gpu in self.gpus[job]:
            insort(self._free[node := self._node_of[gpu]], gpu)
            self.room[node] += 1
        for holder in self.requests[job].holders:
            self.allowance[holder] += self.requests[job].gpus


class Queue(ABC):
    """The waiting jobs of one simulation, under one policy."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine

    @abstractmethod
    def add(self, job: int) -> None:
        """A job has been submitted."""

    @abstractmethod
    def dispatch(self) -> None:
        """Start whatever the policy starts now."""

    def finished(self, job: int) -> None:  # noqa: B027 (few policies care)
        """A job has ended."""


class PickingQueue(Queue):
    """A policy that names one job at a time. The first that does not fit ends the round."""

    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self.has_started = [False] * len(machine.estimates)

    @abstractmethod
    def pick(self) -> int | None:
        """The waiting job that is to start next."""

    def rank(self, job: int) -> Any:
        """Where the job just picked stands against the picks of other lanes, the least first."""
        return job

    def remove(self, job: int) -> None:
        self.has_started[job] = True

    def dispatch(self) -> None:
        machine = self.machine
        while (most := machine.widest) and (job := self.pick()) is not None:
            if machine.problem.sizes[job] > most:
                break
            self.remove(job)
            machine.start(job)


QueueMaker = Callable[[Machine], Queue]


def in_lanes(machine: Machine, make_queue: Callable[[], PickingQueue]) -> Queue:
    """A picking policy on any cluster."""
    return make_queue() if machine.problem.is_uniform else _Lanes(machine, make_queue)


class _Lanes(Queue):
    """Jobs with the same hosts and quotas form a lane, which has a queue of its own.

    The best of the lanes' picks goes first. One that does not fit ends the round for its lane.
    Unless its quota holds it back, it also keeps the lanes behind it off its hosts.
    """

    def __init__(self, machine: Machine, make_queue: Callable[[], PickingQueue]) -> None:
        super().__init__(machine)
        keys = [(request.hosts, request.holders) for request in machine.problem.requests]
        queues = {key: make_queue() for key in dict.fromkeys(keys)}
        self._lane_of = [queues[key] for key in keys]
        self._waiting: dict[PickingQueue, int] = {}

    def add(self, job: int) -> None:
        lane = self._lane_of[self.machine.problem.request_numbers[job]]
        lane.add(job)
        self._waiting[lane] = self._waiting.get(lane, 0) + 1

    def dispatch(self) -> None:
        machine, closed = self.machine, set[int]()
        picks: list[tuple[Any, int, PickingQueue]] = []

        def ask(lane: PickingQueue) -> None:
            if (job := lane.pick()) is not None:
                heapq.heappush(picks, (lane.rank(job), job, lane))

        for lane in self._waiting if any(machine.room) else ():
            ask(lane)
        while picks and len(closed) < len(machine.room):
            _, job, lane = heapq.heappop(picks)
            if not machine.is_within_quota(job):
                continue
            room = [0 if node in closed else free for node, free in enumerate(machine.room)]
            if not machine.has_room(job, room):
                closed.update(machine.requests[job].hosts)
                continue
            lane.remove(job)
            machine.start(job, room)
            self._waiting[lane] -= 1
            if self._waiting[lane]:
                ask(lane)
            else:
                del self._waiting[lane]


def estimates_of(problem: Problem, noise: float = 0, seed: int = 0) -> list[float]:
    """The ticks that policies expect each job to take, times a log-normal error of median 1."""
    known = [
        float(duration if job.estimate is None else job.estimate * problem.ticks_per_second)
        for job, duration in zip(problem.jobs, problem.durations, strict=True)
    ]
    if not noise:
        return known
    draw, normal = random.Random(f"noise {seed}").random, NormalDist(0, noise)
    return [ticks * math.exp(normal.inv_cdf(draw() or 0.5)) for ticks in known]


def simulate(
    problem: Problem,
    make_queue: QueueMaker,
    place: Placer,
    estimates: Sequence[float],
    clock: Clock,
    stage: str = "simulating",
) -> Schedule:
    """At each moment when jobs end or arrive: free GPUs, queue the arrivals, ask the policy."""
    machine = Machine(problem, estimates, place)
    queue, running = make_queue(machine), machine.running
    submits, count = problem.submits, len(problem.jobs)
    arrived = ended = events = 0
    while ended < count:
        if events % _EVENTS_BETWEEN_REPORTS == 0:
            clock.step(stage, ended / count)
        events += 1
        if arrived < count and not (running and running[0][0] < submits[arrived]):
            machine.now = submits[arrived]
        elif running:
            machine.now = running[0][0]
        else:
            raise InputError("the policy leaves jobs waiting for ever on an empty cluster")
        while running and running[0][0] == machine.now:
            queue.finished(machine.finish_next())
            ended += 1
        while arrived < count and submits[arrived] == machine.now:
            queue.add(arrived)
            arrived += 1
        if arrived > ended + len(running):
            queue.dispatch()
    return machine.schedule
