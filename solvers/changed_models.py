"""A changed model, from a solver's floats to a proved point that describes the decoded solution.

A decoder is free where the model is silent: trees may leave idle a part of a link that the model
set aside for them. So the variables that describe a solution are read back from it, and the
user's rows must hold for those values.
"""

from dataclasses import replace
from fractions import Fraction

from tightcut.certificates.changed_model import Readings, first_fault, read_variables
from tightcut.formulations.reading.base import Reading
from tightcut.instances.errors import InputError
from tightcut.schedules.changed_model import ChangedModel
from tightcut.solvers.backends.exact_optimum import (
    feasible_point,
    find_optimum,
    nearest_point,
    restricted,
)
from tightcut.solvers.clock import Clock


def settle(reading: Reading, clock: Clock, *, has_values: bool, improve: bool) -> ChangedModel:
    """The model with an exact point and a proof. Without `improve`, the point is the one given."""
    stated, given = reading.stated, reading.floats()
    values = [0.0 if value is None else float(value) for value in given]
    if reading.left_out:  # The linear part alone would lead to a point that breaks the rest.
        return replace(stated, point=nearest_point(stated.program, values) if has_values else None)
    clock.report("making the solution exact")
    point = feasible_point(stated.program, values, clock.unlimited()) if has_values else None
    if point is None and has_values and not improve:
        fault = first_fault(stated, nearest_point(stated.program, values))
        raise InputError(f"the model's values do not meet {fault}; solve it again")
    best, proof = find_optimum(stated.program, point, clock)
    return replace(stated, point=best if improve else point, proof=proof)


def tie(model: ChangedModel, readings: Readings, clock: Clock) -> ChangedModel:
    """The model at the point that the solution makes. The other variables move if they must."""
    assert model.point is not None
    program, read = model.program, read_variables(model, readings)
    point = [Fraction(read.get(j, x)) for j, x in enumerate(model.point)]
    fault = first_fault(model, point)
    is_worse = program.cost_of(point) > program.cost_of(model.point)
    if (fault or is_worse) and (free := [j for j in range(len(point)) if j not in read]):
        start = None if fault else [point[j] for j in free]
        if moved := find_optimum(restricted(program, read), start, clock).point:
            for j, x in zip(free, moved, strict=True):
                point[j] = x
            fault = first_fault(model, point)
    if fault:
        raise InputError(
            f"the model's solution cannot be decoded: what it decodes to does not meet {fault}. "
            "The model may set aside more than a solution uses, so a lower limit need not hold"
        )
    return replace(model, point=point, is_tied=True)
