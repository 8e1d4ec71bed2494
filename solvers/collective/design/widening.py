"""How far widening the limiting links raises throughput before another cut binds.

Let the links U be f times as fast. Each certificate bounds algbw by a line in f, and the optimum
is the least of these lines. Newton's method finds its first corner. If the first piece is flat,
another cut is just as tight, and U takes in that cut's links too.
"""

from collections import defaultdict
from collections.abc import Set
from fractions import Fraction
from typing import NamedTuple

from tightcut.certificates.collective.upgrades import link_weights
from tightcut.instances.collective.changes import Changes, both_ways
from tightcut.instances.collective.topology import Topology
from tightcut.schedules.collective.solution import Certificate
from tightcut.solvers.collective.design.what_if import Throughput, WhatIf

MAX_FACTOR = Fraction(10)
_MAX_TIES = 8  # After this many rounds of equally tight cuts, all links of the kind are widened.


class Widening(NamedTuple):
    """`next_limit` binds from `factor` on. It is absent if nothing does up to `MAX_FACTOR`."""

    factor: Fraction
    changes: Changes
    throughput: Throughput
    next_limit: Certificate | None


class _Line(NamedTuple):
    certificate: Certificate
    weights: dict[int, Fraction]
    now: Fraction


def kinds_to_widen(what_if: WhatIf) -> list[frozenset[int]]:
    """Each kind of link in the bottleneck and, if there are several, all links together."""
    limiting = link_weights(what_if.problem, what_if.base.certificate)
    topology = what_if.problem.topology
    kinds = [kind for kind in _link_kinds(topology) if not kind.isdisjoint(limiting)]
    return kinds + [frozenset(range(len(topology.links)))] * (len(kinds) > 1)


def _link_kinds(topology: Topology) -> list[frozenset[int]]:
    """Links are alike if their cables are equally fast and their ends equally far from a rank."""
    onward, kinds = defaultdict(list), defaultdict(set)
    for link in topology.links:
        onward[link.source].append(link.target)
    tier, queue = dict.fromkeys(topology.ranks, 0), list(topology.ranks)
    for node in queue:
        for neighbour in onward[node]:
            if neighbour not in tier:
                tier[neighbour] = tier[node] + 1
                queue.append(neighbour)
    for index, link in enumerate(topology.links):
        tiers = frozenset(tier.get(end) for end in link[:2])
        kinds[tiers, max(topology.cables_of(link))].add(index)
    return [frozenset(kind) for kind in kinds.values()]


def widen(what_if: WhatIf, allowed: Set[int]) -> Widening | None:
    """Widen the limiting links among `allowed`. None if a cut without any of them is as tight."""
    topology, start = what_if.problem.topology, what_if.base.bound
    widened: set[int] = set()

    def line(certificate: Certificate) -> _Line:
        weights = link_weights(what_if.problem, certificate)
        parts = {link: weight * topology.links[link].bandwidth for link, weight in weights.items()}
        return _Line(certificate, parts, sum(parts.values(), Fraction(0)))

    def slope(of: _Line) -> Fraction:
        return sum((part for link, part in of.weights.items() if link in widened), Fraction(0))

    first = line(what_if.base.certificate)
    flat, ties, factor, next_limit = [first], 0, MAX_FACTOR, None
    while True:
        for tied in flat:
            if allowed.isdisjoint(tied.weights):
                return None
            chosen = allowed if ties > _MAX_TIES else allowed & tied.weights.keys()
            widened.update(way for link in chosen for way in both_ways(topology, link))
        ties += bool(flat)
        changes = {link: topology.links[link].bandwidth * factor for link in sorted(widened)}
        least, *near = map(line, what_if.limits(changes))
        flat = [other for other in (least, *near) if other.now == start and not slope(other)]
        if least.now + slope(least) * (factor - 1) >= start + slope(first) * (factor - 1):
            return Widening(factor, changes, what_if.throughput(changes), next_limit)
        if least.now <= start:
            first, start, factor, next_limit = least, least.now, MAX_FACTOR, None
        else:
            factor = 1 + (least.now - start) / (slope(first) - slope(least))
            next_limit = least.certificate
