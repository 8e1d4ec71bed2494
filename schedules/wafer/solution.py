"""Routings, and the evidence that there is none or none better."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from tightcut.instances.wafer.fallback import unicasts
from tightcut.instances.wafer.flows import Flow, Problem
from tightcut.instances.wafer.switch import Part, Path
from tightcut.instances.wafer.two_level import Wafer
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
    """One configuration of the switch. It carries `flows`, those in `unicast` as unicasts."""

    flows: tuple[int, ...]
    settings: Settings
    unicast: frozenset[int] = frozenset()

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
    """A claim, proved by `lemmas`, or without them by its flows being a clique."""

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
    """A solution for each switch of a two-level wafer."""

    wafer: Wafer
    switches: Sequence[Solution]

    @property
    def method(self) -> str:
        """The first exact method that a switch needed, if any did."""
        methods = (switch.method for switch in self.switches)
        return next((method for method in methods if method != "polynomial"), "polynomial")

    @property
    def stop(self) -> Stop:
        stops = (switch.stop for switch in self.switches)
        return next((stop for stop in stops if stop is not Stop.FINISHED), Stop.FINISHED)
