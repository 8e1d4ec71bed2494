"""A clairvoyant heuristic for traces of any size.

The jobs are booked one by one, the least bulky first, each in the earliest gap that the earlier
bookings leave. A long job may thus wait, on idle GPUs, for short ones that are yet to arrive.
"""

import heapq
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numba.extending import register_jitable

from tightcut.instances.jobs.problem import Problem
from tightcut.schedules.jobs.solution import Schedule
from tightcut.solvers.kernel import MAX_COMPILED_AMOUNT, Indices, kernel

_NEVER = MAX_COMPILED_AMOUNT


def can_book(problem: Problem) -> bool:
    """Whether every moment fits the kernel's integers."""
    return problem.submits[-1] + sum(problem.durations) < _NEVER


def book_in_order(problem: Problem, keys: Sequence[float]) -> Schedule:
    """The schedule that booking the jobs in order of `keys` gives."""
    nodes, per_node = problem.cluster
    columns = (problem.submits, problem.durations, problem.sizes)
    submits, durations, sizes = (np.array(column, dtype=np.int64) for column in columns)
    offsets = np.concatenate([[0], np.cumsum(-(-sizes // per_node))])
    order = np.argsort(keys, kind="stable")
    starts, hosts = _book(order, submits, durations, sizes, offsets, nodes, per_node)
    nodes_of = [hosts[a:b].tolist() for a, b in pairwise(offsets.tolist())]
    return _with_gpus(problem, starts.tolist(), nodes_of)


def _with_gpus(problem: Problem, starts: list[int], nodes_of: list[list[int]]) -> Schedule:
    """In order of time, each job takes GPUs of its nodes. Their counts ensure that there are some."""
    nodes, per_node = problem.cluster
    ready = [[(0, node * per_node + k) for k in range(per_node)] for node in range(nodes)]
    gpus: list[list[int]] = [[] for _ in starts]
    for job in sorted(range(len(starts)), key=starts.__getitem__):
        for node in nodes_of[job]:
            taken = min(per_node, problem.sizes[job] - len(gpus[job]))
            for gpu in [heapq.heappop(ready[node])[1] for _ in range(taken)]:
                heapq.heappush(ready[node], (starts[job] + problem.durations[job], gpu))
                gpus[job].append(gpu)
    return Schedule(starts, gpus)


@kernel
def _book(
    order: Indices,
    submits: Indices,
    durations: Indices,
    sizes: Indices,
    offsets: Indices,
    nodes: int,
    per_node: int,
) -> tuple[Indices, Indices]:
    """Each job's start, and from `offsets[job]` on its nodes: the whole ones, then the odd one."""
    # Node n has `used[n][k]` GPUs booked from `times[n][k]` until the next of its times.
    times = [[0, _NEVER] for _ in range(nodes)]
    used = [[0, 0] for _ in range(nodes)]
    starts, hosts = np.zeros(len(order), np.int64), np.zeros(offsets[-1], np.int64)
    whole_from, odd_from = np.empty(nodes, np.int64), np.empty(nodes, np.int64)
    for job in order:
        whole, rest = divmod(sizes[job], per_node)
        start, duration = submits[job], durations[job]
        whole_from[:], odd_from[:] = -1, -1
        while True:  # Move on to when enough nodes have a gap, until they all have it at once.
            for n in range(nodes):
                if whole and whole_from[n] < start:
                    whole_from[n] = _first_gap(times[n], used[n], 0, start, duration)
                if rest and odd_from[n] < start:
                    odd_from[n] = _first_gap(times[n], used[n], per_node - rest, start, duration)
            enough = np.sort(whole_from)[whole - 1] if whole else start
            if rest:
                enough = max(enough, np.sort(odd_from)[whole] if whole else odd_from.min())
            if enough == start:
                break
            start = enough
        starts[job], slot = start, offsets[job]
        for n in np.flatnonzero(whole_from == start)[:whole]:
            _hold(times[n], used[n], per_node, start, start + duration)
            hosts[slot], slot, odd_from[n] = n, slot + 1, -1
        if rest:
            hosts[slot] = n = np.flatnonzero(odd_from == start)[0]
            _hold(times[n], used[n], rest, start, start + duration)
    return starts, hosts


@register_jitable
def _step_at(times: list[int], moment: int) -> int:
    low, high = 0, len(times)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if times[middle] <= moment else (low, middle)
    return low


@register_jitable
def _first_gap(times: list[int], used: list[int], most: int, start: int, duration: int) -> int:
    """The first moment from `start` on after which at most `most` GPUs are booked for so long."""
    step = _step_at(times, start)
    while times[step] < start + duration:
        if used[step] > most:
            start = times[step + 1]
        step += 1
    return start


@register_jitable
def _hold(times: list[int], used: list[int], gpus: int, start: int, end: int) -> None:
    for moment in (start, end):
        step = _step_at(times, moment)
        if times[step] < moment:
            times.insert(step + 1, moment)
            used.insert(step + 1, used[step])
    for step in range(_step_at(times, start), _step_at(times, end)):
        used[step] += gpus
