"""A routing in whole numbers that meets every demand exactly, and its schedule."""

from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from itertools import pairwise, repeat

import numpy as np

from tightcut.certificates.collective.schedule import Usage
from tightcut.instances.exact import in_units
from tightcut.schedules.collective.schedule import Route, Schedule, ScheduleBuilder, Transfer
from tightcut.solvers.collective.exchange.kernels import Routes
from tightcut.solvers.collective.exchange.pairs import GRID, Pairs, offsets
from tightcut.solvers.kernel import Amounts, Floats, Indices

# Route r gives up this many units to these links, the last of which comes first.
Move = tuple[int, Sequence[int], Fraction]


class Routing:
    """Route r belongs to `pair[r]`, and carries `amount[r] * unit` of the message."""

    def __init__(self, pairs: Pairs, routes: Routes) -> None:
        """Round the flows down. What that leaves of a demand goes to its fullest route."""
        pair = np.repeat(np.arange(len(pairs)), np.diff(routes.first_route))
        parts = (routes.flow / pairs.network.demand[pair] * GRID).astype(np.int64)
        firsts = routes.first_route[:-1]
        is_fullest = parts == np.maximum.reduceat(parts, firsts)[pair]
        fullest = np.maximum.reduceat(np.arange(len(pair)) * is_fullest, firsts)
        parts[fullest] += GRID - np.add.reduceat(parts, firsts)
        is_used, lengths = parts > 0, np.diff(routes.first_step)

        self.pairs, self.unit = pairs, pairs.unit / GRID
        self._share_units = [self.unit / operation.size for operation in pairs.problem.operations]
        self.pair: Indices = pair[is_used]
        self.amount: Amounts = pairs.weight[self.pair] * parts[is_used]
        self.first_step = offsets(lengths[is_used])
        self.links: Indices = routes.links[np.repeat(is_used, lengths)]

    def links_of(self, route: int) -> tuple[int, ...]:
        return tuple(self.links[self.first_step[route] : self.first_step[route + 1]].tolist())

    def totals(self, by_link: Floats) -> Floats:
        """For each route, the sum over its links."""
        return np.add.reduceat(by_link[self.links], self.first_step[:-1])

    @cached_property
    def loads(self) -> list[int]:
        loads = np.zeros(len(self.pairs.bandwidth), dtype=self.amount.dtype)
        np.add.at(loads, self.links, np.repeat(self.amount, np.diff(self.first_step)))
        return list(loads.tolist())

    @property
    def usage(self) -> Usage:
        """What the checker will find of `schedule`."""
        is_compute = np.array([float(n.is_compute) for n in self.pairs.problem.topology.nodes])
        height = int(self.totals(is_compute[self.pairs.network.head]).max())
        return Usage(in_units(self.loads, self.unit), height)

    def schedule(self) -> Schedule:
        groups = self.pairs.group[self.pairs.sender[self.pair]]
        firsts = np.searchsorted(groups, np.arange(len(self._share_units) + 1)).tolist()
        transfers: list[Transfer] = []
        for group, (first, last) in enumerate(pairwise(firsts)):
            shares = in_units(self.amount[first:last].tolist(), self._share_units[group])
            transfers += map(Transfer._make, zip(range(first, last), shares, repeat(group)))
        return Schedule(self._routes(), [], transfers)

    def schedule_after(self, moves: Sequence[Move]) -> Schedule:
        builder, before, network = ScheduleBuilder(), self.schedule(), self.pairs.network
        shares = [transfer.share for transfer in before.transfers]
        for route, links, amount in moves:
            nodes = (*network.tail[list(links)[::-1]].tolist(), before.routes[route][-1])
            group = before.transfers[route].group
            builder.add_transfer(nodes, moved := amount * self._share_units[group], group)
            shares[route] -= moved
        for nodes, share, transfer in zip(before.routes, shares, before.transfers, strict=True):
            if share:
                builder.add_transfer(nodes, share, transfer.group)
        return builder.build()

    def _routes(self) -> list[Route]:
        network, starts = self.pairs.network, self.first_step[:-1]
        backwards = np.insert(network.tail[self.links], starts, network.head[self.links[starts]])
        # Taken from an array of objects, all mentions of a node share one integer.
        nodes = tuple(np.arange(self.pairs.size).astype(object)[backwards[::-1]].tolist())
        ends = len(nodes) - self.first_step - np.arange(len(self.first_step))
        return [nodes[start:end] for end, start in pairwise(ends.tolist())]
