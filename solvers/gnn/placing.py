"""Chooses the rank of each part, for the least time of the certified all-to-all.

This is a Benders decomposition. The link prices that certify one placement's schedule bound the
time of every placement: it is at least the sum of traffic times the price of the cheapest path,
over the total price of the links. So the next placement tried is the one with the least bound.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import permutations
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from tightcut.instances.collective.topology import Topology
from tightcut.schedules.collective.solution import Certificate
from tightcut.solvers.clock import Clock
from tightcut.solvers.kernel import Floats, Indices

MAX_ENUMERATED = 400_000  # Up to so many placements, the bound of every one is kept.
# Each try solves an all-to-all. Without enumeration the next is found by local search, from the
# best placement and from random ones, and further tries seldom gain.
_MOST_TRIES, _MOST_LOCAL_TRIES, _RESTARTS = 200, 12, 8
_TIE = 1 - 1e-7  # A bound this near to a time differs from it only by rounding.
_MEAN_WEIGHT = 0.1  # The local search breaks ties in the greatest bound by the mean of the bounds.

# The time of a placement, as traffic over bandwidth, and the certificate of its schedule.
Evaluate = Callable[[Sequence[int]], tuple[Fraction, Certificate]]


class Placed(NamedTuple):
    """`is_exhaustive` if every other placement was tried or ruled out, in floating point."""

    ranks: tuple[int, ...]
    is_exhaustive: bool


def best_placement(
    traffic: Indices, topology: Topology, evaluate: Evaluate, seed: int, clock: Clock
) -> Placed:
    """The first placement tried is part p on rank p."""
    parts, ranks = len(traffic), len(topology.ranks)
    placements = None
    if math.perm(ranks, parts) <= MAX_ENUMERATED:
        placements = np.array(list(permutations(range(ranks), parts)), dtype=np.int64)
        bounds = np.zeros(len(placements))
    bandwidths = np.array([float(link.bandwidth) for link in topology.links])
    cuts = [_benders_cut(topology, bandwidths**-2.0)]  # To start with, slow links are dear.
    times: dict[tuple[int, ...], Fraction] = {}
    trial, rng = np.arange(parts), np.random.default_rng(seed)
    for _ in range(_MOST_LOCAL_TRIES if placements is None else _MOST_TRIES):
        clock.report("placing the parts")
        tried = tuple(trial.tolist())
        times[tried], certificate = evaluate(tried)
        cuts += [_benders_cut(topology, prices) for prices in _link_prices(topology, certificate)]
        best = min(times, key=times.__getitem__)
        if placements is None:
            starts = [np.array([*best, *sorted({*range(ranks)} - {*best})])]
            starts += [rng.permutation(ranks) for _ in range(_RESTARTS)]
            found = [_descend(traffic, np.array(cuts), start, clock) for start in starts]
            untried = [pair for pair in found if tuple(pair[1].tolist()) not in times]
            bound, trial = min(untried, key=lambda pair: pair[0], default=(math.inf, trial))
        else:
            bounds[(placements == trial).all(axis=1)] = math.inf
            while cuts:
                np.maximum(bounds, _bounds(traffic, cuts.pop(), placements), out=bounds)
            bound, trial = bounds.min(), placements[bounds.argmin()]
        if bound >= _TIE * times[best]:
            return Placed(best, placements is not None)
        if not clock.seconds_left:
            break
    return Placed(best, False)


def _link_prices(topology: Topology, certificate: Certificate) -> list[Floats]:
    found = []
    if prices := certificate.prices:
        found.append([float(prices.get(index, 0)) for index in range(len(topology.links))])
    if side := certificate.cut:
        found.append([float(a in side and b not in side) for a, b, *_ in topology.links])
    return [np.array(prices) for prices in found if any(prices)]


def _benders_cut(topology: Topology, prices: Floats) -> Floats:
    """A Benders cut: the cheapest path between each two ranks, over the price of all links."""
    sources, targets, bandwidths, _ = zip(*topology.links, strict=True)
    lengths = prices / (prices @ np.array(bandwidths, dtype=float)) + 1e-300
    network = csr_array((lengths, (sources, targets)), shape=(len(topology.nodes),) * 2)
    ranks = np.array(topology.ranks)
    distances: Floats = dijkstra(network, indices=ranks)[:, ranks]
    return np.minimum(distances, 1e100)


def _bounds(traffic: Indices, cut: Floats, placements: Indices) -> Floats:
    """The lower bound that one Benders cut gives for the time of each placement."""
    total = np.zeros(len(placements))
    for sender, row in enumerate(traffic):
        total += cut[placements[:, [sender]], placements] @ row
    return total


def _descend(traffic: Indices, cuts: Floats, order: Indices, clock: Clock) -> tuple[float, Indices]:
    """Swap ranks while that lowers the bounds. The parts take the first ranks of `order`."""
    parts, everyone = len(traffic), np.arange(len(order))

    def score(orders: Indices) -> tuple[Floats, Floats]:
        bounds = np.array([_bounds(traffic, cut, orders[:, :parts]) for cut in cuts])
        return bounds.max(axis=0), bounds.max(axis=0) + _MEAN_WEIGHT * bounds.mean(axis=0)

    (bound,), (least,) = score(order[None])
    has_improved = True
    while has_improved and clock.seconds_left:
        has_improved = False
        for part in range(parts):
            swapped = np.tile(order, (len(order), 1))
            swapped[everyone, everyone], swapped[:, part] = order[part], order
            bounds, scores = score(swapped)
            if scores[choice := scores.argmin()] < _TIE * least:
                order, bound, least = swapped[choice], bounds[choice], scores[choice]
                has_improved = True
    return float(bound), order[:parts]
