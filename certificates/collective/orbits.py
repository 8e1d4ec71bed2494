"""Is a symmetry really one, and what are its orbits? The group itself is never listed."""

import math
from collections.abc import Sequence
from itertools import repeat
from typing import NamedTuple
from weakref import WeakKeyDictionary

from tightcut.instances.collective.problem import Problem
from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import CheckError, quoted
from tightcut.schedules.collective.symmetry import Permutation, Symmetry, group_images

MAX_SHIFTS = 64  # Twenty reach every rank of the largest fabric.

Seat = tuple[int, int]  # An operation, and one of its members.


class Orbits(NamedTuple):
    """For each link, operation and seat, the first of its orbit."""

    links: list[int]
    groups: list[int]
    seats: dict[Seat, Seat]


# A solution's schedule and its prices usually share one symmetry, which is tested only once.
_passed = WeakKeyDictionary[Symmetry, tuple[object, object, Orbits]]()


def check_symmetry(problem: Problem, symmetry: Symmetry) -> Orbits:
    """Raise `CheckError` unless each shift keeps the nodes' kinds, the rates and the operations.

    The shifts must also commute, and reach each image of a rank by just one choice of powers, since
    that is how a rank finds its own part in the schedule.
    """
    known = _passed.get(symmetry)
    if not known or known[0] is not problem.topology or known[1] is not problem.operations:
        known = problem.topology, problem.operations, _checked_orbits(problem, symmetry)
        _passed[symmetry] = known
    return known[2]


def _checked_orbits(problem: Problem, symmetry: Symmetry) -> Orbits:
    topology, shifts = problem.topology, symmetry.shifts
    if len(shifts) > MAX_SHIFTS:
        raise CheckError(f"a symmetry has {len(shifts)} shifts, over the limit of {MAX_SHIFTS}")
    if any(operation.demands for operation in problem.operations):
        raise CheckError("a symmetry does not apply to an all-to-all with its own demands")
    on_links = _link_images(topology, shifts)
    for position, shift in enumerate(shifts):
        if any(
            [shift[v] for v in other] != [other[v] for v in shift] for other in shifts[:position]
        ):
            raise CheckError(f"shift {position} does not commute with those before it")
    unseen = set(topology.ranks)
    for rank in topology.ranks:
        if rank in unseen:
            choices = math.prod(symmetry.orders([rank]))
            if choices > len(unseen) or len(orbit := symmetry.orbit(rank)) != choices:
                raise CheckError(f"the shifts overlap at {quoted(topology.names[rank])}")
            unseen.difference_update(orbit)

    on_groups = [group_images(problem, shift) for shift in shifts]
    seats = [(group, node) for group, op in enumerate(problem.operations) for node in op.members]
    position_of = {seat: position for position, seat in enumerate(seats)}
    on_seats = [
        [position_of[groups[group], shift[node]] for group, node in seats]
        for shift, groups in zip(shifts, on_groups, strict=True)
    ]
    firsts = (seats[first] for first in _firsts(len(seats), on_seats))
    return Orbits(
        _firsts(len(topology.links), on_links),
        _firsts(len(problem.operations), on_groups),
        dict(zip(seats, firsts, strict=True)),
    )


def _link_images(topology: Topology, shifts: Sequence[Permutation]) -> list[list[int]]:
    kinds = [(node.is_compute, node.multicast, node.reduce) for node in topology.nodes]
    sources, targets = [k.source for k in topology.links], [k.target for k in topology.links]
    rates = [link.bandwidth.as_integer_ratio() for link in topology.links]
    images = []
    for number, shift in enumerate(shifts):
        if sorted(shift) != list(range(len(kinds))):
            raise CheckError(f"shift {number} is not a permutation of the nodes")
        if [kinds[node] for node in shift] != kinds:
            raise CheckError(f"shift {number} takes a node to one of another kind")
        moved = zip(map(shift.__getitem__, sources), map(shift.__getitem__, targets), strict=True)
        images.append(list(map(topology.link_index.get, moved, repeat(-1))))
        for link, image in enumerate(images[-1]):
            if image < 0 or rates[image] != rates[link]:
                ends = " to ".join(
                    quoted(topology.names[shift[v]]) for v in topology.links[link][:2]
                )
                raise CheckError(
                    f"shift {number} is no symmetry: it needs a link of another rate from {ends}"
                )
    return images


def _firsts(count: int, permutations: Sequence[Permutation]) -> list[int]:
    """The least point of each point's orbit.

    >>> _firsts(5, [[1, 0, 2, 3, 4], [0, 1, 4, 3, 2]])
    [0, 0, 2, 3, 2]
    """
    first = [-1] * count
    for start in range(count):
        if first[start] < 0:
            first[start], orbit = start, [start]
            for point in orbit:
                for permutation in permutations:
                    if first[image := permutation[point]] < 0:
                        first[image] = start
                        orbit.append(image)
    return first
