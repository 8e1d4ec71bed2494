"""The bound that link prices put on algbw.

Charge a price y_e >= 0 for each unit on link e. Per second the fabric can be charged at most
P = sum of y_e * bandwidth_e. If moving one unit of message costs at least C however it is
scheduled, then algbw <= P / C. C comes from cheapest paths and cheapest trees alone. Under the
rule of native routes, these are found in a graph that has no other routes.
"""

import heapq
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from fractions import Fraction
from operator import mul

from tightcut.certificates.collective.orbits import check_symmetry
from tightcut.instances.collective.native_routes import is_priced_natively, route_graph
from tightcut.instances.collective.problem import Operation, Phase, Problem
from tightcut.instances.errors import CheckError
from tightcut.instances.exact import common_scale
from tightcut.schedules.collective.solution import Moat
from tightcut.schedules.collective.symmetry import Symmetry

# For each node, its neighbours and the whole-number price of going there.
Onward = list[list[tuple[int, int]]]


def price_bound(
    problem: Problem,
    prices: Mapping[int, Fraction],
    moats: Sequence[Moat],
    symmetry: Symmetry | None = None,
) -> Fraction:
    """P / C. The `moats` bound the cost of trees that may branch in switches.

    Where a symmetry keeps the prices, all operations of an orbit cost the same, and so do all
    senders of an orbit.
    """
    if any(moat.toll < 0 for moat in moats):
        raise CheckError("a toll is negative")
    whole_prices, worth, scale = _whole_prices(problem, prices)
    groups, senders = _representatives(problem, prices, symmetry)
    shared: tuple[dict[Phase, Onward], bool] | None = None
    least_cost = Fraction(0)
    for group, copies in groups.items():
        operation, by_phase = problem.operations[group], []
        if not problem.relay and is_priced_natively(problem, group):
            onward, is_undirected = _priced_graph(problem, whole_prices, group), False
        else:
            if shared is None:
                everywhere = _priced_graph(problem, whole_prices)
                both_ways = zip(*everywhere.values(), strict=True)
                shared = everywhere, all(sorted(back) == sorted(out) for back, out in both_ways)
            onward, is_undirected = shared
            onward = onward if problem.relay else _without_relays(problem, operation, onward)
        for phase in operation.collective.phases:
            if branching := {v for v in problem.branching_switches(phase) if onward[phase][v]}:
                own = [
                    (m.nodes, m.toll * scale) for m in moats if (m.group, m.phase) == (group, phase)
                ]
                by_phase.append(_tolls_by_root(onward[phase], operation.members, branching, own))
            elif is_undirected:
                cost = Fraction(_cheapest_undirected_tree(onward[phase], operation.members))
                by_phase.append([cost] * len(operation.members))
            else:
                by_phase.append(_cheapest_tree_by_root(onward[phase], operation.members))
        if by_phase:
            least_cost += copies * operation.size * message_cost(operation, by_phase)
        else:
            least_cost += operation.size * sum(
                senders[group, sender] * _cheapest_sending(onward[Phase.BROADCAST], operation, i)
                for i, sender in enumerate(operation.members)
                if (group, sender) in senders
            )
    if not least_cost:
        raise CheckError("the collective costs nothing at these prices, so they bound nothing")
    return worth / least_cost


def _without_relays(
    problem: Problem, operation: Operation, onward: dict[Phase, Onward]
) -> dict[Phase, Onward]:
    """The priced graphs in which no link leads to a rank outside the operation."""
    closed = set(problem.topology.ranks).difference(operation.members)
    return {
        phase: [[step for step in steps if step[0] not in closed] for steps in onward[phase]]
        for phase in operation.collective.phases or [Phase.BROADCAST]
    }


def _representatives(
    problem: Problem, prices: Mapping[int, Fraction], symmetry: Symmetry | None
) -> tuple[Counter[int], Counter[tuple[int, int]]]:
    """One operation and one seat of each orbit, with the sizes of the orbits."""
    if symmetry is None:
        seats = (
            (group, node) for group, op in enumerate(problem.operations) for node in op.members
        )
        return Counter(range(len(problem.operations))), Counter(seats)
    orbits = check_symmetry(problem, symmetry)
    by_link = [prices.get(link, 0) for link in range(len(orbits.links))]
    if by_link != [by_link[first] for first in orbits.links]:
        raise CheckError("the certificate's symmetry does not keep its prices")
    return Counter(orbits.groups), Counter(orbits.seats.values())


