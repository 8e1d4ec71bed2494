"""GPUs for jobs whose starts are already chosen."""

import heapq
from bisect import insort
from collections.abc import Sequence
from fractions import Fraction

from tightcut.instances.errors import CheckError, quoted
from tightcut.instances.jobs.problem import Problem
from tightcut.solvers.jobs.online.placement import Placement, placer, widest


def place_at(problem: Problem, starts: Sequence[int | Fraction]) -> list[Sequence[int]]:
    """Best fit in order of start, the largest job first among those that start together.

    This is a heuristic for a bin packing. If it fails although enough GPUs are free, the error
    says so, since another placement may exist.
    """
    nodes, per_node = problem.cluster
    free = [list(range(node * per_node, (node + 1) * per_node)) for node in range(nodes)]
    place, room = placer(problem.cluster, Placement.BEST_FIT), [per_node] * nodes
    held: list[Sequence[int]] = [()] * len(starts)
    running: list[tuple[int | Fraction, int]] = []
    for job in sorted(range(len(starts)), key=lambda j: (starts[j], -problem.sizes[j])):
        while running and running[0][0] <= starts[job]:
            for gpu in held[heapq.heappop(running)[1]]:
                insort(free[gpu // per_node], gpu)
                room[gpu // per_node] += 1
        if (size := problem.sizes[job]) > widest(room, per_node):
            cause = f"only {sum(room)} are free"
            if size <= sum(room):
                cause = "best fit has left the free ones scattered; give each job its GPUs"
            name, moment = quoted(problem.jobs[job].id), problem.to_seconds(starts[job])
            raise CheckError(f"job {name} needs {size} GPUs at {moment} s, but {cause}")
        held[job] = place(size, room, free)
        for gpu in held[job]:
            free[gpu // per_node].remove(gpu)
            room[gpu // per_node] -= 1
        heapq.heappush(running, (starts[job] + problem.durations[job], job))
    return held
