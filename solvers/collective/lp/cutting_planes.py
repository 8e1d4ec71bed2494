"""Solves the cut LP, with minimum cuts as its separation routine.

The optimum of a relaxation is an extreme point, far from the cuts that will matter. So cuts are
sought on the way to it from a point that is known to satisfy them all (in-out separation).
"""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from tightcut.formulations.collective.cut_lp import CutLp
from tightcut.formulations.collective.streams import Allocation
from tightcut.instances.exact import common_scale
from tightcut.solvers.backends.highs import WarmLp
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.graphs.graph import Graph
from tightcut.solvers.collective.graphs.min_cut import MinCuts, ViolatedCut
from tightcut.solvers.kernel import Floats

_RESOLUTION = 1 << 44  # Floats are rounded to multiples of the whole supply over this.
_TOLERANCE = 1e-8
_STEPS_OUT = (0.5, 0.5, 1)  # The parts of the way to the optimum at which cuts are sought.


class CuttingPlanes:
    def __init__(self, model: CutLp) -> None:
        self.model, self.lp = model, WarmLp(model.program)
        topology = model.problem.topology
        self.min_cuts = [MinCuts(Graph.of(topology, s.sinks, s.phase)) for s in model.streams]
        self.random = np.random.default_rng(0)
        # Nothing sent, with the links shared out evenly, satisfies every cut.
        self.inner = np.zeros(len(model.program.variables))
        even = [float(link.bandwidth / model.unit) for link in topology.links]
        for use in model.use:
            self.inner[use] = np.array(even) / (len(model.use) * (1 + model.is_mirrored))

    def solve(self, clock: Clock, known: Fraction | None = None) -> Allocation:
        """The optimal allocation and its prices.

        If the bound comes down to an algbw that is `known` to be attainable, the search ends
        there, and only the prices mean anything.
        """
        model = self.model
        while True:
            clock.step("adding cuts")
            self.lp.solve(clock)
            optimum = self.lp.values()
            is_down = known and optimum[model.algbw] <= float(known / model.unit) * (1 + 1e-9)
            if not is_down and self.separate(optimum):
                continue
            values = self.lp.exact_values(clock)
            if (known and values[model.algbw] * model.unit <= known) or not self.separate_exactly(
                values
            ):
                return model.decode(values, self.lp.exact_duals())

    def separate(self, optimum: Floats) -> bool:
        for towards in _STEPS_OUT:
            point = self.inner + towards * (optimum - self.inner)
            if self.separate_at(point):
                return True
            if towards < 1:
                self.inner = point
        return False

    def separate_at(self, point: Floats) -> bool:
        added = False
        for index, stream in enumerate(self.model.streams):
            rates = point[self.model.root_rate[stream.group]].clip(0)
            if not rates.any():
                continue
            scale = _RESOLUTION / rates.sum()
            capacity = (point[self.model.use[index]] * scale).clip(0, 2 * _RESOLUTION)
            supply = np.zeros(stream.size, dtype=np.int64)
            supply[list(stream.operation.members)] = rates * scale
            need = int(supply.sum() * (1 - _TOLERANCE))
            min_cuts = self.min_cuts[index]
            sinks = self.random.permutation(min_cuts.graph.terminals)
            added |= self.add(
                index, min_cuts.cuts_below(capacity.astype(np.int64), supply, need, sinks)
            )
        return added

    def separate_exactly(self, values: Sequence[Fraction]) -> bool:
        whole, _ = common_scale(max(value, Fraction(0)) for value in values)
        added = False
        for index, stream in enumerate(self.model.streams):
            supply = [0] * stream.size
            rates = self.model.root_rate[stream.group]
            for member, rate in zip(stream.operation.members, rates, strict=True):
                supply[member] = whole[rate]
            capacity = [whole[variable] for variable in self.model.use[index]]
            added |= self.add(index, self.min_cuts[index].violated_cuts(capacity, supply))
        return added

    def add(self, index: int, cuts: Sequence[ViolatedCut]) -> bool:
        return sum(self.model.add_cut(index, set(cut.nodes.tolist())) for cut in cuts) > 0
