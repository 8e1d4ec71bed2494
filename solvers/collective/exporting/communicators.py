"""Concurrent groups as the runtime sees them: one communicator each, with ranks of its own."""

from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from tightcut.certificates.collective.schedule import check_schedule
from tightcut.instances.collective.problem import Problem
from tightcut.instances.collective.reachability import check_reachable
from tightcut.instances.collective.topology import Topology
from tightcut.schedules.collective.schedule import Schedule, ScheduleBuilder

_LEAST_SHARE = Fraction(1, 100)  # Of a link that others fill, since a native route may take it.


class Communicator(NamedTuple):
    """One group on the `topology` of its own ranks, which are these `ranks` of the whole fabric.

    In its `problem`, each link has only the bandwidth that the other groups leave it. It has no
    `schedule` if the group's routes pass through ranks outside it.
    """

    ranks: list[int]
    topology: Topology
    problem: Problem
    schedule: Schedule | None


def communicators(problem: Problem, schedule: Schedule) -> list[Communicator]:
    whole = problem.topology
    rank_of = {node: rank for rank, node in enumerate(whole.ranks)}
    loads = check_schedule(problem.with_any_trees, schedule).loads
    found = []
    for group, operation in enumerate(problem.operations):
        ranks = [rank_of[node] for node in operation.members]
        topology = whole.with_ranks(ranks)
        old = [whole.node_index[str(name)] for name in topology.names]
        alone = replace(operation, members=topology.ranks, size=Fraction(1))
        check_reachable(own := Problem(topology, (alone,)))
        part = _renumbered(schedule, group, {node: index for index, node in enumerate(old)})
        if part is not None:
            links = []
            for link, load in zip(topology.links, check_schedule(own, part).loads, strict=True):
                total = loads[whole.link_index[old[link.source], old[link.target]]]
                share = max(_LEAST_SHARE, load * operation.size / total) if total else 1
                links.append(link._replace(bandwidth=link.bandwidth * share))
            own = replace(own, topology=replace(topology, links=tuple(links)))
        found.append(Communicator(ranks, topology, own, part))
    return found


def _renumbered(schedule: Schedule, group: int, new: dict[int, int]) -> Schedule | None:
    builder = ScheduleBuilder()
    try:
        for root, phase, share, routes, _ in (t for t in schedule.trees if t.group == group):
            moved = [tuple(new[node] for node in schedule.routes[index]) for index in routes]
            builder.add_tree(new[root], phase, share, moved)
        for index, share, _ in (t for t in schedule.transfers if t.group == group):
            builder.add_transfer(tuple(new[node] for node in schedule.routes[index]), share)
    except KeyError:
        return None
    return builder.build()
