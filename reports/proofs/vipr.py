"""Writes a program, a solution and a proof tree as VIPR 1.0 (Cheung, Gleixner and Steffy, 2017).

A leaf with multipliers y becomes one `lin` step: y on the rows, and the reduced costs c - y A on
the variables' bounds, add up to the objective itself, or to 0 >= 1 for an empty leaf. A branch
becomes two assumptions (`asm`), which `uns` discharges with the weaker of its subtrees' bounds.
A last `rnd` rounds the bound of an objective that is always whole.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from tightcut.certificates.proof_tree import proved_bound
from tightcut.instances.errors import CheckError
from tightcut.reports.proofs.statement import Statement
from tightcut.schedules.linear_program import Exact, LinearProgram
from tightcut.schedules.proof_tree import Branch, Leaf


class Vipr(NamedTuple):
    """A file, with its solution's objective and its bound. No bound means infeasible."""

    text: str
    value: Fraction | None
    bound: Fraction | None


class _Limit(NamedTuple):
    """One side of a row or variable: the number of its constraint in the file, and its value."""

    constraint: int
    value: Exact


class _Derived(NamedTuple):
    """A constraint that bounds the program's cost from below. No bound means a contradiction."""

    constraint: int
    bound: Exact | None


_Limits = tuple[_Limit | None, _Limit | None]


def as_vipr(statement: Statement) -> Vipr:
    """Raise `CheckError` unless the tree and the point hold for the program."""
    program, point = statement.program, statement.point
    sign = -1 if statement.maximise else 1
    least = proved_bound(program, statement.tree)
    bound = None if least is None else sign * least
    value = None if point is None else sign * _cost_of(program, point)
    costs = {j: sign * variable.cost for j, variable in enumerate(program.variables)}
    integers = [j for j, variable in enumerate(program.variables) if variable.integer]
    names = _names(statement.variable_names, len(program.variables), "x")

    steps = _Steps(program, sign, names, _names(statement.row_names, len(program.rows), "row"))
    stated = len(steps.lines)
    last = steps.derive(statement.tree)
    if last.bound != least:
        steps.conclude(least, f"rnd 1 {last.constraint} 1")
    relation = "infeas"
    if bound is not None:
        # A bound on an objective without terms says nothing, and viprchk refuses to be asked it.
        proved = bound if any(costs.values()) else None
        low, high = (value, proved) if statement.maximise else (proved, value)
        relation = f"range {'-inf' if low is None else low} {'inf' if high is None else high}"
    lines = [
        f"% Written by tightcut. The program is {statement.model}.",
        *([f"% Its objective is {statement.objective}."] if bound is not None else []),
        "VER 1.0",
        f"VAR {len(names)}",
        *names,
        f"INT {len(integers)}",
        " ".join(map(str, integers)),
        f"OBJ {'max' if statement.maximise else 'min'}",
        _sparse(costs),
        f"CON {stated} {steps.bound_count}",
        *steps.lines[:stated],
        f"RTP {relation}",
        *(["SOL 0"] if point is None else ["SOL 1", f"solution {_sparse(point)}"]),
        f"DER {len(steps.lines) - stated}",
        *steps.lines[stated:],
    ]
    return Vipr("\n".join(lines) + "\n", value, bound)


