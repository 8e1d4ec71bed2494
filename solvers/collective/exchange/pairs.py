"""The pairs of ranks that exchange data, as arrays, and the bounds that link prices give."""

import math
from fractions import Fraction

import numpy as np

from tightcut.instances.collective.problem import Operation, Problem
from tightcut.instances.exact import common_scale
from tightcut.solvers.collective.exchange.kernels import Network, grow_trees
from tightcut.solvers.kernel import Amounts, Floats, Indices, amounts

GRID = 1 << 20  # A pair's demand is divided among its routes in so many parts.


class Pairs:
    """Pair p sends `weight[p] * unit` of the message, exactly; `network` has that as a float."""

    def __init__(self, problem: Problem) -> None:
        self.problem, topology = problem, problem.topology
        self.size, count = len(topology.nodes), len(topology.links)
        tail, head = (np.array([link[end] for link in topology.links]) for end in (0, 1))
        self.bandwidth: Floats = np.array([float(link.bandwidth) for link in topology.links])

        matrices = [_demand_matrix(operation) for operation in problem.operations]
        factors, scale = common_scale(unit for _, unit in matrices)
        total = sum(int(m.sum()) * f for (m, _), f in zip(matrices, factors, strict=True))
        kind = amounts([], total * GRID).dtype
        origins, receivers, weights, counts = [], [], [], []
        for operation, (matrix, _), factor in zip(
            problem.operations, matrices, factors, strict=True
        ):
            members, is_sent = np.array(operation.members), matrix != 0
            sent = is_sent.sum(axis=1)
            origins.append(members[sent > 0])
            counts.append(sent[sent > 0])
            receivers.append(members[is_sent.nonzero()[1]])
            weights.append(matrix[is_sent].astype(kind) * factor)
        self.weight: Amounts = np.concatenate(weights)
        self.unit = Fraction(1, scale)
        self.sender: Indices = np.repeat(np.arange(sum(map(len, counts))), np.concatenate(counts))
        self.group: Indices = np.repeat(np.arange(len(origins)), list(map(len, origins)))

        is_open = np.ones((len(origins) if problem.bars_relays else 1, count), dtype=np.bool_)
        for group, row in enumerate(is_open):
            row[list(problem.closed_links(group))] = False
        self.network = Network(
            first_link=offsets(np.bincount(tail, minlength=self.size)),
            leaving=np.argsort(tail, kind="stable"),
            tail=tail,
            head=head,
            origin=np.concatenate(origins),
            openings=self.group % len(is_open),
            is_open=is_open,
            first_pair=offsets(np.concatenate(counts)),
            receiver=np.concatenate(receivers),
            demand=(self.weight / total).astype(np.float64) * (total / scale),
        )
        self.heap = np.zeros(count + 2, [("key", np.float64), ("value", np.int64)])

    def __len__(self) -> int:
        return len(self.weight)

    def trees(self, prices: Floats) -> tuple[Floats, Indices]:
        """For each sender and node, the cost of a cheapest route and its last link."""
        shape = len(self.network.origin), self.size
        distance, via = np.empty(shape), np.empty(shape, dtype=np.int64)
        grow_trees(self.network, prices, self.heap, distance, via)
        return distance, via

    def least_cost(self, distance: Floats) -> float:
        """What a unit of message costs on the cheapest routes."""
        return float((distance[self.sender, self.network.receiver] * self.network.demand).sum())

    def cut_near(self, prices: Floats, distance: Floats) -> tuple[float, frozenset[int]]:
        """The best cut around the sender that is nearest to the dearest link, and its bound.

        Where a cut binds, only its links have a price, so its side is what lies nearest.
        """
        network = self.network
        order = np.argsort(
            distance[distance[:, network.tail[prices.argmax()]].argmin()], kind="stable"
        )
        place = np.argsort(order)

        def leaving(tails: Indices, heads: Indices, amount: Floats) -> Floats:
            """For each k, the total that goes from the first k + 1 nodes to the others."""
            onward = amount * (tails < heads)
            steps = np.bincount(tails, onward, self.size) - np.bincount(heads, onward, self.size)
            return np.cumsum(steps)

        width = leaving(place[network.tail], place[network.head], self.bandwidth)
        need = leaving(place[network.origin][self.sender], place[network.receiver], network.demand)
        is_crossed = need > 1e-9 * need.max()  # Less is what rounding has left of nothing.
        bounds = np.divide(width, need, out=np.full(self.size, math.inf), where=is_crossed)
        return float(bounds.min()), frozenset(order[: bounds.argmin() + 1].tolist())


def offsets(counts: Indices) -> Indices:
    """Where each of some consecutive runs starts, and where the last ends."""
    return np.concatenate(([0], np.cumsum(counts)))


def _demand_matrix(operation: Operation) -> tuple[Amounts, Fraction]:
    """What the members send to each other, in whole numbers of a unit."""
    count = len(operation.members)
    if operation.demands:
        whole, scale = common_scale(amount for row in operation.demands for amount in row)
        matrix = amounts(whole, sum(whole)).reshape(count, count)
    else:
        matrix, scale = np.ones((count, count), dtype=np.int64), count
    np.fill_diagonal(matrix, 0)
    return matrix, operation.size / scale
