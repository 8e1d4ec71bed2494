"""Packs trees optimistically: grow them within the cuts known, and test afterwards.

Trees are taken off the instance one after another. After a batch of them, minimum cuts test
Edmonds' condition on what remains. Any violated cuts become known, and trees are put back, newest
first, until no known cut is violated. Taking trees never restores slack, so a batch whose
remainder passes was sound at every step.

What remains after a test has passed is an instance of the same problem. If growth keeps failing
it goes to ForestColl's algorithm, which keeps the whole polynomial.
"""

import logging
from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from tightcut.schedules.collective.schedule import Route
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.graphs.graph import Graph, PackedTree, Packing
from tightcut.solvers.collective.graphs.min_cut import MinCuts
from tightcut.solvers.collective.packing import by_local_flows
from tightcut.solvers.collective.packing.by_rerouting import pack_by_rerouting
from tightcut.solvers.collective.packing.forestcoll import pack_by_forestcoll
from tightcut.solvers.collective.packing.growth import Grower, GrownTree
from tightcut.solvers.collective.packing.known_cuts import KnownCuts
from tightcut.solvers.kernel import Amounts, amounts

FEW_NODES = 64  # Beyond, one root's trees grow too unevenly to be peeled one by one.
MANY_SWITCHES = 32  # Splitting off more takes longer than trying fitter first.
MAX_BATCH = 64  # Trees between two tests. A failed test may undo them all.
MIN_PATIENCE = 20  # Failures in a row before peeling gives up, beside one for each tree left.
STEPS_PER_ARC = 500  # Never reached in practice; it keeps the running time polynomial.
_TESTED_BITS = 56  # Of the trees that are left, so that a test runs in compiled code.
_WIDENINGS = 8  # The first widening is this part of what the trees that are left would need.
# About how long it takes to list, check and save a route, and to grow a tree past an arc.
_ROUTE_SECONDS, _ARC_SECONDS = 3e-6, 3e-7

OnHaste = Callable[[], None]

log = logging.getLogger("tightcut")


def pack_by_peeling(
    packing: Packing, clock: Clock, on_haste: OnHaste | None = None
) -> list[PackedTree]:
    """With `on_haste`, the last trees may overload links to end in time. It is then called."""
    graph = packing.graph
    if graph.size > FEW_NODES and by_local_flows.applies_to(packing):
        return by_local_flows.pack_by_local_flows(packing, clock)
    peeler = _Peeler(packing)
    if not peeler.peel(clock, may_hurry=on_haste is not None) and on_haste:
        on_haste()
        peeler.finish_in_haste(clock.overtime())
    trees = [PackedTree(tree.root, tree.copies, _routes(graph, tree)) for tree in peeler.taken]
    if peeler.supply.any():
        log.debug("peeling leaves %d trees", peeler.supply.sum())
        rest = Packing(graph, peeler.capacity.tolist(), peeler.supply.tolist())
        has_many_switches = graph.size - len(graph.terminals) > MANY_SWITCHES
        rerouted = pack_by_rerouting(rest, clock) if has_many_switches else None
        trees += rerouted or pack_by_forestcoll(rest, clock)
    return trees


def largest_amount(packing: Packing) -> int:
    """No number that peeling computes is larger."""
    return sum(packing.capacity) + packing.graph.size * sum(packing.supply)


