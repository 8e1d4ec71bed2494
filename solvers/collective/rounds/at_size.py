"""Breadth-first schedules, as candidates in the search at a message size.

On fabrics without switches they can be the fastest where delay and bandwidth matter about equally.
"""

import math
from dataclasses import replace

from tightcut.formulations.collective.breadth_first import BreadthFirstLp
from tightcut.instances.collective.problem import Collective, Problem
from tightcut.schedules.collective.schedule import Schedule
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.rounds.breadth_first import breadth_first

_MOST_RANKS = 128  # The LPs then take about a second.
_CHUNKS = 12  # Enough to divide a shard evenly among 2, 3, 4 or 6 links.
_LARGEST_SHARD = 1 << 18  # Bytes. Beyond this pipelined trees do better, so the runs are spared.


def suits_breadth_first(problem: Problem) -> bool:
    topology = problem.topology
    if not len(topology.nodes) == len(topology.ranks) <= _MOST_RANKS:
        return False
    halves = _halves(problem)
    return all(own.operations[0].collective.is_divided for own in halves) and not any(
        map(BreadthFirstLp.obstacle, halves)
    )


def breadth_first_guess(problem: Problem, size: int) -> float:
    """A time that the schedule is not expected to beat."""
    return 0 if size <= _LARGEST_SHARD * len(problem.topology.ranks) else math.inf


def breadth_first_schedule(problem: Problem) -> Schedule:
    """An allreduce is a reduce-scatter and then an allgather."""
    first, *rest = (breadth_first(half, [_CHUNKS], Clock())[1] for half in _halves(problem))
    for then in rest:
        steps, routes = first.steps, len(first.routes)
        later = (
            own._replace(step=own.step + steps, route=own.route + routes) for own in then.sends
        )
        first = replace(first, routes=[*first.routes, *then.routes], sends=[*first.sends, *later])
    return first


def _halves(problem: Problem) -> list[Problem]:
    if problem.name != Collective.ALLREDUCE:
        return [problem]
    (whole,) = problem.operations
    return [
        replace(problem, operations=(replace(whole, collective=own, shards=whole.shards_or_equal),))
        for own in (Collective.REDUCE_SCATTER, Collective.ALLGATHER)
    ]
