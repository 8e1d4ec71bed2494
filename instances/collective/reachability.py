"""Whether the data of a collective can get where it must at all."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import TypeVar

from tightcut.instances.collective.problem import Operation, Phase, Problem
from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import InputError, option, quoted

Member = TypeVar("Member", bound=Hashable)


def components(
    members: Iterable[Member], pairs: Iterable[tuple[Member, Member]]
) -> list[list[Member]]:
    """The members by connected component, in order, in the graph whose edges are `pairs`.

    >>> components("abc", [("a", "x"), ("x", "c")])
    [['a', 'c'], ['b']]
    """
    leader: dict[Member, Member] = {}

    def find(node: Member) -> Member:
        while (above := leader.get(node, node)) != node:
            leader[node] = node = leader.get(above, above)
        return node

    for a, b in pairs:
        leader[find(a)] = find(b)
    groups = defaultdict(list)
    for member in members:
        groups[find(member)].append(member)
    return list(groups.values())


def check_reachable(problem: Problem) -> None:
    """Raise an error that names a compute node which cannot be served."""
    paths = _Paths(problem.topology)
    for operation in problem.operations:
        if missing := _missing_pair(paths, operation):
            sender, receiver = (_describe(problem.topology, node) for node in missing)
            raise InputError(
                f"{receiver} is unreachable from {sender}; "
                f"add a link, or leave one of them out with {option('ranks')}"
            )


def closed_sets(problem: Problem) -> Iterator[frozenset[int]]:
    """For each impossible operation, a set of nodes that no link leaves but its data must."""
    paths = _Paths(problem.topology)
    for operation in problem.operations:
        if missing := _missing_pair(paths, operation):
            yield frozenset(paths.reached(missing[0]))


class _Paths:
    def __init__(self, topology: Topology) -> None:
        self._onward: dict[bool, dict[int, list[int]]] = {
            backwards: defaultdict(list) for backwards in (False, True)
        }
        for link in topology.links:
            self._onward[False][link.source].append(link.target)
            self._onward[True][link.target].append(link.source)

    def reached(self, start: int, *, backwards: bool = False) -> set[int]:
        seen, stack = {start}, [start]
        while stack:
            for node in self._onward[backwards][stack.pop()]:
                if node not in seen:
                    seen.add(node)
                    stack.append(node)
        return seen


def _missing_pair(paths: _Paths, operation: Operation) -> tuple[int, int] | None:
    members = operation.members
    if operation.demands:
        for sender, row in zip(members, operation.demands, strict=True):
            reached = paths.reached(sender)
            for receiver, amount in zip(members, row, strict=True):
                if amount and receiver not in reached:
                    return sender, receiver
        return None

    # All roots reach all members if one root does, and the other roots reach that one.
    roots = [node for node, part in zip(members, operation.shards_or_equal, strict=True) if part]
    inward = operation.collective.phases == (Phase.REDUCE,)
    for others, backwards in ((members, inward), (roots, not inward)):
        reached = paths.reached(roots[0], backwards=backwards)
        for node in others:
            if node not in reached:
                return (node, roots[0]) if backwards else (roots[0], node)
    return None


def _describe(topology: Topology, node: int) -> str:
    return f"{quoted(topology.names[node])} (rank {topology.ranks.index(node)})"
