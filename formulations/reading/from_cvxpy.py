"""A CVXPY problem in exact arithmetic, by way of its standard form: min c.x, A x = b, G x <= h."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import cvxpy as cp
import numpy as np

from tightcut.formulations.reading.base import Reading
from tightcut.formulations.reading.numbers import ExactNumbers
from tightcut.schedules.changed_model import MAXIMISE, MINIMISE, ChangedModel, Key
from tightcut.schedules.linear_program import LinearProgram

_LINEAR_CONSTRAINTS = ("Equality", "Inequality", "Zero", "NonNeg", "NonPos")


class CvxpyReading(Reading):
    """`names` gives those of the entries of some variables and constraints, by CVXPY's id."""

    def __init__(
        self, problem: Any, numbers: ExactNumbers, names: Mapping[int, Sequence[Key]] = {}
    ) -> None:
        linear, self.left_out = _linear_part(problem)
        data = linear.get_problem_data(cp.SCIPY)[0]
        standard, self._size = data["param_prob"], len(data["c"])
        self._starts = [(v, standard.var_id_to_col[v.id]) for v in linear.variables()]
        labels = {v.id: v.name() for v in linear.variables()}
        labels |= {c.id: f"constraint{i}" for i, c in enumerate(problem.constraints)}

        def keys(items: Sequence[Any]) -> list[Key]:
            """CVXPY adds variables and rows of its own for such things as a maximum."""
            return [
                key
                for position, item in enumerate(items)
                for key in names.get(item.id)
                or _entries(labels.get(item.id, f"auxiliary{position}"), item.shape)
            ]

        sense = MAXIMISE if isinstance(linear.objective, cp.Maximize) else MINIMISE
        self.stated = ChangedModel(
            _program(data, numbers),
            keys(sorted(standard.variables, key=lambda v: standard.var_id_to_col[v.id])),
            keys(standard.constraints),
            sense,
            sense * numbers.as_exact(float(standard.apply_parameters()[1])),
        )

    def floats(self) -> list[float | None]:
        values: list[float | None] = [None] * self._size
        for variable, start in self._starts:
            if variable.value is not None:
                values[start : start + variable.size] = np.ravel(variable.value, "F").tolist()
        return values

    def load(self, point: Sequence[Fraction]) -> None:
        for variable, start in self._starts:
            entries = np.array(point[start : start + variable.size], dtype=float)
            variable.save_value(entries.reshape(variable.shape, order="F"))


def _linear_part(problem: Any) -> tuple[Any, list[str]]:
    """Piecewise linear functions count, since CVXPY states them with linear rows."""
    kept, left_out = [], []
    for position, constraint in enumerate(problem.constraints):
        is_linear = type(constraint).__name__ in _LINEAR_CONSTRAINTS
        if is_linear and all(side.is_pwl() for side in constraint.args):
            kept.append(constraint)
        else:
            left_out.append(f"constraint{position}")
    if problem.objective.expr.is_pwl():
        return cp.Problem(problem.objective, kept), left_out
    return cp.Problem(cp.Minimize(0), kept), [*left_out, "the objective"]


def _entries(name: str, shape: tuple[int, ...]) -> list[Key]:
    """In CVXPY's order, in which the first index runs fastest."""
    return [(name, *index[::-1]) for index in np.ndindex(shape[::-1])]


def _program(data: Mapping[str, Any], numbers: ExactNumbers) -> LinearProgram:
    program, binary, exact = LinearProgram(), set(data["bool_vars_idx"]), numbers.as_exact
    integer = binary | set(data["int_vars_idx"])
    for j, cost in enumerate(data["c"].tolist()):
        lower, upper = (
            None if data.get(side) is None else numbers.as_limit(float(data[side][j]))
            for side in ("lower_bounds", "upper_bounds")
        )
        if j in binary:
            lower, upper = max(lower or 0, 0), 1 if upper is None else min(upper, 1)
        program.add_variable(lower, upper, cost=exact(cost), integer=j in integer)
    for matrix_key, side_key in (("A", "b"), ("G", "h")):
        if data[matrix_key] is not None:
            matrix = data[matrix_key].tocsr()
            for i, side in enumerate(map(numbers.as_limit, data[side_key].tolist())):
                entries = slice(matrix.indptr[i], matrix.indptr[i + 1])
                pairs = zip(matrix.indices[entries], matrix.data[entries].tolist(), strict=True)
                terms = {int(j): exact(a) for j, a in pairs if a}
                program.add_row(terms, lower=side if matrix_key == "A" else None, upper=side)
    return program
