"""Moats for given link prices, by Wong's dual ascent for Steiner arborescences.

Where switches branch, the cheapest tree is a Steiner tree, so the checker takes moats as the proof
of its cost. The nodes that reach a rank over links whose price is used up form a moat. Its toll is
the least price left on a link into it, and is taken off all those links.
"""

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction

from tightcut.instances.collective.problem import Phase, Problem
from tightcut.schedules.collective.solution import Moat

# For each node, what is left of the price of the link from each neighbour.
_Entering = list[dict[int, Fraction]]


def moats_for(problem: Problem, prices: Mapping[int, Fraction]) -> list[Moat]:
    """Valid moats for each phase that may branch in switches, though perhaps not the best."""
    moats = []
    for group, operation in enumerate(problem.operations):
        for phase in filter(problem.branching_switches, operation.collective.phases):
            entering: _Entering = [{} for _ in problem.topology.nodes]
            for index, (a, b, *_) in enumerate(problem.topology.links):
                start, end = (b, a) if phase is Phase.REDUCE else (a, b)
                entering[end][start] = prices.get(index, Fraction(0))
            moats += [Moat(*moat, phase, group) for moat in _ascend(entering, operation.members)]
    return moats


def _ascend(
    entering: _Entering, members: Sequence[int]
) -> Iterator[tuple[frozenset[int], Fraction]]:
    """The smallest moat goes first, since it uses up the fewest links."""
    growing = list(members)
    while growing:
        around = {member: _reaching(entering, member) for member in growing}
        growing = list({nodes: member for member, nodes in around.items()}.values())
        nodes = around[member := min(growing, key=lambda member: len(around[member]))]
        border = [(a, b) for b in nodes for a in entering[b] if a not in nodes]
        if not border or nodes.issuperset(members):
            growing.remove(member)
            continue
        toll = min(entering[b][a] for a, b in border)
        for a, b in border:
            entering[b][a] -= toll
        yield nodes, toll


def _reaching(entering: _Entering, member: int) -> frozenset[int]:
    found, stack = {member}, [member]
    while stack:
        free = [a for a, left in entering[stack.pop()].items() if left <= 0 and a not in found]
        found.update(free)
        stack += free
    return frozenset(found)
