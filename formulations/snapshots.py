"""Whether a model has been changed since it was built, told without reading its expressions."""

from typing import Any

import numpy as np

from tightcut.formulations.model import is_cvxpy


class Snapshot:
    """Expressions never change in place, so it is enough to know which ones a model holds."""

    def __init__(self, model: Any) -> None:
        self._objects, self._data = _contents(model)
        self._objectives = _objectives(model)

    def has_objective_of(self, model: Any) -> bool:
        return [*map(id, _objectives(model))] == [*map(id, self._objectives)]

    def matches(self, model: Any) -> bool:
        objects, data = _contents(model)
        return data == self._data and [*map(id, objects)] == [*map(id, self._objects)]


def _objectives(model: Any) -> list[Any]:
    if is_cvxpy(model):
        return [model.objective]
    from tightcut.formulations.reading.from_pyomo import only_objective

    objective = only_objective(model)
    return [objective.expr, objective.sense]


def _contents(model: Any) -> tuple[list[Any], list[Any]]:
    if is_cvxpy(model):
        values = [np.asarray(parameter.value).tolist() for parameter in model.parameters()]
        return [model.objective, *model.constraints], values
    import pyomo.environ as pyo

    each = model.component_data_objects
    stated = [item.expr for item in each([pyo.Constraint, pyo.Expression], active=True)]
    others = each([pyo.SOSConstraint, pyo.LogicalConstraint], active=True)
    data: list[Any] = [(v.bounds, v.is_integer(), v.fixed and (v.value,)) for v in each(pyo.Var)]
    data += [parameter.extract_values() for parameter in model.component_objects(pyo.Param)]
    return [model, *_objectives(model), *stated, *others], data
