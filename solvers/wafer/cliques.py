"""Flows that clash pairwise at one level.

More of them than the level has networks is a proof that is checked at once, whereas a SAT solver
needs exponentially many lemmas to show the same.
"""

from collections import defaultdict
from collections.abc import Sequence

from tightcut.instances.wafer.flows import Flow, Position

# Flows that take the same links at the level, and so belong to the same largest cliques.
Twins = frozenset[Position]

_MOST_STARTS = 64  # A missed clique costs only time, since SAT then finds the proof.


def find_clique(flows: Sequence[Flow], numbers: Sequence[int], level: int) -> tuple[int, ...]:
    """The largest of the cliques that grow greedily from the best connected flows.

    >>> find_clique([Flow((0,), (2,)), Flow((1,), (4,)), Flow((6,), (6,))], range(3), level=1)
    (0, 1)
    """
    members: dict[Twins, list[int]] = defaultdict(list)
    for number in numbers:
        members[frozenset(flows[number].positions(level))].append(number)
    classes = list(members.values())
    users: dict[Position, set[int]] = defaultdict(set)
    for index, positions in enumerate(members):
        for position in positions:
            users[position].add(index)
    near = [set[int]().union(*(users[position] for position in own)) for own in members]

    def weight(indices: set[int]) -> int:
        return sum(len(classes[index]) for index in indices)

    best: set[int] = set()
    for start in sorted(range(len(classes)), key=lambda i: -weight(near[i]))[:_MOST_STARTS]:
        clique, reach = {start}, near[start]
        while reach != clique and weight(reach) > weight(best):
            _, chosen = max((weight(near[i] & reach), i) for i in reach - clique)
            clique, reach = clique | {chosen}, reach & near[chosen]
        best = max(best, clique, key=weight)
    return tuple(number for index in sorted(best) for number in classes[index])
