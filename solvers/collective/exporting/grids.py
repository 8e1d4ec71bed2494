"""Schedules that take the ranks for a grid, and cross it one axis at a time.

The first axis lies within a host, and the others across hosts, along the rails. A rank then has
peers only along its axes, however large the fabric: the hierarchical algorithms of the textbooks.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

from tightcut.instances.collective.problem import Phase, Problem
from tightcut.runtimes.collective.network import Fabric, Pair
from tightcut.runtimes.long_work import watched
from tightcut.schedules.collective.schedule import Route, Schedule, ScheduleBuilder
from tightcut.solvers.collective.limits.chunking import apportioned

_USUAL_AXIS = 8  # Seven peers take 14 blocks, or fit one operation of a plan.
_LONGEST_AXIS = 32  # Of those whose ranks all talk to each other.


class Axis(NamedTuple):
    """Along it each rank sends to all the others, or to the next if it `is_ring`."""

    length: int
    is_ring: bool = False


class Grid(NamedTuple):
    """`ranks` are in the order of their points, the first axis counting fastest."""

    ranks: tuple[int, ...]
    axes: tuple[Axis, ...]

    def lines(self) -> Iterator[tuple[Axis, int]]:
        """Each axis with its stride."""
        stride = 1
        for axis in self.axes:
            yield axis, stride
            stride *= axis.length

    def pairs(self) -> set[Pair]:
        return {
            (rank, self.ranks[_along(point, axis, stride, by)])
            for axis, stride in self.lines()
            for point, rank in enumerate(self.ranks)
            for by in range(1, 2 if axis.is_ring else axis.length)
        }


def _along(point: int, axis: Axis, stride: int, by: int) -> int:
    position = point // stride % axis.length
    return point + ((position + by) % axis.length - position) * stride


def ranks_by_host(hosts: Sequence[int]) -> list[list[int]]:
    members: dict[int, list[int]] = defaultdict(list)
    for rank, host in enumerate(hosts):
        members[host].append(rank)
    return [*members.values()]


def grids(hosts: Sequence[int], *, has_rings: bool) -> list[Grid]:
    """The usual one first. Hosts of unequal size are taken for one."""
    members = ranks_by_host(hosts)
    ranks = tuple(rank for own in members for rank in own)
    inside = len(hosts) // len(members) if len({*map(len, members)}) == 1 else len(hosts)
    across = len(hosts) // inside
    near, far = _factors(inside, has_rings), _factors(across, has_rings)
    choices = [(*near, *far)]
    if across <= _LONGEST_AXIS:  # One hop across crosses the network least in an all-to-all.
        choices.insert(has_rings, (*near, Axis(across)))
    if len(hosts) <= _LONGEST_AXIS:
        choices.append((Axis(len(hosts)),))
    if has_rings:
        choices += [(*near, Axis(across, True)), (Axis(inside, True), Axis(across, True))]
    else:
        choices.append((*_factors(inside, False, 2), *_factors(across, False, 2)))
    plain = (tuple(Axis(n, is_ring and n > 2) for n, is_ring in own if n > 1) for own in choices)
    return [Grid(ranks, axes) for axes in dict.fromkeys(plain)]


def _factors(count: int, has_rings: bool, most: int = _USUAL_AXIS) -> list[Axis]:
    axes = []
    while count > 1:
        divisors = [n for n in range(2, count + 1) if not count % n]
        length = max((n for n in divisors if n <= most), default=divisors[0])
        axes.append(Axis(length, has_rings and length > 2 * most))
        count //= length
    return axes


def on_grid(problem: Problem, fabric: Fabric, grid: Grid, chunks: int) -> Schedule:
    """Every pair of the grid must have a native route, and for sums its opposite too."""
    (operation,), nodes = problem.operations, problem.topology.ranks
    builder, known = ScheduleBuilder(), dict[Pair, Route]()

    def route(sender: int, receiver: int) -> Route:
        if (sender, receiver) not in known:
            found = fabric.native.route(nodes[grid.ranks[sender]], nodes[grid.ranks[receiver]])
            assert found is not None
            known[sender, receiver] = found
        return known[sender, receiver]

    points = range(len(nodes))
    if not operation.collective.phases:
        for sender, receiver in watched((a, b) for a in points for b in points if a != b):
            hops = [route(*hop) for hop in pairwise(_stops(grid, sender, receiver))]
            whole = (hops[0][0], *(node for hop in hops for node in hop[1:]))
            builder.add_transfer(whole, Fraction(1, len(nodes)))
        return builder.build()
    shards = apportioned([operation.shards_or_equal[rank] for rank in grid.ranks], chunks)
    for root, shard in enumerate(watched(shards, 32)):
        for phase in operation.collective.phases if shard else ():
            way = -1 if phase is Phase.REDUCE else 1
            routes = (route(*hop[::way])[::way] for hop in _tree(grid, root, way))
            builder.add_tree(nodes[grid.ranks[root]], phase, Fraction(shard, chunks), routes)
    return builder.build()


def _stops(grid: Grid, sender: int, receiver: int) -> list[int]:
    stops = [sender]
    for axis, stride in grid.lines():
        if by := (receiver // stride - sender // stride) % axis.length:
            stops.append(_along(stops[-1], axis, stride, by))
    return stops


def _tree(grid: Grid, root: int, way: int) -> list[Pair]:
    """The last axis first, while there is least to send. Sums go round a ring as copies do."""
    reached, hops = [root], []
    for axis, stride in reversed([*grid.lines()]):
        for start in reached[:]:
            for by in range(1, axis.length):
                parent = reached[-1] if axis.is_ring and by > 1 else start
                reached.append(_along(start, axis, stride, by * way))
                hops.append((parent, reached[-1]))
    return hops
