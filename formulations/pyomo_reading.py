"""A solved Pyomo model read back in exact arithmetic, with whatever its user has added."""

from collections.abc import Iterable
from fractions import Fraction
from typing import Any

import pyomo.environ as pyo
from pyomo.common.collections import ComponentMap
from pyomo.repn import generate_standard_repn

from tightcut.formulations.recovery import exact_duals, exact_values, nearby_fraction
from tightcut.instances.errors import InputError
from tightcut.schedules.linear_program import Exact, LinearProgram


class ExactNumbers:
    """Remembers which fraction each float in a model stands for."""

    def __init__(self) -> None:
        self._known: dict[float, Exact] = {}

    def as_float(self, number: Fraction) -> float:
        self._known[float(number)], self._known[-float(number)] = number, -number
        return float(number)

    def as_exact(self, value: float) -> Exact:
        if value not in self._known:
            self._known[value] = (
                int(value) if value == int(value) else nearby_fraction(value, 1e-15)
            )
        return self._known[value]


class ExactModel:
    """The linear part of a model as a `LinearProgram`, its integer variables held fixed."""

    def __init__(self, model: Any, numbers: ExactNumbers) -> None:
        self.program = LinearProgram()
        self._numbers, self._model = numbers, model
        self._columns, self._rows = ComponentMap(), ComponentMap()
        self._values: list[float] = []
        for variable in model.component_data_objects(pyo.Var):
            value = variable.value or 0.0
            lower, upper = (self._limit(bound, 0) for bound in variable.bounds)
            if variable.is_integer() or variable.fixed:
                lower = upper = round(value) if variable.is_integer() else numbers.as_exact(value)
            self._columns[variable] = self.program.add_variable(lower, upper)
            self._values.append(float(value))
        for constraint in model.component_data_objects(pyo.Constraint, active=True):
            body = generate_standard_repn(constraint.body)
            if body.is_linear():
                lower, upper = (
                    self._limit(b, body.constant) for b in (constraint.lb, constraint.ub)
                )
                self._rows[constraint] = self.program.add_row(
                    self._terms(body), lower=lower, upper=upper
                )
        for objective in model.component_data_objects(pyo.Objective, active=True):
            for j, cost in self._terms(generate_standard_repn(objective.expr)).items():
                variables = self.program.variables
                variables[j] = variables[j]._replace(cost=cost * int(objective.sense))

    def values(self) -> Any:
        """The exact value of each variable, by variable."""
        point = exact_values(self.program, self._values)
        return ComponentMap((variable, point[j]) for variable, j in self._columns.items())

    def prices(self, constraints: Iterable[Any]) -> list[Fraction] | None:
        """The exact shadow prices of upper limits, if the solver gave duals."""
        given = getattr(self._model, "dual", None) or {}
        duals = [float(given.get(constraint, 0.0)) for constraint in self._rows]
        rows = [self._rows.get(constraint) for constraint in constraints]
        total = sum(duals[row] for row in rows if row is not None)
        if not total:
            return None
        # Solvers disagree on the sign of a dual when maximising.
        multipliers = exact_duals(self.program, [-dual if total > 0 else dual for dual in duals])
        return [Fraction(0) if row is None else max(-multipliers[row], Fraction(0)) for row in rows]

    def _terms(self, body: Any) -> dict[int, Exact]:
        pairs = zip(body.linear_vars, body.linear_coefs, strict=True)
        return {self._columns[variable]: self._numbers.as_exact(a) for variable, a in pairs}

    def _limit(self, bound: float | None, constant: float) -> Exact | None:
        exact = self._numbers.as_exact
        return None if bound is None else exact(bound) - exact(constant)


def require_solved(value: object) -> None:
    if value is None:
        raise InputError("the model has no solution to decode; solve it first")
