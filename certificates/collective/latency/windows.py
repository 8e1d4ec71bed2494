"""Cuts and link prices over time.

A link is of use only from when data of the sources can have reached it, until it is too late to
get from it to a sink. If it is of no use for w_e of the T seconds, it carries at most
bandwidth_e * max(0, T - w_e) useful bytes. At prices y_e these must pay for the whole message:

    sum over e of y_e * bandwidth_e * max(0, T - w_e)  >=  size * (the least cost of a byte).

A cut puts a price of 1 on the links that leave one side.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import replace
from fractions import Fraction

from tightcut.certificates.collective.cut import leaving_links, needed_share
from tightcut.certificates.collective.latency.delays import Delays, nearest_first
from tightcut.certificates.collective.prices import Onward, price_bound
from tightcut.instances.collective.problem import Collective, Operation, Problem
from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import CheckError
from tightcut.instances.exact import common_scale
from tightcut.schedules.collective.solution import Moat
from tightcut.schedules.collective.time_proof import TimedCut, TimedPrices


def cut_time(problem: Problem, delays: Delays, cut: TimedCut) -> Callable[[int], Fraction]:
    """The least seconds for a message size, whatever the nodes compute."""
    if not cut.sources <= cut.side or cut.sinks & cut.side:
        raise CheckError("the cut does not part its sources from its sinks")
    cost = sum((op.size * _share(op, cut) for op in problem.operations), Fraction(0))
    prices = dict.fromkeys(leaving_links(problem.topology, cut.side), Fraction(1))
    return _time_to_pay(delays, prices, cut.sources, cut.sinks, cost)


def price_time(
    problem: Problem, delays: Delays, priced: TimedPrices, moats: Sequence[Moat]
) -> Callable[[int], Fraction]:
    """The least seconds for a message size, for algorithms that send, copy and add."""
    prices, ranks, topology = priced.prices, priced.ranks, problem.topology
    if any(price < 0 for price in prices.values()):
        raise CheckError("a price is negative")
    cost, others = Fraction(0), []
    for operation in problem.operations:
        if operation.collective is Collective.ALLREDUCE:
            cost += operation.size * gossip_cost(topology, prices, {*operation.members}, ranks)
        # Each byte of any other collective follows a tree or a route, whatever the algorithm.
        counts = operation.collective is not Collective.ALLREDUCE and ranks >= {*operation.members}
        others.append(operation if counts else replace(operation, size=Fraction(0)))
    worth = sum(price * topology.links[link].bandwidth for link, price in prices.items())
    if worth and any(operation.size for operation in others):
        cost += worth / price_bound(replace(problem, operations=(*others,)), prices, moats)
    return _time_to_pay(delays, prices, ranks, ranks, cost)


def gossip_cost(
    topology: Topology, prices: Mapping[int, Fraction], members: Set[int], ranks: Set[int]
) -> Fraction:
    """A lower bound on the price for the members in `ranks` all to hear from one another.

    Join the nodes that can copy or add wherever a route between two costs less than x, and let k(x)
    of the clusters hold one of the ranks. Before any cluster has heard from all, k - 1 of these
    have sent a message out; and after it, k - 1 have still to receive one. So 2 (k(x) - 1) messages
    cost x or more. Without smart switches, the integral over x is twice a minimum spanning tree.
    """
    whole, scale = common_scale(prices.get(i, 0) for i in range(len(topology.links)))
    either_way: Onward = [[] for _ in topology.nodes]
    for link, price in zip(topology.links, whole, strict=True):
        either_way[link.source].append((link.target, price))
        either_way[link.target].append((link.source, price))
    switches = ((i, node) for i, node in enumerate(topology.nodes) if not node.is_compute)
    junctions = {*members, *(i for i, node in switches if node.multicast or node.reduce)}
    # Kruskal's algorithm needs only the routes that cross between two junctions' nearest nodes.
    near = {node: (far, own) for far, node, own in nearest_first(either_way, junctions)}
    routes = sorted(
        (near[a][0] + price + near[b][0], near[a][1], near[b][1])
        for a in near
        for b, price in either_way[a]
    )
    cluster, total = {junction: {junction} for junction in junctions}, 0
    counted = members & ranks
    for price, a, b in routes:
        smaller, larger = sorted((cluster[a], cluster[b]), key=len)
        if smaller is not larger:
            total += price * (not counted.isdisjoint(smaller) and not counted.isdisjoint(larger))
            larger |= smaller
            cluster |= dict.fromkeys(smaller, larger)
    return Fraction(2 * total, scale)


def _share(operation: Operation, cut: TimedCut) -> Fraction:
    """The part of the message that the sinks need of the sources."""
    senders = [i for i, node in enumerate(operation.members) if node in cut.sources]
    receivers = [i for i, node in enumerate(operation.members) if node in cut.sinks]
    return needed_share(operation, senders, receivers)


def _time_to_pay(
    delays: Delays,
    prices: Mapping[int, Fraction],
    sources: Set[int],
    sinks: Set[int],
    cost: Fraction,
) -> Callable[[int], Fraction]:
    after, before = delays.after(sources), delays.before(sinks)
    rates: dict[int, Fraction] = defaultdict(Fraction)  # Price times bandwidth, by w_e.
    for index, price in prices.items():
        source, target, bandwidth, _ = delays.topology.links[index]
        if price and source in after and target in before:
            rates[after[source] + delays.of_link[index] + before[target]] += price * bandwidth
    if not cost or not rates:
        raise CheckError("no data has to cross the links of the time bound, so they bound nothing")
    # The left side is convex in T: it is the greatest of the lines that its first terms add up to.
    lines, slope, offset = [], Fraction(0), Fraction(0)
    for idle, rate in sorted(rates.items()):
        slope, offset = slope + rate, offset + rate * Fraction(idle, delays.per_second)
        lines.append((offset / slope, cost / slope / 10**9))
    return lambda size: min(start + size * pace for start, pace in lines)
