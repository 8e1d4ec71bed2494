"""From a plan to a schedule: a compiled simulation that can redo just a part of the last one.

A plan gives each job a time until which it is held back, a priority, and whether it blocks. At
each event the released jobs are taken by priority, the least first. One that fits starts, by best
fit. One that does not is passed over, unless it blocks, which ends the round.

A job that packs by end takes the node that it keeps in use for the least extra time, in place of
the fullest. Jobs that end together then share a node, and whole nodes come free sooner.
"""

from typing import NamedTuple

import numpy as np

from tightcut.formulations.jobs.sequence import Step, schedule_in_order
from tightcut.instances.jobs.problem import Problem
from tightcut.schedules.jobs.solution import Schedule
from tightcut.solvers.jobs.arrays import count_up_to, drop_first, push
from tightcut.solvers.kernel import Flags, Floats, Indices, helper, subroutine

NEVER = 1 << 62


class Instance(NamedTuple):
    """The problem as arrays, by job, by request and by node.

    The pieces of job j, one for each of its nodes, have the places from `first_piece[j]` on.
    `holders` has two quotas for each request. Quota 0 is never used up.
    """

    submits: Indices
    durations: Indices
    requests: Indices
    first_piece: Indices
    gpus: Indices
    spreads: Indices
    is_host: Flags
    holders: Indices
    sizes: Indices
    quotas: Indices
    largest: int


class Plan(NamedTuple):
    holds: Indices
    priorities: Floats
    blocks: Flags
    packs_by_end: Flags


class Outcome(NamedTuple):
    """A schedule. A piece is so many GPUs of a node, and none after a job's last.

    `backlog[j]` is the number of earlier jobs that have not started when job j is submitted.
    """

    starts: Indices
    nodes: Indices
    counts: Indices
    backlog: Indices


class Scratch(NamedTuple):
    """The state of a simulation. An event j is the end of job j, and -1 - j its release."""

    room: Indices
    busy_until: Indices  # When each node's last job ends.
    allowance: Indices
    times: Indices
    events: Indices
    queue: Indices  # The released jobs, the next last.
    started: Indices
    waited: Floats  # The total wait of the first k jobs, in the outcome that is being changed.
    refused_in: Indices  # For each request, the last round in which it did not fit.


