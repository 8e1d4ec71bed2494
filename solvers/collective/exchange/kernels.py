"""The inner loops: Dijkstra's algorithm, and shifting each pair's flow to its cheapest route.

A link of bandwidth b and load x costs ((x / b)^q + trace) / b for a unit. That is the gradient of
a convex potential which, as q grows, counts only the fullest link. q is a power of two, so prices
take only multiplications, and have the same bits everywhere.
"""

from typing import NamedTuple

import numpy as np

from tightcut.solvers.collective.local_search.arrays import Records
from tightcut.solvers.collective.local_search.heap import pop, push
from tightcut.solvers.kernel import Flags, Floats, Indices, helper, kernel, subroutine

TRACE = 1e-7  # What an idle link costs beside a full one. It keeps routes short.
_NEGLIGIBLE, _PROHIBITIVE = 1e-12, 1e30  # Powers end here, before they underflow or overflow.
_WORTHWHILE = 1e-4  # A smaller part of a route's cost is not worth saving by a further route.
_CRUMB = 1e-3  # A smaller part of a pair's demand is not left behind on a route.
_HALVINGS = 12  # Of a step that overshoots.


class Network(NamedTuple):
    """The links out of node v are `leaving[first_link[v]:first_link[v + 1]]`.

    A sender is one member of one group. Sender s sits at `origin[s]`, may use the links that
    `is_open[openings[s]]` marks, and has the pairs from `first_pair[s]` up to `first_pair[s + 1]`.
    """

    first_link: Indices
    leaving: Indices
    tail: Indices
    head: Indices
    origin: Indices
    openings: Indices
    is_open: Flags
    first_pair: Indices
    receiver: Indices
    demand: Floats


class Routes(NamedTuple):
    """Pair p has the routes from `first_route[p]` up to `first_route[p + 1]`.

    Route r carries `flow[r]` over `links[first_step[r]:first_step[r + 1]]`, last link first.
    """

    first_route: Indices
    first_step: Indices
    links: Indices
    flow: Floats


class Links(NamedTuple):
    """`fill` is the load over the `capacity`. `change` is scratch space, left at zero."""

    capacity: Floats
    fill: Floats
    price: Floats
    change: Indices


@helper
def power(fill: float, squarings: int) -> float:
    for _ in range(squarings):
        if fill < _NEGLIGIBLE or fill > _PROHIBITIVE:
            break
        fill *= fill
    return fill


@subroutine
def _grow_tree(
    network: Network, sender: int, price: Floats, heap: Records, distance: Floats, via: Indices
) -> None:
    """Dijkstra's algorithm. `via` gets the last link of a cheapest route to each node, or -1."""
    for node in range(len(distance)):
        distance[node], via[node] = np.inf, -1
    is_open = network.is_open[network.openings[sender]]
    distance[network.origin[sender]] = 0.0
    push(heap, 0.0, network.origin[sender])
    while heap[0].value:
        so_far, node = pop(heap)
        if so_far > distance[node]:
            continue
        for position in range(network.first_link[node], network.first_link[node + 1]):
            link = network.leaving[position]
            head, further = network.head[link], so_far + price[link]
            if further < distance[head] and is_open[link]:
                distance[head], via[head] = further, link
                push(heap, further, head)


@kernel(
    compile_seconds=1.5,
    steps=lambda network: 200 * len(network.origin) * len(network.tail),
    indexes_only=True,
)
def grow_trees(
    network: Network, price: Floats, heap: Records, distance: Floats, via: Indices
) -> None:
    """Fill a row of `distance` and of `via` for each sender."""
    for sender in range(len(network.origin)):
        _grow_tree(network, sender, price, heap, distance[sender], via[sender])


@helper
def _cost(routes: Routes, route: int, price: Floats) -> float:
    total = 0.0
    for step in range(routes.first_step[route], routes.first_step[route + 1]):
        total += price[routes.links[step]]
    return total


@helper
def _mark(routes: Routes, route: int, change: Indices, by: int) -> None:
    for step in range(routes.first_step[route], routes.first_step[route + 1]):
        change[routes.links[step]] += by