class _Steps:
    """The file's constraints, one a line: the variables' bounds, the rows, then what is derived."""

    def __init__(
        self, program: LinearProgram, sign: int, names: Sequence[str], row_names: Sequence[str]
    ) -> None:
        self._program, self._sign = program, sign
        self._costs = {j: v.cost for j, v in enumerate(program.variables) if v.cost}
        self.lines: list[str] = []
        self._bounds = [
            self._state(f"bound_{names[j]}", {j: 1}, variable.lower, variable.upper)
            for j, variable in enumerate(program.variables)
        ]
        self.bound_count = len(self.lines)
        self._rows = [
            self._state(name, *row) for name, row in zip(row_names, program.rows, strict=True)
        ]

    def derive(self, tree: Sequence[Branch | Leaf]) -> _Derived:
        """Follow a checked tree. A branch stays open until both its subtrees are derived."""
        bounds = self._bounds
        open_branches: list[tuple[int, _Limits, _Limit, _Limit, list[_Derived]]] = []
        for step in tree:
            if isinstance(step, Branch):
                j, at = step
                down = _Limit(self._add_step(f"L {at} 1 {j} 1", "asm"), at)
                up = _Limit(self._add_step(f"G {at + 1} 1 {j} 1", "asm"), at + 1)
                open_branches.append((j, bounds[j], down, up, []))
                bounds[j] = bounds[j][0], down
                continue
            derived = self._leaf(step)
            while open_branches:
                j, before, down, up, subtrees = open_branches[-1]
                subtrees.append(derived)
                if len(subtrees) == 1:
                    bounds[j] = up, before[1]
                    break
                open_branches.pop()
                bounds[j] = before
                low, high = subtrees
                weaker = min((one.bound for one in subtrees if one.bound is not None), default=None)
                reason = f"uns {low.constraint} {down.constraint} {high.constraint} {up.constraint}"
                derived = self.conclude(weaker, reason)
        return derived

    def conclude(self, bound: Exact | None, reason: str) -> _Derived:
        sense = "G" if self._sign > 0 else "L"
        constraint = "G 1 0" if bound is None else f"{sense} {self._sign * bound} OBJ"
        return _Derived(self._add_step(constraint, reason), bound)

    def _leaf(self, leaf: Leaf) -> _Derived:
        reduced = defaultdict[int, Exact](int, {} if leaf.empty else self._costs)
        for row, multiplier in leaf.multipliers.items():
            for j, coefficient in self._program.rows[row].terms.items():
                reduced[j] -= multiplier * coefficient
        leaning: list[tuple[_Limits, Exact]]
        leaning = [(self._rows[row], factor) for row, factor in leaf.multipliers.items()]
        leaning += [(self._bounds[j], factor) for j, factor in reduced.items()]
        factors: dict[int, Exact] = {}
        total: Exact = 0
        for (lower, upper), factor in leaning:
            if factor and (limit := lower if factor > 0 else upper):
                factors[limit.constraint] = factor if leaf.empty else self._sign * factor
                total += factor * limit.value
        return self.conclude(None if leaf.empty else total, f"lin {_sparse(factors)}")

    def _state(
        self, name: str, terms: Mapping[int, Exact], lower: Exact | None, upper: Exact | None
    ) -> _Limits:
        def side(suffix: str, sense: str, value: Exact | None) -> _Limit | None:
            if value is None:
                return None
            self.lines.append(f"{name}{suffix} {sense} {value} {_sparse(terms)}")
            return _Limit(len(self.lines) - 1, value)

        if lower == upper:
            return (both := side("", "E", lower)), both
        return side(":min", "G", lower), side(":max", "L", upper)

    def _add_step(self, constraint: str, reason: str) -> int:
        self.lines.append(f"step:{len(self.lines)} {constraint} {{ {reason} }} -1")
        return len(self.lines) - 1


def _cost_of(program: LinearProgram, point: Mapping[int, Exact]) -> Fraction:
    """The objective at `point`, which must be a solution."""

    def is_within(amount: Exact, lower: Exact | None, upper: Exact | None) -> bool:
        return (lower is None or lower <= amount) and (upper is None or amount <= upper)

    for j, (lower, upper, _, integer, _) in enumerate(program.variables):
        amount = point.get(j, 0)
        if not is_within(amount, lower, upper) or (integer and amount.denominator != 1):
            raise CheckError(f"the solution is outside the range of variable {j}")
    for index, (terms, lower, upper) in enumerate(program.rows):
        if not is_within(sum(a * point[j] for j, a in terms.items() if j in point), lower, upper):
            raise CheckError(f"the solution breaks row {index} of the program")
    return Fraction(sum(program.variables[j].cost * amount for j, amount in point.items()))


def _sparse(terms: Mapping[int, Exact]) -> str:
    pairs = [f"{index} {value}" for index, value in terms.items() if value]
    return " ".join([str(len(pairs)), *pairs])


def _names(given: Sequence[str], count: int, stem: str) -> list[str]:
    """Distinct words without spaces or comment signs, whatever a user has called things."""
    names = [re.sub(r"[^\w\[\],.]", "_", name, flags=re.ASCII) or stem for name in given]
    if len(set(names)) == count:
        return names
    return [f"{name}#{index}" for index, name in enumerate(names or [stem] * count)]
