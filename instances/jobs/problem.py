"""A trace on a cluster: the problem that policies, models and the checker share."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

from tightcut.instances.errors import InputError
from tightcut.instances.exact import Number, whole
from tightcut.instances.jobs.trace import TOO_LARGE, Job, Seconds, Trace, amount, no_jobs, simplest

MAX_GPUS = 1_000_000
MAX_GPUS_OF_ALL_JOBS = 50_000_000
STARVED_AFTER = 1800


class Objective(StrEnum):
    MEAN_WAIT = "mean-wait"
    MAKESPAN = "makespan"


class Cluster(NamedTuple):
    """Equal nodes. GPUs are numbered from 0, node after node.

    A job fills as many whole nodes as it can, and has the rest of its GPUs on one further node.
    """

    nodes: int
    gpus_per_node: int

    @property
    def gpus(self) -> int:
        return self.nodes * self.gpus_per_node


@dataclass(frozen=True, repr=False)
class Problem:
    """Jobs in order of submission, each of which fits the empty cluster.

    All computing is in whole ticks since the first submission. A tick is the longest part of a
    second that divides every submit time and duration.
    """

    jobs: tuple[Job, ...]
    cluster: Cluster
    starved_after: Seconds = STARVED_AFTER
    left_out: Mapping[str, int] = field(default_factory=dict)
    assumptions: tuple[str, ...] = ()

    @cached_property
    def ticks_per_second(self) -> int:
        times = (time for job in self.jobs for time in (job.submit, job.duration))
        return math.lcm(*{time.denominator for time in times})

    @cached_property
    def submits(self) -> Sequence[int]:
        return [int(self.to_ticks(job.submit)) for job in self.jobs]

    @cached_property
    def durations(self) -> Sequence[int]:
        return [int(job.duration * self.ticks_per_second) for job in self.jobs]

    @cached_property
    def sizes(self) -> Sequence[int]:
        return [job.gpus for job in self.jobs]

    def pooled(self) -> "Problem":
        """The same jobs on one node with all the GPUs, where every schedule is still possible."""
        return replace(self, cluster=Cluster(1, self.cluster.gpus))

    def to_ticks(self, moment: Seconds) -> int | Fraction:
        return simplest((moment - self.jobs[0].submit) * self.ticks_per_second)

    def to_seconds(self, moment: int | Fraction) -> Seconds:
        scale = self.ticks_per_second
        return simplest(self.jobs[0].submit + (moment if scale == 1 else Fraction(moment, scale)))


def make_cluster(nodes: object, gpus_per_node: object) -> Cluster:
    cluster = Cluster(
        whole(nodes, "the number of nodes", 1, MAX_GPUS),
        whole(gpus_per_node, "the number of GPUs per node", 1, MAX_GPUS),
    )
    if cluster.gpus > MAX_GPUS:
        raise InputError(f"the cluster has more than the limit of {MAX_GPUS:,} GPUs")
    return cluster


def make_problem(trace: Trace, cluster: Cluster, starved_after: Number = STARVED_AFTER) -> Problem:
    """The jobs of `trace` that fit `cluster`. The others are counted."""
    most = cluster.gpus
    jobs = tuple(job for job in trace.jobs if job.gpus <= most)
    left_out = dict(trace.left_out)
    if too_large := len(trace.jobs) - len(jobs):
        left_out[TOO_LARGE] = too_large
    if not jobs:
        raise no_jobs(left_out)
    if sum(job.gpus for job in jobs) > MAX_GPUS_OF_ALL_JOBS:
        raise InputError(
            f"the jobs ask for more than the limit of {MAX_GPUS_OF_ALL_JOBS:,} GPUs in all; "
            "use a part of the trace"
        )
    threshold = amount(starved_after, "the wait at which a job starves")
    return Problem(jobs, cluster, threshold, left_out, trace.assumptions)
