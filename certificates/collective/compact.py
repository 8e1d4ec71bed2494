"""Does a compact schedule carry out its collectives, and how much does it put on each link?

A symmetry takes a valid tree to a valid tree. So it is enough that one root of each orbit is served
in full. Averaged over the group, every link of an orbit carries the same: the orbit's total, over
its size. In that total a tree counts once for each root of its own root's orbit.
"""

from collections import Counter, defaultdict
from fractions import Fraction

from tightcut.certificates.collective.orbits import Orbits, Seat, check_symmetry
from tightcut.certificates.collective.schedule import (
    Usage,
    _collective_of,
    _Walker,
    check_schedule,
    check_totals,
)
from tightcut.instances.collective.problem import Phase, Problem
from tightcut.instances.errors import CheckError
from tightcut.instances.exact import common_scale
from tightcut.schedules.collective.compact import CompactSchedule
from tightcut.schedules.collective.schedule import Schedule, Transfer, Tree


def check_compact_or_listed(problem: Problem, schedule: Schedule) -> Usage:
    """As `check_schedule`, which would list a compact schedule."""
    if not isinstance(schedule, CompactSchedule):
        return check_schedule(problem, schedule)
    if problem.trees_per_root or schedule.base.sends:
        raise CheckError("a compact schedule cannot have steps, or a set number of trees per root")
    orbits, base = check_symmetry(problem, schedule.symmetry), schedule.base
    walker, sizes = _Walker(problem, base.routes, relays=False), Counter(orbits.seats.values())
    walker.check_listed([transfer.route for transfer in base.transfers])
    served: dict[Seat, Seat] = {}

    def orbit_of(part: Tree | Transfer, root: int, phase: Phase | None) -> Seat:
        collective, seat = _collective_of(problem, part), (part.group, root)
        if phase not in (collective.phases or [None]):
            raise CheckError(
                f"a {f'{phase} tree' if phase else 'transfer'} has no place in {collective}"
            )
        if seat not in orbits.seats:
            raise CheckError(f"the root {walker.name(root)} is not a rank of its group")
        if served.setdefault(orbits.seats[seat], seat) != seat:
            raise CheckError(f"{walker.name(root)} is the second root that is listed of its orbit")
        return orbits.seats[seat]

    carried: dict[tuple[Seat, Phase], Fraction] = defaultdict(Fraction)
    trees: dict[tuple[int, Phase], list[Tree]] = defaultdict(list)
    for tree in base.trees:
        orbit = orbit_of(tree, tree.root, tree.phase)
        carried[orbit, tree.phase] += tree.share
        trees[tree.group, tree.phase].append(tree._replace(share=tree.share * sizes[orbit]))
    transfers: dict[Seat, list[Transfer]] = defaultdict(list)
    for transfer in base.transfers:
        transfers[orbit_of(transfer, base.routes[transfer.route][0], None)].append(transfer)

    _check_shares(problem, orbits, carried)
    operations = problem.operations
    heights = [walker.walk_trees(operations[g], phase, own) for (g, phase), own in trees.items()]
    for orbit, size in sizes.items():
        if not operations[orbit[0]].collective.phases:
            heights.append(_walk_sender(walker, served.get(orbit, orbit), transfers[orbit], size))

    means = {first: Fraction(0) for first in set(orbits.links)}
    link_counts = Counter(orbits.links)
    # Few loads are different, and fractions are slow to add.
    loads = Counter(zip(orbits.links, map(Fraction.as_integer_ratio, walker.loads), strict=True))
    for (first, (numerator, denominator)), count in loads.items():
        means[first] += Fraction(numerator * count, denominator * link_counts[first])
    return Usage([means[first] for first in orbits.links], max(heights))


def _check_shares(
    problem: Problem, orbits: Orbits, carried: dict[tuple[Seat, Phase], Fraction]
) -> None:
    """Each root's trees carry exactly its shard. An allreduce spreads just what it has summed."""
    for group in set(orbits.groups):
        operation = problem.operations[group]
        own, shards = [orbits.seats[group, node] for node in operation.members], operation.shards
        for phase in operation.collective.phases:
            totals = tuple(carried[orbit, phase] for orbit in own)
            shards = shards or totals
            check_totals(problem, operation, phase, totals, shards)


def _walk_sender(walker: _Walker, seat: Seat, transfers: list[Transfer], copies: int) -> int:
    """Check that a sender gives each other member its part. Return the most hops."""
    operation, indices = walker.problem.operations[seat[0]], [item.route for item in transfers]
    weights, scale = common_scale(transfer.share for transfer in transfers)
    carried = list(zip(indices, weights, strict=True))
    walker.check_sender(operation, operation.members.index(seat[1]), carried, scale)
    walker.add_loads(carried, operation.size * copies / scale, backwards=False)
    return max(walker.hops[index] for index in indices)
