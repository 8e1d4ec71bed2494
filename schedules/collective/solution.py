"""A schedule, with the problem that it answers and the evidence for a bound."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from tightcut.instances.collective.problem import Phase, Problem
from tightcut.schedules.collective.rounds import RoundsClaim
from tightcut.schedules.collective.schedule import Schedule
from tightcut.schedules.collective.symmetry import Symmetry
from tightcut.schedules.collective.time_proof import TimeProof
from tightcut.schedules.proof_tree import ProofTree
from tightcut.schedules.status import Stop

MAX_CHUNKS = 10_000  # The deepest pipeline that is simulated or run.

# Figures that a file stores for its readers. The checker recomputes them, and refuses any other.
Claims = Mapping[str, object]


class Moat(NamedTuple):
    """A node set that each tree rooted outside it must enter, and the toll for entering."""

    nodes: frozenset[int]
    toll: Fraction
    phase: Phase
    group: int = 0


class CountingProof(NamedTuple):
    """Evidence that with K trees per root, no schedule has an algbw above `cutoff`."""

    cutoff: Fraction
    tree: ProofTree


class HopMoat(NamedTuple):
    """A moat over (node, depth) pairs: a node is inside if it is reached by its deadline in hops.

    It is for the trees of `root`, or for those of all roots.
    """

    deadlines: Mapping[int, int]
    toll: Fraction
    phase: Phase
    root: int | None = None


class HeightProof(NamedTuple):
    """Evidence for a bound on the algbw of schedules whose height is at most `height`."""

    height: int
    prices: Mapping[int, Fraction]
    moats: Sequence[HopMoat] = ()


@dataclass(frozen=True)
class Certificate:
    """Evidence for upper bounds on algbw. Each part that is present gives one.

    `cut` is the sending side of a cut. `prices` go by position in `Topology.links`, and need
    `moats` where trees may branch in switches. `heights` bound the algbw under a limit on
    height, and the height that an algbw needs. A `symmetry` shortens the check of `prices`.
    """

    cut: frozenset[int] | None = None
    prices: Mapping[int, Fraction] | None = None
    moats: Sequence[Moat] = ()
    counting: CountingProof | None = None
    heights: Sequence[HeightProof] = ()
    symmetry: Symmetry | None = None


@dataclass(frozen=True)
class Solution:
    """What a solver hands to the checker. `schedule` is absent if it found none.

    `chunks` is the depth of pipelining, where that was chosen for a message size. `pace` is an
    algbw that the schedule is held to, below what the links allow, because a changed model says so.
    `time_proof` bounds the time of a message of one size, and `rounds` is what `pareto` proves.
    `free_bound` is what a solver proved without the rule of native routes. No file holds it.
    """

    problem: Problem
    schedule: Schedule | None
    certificate: Certificate
    method: str = ""
    stop: Stop = Stop.FINISHED
    chunks: int | None = None
    pace: Fraction | None = None
    time_proof: TimeProof | None = None
    rounds: RoundsClaim | None = None
    free_bound: Fraction | None = None
