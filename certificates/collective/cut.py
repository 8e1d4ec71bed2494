"""The bound that one cut puts on algbw."""

import heapq
from collections.abc import Sequence, Set
from fractions import Fraction

from tightcut.certificates.collective.schedule import tree_unit
from tightcut.instances.collective.problem import Collective, Operation, Phase, Problem
from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import CheckError
from tightcut.instances.exact import exact_sum


def cut_bound(problem: Problem, side: Set[int]) -> Fraction:
    """algbw <= (bandwidth leaving `side`) / (part of the message that must leave it).

    This holds for any schedule, whatever the switches can do. With K trees per root a link
    carries a whole number of trees, which can lower the bound.
    """
    must_leave = crossing(problem, side)
    if not must_leave:
        raise CheckError("no data has to cross the certificate's cut, so it bounds nothing")
    links = problem.topology.links
    bandwidths = [links[link].bandwidth for link in usable_links(problem, side)]
    if problem.trees_per_root is None or not bandwidths:
        return exact_sum(bandwidths) / must_leave
    unit = tree_unit(problem.operations[0], problem.trees_per_root)
    return greatest_tree_rate(bandwidths, int(must_leave / unit)) / unit


def leaving_links(topology: Topology, side: Set[int]) -> list[int]:
    links = enumerate(topology.links)
    return [index for index, link in links if link.source in side and link.target not in side]


def usable_links(problem: Problem, side: Set[int]) -> list[int]:
    """The leaving links that can carry what must leave.

    Without relays, those of a rank are of no use unless one of its own groups has to cross.
    """
    leaving, links = leaving_links(problem.topology, side), problem.topology.links
    if problem.relay:
        return leaving
    idle = set(problem.topology.ranks)
    idle.difference_update(*(op.members for op in problem.operations if _crossing_share(op, side)))
    return [link for link in leaving if idle.isdisjoint(links[link][:2])]


def crossing(problem: Problem, side: Set[int]) -> Fraction:
    """The part of the message that has to go from inside `side` to outside."""
    shares = ((op.size, _crossing_share(op, side)) for op in problem.operations)
    return exact_sum(size * share for size, share in shares if share)


def _crossing_share(operation: Operation, side: Set[int]) -> Fraction | int:
    if side.isdisjoint(operation.members) or all(node in side for node in operation.members):
        return 0
    inside = [i for i, node in enumerate(operation.members) if node in side]
    outside = [i for i, node in enumerate(operation.members) if node not in side]
    return needed_share(operation, inside, outside)


def needed_share(operation: Operation, inside: Sequence[int], outside: Sequence[int]) -> Fraction:
    """The part of the message that the members `outside` need of those `inside`, by position."""
    if not inside or not outside:
        return Fraction(0)
    if operation.demands:
        return exact_sum(operation.demands[i][j] for i in inside for j in outside)
    if operation.collective is Collective.ALLTOALL:
        return Fraction(len(inside) * len(outside), len(operation.members))
    if operation.shards is None:  # Every element of an allreduce depends on the inside.
        return Fraction(1)
    roots = outside if operation.collective.phases == (Phase.REDUCE,) else inside
    return exact_sum(operation.shards[i] for i in roots)


def greatest_tree_rate(bandwidths: Sequence[Fraction], trees: int) -> Fraction:
    """The greatest y for which the sum of floor(bandwidth / y) is at least `trees`.

    Start from the rate that ignores rounding, then admit one tree at a time on the link where
    that lowers the rate least. Rounding costs under one tree a link, so the steps are few.

    >>> greatest_tree_rate([Fraction(300), Fraction(25)], trees=15)
    Fraction(150, 7)
    """
    rate = sum(bandwidths, Fraction(0)) / trees
    held = [bandwidth // rate for bandwidth in bandwidths]
    offers = [(-b / (count + 1), b, count + 1) for b, count in zip(bandwidths, held, strict=True)]
    heapq.heapify(offers)
    for _ in range(trees - sum(held)):
        negated_rate, bandwidth, count = offers[0]
        rate = -negated_rate
        heapq.heapreplace(offers, (-bandwidth / (count + 1), bandwidth, count + 1))
    return rate