class _Peeler:
    def __init__(self, packing: Packing) -> None:
        self.packing, self.graph = packing, packing.graph
        self.capacity = amounts(packing.capacity, largest_amount(packing))
        self.supply = amounts(packing.supply, largest_amount(packing))
        self.cuts = KnownCuts(self.graph, self.capacity.dtype)
        self.min_cuts = MinCuts(self.graph)
        self.grower = Grower(self.graph, self.capacity)
        self.taken: list[GrownTree] = []
        self.tested = 0  # The first trees taken, whose remainder has passed a test.
        self.random = np.random.default_rng(0)
        # In a shuffled order the roots still to be served stay spread over the fabric.
        self.turns = self.random.permutation(self.graph.terminals)

    def peel(self, clock: Clock, *, may_hurry: bool) -> bool:
        """Take trees until none is left or growth gives up. What remains has passed a test.

        Return False instead if it `may_hurry`, and there is just time to finish in haste.
        """
        total, roots = int(self.supply.sum()), np.count_nonzero(self.supply)
        self.learn_nearly_tight_cuts()
        batch, failures, least_left, is_blind = 1, 0, total, False
        for step in range(int(STEPS_PER_ARC * len(self.capacity))):
            left = int(self.supply.sum())
            if self.tested == len(self.taken) and left < least_left:
                failures, least_left = 0, left
            # The fewer trees are left, the cheaper it is to finish by the polynomial algorithm.
            if not left or failures > MIN_PATIENCE + min(left, len(self.graph.terminals)):
                break
            # Until each root has had a turn, haste would be no faster.
            if may_hurry and step > roots and clock.seconds_left < self.seconds_to_finish():
                return False
            clock.step("packing trees", 1 - left / total)
            tree = self.grow(shuffled=is_blind)
            if not tree.copies:
                is_blind = not self.test(tree)
                batch, failures = 1, failures + 1
                continue
            self.take(tree)
            is_blind = False
            if len(self.taken) - self.tested < batch:
                continue
            if self.test():
                batch, failures = max(1, batch // 2), failures + 1
            else:
                batch = min(2 * batch, MAX_BATCH)
        while self.test(exactly=True):
            pass
        return True

    def seconds_to_finish(self) -> float:
        roots = np.count_nonzero(self.supply)
        routes = (len(self.taken) + roots) * len(self.graph.terminals)
        return float(_ROUTE_SECONDS * routes + _ARC_SECONDS * roots * len(self.capacity))

    def finish_in_haste(self, clock: Clock) -> None:
        """One more tree for each root, whatever the cuts. All links widen when one is stuck."""
        no_cuts, left = KnownCuts(self.graph, self.capacity.dtype), int(self.supply.sum())
        parts, plenty = _WIDENINGS * sum(self.packing.supply), self.graph.size * left
        extra = np.array([-(-full * left // parts) for full in self.packing.capacity], dtype=object)
        for root in self.turns.tolist():
            while copies := int(self.supply[root]):
                clock.step("packing the last trees in haste")
                tree = self.grower.grow(root, copies, self.capacity, no_cuts)
                if 2 * tree.copies > copies:  # Not halved, though a long amount is rounded down.
                    self.taken.append(tree._replace(copies=copies))
                    self.account(root, *self.cost_of(tree), copies)
                    self.capacity[self.capacity < 0] = 0
                else:
                    self.capacity[:] = np.minimum(self.capacity + extra, plenty)
                    extra += extra // 2

    def learn_nearly_tight_cuts(self) -> None:
        """Start from each root's own way out, and the cuts that are short of a larger need."""
        for root in np.flatnonzero(self.supply):
            self.cuts.add(np.arange(self.graph.size) != root, self.capacity, self.supply)
        total = int(self.supply.sum())
        for cut in self.min_cuts.cuts_below(self.capacity, self.supply, total + total // 4 + 1):
            if 1 < len(cut.nodes) < self.graph.size:
                self.cuts.add(self.graph.flags(cut.nodes), self.capacity, self.supply)

    def grow(self, *, shuffled: bool) -> GrownTree:
        root, noise = int(self.turns[self.supply[self.turns].argmax()]), None
        if shuffled:
            root = int(self.random.choice(np.flatnonzero(self.supply)))
            noise = self.random.random(len(self.capacity))
        return self.grower.grow(root, int(self.supply[root]), self.capacity, self.cuts, noise)

    def take(self, tree: GrownTree) -> None:
        """Take as many copies of the tree as its root, the capacities and the known cuts allow."""
        uses, paid = self.cost_of(tree)
        limits = [self.supply[tree.root]]
        for available, needed in ((self.capacity, uses), (self.cuts.slack, paid)):
            limits.append((available[needed > 0] // needed[needed > 0]).min(initial=limits[0]))
        self.taken.append(tree._replace(copies=int(min(limits))))
        self.account(tree.root, uses, paid, self.taken[-1].copies)

    def test(self, stuck: GrownTree | None = None, *, exactly: bool = False) -> bool:
        """Test what remains, or would remain beside a stuck tree. Return whether cuts were learnt.

        Trees are then put back until no known cut is violated. Unless `exactly`, amounts beyond 64
        bits are rounded in the remainder's favour. A cut that this hides shows once less is left.
        """
        capacity, supply, reached = self.capacity, self.supply, None
        if stuck is not None:
            capacity, supply = capacity - self.cost_of(stuck)[0], supply.copy()
            supply[stuck.root] -= 1
            reached = np.append(self.graph.head[stuck.arcs[stuck.ends - 1]], stuck.root)
        need = int(self.supply.sum())
        if capacity.dtype == object:
            unit = 1 if exactly or stuck is not None else 1 + (need >> _TESTED_BITS)
            need //= unit
            capacity, supply = (
                amounts(np.minimum(-(-own // unit), need).tolist(), 2 * need)
                for own in (capacity, supply)
            )
        violated = self.min_cuts.cuts_below(capacity, supply, need, partial_tree=reached)
        for cut in violated:
            self.cuts.add(self.graph.flags(cut.nodes), self.capacity, self.supply)
        if not violated:
            self.tested = len(self.taken)
        while self.cuts.slack.min() < 0:
            tree = self.taken.pop()
            self.account(tree.root, *self.cost_of(tree), -tree.copies)
        self.tested = min(self.tested, len(self.taken))
        return bool(violated)

    def cost_of(self, tree: GrownTree) -> tuple[Amounts, Amounts]:
        uses = np.bincount(tree.arcs, minlength=len(self.capacity))
        return uses.astype(self.capacity.dtype, copy=False), self.cuts.paid_entries(
            tree.root, tree.arcs
        )

    def account(self, root: int, uses: Amounts, paid: Amounts, copies: int) -> None:
        self.supply[root] -= copies
        self.capacity -= uses * copies
        self.cuts.slack[:] -= paid * copies


def _routes(graph: Graph, tree: GrownTree) -> Iterator[Route]:
    ends = tree.ends + np.arange(1, len(tree.ends) + 1)
    starts = np.concatenate([[0], tree.ends[:-1]])
    nodes = np.insert(graph.head[tree.arcs], starts, graph.tail[tree.arcs[starts]])
    flat = tuple(graph.node_objects[nodes])
    yield from [flat[start:end] for start, end in pairwise([0, *ends.tolist()])]
