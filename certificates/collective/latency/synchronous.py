"""A collective in synchronous steps, as SCCL states it (Cai et al., 2021).

In a step, ranks send chunks that they held before it, by routes that pass only through switches.
A round is the time of one chunk on the slowest link, and a step of r rounds lets each link carry
r times its bandwidth over that link's. A sum is a spreading run backwards, on the reversed fabric.
"""

from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from functools import cached_property
from itertools import pairwise, permutations
from typing import NamedTuple

from tightcut.certificates.collective.latency.delays import nearest_first
from tightcut.certificates.collective.prices import Onward
from tightcut.instances.collective.problem import Collective, Phase, Problem
from tightcut.instances.errors import CheckError
from tightcut.schedules.collective.schedule import Route

MAX_ROUTES = 300_000  # Walks through switches that are listed. A Clos network has far more.


class TooLargeError(CheckError):
    """The model is not built, since it would fill the memory."""


class Shard(NamedTuple):
    """Data that `source` has and `sinks` need. It is cut into chunks."""

    source: int
    sinks: tuple[int, ...]


def obstacle(problem: Problem) -> str | None:
    """Why the problem has no statement in steps and rounds."""
    operation = problem.whole_fabric
    if operation is None or problem.has_limits or problem.trees_per_root:
        return "they are for one collective on all ranks, with no other limit"
    if problem.native_routes:
        return "they cannot keep to native routes"
    if operation.collective is Collective.ALLREDUCE:
        return "an allreduce may sum in many places; ask for reduce-scatter and allgather"
    if operation.demands or (
        operation.collective.is_divided and len(set(operation.shards_or_equal)) > 1
    ):
        return "they need shards and blocks of one size"
    return None


class Synchronous:
    """`rates` are in chunks a round. Nothing here depends on the order of the fabric's links.

    With `shortest`, only the routes with the fewest links between two ranks are used.
    """

    def __init__(self, problem: Problem, *, shortest: bool = False) -> None:
        if reason := obstacle(problem):
            raise CheckError(f"steps and rounds do not apply: {reason}")
        self.topology, self._shortest = problem.topology, shortest
        (self.operation,), links = problem.operations, problem.topology.links
        self.is_reversed = self.operation.collective.phases == (Phase.REDUCE,)
        self.slowest = min(link.bandwidth for link in links)
        ends = (link[1::-1] if self.is_reversed else link[:2] for link in links)
        self.rates = dict(
            sorted(zip(ends, (x.bandwidth / self.slowest for x in links), strict=True))
        )
        self.share = max(self.operation.shards_or_equal)  # A shard's part of the message.

    def algbw(self, rounds_per_chunk: Fraction) -> Fraction:
        return self.slowest / (self.share * rounds_per_chunk)

    @cached_property
    def shards(self) -> list[Shard]:
        ranks = self.topology.ranks
        if self.operation.collective is Collective.ALLTOALL:
            return [Shard(source, (sink,)) for source, sink in permutations(ranks, 2)]
        owned = zip(ranks, self.operation.shards_or_equal, strict=True)
        return [Shard(own, tuple(r for r in ranks if r != own)) for own, part in owned if part]

    @cached_property
    def routes(self) -> list[Route]:
        """Every way from a rank to another that passes only through switches, each at most once."""
        onward: Onward = [[] for _ in self.topology.nodes]
        for a, b in self.rates:
            onward[a].append((b, 1))
        ranks, routes, walked = set(self.topology.ranks), list[Route](), 0
        for rank in self.topology.ranks:
            nearest = nearest_first(onward, [rank], ranks - {rank}) if self._shortest else ()
            far, walks = {node: links for links, node, _ in nearest}, list[Route]([(rank,)])
            for walk in walks:
                for node, _ in onward[walk[-1]]:
                    if node not in walk and far.get(node, len(walk)) == len(walk):
                        (routes if node in ranks else walks).append((*walk, node))
                        if (walked := walked + 1) > MAX_ROUTES:
                            raise TooLargeError(f"the fabric has over {MAX_ROUTES:,} routes")
        return routes

    @cached_property
    def hops(self) -> dict[int, dict[int, int]]:
        """The fewest steps from each rank to each other."""
        onward: Onward = [[] for _ in self.topology.nodes]
        for a, b in {(route[0], route[-1]) for route in self.routes}:
            onward[a].append((b, 1))
        return {
            rank: {node: steps for steps, node, _ in nearest_first(onward, [rank])}
            for rank in self.topology.ranks
        }

    @cached_property
    def least_steps(self) -> int:
        if any(sink not in self.hops[source] for source, sinks in self.shards for sink in sinks):
            raise CheckError("a rank cannot reach another that needs its data")
        return max(self.hops[source][sink] for source, sinks in self.shards for sink in sinks)

    def moves(self, shard: Shard, steps: int) -> Iterator[tuple[int, Route]]:
        """Each step and route by which a chunk could be on its way to a sink, and be in time."""
        for route in self.routes:
            start, end = route[0], route[-1]
            if end != shard.source and shard.sinks != (start,):
                left = min(self.hops[end].get(sink, steps) for sink in shard.sinks)
                for step in range(self.hops[shard.source].get(start, steps), steps - left):
                    yield step, route

    def rounds_for(self, chunks_by_route: dict[Route, int]) -> Fraction:
        """How long a step with these sends lasts, before it is rounded up."""
        loads: dict[tuple[int, int], int] = defaultdict(int)
        for route, chunks in chunks_by_route.items():
            for link in pairwise(route):
                loads[link] += chunks
        return max((load / self.rates[link] for link, load in loads.items()), default=Fraction(0))
