"""Branch and bound that writes down its proof, for `certificates.proof_tree` to check.

Any solver may find a good solution. This search then shows that there is no better one. Each leaf
is closed with multipliers that are tested here in exact arithmetic, as the checker will test them.
"""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from tightcut.certificates.proof_tree import Box, leaf_bound, round_up, split_box
from tightcut.formulations.recovery import nearby_fraction, on_grid
from tightcut.instances.errors import CheckError
from tightcut.schedules.linear_program import LinearProgram
from tightcut.schedules.proof_tree import Branch, Leaf, ProofTree
from tightcut.solvers.backends.highs import WarmLp
from tightcut.solvers.clock import Clock, OutOfTimeError

MAX_PROOF_STEPS = 200_000
_WHOLE_WITHIN = 1e-6


class Attempt(NamedTuple):
    """A proof, which falls short of its target unless `is_complete`.

    `better` is a solution below the target, if the search stopped at one. It is whole where it
    must be, and feasible as far as floating point can tell.
    """

    proof: ProofTree
    is_complete: bool
    better: Sequence[float] | None = None


def prove(
    program: LinearProgram,
    target: Fraction | None,
    clock: Clock,
    *,
    priorities: Sequence[float] | None = None,
) -> Attempt:
    """Try to show that the objective is at least `target`; with None, that nothing is feasible.

    Variables need finite bounds. When the search stops early, each open branch is closed with its
    parent's multipliers, so the proof still shows a weaker bound. It branches on the variable whose
    distance from a whole number, times its positive priority, is greatest.
    """
    lp, integers = WarmLp(program), np.flatnonzero([v.integer for v in program.variables])
    urgency = np.ones(len(integers)) if priorities is None else np.array(priorities)[integers]
    lp.set_options(presolve="off")
    lp.load_additions()
    proof: list[Branch | Leaf] = []
    open_nodes: list[tuple[Box, Leaf]] = [({}, Leaf({}))]
    loaded: Box = {}
    is_complete, better, done = True, None, 0.0
    depths = [0]
    try:
        while open_nodes and better is None and len(proof) < MAX_PROOF_STEPS:
            clock.step("proving the bound", done)
            box, inherited = open_nodes[-1]
            lp.set_limits({j: box.get(j, program.variables[j][:2]) for j in {*loaded, *box}})
            loaded, is_feasible = box, lp.solve(clock)
            leaf = _closing_leaf(lp, box, target, is_feasible)
            branch = (
                None if leaf or not is_feasible else _best_branch(lp.values(), integers, urgency)
            )
            open_nodes.pop()
            depth = depths.pop()
            if branch:
                own = (
                    _leaf(on_grid(lp.duals().tolist()), program)
                    if target is not None
                    else inherited
                )
                proof.append(branch)
                open_nodes += [(half, own) for half in reversed(split_box(program, box, branch))]
                depths += [depth + 1] * 2
                continue
            if not leaf and is_feasible:
                better = lp.values().tolist()
            proof.append(leaf or inherited)
            is_complete, done = is_complete and leaf is not None, done + 0.5**depth
    except OutOfTimeError:
        pass
    proof += [inherited for _, inherited in reversed(open_nodes)]
    return Attempt(proof, is_complete and not open_nodes, better)


def _closing_leaf(lp: WarmLp, box: Box, target: Fraction | None, is_feasible: bool) -> Leaf | None:
    """The simplest multipliers that show the box to be empty, or no better than the target."""
    program = lp.program
    if is_feasible:
        value = lp.highs.getObjectiveValue()
        if target is None or round_up(program, Fraction(value + 1e-7 * (1 + abs(value)))) < target:
            return None
    for multipliers in _candidates(lp, is_feasible):
        leaf = _leaf(multipliers, program, empty=not is_feasible)
        try:
            bound = leaf_bound(program, box, leaf)
        except CheckError:  # Rounding left a cost on a variable that has no bound.
            continue
        if bound > 0 if leaf.empty else target is not None and round_up(program, bound) >= target:
            return leaf
    return None


def _candidates(lp: WarmLp, is_feasible: bool) -> Iterator[Sequence[Fraction]]:
    floats = lp.duals() if is_feasible else lp.infeasibility_ray()
    noise = 1e-11 * np.abs(floats).max(initial=0)
    yield [nearby_fraction(y) if abs(y) > noise else Fraction(0) for y in floats.tolist()]
    yield lp.exact_duals() if is_feasible else [Fraction(y) for y in floats.tolist()]


def _leaf(multipliers: Sequence[Fraction], program: LinearProgram, *, empty: bool = False) -> Leaf:
    """A leaf without the multipliers whose sign asks for a limit that their row lacks."""
    kept = {
        index: y
        for index, (y, row) in enumerate(zip(multipliers, program.rows, strict=True))
        if y and (row.lower if y > 0 else row.upper) is not None
    }
    return Leaf(kept, empty)


def _best_branch(values: np.ndarray, integers: np.ndarray, urgency: np.ndarray) -> Branch | None:
    distances = np.abs(values[integers] - np.round(values[integers]))
    if distances.max(initial=0) <= _WHOLE_WITHIN:
        return None
    variable = int(integers[np.where(distances > _WHOLE_WITHIN, distances * urgency, 0).argmax()])
    return Branch(variable, math.floor(values[variable]))
