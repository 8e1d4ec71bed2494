"""The event simulator. It is deterministic, and its clock counts whole ticks."""

import heapq
import math
import random
from abc import ABC, abstractmethod
from bisect import insort
from collections.abc import Callable, Sequence
from statistics import NormalDist

from tightcut.instances.errors import InputError
from tightcut.instances.jobs.problem import Problem
from tightcut.schedules.jobs.solution import Schedule
from tightcut.solvers.clock import Clock
from tightcut.solvers.jobs.online.placement import Placer, widest

_EVENTS_BETWEEN_REPORTS = 256


class Machine:
    """The cluster at one moment, as policies see it. Jobs are positions in the problem.

    `estimates` are in ticks, and `seconds` are the same in seconds. `room` counts the free GPUs
    of each node.
    """

    def __init__(self, problem: Problem, estimates: Sequence[float], place: Placer) -> None:
        nodes, self.per_node = problem.cluster
        self.problem, self.estimates, self._place = problem, estimates, place
        self.seconds = [estimate / problem.ticks_per_second for estimate in estimates]
        self.now = 0
        self.room = [self.per_node] * nodes
        self.starts = [0] * len(estimates)
        self.gpus: list[Sequence[int]] = [()] * len(estimates)
        self.running: list[tuple[int, int]] = []  # A heap of true ends, which no policy may read.
        self._free = [list(range(n * self.per_node, (n + 1) * self.per_node)) for n in range(nodes)]

    @property
    def widest(self) -> int:
        """The most GPUs that one job can get now."""
        return widest(self.room, self.per_node)

    def start(self, job: int, room: list[int] | None = None) -> None:
        """Start a job that fits, within `room` if a reservation leaves it less than is free."""
        gpus = self._place(self.problem.sizes[job], room or self.room, self._free)
        for gpu in gpus:
            self._free[gpu // self.per_node].remove(gpu)
            self.room[gpu // self.per_node] -= 1
        self.starts[job], self.gpus[job] = self.now, gpus
        heapq.heappush(self.running, (self.now + self.problem.durations[job], job))

    def finish_next(self) -> int:
        _, job = heapq.heappop(self.running)
        for gpu in self.gpus[job]:
            insort(self._free[gpu // self.per_node], gpu)
            self.room[gpu // self.per_node] += 1
        return job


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
    return Schedule(machine.starts, machine.gpus)
