"""Tensor, data, pipeline and expert parallelism: from the degrees to the groups of ranks.

A rank is a number in mixed radix, with one digit for each axis. Expert parallelism takes no ranks
of its own: as in Megatron, it divides each data-parallel group into groups of EP.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import pairwise, product

from tightcut.instances.errors import InputError, choose, quoted
from tightcut.instances.exact import whole

MAX_DEGREE = 1 << 20

Ranks = tuple[int, ...]


class Axis(StrEnum):
    TP = "tp"
    EP = "ep"
    DP = "dp"
    PP = "pp"


MEGATRON_ORDER = (Axis.TP, Axis.EP, Axis.DP, Axis.PP)


class Among(StrEnum):
    """A kind of group. Those of `EXPERT_DP` hold the same experts, and so sum their gradients."""

    TP = "tp"
    DP = "dp"
    PP = "pp"
    EP = "ep"
    EXPERT_DP = "expert-dp"


_AXES_WITHIN = {
    Among.TP: (Axis.TP,),
    Among.DP: (Axis.EP, Axis.DP),
    Among.PP: (Axis.PP,),
    Among.EP: (Axis.EP,),
    Among.EXPERT_DP: (Axis.DP,),
}


@dataclass(frozen=True)
class Layout:
    """The degrees, and the `order` of the axes from the one that varies fastest.

    >>> Layout(tp=2, dp=2, pp=2).groups(Among.DP)
    [(0, 2), (1, 3), (4, 6), (5, 7)]
    """

    tp: int = 1
    dp: int = 1
    pp: int = 1
    ep: int = 1
    order: tuple[Axis, ...] = MEGATRON_ORDER

    @property
    def ranks(self) -> int:
        return self.tp * self.dp * self.pp

    def size(self, among: Among) -> int:
        """The ranks in one group."""
        return len(self.first_group(among))

    def first_group(self, among: Among) -> Ranks:
        """That of rank 0. The others are its translates."""
        return tuple(self._offsets(_AXES_WITHIN[among]))

    def groups(self, among: Among) -> list[Ranks]:
        """Every rank is in just one. Those of a pipeline are in the order of its stages."""
        within = _AXES_WITHIN[among]
        members = self._offsets(within)
        firsts = self._offsets([axis for axis in Axis if axis not in within])
        return [tuple(first + member for member in members) for first in firsts]

    def replicas(self) -> list[Ranks]:
        """The least sets of ranks that hold the whole model. With experts, that is EP pipelines."""
        members = self._offsets([Axis.TP, Axis.EP, Axis.PP])
        return [tuple(first + m for m in members) for first in self._offsets([Axis.DP])]

    def pipelines(self) -> list[list[Ranks]]:
        """For each replica of the model, the tensor-parallel group of each of its stages."""
        members, stages = self._offsets([Axis.TP]), self._offsets([Axis.PP])
        return [
            [tuple(replica + stage + member for member in members) for stage in stages]
            for replica in self._offsets(_AXES_WITHIN[Among.DP])
        ]

    def handovers(self, *, backward: bool, circular: bool = False) -> list[tuple[Ranks, Ranks]]:
        """Each stage with the one it sends to. In a circular pipeline the last feeds the first."""
        ordered = (stages[::-1] if backward else stages for stages in self.pipelines())
        again = 1 if circular and self.pp > 1 else 0
        return [pair for stages in ordered for pair in pairwise(stages + stages[:again])]

    def _offsets(self, axes: Sequence[Axis]) -> list[int]:
        """In ascending order, the ranks whose digits on all other axes are 0."""
        radix = {Axis.TP: self.tp, Axis.EP: self.ep, Axis.DP: self.dp // self.ep, Axis.PP: self.pp}
        offsets, stride = [0], 1
        for axis in self.order:
            if axis in axes:
                offsets = [digit * stride + low for digit in range(radix[axis]) for low in offsets]
            stride *= radix[axis]
        return offsets


def make_layout(
    tp: object = 1,
    dp: object = 1,
    pp: object = 1,
    ep: object = 1,
    order: str | Sequence[str] = MEGATRON_ORDER,
) -> Layout:
    """`order` is as in "tp-dp-pp". Unless it is named, ep comes just before dp."""
    named = {"TP": tp, "DP": dp, "PP": pp, "EP": ep}
    tensor, data, pipeline, expert = (whole(n, name, 1, MAX_DEGREE) for name, n in named.items())
    if data % expert:
        raise InputError(f"EP = {expert} must divide DP = {data}, whose groups share the experts")
    words = re.split(r"[\s,-]+", order.strip()) if isinstance(order, str) else order
    axes = [choose(Axis, word, "axis") for word in words]
    if Axis.EP not in axes and Axis.DP in axes:
        axes.insert(axes.index(Axis.DP), Axis.EP)
    if sorted(axes) != sorted(Axis):
        raise InputError(f"an order names tp, dp and pp once, as in tp-dp-pp, not {quoted(order)}")
    return Layout(tensor, data, pipeline, expert, tuple(axes))


def layouts(
    ranks: int, experts: int = 1, order: tuple[Axis, ...] = MEGATRON_ORDER
) -> Iterator[Layout]:
    """Every layout of just so many ranks, with each EP that divides the number of experts."""
    divisors = [degree for degree in range(1, ranks + 1) if ranks % degree == 0]
    for tp, dp in product(divisors, repeat=2):
        if ranks % (tp * dp) == 0:
            shared = (ep for ep in divisors if dp % ep == 0 and experts % ep == 0)
            yield from (Layout(tp, dp, ranks // (tp * dp), ep, order) for ep in shared)
