"""What is to be scheduled: collectives, on groups of ranks of one fabric."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from fractions import Fraction
from functools import cached_property
from itertools import chain

from tightcut.instances.collective.point_to_point import Pattern, chain_demands, rooted_demands
from tightcut.instances.collective.topology import MAX_NODES, Topology
from tightcut.instances.errors import InputError, choose, located, option, quoted
from tightcut.instances.exact import (
    Number,
    common_scale,
    exact,
    in_units,
    least_proportion,
    positive,
    whole,
)

MAX_TREES_PER_ROOT = 10**9  # Equal trees are stored once, so K may be large.
MAX_DEMAND_RANKS = 4096  # A gather, a scatter or a chain is held as a matrix of all pairs.
CONCURRENT = "concurrent"  # The name of a problem that is not one collective on all ranks.
_PLAINLY_SMALL = 1 << 64  # A whole amount below this needs no test of its length.


class Phase(StrEnum):
    """Data spreads from a tree's root, or is summed on its way there."""

    REDUCE = "reduce"
    BROADCAST = "broadcast"


class Collective(StrEnum):
    ALLGATHER = "allgather"
    REDUCE_SCATTER = "reduce-scatter"
    ALLREDUCE = "allreduce"
    BROADCAST = "broadcast"
    REDUCE = "reduce"
    ALLTOALL = "alltoall"

    @property
    def phases(self) -> tuple[Phase, ...]:
        """The kinds of tree that carry it out, in order. All-to-all uses none."""
        if self in (Collective.ALLGATHER, Collective.BROADCAST):
            return (Phase.BROADCAST,)
        if self in (Collective.REDUCE_SCATTER, Collective.REDUCE):
            return (Phase.REDUCE,)
        return (Phase.REDUCE, Phase.BROADCAST) if self is Collective.ALLREDUCE else ()

    @property
    def is_rooted(self) -> bool:
        return self in (Collective.BROADCAST, Collective.REDUCE)

    @property
    def is_divided(self) -> bool:
        """Whether the message has a part for each rank."""
        return not (self.is_rooted or self is Collective.ALLREDUCE)

    def bus_factor(self, ranks: int) -> Fraction:
        """busbw over algbw, as nccl-tests defines it.

        >>> Collective.ALLREDUCE.bus_factor(8)
        Fraction(7, 4)
        """
        if self.is_rooted:
            return Fraction(1)
        return Fraction(ranks - 1, ranks) * (2 if self is Collective.ALLREDUCE else 1)


_NAMES: tuple[Collective | Pattern, ...] = (*Collective, *Pattern)


@dataclass(frozen=True)
class Group:
    """One collective as a user states it, on `ranks` (all of them by default).

    `root` is a rank of the fabric, the group's first by default. `shards` are the members'
    relative shares of an allgather or reduce-scatter, and `demands[i][j]` is the relative amount
    that member i sends to member j in an all-to-all. `size` weighs this group's message against
    those of the groups that run beside it.
    """

    collective: str = "allgather"
    ranks: Sequence[int] | None = None
    size: Number = 1
    root: int | None = None
    shards: Sequence[Number] | None = None
    demands: Sequence[Sequence[Number]] | None = None


@dataclass(frozen=True)
class Operation:
    """One collective, resolved against a fabric.

    `members` are node positions. `shards[i]` is the part of the message rooted at member i; an
    allreduce has none, since its schedule chooses them. `demands` is scaled so that the largest
    row adds up to 1, and is absent when all pairs exchange the same. A `pattern` is the collective
    that the user named, where that is carried out as an all-to-all or a broadcast.
    """

    collective: Collective
    members: tuple[int, ...]
    size: Fraction
    shards: tuple[Fraction, ...] | None = None
    demands: tuple[tuple[Fraction, ...], ...] | None = None
    pattern: Pattern | None = None

    @property
    def name(self) -> str:
        return str(self.pattern or self.collective)

    @property
    def bus_factor(self) -> Fraction:
        is_chain = self.pattern is Pattern.SEND_RECEIVE
        return Fraction(1) if is_chain else self.collective.bus_factor(len(self.members))

    def demand(self, sender: int, receiver: int) -> Fraction:
        """The part of an all-to-all message that goes between two members, by their positions."""
        return self.demands[sender][receiver] if self.demands else Fraction(1, len(self.members))

    @property
    def root(self) -> int:
        """The position among the members of a broadcast's or reduce's root."""
        return self.whole_shards.index(max(self.whole_shards))

    @property
    def shards_or_equal(self) -> tuple[Fraction, ...]:
        return self.shards or (Fraction(1, len(self.members)),) * len(self.members)

    @cached_property
    def whole_shards(self) -> list[int]:
        """The least whole numbers that are in proportion to the shards."""
        return least_proportion(self.shards) if self.shards else [1] * len(self.members)


