"""One group's part of a schedule for many, as a schedule on a fabric of just its ranks."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

from tightcut.instances.collective.problem import Problem
from tightcut.instances.errors import InputError, option
from tightcut.schedules.collective.compact import CompactSchedule
from tightcut.schedules.collective.schedule import Schedule, ScheduleBuilder, Transfer, Tree
from tightcut.schedules.collective.symmetry import Permutation, group_images


def group_alone(problem: Problem, group: int) -> tuple[Problem, list[int]]:
    """A group's collective without the other ranks, and the former position of each node."""
    topology, operation = problem.topology, problem.operations[group]
    rank_of = {node: rank for rank, node in enumerate(topology.ranks)}
    own = topology.with_ranks(rank_of[node] for node in operation.members)
    alone = replace(operation, members=own.ranks, size=Fraction(1))
    return Problem(own, (alone,)), [topology.node_index[str(name)] for name in own.names]


def part_of_group(problem: Problem, schedule: Schedule, group: int) -> tuple[Problem, Schedule]:
    """The ranks send just what they do in the whole. Routes among equal switches may differ."""
    alone, former = group_alone(problem, group)
    position, builder = {node: new for new, node in enumerate(former)}, ScheduleBuilder()
    base, shifts = schedule, list[Permutation]()
    if isinstance(schedule, CompactSchedule):
        base, shifts = schedule.base, [*schedule.symmetry.shifts]
    on_groups = [group_images(problem, shift) for shift in shifts]
    orbit, newest = {group}, {group}
    while newest := {images[g] for g in newest for images in on_groups} - orbit:
        orbit |= newest
    parts: list[Tree | Transfer] = [*base.trees, *base.transfers]
    for source in sorted(orbit & {part.group for part in parts}):
        own = [part for part in parts if part.group == source]
        nodes = {node for part in own for index in _routes(part) for node in base.routes[index]}
        members = problem.operations[source].members
        if any(problem.topology.nodes[node].is_compute for node in nodes.difference(members)):
            raise InputError(
                "a group's data passes through GPUs outside it, which no process group can do; "
                f"plan without {option('relay', True)}"
            )
        maps = list(_maps(members, nodes, source, group, shifts, on_groups))
        for part in own:
            routes = [base.routes[index] for index in _routes(part)]
            root = part.root if isinstance(part, Tree) else routes[0][0]
            landing = Counter(moved[root] for moved in maps)
            for moved in maps:
                images = [tuple([position[moved[node]] for node in route]) for route in routes]
                share = part.share / landing[moved[root]]
                if isinstance(part, Tree):
                    builder.add_tree(position[moved[root]], part.phase, share, images)
                else:
                    builder.add_transfer(images[0], share)
    return alone, builder.build()


def _routes(part: Tree | Transfer) -> Sequence[int]:
    return part.routes if isinstance(part, Tree) else [part.route]


def _maps(
    members: Sequence[int],
    nodes: set[int],
    source: int,
    target: int,
    shifts: Sequence[Permutation],
    on_groups: Sequence[Sequence[int]],
) -> Iterator[Mapping[int, int]]:
    """Each way in which the symmetry lays one group's members on another's, with its `nodes`."""
    points = [*members, *nodes.difference(members)]
    found, seen = [(source, points)], {(source, *members)}
    for group, images in found:
        if group == target:
            yield dict(zip(points, images, strict=True))
        for shift, groups in zip(shifts, on_groups, strict=True):
            moved = [shift[node] for node in images]
            if (key := (groups[group], *moved[: len(members)])) not in seen:
                seen.add(key)
                found.append((groups[group], moved))
