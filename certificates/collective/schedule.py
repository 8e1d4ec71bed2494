"""Does a schedule carry out its collectives, and how much does it put on each link?"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import chain, pairwise
from typing import NamedTuple

from tightcut.certificates.collective.steps import check_steps
from tightcut.instances.collective.problem import Collective, Operation, Phase, Problem
from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import CheckError, quoted
from tightcut.instances.exact import common_scale, exact_sum, in_units
from tightcut.schedules.collective.schedule import Route, Schedule, Transfer, Tree

Carried = Iterable[tuple[int, int]]  # Routes by their positions, each with a whole weight.


class Usage(NamedTuple):
    """Each link's load per unit of message, and the most hops between compute nodes in a row."""

    loads: list[Fraction]
    height: int

    def algbw(self, topology: Topology) -> Fraction:
        """In steady state all links work at once, so the one that needs longest sets the pace."""
        kinds = {  # Few links differ, and fractions are slow to divide.
            (link.bandwidth.as_integer_ratio(), load.as_integer_ratio())
            for link, load in zip(topology.links, self.loads, strict=True)
        }
        return min(Fraction(p * s, q * r) for (p, q), (r, s) in kinds if r)


def check_schedule(problem: Problem, schedule: Schedule, *, relays: bool = False) -> Usage:
    """Raise `CheckError` unless every operation is carried out in full.

    With `relays`, a tree's routes may pass through ranks, as those of the baselines do.
    """
    if schedule.sends:
        return Usage(*check_steps(problem, schedule))
    trees: dict[tuple[int, Phase], list[Tree]] = defaultdict(list)
    transfers: dict[int, list[Transfer]] = defaultdict(list)
    for tree in schedule.trees:
        if tree.phase not in _collective_of(problem, tree).phases:
            raise CheckError(f"a {tree.phase} tree has no place in {_collective_of(problem, tree)}")
        trees[tree.group, tree.phase].append(tree)
    for transfer in schedule.transfers:
        if _collective_of(problem, transfer) is not Collective.ALLTOALL:
            raise CheckError(f"a transfer has no place in {_collective_of(problem, transfer)}")
        transfers[transfer.group].append(transfer)

    walker = _Walker(problem, schedule.routes, relays)
    height = 0
    for group, operation in enumerate(problem.operations):
        phases = {phase: trees[group, phase] for phase in operation.collective.phases}
        if phases:
            _check_shares(problem, operation, phases)
            height = max(height, *(walker.walk_trees(operation, *item) for item in phases.items()))
        else:
            height = max(height, walker.walk_transfers(operation, transfers[group]))
    return Usage(walker.loads, height)


def tree_unit(operation: Operation, trees_per_root: int) -> Fraction:
    """The share that one tree carries when there are K trees per root."""
    return Fraction(1, trees_per_root * sum(operation.whole_shards))


def _collective_of(problem: Problem, part: Tree | Transfer) -> Collective:
    if not 0 <= part.group < len(problem.operations):
        raise CheckError(f"there is no group {part.group}")
    if part.share.numerator <= 0:
        raise CheckError(f"a share of {quoted(part.share)} is not above zero")
    return problem.operations[part.group].collective


def _check_shares(problem: Problem, operation: Operation, phases: dict[Phase, list[Tree]]) -> None:
    """Each root's trees carry exactly its shard. An allreduce spreads just what it has summed."""
    names = problem.topology.names
    shards = operation.shards_or_equal if problem.trees_per_root else operation.shards
    for phase, trees in phases.items():
        carried = dict.fromkeys(operation.members, Fraction(0))
        for tree in trees:
            if tree.root not in carried:
                raise CheckError(f"the root {quoted(names[tree.root])} is not a rank of its group")
            carried[tree.root] += tree.share
        shards = shards or tuple(carried.values())
        check_totals(problem, operation, phase, tuple(carried.values()), shards)
        if problem.trees_per_root:
            unit = tree_unit(operation, problem.trees_per_root)
            if any(tree.share % unit for tree in trees):
                raise CheckError(f"with K trees per root, each share must be a multiple of {unit}")


def check_totals(
    problem: Problem,
    operation: Operation,
    phase: Phase,
    totals: Sequence[Fraction],
    shards: Sequence[Fraction],
) -> None:
    """What each member's trees carry in all is its shard, and the shards make the message."""
    for root, total, shard in zip(operation.members, totals, shards, strict=True):
        if total != shard:
            raise CheckError(
                f"the {phase} trees of {quoted(problem.topology.names[root])} carry "
                f"{quoted(total)} of the message, not {quoted(shard)}"
            )
    if exact_sum(shards) != 1:
        raise CheckError(f"the {phase} trees carry {quoted(sum(shards))} of the message")


