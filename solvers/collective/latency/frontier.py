"""Schedules that trade throughput for height and for fewer messages."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction

import numpy as np

from tightcut.certificates.collective.verdict import check_limits
from tightcut.instances.collective.problem import Collective, Operation, Problem
from tightcut.instances.collective.timing import TimeModel
from tightcut.instances.errors import CheckError
from tightcut.schedules.collective.schedule import Schedule
from tightcut.schedules.status import Stop
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective import methods
from tightcut.solvers.collective.latency.simulation import Simulator, Timing, fastest_among
from tightcut.solvers.collective.limits.height_proofs import HeightProver
from tightcut.solvers.collective.limits.least_height import bound_height, lower_height
from tightcut.solvers.collective.limits.mirroring import can_mirror, mirrored
from tightcut.solvers.collective.local_search.tree_set import compile_regrowth
from tightcut.solvers.collective.search import Job, Method

SIMULATION = "simulation"

_DEFAULT_SECONDS = 40
_MOST_HEIGHTS = 6


class Frontier:
    """The job's own schedule, made shallow, and the best that are found at lower heights.

    `by_height` holds a job for each height. `others` are schedules with few trees, which send few
    messages. All are schedules of the job's problem.
    """

    def __init__(self, job: Job, method: Method) -> None:
        compile_regrowth()
        self._job, self._monitor = job, job.search_monitor(_DEFAULT_SECONDS)
        self.by_height: list[Job] = []
        self.others: list[Schedule] = []
        methods.solve(job, method, shallow=False)
        if job.schedule is None:
            return
        lower_height(job, thorough=True, clock=self._share(0.3))
        if job.problem.whole_fabric:
            self._descend(job.usage_of(job.schedule).height)
        self.by_height.append(job)

    @property
    def schedules(self) -> list[Schedule]:
        return [job.schedule for job in reversed(self.by_height) if job.schedule] + self.others

    def admit(self, schedules: Iterable[Schedule]) -> None:
        """Take in those of these schedules that the checker accepts for the problem."""
        for schedule in schedules:
            with suppress(CheckError):
                check_limits(self._job.problem, schedule, self._job.usage_of(schedule))
                self.others.append(schedule)

    def _share(self, part: float) -> Clock:
        return self._monitor.within(part * self._monitor.seconds_left)

    def _descend(self, top: int) -> None:
        problem = self._job.problem
        heights = _some_heights(HeightProver(problem, None).reach, top)
        for position, height in enumerate([*heights, top]):
            limited = replace(problem, max_height=height)
            part = 1 / (len(heights) - position + 1)
            if not problem.trees_per_root and problem.operations[0].collective.phases:
                self.others += self._with_few_trees(limited, part / 8)
            if height < top and (job := self._solved(limited, part * 0.75)):
                self.by_height.append(job)

    def _with_few_trees(self, problem: Problem, part: float) -> Iterator[Schedule]:
        problem = replace(problem, trees_per_root=1)
        (operation,) = problem.operations
        if (job := self._solved(problem, part)) and job.schedule:
            yield job.schedule
        if operation.collective is Collective.ALLREDUCE and can_mirror(problem):
            root = HeightProver(problem, None).centre
            shards = tuple(Fraction(node == root) for node in operation.members)
            alone = Operation(Collective.BROADCAST, operation.members, Fraction(1), shards)
            job = self._solved(replace(problem, operations=(alone,)), part)
            if job and job.schedule:
                yield mirrored(job.schedule)

    def _solved(self, problem: Problem, part: float) -> Job | None:
        if not self._monitor.seconds_left:
            return None
        job = Job(problem, self._monitor, search_seconds=part * self._monitor.seconds_left)
        methods.solve(job, Method.AUTO, shallow=False)
        return job if job.schedule else None


def _some_heights(least: int, top: int) -> list[int]:
    """All from `least` to below `top`, or a few in geometric steps."""
    if top - least <= _MOST_HEIGHTS:
        return list(range(least, top))
    return sorted({round(height) for height in np.geomspace(least, top - 1, _MOST_HEIGHTS)})


def choose_for_size(job: Job, schedules: list[Schedule], size: int, model: TimeModel) -> Timing:
    """Leave in `job` the schedule that is fastest for a message of this size."""
    with job.effort.timing("solve"):
        job.clock.report("simulating")
        simulators = [Simulator(job.problem, schedule, model) for schedule in schedules]
        index, timing = fastest_among(simulators, size)
        if schedules[index] is not job.schedule:
            job.schedule, job.method, job.stop = schedules[index], SIMULATION, Stop.FINISHED
            bound_height(job)
        job.chunks = timing.chunks
        return timing
