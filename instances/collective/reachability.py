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


def check_reachable(problem: Problem, remedy: str = "ranks") -> None:
    """Raise an error that names a compute node which cannot be served, and an option to drop it."""
    paths = _Paths(problem.topology)
    for group in _doubtful_groups(problem):
        own = _Paths(problem.open_fabric(group)) if problem.bars_relays else paths
        if missing := _missing_pair(own, problem.operations[group]):
            sender, receiver = (_describe(problem.topology, node) for node in missing)
            if remedy != "remove" and not _missing_pair(paths, problem.operations[group]):
                raise InputError(
                    f"{receiver} is unreachable from {sender} unless a rank outside their group "
                    f"relays; give {option('relay', True)}, or put such a rank in the group"
                )
            raise InputError(
                f"{receiver} is unreachable from {sender}; "
                f"add a link, or leave one of them out with {option(remedy)}"
            )


def _doubtful_groups(problem: Problem) -> Iterator[int]:
    """All but those that two-way links join through switches and ranks that they may use.

    That takes one pass over the fabric, where a search takes one for each group.
    """
    topology = problem.topology
    if len(problem.operations) == 1:
        yield 0
        return
    # A rank that may relay is as good as a switch.
    is_rank = [node.is_compute and not problem.relay for node in topology.nodes]
    index = topology.link_index
    cables = [(a, b) for a, b in index if (b, a) in index]
    switches = (node for node, is_one in enumerate(is_rank) if not is_one)
    islands = components(switches, ((a, b) for a, b in cables if not (is_rank[a] or is_rank[b])))
    first = {switch: island[0] for island in islands for switch in island}
    touched = defaultdict(set)
    for a, b in cables:
        touched[a].add(first.get(b, b))
    for group, operation in enumerate(problem.operations):
        members = set(operation.members)
        pairs = ((a, b) for a in members for b in touched[a] if b in members or not is_rank[b])
        if len(components(members, pairs)) > 1:
            yield group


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
        if all(paths.reached(members[0], backwards=way) >= {*members} for way in (False, True)):
            return None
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
