"""A parallel strategy on a wafer: from the degrees (MP, DP, PP, EP) to phases and flows."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

from tightcut.instances.errors import InputError, quoted
from tightcut.instances.exact import whole
from tightcut.instances.training.layout import Among, Axis, Layout, layouts, make_layout
from tightcut.instances.wafer.documents import listed
from tightcut.instances.wafer.flows import Flow, Phase
from tightcut.instances.wafer.switch import MAX_PORTS

StrategySource = str | Sequence[int]

# The paper's placement: an MP group is consecutive, PP varies next and DP slowest.
_ORDER = (Axis.TP, Axis.PP, Axis.EP, Axis.DP)


class Strategy(tuple[int, ...]):
    """The degrees of model (tensor), data and pipeline parallelism, and any of expert parallelism.

    >>> Strategy(2, 4, 1) == (2, 4, 1), Strategy(2, 4, 1, ep=2) == (2, 4, 1, 2)
    (True, True)
    """

    __slots__ = ()

    def __new__(cls, mp: int, dp: int, pp: int, ep: int = 1) -> Self:
        return super().__new__(cls, (mp, dp, pp) if ep == 1 else (mp, dp, pp, ep))

    def __getnewargs__(self) -> tuple[int, ...]:
        return tuple(self)

    def __str__(self) -> str:
        return ",".join(map(str, self))

    @property
    def mp(self) -> int:
        return self[0]

    @property
    def dp(self) -> int:
        return self[1]

    @property
    def pp(self) -> int:
        return self[2]

    @property
    def ep(self) -> int:
        return self[3] if len(self) > 3 else 1

    @property
    def workers(self) -> int:
        return self.mp * self.dp * self.pp

    @property
    def layout(self) -> Layout:
        return Layout(self.mp, self.dp, self.pp, self.ep, _ORDER)

    def phases(self, seats: Sequence[int] | None = None) -> tuple[Phase, ...]:
        """The phases that move data. Worker w is on the port `seats[w]`, by default w.

        A stage hands over either member to member, or by a multicast from its first member.
        """
        layout = self.layout

        def allreduces(among: Among) -> list[Flow]:
            return [Flow(group, group) for group in layout.groups(among) if len(group) > 1]

        flows = {"mp": allreduces(Among.TP), "dp": allreduces(Among.DP)}
        for direction in ("forward", "backward"):
            handovers = layout.handovers(backward=direction == "backward")
            flows[f"pp-{direction}"] = [
                Flow((a,), (b,)) for pair in handovers for a, b in zip(*pair, strict=True)
            ]
            flows[f"pp-{direction}-multicast"] = [Flow(a[:1], b) for a, b in handovers]
        for shift in range(1, self.ep):
            flows["expert-dp"] = flows.get("expert-dp") or allreduces(Among.EXPERT_DP)
            flows[f"ep step {shift - 1}"] = [
                Flow((a,), (b,))
                for group in layout.groups(Among.EP)
                for a, b in zip(group, group[shift:] + group[:shift], strict=True)
            ]
        port_of = dict(enumerate(seats or ()))
        return tuple(
            Phase(name, tuple(flow.placed(port_of) for flow in found))
            for name, found in flows.items()
            if found
        )

    def check_fits(self, places: int, what: str) -> None:
        if self.workers > places:
            raise InputError(
                f"the strategy {self} needs {self.workers:,} workers, but there are only "
                f"{places:,} {what}; lower MP, DP or PP"
            )


def make_strategy(source: object) -> Strategy:
    """From three or four numbers, or text such as "2,5,2" or "2x4x2x2"."""
    given: Sequence[object]
    if isinstance(source, str):
        given = re.split(r"\s*[,xX]\s*|\s+", source.strip("()[] "))
    else:
        given = listed(source, "a strategy")
    if len(given) not in (3, 4):
        raise InputError(
            f"write a strategy as MP,DP,PP or MP,DP,PP,EP, such as 2,5,2, not {quoted(source)}"
        )
    named = zip(given, ("MP", "DP", "PP", "EP"), strict=False)
    mp, dp, pp, *ep = (whole(degree, name, 1, MAX_PORTS) for degree, name in named)
    layout = make_layout(mp, dp, pp, ep[0] if ep else 1)
    return Strategy(layout.tp, layout.dp, layout.pp, layout.ep)


def strategies(workers: Iterable[int], experts: int = 1) -> Iterator[Strategy]:
    """Every strategy with one of these numbers of workers, and each EP that divides `experts`."""
    for count in workers:
        yield from (Strategy(one.tp, one.dp, one.pp, one.ep) for one in layouts(count, experts))


def every_phase(seats: Sequence[int], experts: int = 1) -> tuple[Phase, ...]:
    """The distinct phases of all the strategies that fit, the largest first."""
    names: dict[tuple[Flow, ...], str] = {}
    for strategy in strategies(range(len(seats), 1, -1), experts):
        for name, flows in strategy.phases(seats):
            names.setdefault(flows, f"{strategy} {name}")
    return tuple(Phase(name, flows) for flows, name in names.items())