@subroutine
def _try_shift(
    routes: Routes, route: int, links: Links, amount: float, squarings: int
) -> tuple[float, float]:
    """A route's part in the potential's slope and curvature, after shifting by `amount`."""
    slope = curvature = 0.0
    for step in range(routes.first_step[route], routes.first_step[route + 1]):
        link = routes.links[step]
        sign = links.change[link]
        if sign != 0:
            capacity = links.capacity[link]
            fill = max(_NEGLIGIBLE, links.fill[link] + sign * amount / capacity)
            steep = power(fill, squarings)
            slope += sign * (steep + TRACE) / capacity
            curvature += (steep * (1 << squarings) / fill + TRACE) / (capacity * capacity)
    return slope, curvature


@subroutine
def _load(routes: Routes, route: int, links: Links, amount: float, squarings: int) -> None:
    routes.flow[route] += amount
    for step in range(routes.first_step[route], routes.first_step[route + 1]):
        link = routes.links[step]
        links.fill[link] += amount / links.capacity[link]
        links.price[link] = (power(links.fill[link], squarings) + TRACE) / links.capacity[link]


@subroutine
def _shift(
    routes: Routes, dear: int, cheap: int, links: Links, crumb: float, squarings: int
) -> None:
    """Move flow between two routes of a pair by Newton's step, halved while it overshoots."""
    _mark(routes, dear, links.change, -1)
    _mark(routes, cheap, links.change, 1)
    held, amount, saving = routes.flow[dear], 0.0, 0.0
    for attempt in range(_HALVINGS):
        slope, curvature = _try_shift(routes, dear, links, amount, squarings)
        more_slope, more_curvature = _try_shift(routes, cheap, links, amount, squarings)
        if attempt == 0:
            saving = -(slope + more_slope)
            if saving <= 0:
                break
            amount = saving / (curvature + more_curvature)
            amount = held if amount > held - crumb else amount
        elif slope + more_slope <= saving / 2:
            if amount == held or amount + routes.flow[cheap] >= crumb:
                _load(routes, dear, links, -amount, squarings)
                _load(routes, cheap, links, amount, squarings)
            break
        else:
            amount /= 2
    _mark(routes, dear, links.change, 1)
    _mark(routes, cheap, links.change, -1)


@subroutine
def _copy_used(source: Routes, first: int, last: int, target: Routes, count: int) -> int:
    """Append those of these routes that carry flow to the target's `count`; return its new one."""
    for route in range(first, last):
        start, end = source.first_step[route], source.first_step[route + 1]
        if source.flow[route] > 0:
            at = target.first_step[count]
            for step in range(end - start):
                target.links[at + step] = source.links[start + step]
            target.flow[count], target.first_step[count + 1] = source.flow[route], at + end - start
            count += 1
    return count


@kernel(
    compile_seconds=5,
    steps=lambda network: 2000 * len(network.origin) * len(network.tail),
    indexes_only=True,
)
def sweep(
    network: Network,
    old: Routes,
    new: Routes,
    links: Links,
    squarings: int,
    start: int,
    heap: Records,
    distance: Floats,
    via: Indices,
) -> int:
    """Rewrite the routes of the pairs from `start` on. Return the first that `new` had no room for.

    Each pair gains the route of its sender's tree, and shifts flow to the cheapest that it has.
    """
    for sender in range(len(network.origin)):
        if network.first_pair[sender + 1] <= start:
            continue
        _grow_tree(network, sender, links.price, heap, distance, via)
        for pair in range(max(start, network.first_pair[sender]), network.first_pair[sender + 1]):
            first, last = old.first_route[pair], old.first_route[pair + 1]
            own = new.first_route[pair]
            steps = old.first_step[last] - old.first_step[first] + len(via)
            if own + last - first >= len(new.flow) or new.first_step[own] + steps > len(new.links):
                return pair
            fresh = _copy_used(old, first, last, new, own)
            at, link = new.first_step[fresh], via[network.receiver[pair]]
            while link >= 0:
                new.links[at] = link
                at, link = at + 1, via[network.tail[link]]
            new.flow[fresh], new.first_step[fresh + 1] = 0.0, at
            if fresh == own:
                _load(new, fresh, links, network.demand[pair], squarings)
            cheap, least = fresh, _cost(new, fresh, links.price) * (1 + _WORTHWHILE)
            for route in range(own, fresh):
                cost = _cost(new, route, links.price)
                if cost <= least:
                    cheap, least = route, cost
            for route in range(own, fresh):
                if route != cheap:
                    _shift(new, route, cheap, links, _CRUMB * network.demand[pair], squarings)
            new.first_route[pair + 1] = fresh + 1 if new.flow[fresh] > 0 else fresh
    return len(network.receiver)
