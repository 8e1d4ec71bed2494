"""A linear or integer program with what is proved of it, and a way to build one by name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from tightcut.instances.errors import InputError
from tightcut.schedules.linear_program import Exact, LinearProgram
from tightcut.schedules.proof_tree import Leaf, ProofTree

MAX_COEFFICIENTS = 3_000_000  # A program is held as Python objects, at about 300 bytes for each.


class UnwritableError(InputError):
    """A proof has no form that a public checker reads. The message says why."""


@dataclass(frozen=True)
class Statement:
    """`tree` bounds `program` or shows it infeasible, and `point` is a solution of it.

    `model` says in words what the program is, and `objective` what it measures. A program always
    minimises; with `maximise` its costs are those of the objective negated. `point` omits zeros.
    """

    model: str
    objective: str
    program: LinearProgram
    tree: ProofTree
    point: Mapping[int, Exact] | None = None
    maximise: bool = False
    variable_names: Sequence[str] = ()
    row_names: Sequence[str] = ()


class Draft:
    """A program that is built together with a solution and a multiplier for each row."""

    def __init__(self) -> None:
        self.program = LinearProgram()
        self.point: dict[int, Exact] = {}
        self.duals: dict[int, Exact] = {}
        self._variable_names: list[str] = []
        self._row_names: list[str] = []
        self._coefficients = 0

    def variable(
        self,
        name: str,
        value: Exact,
        lower: Exact = 0,
        upper: Exact | None = None,
        *,
        cost: Exact = 0,
        integer: bool = False,
    ) -> int:
        self.reserve(1)
        index = self.program.add_variable(lower, upper, cost=cost, integer=integer)
        self._variable_names.append(name)
        if value:
            self.point[index] = value
        return index

    def row(
        self,
        name: str,
        terms: Mapping[int, Exact],
        dual: Exact,
        *,
        lower: Exact | None = None,
        upper: Exact | None = None,
    ) -> int:
        """A positive `dual` leans on the lower limit, and a negative one on the upper."""
        self.reserve(len(terms))
        index = self.program.add_row(terms, lower=lower, upper=upper)
        self._row_names.append(name)
        if dual:
            self.duals[index] = dual
        return index

    def finish(
        self, model: str, objective: str, *, solved: bool, unit: Exact = 1, maximise: bool = False
    ) -> Statement:
        """The multipliers are divided by `unit`. The point counts only if it is `solved`."""
        leaf = Leaf({row: Fraction(dual) / unit for row, dual in self.duals.items()})
        point = self.point if solved else None
        names = self._variable_names, self._row_names
        return Statement(model, objective, self.program, [leaf], point, maximise, *names)

    def finish_infeasible(self, model: str) -> Statement:
        leaf = Leaf({row: Fraction(dual) for row, dual in self.duals.items()}, empty=True)
        return replace(self.finish(model, "", solved=False), tree=[leaf])

    def reserve(self, coefficients: int) -> None:
        """Count against the limit, before the memory is spent."""
        self._coefficients += coefficients
        if self._coefficients > MAX_COEFFICIENTS:
            raise UnwritableError(
                f"its linear program has more than the limit of {MAX_COEFFICIENTS:,} coefficients"
            )