def instance_of(problem: Problem) -> Instance:
    cluster, requests = problem.cluster, problem.requests
    is_host, holders = np.zeros((len(requests), cluster.nodes), bool), []
    numbers = {holder: number for number, holder in enumerate(problem.quotas, 1)}
    for number, request in enumerate(requests):
        is_host[number, list(request.hosts)] = True
        holders.append([*map(numbers.__getitem__, request.holders), 0, 0][:2])
    smallest = min(cluster.sizes)
    pieces = np.array([r.spread or min(-(-r.gpus // smallest), len(r.hosts)) for r in requests])
    by_job = np.array([problem.submits, problem.durations, problem.request_numbers], np.int64)
    first_piece = np.concatenate([[0], np.cumsum(pieces[by_job[2]])])
    gpus, spreads = np.array([[r.gpus for r in requests], [r.spread for r in requests]], np.int64)
    quotas = np.array([NEVER, *(min(quota, cluster.gpus) for quota in problem.quotas.values())])
    by_request = gpus, spreads, is_host, np.array(holders)
    supplies = np.array(cluster.sizes), quotas, cluster.gpus_per_node
    return Instance(by_job[0], by_job[1], by_job[2], first_piece, *by_request, *supplies)


def empty_outcome(instance: Instance) -> Outcome:
    """No simulation agrees with it, so the first one runs to the end."""
    jobs, pieces = len(instance.submits), instance.first_piece[-1]
    return Outcome._make(np.full(size, -1, np.int64) for size in (jobs, pieces, pieces, jobs))


def scratch_for(instance: Instance) -> Scratch:
    times, events, queue, started = np.zeros((4, len(instance.submits)), np.int64)
    room, busy_until = np.zeros((2, len(instance.sizes)), np.int64)
    allowance, refused_in, waited = (
        instance.quotas.copy(),
        0 * instance.gpus,
        np.zeros(len(queue) + 1),
    )
    return Scratch(room, busy_until, allowance, times, events, queue, started, waited, refused_in)


def schedule_of(problem: Problem, instance: Instance, outcome: Outcome) -> Schedule:
    starts, nodes, counts, _ = (array.tolist() for array in outcome)
    first = instance.first_piece.tolist()

    def step(job: int) -> Step:
        pieces = range(first[job], first[job + 1])
        return Step(job, {nodes[k]: counts[k] for k in pieces if counts[k]}, starts[job])

    return schedule_in_order(problem, map(step, sorted(range(len(starts)), key=starts.__getitem__)))


@subroutine
def simulate_change(
    instance: Instance,
    plan: Plan,
    old: Outcome,
    new: Outcome,
    scratch: Scratch,
    since: int,
    until: int,
    limit: float,
) -> tuple[float, int, int, int]:
    """Simulate into `new` from the tick `since`, before which the plan gives what is in `old`.

    After `until` it stops once it has run back into `old`. It gives up once the total wait is
    unlikely to grow by less than `limit`: if the times alone agree again, or if jobs have waited
    longer than that and all the old waits within reach of the change.

    Returns the growth, the number of jobs in `scratch.started`, and the range of the jobs that
    were submitted meanwhile.
    """
    submits, durations, requests = instance.submits, instance.durations, instance.requests
    times, events, queue, jobs = scratch.times, scratch.events, scratch.queue, len(submits)
    first = arrived = count_up_to(submits, since - 1)
    pending, free, backlog, old_waits = _restore(instance, plan, old, new, scratch, since, first)
    queued = started = rounds = 0
    growth, times_differ_until, nodes_differ_until = 0.0, until, 0
    new_waits, before, reached = 0.0, since, first
    while arrived < jobs or pending:
        now = min(submits[arrived] if arrived < jobs else NEVER, times[0] if pending else NEVER)
        new_waits, before = new_waits + backlog * float(now - before), now
        while reached < jobs and submits[reached] <= max(now, times_differ_until):
            reached += 1
        if new_waits > limit + old_waits + scratch.waited[reached] - scratch.waited[first]:
            return np.inf, started, first, arrived
        if arrived < jobs and submits[arrived] == now:
            times_agree = now > times_differ_until and backlog == old.backlog[arrived]
            if times_agree and (growth > limit or now > nodes_differ_until):
                break
        while arrived < jobs and submits[arrived] == now:
            new.backlog[arrived] = backlog
            pending = push(times, events, pending, max(now, plan.holds[arrived]), -1 - arrived)
            arrived, backlog = arrived + 1, backlog + 1
        while pending and times[0] == now:
            event = events[0]
            pending = drop_first(times, events, pending)
            if event >= 0:
                free += _book(instance, new, scratch, event, 1)
            else:
                queued = _enqueue(queue, queued, plan.priorities, -1 - event)
        place, rounds = queued, rounds + 1
        while place and free:
            place -= 1
            job = queue[place]
            request = requests[job]
            may_fit = instance.gpus[request] <= free and scratch.refused_in[request] != rounds
            if not (may_fit and _choose_nodes(instance, plan, new, scratch, job, now)):
                scratch.refused_in[request] = rounds
                if plan.blocks[job]:
                    break
                continue
            new.starts[job], scratch.started[started], started = now, job, started + 1
            free += _book(instance, new, scratch, job, -1)
            pending = push(times, events, pending, now + durations[job], job)
            queued, backlog = queued - 1, backlog - 1
            for later in range(place, queued):
                queue[later] = queue[later + 1]
            last_end = max(now, old.starts[job]) + durations[job]
            if now != old.starts[job]:
                growth += now - old.starts[job]
                times_differ_until = max(times_differ_until, last_end)
            for piece in range(instance.first_piece[job], instance.first_piece[job + 1]):
                if new.nodes[piece] != old.nodes[piece] or new.counts[piece] != old.counts[piece]:
                    nodes_differ_until = max(nodes_differ_until, last_end)
    return growth, started, first, arrived


@helper
def copy_job(instance: Instance, source: Outcome, target: Outcome, job: int) -> None:
    target.starts[job] = source.starts[job]
    for piece in range(instance.first_piece[job], instance.first_piece[job + 1]):
        target.nodes[piece], target.counts[piece] = source.nodes[piece], source.counts[piece]


@helper
def _restore(
    instance: Instance,
    plan: Plan,
    old: Outcome,
    new: Outcome,
    scratch: Scratch,
    since: int,
    arrived: int,
) -> tuple[int, int, int, float]:
    """The state of `old` just before `since`.

    Returns the counts of events, free GPUs and waiting jobs, and how long those went on waiting.
    """
    pending = free = backlog = 0
    waits = 0.0
    for node in range(len(scratch.room)):
        scratch.room[node], scratch.busy_until[node] = instance.sizes[node], 0
        free += instance.sizes[node]
    for quota in range(len(scratch.allowance)):
        scratch.allowance[quota] = instance.quotas[quota]
    for request in range(len(scratch.refused_in)):
        scratch.refused_in[request] = 0
    for job in range(arrived):
        end = old.starts[job] + instance.durations[job]
        if end < since:
            continue
        if old.starts[job] < since:
            copy_job(instance, old, new, job)
            free += _book(instance, new, scratch, job, -1)
            pending = push(scratch.times, scratch.events, pending, end, job)
        else:
            waits += old.starts[job] - since
            release, backlog = max(since, plan.holds[job]), backlog + 1
            pending = push(scratch.times, scratch.events, pending, release, -1 - job)
    return pending, free, backlog, waits


@helper
def _enqueue(queue: Indices, queued: int, priorities: Floats, job: int) -> int:
    place = queued
    while place and (priorities[queue[place - 1]], queue[place - 1]) < (priorities[job], job):
        queue[place] = queue[place - 1]
        place -= 1
    queue[place] = job
    return queued + 1


@helper
def _book(instance: Instance, outcome: Outcome, scratch: Scratch, job: int, sign: int) -> int:
    """Take a job's GPUs (-1) or give them back (1). Returns the change in the free GPUs."""
    request, end = instance.requests[job], outcome.starts[job] + instance.durations[job]
    for piece in range(instance.first_piece[job], instance.first_piece[job + 1]):
        if outcome.counts[piece]:
            node = outcome.nodes[piece]
            scratch.room[node] += sign * outcome.counts[piece]
            scratch.busy_until[node] = max(scratch.busy_until[node], end)
    change: int = sign * instance.gpus[request]
    scratch.allowance[instance.holders[request][0]] += change
    scratch.allowance[instance.holders[request][1]] += change
    return change


@helper
def _choose_nodes(
    instance: Instance, plan: Plan, outcome: Outcome, scratch: Scratch, job: int, now: int
) -> bool:
    """Write the pieces of a job that fits: each on the best node, or else the next empty one."""
    request, room, sizes = instance.requests[job], scratch.room, instance.sizes
    missing, spread = instance.gpus[request], instance.spreads[request]
    is_host, holders = instance.is_host[request], instance.holders[request]
    if min(scratch.allowance[holders[0]], scratch.allowance[holders[1]]) < missing:
        return False
    first = piece = instance.first_piece[job]
    empty = 0  # The next node that may be empty.
    while missing:
        wanted, best, least = instance.gpus[request] // spread if spread else missing, -1, NEVER
        for node in range(len(room) if wanted <= instance.largest else 0):
            if wanted <= room[node] and is_host[node]:
                misfit = room[node] - wanted
                if plan.packs_by_end[job]:
                    slack = max(scratch.busy_until[node], now) - now - instance.durations[job]
                    misfit = slack if slack >= 0 else NEVER // 2 - slack
                if misfit < least:
                    best, least = node, misfit
                    if not misfit:
                        break
        while best < 0 and not spread and empty < len(room):
            if room[empty] == sizes[empty] and is_host[empty]:
                best, wanted = empty, sizes[empty]
            empty += 1
        if best < 0:
            break
        outcome.nodes[piece], outcome.counts[piece] = best, wanted
        piece, missing = piece + 1, missing - wanted
        room[best] = -room[best]  # So that it is not chosen again.
    for taken in range(first, piece):
        room[outcome.nodes[taken]] *= -1
    for unused in range(piece, instance.first_piece[job + 1]):
        outcome.nodes[unused] = outcome.counts[unused] = 0
    return not missing
