"""The bound that link prices put on algbw.

Charge a price y_e >= 0 for each unit on link e. Per second the fabric can be charged at most
P = sum of y_e * bandwidth_e. If moving one unit of message costs at least C however it is
scheduled, then algbw <= P / C. C comes from cheapest paths and cheapest trees alone.
"""

import heapq
from collections.abc import Mapping, Sequence, Set
from fractions import Fraction

from tightcut.instances.collective.problem import Operation, Phase, Problem
from tightcut.instances.errors import CheckError
from tightcut.instances.exact import common_scale
from tightcut.schedules.collective.solution import Moat

# For each node, its neighbours and the whole-number price of going there.
Onward = list[list[tuple[int, int]]]


def price_bound(
    problem: Problem, prices: Mapping[int, Fraction], moats: Sequence[Moat]
) -> Fraction:
    """P / C. The `moats` bound the cost of trees that may branch in switches."""
    if any(moat.toll < 0 for moat in moats):
        raise CheckError("a toll is negative")
    onward, worth, scale = priced_links(problem, prices)
    least_cost = Fraction(0)
    for group, operation in enumerate(problem.operations):
        by_phase = []
        for phase in operation.collective.phases:
            if branching := problem.branching_switches(phase):
                own = [
                    (m.nodes, m.toll * scale) for m in moats if (m.group, m.phase) == (group, phase)
                ]
                by_phase.append(_tolls_by_root(onward[phase], operation.members, branching, own))
            else:
                by_phase.append(_cheapest_tree_by_root(onward[phase], operation.members))
        if by_phase:
            least_cost += operation.size * message_cost(operation, by_phase)
        else:
            least_cost += operation.size * _cheapest_exchange(onward[Phase.BROADCAST], operation)
    if not least_cost:
        raise CheckError("the collective costs nothing at these prices, so they bound nothing")
    return worth / least_cost


def priced_links(
    problem: Problem, prices: Mapping[int, Fraction]
) -> tuple[dict[Phase, Onward], Fraction, int]:
    """Each phase's priced graph, P, and the factor that has made the prices in both whole."""
    links = problem.topology.links
    if any(price < 0 for price in prices.values()):
        raise CheckError("a price is negative")
    whole_prices, scale = common_scale(prices.get(i, 0) for i in range(len(links)))
    onward: dict[Phase, Onward] = {phase: [[] for _ in problem.topology.nodes] for phase in Phase}
    for link, price in zip(links, whole_prices, strict=True):
        onward[Phase.BROADCAST][link.source].append((link.target, price))
        onward[Phase.REDUCE][link.target].append((link.source, price))
    worth = sum((links[link].bandwidth * whole_prices[link] for link in prices), Fraction(0))
    return onward, worth, scale


def message_cost(operation: Operation, by_phase: Sequence[Sequence[Fraction]]) -> Fraction:
    """The least cost of a unit of message, from that of a tree at each root in each phase."""
    by_root = [sum(costs, Fraction(0)) for costs in zip(*by_phase, strict=True)]
    if operation.shards is None:  # An allreduce may put everything on its cheapest root.
        return min(by_root)
    return sum(map(Fraction.__mul__, operation.shards, by_root), Fraction(0))


def distances(onward: Onward, start: int, stops: Set[int]) -> dict[int, int]:
    """Dijkstra's algorithm, over paths that may end at a stop but not pass through one."""
    distance, queue = {start: 0}, [(0, start)]
    while queue:
        so_far, node = heapq.heappop(queue)
        if so_far > distance[node]:
            continue
        for neighbour, price in onward[node]:
            if neighbour not in distance or so_far + price < distance[neighbour]:
                distance[neighbour] = so_far + price
                if neighbour not in stops:
                    heapq.heappush(queue, (so_far + price, neighbour))
    return distance


def _cheapest_exchange(onward: Onward, operation: Operation) -> Fraction:
    cost = Fraction(0)
    for i, sender in enumerate(operation.members):
        distance = distances(onward, sender, frozenset())
        for j, receiver in enumerate(operation.members):
            if distance.get(receiver):
                cost += operation.demand(i, j) * distance[receiver]
    return cost


def _cheapest_tree_by_root(onward: Onward, members: Sequence[int]) -> list[Fraction]:
    """The cost of the cheapest spanning arborescence from each member, by Edmonds' contraction.

    Each step takes a cluster of members and lowers the cost of every route into it by the least
    such cost, its toll. No cost goes below zero, so a tree pays at least the tolls of all the
    clusters that leave out its root. Clusters merge along cycles of free routes.
    """
    count, stops = len(members), set(members)
    no_route = 1 + count * sum(price for neighbours in onward for _, price in neighbours)
    entering: list[list[int]] = [[] for _ in members]
    for sender in members:
        distance = distances(onward, sender, stops)
        for costs, receiver in zip(entering, members, strict=True):
            costs.append(distance.get(receiver, no_route))

    cluster_of, spared, total, chain = list(range(count)), [0] * count, 0, [0]
    while outside := [i for i in range(count) if cluster_of[i] != chain[-1]]:
        last = chain[-1]
        nearest = min(outside, key=entering[last].__getitem__)
        toll = entering[last][nearest]
        entering[last] = [cost - toll for cost in entering[last]]
        spared = [sum_ + toll * (c == last) for sum_, c in zip(spared, cluster_of, strict=True)]
        total += toll
        parent = cluster_of[nearest]
        if parent not in chain:
            chain.append(parent)
            continue
        cycle = set(chain[chain.index(parent) :])
        entering[parent] = list(map(min, zip(*(entering[c] for c in cycle), strict=True)))
        cluster_of = [parent if cluster in cycle else cluster for cluster in cluster_of]
        del chain[chain.index(parent) + 1 :]
    return [Fraction(total - sum_) for sum_ in spared]


def _tolls_by_root(
    onward: Onward,
    members: Sequence[int],
    branching: Set[int],
    moats: Sequence[tuple[Set[int], Fraction]],
) -> list[Fraction]:
    """A lower bound on the cost of a tree that may branch in switches, for each root.

    Such a tree is made of paths between junctions: members and branching switches. If every such
    path costs at least the tolls of the moats that it ends in and did not start in, then a tree
    costs at least the tolls of the moats that hold a member and leave out its root.
    """
    if any(nodes.isdisjoint(members) for nodes, _ in moats):
        raise CheckError("a moat holds no rank of its group")
    tolls, scale = common_scale(toll for _, toll in moats)
    junctions = {*members, *branching}
    within = {n: {i for i, (nodes, _) in enumerate(moats) if n in nodes} for n in junctions}
    for start in junctions:
        for end, price in distances(onward, start, junctions).items():
            if end in junctions and price * scale < sum(
                tolls[i] for i in within[end] - within[start]
            ):
                raise CheckError("the tolls of the moats exceed the price of a path into them")
    return [Fraction(sum(tolls) - sum(tolls[i] for i in within[root]), scale) for root in members]
