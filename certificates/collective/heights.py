"""The bound that link prices put on the algbw of schedules within a height H.

As in `prices`, algbw <= P / C, where C is now the least cost of a unit of message within H hops.
For an all-to-all that is a matter of shortest paths. For trees it is NP-hard, so the certificate
gives moats. A node is inside a moat if the tree reaches it by its deadline there, and some rank
has the deadline H, so a tree whose root is outside must enter. If every hop, at every depth, costs
at least the tolls of the moats that it enters, then the tree costs at least all of those tolls.
"""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cache

from tightcut.certificates.collective.prices import Onward, distances, message_cost, priced_links
from tightcut.instances.collective.problem import Operation, Phase, Problem
from tightcut.instances.errors import CheckError
from tightcut.instances.exact import common_scale
from tightcut.schedules.collective.solution import HeightProof, HopMoat


def height_bound(problem: Problem, proof: HeightProof) -> Fraction:
    """No schedule within the proof's height is faster. Zero means that there is none."""
    operation = problem.whole_fabric
    if operation is None or proof.height < 1:
        raise CheckError("a proof about height needs one collective, and a height of 1 or more")
    onward, worth, scale = priced_links(problem, proof.prices)
    if not operation.collective.phases:
        cost = _cheapest_exchange(onward[Phase.BROADCAST], operation, proof.height)
    else:
        by_phase = []
        for phase in operation.collective.phases:
            backward = onward[Phase.BROADCAST if phase is Phase.REDUCE else Phase.REDUCE]
            moats = [m._replace(toll=m.toll * scale) for m in proof.moats if m.phase is phase]
            by_phase.append(_tolls_by_root(problem, phase, backward, moats, proof.height))
        if problem.trees_per_root:  # Even an allreduce then has trees at every rank.
            operation = replace(operation, shards=operation.shards_or_equal)
        cost = message_cost(operation, by_phase)
    if cost == 0:
        raise CheckError("the collective costs nothing at these prices, so they bound nothing")
    return Fraction(0) if cost is None else worth / cost


def _tolls_by_root(
    problem: Problem, phase: Phase, backward: Onward, moats: Sequence[HopMoat], height: int
) -> list[Fraction]:
    """Check the moats against every hop, and return a lower bound on the cost of each root's tree.

    A root pays the tolls of the moats made for it, or of those made for all if that is more.
    """
    ranks = set(problem.topology.ranks)
    junctions = ranks | problem.branching_switches(phase)

    @cache
    def hops_into(end: int) -> list[tuple[int, int]]:
        found = distances(backward, end, junctions).items()
        return [(start, price) for start, price in found if start in junctions and start != end]

    by_root: dict[int | None, list[HopMoat]] = defaultdict(list)
    for moat in moats:
        last = max((moat.deadlines[node] for node in ranks & moat.deadlines.keys()), default=0)
        if moat.toll < 0 or last < height:
            raise CheckError("a moat has a negative toll, or no rank that must end up inside it")
        by_root[moat.root].append(moat)
    for root, own in by_root.items():
        tolls, scale = common_scale(moat.toll for moat in own)
        for end in junctions & {node for moat in own for node in moat.deadlines} - {root}:
            around = [
                (m.deadlines, t) for m, t in zip(own, tolls, strict=True) if end in m.deadlines
            ]
            step = int(end in ranks)
            for start, price in hops_into(end):
                # The depths at which `start` can be, and those from which the hop enters each moat.
                first = int(root not in (None, start) and start in ranks)
                last = 0 if start == root else height - step
                spans = [
                    (max(first, by.get(start, -1) + 1), min(last, by[end] - step), toll)
                    for by, toll in around
                ]
                if _greatest_toll(spans) > price * scale:
                    raise CheckError("the tolls of the moats exceed the price of a hop")

    def paid(root: int, own: Sequence[HopMoat]) -> Fraction:
        return sum((m.toll for m in own if m.deadlines.get(root, -1) < 0), Fraction(0))

    return [max(paid(r, by_root[None]), paid(r, by_root[r])) for r in problem.topology.ranks]


def _greatest_toll(spans: Sequence[tuple[int, int, int]]) -> int:
    """The most that is due at any one depth. Each toll is due from its first depth to its last."""
    spans = [(first, last, toll) for first, last, toll in spans if first <= last]
    depths = {first for first, _, _ in spans}
    due = (sum(toll for first, last, toll in spans if first <= d <= last) for d in depths)
    return max(due, default=0)


def _cheapest_exchange(onward: Onward, operation: Operation, height: int) -> Fraction | None:
    """The least cost of an all-to-all within `height` hops, or None if it is impossible.

    This is Dijkstra's algorithm, in which a dearer path to a node is kept if it has fewer hops.
    """
    ranks, cost = set(operation.members), Fraction(0)
    for i, sender in enumerate(operation.members):
        cheapest: dict[int, int] = {}
        fewest_hops: dict[int, int] = {}
        queue = [(0, 0, sender)]
        while queue:
            price, hops, node = heapq.heappop(queue)
            if hops < fewest_hops.get(node, height + 1):
                fewest_hops[node] = hops
                cheapest.setdefault(node, price)
                for neighbour, more in onward[node]:
                    heapq.heappush(queue, (price + more, hops + (neighbour in ranks), neighbour))
        for j, receiver in enumerate(operation.members):
            if demand := operation.demand(i, j):
                if receiver not in cheapest:
                    return None
                cost += demand * cheapest[receiver]
    return cost
