"""Quick proofs that a height is too low for an algbw, from counts of hops alone.

Take a rank t and a node set X around it. Price at 1 those links into X that lie on some way to t
of at most H hops. A tree that cannot reach t in time without them pays for one. With nothing to
price, this shows that H hops do not reach t at all.
"""

from collections.abc import Iterator
from fractions import Fraction
from functools import cached_property

import numpy as np

from tightcut.certificates.collective.heights import height_bound
from tightcut.instances.collective.problem import Phase, Problem
from tightcut.instances.errors import CheckError
from tightcut.schedules.collective.solution import HeightProof, HopMoat
from tightcut.solvers.collective.graphs.graph import Graph, indices
from tightcut.solvers.collective.graphs.hop_distance import FAR, Hops, hops_by_peers, hops_to
from tightcut.solvers.kernel import Flags

# Samples are enough, since any one sink gives a proof and on regular fabrics all are alike.
_SINKS_TRIED, _SINKS_OF_AN_ALLREDUCE = 24, 12
_RATES_TRIED = 3  # The commonest link rates, each of which marks the edge of a box or a rack.


def rules_out(problem: Problem, proof: HeightProof, algbw: Fraction) -> bool:
    try:
        return height_bound(problem, proof) < algbw
    except CheckError:  # Prices from a search that was cut short may prove nothing.
        return False


class HeightProver:
    """For one collective on the whole fabric. `cut` is the sending side of its limiting cut.

    With `peers`, only `reach` and `centre` are of use, since a proof cannot rest on that choice.
    """

    def __init__(
        self, problem: Problem, cut: frozenset[int] | None, peers: Flags | None = None
    ) -> None:
        self._problem, self._cut, (self._operation,) = problem, cut, problem.operations
        topology, operation = problem.topology, self._operation
        phases = operation.collective.phases or (Phase.BROADCAST,)
        self._graphs = {phase: Graph.of(topology, operation.members, phase) for phase in phases}
        self._ranks = indices(operation.members)
        self._shards = np.array([float(shard) for shard in operation.shards_or_equal])
        self._bandwidth = np.array([float(link.bandwidth) for link in topology.links])
        self._hops = {
            phase: hops_by_peers(graph, self._ranks, peers)[:, self._ranks]
            for phase, graph in self._graphs.items()
        }
        self._random = np.random.default_rng(0)

    @cached_property
    def reach(self) -> int:
        """The least height at which there is any schedule."""
        hops, operation = np.max(list(self._hops.values()), axis=0), self._operation
        if operation.demands:
            return int(hops[np.array(operation.demands, dtype=np.bool_)].max())
        if operation.collective.phases and not (operation.shards or self._problem.trees_per_root):
            return int(hops.max(axis=1).min())  # An allreduce may choose its roots.
        return int(hops[self._shards > 0].max())

    @property
    def centre(self) -> int:
        """A rank from which the furthest is nearest."""
        return int(self._ranks[np.max(list(self._hops.values()), axis=(0, 2)).argmin()])

    def too_low_for(self, algbw: Fraction, height: int) -> HeightProof | None:
        """A proof that no schedule within the height reaches `algbw`, if one is found."""
        proof = self.best_proof(height)
        return proof if proof and rules_out(self._problem, proof, algbw) else None

    def best_proof(self, height: int) -> HeightProof | None:
        if height < self.reach:
            return self._out_of_reach(height)
        if not self._operation.collective.phases:
            return None
        if self._operation.shards:
            (phase,) = self._graphs
            return self._best_at(phase, height, self._enclosures(phase, self._some_rank(), True))
        # Each root lies outside most of these, so together they bound every root's cost.
        prices: dict[int, Fraction] = {}
        moats: list[HopMoat] = []
        for _ in range(_SINKS_OF_AN_ALLREDUCE):
            for phase in self._graphs:
                near = self._enclosures(phase, self._some_rank(), False)
                if proof := self._best_at(phase, height, near):
                    prices |= {link: prices.get(link, 0) + y for link, y in proof.prices.items()}
                    moats += proof.moats
        is_useful = all(any(r not in m.deadlines for m in moats) for r in self._ranks.tolist())
        return HeightProof(height, prices, moats) if is_useful else None

    def _out_of_reach(self, height: int) -> HeightProof:
        """Free moats around far ranks, until they leave out enough roots."""
        moats: list[HopMoat] = []
        is_free = self._shards > 0 if self._operation.collective.phases else np.zeros(0, np.bool_)
        is_any_root_enough = bool(self._operation.shards or self._problem.trees_per_root)
        while is_free.any() and not (moats and is_any_root_enough):
            missed = {phase: (hops[is_free] > height).sum(0) for phase, hops in self._hops.items()}
            phase = max(missed, key=lambda phase: missed[phase].max())
            sink = int(missed[phase].argmax())
            (hops,) = hops_to(self._graphs[phase], self._ranks[[sink]])
            moats.append(self._moat(phase, height, hops))
            is_free &= self._hops[phase][:, sink] <= height
        return HeightProof(height, {}, moats)

    def _some_rank(self) -> int:
        return int(self._random.choice(self._ranks))

    def _enclosures(self, phase: Phase, rank: int, with_cut: bool) -> Iterator[Flags]:
        """What the wider links join to a rank, and the receiving side of the limiting cut."""
        graph = self._graphs[phase]
        if with_cut and self._cut is not None:
            sending = graph.flags(indices(list(self._cut)))
            yield sending if phase is Phase.REDUCE else ~sending
        rates, counts = np.unique(self._bandwidth, return_counts=True)
        for rate in rates[np.argsort(-counts, kind="stable")[:_RATES_TRIED]]:
            yield hops_to(graph, indices([rank]), self._bandwidth > rate)[0] < FAR

    def _best_at(self, phase: Phase, height: int, near: Iterator[Flags]) -> HeightProof | None:
        graph, best, least = self._graphs[phase], None, np.inf
        for inside in near:
            entering = graph.entering(inside)
            sinks = self._random.permutation(self._ranks[inside[self._ranks]])[:_SINKS_TRIED]
            is_open = np.ones(len(graph.tail), np.bool_)
            is_open[entering] = False
            for sink, within in zip(sinks, hops_to(graph, sinks, is_open), strict=True):
                ends = graph.head[entering]
                priced = entering[within[ends] + graph.is_terminal[ends] <= height]
                is_free = np.ones(len(graph.tail), np.bool_)
                is_free[priced] = False
                (hops,) = hops_to(graph, indices([sink]), is_free)
                paying = self._shards[hops[self._ranks] > height].sum()
                if paying and (bound := self._bandwidth[priced].sum() / paying) < least:
                    prices = dict.fromkeys(priced.tolist(), Fraction(1))
                    moat = self._moat(phase, height, hops)
                    best, least = HeightProof(height, prices, [moat]), bound
        return best

    def _moat(self, phase: Phase, height: int, hops: Hops) -> HopMoat:
        junctions = {*self._operation.members, *self._problem.branching_switches(phase)}
        inside = (node for node in np.flatnonzero(hops <= height).tolist() if node in junctions)
        return HopMoat({node: height - int(hops[node]) for node in inside}, Fraction(1), phase)
