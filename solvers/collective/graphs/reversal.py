"""A solution run backwards, which solves the mirror image of its problem.

An allgather becomes a reduce-scatter on the same trees, and a send goes the other way. Each link's
load, and so its price, passes to its opposite.
"""

from dataclasses import replace
from functools import cache

from tightcut.instances.collective.problem import Collective, Operation, Phase, Problem
from tightcut.instances.collective.topology import Topology
from tightcut.schedules.collective.compact import CompactSchedule
from tightcut.schedules.collective.schedule import Schedule, ScheduleBuilder
from tightcut.schedules.collective.solution import Certificate, Solution
from tightcut.schedules.collective.symmetry import Symmetry

_OPPOSITE = {
    Collective.ALLGATHER: Collective.REDUCE_SCATTER,
    Collective.REDUCE_SCATTER: Collective.ALLGATHER,
}


def is_reversible(topology: Topology) -> bool:
    return topology.is_duplex and all(node.multicast == node.reduce for node in topology.nodes)


def reversed_solution(solution: Solution, mirror: Problem) -> Solution | None:
    """None unless `mirror` is the mirror image of the solution's problem, on the same fabric."""
    problem, schedule, proof = solution.problem, solution.schedule, solution.certificate
    if schedule is None or proof.moats or len(problem.operations) != len(mirror.operations):
        return None
    position: dict[object, int] = {
        (op.collective, op.members): group for group, op in enumerate(mirror.operations)
    }
    groups = [position.get(_mirror_image(operation), -1) for operation in problem.operations]
    if -1 in groups or not is_reversible(topology := problem.topology):
        return None
    base = schedule.base if isinstance(schedule, CompactSchedule) else schedule
    builder = ScheduleBuilder()
    for root, phase, share, indices, group in base.trees:
        routes = [base.routes[index] for index in indices]
        if problem.operations[group].collective in _OPPOSITE:
            phase = Phase.REDUCE if phase is Phase.BROADCAST else Phase.BROADCAST
        else:
            root, routes = routes[0][-1], [routes[0][::-1]]
        builder.add_tree(root, phase, share, routes, groups[group])
    turned: Schedule = builder.build()
    copied = cache(lambda symmetry: Symmetry(symmetry.shifts))  # Each is checked for one problem.
    if isinstance(schedule, CompactSchedule):
        turned = CompactSchedule(
            mirror, turned, copied(schedule.symmetry), schedule.is_stored_compactly
        )
    links, index = topology.links, topology.link_index
    certificate = Certificate(
        proof.cut and frozenset(range(len(topology.nodes))) - proof.cut,
        proof.prices and {index[links[e][1::-1]]: price for e, price in proof.prices.items()},
        symmetry=proof.symmetry and copied(proof.symmetry),
    )
    return replace(solution, problem=mirror, schedule=turned, certificate=certificate)


def _mirror_image(operation: Operation) -> tuple[Collective, tuple[int, ...]] | None:
    if operation.collective in _OPPOSITE:
        return _OPPOSITE[operation.collective], operation.members
    if operation.collective is Collective.BROADCAST and len(operation.members) == 2:
        return operation.collective, operation.members[::-1]
    return None
