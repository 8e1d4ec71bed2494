"""HiGHS kept warm on a program that grows, with its answers made exact."""

from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Any

import highspy
import numpy as np

from tightcut.formulations.recovery import (
    Basis,
    duals_at,
    exact_activities,
    infeasibility,
    values_at,
)
from tightcut.instances.errors import TightcutError
from tightcut.schedules.linear_program import Exact, LinearProgram
from tightcut.solvers.clock import Clock, OutOfTimeError
from tightcut.solvers.kernel import Floats

_STATUS = highspy.HighsModelStatus
_DUAL_SIMPLEX = 1  # In HiGHS's numbering, and its default.
_MAX_REFINEMENTS = 6
_FAR = 10**12  # A limit this far away is as good as none.

Limits = tuple[Exact | None, Exact | None]


class SolverFailedError(TightcutError):
    """A solver ended with neither an answer nor a proof that there is none."""


class UnboundedError(TightcutError):
    """The objective of a linear program can be made as low as one likes."""


class WarmLp:
    """The continuous relaxation of `program`. Each solve starts from the basis of the last."""

    def __init__(self, program: LinearProgram) -> None:
        self.program, self.highs = program, highspy.Highs()
        self.highs.silent()
        self.set_options(primal_feasibility_tolerance=1e-9, dual_feasibility_tolerance=1e-9)

    def set_options(self, **options: object) -> None:
        for name, value in options.items():
            if self.highs.setOptionValue(name, value) == highspy.HighsStatus.kError:
                raise SolverFailedError(f"HiGHS refused the option {name}={value}")

    def load_additions(self) -> None:
        """Pass on the variables and rows that the program has gained."""
        variables = self.program.variables[self.highs.getNumCol() :]
        known_rows = self.highs.getNumRow()
        columns = [{i: a for i, a in v.column.items() if i < known_rows} for v in variables]
        costs = np.array([float(variable.cost) for variable in variables])
        limits = _float_limits(variable[:2] for variable in variables)
        self.highs.addCols(len(variables), costs, *limits, *_compressed(columns))
        rows = self.program.rows[known_rows:]
        limits = _float_limits(row[1:] for row in rows)
        self.highs.addRows(len(rows), *limits, *_compressed([row.terms for row in rows]))

    def solve(self, clock: Clock) -> bool:
        """Return whether the relaxation is feasible."""
        self.load_additions()
        for _ in range(2):
            # HiGHS counts its time limit from its first run.
            self.set_options(time_limit=self.highs.getRunTime() + clock.seconds_left)
            self.highs.run()
            status = self.highs.getModelStatus()
            if status == _STATUS.kTimeLimit:
                raise OutOfTimeError
            if status in (_STATUS.kOptimal, _STATUS.kInfeasible):
                return bool(status == _STATUS.kOptimal)
            # A bad basis is the usual cause. The primal method also takes a long step for a ray.
            self.highs.clearSolver()
            self.set_options(simplex_strategy=_DUAL_SIMPLEX)
        if status == _STATUS.kUnbounded:
            raise UnboundedError("the linear program is unbounded")
        raise SolverFailedError(f"HiGHS stopped with '{self.highs.modelStatusToString(status)}'")

    def values(self) -> Floats:
        return np.array(self.highs.getSolution().col_value)

    def activities(self) -> Floats:
        return np.array(self.highs.getSolution().row_value)

    def duals(self) -> Floats:
        return np.array(self.highs.getSolution().row_dual)

    def infeasibility_ray(self) -> Floats:
        _, found, ray = self.highs.getDualRay()
        return np.array(ray) if found else np.zeros(len(self.program.rows))

    def set_limits(self, limits: Mapping[int, Limits]) -> None:
        indices = np.array(list(limits), dtype=np.int32)
        self.highs.changeColsBounds(len(limits), indices, *_float_limits(limits.values()))

    def exact_duals(self) -> list[Fraction]:
        return duals_at(self.program, self._basis(), self.duals().tolist())

    def exact_values(self, clock: Clock) -> list[Fraction]:
        """The optimum in fractions, by iterative refinement.

        If the last basis is feasible only to within the solver's tolerance, the program is moved
        to that point and magnified until the solver sees the fault, and solved again.
        """
        values = self.values().tolist()
        for _ in range(_MAX_REFINEMENTS):
            point = values_at(self.program, self._basis(), values)
            if not (fault := infeasibility(self.program, point)):
                break
            self._move_origin(point, 1 / Fraction(fault))
            try:
                self.solve(clock)
                values = [
                    float(x + step * fault) for x, step in zip(point, self.values(), strict=True)
                ]
                basis = self.highs.getBasis()
            finally:
                self._move_origin([Fraction(0)] * len(point), Fraction(1))
            self.highs.setBasis(basis)
            self.solve(clock)
        return point

    def _move_origin(self, origin: Sequence[Fraction], zoom: Fraction) -> None:
        def moved(limits: Limits, by: Fraction) -> Limits:
            lower, upper = (None if limit is None else (limit - by) * zoom for limit in limits)
            return (
                None if lower is None or (zoom > 1 and lower < -_FAR) else lower,
                None if upper is None or (zoom > 1 and upper > _FAR) else upper,
            )

        variables, rows = self.program.variables, self.program.rows
        self.set_limits({j: moved(v[:2], origin[j]) for j, v in enumerate(variables)})
        pairs = zip(rows, exact_activities(self.program, origin), strict=True)
        limits = _float_limits(moved(row[1:], activity) for row, activity in pairs)
        self.highs.changeRowsBounds(len(rows), np.arange(len(rows), dtype=np.int32), *limits)

    def _basis(self) -> Basis:
        basis, basic = self.highs.getBasis(), highspy.HighsBasisStatus.kBasic
        return Basis([s == basic for s in basis.col_status], [s == basic for s in basis.row_status])


def _float_limits(limits: Iterable[Limits]) -> tuple[Floats, Floats]:
    pairs = [
        (-np.inf if a is None else float(a), np.inf if b is None else float(b)) for a, b in limits
    ]
    lower, upper = np.array(pairs).reshape(-1, 2).T
    return lower.copy(), upper.copy()


def _compressed(lines: Sequence[Mapping[int, Exact]]) -> tuple[Any, ...]:
    """Rows or columns as HiGHS takes them: the count of entries, starts, indices and values."""
    starts = np.cumsum([0, *map(len, lines)], dtype=np.int32)
    indices = np.array([index for line in lines for index in line], dtype=np.int32)
    values = np.array([float(value) for line in lines for value in line.values()])
    return len(indices), starts[:-1], indices, values
