"""A model as its user has changed it, with a point and a proof, and its key in a solution file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Literal

import msgspec

from tightcut.instances.errors import InputError, located
from tightcut.instances.exact import exact
from tightcut.schedules.document import line_by_line
from tightcut.schedules.envelope import decode
from tightcut.schedules.linear_program import Exact, LinearProgram
from tightcut.schedules.proof_tree import ProofTree, StoredStep, restore_proof, store_proof

# A component's name, and then its index: ("use", 0, "broadcast", "gpu0", "gpu1").
Key = tuple[str | int, ...]

MINIMISE, MAXIMISE = 1, -1


def spell(key: Key) -> str:
    """
    >>> spell(("capacity", "gpu0", "gpu1")), spell(("algbw",))
    ('capacity[gpu0,gpu1]', 'algbw')
    """
    return f"{key[0]}[{','.join(map(str, key[1:]))}]" if key[1:] else str(key[0])


@dataclass(frozen=True, repr=False, eq=False)
class ChangedModel:
    """The user's objective is `sense` times that of `program`, which is minimised, plus `offset`.

    `variables` and `rows` name those of the program. If the model `is_tied`, it began as one of
    ours, and the variables that describe a solution must describe the one that it is stored with.
    """

    program: LinearProgram
    variables: Sequence[Key]
    rows: Sequence[Key]
    sense: int = MINIMISE
    offset: Exact = 0
    name: str = ""
    is_tied: bool = False
    point: Sequence[Fraction] | None = None
    proof: ProofTree | None = None

    @cached_property
    def values(self) -> dict[Key, Fraction]:
        return dict(zip(self.variables, self.point, strict=True)) if self.point else {}


_Number = int | str
_Index = list[str | int]


class _Variable(msgspec.Struct, omit_defaults=True):
    name: _Index
    lower: _Number | None = 0
    upper: _Number | None = None
    cost: _Number = 0
    integer: bool = False
    value: _Number = 0


class _Row(msgspec.Struct, omit_defaults=True):
    name: _Index
    terms: dict[int, _Number]
    lower: _Number | None = None
    upper: _Number | None = None


class _Model(msgspec.Struct):
    name: str
    sense: Literal["minimise", "maximise"]
    offset: _Number
    tied: bool
    has_point: bool
    variables: list[_Variable]
    rows: list[_Row]
    proof: list[StoredStep] | None = None
    status: str | None = None
    value: _Number | None = None
    bound: _Number | None = None


class _File(msgspec.Struct):
    model: _Model | None = None


def store_model(model: ChangedModel, figures: Mapping[str, object]) -> dict[str, object]:
    """What a solution file has under "model". Costs are those of the user's objective."""

    def text(number: Exact) -> _Number:
        return int(number) if number in (-1, 0, 1) else str(number)

    def limits(*pair: Exact | None) -> tuple[_Number | None, _Number | None]:
        lower, upper = (None if limit is None else text(limit) for limit in pair)
        return lower, upper

    program, point = model.program, model.point or [Fraction(0)] * len(model.variables)
    variables = (
        _Variable([*key], *limits(*v[:2]), text(model.sense * v.cost), v.integer, text(value))
        for key, v, value in zip(model.variables, program.variables, point, strict=True)
    )
    rows = (
        _Row([*key], {j: text(a) for j, a in row.terms.items()}, *limits(*row[1:]))
        for key, row in zip(model.rows, program.rows, strict=True)
    )
    return {
        "name": model.name,
        **figures,
        "sense": "minimise" if model.sense == MINIMISE else "maximise",
        "offset": text(model.offset),
        "tied": model.is_tied,
        "has_point": model.point is not None,
        "variables": line_by_line(variables),
        "rows": line_by_line(rows),
        "proof": None if model.proof is None else store_proof(model.proof),
    }


def restore_model(text: str) -> tuple[ChangedModel, dict[str, object]] | None:
    """The changed model of a solution file, if it has one, and its claims. Neither is checked."""
    if (stored := decode(text, _File).model) is None:
        return None
    with located("model"):
        sense = MINIMISE if stored.sense == "minimise" else MAXIMISE
        point = [Fraction(_number(variable.value)) for variable in stored.variables]
        model = ChangedModel(
            _program(stored, sense),
            _names(stored.variables),
            _names(stored.rows),
            sense,
            _number(stored.offset),
            stored.name,
            stored.tied,
            point if stored.has_point else None,
            None if stored.proof is None else restore_proof(stored.proof),
        )
    return model, {"value": stored.value, "bound": stored.bound, "status": stored.status}


def _program(stored: _Model, sense: int) -> LinearProgram:
    def limit(number: _Number | None) -> Exact | None:
        return None if number is None else _number(number)

    program = LinearProgram()
    for v in stored.variables:
        cost = sense * _number(v.cost)
        program.add_variable(limit(v.lower), limit(v.upper), cost=cost, integer=v.integer)
    for row in stored.rows:
        if not all(0 <= j < len(stored.variables) for j in row.terms):
            raise InputError("a row has a term for a variable that is not listed")
        terms = {j: _number(a) for j, a in row.terms.items()}
        program.add_row(terms, lower=limit(row.lower), upper=limit(row.upper))
    return program


def _names(items: Sequence[_Variable] | Sequence[_Row]) -> list[Key]:
    if not all(item.name for item in items):
        raise InputError("a variable or a row has no name")
    return [tuple(item.name) for item in items]


def _number(stored: _Number) -> Exact:
    return stored if isinstance(stored, int) else exact(stored, "a number")
