"""The cheapest tree within a height, relaxed to a linear program on the layered graph.

The layered graph has a copy (v, j) of each junction v for each depth j, and an arc for each hop
from u at one depth to v at the next (or at the same, if v is a switch). For one root:

    minimise    sum of cost[a] * x[a]
    subject to  sum of x[a] over the arcs that enter a moat >= 1        toll of that moat
                x >= 0

A moat holds (v, j) for each j up to v's deadline, with some rank at the full height and without
the root. Rows are added as they are needed. The tolls are what the checker takes as a lower bound
on the cost of a tree, and a whole-number optimum gives the depths in a cheapest tree.
"""

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from tightcut.instances.collective.problem import Phase
from tightcut.schedules.collective.solution import HopMoat
from tightcut.schedules.linear_program import LinearProgram

# For each junction, the greatest depth at which it is inside a moat, or -1.
Deadlines = NDArray[np.int64]


class LayeredLp:
    """`hop_costs[u, v]` is the whole-number price of a hop. The ranks are the first junctions."""

    def __init__(
        self,
        hop_costs: Mapping[tuple[int, int], int],
        junctions: Sequence[int],
        ranks: int,
        root: int,
        height: int,
    ) -> None:
        self.junctions, self.ranks, self.root, self.height = junctions, ranks, root, height
        arcs = [
            (u, v, depth, depth + (v < ranks), cost)
            for (u, v), cost in hop_costs.items()
            # The hop from the root enters every moat that another hop to v does.
            if v != root and (u == root or cost < hop_costs.get((root, v), cost + 1))
            for depth in ([0] if u == root else range(u < ranks, height + (v >= ranks)))
        ]
        self.between_ranks = np.full((ranks, ranks), np.inf)
        *ends, costs = zip(*arcs, strict=True)
        self.tail, self.head, self.tail_depth, self.head_depth = map(np.array, ends)
        self.costs = np.array(costs, dtype=np.int64 if max(costs) < 1 << 61 else object)
        for (u, v), cost in hop_costs.items():
            if max(u, v) < ranks:
                self.between_ranks[u, v] = cost / self.unit
        self.moats: list[Deadlines] = []
        self.program = LinearProgram()

    def entering(self, deadlines: Deadlines) -> NDArray[np.int64]:
        ends_inside = self.head_depth <= deadlines[self.head]
        return np.flatnonzero(ends_inside & (self.tail_depth > deadlines[self.tail]))

    def add_moat(self, deadlines: Deadlines) -> None:
        if not self.program.variables:
            for cost in self.costs.tolist():
                self.program.add_variable(cost=Fraction(cost, self.unit))
        self.moats.append(deadlines)
        self.program.add_row(dict.fromkeys(self.entering(deadlines).tolist(), 1), lower=1)

    @property
    def unit(self) -> int:
        """The program's costs are in multiples of this."""
        return int(self.costs.max()) or 1

    def decode_depths(self, values: NDArray[np.float64], chances: NDArray[np.float64]) -> Deadlines:
        """For each rank, the first depth by which the solution reaches it with its given chance."""
        reached = np.zeros((len(self.junctions), self.height + 1))
        np.add.at(reached, (self.head, self.head_depth), values)
        depths: Deadlines = (reached.cumsum(axis=1)[: self.ranks, :-1] < chances[:, None]).sum(
            axis=1
        )
        depths[self.root] = 0
        return depths

    def decode_moats(
        self, tolls: Sequence[tuple[Deadlines, Fraction]], scale: int, phase: Phase
    ) -> Iterator[HopMoat]:
        """The moats in the fabric's own nodes, for prices that were made whole by `scale`."""
        for deadlines, toll in tolls:
            pairs = zip(self.junctions, deadlines.tolist(), strict=True)
            inside = {node: deadline for node, deadline in pairs if deadline >= 0}
            yield HopMoat(inside, toll / scale, phase, self.junctions[self.root])
