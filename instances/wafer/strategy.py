"""3D parallelism: from the degrees (MP, DP, PP) to a placement, phases and flows."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import NamedTuple

from tightcut.instances.errors import InputError, quoted
from tightcut.instances.exact import whole
from tightcut.instances.wafer.documents import listed
from tightcut.instances.wafer.flows import Flow, Phase
from tightcut.instances.wafer.switch import MAX_PORTS

StrategySource = str | Sequence[int]


class Strategy(NamedTuple):
    """The degrees of model (tensor), data and pipeline parallelism."""

    mp: int
    dp: int
    pp: int

    def __str__(self) -> str:
        return f"{self.mp},{self.dp},{self.pp}"

    @property
    def workers(self) -> int:
        return self.mp * self.dp * self.pp

    def port(self, mp: int, dp: int, pp: int) -> int:
        """The paper's placement: an MP group is consecutive, PP varies next and DP slowest."""
        return mp + self.mp * (pp + self.pp * dp)

    def stage(self, dp: int, pp: int) -> tuple[int, ...]:
        """The MP group that is one stage of one replica."""
        return tuple(self.port(mp, dp, pp) for mp in range(self.mp))

    def holders(self) -> list[tuple[int, ...]]:
        """The DP groups: for each shard of the model, the workers that hold it."""
        shards = product(range(self.pp), range(self.mp))
        return [tuple(self.port(mp, dp, pp) for dp in range(self.dp)) for pp, mp in shards]

    def phases(self) -> tuple[Phase, ...]:
        """The phases that move data.

        A stage hands over either member to member, or by a multicast from its first member.
        """
        replicas = [[self.stage(dp, pp) for pp in range(self.pp)] for dp in range(self.dp)]
        flows = {
            "mp": [Flow(stage, stage) for stages in replicas for stage in stages if self.mp > 1],
            "dp": [Flow(group, group) for group in self.holders() if self.dp > 1],
        }
        for direction, order in (("forward", 1), ("backward", -1)):
            handovers = [pair for stages in replicas for pair in pairwise(stages[::order])]
            flows[f"pp-{direction}"] = [
                Flow((a,), (b,)) for pair in handovers for a, b in zip(*pair, strict=True)
            ]
            flows[f"pp-{direction}-multicast"] = [Flow(a[:1], b) for a, b in handovers]
        return tuple(Phase(name, tuple(found)) for name, found in flows.items() if found)

    def check_fits(self, places: int, what: str) -> None:
        if self.workers > places:
            raise InputError(
                f"the strategy {self} needs {self.workers:,} workers, but there are only "
                f"{places:,} {what}; lower MP, DP or PP"
            )


def make_strategy(source: object) -> Strategy:
    """From three numbers, or text such as "2,5,2" or "2x5x2"."""
    degrees: Sequence[object]
    if isinstance(source, str):
        degrees = re.split(r"\s*[,xX]\s*|\s+", source.strip("()[] "))
    else:
        degrees = listed(source, "a strategy")
    if len(degrees) != 3:
        raise InputError(f"write a strategy as MP,DP,PP, such as 2,5,2, not {quoted(source)}")
    named = zip(degrees, ("MP", "DP", "PP"), strict=True)
    return Strategy(*(whole(degree, name, 1, MAX_PORTS) for degree, name in named))


def strategies(workers: int) -> Iterator[Strategy]:
    """Every strategy with just this many workers."""
    divisors = [degree for degree in range(1, workers + 1) if workers % degree == 0]
    for mp, dp in product(divisors, repeat=2):
        if workers % (mp * dp) == 0:
            yield Strategy(mp, dp, workers // (mp * dp))
