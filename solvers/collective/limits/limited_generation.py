"""Column generation over the trees, or the all-to-all paths, within a height and among peers.

Paths are priced exactly. Trees are priced by local search and, when that finds nothing, by the
layered LP, whose tolls then prove the bound.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction

import numpy as np

from tightcut.certificates.collective.heights import height_bound
from tightcut.certificates.collective.prices import distances, priced_links
from tightcut.formulations.collective.layered_lp import LayeredLp
from tightcut.formulations.collective.tree_lp import Source, TreeLp
from tightcut.formulations.recovery import on_grid
from tightcut.instances.collective.problem import Phase
from tightcut.instances.errors import CheckError
from tightcut.schedules.collective.hops import from_compute_nodes
from tightcut.schedules.collective.schedule import Route, Schedule
from tightcut.schedules.collective.solution import HeightProof, HopMoat
from tightcut.solvers.clock import Clock, OutOfTimeError
from tightcut.solvers.collective.graphs.branching_trees import branch_in_switches
from tightcut.solvers.collective.limits.layered_pricing import ascend, solve_layered
from tightcut.solvers.collective.local_search.arrays import Lagrangian
from tightcut.solvers.collective.local_search.tree_set import StreamTreeSet
from tightcut.solvers.collective.lp.column_generation import SMOOTHING, ColumnGeneration
from tightcut.solvers.collective.lp.pricing import CheapestPaths, cheapest_exchanges_within
from tightcut.solvers.kernel import Flags, Floats

_FURTHER_SEARCHES = 4  # Local searches that must fail before the far slower layered LP is tried.
_PASSES = 2  # Of moves over all routes, in one search.
_SETTLED = 1e-7  # A tree that gains less than this part is within the solver's tolerance.


class LimitedGeneration(ColumnGeneration):
    """Hops join only `peers`, if given. Those are one choice of many, so nothing is then proved."""

    def __init__(self, model: TreeLp, height: int, peers: Flags | None = None) -> None:
        super().__init__(model)
        self.height, self.peers = min(height, len(self.problem.topology.ranks) - 1), peers
        self.proof: HeightProof | None = None
        self._proved: Fraction | float = np.inf
        self.tree_sets: list[StreamTreeSet] = []
        usable = [root for root in self.problem.topology.ranks if self._can_be_root(root)]
        for (_, phase), roots in self.roots.items():
            if phase is not None:
                # One tree of each root is improved from round to round, and one grown afresh.
                twice = [root for root in roots if root in usable] * 2
                self.tree_sets.append(
                    StreamTreeSet(self.problem, 0, phase, twice, [1] * len(twice), peers)
                )

    def _can_be_root(self, root: int) -> bool:
        operation = self.problem.operations[0]
        if operation.shards or not operation.collective.phases:
            return True
        tree_sets = (
            StreamTreeSet(self.problem, 0, phase, [root], [1], self.peers) for phase in Phase
        )
        return all(tree_set.least_height <= self.height for tree_set in tree_sets)

    def reach(self, goal: Fraction, clock: Clock) -> Schedule:
        """Generate until the algbw is `goal` or can rise no more. `proof` then says why."""
        for source, routes, _ in self.price(self.centre):
            self.model.add_tree(source, routes)
        unlimited, target = clock.unlimited(), float(goal / self.model.unit)
        # The search for trees is random, so it may be luckier if it is repeated.
        searches = [*SMOOTHING, *[0.0] * _FURTHER_SEARCHES] if self.tree_sets else SMOOTHING
        try:
            while True:
                self.lp.solve(unlimited)
                reached = -self.lp.highs.getObjectiveValue()
                if reached >= target * (1 - 1e-12):
                    break
                clock.step(f"generating trees of height {self.height}", reached / target)
                if any(self.add_improving_trees(weight) for weight in searches):
                    continue
                if self.peers is not None:
                    break
                prices = self.model.prices(self.lp.exact_duals())
                if not self._prove(prices, clock):
                    break
        except OutOfTimeError:
            self.lp.solve(unlimited)
            if self.peers is None:
                self._prove(self.model.prices(on_grid((-self.centre).tolist())), clock)
        return self.model.decode(self.lp.exact_values(unlimited))

    def cheap_trees(self, prices: Floats) -> Iterator[tuple[Source, Sequence[Route]]]:
        if not self.tree_sets:
            arcs, traced = self.streams[0, None], self.with_trace(prices)
            for root, routes in cheapest_exchanges_within(arcs, traced, self.height, self.peers):
                yield Source(0, None, root), routes
        nothing = np.zeros(len(prices), np.int64)
        for tree_set in self.tree_sets:
            allowed = self._allowed_route(tree_set.phase, prices)
            # The search adds noise of a fixed size, so the scale sets how greedy it is.
            scaled = prices / (prices.max() or 1) * 10 ** self.random.uniform(0.5, 4)
            everyone = np.arange(len(tree_set.trees.root))
            tree_set.trees.routes[len(everyone) // 2 :] = 0
            # With every link overloaded, a move is tried at every route.
            lagrangian = Lagrangian(
                load=nothing + (1 << 40), capacity=nothing, price=scaled, penalty=0.0
            )
            tree_set.lower(lagrangian, self.height, everyone)
            for _ in range(_PASSES):
                tree_set.improve(lagrangian, self.height, everyone)
            for root, own in zip(tree_set.trees.root.tolist(), tree_set.trees.routes, strict=True):
                yield self._shaped(tree_set.phase, root, [*map(allowed, tree_set.routes_of(own))])

    def _allowed_route(self, phase: Phase, prices: Floats) -> Callable[[Route], Route]:
        """The local search knows nothing of native routes, so each hop takes the cheapest."""
        if not self.problem.native_routes:
            return lambda route: route
        ranks = self.problem.topology.ranks
        paths = CheapestPaths(self.streams[0, phase], self.with_trace(prices), ranks, through=False)
        return lambda route: paths.route(ranks.index(route[0]), ranks.index(route[-1]))

    def _shaped(self, phase: Phase, root: int, routes: list[Route]) -> tuple[Source, list[Route]]:
        """Branch in the switches that can, unless that makes peers of ranks that may not be."""
        if branching := self.problem.branching_switches(phase):
            ranks = set(self.problem.topology.ranks)
            branched = branch_in_switches(routes, ranks, branching)
            hops = from_compute_nodes(branched, ranks)
            if self.peers is None or all(self.peers[hop[0], hop[-1]] for hop in hops):
                routes = branched
        return Source(0, phase, root), routes

    def _prove(self, prices: dict[int, Fraction], clock: Clock) -> bool:
        """Bound the cost of every root's trees. Return whether that turned up a better tree.

        Once the time is up only dual ascent is used, which is quick.
        """
        ranks, moats, is_improved = self.problem.topology.ranks, list[HopMoat](), False
        onward, _, scale = priced_links(self.problem, prices)
        values = self.lp.exact_duals()
        floats = np.array([float(prices.get(link, 0)) for link in range(len(self.bandwidth))])
        for tree_set in self.tree_sets:
            phase = tree_set.phase
            junctions = [*ranks, *sorted(self.problem.branching_switches(phase))]
            position = {node: index for index, node in enumerate(junctions)}
            costs = {
                (position[start], position[end]): price
                for start in junctions
                for end, price in distances(onward[phase], start, position.keys()).items()
                if end in position and end != start
            }
            paths = CheapestPaths(
                self.streams[0, phase], self.with_trace(floats), ranks, through=False
            )
            for root in self.roots[0, phase]:
                model = LayeredLp(costs, junctions, len(ranks), position[root], self.height)
                enough = values[self.model.source_rows[Source(0, phase, root)]] * scale
                priced = ascend(model, enough)
                if priced.total < enough:
                    with suppress(OutOfTimeError):
                        clock.step(f"proving the bound for height {self.height}")
                        priced = solve_layered(model, priced, enough, clock)
                moats += model.decode_moats(priced.tolls, scale, phase)
                if priced.hops and sum(costs[hop] for hop in priced.hops) < enough * (1 - _SETTLED):
                    routes = [paths.route(*hop) for hop in priced.hops]
                    is_improved |= self.model.add_tree(*self._shaped(phase, root, routes))
        proof = HeightProof(self.height, prices, moats)
        with suppress(CheckError):  # Prices from a search that was cut short may prove nothing.
            if (bound := height_bound(self.problem, proof)) < self._proved:
                self.proof, self._proved = proof, bound
        return is_improved
