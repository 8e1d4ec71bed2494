"""Proof that an algbw can be attained, without a schedule: one flow for each rank.

On a full-duplex fabric, trees that spread (or gather) the shards at algbw x exist if every node
set X that holds a rank can take in x times the shards outside it (Edmonds; Bang-Jensen, Frank and
Jackson for switches). Let t be the first rank in X. A flow that brings x to t, in which the ranks
before t may send without limit and any other sends at most x times its shard, shows that for X.

A flow stays valid while the links that it uses keep room for it. So after a failure only a few
flows need replacing, and only those are checked again.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from tightcut.instances.collective.changes import Changes, both_ways
from tightcut.instances.collective.problem import Problem
from tightcut.instances.errors import CheckError
from tightcut.instances.exact import common_scale


class RankFlow(NamedTuple):
    """A flow for `algbw`. Link e carries amounts[e] / scale GB/s."""

    algbw: Fraction
    amounts: Mapping[int, int]
    scale: int


def flows_apply(problem: Problem) -> bool:
    """Whether the cuts alone decide: one collective of one phase, on a full-duplex fabric."""
    (operation, *others) = problem.operations
    is_plain = not (others or problem.trees_per_root or problem.has_limits)
    return is_plain and len(operation.collective.phases) == 1 and problem.topology.is_duplex


class FlowProof:
    """Checks a flow for each rank. `attained` is the algbw that they prove."""

    def __init__(self, problem: Problem, flows: Sequence[RankFlow]) -> None:
        self._topology, operation = problem.topology, problem.operations[0]
        if not flows_apply(problem) or len(flows) != len(operation.members):
            raise CheckError("the flows do not fit the problem")
        self._members, self._flows = operation.members, flows
        self._position = {node: position for position, node in enumerate(self._members)}
        self._shards, self._whole = common_scale(operation.shards_or_equal)
        self._users: dict[int, list[int]] = defaultdict(list)
        for position, flow in enumerate(flows):
            self._check(position, flow, {})
            for link in flow.amounts:
                self._users[link].append(position)
        self.attained = min(flow.algbw for flow in flows)

    def broken_by(self, changes: Changes) -> list[int]:
        """The ranks whose flows no longer fit."""
        broken = {
            position
            for link, bandwidth in changes.items()
            for position in self._users[link]
            if not _fits(self._flows[position], link, bandwidth)
        }
        return sorted(broken)

    def attained_after(self, changes: Changes, replacements: Mapping[int, RankFlow]) -> Fraction:
        """The algbw that is proved for the changed fabric, given new flows for the broken ones."""
        for link, bandwidth in changes.items():
            if any(changes.get(way) != bandwidth for way in both_ways(self._topology, link)):
                raise CheckError("a change leaves the fabric unequal in its two directions")
        broken = self.broken_by(changes)
        for position in broken:
            if position not in replacements:
                raise CheckError(f"the flow to rank {position} no longer fits its links")
            self._check(position, replacements[position], changes)
        return min([self.attained, *(replacements[position].algbw for position in broken)])

    def _check(self, position: int, flow: RankFlow, changes: Changes) -> None:
        links, sent = self._topology.links, defaultdict[int, int](int)
        if flow.scale <= 0 or flow.algbw < 0:
            raise CheckError(f"the flow to rank {position} has a negative scale or rate")
        for index, amount in flow.amounts.items():
            if not (0 <= index < len(links) and amount >= 0):
                raise CheckError(f"the flow to rank {position} is negative, or on no link")
            if not _fits(flow, index, changes.get(index, links[index].bandwidth)):
                raise CheckError(f"the flow to rank {position} overloads a link")
            sent[links[index].source] += amount
            sent[links[index].target] -= amount
        sent[self._members[position]] += 0
        # On this scale, `unit` times a whole-number shard is what its rank may send.
        unit, scale = (flow.algbw * flow.scale / self._whole).as_integer_ratio()
        for node, amount in sent.items():
            rank = self._position.get(node)
            if rank is not None and rank < position:
                continue
            allowed = 0 if rank is None else self._shards[rank] - self._whole * (rank == position)
            if amount * scale > allowed * unit:
                raise CheckError(f"the flow to rank {position} falls short, or comes from nowhere")


def _fits(flow: RankFlow, link: int, bandwidth: Fraction) -> bool:
    return flow.amounts[link] * bandwidth.denominator <= bandwidth.numerator * flow.scale
