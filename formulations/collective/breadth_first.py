"""Breadth-first broadcast (BFB; Zhao et al., 2025): the fewest steps, balanced by a small LP each.

In step t a rank receives the shards of the ranks that are t hops away, from its neighbours that
are t - 1 hops from them. What is left to choose is how much comes by each route:

    minimise r  subject to  sum over p of x[g, p] = the number of shards in g,
                            sum of the x[g, p] that use link e <= rate_e * r,  x >= 0,

where a group g holds the shards that one rank can get by the same routes.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise

from tightcut.certificates.collective.latency import synchronous
from tightcut.certificates.collective.latency.synchronous import Synchronous
from tightcut.formulations.collective.steps_and_rounds import schedule_of
from tightcut.instances.collective.problem import Collective, Problem
from tightcut.schedules.collective.schedule import Route, Schedule
from tightcut.schedules.linear_program import Exact, LinearProgram

_NOISE = 1e-6  # A solver's value that is this close below a whole number is that number.

# For each step and each group, the whole chunks that come by each of its routes.
Shares = list[list[list[int]]]


class BreadthFirstLp:
    """`groups[t]` maps the routes of each group in step t to its shards' numbers."""

    @staticmethod
    def obstacle(problem: Problem) -> str | None:
        if problem.whole_fabric and problem.whole_fabric.collective is Collective.ALLTOALL:
            return "it copies shards, and an all-to-all has none to copy"
        return synchronous.obstacle(problem)

    def __init__(self, problem: Problem) -> None:
        self.model = model = Synchronous(problem, shortest=True)
        into: dict[int, list[Route]] = defaultdict(list)
        for route in model.routes:
            into[route[-1]].append(route)
        self.groups: list[dict[tuple[Route, ...], list[int]]] = [
            defaultdict(list) for _ in range(model.least_steps)
        ]
        for number, (source, sinks) in enumerate(model.shards):
            hops = model.hops[source]
            for sink in sinks:
                step = hops[sink] - 1
                routes = tuple([route for route in into[sink] if hops.get(route[0]) == step])
                self.groups[step][routes].append(number)

    def program(self, step: int) -> LinearProgram:
        """Variable 0 is r, and the x follow group by group."""
        program = LinearProgram()
        rounds = program.add_variable(cost=1)
        loads: dict[tuple[int, int], dict[int, Exact]] = defaultdict(dict)
        for routes, shards in self.groups[step].items():
            amounts = [program.add_variable() for _ in routes]
            program.add_row(dict.fromkeys(amounts, 1), lower=len(shards), upper=len(shards))
            for route, amount in zip(routes, amounts, strict=True):
                for link in pairwise(route):
                    loads[link][amount] = 1
        for link, terms in loads.items():
            program.add_row(terms | {rounds: -self.model.rates[link]}, upper=0)
        return program

    def rounded(self, values: Sequence[Sequence[float]], chunks: int) -> tuple[int, Shares]:
        """The rounds, and each step's solution in whole chunks.

        Amounts are rounded down, and each chunk that is left takes the route that is least busy.
        """
        pace = {link: 1 / float(rate) for link, rate in self.model.rates.items()}
        rounds, shares = 0, []
        for groups, solution in zip(self.groups, values, strict=True):
            amounts, busy = iter(solution[1:]), dict.fromkeys(pace, 0.0)
            whole = [[int(next(amounts) * chunks + _NOISE) for _ in routes] for routes in groups]
            sent = Counter[Route]()
            for routes, counts in zip(groups, whole, strict=True):
                sent.update(dict(zip(routes, counts, strict=True)))
            for route, count in sent.items():
                for link in pairwise(route):
                    busy[link] += count * pace[link]
            for (routes, shards), counts in zip(groups.items(), whole, strict=True):
                for _ in range(len(shards) * chunks - sum(counts)):
                    ends = [max(busy[e] + pace[e] for e in pairwise(route)) for route in routes]
                    counts[best := ends.index(min(ends))] += 1
                    sent[routes[best]] += 1
                    for link in pairwise(routes[best]):
                        busy[link] += pace[link]
            rounds += math.ceil(self.model.rounds_for(sent))
            shares.append(whole)
        return rounds, shares

    def decode(self, shares: Shares, chunks: int) -> Schedule:
        """A group's chunks are dealt out in order, so that few shards are divided."""
        moves: dict[tuple[int, Route, int], int] = defaultdict(int)
        for step, (groups, whole) in enumerate(zip(self.groups, shares, strict=True)):
            for (routes, shards), counts in zip(groups.items(), whole, strict=True):
                dealt = 0
                for route, count in zip(routes, counts, strict=True):
                    end = dealt + count
                    while dealt < end:
                        shard, first = divmod(dealt, chunks)
                        run = min(chunks - first, end - dealt)
                        moves[step, route, 0] |= (1 << run) - 1 << shards[shard] * chunks + first
                        dealt += run
        return schedule_of(self.model, chunks, moves)
