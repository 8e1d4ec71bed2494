"""What limits a collective, and what its switches save, in the user's own names."""

from fractions import Fraction
from typing import NamedTuple

from tightcut.certificates.collective.cut import leaving_links
from tightcut.certificates.collective.verdict import Verdict
from tightcut.instances.collective.topology import Name
from tightcut.schedules.collective.solution import Solution


class NamedLink(NamedTuple):
    source: Name
    target: Name
    bandwidth: Fraction


class Bottleneck(NamedTuple):
    """The `links` that set the bound.

    If they are a cut, `nodes` is its smaller side, and `inward` says whether the links lead into
    that side. If they are the links with a price, `nodes` is empty.
    """

    links: tuple[NamedLink, ...]
    nodes: tuple[Name, ...] = ()
    inward: bool = False

    @property
    def bandwidth(self) -> Fraction:
        return sum((link.bandwidth for link in self.links), Fraction(0))


def find_bottleneck(solution: Solution, verdict: Verdict) -> Bottleneck | None:
    topology, certificate = solution.problem.topology, solution.certificate
    if verdict.bound is None or not verdict.bound.value:
        return None

    def named(indices: list[int]) -> tuple[NamedLink, ...]:
        names, links = topology.names, (topology.links[index] for index in indices)
        return tuple(NamedLink(names[k.source], names[k.target], k.bandwidth) for k in links)

    if verdict.bound.evidence == "cut" and certificate.cut is not None:
        inward = 2 * len(certificate.cut) > len(topology.nodes)
        side = (name for i, name in enumerate(topology.names) if (i in certificate.cut) != inward)
        return Bottleneck(named(leaving_links(topology, certificate.cut)), tuple(side), inward)
    if verdict.bound.prices:
        return Bottleneck(named(sorted(link for link, y in verdict.bound.prices.items() if y)))
    if verdict.usage is None or verdict.algbw is None:
        return None
    pairs = enumerate(zip(topology.links, verdict.usage.loads, strict=True))
    return Bottleneck(named([i for i, (k, load) in pairs if load * verdict.algbw == k.bandwidth]))


def traffic_saved(solution: Solution, verdict: Verdict) -> Fraction:
    """The part of the link traffic that branching in switches saves.

    The comparison is with the same trees, each route sent from the last compute node above it.
    """
    problem, schedule = solution.problem, solution.schedule
    if schedule is None or verdict.usage is None or not problem.has_branching_switches:
        return Fraction(0)
    nodes, saved = problem.topology.nodes, Fraction(0)
    for tree in schedule.trees:
        links_above: dict[int, int] = {}
        spared = 0
        for index in tree.routes:
            route = schedule.routes[index]
            above = 0 if nodes[route[0]].is_compute else links_above[route[0]]
            spared += above
            for node in route[1:]:
                above = 0 if nodes[node].is_compute else above + 1
                links_above.setdefault(node, above)
        saved += spared * tree.share * problem.operations[tree.group].size
    return saved / (saved + sum(verdict.usage.loads))
