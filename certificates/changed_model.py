"""The checker's verdict on a changed model: is its point feasible, and how far from the best?

The model is the user's, so it is taken as stated. What is checked is that the point meets every
row, that the proof bounds every point, and that the point describes the solution beside it.
"""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from tightcut.certificates.proof_tree import proved_bound
from tightcut.instances.errors import CheckError, quoted
from tightcut.instances.exact import common_scale
from tightcut.schedules.changed_model import ChangedModel, Key, spell
from tightcut.schedules.linear_program import Exact
from tightcut.schedules.status import Status

# What a solution makes of a model's variables, by component and index. An index left out is zero.
Readings = Mapping[str, Mapping[Key, Exact]]


class ModelVerdict(NamedTuple):
    """`value` and `bound` are in the user's objective."""

    value: Fraction | None
    bound: Fraction | None
    status: Status


def check_model(model: ChangedModel, readings: Readings) -> ModelVerdict:
    """Raise `CheckError` unless the point, the proof and the tie to the solution all hold."""
    value = bound = None
    if model.proof is not None:
        if (least := proved_bound(model.program, model.proof)) is not None:
            bound = model.sense * least + model.offset
        elif model.point is None:
            return ModelVerdict(None, None, Status.INFEASIBLE)
        else:
            raise CheckError("the changed model has both a point and a proof that there is none")
    if model.point is None:
        return ModelVerdict(None, bound, Status.UNKNOWN)
    if fault := first_fault(model, model.point):
        raise CheckError(f"the point of the changed model does not meet {fault}")
    if model.is_tied:
        if not readings:
            raise CheckError("the changed model has a point, but there is no solution beside it")
        for j, reading in read_variables(model, readings).items():
            if model.point[j] != reading:
                name, found = quoted(spell(model.variables[j])), quoted(model.point[j])
                raise CheckError(f"{name} is {found}, but the solution makes it {quoted(reading)}")
    value = model.sense * model.program.cost_of(model.point) + model.offset
    return ModelVerdict(value, bound, Status.OPTIMAL if value == bound else Status.FEASIBLE)


def read_variables(model: ChangedModel, readings: Readings) -> dict[int, Exact]:
    """The value of each variable that describes the solution, by position."""
    return {
        j: readings[str(key[0])].get(key[1:], 0)
        for j, key in enumerate(model.variables)
        if key[0] in readings
    }


def first_fault(model: ChangedModel, point: Sequence[Fraction]) -> str | None:
    """A limit that the point oversteps, in words."""
    for key, variable, x in zip(model.variables, model.program.variables, point, strict=True):
        if not _is_within(x, *variable[:2]) or (variable.integer and x.denominator != 1):
            return f"the range of {quoted(spell(key))}, which comes to {quoted(x)}"
    whole, scale = common_scale(point)
    for key, (terms, lower, upper) in zip(model.rows, model.program.rows, strict=True):
        activity = Fraction(sum(a * whole[j] for j, a in terms.items() if whole[j]), scale)
        if not _is_within(activity, lower, upper):
            return f"the constraint {quoted(spell(key))}"
    return None


def _is_within(value: Fraction, lower: Exact | None, upper: Exact | None) -> bool:
    return (lower is None or lower <= value) and (upper is None or value <= upper)
