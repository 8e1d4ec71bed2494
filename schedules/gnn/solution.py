"""A partition, with whatever proves how good it is."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate
from typing import NamedTuple

from tightcut.instances.gnn.problem import Problem
from tightcut.schedules.collective.solution import Solution as CollectiveSolution
from tightcut.schedules.proof_tree import ProofTree
from tightcut.schedules.status import Stop


class RootedFlow(NamedTuple):
    """An amount on each edge, from tail to head, and the `price` of a unit of vertex weight.

    With `steps`, only some edges have amounts: each lies so many edges after the one before, and
    the first so many after edge 0.
    """

    root: int
    price: Fraction
    amounts: Sequence[int]
    steps: Sequence[int] | None = None

    @property
    def edges(self) -> Sequence[int]:
        return range(len(self.amounts)) if self.steps is None else list(accumulate(self.steps))


class FlowProof(NamedTuple):
    """Flows that share the edges. An edge of weight 1 holds `scale` units."""

    scale: int
    flows: Sequence[RootedFlow]


class SquaresProof(NamedTuple):
    """A dual solution of the semidefinite program, in units of 1 / `scale`.

    `factor` has a row for each vertex, without its trailing zeros. `balance` has a multiplier for
    the weight of each vertex's part. A triangle is (apex, a, b, multiplier).
    """

    scale: int
    factor: Sequence[Sequence[int]]
    balance: Sequence[Fraction]
    triangles: Sequence[tuple[int, int, int, int]]


class SpectralProof(NamedTuple):
    """A sparse factor of `scale` times the Laplacian, less a diagonal.

    Row i stands for the vertex `order[i]`. Column j has the next `sizes[j]` of `rows` and
    `entries`. The square of the column `negative` is taken away, and `direction` is a vector on
    which it outweighs all the others.
    """

    scale: int
    order: Sequence[int]
    sizes: Sequence[int]
    rows: Sequence[int]
    entries: Sequence[int]
    negative: int
    direction: Sequence[int]


@dataclass(frozen=True)
class Certificate:
    """`tree` bounds the cut; `packing` shows that no partition is balanced."""

    flow: FlowProof | None = None
    sdp: SquaresProof | None = None
    tree: ProofTree | None = None
    packing: ProofTree | None = None
    spectral: SpectralProof | None = None


@dataclass(frozen=True)
class Placement:
    """Part p runs on `ranks[p]`. In `batches` mini-batches it sent `traffic[p][q]` rows to part q.

    `shuffle` is the all-to-all schedule for that traffic.
    """

    ranks: Sequence[int]
    traffic: Sequence[Sequence[int]]
    batches: int
    row_bytes: int
    shuffle: CollectiveSolution


@dataclass(frozen=True, repr=False)
class Solution:
    problem: Problem
    parts: Sequence[int] | None
    certificate: Certificate
    method: str
    stop: Stop
    placement: Placement | None = None
