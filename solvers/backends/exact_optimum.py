"""The exact optimum of any linear or integer program, with its proof."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple

from tightcut.certificates.proof_tree import proved_bound
from tightcut.formulations.recovery import exact_values, infeasibility
from tightcut.instances.errors import CheckError, InputError
from tightcut.schedules.linear_program import Exact, LinearProgram
from tightcut.schedules.proof_tree import Leaf, ProofTree
from tightcut.solvers.backends.highs import SolverFailedError, UnboundedError, WarmLp
from tightcut.solvers.backends.proof_search import prove
from tightcut.solvers.clock import Clock, OutOfTimeError

Point = Sequence[Fraction]


class Optimum(NamedTuple):
    """The best point that is known, and the strongest proof. There may be a gap between them."""

    point: Point | None
    proof: ProofTree | None


def nearest_point(program: LinearProgram, values: Sequence[float]) -> Point:
    """The point that a solver's values stand for. It may be only nearly feasible."""
    return exact_values(_with_integers_held(program, values), values)


def feasible_point(program: LinearProgram, values: Sequence[float], clock: Clock) -> Point | None:
    """The same if it is feasible, and otherwise the best that has the same whole numbers."""
    point = nearest_point(program, values)
    return _completion(program, values, clock) if infeasibility(program, point) else point


def find_optimum(program: LinearProgram, start: Point | None, clock: Clock) -> Optimum:
    """Prove a point optimal, starting again whenever the proof comes upon a better one."""
    best, proofs = start, []
    try:
        with suppress(SolverFailedError):
            while True:
                target = None if best is None else program.cost_of(best)
                attempt = prove(program, target, clock)
                proofs.append(attempt.proof)
                if attempt.is_complete:
                    return Optimum(best, attempt.proof)
                better = attempt.better and _completion(program, attempt.better, clock.unlimited())
                if not better or (target is not None and program.cost_of(better) >= target):
                    break
                best = better
        with suppress(SolverFailedError, OutOfTimeError):
            proofs.append(_relaxation_proof(program, clock))
    except UnboundedError:
        raise InputError("the model's objective is unbounded; a limit is missing") from None
    return Optimum(best, _strongest(program, proofs))


def restricted(program: LinearProgram, held: Mapping[int, Exact]) -> LinearProgram:
    """The program in the variables that are not held, in order. Rows without one are dropped."""
    rest, column = LinearProgram(), {}
    for j, (lower, upper, cost, integer, _) in enumerate(program.variables):
        if j not in held:
            column[j] = rest.add_variable(lower, upper, cost=cost, integer=integer)
    for terms, *limits in program.rows:
        if free := {column[j]: a for j, a in terms.items() if j in column}:
            taken = sum(a * held[j] for j, a in terms.items() if j in held)
            lower, upper = (None if limit is None else limit - taken for limit in limits)
            rest.add_row(free, lower=lower, upper=upper)
    return rest


def _with_integers_held(program: LinearProgram, values: Sequence[float]) -> LinearProgram:
    variables = [
        v._replace(lower=round(x), upper=round(x)) if v.integer else v
        for v, x in zip(program.variables, values, strict=True)
    ]
    return LinearProgram(variables, program.rows)


def _completion(program: LinearProgram, values: Sequence[float], clock: Clock) -> Point | None:
    lp = WarmLp(_with_integers_held(program, values))
    point = lp.exact_values(clock) if lp.solve(clock) else None
    return None if point is None or infeasibility(program, point) else point


def _relaxation_proof(program: LinearProgram, clock: Clock) -> ProofTree:
    """A tree that was cut short has rounded multipliers, which free variables do not forgive."""
    lp = WarmLp(program)
    duals = lp.exact_duals() if lp.solve(clock) else []
    return [Leaf({row: dual for row, dual in enumerate(duals) if dual})]


def _strongest(program: LinearProgram, proofs: Sequence[ProofTree]) -> ProofTree | None:
    bounds = {}
    for position, proof in enumerate(proofs):
        with suppress(CheckError):
            if (bound := proved_bound(program, proof)) is not None:
                bounds[position] = bound
    return proofs[max(bounds, key=bounds.__getitem__)] if bounds else None
