"""Slow, plain answers for jobs on unequal clusters, which share no code with the product."""

import random
from fractions import Fraction
from functools import cache
from itertools import combinations, permutations, product

NODES = [(1, 2, "old", "all"), (1, 4, "new", "all,fast"), (1, 2, "new", "all")]
QUOTAS = {"x": 4, "user:ada": 5}


def random_requests(seed, count, span=5, longest=7):
    """Jobs as dictionaries, each of which fits `NODES` and `QUOTAS`."""
    rng = random.Random(seed)
    wishes = [
        *({"gpus": gpus} for gpus in (1, 3, 4)),
        {"gpus": 2, "nodes": 2},
        {"gpus": 4, "nodes": 2, "gpu_type": "new"},
        {"gpus": 4, "nodes": 1},
        {"gpus": 2, "gpu_type": "old"},
        {"gpus": 3, "partition": "fast"},
        {"gpus": 5, "tenant": "y"},
    ]
    return [
        {"id": f"j{k}", "submit": submit, "duration": rng.randint(1, longest)}
        | {"tenant": rng.choice("xy"), "user": rng.choice(["ada", "bob"])}
        | rng.choice(wishes)
        for k, submit in enumerate(sorted(rng.randrange(span) for _ in range(count)))
    ]


def layouts(job):
    """What the job may take of each of the three nodes, and of the two quotas."""
    quotas = job["gpus"] * (job["tenant"] == "x"), job["gpus"] * (job["user"] == "ada")
    for taken in product(*(range(size + 1) for _, size, _, _ in NODES)):
        used = [(count, *node[1:]) for count, node in zip(taken, NODES, strict=True) if count]
        if sum(taken) != job["gpus"] or any(
            job.get("gpu_type", kind) != kind or job.get("partition", "all") not in partitions
            for _, _, kind, partitions in used
        ):
            continue
        if "nodes" in job:
            if all(count * job["nodes"] == job["gpus"] for count, *_ in used):
                yield *taken, *quotas
        elif sum(count < size for count, size, *_ in used) <= 1:
            yield *taken, *quotas


def best_on_unequal_nodes(jobs):
    """The least mean wait and the least makespan, over all orders and all layouts."""
    supply, waits, ends = (2, 4, 2, 4, 5), [], []

    def fits(placed, start, duration, taken):
        for moment in {start, *(s for s, _, _ in placed if start < s < start + duration)}:
            running = [taken, *(own for s, end, own in placed if s <= moment < end)]
            if any(sum(held) > most for *held, most in zip(*running, supply, strict=True)):
                return False
        return True

    own_layouts = {job["id"]: list(layouts(job)) for job in jobs}
    for order in permutations(jobs):
        for choice in product(*(own_layouts[job["id"]] for job in order)):
            placed = []
            for job, taken in zip(order, choice, strict=True):
                moments = sorted({max(job["submit"], t) for t in [0, *(p[1] for p in placed)]})
                start = next(t for t in moments if fits(placed, t, job["duration"], taken))
                placed.append((start, start + job["duration"], taken))
            waits.append(sum(p[0] for p in placed) - sum(job["submit"] for job in jobs))
            ends.append(max(p[1] for p in placed))
    return Fraction(min(waits), len(jobs)), min(ends) - jobs[0]["submit"]


def least_with_free_preemption(jobs, gpus, cost):
    """The least sum of `cost(wait)` on one node, choosing anew in every second what runs."""

    @cache
    def least(now, left):
        if not any(left):
            return 0
        ready = [k for k, job in enumerate(jobs) if left[k] and job.submit <= now]
        options = []
        for run in (c for size in range(len(ready) + 1) for c in combinations(ready, size)):
            if sum(jobs[k].gpus for k in run) <= gpus and (run or not ready):
                waits = (now + 1 - jobs[k].submit - jobs[k].duration for k in run if left[k] == 1)
                after = tuple(ticks - (k in run) for k, ticks in enumerate(left))
                options.append(sum(map(cost, waits)) + least(now + 1, after))
        return min(options)

    return least(0, tuple(job.duration for job in jobs))
