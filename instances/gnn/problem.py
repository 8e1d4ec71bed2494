"""The splitting problem, as plain integers that the checker can read without NumPy."""

import re
from collections.abc import Hashable, Sequence, Sized
from dataclasses import dataclass
from enum import StrEnum
from fractions import Fraction
from functools import cached_property

from tightcut.instances.errors import InputError, option, quoted
from tightcut.instances.exact import exact, whole

MAX_VERTICES = 50_000_000
MAX_EDGES = 200_000_000
MAX_PARTS = 4096
MAX_LAYERS = 16
MAX_SEED = 2**31 - 1
# Sums of weights stay exact in 64-bit integers and in doubles.
MAX_TOTAL_WEIGHT = 1 << 50

ALL_NEIGHBOURS = -1
# Which way messages pass along an edge of a directed graph. The two add up.
TO_HEAD, TO_TAIL = 1, 2


class Weights(StrEnum):
    UNIT = "unit"
    DEGREE = "degree"
    NODE = "node"
    GSPLIT = "gsplit"
    GIVEN = "given"


@dataclass(frozen=True)
class Sampling:
    """How training draws its mini-batches. `fanouts` go from the targets towards the inputs.

    `train` holds the positions of the training vertices, ascending; None stands for all.
    """

    fanouts: tuple[int, ...]
    batch_size: int
    train: Sequence[int] | None = None


@dataclass(frozen=True, repr=False, eq=False)
class Problem:
    """Give each vertex one of `part_count` parts, none above `limit`, and cut the least weight.

    Vertices are positions in `ids`. Edge e joins `tails[e]` < `heads[e]`. Pre-sampled weights are
    counts over `batches` mini-batches. `directions` and `sampling` matter only to the sampler.
    """

    ids: Sequence[Hashable]
    tails: Sequence[int]
    heads: Sequence[int]
    vertex_weights: Sequence[int]
    edge_weights: Sequence[int]
    part_count: int
    imbalance: Fraction
    weights: Weights
    sampling: Sampling
    batches: int | None = None
    directions: Sequence[int] | None = None
    assumptions: tuple[str, ...] = ()

    @cached_property
    def total_weight(self) -> int:
        return sum(self.vertex_weights)

    @cached_property
    def limit(self) -> int:
        """The most that a part may weigh: (1 + imbalance) times the even share, rounded up."""
        share = -(-self.total_weight // self.part_count)
        return min(int((1 + self.imbalance) * share), self.total_weight)


def checked_part_count(parts: object, vertex_count: int) -> int:
    count = whole(parts, option("parts"), 1, MAX_PARTS)
    if count > vertex_count:
        remedy = f"lower {option('parts')}"
        raise InputError(f"there are more parts ({count}) than vertices ({vertex_count}); {remedy}")
    return count


def checked_imbalance(imbalance: object) -> Fraction:
    """A share such as 0.03, or "3%"."""
    if isinstance(imbalance, str) and imbalance.strip().endswith("%"):
        share = exact(imbalance.strip()[:-1], option("imbalance")) / 100
    else:
        share = exact(imbalance, option("imbalance"))
    if not 0 <= share <= MAX_PARTS:
        raise InputError(
            f"{option('imbalance')} must be from 0 to {MAX_PARTS}, not {quoted(imbalance)}"
        )
    return share


def checked_sampling(
    fanouts: Sequence[object], batch_size: object, train: Sequence[int] | None
) -> Sampling:
    if isinstance(fanouts, str):
        fanouts = re.split(r"\s*,\s*|\s+", fanouts.strip("[] "))
    if not isinstance(fanouts, Sized) or not 1 <= len(fanouts) <= MAX_LAYERS:
        raise InputError(f"{option('fanouts')} must list 1 to {MAX_LAYERS} layers, as in 15,10,5")
    counts = tuple(whole(fanout, "a fan-out", ALL_NEIGHBOURS, MAX_VERTICES) for fanout in fanouts)
    if 0 in counts:
        raise InputError(f"a fan-out must be above zero, or {ALL_NEIGHBOURS} for all neighbours")
    if train is not None and not len(train):
        raise InputError(
            f"the training set is empty; without {option('train')}, every vertex is a target"
        )
    return Sampling(counts, whole(batch_size, option("batch_size"), 1, MAX_VERTICES), train)
