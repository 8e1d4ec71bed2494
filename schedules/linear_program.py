"""A linear or integer program as exact data, for proofs to be checked against."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

Exact = int | Fraction

_NO_TERMS: Mapping[int, Exact] = {}


class Variable(NamedTuple):
    lower: Exact | None
    upper: Exact | None
    cost: Exact
    integer: bool
    column: Mapping[int, Exact]


class Row(NamedTuple):
    """lower <= sum of coefficient * variable <= upper, where None is no limit."""

    terms: dict[int, Exact]
    lower: Exact | None
    upper: Exact | None


@dataclass
class LinearProgram:
    """Minimise the sum of cost * variable. Variables and rows are numbered as they are added."""

    variables: list[Variable] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)

    def add_variable(
        self,
        lower: Exact | None = 0,
        upper: Exact | None = None,
        *,
        cost: Exact = 0,
        integer: bool = False,
        column: Mapping[int, Exact] = _NO_TERMS,
    ) -> int:
        """`column` holds the variable's coefficients in the rows that exist already."""
        self.variables.append(Variable(lower, upper, cost, integer, column))
        for row, coefficient in column.items():
            self.rows[row].terms[len(self.variables) - 1] = coefficient
        return len(self.variables) - 1

    def add_row(
        self, terms: Mapping[int, Exact], *, lower: Exact | None = None, upper: Exact | None = None
    ) -> int:
        self.rows.append(Row(dict(terms), lower, upper))
        return len(self.rows) - 1

    def cost_of(self, point: Sequence[Fraction]) -> Fraction:
        pairs = zip(self.variables, point, strict=True)
        return sum((variable.cost * x for variable, x in pairs if variable.cost), Fraction(0))
