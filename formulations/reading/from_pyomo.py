"""A Pyomo model in exact arithmetic.

Pyomo's own linear form adds and multiplies in floating point. Here each number is made exact
first, so that a third of a mutable bandwidth is just that.
"""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from numbers import Integral
from typing import Any

import pyomo.environ as pyo
from pyomo.core.expr import numeric_expr as nodes

from tightcut.formulations.reading.base import Reading
from tightcut.formulations.reading.numbers import ExactNumbers
from tightcut.formulations.recovery import exact_duals
from tightcut.instances.errors import InputError
from tightcut.schedules.changed_model import ChangedModel, Key, spell
from tightcut.schedules.linear_program import Exact, LinearProgram

_CONSTANT = -1
_Terms = dict[int, Exact]  # A coefficient for each variable's position, and for _CONSTANT.


class _NotLinearError(Exception):
    pass


class PyomoReading(Reading):
    def __init__(self, model: Any, numbers: ExactNumbers) -> None:
        self._model, self._numbers, self.left_out = model, numbers, []
        self._variables = list(model.component_data_objects(pyo.Var))
        self._columns = {id(variable): j for j, variable in enumerate(self._variables)}
        self._constraints: list[Any] = []
        program, (sense, costs) = LinearProgram(), self._objective()
        for j, v in enumerate(self._variables):
            lower, upper = map(numbers.as_limit, (v.value, v.value) if v.fixed else v.bounds)
            program.add_variable(lower, upper, cost=sense * costs.get(j, 0), integer=v.is_integer())
            if not (v.is_integer() or v.is_continuous()):
                self.left_out.append(f"the domain of {v.name}")
        for constraint in model.component_data_objects(pyo.Constraint, active=True):
            self._add_row(program, constraint)
        others = model.component_objects([pyo.SOSConstraint, pyo.LogicalConstraint], active=True)
        self.left_out += [component.name for component in others]
        names = _keys(self._variables), _keys(self._constraints)
        self.stated = ChangedModel(program, *names, sense, costs.get(_CONSTANT, 0))

    def floats(self) -> list[float | None]:
        return [variable.value for variable in self._variables]

    def load(self, point: Sequence[Fraction]) -> None:
        for variable, x in zip(self._variables, point, strict=True):
            if not variable.fixed:
                variable.set_value(int(x) if x.denominator == 1 else float(x), skip_validation=True)

    def prices(self, names: Iterable[Key]) -> list[Fraction] | None:
        """The exact shadow prices of these upper limits, if the solver gave duals."""
        given = getattr(self._model, "dual", None) or {}
        duals = [float(given.get(constraint, 0.0)) for constraint in self._constraints]
        position = {name: row for row, name in enumerate(self.stated.rows)}
        rows = [position.get(name) for name in names]
        total = sum(duals[row] for row in rows if row is not None)
        if not total:
            return None
        # Solvers disagree on the sign of a dual when maximising.
        signed = [-dual if total > 0 else dual for dual in duals]
        multipliers = exact_duals(self.stated.program, signed)
        return [Fraction(0) if row is None else max(-multipliers[row], Fraction(0)) for row in rows]

    def _objective(self) -> tuple[int, _Terms]:
        objective = only_objective(self._model)
        try:
            return int(objective.sense), self._terms(objective.expr)
        except _NotLinearError:
            self.left_out.append(objective.name)
            return int(objective.sense), {}

    def _add_row(self, program: LinearProgram, constraint: Any) -> None:
        lower, body, upper = constraint.to_bounded_expression()
        try:
            terms = self._terms(body)
        except _NotLinearError:
            self.left_out.append(spell(_keys([constraint])[0]))
            return
        constant = terms.pop(_CONSTANT, 0)
        lower, upper = (
            None if number is None else self._constant(side) - constant
            for side, number in ((lower, constraint.lb), (upper, constraint.ub))
        )
        program.add_row({j: a for j, a in terms.items() if a}, lower=lower, upper=upper)
        self._constraints.append(constraint)

    def _terms(self, expression: Any) -> _Terms:
        terms: _Terms = {}
        self._collect(expression, 1, terms)
        return terms

    def _constant(self, expression: Any) -> Exact:
        """The value of an expression in numbers, parameters and fixed variables."""
        if not hasattr(expression, "is_expression_type"):
            return self._numbers.as_exact(float(expression))
        if not expression.is_fixed():
            raise _NotLinearError
        if not expression.is_expression_type():
            return self._constant(pyo.value(expression))
        return sum(
            a * (1 if j == _CONSTANT else self._constant(self._variables[j]))
            for j, a in self._terms(expression).items()
            if a
        )

    def _collect(self, node: Any, factor: Exact, terms: _Terms) -> None:
        """Add `factor` times an expression to `terms`."""
        if (j := self._columns.get(id(node))) is not None:
            terms[j] = terms.get(j, 0) + factor
        elif isinstance(node, nodes.SumExpression | nodes.NPV_SumExpression):
            for argument in node.args:
                self._collect(argument, factor, terms)
        elif isinstance(node, nodes.ProductExpression):
            number, rest = node.args if pyo.is_fixed(node.args[0]) else reversed(node.args)
            self._collect(rest, factor * self._constant(number), terms)
        elif isinstance(node, nodes.DivisionExpression):
            self._collect(node.args[0], Fraction(factor, self._constant(node.args[1])), terms)
        elif isinstance(node, nodes.NegationExpression):
            self._collect(node.args[0], -factor, terms)
        elif hasattr(node, "is_named_expression_type") and node.is_named_expression_type():
            self._collect(node.expr, factor, terms)
        elif pyo.is_fixed(node):
            terms[_CONSTANT] = terms.get(_CONSTANT, 0) + factor * self._constant(pyo.value(node))
        else:
            raise _NotLinearError


def only_objective(model: Any) -> Any:
    objectives = list(model.component_data_objects(pyo.Objective, active=True))
    if len(objectives) != 1:
        names = " and ".join(objective.name for objective in objectives) or "none"
        raise InputError(f"the model must have one active objective, and has {names}")
    return objectives[0]


def _keys(items: Iterable[Any]) -> list[Key]:
    """The names of variables or constraints."""
    components: dict[int, str] = {}
    keys = []
    for item in items:
        component, index = item.parent_component(), item.index()
        if id(component) not in components:
            components[id(component)] = component.name
        parts = () if index is None else index if isinstance(index, tuple) else (index,)
        plain = (int(part) if isinstance(part, Integral) else str(part) for part in parts)
        keys.append((components[id(component)], *plain))
    return keys