@dataclass(frozen=True)
class Problem:
    """Operations that run at once and finish together. Their sizes add up to 1.

    With `trees_per_root` K, all trees of a phase carry the same amount, and a root has K of them
    for each unit of its shard, the shards being written as least whole numbers. No tree or route
    may have more than `max_height` hops in a row, and no rank may talk to more than `max_peers`.
    With `native_routes`, data goes from rank to rank only by the routes that a runtime takes.
    """

    topology: Topology
    operations: tuple[Operation, ...]
    # If false, a group's data keeps off the ranks outside that group.
    relay: bool = field(default=True, kw_only=True)
    trees_per_root: int | None = None
    max_height: int | None = None
    max_peers: int | None = None
    native_routes: bool = False

    @property
    def has_limits(self) -> bool:
        return self.max_height is not None or self.max_peers is not None

    @property
    def without_limits(self) -> Problem:
        return replace(self, max_height=None, max_peers=None)

    @property
    def with_any_trees(self) -> Problem:
        return replace(self, trees_per_root=None)

    @property
    def with_any_routes(self) -> Problem:
        return replace(self, native_routes=False)

    @property
    def without_branching(self) -> Problem:
        """The same on a fabric whose switches only forward."""
        nodes = tuple(node._replace(multicast=False, reduce=False) for node in self.topology.nodes)
        return replace(self, topology=replace(self.topology, nodes=nodes))

    @cached_property
    def whole_fabric(self) -> Operation | None:
        """The only operation, if there is just one and every rank takes part in order."""
        first = self.operations[0]
        return first if len(self.operations) == 1 and first.members == self.topology.ranks else None

    @property
    def name(self) -> str:
        return self.whole_fabric.name if self.whole_fabric else CONCURRENT

    @property
    def bars_relays(self) -> bool:
        """Whether some rank is closed to some group."""
        ranks = len(self.topology.ranks)
        return not self.relay and any(len(op.members) < ranks for op in self.operations)

    def closed_links(self, group: int) -> frozenset[int]:
        """The links that a group may not use, by position: those of the ranks closed to it."""
        if self.relay:
            return frozenset()
        closed = set(self.topology.ranks).difference(self.operations[group].members)
        links = enumerate(self.topology.links)
        return frozenset(e for e, link in links if link.source in closed or link.target in closed)

    def open_fabric(self, group: int) -> Topology:
        """The fabric without those links. Its nodes keep their positions."""
        if not (closed := self.closed_links(group)):
            return self.topology
        links = tuple(link for e, link in enumerate(self.topology.links) if e not in closed)
        return replace(self.topology, links=links)

    def without_relays(self) -> Problem:
        problem = replace(self, relay=False)
        if problem.bars_relays and problem.trees_per_root:
            raise InputError(f"{option('trees_per_root')} needs every rank to relay")
        return problem

    def branching_switches(self, phase: Phase) -> set[int]:
        """The switches at which a tree of this phase may branch."""
        return set(self._branching[phase])

    @cached_property
    def _branching(self) -> dict[Phase, list[int]]:
        switches = [(v, node) for v, node in enumerate(self.topology.nodes) if not node.is_compute]
        return {
            Phase.REDUCE: [v for v, node in switches if node.reduce],
            Phase.BROADCAST: [v for v, node in switches if node.multicast],
        }

    @property
    def has_branching_switches(self) -> bool:
        phases = {phase for operation in self.operations for phase in operation.collective.phases}
        return any(self.branching_switches(phase) for phase in phases)


def make_problem(
    topology: Topology,
    groups: Sequence[Group],
    trees_per_root: int | None = None,
    max_height: int | None = None,
    max_peers: int | None = None,
) -> Problem:
    """Resolve what the user stated against a fabric, refusing what makes no sense."""
    if not groups:
        raise InputError("there are no groups; give at least one collective")
    if len(groups) == 1:
        operations = [_operation(topology, groups[0])]
    else:
        operations = []
        for position, group in enumerate(groups):
            with located(f"groups[{position}]"):
                operations.append(_operation(topology, group))
    total = sum(operation.size for operation in operations)
    problem = Problem(topology, tuple(replace(op, size=op.size / total) for op in operations))
    if trees_per_root is not None:
        count = whole(trees_per_root, option("trees_per_root"), 1, MAX_TREES_PER_ROOT)
        if len(operations) > 1 or not operations[0].collective.phases:
            raise InputError(
                f"{option('trees_per_root')} applies to one collective that is made of trees"
            )
        problem = replace(problem, trees_per_root=count)
    if max_height is not None:
        problem = replace(problem, max_height=whole(max_height, option("max_height"), 1, MAX_NODES))
    if max_peers is not None:
        problem = replace(problem, max_peers=whole(max_peers, option("max_peers"), 1, MAX_NODES))
    if problem.has_limits and not problem.whole_fabric:
        raise InputError(
            f"{option('max_height')} and {option('max_peers')} apply to one collective, not to "
            f"{option('groups')}"
        )
    return problem


