"""What can run at once: the resources that jobs hold, and the bound on makespan that follows.

A resource has a supply, which the jobs that run at one moment cannot exceed. There are three kinds.

- A number h stands for blocks of h GPUs. Cut the GPUs of each job into such blocks, dropping what
  is left over. On nodes of one size, blocks of up to that size are cut within nodes. With h = 1
  this counts GPUs; with h = 5 it says that a node of 8 runs one job of 5 or more at a time.
- "nodes:0-3,8" stands for the GPUs of those nodes. Jobs that can run nowhere else hold them.
- "tenant:NAME" or "user:NAME" stands for a quota.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from fractions import Fraction
from itertools import groupby
from typing import NamedTuple

from tightcut.instances.errors import CheckError, quoted
from tightcut.instances.jobs.cluster import Cluster
from tightcut.instances.jobs.problem import Problem
from tightcut.schedules.jobs.solution import ResourceName

MAX_BLOCK_SIZES_TRIED = 64  # The sizes of the jobs that take the most GPU time.


class Resource(NamedTuple):
    """`held` has an amount for each of the problem's `requests`."""

    supply: int
    held: Sequence[int]


def blocks(cluster: Cluster, gpus: int, block: int, spread: int = 0) -> int:
    """How many blocks a job of `gpus` holds. For the cluster's GPUs, how many there are."""
    if block > cluster.gpus_per_node or not cluster.has_one_size:
        return gpus // block
    if spread:
        return spread * (gpus // spread // block)
    whole_nodes, rest = divmod(gpus, cluster.gpus_per_node)
    return whole_nodes * (cluster.gpus_per_node // block) + rest // block


def resource(problem: Problem, name: ResourceName) -> Resource:
    cluster, requests = problem.cluster, problem.requests
    if isinstance(name, int):
        if name < 1:
            raise CheckError("a block needs at least one GPU")
        held = [blocks(cluster, request.gpus, name, request.spread) for request in requests]
        return Resource(blocks(cluster, cluster.gpus, name), held)
    if name in problem.quotas:
        return Resource(problem.quotas[name], [r.gpus * (name in r.holders) for r in requests])
    if not (hosts := set(_host_sets(problem).get(name, ()))):
        raise CheckError(f"{quoted(name)} is no quota, and not the nodes that any job may use")
    supply = sum(cluster.sizes[node] for node in hosts)
    return Resource(supply, [r.gpus * hosts.issuperset(r.hosts) for r in requests])


def useful_resources(problem: Problem, most: int) -> list[ResourceName]:
    """GPUs, and the resources that limit some job more than GPUs do, the most loaded first.

    At most `most` are blocks, and three times as many are nodes and quotas.
    """
    time_by_request, time_by_size = [0] * len(problem.requests), Counter[int]()
    for number, duration in zip(problem.request_numbers, problem.durations, strict=True):
        time_by_request[number] += duration
        time_by_size[problem.requests[number].gpus] += duration
    sizes = sorted(time_by_size, key=lambda size: -size * time_by_size[size])

    def by_load(names: Sequence[ResourceName]) -> list[ResourceName]:
        loads, gpus = {}, problem.cluster.gpus
        for name in names:
            supply, held = resource(problem, name)
            if any(h * gpus > r.gpus * supply for h, r in zip(held, problem.requests, strict=True)):
                work = sum(h * time for h, time in zip(held, time_by_request, strict=True))
                loads[name] = Fraction(work, supply)
        return sorted(loads, key=lambda name: -loads[name])

    named = by_load([*_host_sets(problem), *problem.quotas])
    return [1, *by_load(sizes[:MAX_BLOCK_SIZES_TRIED])[: most - 1], *named[: 3 * most]]


def makespan_bound(problem: Problem) -> int:
    """No schedule ends before this tick, even with pre-emption.

    Had every job started when submitted, some work would still be due of a resource after a
    moment t. Any schedule has at least that much left at t, and the supply needs time to serve it.
    The time is rounded up only without pre-emption, which can share work out in parts of a tick.
    """
    jobs = list(zip(problem.submits, problem.durations, problem.request_numbers, strict=True))
    bound = max(submit + duration for submit, duration, _ in jobs)
    for name in useful_resources(problem, most=4):
        supply, held = resource(problem, name)
        changes: defaultdict[int, int] = defaultdict(int)
        for submit, duration, request in jobs:
            changes[submit] += held[request]
            changes[submit + duration] -= held[request]
        due = sum(held[request] * duration for _, duration, request in jobs)
        running = before = 0
        for moment in sorted(changes):
            due -= running * (moment - before)
            ticks = -(-due // supply) if problem.restart_cost is None else due // supply
            bound = max(bound, moment + ticks)
            running, before = running + changes[moment], moment
    return bound


def _host_sets(problem: Problem) -> dict[str, tuple[int, ...]]:
    def as_ranges(hosts: tuple[int, ...]) -> str:
        runs = ([n for _, n in run] for _, run in groupby(enumerate(hosts), lambda p: p[1] - p[0]))
        return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)

    sets = dict.fromkeys(request.hosts for request in problem.requests)
    return {f"nodes:{as_ranges(hosts)}": hosts for hosts in sets}
