"""Checks a branching proof of a bound on an integer program, or of its infeasibility.

For any multipliers y on the rows, c.x = y.(A x) + (c - y A).x. The rows' limits bound the first
term from below and the variables' bounds the second, so any y gives a valid bound. With c = 0, a
bound above zero shows that there is no x at all. Branches split an integer variable's range in
two, so the least bound over the leaves holds for the whole program.
"""

import math
from collections.abc import Mapping
from fractions import Fraction

from tightcut.instances.errors import CheckError
from tightcut.instances.exact import common_scale
from tightcut.schedules.linear_program import Exact, LinearProgram
from tightcut.schedules.proof_tree import Branch, Leaf, ProofTree

# The bounds of those variables that have been branched on.
Box = Mapping[int, tuple[Exact | None, Exact | None]]


def proved_bound(program: LinearProgram, proof: ProofTree) -> Fraction | None:
    """The lower bound on the objective that `proof` shows, or None if it shows infeasibility.

    >>> program = LinearProgram()
    >>> x = program.add_variable(cost=1, integer=True)
    >>> row = program.add_row({x: 2}, lower=3)
    >>> proved_bound(program, [Leaf({row: Fraction(1, 2)})])  # x >= 3/2, and x is whole.
    Fraction(2, 1)
    """
    open_boxes: list[Box] = [{}]
    bounds = []
    for step in proof:
        if not open_boxes:
            raise CheckError("the proof tree goes on after its last leaf")
        box = open_boxes.pop()
        if isinstance(step, Branch):
            open_boxes += reversed(split_box(program, box, step))
        elif not step.empty:
            bounds.append(leaf_bound(program, box, step))
        elif leaf_bound(program, box, step) <= 0:
            raise CheckError("the multipliers of a leaf do not show that it is empty")
    if open_boxes:
        raise CheckError("the proof tree leaves a branch open")
    return round_up(program, min(bounds)) if bounds else None


def split_box(program: LinearProgram, box: Box, branch: Branch) -> tuple[Box, Box]:
    variable, at = branch
    if not (0 <= variable < len(program.variables) and program.variables[variable].integer):
        raise CheckError(f"the proof tree branches on {variable}, which is no integer variable")
    lower, upper = box.get(variable, program.variables[variable][:2])
    if (lower is not None and at < lower) or (upper is not None and at >= upper):
        raise CheckError(f"the proof tree splits variable {variable} outside its range")
    return {**box, variable: (lower, at)}, {**box, variable: (at + 1, upper)}


def leaf_bound(program: LinearProgram, box: Box, leaf: Leaf) -> Fraction:
    """The least value within `box` that the multipliers allow the objective (0 if `empty`)."""
    multipliers, scale = common_scale(leaf.multipliers.values())
    reduced: dict[int, Exact] = {}
    if not leaf.empty:
        reduced = {j: v.cost * scale for j, v in enumerate(program.variables) if v.cost}
    total: Exact = 0
    for index, multiplier in zip(leaf.multipliers, multipliers, strict=True):
        if not 0 <= index < len(program.rows):
            raise CheckError(f"the proof tree uses row {index}, which the model does not have")
        terms, lower, upper = program.rows[index]
        total += _least_product(multiplier, lower, upper)
        for j, coefficient in terms.items():
            reduced[j] = reduced.get(j, 0) - multiplier * coefficient
    for j, cost in reduced.items():
        total += _least_product(cost, *box.get(j, program.variables[j][:2]))
    return Fraction(total, scale)


def round_up(program: LinearProgram, bound: Fraction) -> Fraction:
    """An objective that is always a whole number is at least the next one."""
    is_whole = all(v.integer and v.cost.denominator == 1 for v in program.variables if v.cost)
    return Fraction(math.ceil(bound)) if is_whole else bound


def _least_product(factor: Exact, lower: Exact | None, upper: Exact | None) -> Exact:
    if not factor:
        return 0
    limit = lower if factor > 0 else upper
    if limit is None:
        raise CheckError("a multiplier of the proof tree leans on a limit that does not exist")
    return factor * limit
