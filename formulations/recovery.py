"""From a solver's floating-point answer to the exact one that it stands for.

An optimum is pinned down by the limits that it touches. Those are read from the solver's basis
where there is one, and otherwise from the values, and the equations are then solved in fractions.
Nothing rests on this being right: the checker judges whatever comes of it.
"""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from tightcut.formulations.elimination import solve_equations
from tightcut.instances.exact import common_scale
from tightcut.schedules.linear_program import Exact, LinearProgram

# From what a simplex solver leaves, to what a first-order solver or a text file does.
_TOLERANCES = (1e-10, 1e-8, 1e-6, 1e-4)


class Basis(NamedTuple):
    """Which variables and rows are basic, and so free to leave their limits."""

    variables: Sequence[bool]
    rows: Sequence[bool]


def nearby_fraction(value: float, tolerance: float = 1e-9) -> Fraction:
    """A fraction with a small denominator, within a relative `tolerance` of `value`.

    >>> nearby_fraction(346.66666666667)
    Fraction(1040, 3)
    """
    exact = Fraction(value)
    for digits in (0, 2, 4, 6, 9, 12, 18):
        nearby = exact.limit_denominator(10**digits)
        if abs(nearby - value) <= tolerance * abs(value):
            return nearby
    return exact


def on_grid(values: Sequence[float]) -> list[Fraction]:
    """The values rounded to nine digits of the largest, so that they share a denominator."""
    step = Fraction(10) ** (int(f"{max(map(abs, values), default=1):e}".partition("e")[2]) - 8)
    return [round(value / float(step)) * step for value in values]


def exact_values(program: LinearProgram, values: Sequence[float]) -> list[Fraction]:
    """An exactly feasible point on the same limits as `values`; failing that, a rounded one."""
    largest = max(map(abs, values), default=0.0)
    activities = _activities(program, values)
    for tolerance in _TOLERANCES:
        near = tolerance * largest
        variables = zip(values, program.variables, strict=True)
        rows = zip(activities, program.rows, strict=True)
        basis = Basis(
            [_distance(value, v.lower, v.upper) > near for value, v in variables],
            [row.lower != row.upper and _distance(value, *row[1:]) > near for value, row in rows],
        )
        point = values_at(program, basis, values)
        if not infeasibility(program, point):
            return point
    return on_grid(values)


def values_at(program: LinearProgram, basis: Basis, values: Sequence[float]) -> list[Fraction]:
    """The point where all that is not basic sits on the limit nearest to its value."""
    rounded = on_grid(values)
    point = [
        rounded[j] if is_basic else Fraction(_nearest(values[j], v.lower, v.upper))
        for j, (v, is_basic) in enumerate(zip(program.variables, basis.variables, strict=True))
    ]
    equations = []
    for row, activity, is_basic in zip(
        program.rows, _activities(program, values), basis.rows, strict=True
    ):
        if not is_basic:
            free = {j: a for j, a in row.terms.items() if basis.variables[j]}
            fixed = sum(a * point[j] for j, a in row.terms.items() if j not in free and point[j])
            equations.append((free, _nearest(activity, row.lower, row.upper) - fixed))
    for j, value in solve_equations(equations, rounded.__getitem__).items():
        point[j] = value
    return point


def exact_duals(program: LinearProgram, duals: Sequence[float]) -> list[Fraction]:
    """Exactly feasible multipliers with the same zeros as `duals`; failing that, rounded ones.

    Multipliers are positive on lower limits and negative on upper ones.
    """
    largest = max(map(abs, duals), default=0.0)
    reduced = [float(variable.cost) for variable in program.variables]
    for row, dual in zip(program.rows, duals, strict=True):
        for j, coefficient in row.terms.items() if dual else ():
            reduced[j] -= dual * float(coefficient)
    for tolerance in _TOLERANCES:
        near = tolerance * largest
        is_zero = [abs(dual) <= near for dual in duals]
        multipliers = duals_at(program, Basis([abs(r) <= near for r in reduced], is_zero), duals)
        if _are_feasible(program, multipliers):
            return multipliers
    return on_grid(duals)


def duals_at(program: LinearProgram, basis: Basis, duals: Sequence[float]) -> list[Fraction]:
    """The multipliers that are zero on basic rows and leave basic variables no reduced cost."""
    columns: dict[int, dict[int, Exact]] = {
        j: {} for j, is_basic in enumerate(basis.variables) if is_basic
    }
    for i, (row, is_basic) in enumerate(zip(program.rows, basis.rows, strict=True)):
        for j, coefficient in () if is_basic else row.terms.items():
            if j in columns:
                columns[j][i] = coefficient
    pairs = zip(on_grid(duals), basis.rows, strict=True)
    multipliers = [Fraction(0) if is_basic else dual for dual, is_basic in pairs]
    equations = [(column, program.variables[j].cost) for j, column in columns.items()]
    for i, value in solve_equations(equations, multipliers.__getitem__).items():
        multipliers[i] = value
    return multipliers


def exact_activities(program: LinearProgram, point: Sequence[Fraction]) -> list[Fraction]:
    whole, scale = common_scale(point)
    return [
        Fraction(sum(a * whole[j] for j, a in row.terms.items() if whole[j]), scale)
        for row in program.rows
    ]


def infeasibility(program: LinearProgram, point: Sequence[Fraction]) -> Exact:
    """The most by which the point oversteps a limit."""
    limits = [variable[:2] for variable in program.variables] + [row[1:] for row in program.rows]
    worst: Exact = 0
    for value, (lower, upper) in zip(
        [*point, *exact_activities(program, point)], limits, strict=True
    ):
        if lower is not None and value < lower:
            worst = max(worst, lower - value)
        elif upper is not None and value > upper:
            worst = max(worst, value - upper)
    return worst


def _are_feasible(program: LinearProgram, multipliers: Sequence[Fraction]) -> bool:
    whole, scale = common_scale(multipliers)
    reduced = [variable.cost * scale for variable in program.variables]
    for row, multiplier in zip(program.rows, whole, strict=True):
        if multiplier and (row.lower if multiplier > 0 else row.upper) is None:
            return False
        for j, coefficient in row.terms.items() if multiplier else ():
            reduced[j] -= multiplier * coefficient
    pairs = zip(reduced, program.variables, strict=True)
    return all(cost == 0 or (v.lower if cost > 0 else v.upper) is not None for cost, v in pairs)


def _activities(program: LinearProgram, values: Sequence[float]) -> list[float]:
    return [sum(a * values[j] for j, a in row.terms.items() if values[j]) for row in program.rows]


def _nearest(value: float, lower: Exact | None, upper: Exact | None) -> Exact:
    limits = [limit for limit in (lower, upper) if limit is not None]
    return min(limits, key=lambda limit: abs(value - limit), default=0)


def _distance(value: float, lower: Exact | None, upper: Exact | None) -> float:
    """How far inside its limits a value lies."""
    above = float("inf") if lower is None else value - lower
    return above if upper is None else min(above, upper - value)
