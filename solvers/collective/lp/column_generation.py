"""Solves the tree LP, pricing its columns by cheapest arborescences.

The master's prices swing from one extreme to another. Trees are therefore priced at a blend of
them with the prices that have given the best bound so far (Wentges' smoothing).
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, connected_components

from tightcut.certificates.collective.cut import crossing, cut_bound
from tightcut.formulations.collective.streams import stream
from tightcut.formulations.collective.tree_lp import Source, TreeLp
from tightcut.formulations.recovery import on_grid
from tightcut.instances.collective.problem import Phase
from tightcut.schedules.collective.schedule import Route, Schedule
from tightcut.schedules.collective.solution import Certificate
from tightcut.schedules.status import Stop
from tightcut.solvers.backends.highs import WarmLp
from tightcut.solvers.clock import Clock, OutOfTimeError
from tightcut.solvers.collective.lp.pricing import cheapest_exchanges, cheapest_trees
from tightcut.solvers.kernel import Floats

_TOLERANCE = 1e-9
SMOOTHING = (0.9, 0.5, 0.0)  # Weights of the best prices, tried in turn until a tree improves.
_CUT_TRIES = 4  # Components of the links with room, tried as a side of a cut in each round.
_PRIMAL_SIMPLEX = 4  # In HiGHS's numbering. A new column leaves the last basis primal feasible.


class ColumnGeneration:
    def __init__(self, model: TreeLp) -> None:
        self.model, self.problem, self.lp = model, model.problem, WarmLp(model.program)
        self.lp.set_options(simplex_strategy=_PRIMAL_SIMPLEX, presolve="off")
        links = self.problem.topology.links
        self.bandwidth = np.array([float(link.bandwidth / model.unit) for link in links])
        self.ends = np.array([link[:2] for link in links], dtype=np.int32).T
        self.roots: dict[tuple[int, Phase | None], list[int]] = {}
        for group, phase, node in model.source_rows:
            self.roots.setdefault((group, phase), []).append(node)
        self.streams = {
            (group, phase): stream(self.problem, group, phase or Phase.BROADCAST)
            for group, phase in self.roots
        }
        self.random = np.random.default_rng(0)
        self.centre, self.bound = self.normalised(1 / self.bandwidth), np.inf

    def add_schedule(self, schedule: Schedule) -> None:
        """Start from the trees of a schedule."""
        for root, phase, _, routes, group in schedule.trees:
            self.model.add_tree(Source(group, phase, root), [schedule.routes[i] for i in routes])

    def solve(self, clock: Clock) -> tuple[Schedule, Certificate, Stop]:
        """The best schedule and bound found. The first trees are found whatever the time."""
        for source, routes, _ in self.price(self.centre):
            self.model.add_tree(source, routes)
        stop, unlimited, cut = Stop.FINISHED, clock.unlimited(), None
        try:
            while True:
                self.lp.solve(unlimited)
                reached = -self.lp.highs.getObjectiveValue()
                clock.step("generating trees", min(1.0, reached / self.bound))
                cut = self.cut_that_stops(reached)
                if cut or not any(self.add_improving_trees(weight) for weight in SMOOTHING):
                    break
        except OutOfTimeError:
            stop = Stop.TIME_LIMIT
        schedule = self.model.decode(self.lp.exact_values(unlimited))
        if cut or self.problem.has_branching_switches:  # Heuristic pricing proves nothing.
            return schedule, Certificate(cut), stop
        duals = self.lp.exact_duals() if stop is Stop.FINISHED else on_grid((-self.centre).tolist())
        return schedule, Certificate(prices=self.model.prices(duals)), stop

    def cut_that_stops(self, reached: float) -> frozenset[int] | None:
        """A cut that allows no more than the master's algbw, if one is easily found.

        Where one exists the master's prices are highly degenerate, and would take many more
        rounds to settle. Its links are full, so its side is closed under the other links.
        """
        size, count = len(self.problem.topology.nodes), len(self.bandwidth)
        is_full = self.lp.activities()[:count] >= self.bandwidth * (1 - _TOLERANCE)
        for is_open in (~is_full, self.lp.duals()[:count] == 0):
            arcs = sparse.csr_array((np.ones(is_open.sum()), self.ends[:, is_open]), (size, size))
            _, labels = connected_components(arcs, connection="strong")
            _, firsts = np.unique(labels, return_index=True)
            for start in self.random.permutation(firsts)[:_CUT_TRIES]:
                onward = breadth_first_order(arcs, start, return_predecessors=False)
                backward = breadth_first_order(arcs.T, start, return_predecessors=False)
                for side in (
                    frozenset(onward.tolist()),
                    frozenset(range(size)) - {*backward.tolist()},
                ):
                    if crossing(self.problem, side):
                        bound = cut_bound(self.problem, side) / self.model.unit
                        if bound <= reached * (1 + 1e-13):
                            return side
        return None

    def add_improving_trees(self, smoothing: float) -> bool:
        duals = self.lp.duals()
        prices = (-duals[: len(self.bandwidth)]).clip(0)
        blend = smoothing * self.centre + (1 - smoothing) * self.normalised(prices)
        added = False
        for source, routes, (links, uses) in self.price(blend):
            value = duals[self.model.source_rows[source]]
            if prices[links] @ uses < value - _TOLERANCE * max(abs(value), prices.max()):
                added |= self.model.add_tree(source, routes)
        return added

    def price(
        self, prices: Floats
    ) -> list[tuple[Source, Sequence[Route], tuple[list[int], Floats]]]:
        """Cheap trees for every source. If their bound is the best yet, the centre moves here."""
        found, least = [], dict[Source, float]()
        for source, routes in self.cheap_trees(prices):
            uses, scale = self.model.uses(source, routes)
            links, amounts = list(uses), np.array([amount / scale for amount in uses.values()])
            found.append((source, routes, (links, amounts)))
            least[source] = min(least.get(source, np.inf), float(prices[links] @ amounts))
        cost = sum(self.message_cost(group, least) for group in range(len(self.problem.operations)))
        if cost > 1 / self.bound:
            self.centre, self.bound = prices, 1 / cost
        return found

    def with_trace(self, prices: Floats) -> Floats:
        """A trace of a price on every link breaks ties towards short routes on wide links."""
        trace = self.random.uniform(1, 2, len(prices)) * self.bandwidth.min() / self.bandwidth
        traced: Floats = prices + trace * prices.max() * _TOLERANCE / len(prices)
        return traced

    def cheap_trees(self, prices: Floats) -> Iterator[tuple[Source, Sequence[Route]]]:
        prices = self.with_trace(prices)
        for (group, phase), roots in self.roots.items():
            arcs = self.streams[group, phase]
            if phase is None:
                trees = list(cheapest_exchanges(arcs, prices))
            else:
                branching = self.problem.branching_switches(phase)
                some = {switch for switch in branching if self.random.random() < 0.5}
                trees = [
                    tree
                    for spanned in {frozenset(), frozenset(branching), frozenset(some)}
                    for tree in cheapest_trees(arcs, prices, roots, spanned, branching)
                ]
            yield from ((Source(group, phase, root), routes) for root, routes in trees)

    def message_cost(self, group: int, least: dict[Source, float]) -> float:
        operation = self.problem.operations[group]
        phases: Sequence[Phase | None] = operation.collective.phases or [None]
        absent = np.inf if len(phases) > 1 else 0  # An allreduce does without such a root.
        costs = [
            sum(least.get(Source(group, p, v), absent) for p in phases) for v in operation.members
        ]
        if operation.shards is not None:
            cost = float(np.dot([float(shard) for shard in operation.shards], costs))
        else:
            cost = min(costs) if operation.collective.phases else sum(costs)
        return float(operation.size) * cost

    def normalised(self, prices: Floats) -> Floats:
        """The same prices, scaled so that the fabric is worth 1."""
        scaled: Floats = prices / ((prices @ self.bandwidth) or 1)
        return scaled
