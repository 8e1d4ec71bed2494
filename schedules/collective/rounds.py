"""What is claimed of a collective in synchronous steps, and its key in a solution file.

docs/steps-and-rounds.md states the model.
"""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import msgspec

from tightcut.instances.errors import CheckError
from tightcut.schedules.proof_tree import ProofTree, StoredStep, restore_proof, store_proof

MAX_BUDGET = 10**6  # For each of chunks, steps and rounds.


class Budget(NamedTuple):
    """Each shard in `chunks` equal chunks, in at most `steps` steps and `rounds` rounds in all."""

    chunks: int
    steps: int
    rounds: int

    def __str__(self) -> str:
        units = zip(self, ("chunk", "step", "round"), strict=True)
        chunks, steps, rounds = (f"{count} {unit}{'s' * (count > 1)}" for count, unit in units)
        return f"{chunks} a shard, {steps} and {rounds}"


class Refutation(NamedTuple):
    """No schedule is within `budget`: by a proof tree, or else by lemmas that refute clauses."""

    budget: Budget
    tree: ProofTree | None = None
    lemmas: Sequence[Sequence[int]] = ()


class RoundsClaim(NamedTuple):
    """The solution's schedule, if it has one, is within `budget`.

    `relaxation` bounds the rounds per chunk in that many steps, for any number of chunks.
    """

    budget: Budget
    refutations: Sequence[Refutation] = ()
    relaxation: ProofTree | None = None


_Count = Annotated[int, msgspec.Meta(ge=1, le=MAX_BUDGET)]


class _Refutation(msgspec.Struct):
    budget: tuple[_Count, _Count, _Count]
    tree: list[StoredStep] | None = None
    lemmas: list[list[int]] | None = None


class StoredRounds(msgspec.Struct):
    budget: tuple[_Count, _Count, _Count]
    refutations: list[_Refutation] = []
    relaxation: list[StoredStep] | None = None


def store_rounds(claim: RoundsClaim) -> dict[str, Any]:
    refutations = [
        {"budget": list(budget)} | ({"tree": store_proof(tree)} if tree else {"lemmas": lemmas})
        for budget, tree, lemmas in claim.refutations
    ]
    relaxation = {"relaxation": store_proof(claim.relaxation)} if claim.relaxation else {}
    return {"budget": list(claim.budget), "refutations": refutations, **relaxation}


def restore_rounds(stored: StoredRounds) -> RoundsClaim:
    if any(bool(own.tree) == (own.lemmas is not None) for own in stored.refutations):
        raise CheckError("a refutation needs either a tree or lemmas")
    refutations = [
        Refutation(Budget(*own.budget), restore_proof(own.tree or ()) or None, own.lemmas or ())
        for own in stored.refutations
    ]
    relaxation = restore_proof(stored.relaxation or ()) or None
    return RoundsClaim(Budget(*stored.budget), refutations, relaxation)