class _Walker:
    """Follows trees and transfers over the real links, adding up their loads."""

    def __init__(self, problem: Problem, routes: Sequence[Route], relays: bool) -> None:
        if min(map(len, routes), default=2) < 2:
            raise CheckError("a route has fewer than two nodes")
        self.problem, self.topology, self.routes = problem, problem.topology, routes
        self.relays = relays
        self.loads = [Fraction(0)] * len(self.topology.links)
        self.is_compute = [node.is_compute for node in self.topology.nodes]
        is_compute = self.is_compute.__getitem__
        self.hops = [sum(map(is_compute, route[1:])) for route in routes]

    def walk_trees(self, operation: Operation, phase: Phase, trees: list[Tree]) -> int:
        """Check that each tree reaches every member exactly once. Return the greatest depth."""
        routes, hops, members = self.routes, self.hops, set(operation.members)
        branching = self.problem.branching_switches(phase)
        weights, scale = common_scale(tree.share for tree in trees)
        carried: dict[int, int] = defaultdict(int)
        height = 0
        for tree, weight in zip(trees, weights, strict=True):
            self.check_listed(tree.routes)
            depth = {tree.root: 0}
            for index in tree.routes:
                route = routes[index]
                start, end = route[0], route[-1]
                if start not in depth:
                    raise self.fault(route, f"starts where a {phase} tree cannot branch yet")
                if end in depth or end not in members:
                    raise self.fault(route, "does not end at a rank that is new to its tree")
                depth[end] = depth[start] + hops[index]
                carried[index] += weight
                if branching:
                    level = depth[start]
                    for node in route[1:-1]:
                        level += self.is_compute[node]
                        if node in branching:
                            depth.setdefault(node, level)
            if len(tree.routes) != len(members) - 1:
                root, missed = (self.name(n) for n in (tree.root, min(members - depth.keys())))
                raise CheckError(f"a {phase} tree of {root} does not reach {missed}")
            height = max(height, *depth.values())
        for index in carried:
            if not self.relays and not members.isdisjoint(routes[index][1:-1]):
                raise self.fault(routes[index], "passes through a rank")
        self.add_loads(carried.items(), operation.size / scale, backwards=phase is Phase.REDUCE)
        return height

    def walk_transfers(self, operation: Operation, transfers: list[Transfer]) -> int:
        """Check that each pair of members exchanges exactly its demand."""
        self.check_listed([transfer.route for transfer in transfers])
        weights, scale = common_scale(transfer.share for transfer in transfers)
        by_sender: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for (index, _, _), weight in zip(transfers, weights, strict=True):
            by_sender[self.routes[index][0]].append((index, weight))
        for stranger in by_sender.keys() - operation.members:
            route = self.routes[by_sender[stranger][0][0]]
            raise self.fault(route, "does not join two ranks of its group")
        for position, sender in enumerate(operation.members):
            self.check_sender(operation, position, by_sender[sender], scale)
        carried = chain.from_iterable(by_sender.values())
        self.add_loads(carried, operation.size / scale, backwards=False)
        return max(self.hops[transfer.route] for transfer in transfers)

    def check_sender(self, operation: Operation, position: int, sends: Carried, scale: int) -> None:
        """Check that one member gives each other its demand. A weight of `scale` is the message."""
        sender, delivered = operation.members[position], dict.fromkeys(operation.members, 0)
        for index, weight in sends:
            receiver = self.routes[index][-1]
            if receiver == sender or receiver not in delivered:
                raise self.fault(self.routes[index], "does not join two ranks of its group")
            delivered[receiver] += weight
        equal = [1] * len(delivered), len(delivered)
        parts, whole = common_scale(operation.demands[position]) if operation.demands else equal
        for (receiver, sent), part in zip(delivered.items(), parts, strict=True):
            if sent * whole != part * scale and receiver != sender:
                raise CheckError(
                    f"{self.name(sender)} sends {quoted(Fraction(sent, scale))} of its "
                    f"message to {self.name(receiver)}, not {quoted(Fraction(part, whole))}"
                )

    def add_loads(self, carried: Carried, unit: Fraction, *, backwards: bool) -> None:
        totals: dict[tuple[int, int], int] = defaultdict(int)
        for index, weight in carried:
            for step in pairwise(self.routes[index]):
                totals[step] += weight
        for step, load in zip(totals, in_units(totals.values(), unit), strict=True):
            source, target = step[::-1] if backwards else step
            link = self.topology.link_index.get((source, target))
            if link is None:
                raise CheckError(
                    f"there is no link from {self.name(source)} to {self.name(target)}"
                )
            self.loads[link] = self.loads[link] + load if self.loads[link] else load

    def check_listed(self, indices: Sequence[int]) -> None:
        for index in (min(indices, default=None), max(indices, default=None)):
            if index is not None and not 0 <= index < len(self.routes):
                raise CheckError(f"there is no route {index}")

    def name(self, node: int) -> str:
        return quoted(self.topology.names[node])

    def fault(self, route: Route, cause: str) -> CheckError:
        return CheckError(f"the route from {self.name(route[0])} to {self.name(route[-1])} {cause}")
