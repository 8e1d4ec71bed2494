"""How a result stands against rings, in the same bandwidth model."""

from collections import defaultdict
from fractions import Fraction
from typing import NamedTuple

from tightcut.certificates.collective.cut import leaving_links
from tightcut.instances.collective.problem import Problem
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.baselines.routing import NoRouteError, Router
from tightcut.solvers.collective.packing.combinatorial import narrowest_cuts

_MOST_RANKS = 4096  # Beyond, routing one ring takes longer than finding the schedule.


class RingFigures(NamedTuple):
    """The algbw of one well-routed ring, and a bound for any number of rings side by side."""

    single: Fraction
    bound: Fraction | None


def ring_figures(problem: Problem) -> RingFigures | None:
    """None if the collective has no ring algorithm, or the fabric no ring or too many ranks."""
    operation, links = problem.operations[0], problem.topology.links
    if (
        len(problem.operations) > 1
        or not operation.collective.phases
        or len(operation.members) > _MOST_RANKS
    ):
        return None
    shard_of = dict(zip(operation.members, operation.shards_or_equal, strict=True))
    loads: dict[int, Fraction] = defaultdict(Fraction)
    for phase in operation.collective.phases:
        router = Router(problem.topology, phase)
        try:
            ring = router.ring(
                operation.members, operation.shards_or_equal.index(max(shard_of.values()))
            )
        except NoRouteError:
            return None
        for route in ring:
            for link in router.links_of(route):
                loads[link] += 1 - shard_of[route[-1]]  # All but the receiver's own shard.
    single = min(links[link].bandwidth / load for link, load in loads.items() if load)

    # Every ring crosses the narrowest cut, in each phase, with all shards but one.
    least_load = (1 - max(shard_of.values())) * len(operation.collective.phases)
    if not least_load:
        return RingFigures(single, None)
    width = min(
        sum(links[link].bandwidth for link in leaving_links(problem.topology, side))
        for side in narrowest_cuts(problem, 0, Clock())
    )
    return RingFigures(single, width / least_load)
