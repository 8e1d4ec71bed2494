"""How soon all the ranks that need a rank's data can have heard from it.

Give each rank as its parent the rank from which it first hears. The messages that a parent starts
on one link leave at least an overhead apart, and go to different ranks. So its j-th child hears no
sooner than some g_j after it, and no tree grows faster than the one in which every rank meets
every g_j. This is the postal model's recurrence (Bar-Noy and Kipnis), with a fabric's own delays.
"""

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from functools import cache
from itertools import islice, zip_longest

from tightcut.certificates.collective.latency.delays import Delays, nearest_first
from tightcut.instances.collective.problem import Collective, Operation, Phase, Problem
from tightcut.instances.errors import CheckError

# The distances of this many ranks are found for each link. The others count as being as near as
# the last of them, which keeps the work linear in the fabric. Changing it changes stored bounds.
_NEAREST = 24

# For one of a rank's links: the ticks to the nearest ranks, and whether a switch could copy.
_Port = tuple[tuple[int, ...], bool]
_Reach = set[int] | None  # All the ranks that the link leads to, if they are few.


def spreading_time(problem: Problem, delays: Delays, source: int) -> Callable[[int], Fraction]:
    """The least seconds for a message size, by counting who can have heard from `source`."""
    topology, ranks = problem.topology, problem.topology.ranks
    own = [(op, op.members.index(source)) for op in problem.operations if source in op.members]
    needs = [(len(others), part) for others, part in (_needed(*pair) for pair in own) if others]
    rate = 10**9 * sum(link.bandwidth for link in topology.links if link.source == source)
    if not needs or not rate:
        raise CheckError("no rank can need the data of the source, so its spreading bounds nothing")
    ports, reach = _ports(delays)

    @cache
    def children(ports: tuple[_Port, ...]) -> list[int]:
        arrivals = heapq.merge(*(_arrivals(*port, delays.overhead, len(ranks)) for port in ports))
        return list(islice(arrivals, len(ranks)))

    def earliest(kinds: Iterable[tuple[_Port, ...]]) -> list[int]:
        columns = zip_longest(*map(children, set(kinds)))
        return [min(ticks for ticks in column if ticks is not None) for column in columns]

    def outward(rank: int) -> tuple[_Port, ...]:
        pairs = zip(ports[rank], reach[rank], strict=True)
        return tuple(port for port, reached in pairs if reached is None or not reached <= box)

    of_any, of_source = earliest(ports.values()), children(ports[source])
    # The ranks outside the source's box are counted again, without the links that stay inside it.
    box = {source}.union(*(own for own in reach[source] if own))
    leaving_source, leaving_box = children(outward(source)), earliest(map(outward, box - {source}))

    def seconds(size: int) -> Fraction:
        latest = Fraction(0)
        for count, part in needs:
            # Of the bytes that all need, follow the one whose first copy is the last to leave.
            first = of_source[0] + size * part / rate * delays.per_second
            scale = first.denominator
            own = [max(ticks * scale, first.numerator) for ticks in of_source]
            later = [ticks * scale for ticks in of_any]
            heard = _time_to_reach(count, own, later)
            inside = [min(ticks, own[0] + later[0]) for ticks in own[: len(box) - 1]]
            out = [max(ticks * scale, first.numerator) for ticks in leaving_source]
            out += [then + ticks * scale for then in inside for ticks in leaving_box[:count]]
            if out and count >= len(box):
                heard = max(heard, _time_to_reach(count - len(box) + 1, sorted(out), later))
            latest = max(latest, Fraction(heard, scale * delays.per_second))
        return latest

    if not of_source:
        raise CheckError("the source reaches no other rank")
    return seconds


def _needed(operation: Operation, rank: int) -> tuple[set[int], Fraction]:
    """The other members that need something of this one, and the part that they all need."""
    others = set(range(len(operation.members))) - {rank}
    if operation.collective is Collective.ALLTOALL:
        return {other for other in others if operation.demand(rank, other)}, Fraction(0)
    if operation.shards is None:
        return others, operation.size
    if operation.collective.phases == (Phase.REDUCE,):
        return {other for other in others if operation.shards[other]}, Fraction(0)
    return others if operation.shards[rank] else set(), operation.size * operation.shards[rank]


def _ports(delays: Delays) -> tuple[dict[int, tuple[_Port, ...]], dict[int, list[_Reach]]]:
    nodes, ranks = delays.topology.nodes, set(delays.topology.ranks)
    smart = [
        i for i, node in enumerate(nodes) if i not in ranks and (node.multicast or node.reduce)
    ]
    forking = {node for _, node, _ in nearest_first(delays.backward, smart, ranks)} - ranks

    @cache
    def nearest(start: int) -> list[tuple[int, int]]:
        reached = nearest_first(delays.onward, [start], ranks)
        return list(islice(((t, node) for t, node, _ in reached if node in ranks), _NEAREST + 1))

    def port(rank: int, first: int, delay: int) -> _Port:
        others = [delay + ticks for ticks, node in nearest(first) if node != rank]
        return tuple(others[:_NEAREST]), first in forking

    @cache
    def reach(first: int) -> _Reach:
        return {node for _, node in nearest(first)} if len(nearest(first)) <= _NEAREST else None

    ports = {rank: tuple(port(rank, *hop) for hop in delays.onward[rank]) for rank in ranks}
    return ports, {rank: [reach(first) for first, _ in delays.onward[rank]] for rank in ranks}


def _arrivals(nearest: Sequence[int], forks: bool, overhead: int, ranks: int) -> Iterator[int]:
    """For each j, a time before which no j ranks can have had a message by one link.

    Of any j + 1 messages, i + 1 have waited for j - i others, and one of those goes at least as far
    as `nearest[i]`. A switch that copies or divides a message spares the waiting.
    """
    latest = 0
    for j in range(ranks if len(nearest) == _NEAREST else len(nearest)):
        latest = max(latest + (overhead if j and not forks else 0), nearest[min(j, _NEAREST - 1)])
        yield latest


def _time_to_reach(count: int, of_source: Sequence[int], of_any: Sequence[int]) -> int:
    """When the `count`-th rank hears, if each has its children at these times after hearing.

    >>> [_time_to_reach(count, [2, 3, 4, 5], [2, 3, 4, 5]) for count in (1, 2, 4, 7)]
    [2, 3, 4, 5]
    """
    queue = [(ticks, 0, len(of_any)) for ticks in of_source[:count]]
    for _ in range(count):
        now, parent_heard, child = heapq.heappop(queue)
        heapq.heappush(queue, (now + of_any[0], now, 0))
        if child + 1 < len(of_any):
            heapq.heappush(queue, (parent_heard + of_any[child + 1], parent_heard, child + 1))
    return now
