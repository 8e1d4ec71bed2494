"""What the whole models of throughput share: they allocate the links of a changeable fabric."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

from tightcut.formulations.collective.streams import Allocation, Ends, link_names
from tightcut.formulations.model import Model
from tightcut.instances.collective.problem import Problem
from tightcut.instances.collective.topology import checked_bandwidth
from tightcut.schedules.changed_model import ChangedModel, Key, spell

_TRAFFIC = ("use", "exchange")  # These variables, indexed last by a link, add up to its traffic.
_OWN = ("algbw", "root_rate", "flow", *_TRAFFIC)


class ThroughputModel(Model):
    problem: Problem

    @abstractmethod
    def decode(self) -> Allocation: ...

    @abstractmethod
    def bandwidths(self) -> Sequence[float]:
        """The parameter `bandwidth` as it now stands, in the order of the links."""

    def pace(self, values: Mapping[Key, Fraction]) -> Fraction:
        """The algbw at a point."""
        return values["algbw",]

    def changed_problem(self, exact: ChangedModel) -> Problem:
        """The problem on the fabric that a solved model describes. A link at zero is gone."""
        topology, names = self.problem.topology, link_names(self.problem.topology)
        rates = dict(zip(names, map(self.numbers.as_exact, self.bandwidths()), strict=True))
        rates |= _capacities(exact, rates)
        links = tuple(
            link._replace(bandwidth=checked_bandwidth(rate, spell(("bandwidth", *ends))))
            for link, (ends, rate) in zip(topology.links, rates.items(), strict=True)
            if rate
        )
        if links == topology.links:
            return self.problem
        notes = (*topology.assumptions, "the links have the capacities that the model gave them")
        return replace(self.problem, topology=replace(topology, links=links, assumptions=notes))


def _capacities(exact: ChangedModel, stated: Mapping[Ends, Fraction | int]) -> dict[Ends, Fraction]:
    """The traffic that each link may carry, with the user's own variables at their values.

    The row `capacity[a, b]` says so. If it is gone, the tightest row on that link's traffic does.
    If there is none, the link is as fast as it needs to be, and no slower than stated.
    """
    point, keys = exact.point or (), exact.variables
    columns: dict[Key, set[int]] = defaultdict(set)
    for j, key in enumerate(keys):
        if key[0] in _TRAFFIC and key[-2:] in stated:
            columns[key[-2:]].add(j)
    limits: dict[Key, list[tuple[bool, Fraction]]] = defaultdict(list)
    for name, (terms, lower, upper) in zip(exact.rows, exact.program.rows, strict=True):
        own = {j: a for j, a in terms.items() if keys[j][0] in _OWN}
        ends, factors = keys[min(own)][-2:] if own else (), set(own.values())
        if len(factors) == 1 and own.keys() == columns.get(ends):
            factor = factors.pop()
            if (side := upper if factor > 0 else lower) is not None:
                rest = sum(a * point[j] for j, a in terms.items() if j not in own)
                limits[ends].append((name[0] != "capacity", Fraction(side - rest, factor)))
    return {
        ends: min(limits[ends])[1]
        if limits[ends]
        else Fraction(max(rate, sum(point[j] for j in columns[ends])))
        for ends, rate in stated.items()
        if ends in columns
    }
