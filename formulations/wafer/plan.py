"""Routings as the solvers hold them, and the decoder of the clauses in `certificates.wafer`."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from tightcut.certificates.cnf import Formula
from tightcut.instances.wafer.fallback import unicasts
from tightcut.instances.wafer.flows import Flow, Problem
from tightcut.instances.wafer.switch import Switch
from tightcut.schedules.wafer.settings import settings_for
from tightcut.schedules.wafer.solution import Claim, Goal, Round

# A flow's round, and then its middle at each level so far.
Word = tuple[int, ...]


class PhasePlan(NamedTuple):
    """A routing of the flows `numbers` of one phase, as a word for each flow in `carried`.

    Those are the same flows, except that each one in `unicast` is replaced by its unicasts.
    """

    numbers: tuple[int, ...]
    carried: Sequence[Flow]
    words: Sequence[Word]
    unicast: frozenset[int] = frozenset()

    def rounds(self, switch: Switch) -> list[Round]:
        if self.unicast or not self.numbers:
            paths = [word[1:] for word in self.words]
            return [Round(self.numbers, settings_for(switch, self.carried, paths), self.unicast)]
        members = defaultdict(list)
        for number, flow, word in sorted(zip(self.numbers, self.carried, self.words, strict=True)):
            members[word[0]].append((number, flow, word[1:]))
        columns = (zip(*rows, strict=True) for rows in members.values())
        return [Round(own, settings_for(switch, flows, paths)) for own, flows, paths in columns]


class RoutingPlan(NamedTuple):
    """A plan for each phase that was asked about, and the workers that move."""

    phases: Sequence[PhasePlan]
    moves: Mapping[int, int] = {}


def decode_assignment(
    problem: Problem, goal: Goal, claim: Claim, formula: Formula, true: Collection[int]
) -> RoutingPlan:
    """What the `true` variables of a claim's formula say. The words end at the claim's level."""

    def holds(*key: Hashable) -> bool:
        return formula.variables.get(key) in true

    def word(flow: Hashable) -> Word:
        levels = range(claim.levels + 1)
        return tuple(next(c for c in count() if holds("digit", flow, k, c)) for k in levels)

    if goal is Goal.PLACEMENT:
        moves = {
            worker: next(port for port in count() if holds("sits", worker, port))
            for worker in problem.workers
            if not holds("sits", worker, worker)
        }
        plans = []
        for index, (_, flows) in enumerate(problem.phases):
            numbers = tuple(range(len(flows)))
            placed = [flow.placed(moves) for flow in flows]
            plans.append(PhasePlan(numbers, placed, [word((index, number)) for number in numbers]))
        return RoutingPlan(plans, moves)
    unicast = frozenset(number for number in claim.flows if holds("unicast", number))
    carried: dict[Hashable, Flow] = {}
    for number in claim.flows:
        flow = problem.phases[claim.phase].flows[number]
        if number in unicast:
            carried |= {(number, hop): part for hop, part in enumerate(unicasts(flow))}
        else:
            carried[number] = flow
    return RoutingPlan(
        [PhasePlan(claim.flows, [*carried.values()], [*map(word, carried)], unicast)]
    )
