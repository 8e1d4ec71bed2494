"""The moves of the annealing, and the compiled loop that accepts or undoes them.

A move changes the hold, the priority or the blocking of one job, and sometimes the hold of a
second. Its job is drawn by `odds`, which are cumulative. Or else a job that waits is drawn by its
wait, and the move is made on that job or on one that is in its way. The shares of the kinds of
move are rough: each is merely tried often.
"""

import math
from typing import NamedTuple

import numpy as np

from tightcut.solvers.jobs.arrays import count_up_to
from tightcut.solvers.jobs.offline.dispatching import (
    NEVER,
    Instance,
    Outcome,
    Plan,
    Scratch,
    copy_job,
    simulate_change,
)
from tightcut.solvers.kernel import Floats, Indices, helper, kernel

MODULUS, _MULTIPLIER = 2**31 - 1, 48_271  # Park and Miller's generator, which 64 bits can hold.
_DIRECTED = 0.5  # The part of the moves that begin with a job that waits.


class Chain(NamedTuple):
    """The state of an annealing. `costs` has that of `current`, and then that of `best`."""

    plan: Plan
    current: Outcome
    trial: Outcome
    best: Outcome
    costs: Floats
    random: Indices


@kernel(
    compile_seconds=10, steps=lambda odds, effort: 2000 * (effort + len(odds)), indexes_only=True
)
def make_moves(
    instance: Instance,
    chain: Chain,
    scratch: Scratch,
    odds: Floats,
    is_wait: bool,
    effort: int,
    temperature: float,
) -> int:
    """Make moves until `effort` starts are simulated. A new chain first simulates its plan."""
    plan, current, trial, best, costs, random = chain
    jobs, spent = len(odds), 0
    while spent < effort or costs[0] == np.inf:
        job = min(count_up_to(odds, _draw(random) * odds[jobs - 1]), jobs - 1)
        other = _neighbour(odds, random, job)
        if _draw(random) < _DIRECTED and scratch.waited[jobs]:
            other = count_up_to(scratch.waited, _draw(random) * scratch.waited[jobs]) - 1
            job = _in_the_way(instance, current, odds, random, other)
            if _draw(random) < 0.4:
                job, other = other, job
        saved = plan.holds[job], plan.priorities[job], plan.blocks[job]
        saved_hold = plan.holds[other]
        since, until, limit = 0, NEVER, np.inf
        if costs[0] < np.inf:
            since, until = _move(instance, plan, current, random, job, other)
            limit = -temperature * math.log(_draw(random))
        growth, started, first, last = simulate_change(
            instance, plan, current, trial, scratch, since, until, limit if is_wait else np.inf
        )
        spent += started + 1 + first // 64  # Restoring a state scans the earlier jobs.
        cost = costs[0] + growth
        if not is_wait or costs[0] == np.inf:
            cost = _cost(instance, current, trial, scratch.started, started, is_wait)
        if cost > costs[0] + limit:
            plan.holds[other] = saved_hold
            plan.holds[job], plan.priorities[job], plan.blocks[job] = saved
            continue
        for k in range(started):
            copy_job(instance, trial, current, scratch.started[k])
        for k in range(first, last):
            current.backlog[k] = trial.backlog[k]
        if cost != costs[0] or growth:
            for k in range(jobs):
                scratch.waited[k + 1] = scratch.waited[k] + current.starts[k] - instance.submits[k]
        costs[0] = cost
        if cost < costs[1]:
            costs[1] = cost
            for k in range(jobs):
                copy_job(instance, current, best, k)
    return spent


@helper
def _draw(random: Indices) -> float:
    """Uniform between 0 and 1, and neither."""
    random[0] = random[0] * _MULTIPLIER % MODULUS
    return float(random[0] / MODULUS)


@helper
def _neighbour(odds: Floats, random: Indices, job: int) -> int:
    """A job by the same odds, among the 2 to 256 or so that are submitted nearest to `job`."""
    reach = int(128 ** _draw(random))
    low = odds[job - reach - 1] if job > reach else 0.0
    high = odds[min(job + reach, len(odds) - 1)]
    return min(count_up_to(odds, low + _draw(random) * (high - low)), len(odds) - 1)


@helper
def _in_the_way(
    instance: Instance, current: Outcome, odds: Floats, random: Indices, waiting: int
) -> int:
    """A job by the same odds, among those that run while this one waits. Or else itself."""
    chosen, total = waiting, 0.0
    for job in range(count_up_to(instance.submits, current.starts[waiting])):
        start = current.starts[job]
        end = start + instance.durations[job]
        if start < current.starts[waiting] and end > instance.submits[waiting]:
            own = odds[job] - (odds[job - 1] if job else 0.0)
            total += own
            if _draw(random) * total < own:
                chosen = job
    return chosen


@helper
def _move(
    instance: Instance, plan: Plan, current: Outcome, random: Indices, job: int, other: int
) -> tuple[int, int]:
    """Change the plan. Returns the span outside which the change itself decides nothing."""
    submits, durations, starts = instance.submits, instance.durations, current.starts
    since, until = max(plan.holds[job], submits[job]), starts[job]
    kind = _draw(random)
    if kind < 0.45:  # Let a job pass that is submitted about when this one runs.
        shift = (_draw(random) - 0.3) * durations[job] * 300 ** _draw(random) / 30
        passing = min(count_up_to(submits, starts[job] + shift), len(submits) - 1)
        plan.holds[job] = submits[passing] + (durations[passing] if kind < 0.1 else 0)
    elif kind < 0.6:
        plan.holds[job] = submits[job]
    elif kind < 0.75:
        plan.priorities[job] += 6 * (_draw(random) - 0.5)
    elif kind < 0.8:
        plan.blocks[job] = not plan.blocks[job]
    elif kind < 0.87:
        plan.holds[job] = starts[other] + durations[other] if kind < 0.83 else submits[other]
    else:  # Take the other's place, and leave it this one's or none.
        since, until = min(since, submits[other]), max(until, starts[other])
        plan.holds[job] = starts[other]
        plan.holds[other] = starts[job] if kind < 0.94 else max(starts[other], submits[job]) + 1
    return min(since, max(plan.holds[job], submits[job])), until


@helper
def _cost(
    instance: Instance, old: Outcome, new: Outcome, started: Indices, count: int, is_wait: bool
) -> float:
    """The total wait or the makespan, if `count` jobs have `started` anew."""
    total, makespan = 0.0, 0.0
    for k in range(count):
        job = started[k]
        old.starts[job], new.starts[job] = new.starts[job], old.starts[job]
    for job in range(len(old.starts)):
        total += old.starts[job] - instance.submits[job]
        makespan = max(makespan, float(old.starts[job] + instance.durations[job]))
    for k in range(count):
        job = started[k]
        old.starts[job], new.starts[job] = new.starts[job], old.starts[job]
    return total if is_wait else makespan
