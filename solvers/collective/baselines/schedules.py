"""Every baseline that applies to a problem, and the best of them.

They are models of those algorithms, built from the graph alone, not measurements of a library.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

from tightcut.certificates.collective.schedule import check_schedule
from tightcut.instances.collective.problem import Collective, Operation, Phase, Problem
from tightcut.instances.collective.timing import TimeModel
from tightcut.schedules.collective.schedule import Route, Schedule, ScheduleBuilder
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.baselines.binary_trees import double_binary_trees
from tightcut.solvers.collective.baselines.designs import DESIGNS, RING, Site
from tightcut.solvers.collective.baselines.relays import Lane
from tightcut.solvers.collective.baselines.ring_packing import MAX_CHANNELS
from tightcut.solvers.collective.baselines.routing import NoRouteError
from tightcut.solvers.collective.graphs.native_hops import on_native_routes

if TYPE_CHECKING:
    from tightcut.solvers.collective.steps.routes import Routes

MOST_STEPPED_RANKS = 256  # Beyond, the algorithms that go in steps take seconds each to build.
# What the summary of a solve can afford: steps of an all-to-all, rings, and any baseline at all.
_MOST_RANKS_UNASKED, _MOST_RANKS_IN_RINGS, _MOST_RANKS = 64, 1024, 4096

_Trees = Iterable[tuple[int, Fraction, list[Route]]]
_Streams = dict[tuple[int, Phase], Site]


class Baseline:
    """An algorithm on a problem. `variants` are its schedules, with many channels or with one."""

    def __init__(self, name: str, problem: Problem, build: Callable[[], list[Schedule]]) -> None:
        self.name, self._problem, self._build = name, problem, build

    @cached_property
    def variants(self) -> list[Schedule]:
        """Empty where the fabric does not have the shape for it."""
        try:
            built = [on_native_routes(self._problem, one) for one in self._build()]
        except NoRouteError:
            return []
        return [one for position, one in enumerate(built) if one not in built[:position]]

    @cached_property
    def algbw(self) -> Fraction | None:
        """In steady state, of the fastest variant."""
        usages = (check_schedule(self._problem, one, relays=True) for one in self.variants)
        return max((usage.algbw(self._problem.topology) for usage in usages), default=None)


class Pipelined(Baseline):
    """Its algbw follows from its lanes, so a large fabric need not list its trees."""

    def __init__(self, name: str, problem: Problem, sites: _Streams) -> None:
        super().__init__(name, problem, self._schedules)
        self._sites = sites

    @cached_property
    def _lanes(self) -> dict[Site, list[Lane]]:
        with suppress(NoRouteError):
            return {site: DESIGNS[self.name](site) for site in dict.fromkeys(self._sites.values())}
        return {}

    @cached_property
    def algbw(self) -> Fraction | None:
        if self._problem.native_routes and len(self._problem.topology.ranks) <= _MOST_RANKS_UNASKED:
            return super().algbw  # Its lanes may have to be moved to other routes.
        topology, loads = self._problem.topology, defaultdict[int, Fraction](Fraction)
        by_site = {s: [lane.loads(s.shards) for lane in own] for s, own in self._lanes.items()}
        for (group, phase), site in self._sites.items() if by_site else ():
            size, is_turned = self._problem.operations[group].size, phase is Phase.REDUCE
            for (a, b), load in (
                item for lane in by_site[site] for item in lane.items() if item[1]
            ):
                loads[topology.link_index[(b, a) if is_turned else (a, b)]] += size * load
        return min((topology.links[k].bandwidth / load for k, load in loads.items()), default=None)

    def _schedules(self) -> list[Schedule]:
        def many(_: Operation, site: Site) -> _Trees:
            return (tree for lane in self._lanes[site] for tree in lane.trees(site.shards))

        alone = self.with_one_channel()
        return [_of_trees(self._problem, self._sites, many), alone] if alone else []

    def with_one_channel(self) -> Schedule | None:
        def one(_: Operation, site: Site) -> _Trees:
            return self._lanes[site][0].with_one_channel().trees(site.shards)

        return _of_trees(self._problem, self._sites, one) if self._lanes else None


def baselines(problem: Problem, clock: Clock | None = None) -> Iterator[Baseline]:
    """Those that could apply, the quickest to work out first. Limits on trees do not bind them."""
    problem = problem.without_limits.with_any_trees
    sites = _sites(problem, clock)
    if all(operation.collective.phases for operation in problem.operations):
        names = [name for name in DESIGNS if name != "NVLS" or problem.has_branching_switches]
        yield from (Pipelined(name, problem, sites) for name in names)
        yield Baseline("double binary tree", problem, partial(_binary_trees, problem, sites))
    else:
        name = "ring and shortest paths" if sites else "shortest paths"
        yield Baseline(name, problem, lambda: [_of_trees(problem, sites, _ring_trees)])
    if problem.whole_fabric and len(problem.topology.ranks) <= MOST_STEPPED_RANKS:
        yield from _in_steps(problem)


def baseline_variants(problem: Problem) -> dict[str, list[Schedule]]:
    return {
        baseline.name: baseline.variants for baseline in baselines(problem) if baseline.variants
    }


class Standing(NamedTuple):
    """The best baseline. If rings were not packed, they might reach up to `untried_rings`."""

    name: str
    algbw: Fraction
    untried_rings: Fraction | None = None


def best_baseline(problem: Problem, bound: Fraction, clock: Clock | None = None) -> Standing | None:
    """In steady state. The search ends at one that reaches `bound`. None if it would take too long.

    The other algorithms are made for short messages, so only the pipelined ones are tried where
    there are any.
    """
    ranks = len(problem.topology.ranks)
    is_exchange = not all(operation.collective.phases for operation in problem.operations)
    if ranks > (_MOST_RANKS_UNASKED if is_exchange else _MOST_RANKS):
        return None
    best, rivals = None, list[Baseline]()
    for baseline in baselines(problem, clock):
        if not (is_exchange or isinstance(baseline, Pipelined)):
            break
        rivals.append(baseline)
    for baseline in sorted(rivals, key=lambda one: one.name == RING):  # Packing takes longest.
        if baseline.name == RING and best and (most := _ring_bound(problem)):
            if most <= best.algbw:
                break
            if ranks > _MOST_RANKS_IN_RINGS:
                return best._replace(untried_rings=most)
        elif baseline.name == RING and ranks > _MOST_RANKS_IN_RINGS:
            break
        if baseline.algbw and (best is None or baseline.algbw > best.algbw):
            best = Standing(baseline.name, baseline.algbw)
            # Baselines ignore limits, so under those another may do better than the bound.
            if best.algbw >= bound and not (problem.has_limits or problem.trees_per_root):
                break
    return best


def _ring_bound(problem: Problem) -> Fraction | None:
    """In each phase, a ring carries all shards but one across the narrowest cut."""
    operation = problem.operations[0]
    least_load = (1 - max(operation.shards_or_equal)) * len(operation.collective.phases)
    if len(problem.operations) > 1 or not least_load or not problem.topology.is_duplex:
        return None
    return next(iter(_sites(problem).values())).width / least_load


def _sites(problem: Problem, clock: Clock | None = None) -> _Streams:
    """On a duplex fabric a reduction mirrors the broadcast, so the two share a site."""
    sites = _Streams()
    for group, operation in enumerate(problem.operations):
        topology = problem.open_fabric(group)
        shards = dict(zip(operation.members, operation.shards_or_equal, strict=True))
        for phase in operation.collective.phases:
            seen, branching = topology, problem.branching_switches(phase)
            if phase is Phase.REDUCE and not topology.is_duplex:
                turned = (k._replace(source=k.target, target=k.source) for k in topology.links)
                seen = replace(topology, links=tuple(turned))
            mirror = sites.get((group, Phase.REDUCE))
            is_alike = mirror and mirror.topology is seen and mirror.branching == branching
            own = Site(seen, shards, branching, clock, is_native=problem.native_routes)
            sites[group, phase] = mirror if mirror and is_alike else own
    return sites


def _of_trees(
    problem: Problem, sites: _Streams, trees: Callable[[Operation, Site], _Trees]
) -> Schedule:
    builder = ScheduleBuilder()
    for (group, phase), site in sites.items():
        for root, share, routes in trees(problem.operations[group], site):
            builder.add_tree(root, phase, share, routes, group)
    for group, operation in enumerate(problem.operations):
        for route, share in () if operation.collective.phases else shortest_paths(problem, group):
            builder.add_transfer(route, share, group)
    return builder.build()


def _ring_trees(_: Operation, site: Site) -> _Trees:
    return DESIGNS[RING](site)[0].trees(site.shards)


def _binary_trees(problem: Problem, sites: _Streams) -> list[Schedule]:
    def trees(channels: int, operation: Operation, site: Site) -> _Trees:
        is_allreduce = operation.collective is Collective.ALLREDUCE
        return double_binary_trees(site, channels, from_the_top=is_allreduce)

    return [_of_trees(problem, sites, partial(trees, most)) for most in (MAX_CHANNELS, 1)]


def _routes(problem: Problem) -> "Routes":
    from tightcut.solvers.collective.steps.routes import Routes  # It loads SciPy.

    return Routes(problem.topology, TimeModel.of(problem.topology, None, None))


def shortest_paths(problem: Problem, group: int) -> Iterator[tuple[Route, Fraction]]:
    """Each pair's demand on the least used of its quickest paths, in rotated order."""
    operation, own = (
        problem.operations[group],
        replace(problem, topology=problem.open_fabric(group)),
    )
    routes, members = _routes(own), operation.members
    for shift in range(1, len(members)):
        for i, sender in enumerate(members):
            if demand := operation.demand(i, j := (i + shift) % len(members)):
                yield routes.between(sender, members[j]), demand


def _in_steps(problem: Problem) -> Iterator[Baseline]:
    from tightcut.solvers.collective.baselines.textbook import textbook_plans
    from tightcut.solvers.collective.steps import plans
    from tightcut.solvers.collective.steps.routes import UnreachableError

    (operation,) = problem.operations

    def built(own: Sequence[plans.Plan]) -> list[Schedule]:
        try:  # Each has the fabric to itself, so each spreads its own routes.
            return [plans.build(p, operation, _routes(problem)) for p in own]
        except UnreachableError:
            return []

    by_name = defaultdict(list)
    for name, plan in textbook_plans(operation, _routes(problem)):
        by_name[name].append(plan)
    yield from (Baseline(name, problem, partial(built, own)) for name, own in by_name.items())
