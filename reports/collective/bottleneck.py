"""The links that limit a collective, in the user's own names."""

from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

from tightcut.certificates.collective.cut import usable_links
from tightcut.certificates.collective.verdict import Verdict
from tightcut.instances.collective.topology import Name, Topology
from tightcut.schedules.collective.solution import Solution


class NamedLink(NamedTuple):
    source: Name
    target: Name
    bandwidth: Fraction


def named_links(topology: Topology, indices: Iterable[int]) -> tuple[NamedLink, ...]:
    names, links = topology.names, (topology.links[index] for index in indices)
    return tuple(NamedLink(names[k.source], names[k.target], k.bandwidth) for k in links)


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

    if verdict.bound.evidence == "cut" and certificate.cut is not None:
        inward = 2 * len(certificate.cut) > len(topology.nodes)
        side = (name for i, name in enumerate(topology.names) if (i in certificate.cut) != inward)
        return Bottleneck(
            named_links(topology, usable_links(solution.problem, certificate.cut)),
            tuple(side),
            inward,
        )
    if verdict.bound.prices:
        return Bottleneck(
            named_links(topology, sorted(link for link, y in verdict.bound.prices.items() if y))
        )
    if verdict.usage is None or verdict.algbw is None:
        return None
    pairs = enumerate(zip(topology.links, verdict.usage.loads, strict=True))
    return Bottleneck(
        named_links(topology, [i for i, (k, load) in pairs if load * verdict.algbw == k.bandwidth])
    )
