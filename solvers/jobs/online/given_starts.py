"""GPUs for jobs whose starts are already chosen."""

import heapq
from bisect import insort
from collections.abc import Sequence
from fractions import Fraction

from tightcut.instances.errors import CheckError, quoted
from tightcut.instances.jobs.problem import Problem
from tightcut.solvers.jobs.online.placement import Placement, placer


def place_at(problem: Problem, starts: Sequence[int | Fraction]) -> list[Sequence[int]]:
    """Best fit in order of start, the largest job first among those that start together.

    This is a heuristic for a bin packing. If it fails although enough GPUs are free, the error
    says so, since another placement may exist.
    """
    cluster, place = problem.cluster, placer(problem, Placement.BEST_FIT)
    free, room, node_of = list(map(list, cluster.gpus_of)), list(cluster.sizes), cluster.node_of
    held: list[Sequence[int]] = [()] * len(starts)
    running: list[tuple[int | Fraction, int]] = []
    for job in sorted(range(len(starts)), key=lambda j: (starts[j], -problem.sizes[j])):
        while running and running[0][0] <= starts[job]:
            for gpu in held[heapq.heappop(running)[1]]:
                insort(free[node_of[gpu]], gpu)
                room[node_of[gpu]] += 1
        if not (request := problem.request(job)).fits(room, cluster.sizes):
            size, usable = request.gpus, sum(room[node] for node in request.hosts)
            cause = f"only {usable} are free"
            if size <= usable:
                cause = "best fit has left the free ones scattered; give each job its GPUs"
            name, moment = quoted(problem.jobs[job].id), problem.to_seconds(starts[job])
            raise CheckError(f"job {name} needs {size} GPUs at {moment} s, but {cause}")
        held[job] = place(request, room, free)
        for gpu in held[job]:
            free[node_of[gpu]].remove(gpu)
            room[node_of[gpu]] -= 1
        heapq.heappush(running, (starts[job] + problem.durations[job], job))
    return held
