"""The sets that the throughput models are stated over, and what they decode into."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from enum import Enum, auto
from fractions import Fraction
from functools import cached_property
from operator import itemgetter

from tightcut.instances.collective.native_routes import RouteGraph, route_graph
from tightcut.instances.collective.problem import Collective, Operation, Phase, Problem
from tightcut.instances.collective.topology import Name, Topology
from tightcut.instances.errors import InputError, option
from tightcut.schedules.collective.solution import Moat

Ends = tuple[Name, Name]


def link_names(topology: Topology) -> list[Ends]:
    return [(topology.names[link.source], topology.names[link.target]) for link in topology.links]


class Branching(Enum):
    """How a model treats the switches in which trees may branch.

    The best use of them is Steiner tree packing, which is NP-hard. FREE lets them send more than
    they receive, and so bounds the optimum from above. The other two are always attainable.
    """

    FREE = auto()
    UNUSED = auto()
    IN_EVERY_TREE = auto()


@dataclass(frozen=True)
class Stream:
    """The trees of one phase of one operation.

    Arc e is link e, reversed in the reduce phase, so that trees always grow along their arcs.
    Every tree reaches all the `sinks`, and the `forwarders` send on just what they receive. None
    uses the `closed` arcs.
    """

    group: int
    phase: Phase
    operation: Operation
    sinks: Sequence[int]
    branching: Set[int]
    size: int
    problem: Problem = field(repr=False, compare=False)

    @cached_property
    def arcs(self) -> Sequence[tuple[int, int]]:
        ends = itemgetter(1, 0) if self.phase is Phase.REDUCE else itemgetter(0, 1)
        return list(map(ends, self.problem.topology.links))

    @cached_property
    def forwarders(self) -> Sequence[int]:
        return sorted(set(range(self.size)).difference(self.operation.members, self.branching))

    @cached_property
    def closed(self) -> frozenset[int]:
        return self.problem.closed_links(self.group)

    @cached_property
    def routing(self) -> RouteGraph:
        """The graph of the routes that the problem allows, turned as `arcs` are."""
        if (graph := route_graph(self.problem, self.group)) is None:
            closed = self.closed
            arcs = [(a, b, e) for e, (a, b) in enumerate(self.arcs) if e not in closed]
            return RouteGraph(range(self.size), arcs)
        if self.phase is Phase.REDUCE:
            return graph._replace(arcs=[(head, tail, e) for tail, head, e in graph.arcs])
        return graph

    @cached_property
    def arcs_out(self) -> list[list[int]]:
        return self._arcs_at(0)

    @cached_property
    def arcs_in(self) -> list[list[int]]:
        return self._arcs_at(1)

    def _arcs_at(self, end: int) -> list[list[int]]:
        by_node: list[list[int]] = [[] for _ in range(self.size)]
        for arc, ends in enumerate(self.arcs):
            by_node[ends[end]].append(arc)
        return by_node


def stream(
    problem: Problem, group: int, phase: Phase, branching: Branching = Branching.FREE
) -> Stream:
    operation, size = problem.operations[group], len(problem.topology.nodes)
    switches = set() if branching is Branching.UNUSED else problem.branching_switches(phase)
    sinks = [*operation.members, *sorted(switches if branching is Branching.IN_EVERY_TREE else ())]
    return Stream(group, phase, operation, sinks, switches, size, problem)


def tree_streams(problem: Problem, branching: Branching = Branching.FREE) -> list[Stream]:
    return [
        stream(problem, group, phase, branching)
        for group, operation in enumerate(problem.operations)
        for phase in operation.collective.phases
    ]


def exchange_streams(problem: Problem) -> list[Stream]:
    """A stream for each all-to-all, for its arcs."""
    return [
        stream(problem, group, Phase.BROADCAST)
        for group, operation in enumerate(problem.operations)
        if operation.collective is Collective.ALLTOALL
    ]


def exchange_supplies(operation: Operation, sender: int) -> dict[int, Fraction]:
    """What each member puts into one sender's flow per unit of algbw; receivers take out."""
    members = operation.members
    supplies = {
        node: -operation.size * operation.demand(sender, j) for j, node in enumerate(members)
    }
    supplies[members[sender]] -= sum(supplies.values())
    return supplies


def flow_variable_count(problem: Problem) -> int:
    """About how many variables a model has with one flow for each member and phase."""
    flows = sum(
        len(operation.members) * max(1, len(operation.collective.phases))
        for operation in problem.operations
    )
    return flows * len(problem.topology.links)


class ModelTooLargeError(InputError):
    """A model is refused before it is built."""


def check_model_size(
    method: str, count: int, limit: int, instead: str, unit: str = "variables"
) -> None:
    if count > limit:
        raise ModelTooLargeError(
            f"{option('method', method)} would need about {count:,} {unit}, "
            f"over its limit of {limit:,}; {instead}"
        )


@dataclass
class Allocation:
    """The links shared out. Edmonds' theorem and path decomposition make a schedule of it.

    `capacity[group, phase]` is a stream's part of each link. `root_rates[group]` says how the
    message is divided among the members. `flows[group, sender]` is an all-to-all flow by link. All
    are in one unit with `algbw`, which need not be GB/s.
    """

    capacity: dict[tuple[int, Phase], Sequence[Fraction]] = field(default_factory=dict)
    root_rates: dict[int, Sequence[Fraction]] = field(default_factory=dict)
    flows: dict[tuple[int, int], Mapping[int, Fraction]] = field(default_factory=dict)
    algbw: Fraction = Fraction(0)
    prices: Mapping[int, Fraction] | None = None
    moats: Sequence[Moat] = ()


def positive_by_index(numbers: Sequence[Fraction]) -> dict[int, Fraction]:
    return {index: number for index, number in enumerate(numbers) if number > 0}
