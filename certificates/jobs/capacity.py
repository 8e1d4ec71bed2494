"""What can run at once, counted in blocks of GPUs, and the bound on makespan that follows.

Cut the GPUs that each job holds into blocks of h, dropping what is left over. Blocks of up to a
node's size are cut within nodes. The jobs that run at one moment then hold no more blocks than
the cluster can be cut into. With h = 1 this counts GPUs; with h = 5 it says that a node of 8 runs
one job of 5 or more at a time.
"""

from collections import Counter, defaultdict
from fractions import Fraction

from tightcut.instances.jobs.problem import Cluster, Problem

MAX_BLOCK_SIZES_TRIED = 64  # The sizes of the jobs that take the most GPU time.


def blocks(cluster: Cluster, gpus: int, block: int) -> int:
    """How many blocks a job of `gpus` holds. For the cluster's GPUs, how many there are."""
    if block > cluster.gpus_per_node:
        return gpus // block
    whole_nodes, rest = divmod(gpus, cluster.gpus_per_node)
    return whole_nodes * (cluster.gpus_per_node // block) + rest // block


def useful_blocks(problem: Problem, most: int) -> list[int]:
    """1, and the sizes of block that limit some job more than 1 does, the most loaded first."""
    cluster, time_by_size = problem.cluster, Counter[int]()
    for size, duration in zip(problem.sizes, problem.durations, strict=True):
        time_by_size[size] += duration
    sizes = sorted(time_by_size, key=lambda size: -size * time_by_size[size])
    loads = {}
    for block in sizes[:MAX_BLOCK_SIZES_TRIED]:
        supply = blocks(cluster, cluster.gpus, block)
        held = {size: blocks(cluster, size, block) for size in sizes}
        if any(held[size] * cluster.gpus > size * supply for size in sizes):
            loads[block] = Fraction(sum(held[size] * time_by_size[size] for size in sizes), supply)
    return [1, *sorted(loads, key=lambda block: -loads[block])][:most]


def makespan_bound(problem: Problem) -> int:
    """No schedule ends before this tick.

    Had every job started when submitted, some block-time would still be due after a moment t.
    Any schedule has at least that much left at t, and the cluster's blocks need time to serve it.
    """
    cluster = problem.cluster
    jobs = list(zip(problem.submits, problem.durations, problem.sizes, strict=True))
    bound = max(submit + duration for submit, duration, _ in jobs)
    for block in useful_blocks(problem, most=4):
        held = {size: blocks(cluster, size, block) for size in set(problem.sizes)}
        changes: defaultdict[int, int] = defaultdict(int)
        for submit, duration, size in jobs:
            changes[submit] += held[size]
            changes[submit + duration] -= held[size]
        supply = blocks(cluster, cluster.gpus, block)
        due = sum(held[size] * duration for _, duration, size in jobs)
        running = before = 0
        for moment in sorted(changes):
            due -= running * (moment - before)
            bound = max(bound, moment - (-due // supply))
            running, before = running + changes[moment], moment
    return bound
