"""The best baseline for many groups that share the links.

One group of each orbit is laid out on its own ranks, and the symmetry gives the others. A group
knows nothing of the rest, so each hop is spread over all its native routes, as adaptive routing
would spread it. Otherwise all groups would pile onto the first spine.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from itertools import permutations, product

from tightcut.certificates.collective.orbits import check_symmetry
from tightcut.certificates.collective.schedule import check_schedule
from tightcut.instances.collective.native_routes import NativeRoutes
from tightcut.instances.collective.problem import Collective, Operation, Phase, Problem
from tightcut.instances.collective.reachability import components
from tightcut.schedules.collective.symmetry import Symmetry
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.baselines.designs import DESIGNS, Site
from tightcut.solvers.collective.baselines.relays import Lane, Ring, Star
from tightcut.solvers.collective.baselines.routing import NoRouteError
from tightcut.solvers.collective.baselines.schedules import Standing, baselines
from tightcut.solvers.collective.graphs.excerpts import Excerpt, excerpt

_DIRECT = "direct send"
_MOST_IN_RINGS, _MOST_IN_EXCHANGE = 1024, 128  # The ranks of one group.
_MOST_TRIMMED = 256  # Beyond, finding the routes of all a group's pairs takes longer than it saves.
_MOST_LINKS_PASSED = 4_000_000  # Each orbit of groups takes a few passes over its excerpt.

_Loads = Mapping[int, Fraction]


def best_shared_baseline(
    problem: Problem, symmetry: Symmetry, bound: Fraction | None, clock: Clock
) -> Standing | None:
    """None if too large. Rings are packed side by side only if one ring falls short of `bound`."""
    found = _best(problem, symmetry, _Layouts(problem, clock, packs_rings=False))
    if found and bound and found.algbw >= bound:
        return found
    packed = _best(problem, symmetry, _Layouts(problem, clock, packs_rings=True))
    return max(filter(None, [found, packed]), key=lambda one: one.algbw, default=None)


def _best(problem: Problem, symmetry: Symmetry, layouts: "_Layouts") -> Standing | None:
    """Groups with the same collective and size take the same algorithm."""
    topology, orbits = problem.topology, check_symmetry(problem, symmetry)
    links_in = Counter(orbits.links)
    # For each kind of group and each algorithm, the load on each orbit of links.
    kinds: dict[object, dict[tuple[str, bool], dict[int, Fraction]]] = {}
    for group, count in Counter(orbits.groups).items():
        operation = problem.operations[group]
        own, kind = dict(layouts.of(group)), (operation.collective, len(operation.members))
        known = kinds.setdefault(kind, {way: defaultdict(Fraction) for way in own})
        kinds[kind] = {way: loads for way, loads in known.items() if way in own}
        if not kinds[kind] or layouts.links_passed > _MOST_LINKS_PASSED:
            return None
        for way, loads in kinds[kind].items():
            for (orbit, load), n in Counter(
                (orbits.links[k], x) for k, x in own[way].items()
            ).items():
                loads[orbit] += load * operation.size * (n * count) / links_in[orbit]
    standings = []
    for choice in product(*(known.items() for known in kinds.values())):
        total = defaultdict[int, Fraction](Fraction)
        for link, load in (item for _, loads in choice for item in loads.items()):
            total[link] += load
        algbw = min(topology.links[link].bandwidth / load for link, load in total.items() if load)
        standings.append(Standing(", ".join(dict.fromkeys(way[0] for way, _ in choice)), algbw))
    return max(standings, key=lambda standing: standing.algbw)


class _Layouts:
    """The algorithms of single groups. Equal excerpts are laid out once."""

    def __init__(self, problem: Problem, clock: Clock, *, packs_rings: bool) -> None:
        self._problem, self._clock, self._topology = problem, clock, problem.topology
        self._native = NativeRoutes.of(problem.topology)
        self._relayed: NativeRoutes | None = None
        self._lanes: dict[Problem, dict[str, list[Lane]]] = {}
        self._packs_rings, self.links_passed = packs_rings, 0

    def of(self, group: int) -> Iterator[tuple[tuple[str, bool], _Loads]]:
        """Each algorithm that applies and whether its hops are spread, with each link's load."""
        self._clock.step("laying out the baselines")
        operation, is_free = self._problem.operations[group], not self._problem.native_routes
        members, has_trees = operation.members, bool(operation.collective.phases)
        if len(members) > (_MOST_IN_RINGS if has_trees else _MOST_IN_EXCHANGE):
            return
        if (direct := self._direct(operation)) is not None:
            yield (_DIRECT, True), direct
            if not is_free:
                return
        part = excerpt(self._problem, [group], self._links(members))
        self.links_passed += len(part.problem.topology.links)
        if not (has_trees and part.problem.topology.is_duplex):
            yield from (((name, False), loads) for name, loads in self._listed(part))
            return
        for name, lanes in self._designs(part.problem).items():
            for is_spread in (True, False) if is_free else (True,):
                ends = self._between_nodes(operation, lanes, part.nodes, is_spread)
                named = _DIRECT if _is_send(operation) else name
                yield (named, is_spread), self._native.spread(ends)
            if _is_send(operation):
                return

    def _direct(self, operation: Operation) -> _Loads | None:
        """Of a send or an all-to-all, if no rank has to pass anything on."""
        members = operation.members
        if _is_send(operation):
            amounts = {(members[operation.root], members[1 - operation.root]): Fraction(1)}
        elif operation.collective is Collective.ALLTOALL:
            pairs = permutations(range(len(members)), 2)
            amounts = {(members[i], members[j]): operation.demand(i, j) for i, j in pairs}
        else:
            return None
        is_joined = all(self._native.joins(*pair) for pair in amounts)
        return self._native.spread(amounts) if is_joined else None

    def _links(self, members: Sequence[int]) -> set[int]:
        """Those that a group may take. It borrows other ranks only if it cannot do without."""
        links, nodes = self._topology.links, self._topology.nodes
        if self._problem.native_routes and len(members) <= _MOST_TRIMMED:
            found = self._native.links_among(members)
        else:
            usable = {*members, *(v for v, node in enumerate(nodes) if not node.is_compute)}
            found = {e for e, (a, b, _, _) in enumerate(links) if a in usable and b in usable}
        if self._problem.relay and len(components(members, (links[e][:2] for e in found))) > 1:
            self._relayed = self._relayed or NativeRoutes(self._topology, relays=True)
            found |= self._relayed.links_among(members)
        return found

    def _designs(self, alone: Problem) -> dict[str, list[Lane]]:
        if alone not in self._lanes:
            (operation,) = alone.operations
            shards = dict(zip(operation.members, operation.shards_or_equal, strict=True))
            branching = set.intersection(
                *map(alone.branching_switches, operation.collective.phases)
            )
            site = Site(
                alone.topology,
                shards,
                branching,
                self._clock,
                is_native=alone.native_routes and self._packs_rings,
            )
            if not self._packs_rings:  # Packing ends once the rings are this wide.
                site.width = min(link.bandwidth for link in alone.topology.links) / len(shards)
            self._lanes[alone] = {}
            for name, design in DESIGNS.items():
                with suppress(NoRouteError):
                    self._lanes[alone][name] = design(site)
        return self._lanes[alone]

    def _between_nodes(
        self, operation: Operation, lanes: Sequence[Lane], former: Sequence[int], is_spread: bool
    ) -> dict[tuple[int, int], Fraction]:
        """What lanes put on each link, or else on each hop from one rank to the next."""
        nodes = self._topology.nodes

        def placed(channel: Ring | Star) -> Ring | Star:
            if isinstance(channel, Star):
                return Star(former[channel.switch], [former[node] for node in channel.members])
            routes = channel.renamed(former).routes
            return Ring(
                [tuple(v for v in r if nodes[v].is_compute or not is_spread) for r in routes]
            )

        shards = dict(zip(operation.members, operation.shards_or_equal, strict=True))
        total = defaultdict[tuple[int, int], Fraction](Fraction)
        for lane in lanes:
            stages = [[[(x, placed(c)) for x, c in own] for own in stage] for stage in lane.stages]
            for (a, b), load in Lane(lane.share, stages).loads(shards).items():
                for phase in operation.collective.phases if load else ():
                    total[(b, a) if phase is Phase.REDUCE else (a, b)] += load
        return total

    def _listed(self, part: Excerpt) -> Iterator[tuple[str, _Loads]]:
        """The algorithms whose loads are known only from their schedules."""
        alone, index = replace(part.problem, relay=True), self._topology.link_index
        links = [index[part.nodes[a], part.nodes[b]] for a, b, _, _ in alone.topology.links]
        for baseline in (
            baselines(alone, self._clock) if len(alone.topology.ranks) <= _MOST_IN_EXCHANGE else ()
        ):
            if usages := [check_schedule(alone, one, relays=True) for one in baseline.variants]:
                loads = max(usages, key=lambda usage: usage.algbw(alone.topology)).loads
                yield baseline.name, {e: load for e, load in zip(links, loads, strict=True) if load}


def _is_send(operation: Operation) -> bool:
    return operation.collective is Collective.BROADCAST and len(operation.members) == 2
