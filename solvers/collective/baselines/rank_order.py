"""The quickest schedule to write down for many groups: chains through each one's ranks in order."""

from collections import Counter
from fractions import Fraction
from itertools import islice, pairwise, permutations

from tightcut.instances.collective.native_routes import NativeRoutes
from tightcut.instances.collective.problem import Collective, Phase, Problem
from tightcut.schedules.collective.schedule import Route, Schedule, ScheduleBuilder
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.baselines.routing import NoRouteError

RANK_ORDER = "chains in rank order"

_TIED_ROUTES = 4  # Of a pair, among which the least used is taken.


def in_rank_order(problem: Problem, clock: Clock) -> Schedule:
    """Each root's shard goes round its group's ring. An allreduce is summed at the first rank."""
    clock.step(RANK_ORDER)
    native, builder = NativeRoutes.of(problem.topology), ScheduleBuilder()
    relayed = NativeRoutes(problem.topology, relays=True) if problem.relay else native
    uses, hops = Counter[int](), dict[tuple[int, int], Route]()

    def hop(sender: int, receiver: int) -> Route:
        if (sender, receiver) not in hops:
            rule = native if native.joins(sender, receiver) else relayed
            if not (tied := list(islice(rule.routes(sender, receiver), _TIED_ROUTES))):
                raise NoRouteError
            best = min(tied, key=lambda route: sum(uses[k] for k in native.links_of(route)))
            uses.update(native.links_of(best))
            hops[sender, receiver] = best
        return hops[sender, receiver]

    for group, operation in enumerate(problem.operations):
        members = operation.members
        if operation.collective is Collective.ALLTOALL:
            for i, j in permutations(range(len(members)), 2):
                clock.step(RANK_ORDER)
                if share := operation.demand(i, j):
                    builder.add_transfer(hop(members[i], members[j]), share, group)
            continue
        for i, share in enumerate(operation.shards or [Fraction(1)]):
            clock.step(RANK_ORDER)
            for phase in operation.collective.phases if share else ():
                pairs = pairwise(members[i:] + members[:i])
                routes = [hop(b, a)[::-1] if phase is Phase.REDUCE else hop(a, b) for a, b in pairs]
                builder.add_tree(members[i], phase, share, routes, group)
    return builder.build()
