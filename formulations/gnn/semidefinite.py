"""The semidefinite relaxation of splitting, in CVXPY, and its dual as an exact proof.

X[u, v] stands for "u and v share a part". With K parts, vertex weights w and J all ones:

    minimise    the sum over edges of weight(u, v) (1 - X[u, v])
    subject to  K X - J positive semidefinite,  diag X = 1,  X >= 0,
                least <= X w <= limit,
                X[u, a] + X[u, b] - X[a, b] <= 1  for chosen triangles.
"""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import cvxpy as cp
import numpy as np
from numpy.typing import NDArray

from tightcut.certificates.gnn.squares import least_part
from tightcut.instances.gnn.graph import integers
from tightcut.instances.gnn.problem import Problem
from tightcut.schedules.gnn.solution import SquaresProof

Triangle = tuple[int, int, int]  # The apex u, then a < b.

# The factor's entries are whole multiples of 1 / _GRID, with the heaviest edge weighing 1.
_GRID = 10**6
# A triangle is added if violated by more than SCS's rough solutions err, and is dropped again once
# its multiplier is next to nothing.
_VIOLATED, _IDLE = 0.02, 1e-4


class SplittingSdp:
    def __init__(self, problem: Problem, triangles: Sequence[Triangle] = ()) -> None:
        self._problem, self._triangles = problem, integers(triangles).reshape(-1, 3)
        count, parts = len(problem.ids), problem.part_count
        self._heaviest = max(problem.edge_weights)
        self._costs = np.zeros((count, count))
        self._costs[integers(problem.tails), integers(problem.heads)] = problem.edge_weights
        self._costs /= self._heaviest
        self._load_unit = int(np.linalg.norm(np.array(problem.vertex_weights, dtype=float))) + 1
        self._loads = integers(problem.vertex_weights) / self._load_unit

        self._together = together = cp.Variable((count, count), symmetric=True)
        apex, a, b = self._triangles.T
        self._diagonal = cp.diag(together) == 1
        self._signs = cp.upper_tri(together) >= 0
        self._most = together @ self._loads <= problem.limit / self._load_unit
        self._least = together @ self._loads >= least_part(problem) / self._load_unit
        self._squares = together - 1 / parts >> 0
        rows = [self._diagonal, self._signs, self._most, self._least, self._squares]
        if len(apex):
            self._closures = together[apex, a] + together[apex, b] - together[a, b] <= 1
            rows.append(self._closures)
        cut = self._costs.sum() - cp.sum(cp.multiply(self._costs, together))
        self.model = cp.Problem(cp.Minimize(cut), rows)

    def next_triangles(self, most_new: int) -> list[Triangle] | None:
        """The triangles with a multiplier, and the most violated others. None if none is."""
        together, found = self._together.value, []
        per_apex = max(1, most_new // len(together))
        for apex, row in enumerate(together):
            excess = np.triu(row[:, None] + row - together - 1, 1).ravel()
            worst = np.argpartition(-excess, min(per_apex, len(excess) - 1))[:per_apex]
            found += [(apex, *divmod(int(i), len(row))) for i in worst if excess[i] > _VIOLATED]
        kept = self._triangles[self._triangle_multipliers() > _IDLE].tolist()
        return sorted({*map(tuple, kept), *found}) if found else None

    def proofs(self) -> list[SquaresProof]:
        """Two readings of an inexact dual solution, of which either may prove more.

        One takes the solver's own semidefinite multiplier, and leaves the errors to the checker's
        0 <= X <= 1. The other takes what the linear multipliers imply, and raises its diagonal.
        """
        balance = np.ravel(self._most.dual_value - self._least.dual_value)
        implied = np.diag(np.ravel(self._diagonal.dual_value)) - self._costs
        implied += np.outer(balance, self._loads)
        implied[np.triu_indices(len(implied), 1)] -= np.ravel(self._signs.dual_value)
        apex, a, b = self._triangles.T
        for ends, sign in (((apex, a), 1), ((apex, b), 1), ((a, b), -1)):
            np.add.at(implied, ends, sign * self._triangle_multipliers())
        return [self._proof(matrix, balance) for matrix in (self._squares.dual_value, implied)]

    def _triangle_multipliers(self) -> NDArray[np.float64]:
        return np.maximum(self._closures.dual_value, 0) if len(self._triangles) else np.zeros(0)

    def _proof(self, matrix: Any, balance: NDArray[np.float64]) -> SquaresProof:
        matrix = (matrix + matrix.T) / 2
        lift = 1e-9 * (1 + np.abs(matrix).max()) - min(np.linalg.eigvalsh(matrix)[0], 0)
        factor = np.linalg.cholesky(matrix + lift * np.eye(len(matrix)))
        # The checker's unit is one of weight, and it multiplies the squares by K.
        fine = _GRID**2 * self._heaviest
        rounded = np.rint(factor * np.sqrt(fine / self._problem.part_count))
        multipliers = [round(y * fine) for y in self._triangle_multipliers().tolist()]
        triangles = zip(self._triangles.tolist(), multipliers, strict=True)
        return SquaresProof(
            _GRID**2,
            [list(map(int, row[: vertex + 1])) for vertex, row in enumerate(rounded)],
            [Fraction(round(y * fine), self._load_unit) for y in balance.tolist()],
            [(u, a, b, y) for (u, a, b), y in triangles if y],
        )
