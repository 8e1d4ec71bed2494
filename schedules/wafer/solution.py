"""Routings, and the evidence that there is none or none better."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from tightcut.instances.errors import CheckError
from tightcut.instances.wafer.fallback import unicasts
from tightcut.instances.wafer.flows import Flow, Phase, Problem
from tightcut.instances.wafer.switch import Part, Path
from tightcut.instances.wafer.tree import Uplinks, Wafer
from tightcut.schedules.status import Stop

# The (input pin, output pin) pairs that each micro-switch connects. Those not listed are off.
Settings = Mapping[Part, Sequence[tuple[int, int]]]


class Goal(StrEnum):
    """To route the flows as they are, or to do so with the least of one remedy."""

    ROUTE = "route"
    ROUNDS = "rounds"
    MIDDLES = "middles"
    UNICAST = "unicast"
    PLACEMENT = "placement"


class Round(NamedTuple):
    """One configuration of the switch. It carries `flows`, those in `unicast` as unicasts.

    A round of a whole wafer leaves the settings to its switches. It has the `uplinks` of what it
    carries.
    """

    flows: tuple[int, ...]
    settings: Settings
    unicast: frozenset[int] = frozenset()
    uplinks: Uplinks = {}  # noqa: RUF012

    def carried(self, flows: Sequence[Flow]) -> list[Flow]:
        """What passes through the switch, given the flows of the phase."""
        return [
            flow
            for number in self.flows
            for flow in (unicasts(flows[number]) if number in self.unicast else [flows[number]])
        ]


class Routing(NamedTuple):
    """The rounds of each phase. `moves` gives the new port of each worker that has one."""

    middles: int
    phases: Sequence[Sequence[Round]]
    moves: Mapping[int, int] = {}


class Claim(NamedTuple):
    """Even the outer `levels` cannot carry these `flows` of a phase, given `limit` of the remedy.

    No limit means any amount. A claim about placement has no flows, and concerns all the phases.
    """

    phase: int
    flows: tuple[int, ...]
    levels: int
    limit: int | None = None


class Refutation(NamedTuple):
    """A claim, proved by `lemmas`, or without them by its flows being a clique.

    On a whole wafer, flows without lemmas are too many for the uplinks of a switch.
    """

    claim: Claim
    lemmas: Sequence[Sequence[int]] | None = None


@dataclass(frozen=True)
class Solution:
    """What a solver hands to the checker.

    `without[f]` has the paths of the other flows of the first refutation, in their order, when
    flow f is left out. Together these show that no flow of that set can be spared.
    """

    problem: Problem
    goal: Goal
    routing: Routing | None = None
    refutations: Sequence[Refutation] = ()
    without: Mapping[int, Sequence[Path]] = field(default_factory=dict)
    method: str = ""
    stop: Stop = Stop.FINISHED


class WaferSolution(NamedTuple):
    """`whole` has the rounds, the uplinks and the proofs, for the wafer seen from outside.

    Each of the `switches` then has a phase for each round. Without a `whole`, each flow is on the
    uplinks of its first NPU, and the switches' own proofs are about that choice alone.
    """

    wafer: Wafer
    switches: Sequence[Solution]
    whole: Solution | None = None

    @property
    def method(self) -> str:
        """The first exact method that was needed, if any was."""
        methods = (one.method for one in ([self.whole] if self.whole else self.switches))
        return next((method for method in methods if method != "polynomial"), "polynomial")

    @property
    def stop(self) -> Stop:
        stops = (one.stop for one in ([self.whole] if self.whole else self.switches))
        return next((stop for stop in stops if stop is not Stop.FINISHED), Stop.FINISHED)

    @property
    def outside(self) -> Solution:
        return self.whole or on_first_uplinks(self.wafer)


def on_first_uplinks(wafer: Wafer) -> Solution:
    """Each phase in one round, with the uplinks that are taken where none are stated."""
    phases = []
    for index, (_, flows) in enumerate(wafer.phases):
        if (uplinks := wafer.tree.first_uplinks(flows)) is None:
            raise CheckError(f"in phase {index}, a switch has too few uplinks for its flows")
        phases.append([Round(tuple(range(len(flows))), {}, uplinks=uplinks)])
    return Solution(wafer.from_outside, Goal.ROUTE, Routing(wafer.tree.middles, phases))


def carried_rounds(wafer: Wafer, routing: Routing) -> Iterator[tuple[Phase, Uplinks]]:
    """Each round of each phase, as what passes between the NPUs after the workers have moved."""
    for (name, flows), rounds in zip(wafer.phases, routing.phases, strict=True):
        placed = [flow.placed(routing.moves) for flow in flows]
        for turn, one in enumerate(rounds):
            label = name if len(rounds) == 1 else f"{name} round {turn}".strip()
            yield Phase(label, tuple(one.carried(placed))), one.uplinks


def switch_problems(wafer: Wafer, routing: Routing | None) -> list[Problem]:
    """What each switch has to route. Until the uplinks are chosen, that is nothing."""
    tree = wafer.tree.with_middles(routing.middles) if routing else wafer.tree
    rounds = carried_rounds(wafer, routing) if routing else ()
    split = [(phase.name, tree.split(phase.flows, uplinks)) for phase, uplinks in rounds]
    return [
        Problem(switch, tuple(Phase(name, flows[node]) for name, flows in split))
        for node, switch in tree.switches.items()
    ]
