"""Routings of a whole wafer as the solvers hold them, and the decoder of its clauses."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from tightcut.certificates.cnf import Formula
from tightcut.certificates.wafer.tree_clauses import tree_resources
from tightcut.formulations.wafer.plan import Word
from tightcut.instances.wafer.fallback import unicasts
from tightcut.instances.wafer.flows import Flow
from tightcut.instances.wafer.tree import Node, Wafer
from tightcut.schedules.wafer.solution import Claim, Goal, Round, Settings


class SetRound(NamedTuple):
    """A round of the wafer, with the settings of each switch."""

    round: Round
    settings: Mapping[Node, Settings]


class TreePlan(NamedTuple):
    """The rounds of each phase that was asked about."""

    middles: int
    phases: Sequence[Sequence[SetRound]]
    moves: Mapping[int, int] = {}


class BegunRound(NamedTuple):
    """A round, what it carries, and for each switch the outer middles of its shares of that."""

    round: Round
    carried: Sequence[Flow]
    words: Mapping[Node, Sequence[Word]]


class TreeAssignment:
    """What the `true` variables of a claim's formula say."""

    def __init__(
        self, wafer: Wafer, goal: Goal, claim: Claim, formula: Formula, true: Collection[int]
    ) -> None:
        self._wafer, self._claim, self._formula, self._true = wafer, claim, formula, true
        self.tree, self._moves_workers = (
            tree_resources(wafer.tree, goal, claim)[0],
            goal is Goal.PLACEMENT,
        )
        workers = wafer.from_outside.workers if self._moves_workers else []
        seats = {worker: self._first("sits", worker) for worker in workers}
        self.moves = {worker: npu for worker, npu in seats.items() if worker != npu}

    def phases(self) -> list[list[BegunRound]]:
        if not self._moves_workers:
            return [[*self._rounds(self._claim.phase, sorted(self._claim.flows))]]
        phases = enumerate(self._wafer.phases)
        return [[*self._rounds(index, range(len(flows)))] for index, (_, flows) in phases]

    def _rounds(self, phase: int, numbers: Sequence[int]) -> Iterator[BegunRound]:
        by_round: dict[int, list[int]] = defaultdict(list)
        for number in numbers:
            by_round[self._first("round", (phase, number, None))].append(number)
        for own in by_round.values() or [[]]:
            unicast = frozenset(number for number in own if self._holds("unicast", number))
            carried: dict[Hashable, Flow] = {}
            for number in own:
                flow = self._wafer.phases[phase].flows[number].placed(self.moves)
                pieces = enumerate(unicasts(flow)) if number in unicast else [(None, flow)]
                carried |= {(phase, number, hop): piece for hop, piece in pieces}
            uplinks, words = {}, defaultdict(list)
            for position, (key, flow) in enumerate(carried.items()):
                for crossing in self.tree.crossings(flow):
                    uplinks[position, crossing] = self._first("picks", key, crossing)
                for switch, is_falling, *_ in self.tree.shares(flow):
                    levels = range(min(self._claim.levels, self.tree.switches[switch].depth))
                    share = key, switch, is_falling
                    words[switch].append((0, *(self._first("digit", share, k + 1) for k in levels)))
            yield BegunRound(Round(tuple(own), {}, unicast, uplinks), [*carried.values()], words)

    def _holds(self, *key: Hashable) -> bool:
        return self._formula.variables.get(key) in self._true

    def _first(self, *key: Hashable) -> int:
        return next(value for value in count() if self._holds(*key, value))
