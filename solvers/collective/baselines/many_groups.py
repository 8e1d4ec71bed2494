"""The best baseline for many groups that share the links.

One group of each orbit is laid out on its own ranks, and the symmetry gives the others. So a
baseline is spread over equal spines as evenly as a compact schedule is.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fractions import Fraction
from itertools import product

from tightcut.certificates.collective.orbits import check_symmetry
from tightcut.certificates.collective.schedule import check_schedule
from tightcut.instances.collective.problem import Collective, Phase, Problem
from tightcut.schedules.collective.one_group import group_alone
from tightcut.schedules.collective.symmetry import Symmetry
from tightcut.solvers.collective.baselines.designs import DESIGNS, Site
from tightcut.solvers.collective.baselines.routing import NoRouteError
from tightcut.solvers.collective.baselines.schedules import Standing, baselines

_MOST_IN_RINGS, _MOST_IN_EXCHANGE = 1024, 128  # The ranks of one group.
_MOST_LINKS_PASSED = 4_000_000  # Each orbit of groups takes a few passes over the fabric.

_Loads = Mapping[tuple[int, int], Fraction]


def best_shared_baseline(problem: Problem, symmetry: Symmetry) -> Standing | None:
    """Groups with the same collective and size take the same algorithm. None if too large."""
    topology, orbits = problem.topology, check_symmetry(problem, symmetry)
    copies, links_in = Counter(orbits.groups), Counter(orbits.links)
    if len(copies) * len(topology.links) > _MOST_LINKS_PASSED:
        return None
    # For each kind of group and each algorithm, the load on each orbit of links.
    kinds: dict[object, dict[str, dict[int, Fraction]]] = {}
    for group, count in copies.items():
        operation = problem.operations[group]
        alone, former = group_alone(problem, group)
        own, kind = dict(_designs(alone)), (operation.collective, len(operation.members))
        known = kinds.setdefault(kind, {name: defaultdict(Fraction) for name in own})
        kinds[kind] = {name: loads for name, loads in known.items() if name in own}
        for name, loads in kinds[kind].items():
            for (a, b), load in own[name].items():
                link = orbits.links[topology.link_index[former[a], former[b]]]
                loads[link] += load * operation.size * count / links_in[link]
    standings = []
    for choice in product(*(known.items() for known in kinds.values())):
        total = defaultdict[int, Fraction](Fraction)
        for link, load in (item for _, loads in choice for item in loads.items()):
            total[link] += load
        algbw = min(topology.links[link].bandwidth / load for link, load in total.items() if load)
        standings.append(Standing(", ".join(dict.fromkeys(name for name, _ in choice)), algbw))
    return max(standings, key=lambda standing: standing.algbw, default=None)


def _designs(alone: Problem) -> Iterator[tuple[str, _Loads]]:
    """Each algorithm that applies to a group, with what it puts on the link between two nodes."""
    topology, (operation,) = alone.topology, alone.operations
    phases, ranks = operation.collective.phases, len(operation.members)
    if not (phases and topology.is_duplex):
        for baseline in baselines(alone) if ranks <= _MOST_IN_EXCHANGE else ():
            usages = [check_schedule(alone, one, relays=True) for one in baseline.variants]
            if usages:
                loads = max(usages, key=lambda usage: usage.algbw(topology)).loads
                pairs = zip(topology.links, loads, strict=True)
                yield baseline.name, {(k.source, k.target): load for k, load in pairs if load}
        return
    shards = dict(zip(operation.members, operation.shards_or_equal, strict=True))
    site = Site(topology, shards, set.intersection(*map(alone.branching_switches, phases)))
    is_send = operation.collective is Collective.BROADCAST and ranks == 2
    for name, design in DESIGNS.items() if ranks <= _MOST_IN_RINGS else ():
        with suppress(NoRouteError):
            total = defaultdict[tuple[int, int], Fraction](Fraction)
            for lane in design(site):
                for (a, b), load in lane.loads(shards).items():
                    for phase in phases if load else ():
                        total[(b, a) if phase is Phase.REDUCE else (a, b)] += load
            yield "direct send" if is_send else name, total
        if is_send:
            return
