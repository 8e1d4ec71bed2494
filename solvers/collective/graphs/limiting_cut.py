"""The greatest rate that every cut allows, found exactly.

Node v broadcasts weight[v] * x. A node set X that holds a terminal must take in all that starts
outside it, so x <= (capacity entering X) / (weight outside X).
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from tightcut.certificates.collective.cut import greatest_tree_rate
from tightcut.instances.exact import common_scale
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.graphs.graph import Graph, Packing, indices
from tightcut.solvers.collective.graphs.min_cut import MinCuts
from tightcut.solvers.kernel import Indices

STAGE = "finding the limiting cut"
_CUTS_WEIGHED = 16  # The most violated cut need not have the least ratio, so a few are compared.


class RateCut(NamedTuple):
    """The `rate` x that a cut allows; `inside` is its receiving side."""

    rate: Fraction
    inside: Indices


class RateProblem:
    """A graph with exact capacities, and a whole-number weight for each node."""

    def __init__(self, graph: Graph, capacity: Sequence[Fraction], weight: Sequence[int]) -> None:
        self.graph, self.weight, self.total_weight = graph, list(weight), sum(weight)
        self.capacity, self.scale = common_scale(capacity)
        self.min_cuts = MinCuts(graph)

    def cut(self, inside: Indices) -> tuple[list[int], int]:
        """The scaled capacities that enter a node set, and the weight outside it."""
        arcs = self.graph.entering(self.graph.flags(inside)).tolist()
        outside = self.total_weight - sum(self.weight[node] for node in inside.tolist())
        return [self.capacity[arc] for arc in arcs], outside

    def limit(self, inside: Indices) -> RateCut:
        entering, outside = self.cut(inside)
        return RateCut(Fraction(sum(entering), outside * self.scale), inside)

    def violated(self, rate: Fraction) -> list[Indices]:
        """Cuts that do not allow `rate`; none if all do."""
        units, scale = (rate * self.scale).as_integer_ratio()
        capacity, supply = [c * scale for c in self.capacity], [w * units for w in self.weight]
        return [cut.nodes for cut in self.min_cuts.violated_cuts(capacity, supply)]

    def in_trees(self, tree_rate: Fraction, trees_per_weight: int) -> Packing:
        """The instance for trees of one rate. Capacities are rounded down to whole trees."""
        units, scale = (tree_rate * self.scale).as_integer_ratio()
        capacity = [amount * scale // units for amount in self.capacity]
        return Packing(self.graph, capacity, [w * trees_per_weight for w in self.weight])

    def weakest_terminal(self) -> RateCut:
        """The least limit among the cuts around single terminals."""
        ingress = [0] * self.graph.size
        for head, amount in zip(self.graph.head.tolist(), self.capacity, strict=True):
            ingress[head] += amount
        receivers = [n for n in self.graph.terminals.tolist() if self.weight[n] < self.total_weight]
        node = min(
            receivers, key=lambda n: Fraction(ingress[n], self.total_weight - self.weight[n])
        )
        return self.limit(indices([node]))


def least_cut(problem: RateProblem, clock: Clock) -> RateCut:
    """Newton's method (Dinkelbach): lower x to the ratio of a violated cut until none is left.

    >>> triangle = Graph(3, indices([0, 1, 2]), indices([1, 2, 0]), indices([0, 1, 2]))
    >>> capacity = [Fraction(6), Fraction(5), Fraction(6)]
    >>> least_cut(RateProblem(triangle, capacity, weight=[1, 1, 1]), Clock())
    RateCut(rate=Fraction(5, 2), inside=array([2]))
    """
    limit = problem.weakest_terminal()
    while limit.rate and (cuts := problem.violated(limit.rate)):
        clock.step(STAGE)
        limit = min(map(problem.limit, cuts[:_CUTS_WEIGHED]), key=lambda cut: cut.rate)
    return limit


def least_cut_by_bisection(problem: RateProblem, clock: Clock) -> RateCut:
    """ForestColl's search. Two different ratios lie at least 1 / (scale * weight^2) apart."""
    limit = problem.weakest_terminal()
    allowed, refused = Fraction(0), limit.rate
    while (refused - allowed) * problem.scale * problem.total_weight**2 >= 1:
        clock.step(STAGE)
        middle = (allowed + refused) / 2
        if cuts := problem.violated(middle):
            refused, limit = middle, problem.limit(cuts[0])
        else:
            allowed = middle
    return limit


def least_cut_in_trees(problem: RateProblem, trees_per_weight: int, clock: Clock) -> RateCut:
    """The greatest rate of one tree at which the rounded-down capacities pass every cut."""

    def limit_in_trees(inside: Indices) -> RateCut:
        entering, outside = problem.cut(inside)
        bandwidths = [Fraction(amount, problem.scale) for amount in entering]
        return RateCut(greatest_tree_rate(bandwidths, outside * trees_per_weight), inside)

    limit = limit_in_trees(least_cut(problem, clock).inside)
    while True:
        clock.step(STAGE)
        packing = problem.in_trees(limit.rate, trees_per_weight)
        cuts = problem.min_cuts.violated_cuts(packing.capacity, packing.supply)
        if not cuts:
            return limit
        limit = min(
            (limit_in_trees(cut.nodes) for cut in cuts[:_CUTS_WEIGHED]), key=lambda cut: cut.rate
        )


def exact_tree_count(problem: RateProblem, rate: Fraction, capacity: Sequence[int]) -> int:
    """The least k for which each of these scaled capacities is a whole number of trees of x / k."""
    return math.lcm(*{(amount / (rate * problem.scale)).denominator for amount in set(capacity)})


def small_tree_count(problem: RateProblem, rate: Fraction, clock: Clock) -> int:
    """A small k at which trees of x / k still reach the rate x after rounding down.

    Only the links of tight cuts must hold a whole number of trees; elsewhere it is enough for the
    rounding to stay within the slack. The search ends at the latest where nothing is rounded.
    """
    exact = exact_tree_count(problem, rate, problem.capacity)
    step = count = 1
    while count < exact:
        clock.step("choosing the number of trees")
        packing = problem.in_trees(rate / count, count)
        cuts = problem.min_cuts.violated_cuts(packing.capacity, packing.supply)
        if not cuts and not problem.graph.overdrawn_switches(packing.capacity):
            return count
        for cut in cuts[:_CUTS_WEIGHED]:
            if problem.limit(cut.nodes).rate == rate:
                step = math.lcm(step, exact_tree_count(problem, rate, problem.cut(cut.nodes)[0]))
        count = step * (count // step + 1) if count < 8 * step else step * (2 * count // step)
    return exact
