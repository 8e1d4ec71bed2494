"""The best packing of rings that is found: as many side by side as help, each with its own share.

Rings are first routed one after another, each avoiding the links in use. If equal shares of those
do not fill the narrowest cut of a small fabric, more are generated from link prices, and a linear
program shares the data among them all. A cheapest ring is a travelling salesman's tour, so the
pricing is heuristic, and the packing is the best there is only where it fills that cut.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import partial
from itertools import islice, pairwise, permutations

import numpy as np
from numpy.typing import NDArray

from tightcut.instances.collective.native_routes import NativeRoutes, Route
from tightcut.instances.collective.problem import Phase
from tightcut.instances.collective.topology import Topology
from tightcut.schedules.linear_program import Exact, LinearProgram
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.baselines.relays import Channels, Ring
from tightcut.solvers.collective.baselines.routing import NoRouteError, Router
from tightcut.solvers.kernel import Floats

MAX_CHANNELS = 24  # Of the rings that are routed greedily.
_MOST_PRICED_RANKS = 32  # Beyond, the tours gain little on greedy rings, and take seconds.
_ROUNDS_A_LINK, _MOST_ROUNDS = 3, 400
_MOST_NATIVE_ROUTES = 16  # Of a pair. More tie only over many equal spines.
_STAGE = "packing rings"
_NO_WAY = 1e9  # Far above any price.
_EAGERNESS = 0.15  # How fast a link's price rises, for each ring that is routed over it.


def pack_rings(
    topology: Topology,
    shards: Mapping[int, Fraction],
    width: Fraction,
    clock: Clock,
    *,
    is_native: bool = False,
) -> Channels:
    """Rings through the members, the keys of `shards`. All together are at most `width` wide."""
    if is_native and len(shards) <= _MOST_PRICED_RANKS:
        with suppress(NoRouteError):  # Without a ring of native hops, ranks must relay.
            pricing = _NativeRings(topology, shards).cheap_ring
            slowness = np.array([1 / float(link.bandwidth) for link in topology.links])
            return _generated(topology, shards, [pricing(slowness)], width, clock, pricing)
    members, router = list(shards), Router(topology, Phase.BROADCAST)
    is_rooted = 1 in shards.values()  # Then no data takes the route that closes a ring.
    rings, speeds = list[Ring](), list[float]()
    while len(rings) < MAX_CHANNELS and max(speeds, default=0) < float(width) * (1 - 1e-9):
        clock.step(_STAGE)
        first = list(shards.values()).index(Fraction(1)) if is_rooted else len(rings)
        rings.append(Ring(router.ring(members, first, is_closed=not is_rooted)))
        speeds.append(round(len(rings) / router.congestion(), 9))
    count = speeds.index(max(speeds)) + 1
    if max(speeds) >= float(width) * (1 - 1e-9) or len(members) > _MOST_PRICED_RANKS:
        return [(Fraction(1, count), ring) for ring in rings[:count]]
    return _generated(topology, shards, rings, width, clock, partial(_cheap_ring, topology, shards))


def best_shares(topology: Topology, loads: Sequence[Mapping[int, Exact]]) -> list[Fraction]:
    """How to divide the data among ways that load the links so, for the greatest throughput."""
    from tightcut.solvers.backends.highs import WarmLp

    program = _capacities(topology)
    for column in loads:
        program.add_variable(cost=-1, column=column)
    (lp := WarmLp(program)).solve(Clock())
    rates = lp.exact_values(Clock())
    return [rate / sum(rates) for rate in rates]


def _capacities(topology: Topology) -> LinearProgram:
    program, widest = LinearProgram(), max(link.bandwidth for link in topology.links)
    for link in topology.links:
        program.add_row({}, upper=link.bandwidth / widest)
    return program


def _generated(
    topology: Topology,
    shards: Mapping[int, Fraction],
    first: Sequence[Ring],
    width: Fraction,
    clock: Clock,
    cheap_ring: Callable[[Floats], Ring],
) -> Channels:
    from tightcut.solvers.backends.highs import WarmLp

    rates = np.array([float(link.bandwidth) for link in topology.links])
    rings, columns, lp = list[Ring](), list[Mapping[int, Exact]](), WarmLp(_capacities(topology))

    def add(ring: Ring) -> list[int]:
        used = (route for route in ring.routes if shards[route[-1]] < 1)
        links = [topology.link_index[ends] for route in used for ends in pairwise(route)]
        if (column := Counter(links)) not in columns:
            rings.append(ring)
            columns.append(column)
            lp.program.add_variable(cost=-1, column=column)
        return links

    for ring in first:
        add(ring)
    # The duals leave most links free, so prices that rise with use take turns with them.
    rising, rng = np.ones(len(rates)), np.random.default_rng(0)
    for turn in range(min(_MOST_ROUNDS, _ROUNDS_A_LINK * len(rates))):
        clock.step(_STAGE)
        prices = rising / rising.max() / rates
        if turn % 2:
            lp.solve(Clock())
            if -lp.highs.getObjectiveValue() * rates.max() >= float(width) * (1 - 1e-9):
                break
            prices = np.abs(lp.duals()) + 1e-3 * prices / prices.max()
        with suppress(NoRouteError):
            links = add(cheap_ring(prices * rng.uniform(1, 1.05, len(rates))))
            np.multiply.at(rising, links, 1 + _EAGERNESS * rates.min() / rates[links])
    shared = zip(best_shares(topology, columns), rings, strict=True)
    return sorted(((share, ring) for share, ring in shared if share), key=lambda one: -one[0])


def _cheap_ring(topology: Topology, shards: Mapping[int, Fraction], prices: Floats) -> Ring:
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    members, size = list(shards), len(topology.nodes)
    ends = np.array([link[:2] for link in topology.links], np.int32)
    graph = csr_array((prices, (ends[:, 0], ends[:, 1])), shape=(size, size))
    distances, before = dijkstra(graph, indices=members, return_predecessors=True)
    is_used = np.array([shard < 1 for shard in shards.values()])
    costs = np.where(is_used, np.minimum(distances[:, members], _NO_WAY), 0)
    following, routes, at = _tour(costs), [], 0
    for _ in members:
        nodes = [members[following[at]]]
        while nodes[-1] != members[at]:
            nodes.append(int(before[at, nodes[-1]]) if is_used[following[at]] else members[at])
            if nodes[-1] < 0:
                raise NoRouteError
        routes.append(tuple(reversed(nodes)))
        at = following[at]
    return Ring(routes)


class _NativeRings:
    """Rings each of whose hops takes a route that a runtime would."""

    def __init__(self, topology: Topology, shards: Mapping[int, Fraction]) -> None:
        self._shards, self._members, native = shards, list(shards), NativeRoutes(topology)
        self._ways = {
            pair: {
                route: list(native.links_of(route))
                for route in islice(native.routes(*pair), _MOST_NATIVE_ROUTES)
            }
            for pair in permutations(shards, 2)
        }

    def cheap_ring(self, prices: Floats) -> Ring:
        members, price_of = self._members, prices.tolist()
        costs, best = np.full((len(members),) * 2, _NO_WAY), dict[tuple[int, int], Route]()
        for (i, a), (j, b) in permutations(enumerate(members), 2):
            if self._shards[b] == 1:  # No data takes the hop into a broadcast's root.
                costs[i, j], best[i, j] = 0, (a, b)
            elif ways := self._ways[a, b]:
                priced = ((sum(price_of[k] for k in links), way) for way, links in ways.items())
                costs[i, j], best[i, j] = min(priced)
        following, routes, at = _tour(costs).tolist(), [], 0
        for _ in members:
            if (at, following[at]) not in best:
                raise NoRouteError
            routes.append(best[at, following[at]])
            at = following[at]
        return Ring(routes)


def _tour(costs: Floats) -> NDArray[np.intp]:
    """Each place's successor: the cheapest cycle cover, with its cycles patched into one (Karp)."""
    from scipy.optimize import linear_sum_assignment

    np.fill_diagonal(costs, np.inf)
    following = linear_sum_assignment(costs)[1]
    while True:
        is_inside, at = np.zeros(len(costs), bool), 0
        while not is_inside[at]:
            is_inside[at], at = True, following[at]
        if is_inside.all():
            return following
        crossed, own = costs[:, following], costs[np.arange(len(costs)), following]
        rise = crossed + crossed.T - own[:, None] - own
        rise[~np.outer(is_inside, ~is_inside)] = np.inf
        a, b = np.unravel_index(rise.argmin(), rise.shape)
        following[[a, b]] = following[[b, a]]
