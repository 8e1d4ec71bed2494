"""A branching tree with multipliers at its leaves: the proof of a bound on an integer program."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import msgspec

from tightcut.instances.errors import InputError
from tightcut.instances.exact import exact


class Branch(NamedTuple):
    """Two subtrees follow: for `variable` at most `at`, then for `variable` at least `at` + 1."""

    variable: int
    at: int


class Leaf(NamedTuple):
    """A multiplier for some of the rows. They bound the objective, or show the leaf `empty`."""

    multipliers: Mapping[int, Fraction]
    empty: bool = False


# In preorder, so that a deep tree needs no recursion to store or to check.
ProofTree = Sequence[Branch | Leaf]


class StoredStep(msgspec.Struct):
    branch: tuple[int, int] | None = None
    multipliers: dict[int, int | str] | None = None
    empty: bool = False


def store_proof(proof: ProofTree) -> list[dict[str, Any]]:
    return [
        {"branch": list(step)}
        if isinstance(step, Branch)
        else {"multipliers": {row: str(y) for row, y in step.multipliers.items()}}
        | ({"empty": True} if step.empty else {})
        for step in proof
    ]


def restore_proof(steps: Sequence[StoredStep]) -> ProofTree:
    return [_restore_step(step) for step in steps]


def _restore_step(step: StoredStep) -> Branch | Leaf:
    if step.branch is not None and step.multipliers is None:
        return Branch(*step.branch)
    if step.branch is None and step.multipliers is not None:
        stored = step.multipliers.items()
        multipliers = {row: exact(y, "a multiplier") for row, y in stored}
        return Leaf(multipliers, step.empty)
    raise InputError('each step of a proof has either "branch" or "multipliers"')
