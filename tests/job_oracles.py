"""Slow, plain answers to job scheduling, which share no code with the product."""

import random
from fractions import Fraction
from itertools import permutations, product
from statistics import pvariance
from typing import NamedTuple


class Job(NamedTuple):
    id: str
    submit: int
    duration: int
    gpus: int
    estimate: int | None = None
    iterations: int | None = None
    model: str = ""


def random_jobs(seed, count, sizes, span, longest):
    rng = random.Random(seed)
    models = ["ResNet50", "bert", "lstm", "gpt", "vit"]
    submits = sorted(rng.randrange(span) for _ in range(count))
    return [
        Job(f"j{k}", submit, rng.randint(1, longest), rng.choice(sizes))._replace(
            iterations=rng.randint(1, 1000), model=rng.choice(models)
        )
        for k, submit in enumerate(submits)
    ]


def efficiency(job):
    return Fraction(job.iterations, job.gpus * job.duration)


def bulk(job):
    return (1 + Fraction(job.duration, 3600)) * (1 + Fraction(job.gpus, 4))


def hps(queue, now):
    def score(job):
        wait = now - job.submit
        return (1 if wait <= 300 else 2 * min(Fraction(wait, 1800), 1)) / bulk(job)

    return max(queue, key=score)


def pbs(queue, now):
    if efficiency(best := max(queue, key=efficiency)) > Fraction(1, 10):
        return best
    if small := [job for job in queue if job.gpus <= 2]:
        return min(small, key=lambda job: job.duration)
    if short := [job for job in queue if job.duration < 3600]:
        return min(short, key=lambda job: job.gpus)
    return min(queue, key=lambda job: job.duration)


def sbs(queue, now):
    def family(job):
        names = ("resnet", "bert", "transformer", "lstm")
        return next((name for name in names if name in job.model.lower()), None)

    def score(batch):
        times, gpus = [job.duration for job in batch], [job.gpus for job in batch]
        rate = sum(job.iterations for job in batch) / (sum(gpus) * max(times))
        return rate / (1 + pvariance(times) + pvariance(gpus))

    batches = []
    for position, job in enumerate(queue):
        kin = [other for other in queue[position:] if family(other) == family(job)]
        batches += [kin[:size] for size in (3, 4, 5) if len(kin) >= size]
    if batches := [batch for batch in batches if sum(job.gpus for job in batch) <= 8]:
        return max(batches, key=score)[0]
    return max(queue, key=lambda job: efficiency(job) / bulk(job))


PICKS = {
    "fifo": lambda queue, now: queue[0],
    "sjf": lambda queue, now: min(queue, key=lambda job: job.gpus),
    "shortest": lambda queue, now: min(queue, key=lambda job: job.duration),
    "shortest-gpu": lambda queue, now: min(queue, key=lambda job: job.gpus * job.duration),
    "hps": hps,
    "pbs": pbs,
    "sbs": sbs,
}


def place(gpus, free, per_node, best_fit):
    """The GPUs taken of each node, or None."""
    taken = [0] * len(free)
    while need := min(gpus - sum(taken), per_node):
        nodes = [n for n, count in enumerate(free) if count >= need and not taken[n]]
        if not nodes:
            return None
        taken[min(nodes, key=free.__getitem__) if best_fit else nodes[0]] = need
    return taken


def free_at(moment, placed, nodes, per_node):
    running = [
        taken for job, (start, taken) in placed.items() if 0 <= moment - start < job.duration
    ]
    return [per_node - sum(taken[n] for taken in running) for n in range(nodes)]


def events(jobs, placed):
    """Each moment at which a job arrives or ends, with the queue then."""
    now = -1
    while len(placed) < len(jobs):
        ends = [start + job.duration for job, (start, _) in placed.items()]
        now = min(time for time in [*ends, *(job.submit for job in jobs)] if time > now)
        yield now, [job for job in jobs if job.submit <= now and job not in placed]


def starts_by_picking(jobs, pick, nodes, per_node, best_fit):
    placed = {}
    for now, queue in events(jobs, placed):
        while queue:
            job = pick(queue, now)
            taken = place(job.gpus, free_at(now, placed, nodes, per_node), per_node, best_fit)
            if taken is None:
                break
            placed[job] = now, taken
            queue.remove(job)
    return [placed[job][0] for job in jobs]


def starts_by_backfilling(jobs, key, gpus):
    """On one node: a job starts if it fits and the first in the queue can start no later for it."""

    def earliest(job, placed, now):
        moments = [now, *(start + other.duration for other, (start, _) in placed.items())]
        return min(t for t in moments if t >= now and free_at(t, placed, 1, gpus)[0] >= job.gpus)

    placed = {}
    for now, queue in events(jobs, placed):
        head = None
        for job in sorted(queue, key=key):
            trial = placed | {job: (now, [job.gpus])}
            if earliest(job, placed, now) > now:
                head = head or job
            elif head is None or earliest(head, trial, now) == earliest(head, placed, now):
                placed.update(trial)
    return [placed[job][0] for job in jobs]


def best_by_brute_force(jobs, nodes, per_node):
    """The least mean wait and the least makespan, over all orders and all choices of nodes."""

    def layouts(job):
        return [
            taken
            for taken in product({0, per_node, job.gpus % per_node}, repeat=nodes)
            if sum(taken) == job.gpus and sum(0 < count < per_node for count in taken) <= 1
        ]

    horizon = max(job.submit for job in jobs) + sum(job.duration for job in jobs)
    waits, ends = [], []
    for order in permutations(jobs):
        for choice in product(*map(layouts, order)):
            used, wait, end = [[0] * horizon for _ in range(nodes)], 0, 0
            for job, taken in zip(order, choice, strict=True):
                start = job.submit
                while any(
                    count + max(row[start : start + job.duration]) > per_node
                    for count, row in zip(taken, used, strict=True)
                ):
                    start += 1
                for count, row in zip(taken, used, strict=True):
                    for moment in range(start, start + job.duration):
                        row[moment] += count
                wait, end = wait + start - job.submit, max(end, start + job.duration)
            waits.append(wait)
            ends.append(end)
    return Fraction(min(waits), len(jobs)), min(ends) - min(job.submit for job in jobs)