def _operation(topology: Topology, group: Group) -> Operation:
    collective = choose(_NAMES, group.collective, "collective")
    members = topology.ranks if group.ranks is None else topology.rank_nodes(group.ranks)
    if len(members) < 2:
        raise InputError(f"a collective needs at least 2 compute nodes, not {len(members)}")
    if isinstance(collective, Pattern):
        return _point_to_point(topology, group, collective, members)
    takes_shards = collective in (Collective.ALLGATHER, Collective.REDUCE_SCATTER)
    if group.root is not None and not collective.is_rooted:
        raise InputError(f"{option('root')} applies to broadcast and reduce, not to {collective}")
    if group.shards is not None and not takes_shards:
        raise InputError(
            f"{option('shards')} applies to allgather and reduce-scatter, not to {collective}"
        )
    if group.demands is not None and collective is not Collective.ALLTOALL:
        raise InputError(f"{option('demands')} applies to alltoall, not to {collective}")

    operation = Operation(collective, members, positive(group.size, "size"))
    if collective.is_rooted:
        root = members[0]
        if group.root is not None:
            root = topology.ranks[whole(group.root, "the root", 0, len(topology.ranks) - 1)]
        if root not in members:
            raise InputError(f"the root, rank {group.root}, is not in the group")
        shards = in_units((node == root for node in members), Fraction(1))
        return replace(operation, shards=tuple(shards))
    if takes_shards:
        amounts = [1] * len(members)
        if group.shards is not None:
            amounts, _ = common_scale(_amounts(group.shards, len(members), "shards"))
        if not any(amounts):
            raise InputError("all the shards are zero")
        return replace(operation, shards=tuple(in_units(amounts, Fraction(1, sum(amounts)))))
    if group.demands is not None:
        return replace(operation, demands=_demands(group.demands, len(members)))
    return operation


def _point_to_point(
    topology: Topology, group: Group, pattern: Pattern, members: tuple[int, ...]
) -> Operation:
    is_chain = pattern is Pattern.SEND_RECEIVE
    for keyword in ("demands", "root", "shards") if is_chain else ("demands",):
        if getattr(group, keyword) is not None:
            raise InputError(f"{option(keyword)} does not apply to {pattern}")
    rooted = _operation(topology, replace(group, collective=Collective.BROADCAST, shards=None))
    if is_chain and len(members) == 2:  # As a broadcast, it can be solved by cuts and by symmetry.
        return replace(rooted, pattern=pattern)
    if len(members) > MAX_DEMAND_RANKS:
        raise InputError(f"{pattern} takes up to {MAX_DEMAND_RANKS:,} ranks, not {len(members):,}")
    if is_chain:
        demands = chain_demands(len(members))
    else:
        divided = _operation(topology, replace(group, collective=Collective.ALLGATHER, root=None))
        if divided.shards_or_equal[rooted.root] == 1:
            raise InputError("only the root has a shard, so nothing moves between ranks")
        demands = rooted_demands(pattern, rooted.root, divided.shards_or_equal)
    return Operation(Collective.ALLTOALL, members, rooted.size, demands=demands, pattern=pattern)


def _sized(values: object, count: int, what: str) -> list[object]:
    if isinstance(values, str | dict) or not isinstance(values, Iterable):
        raise InputError(f"{what} must be a list, not {quoted(values)}")
    listed = list(values)
    if len(listed) != count:
        raise InputError(f"{what} has {len(listed)} entries for {count} ranks; give one for each")
    return listed


def _amounts(values: object, count: int, what: str) -> list[Fraction | int]:
    amounts = [
        value
        if type(value) is int and 0 <= value < _PLAINLY_SMALL
        else exact(value, f"{what}[{i}]")
        for i, value in enumerate(_sized(values, count, what))
    ]
    if min(amounts) < 0:
        raise InputError(f"{what}[{amounts.index(min(amounts))}] is negative")
    return amounts


def _demands(matrix: object, count: int) -> tuple[tuple[Fraction, ...], ...]:
    listed = _sized(matrix, count, "demands")
    given = (_amounts(row, count, f"demands[{i}]") for i, row in enumerate(listed))
    amounts, _ = common_scale(chain.from_iterable(given))
    rows = [amounts[start : start + count] for start in range(0, len(amounts), count)]
    if all(sum(row) == row[i] for i, row in enumerate(rows)):
        raise InputError("the demands move nothing between ranks")
    scaled = in_units(amounts, Fraction(1, max(map(sum, rows))))
    return tuple(tuple(scaled[start : start + count]) for start in range(0, len(scaled), count))