def priced_links(
    problem: Problem, prices: Mapping[int, Fraction]
) -> tuple[dict[Phase, Onward], Fraction, int]:
    """Each phase's priced graph, P, and the factor that has made the prices in both whole."""
    whole_prices, worth, scale = _whole_prices(problem, prices)
    return _priced_graph(problem, whole_prices), worth, scale


def _whole_prices(
    problem: Problem, prices: Mapping[int, Fraction]
) -> tuple[Sequence[int], Fraction, int]:
    links = problem.topology.links
    if any(price.numerator < 0 for price in prices.values()):
        raise CheckError("a price is negative")
    whole_prices, scale = common_scale(prices.get(i, 0) for i in range(len(links)))
    rates, rate_scale = common_scale(links[link].bandwidth for link in prices)
    worth = Fraction(sum(map(mul, rates, map(whole_prices.__getitem__, prices))), rate_scale)
    return whole_prices, worth, scale


def _priced_graph(
    problem: Problem, prices: Sequence[int], group: int | None = None
) -> dict[Phase, Onward]:
    own_arcs = ((link.source, link.target, i) for i, link in enumerate(problem.topology.links))
    nodes, arcs = route_graph(problem, group) or (problem.topology.nodes, own_arcs)
    forwards: Onward = [[] for _ in nodes]
    backwards: Onward = [[] for _ in nodes]
    for tail, head, link in arcs:
        forwards[tail].append((head, prices[link]))
        backwards[head].append((tail, prices[link]))
    return {Phase.BROADCAST: forwards, Phase.REDUCE: backwards}


def message_cost(operation: Operation, by_phase: Sequence[Sequence[Fraction]]) -> Fraction:
    """The least cost of a unit of message, from that of a tree at each root in each phase."""
    costs, scale = common_scale(cost for own in by_phase for cost in own)
    by_root = [sum(costs[root :: len(operation.members)]) for root in range(len(operation.members))]
    if operation.shards is None:  # An allreduce may put everything on its cheapest root.
        return Fraction(min(by_root), scale)
    shards, whole = common_scale(operation.shards)
    return Fraction(sum(map(mul, shards, by_root)), whole * scale)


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


def _cheapest_sending(onward: Onward, operation: Operation, sender: int) -> Fraction:
    """The least cost of what one member sends in an all-to-all."""
    distance = distances(onward, operation.members[sender], frozenset())
    costs = [distance.get(receiver, 0) for receiver in operation.members]
    if not operation.demands:
        return Fraction(sum(costs), len(costs))
    demands, scale = common_scale(operation.demands[sender])
    return Fraction(sum(map(mul, demands, costs)), scale)


def _cheapest_undirected_tree(onward: Onward, members: Sequence[int]) -> int:
    """The cost of a minimum spanning tree over the members' distances, by Mehlhorn's method.

    Every node goes to its nearest member. Some such tree uses only paths that cross straight from
    one member's nodes to another's, so Kruskal's algorithm needs no others.
    """
    nearest: dict[int, tuple[int, int]] = {}
    queue = [(0, False, member, member) for member in sorted(members)]
    while queue:
        so_far, _, node, member = heapq.heappop(queue)
        if node not in nearest:
            nearest[node] = so_far, member
            for neighbour, price in onward[node]:
                if neighbour not in nearest:
                    heapq.heappush(queue, (so_far + price, True, neighbour, member))
    crossings = {
        (so_far + price + nearest[neighbour][0], member, nearest[neighbour][1])
        for node, (so_far, member) in nearest.items()
        for neighbour, price in onward[node]
        if member < nearest[neighbour][1]
    }
    leader, total = {member: member for member in members}, 0

    def find(member: int) -> int:
        while leader[member] != member:
            leader[member] = member = leader[leader[member]]
        return member

    for cost, a, b in sorted(crossings):
        if (first := find(a)) != (second := find(b)):
            leader[first], total = second, total + cost
    return total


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
    if not moats:
        return [Fraction(0)] * len(members)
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
