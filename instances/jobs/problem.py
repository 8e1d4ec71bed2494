"""A trace on a cluster: the problem that policies, models and the checker share."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from fractions import Fraction
from functools import cached_property
from operator import attrgetter

from tightcut.instances.errors import InputError, option, some
from tightcut.instances.exact import Number
from tightcut.instances.jobs.cluster import Cluster, Request
from tightcut.instances.jobs.trace import (
    MICROSECONDS,
    NO_SUCH_NODE,
    OVER_QUOTA,
    TOO_LARGE,
    Job,
    Seconds,
    Trace,
    amount,
    no_jobs,
    simplest,
)

MAX_GPUS_OF_ALL_JOBS = 50_000_000
STARVED_AFTER = 1800

_wishes = attrgetter("gpus", "nodes", "gpu_type", "partition", "tenant", "user")


class Objective(StrEnum):
    MEAN_WAIT = "mean-wait"
    MAKESPAN = "makespan"


@dataclass(frozen=True, repr=False)
class Problem:
    """Jobs in order of submission, each of which fits the empty cluster.

    All computing is in whole ticks since the first submission. A tick is the longest part of a
    second that divides every submit time and duration, and the `restart_cost`. With such a cost,
    a job may be pre-empted, and runs for that much longer each time that it resumes.
    """

    jobs: tuple[Job, ...]
    cluster: Cluster
    starved_after: Seconds = STARVED_AFTER
    left_out: Mapping[str, int] = field(default_factory=dict)
    assumptions: tuple[str, ...] = ()
    restart_cost: Seconds | None = None

    @cached_property
    def ticks_per_second(self) -> int:
        times = (time for job in self.jobs for time in (job.submit, job.duration))
        return math.lcm((self.restart_cost or 0).denominator, *{t.denominator for t in times})

    @cached_property
    def restart_ticks(self) -> int:
        return int((self.restart_cost or 0) * self.ticks_per_second)

    @cached_property
    def submits(self) -> Sequence[int]:
        first, scale = self.jobs[0].submit, self.ticks_per_second
        return [int((job.submit - first) * scale) for job in self.jobs]

    @cached_property
    def durations(self) -> Sequence[int]:
        return [int(job.duration * self.ticks_per_second) for job in self.jobs]

    @cached_property
    def sizes(self) -> Sequence[int]:
        return [job.gpus for job in self.jobs]

    @cached_property
    def requests(self) -> Sequence[Request]:
        """The distinct requests of the jobs."""
        return list(dict.fromkeys(self._request_by_wishes.values()))

    @cached_property
    def request_numbers(self) -> Sequence[int]:
        """For each job, the position of its request."""
        numbers = {request: number for number, request in enumerate(self.requests)}
        by_wishes = {key: numbers[request] for key, request in self._request_by_wishes.items()}
        return [by_wishes[key] for key in map(_wishes, self.jobs)]

    @cached_property
    def _request_by_wishes(self) -> dict[object, Request]:
        return _requests(self.jobs, self.cluster)

    def request(self, job: int) -> Request:
        return self.requests[self.request_numbers[job]]

    @cached_property
    def quotas(self) -> Mapping[str, int]:
        """The quota of each tenant and user that has one, and has a job."""
        holders = sorted({holder for request in self.requests for holder in request.holders})
        return {holder: self.cluster.quota(holder) or 0 for holder in holders}

    @cached_property
    def is_uniform(self) -> bool:
        """Whether the nodes are alike to every job, and only its size says where it fits."""
        return self.cluster.has_one_size and not any(
            spread or holders or len(hosts) < self.cluster.nodes
            for _, spread, hosts, holders in self.requests
        )

    def pooled(self) -> "Problem":
        """The same jobs on one node with all the GPUs, where every schedule is still possible."""
        jobs = tuple(job._replace(nodes=None) for job in self.jobs)
        return replace(self, jobs=jobs, cluster=Cluster(1, self.cluster.gpus))

    def to_ticks(self, moment: Seconds) -> int | Fraction:
        return simplest((moment - self.jobs[0].submit) * self.ticks_per_second)

    def to_seconds(self, moment: int | Fraction) -> Seconds:
        scale = self.ticks_per_second
        return simplest(self.jobs[0].submit + (moment if scale == 1 else Fraction(moment, scale)))


def make_problem(
    trace: Trace,
    cluster: Cluster,
    starved_after: Number = STARVED_AFTER,
    restart_cost: Number | None = None,
) -> Problem:
    """The jobs of `trace` that fit `cluster`. The others are counted."""
    left_out, jobs, reshaped = Counter(trace.left_out), [], 0
    requests = _requests(trace.jobs, cluster)
    obstacles = {request: _obstacle(request, cluster) for request in set(requests.values())}
    reasons = {key: obstacles[request] for key, request in requests.items()}
    for job in trace.jobs:
        if (reason := reasons[_wishes(job)]) is None:
            jobs.append(job)
        elif job.nodes and not _obstacle(requests[_wishes(job)]._replace(spread=0), cluster):
            jobs.append(job._replace(nodes=None))
            reshaped += 1
        else:
            left_out[reason] += 1
    if not jobs:
        raise no_jobs(left_out)
    if sum(job.gpus for job in jobs) > MAX_GPUS_OF_ALL_JOBS:
        raise InputError(
            f"the jobs ask for more than the limit of {MAX_GPUS_OF_ALL_JOBS:,} GPUs in all; "
            "use a part of the trace"
        )
    threshold = amount(starved_after, "the wait at which a job starves")
    restart = None if restart_cost is None else amount(restart_cost, "the restart cost")
    if restart and MICROSECONDS % restart.denominator:
        raise InputError("the restart cost must be whole microseconds")
    assumed = trace.assumptions
    if reshaped:
        assumed += (f"that {reshaped:,} jobs whose count of nodes cannot be met fill whole nodes",)
    return Problem(tuple(jobs), cluster, threshold, dict(left_out), assumed, restart)


def dropped_wishes(problem: Problem) -> list[str]:
    """What the jobs say and the cluster takes no notice of, as assumptions."""
    cluster, found = problem.cluster, []
    for what, field_name, is_known in (
        ("GPU types", "gpu_type", all(group.gpu_type for group in cluster.group_of)),
        ("partitions", "partition", all(group.partitions for group in cluster.group_of)),
    ):
        names = sorted(set(map(attrgetter(field_name), problem.jobs)) - {""})
        if len(names) > 1 and not is_known:
            remedy = option("cluster")
            found.append(f"that the {what} {some(names)} are pooled on the same nodes ({remedy})")
    tenants = {job.tenant for job in problem.jobs}
    if len(tenants) > 1 and not cluster.quotas:
        found.append(f"that the {len(tenants):,} tenants have no quotas ({option('quota')})")
    return found


def _requests(jobs: Sequence[Job], cluster: Cluster) -> dict[object, Request]:
    hosts: dict[tuple[str, str], tuple[int, ...]] = {}
    requests: dict[object, Request] = {}
    for key in dict.fromkeys(map(_wishes, jobs)):
        gpus, nodes, gpu_type, partition, tenant, user = key
        if (gpu_type, partition) not in hosts:
            hosts[gpu_type, partition] = cluster.hosts(gpu_type, partition)
        size, spread = cluster.gpus_per_node, nodes or 0
        if cluster.has_one_size and (gpus == spread * size or (spread == 1 and gpus < size)):
            spread = 0  # It asks for the shape that it would get anyway.
        holders = (h for h in (f"tenant:{tenant}", f"user:{user}") if cluster.quota(h) is not None)
        requests[key] = Request(gpus, spread, hosts[gpu_type, partition], tuple(holders))
    return requests


def _obstacle(request: Request, cluster: Cluster) -> str | None:
    if not request.hosts:
        return NO_SUCH_NODE
    if not request.fits(cluster.sizes, cluster.sizes):
        return TOO_LARGE
    is_over = any(request.gpus > (cluster.quota(holder) or 0) for holder in request.holders)
    return OVER_QUOTA if is_over else None
