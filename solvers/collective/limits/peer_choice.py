"""Chooses which ranks talk to each other, when each may have only so many peers.

First the ranks are joined along their widest routes. Then each takes further peers over those of
its links that the best unlimited schedule loads most, for the peers that they serve already.
Several such choices are drawn, and the one whose cut bound is highest is kept.
"""

from collections.abc import Sequence
from fractions import Fraction

import networkx as nx
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import maximum_flow

from tightcut.instances.collective.problem import Phase, Problem
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.graphs.graph import Graph, indices
from tightcut.solvers.collective.graphs.hop_distance import FAR, hops_among, hops_from
from tightcut.solvers.collective.graphs.limiting_cut import RateProblem, least_cut
from tightcut.solvers.collective.packing.forest import node_weights
from tightcut.solvers.kernel import Flags, Indices

_FLOW_STEPS = 1 << 30  # SciPy's maximum flow takes 32-bit integers.
_WIDTHS = 8  # Routes are told apart by at most so many rates, since each costs a search.
_RANKS_DRAWN, _MOST_DRAWS = 2048, 48  # The first is over all draws, so large fabrics get few.
_EVENNESS = 2, 3, 1, 4  # Each suits some fabrics, so the draws take them in turn.
_FILLING_CHANCE = 0.75  # Filling spare places usually helps, but can undo an even choice.
_REPAIRS_PER_RANK = 200


def choose_peers(problem: Problem, loads: Sequence[Fraction], clock: Clock) -> Flags | None:
    """A symmetric matrix over the nodes, or None if no choice was found that will do."""
    sampler = _PeerSampler(problem, loads)
    best, best_score = None, (Fraction(0), 0, 0.0)
    for draw in range(min(_MOST_DRAWS, max(2, _RANKS_DRAWN // len(sampler.ranks)))):
        clock.report("choosing peers")
        if best is not None and not clock.seconds_left:
            break
        pairs = sampler.draw(evenness=_EVENNESS[draw % len(_EVENNESS)])
        if (score := sampler.score(pairs, clock.unlimited())) and score > best_score:
            best, best_score = pairs, score
    if best is None:
        return None
    peers = np.zeros((len(problem.topology.nodes),) * 2, np.bool_)
    peers[np.ix_(sampler.ranks, sampler.ranks)] = best
    return peers


class _PeerSampler:
    """Works on rank numbers. A hop from u to v has the links first[u, v] and last[u, v]."""

    def __init__(self, problem: Problem, loads: Sequence[Fraction]) -> None:
        topology = problem.topology
        self.problem, self.ranks = problem, indices(topology.ranks)
        self.limit = problem.max_peers or len(self.ranks)
        self.random = np.random.default_rng(0)
        bandwidth = np.array([float(link.bandwidth) for link in topology.links])
        # Link -1 stands for none. A link that was left idle is still better than that.
        trace = 1e-6 * bandwidth / bandwidth.max()
        self.worth = np.append(np.array([float(load) for load in loads]) + trace, 0)
        onward = Graph.of(topology, topology.ranks, Phase.BROADCAST)
        backward = Graph.of(topology, topology.ranks, Phase.REDUCE)
        self.first = self._access(onward, bandwidth)
        self.last = self._access(backward, bandwidth).T
        self.width = np.zeros(self.first.shape)
        rates = np.unique(bandwidth)
        for rate in rates[np.unique(np.linspace(0, len(rates) - 1, _WIDTHS).astype(int))]:
            self.width[hops_from(onward, self.ranks, bandwidth >= rate)[:, self.ranks] == 1] = rate
        self.either_way = np.maximum(self.width, self.width.T)

    def _access(self, graph: Graph, bandwidth: np.ndarray) -> Indices:
        """For each pair of ranks, the widest link out of the first that leads to the second."""
        access = np.full((graph.size, len(self.ranks)), -1)
        starts = np.unique(graph.head[graph.is_terminal[graph.tail]])
        hops = dict(zip(starts, hops_from(graph, starts)[:, self.ranks], strict=True))
        for arc in np.argsort(bandwidth, kind="stable"):
            if graph.is_terminal[tail := graph.tail[arc]]:
                head = graph.head[arc]
                access[tail, hops[head] == (not graph.is_terminal[head])] = arc
        return access[self.ranks]

    def draw(self, evenness: int) -> Flags:
        """The higher `evenness`, the sooner a rank turns to its less loaded links."""
        pairs: Flags = nx.to_numpy_array(self._joined()) > 0
        degree, served = pairs.sum(axis=1), np.zeros(len(self.worth))
        for ends in (self.first, self.last):
            np.add.at(served, ends[pairs], 1)
        for _ in range(self.limit):
            for u in self.random.permutation(np.flatnonzero(degree < self.limit)):
                is_open = (degree < self.limit) & ~pairs[u] & (self.either_way[u] > 0)
                if degree[u] == self.limit or not len(others := np.flatnonzero(is_open)):
                    continue
                first, last = self.first, self.last
                links = [first[u, others], first[others, u], last[u, others], last[others, u]]
                gain = sum(self.worth[own] / (1 + served[own]) ** evenness for own in links)
                chosen = int((gain * self.random.uniform(0.999, 1, len(others))).argmax())
                v = others[chosen]
                pairs[u, v] = pairs[v, u] = True
                degree[[u, v]] += 1
                np.add.at(served, [own[chosen] for own in links], 1)
        if self.random.random() < _FILLING_CHANCE:
            self._fill(pairs, degree)
        return pairs

    def _fill(self, pairs: Flags, degree: Indices) -> None:
        """Pass spare places along alternating paths of cables, until two of them meet."""
        is_cable = (self.first == self.last) & (self.first >= 0)
        is_cable |= is_cable.T
        is_short = degree < np.minimum(self.limit, is_cable.sum(axis=1))
        for u in np.flatnonzero(is_short):
            if degree[u] >= self.limit:
                continue
            for _ in range(_REPAIRS_PER_RANK):
                if not len(others := np.flatnonzero(is_cable[u] & ~pairs[u])):
                    break
                v = others[(degree[others] + self.random.random(len(others))).argmin()]
                is_narrower = self.either_way[v] <= self.either_way[v, u]
                narrower = np.flatnonzero(pairs[v] & is_cable[v] & is_narrower)
                if degree[v] == self.limit and not len(narrower):
                    break
                pairs[u, v] = pairs[v, u] = True
                degree[[u, v]] += 1
                if degree[v] <= self.limit:
                    break
                u = self.random.choice(narrower)
                pairs[u, v] = pairs[v, u] = False
                degree[[u, v]] -= 1

    def _joined(self) -> "nx.Graph[int]":
        """A spanning tree of low degree, by Kruskal's rule. It may fall short of spanning."""
        forest: nx.Graph[int] = nx.empty_graph(len(self.ranks))
        part, degree = np.arange(len(self.ranks)), np.zeros(len(self.ranks), np.int64)
        for width in np.unique(self.either_way[self.either_way > 0])[::-1]:
            for most in sorted({min(2, self.limit), max(min(2, self.limit), self.limit - 1)}):
                for u in np.tile(self.random.permutation(len(self.ranks)), 2):
                    is_open = (degree < most) & (part != part[u]) & (self.either_way[u] >= width)
                    if degree[u] < most and is_open.any():
                        v = self.random.choice(np.flatnonzero(is_open))
                        forest.add_edge(int(u), int(v))
                        degree[[u, v]] += 1
                        part[part == part[v]] = part[u]
        for _ in range(_REPAIRS_PER_RANK * min(len(self.ranks), 20)):
            if forest.number_of_edges() == len(self.ranks) - 1 or not self._rotate(forest):
                break
        return forest

    def _rotate(self, forest: "nx.Graph[int]") -> bool:
        """Pósa's move: add an edge at a rank with room, and drop one that is then too many."""
        roomy = [u for u in forest if len(forest[u]) < self.limit and self.either_way[u].any()]
        if not roomy:
            return False
        u = int(self.random.choice(roomy))
        v = int(self.random.choice(np.flatnonzero(self.either_way[u])))
        if nx.has_path(forest, u, v):
            forest.remove_edge(v, nx.shortest_path(forest, v, u)[1])
        elif len(forest[v]) == self.limit:
            forest.remove_edge(v, int(self.random.choice(list(forest[v]))))
        forest.add_edge(u, v)
        return True

    def score(self, pairs: Flags, clock: Clock) -> tuple[Fraction, int, float] | None:
        """The cut bound if only the ranks' own links were limited, the loads kept, and nearness."""
        (operation,), usable = self.problem.operations, pairs & (self.width > 0)
        needed = np.array(operation.demands or np.ones(pairs.shape), dtype=np.bool_)
        needed[np.array(operation.shards_or_equal) == 0] = False
        rates, mean = [], 0.0
        for phase in operation.collective.phases or (Phase.BROADCAST,):
            hops = hops_among(usable.T if phase is Phase.REDUCE else usable, np.arange(len(pairs)))
            if hops[needed].max() > min(self.problem.max_height or FAR, FAR - 1):
                return None
            mean += hops[needed].mean()
            if operation.collective.phases:
                rates.append(least_cut(self._through_ports(usable, phase), clock).rate)
        return min(rates, default=Fraction(1)), self._load_kept(usable), -mean

    def _load_kept(self, usable: Flags) -> int:
        """How much of the loads on the links out of ranks can meet those on the links into them."""
        count = len(self.worth)
        amounts = (self.worth * (_FLOW_STEPS / self.worth.sum())).astype(np.int32)
        network = sparse.lil_array((2 * count + 2,) * 2, dtype=np.int32)
        network[self.first[usable], count + self.last[usable]] = _FLOW_STEPS
        network[-2, :count], network[count:-2, [-1]] = amounts, amounts[:, None]
        return int(maximum_flow(network.tocsr(), 2 * count, 2 * count + 1).flow_value)

    def _through_ports(self, usable: Flags, phase: Phase) -> RateProblem:
        """Each link becomes a node, and peers are joined from one's link out to the other's in."""
        count, links = len(self.ranks), self.problem.topology.links
        arcs: dict[tuple[int, int], Fraction] = {}
        for u, v in np.argwhere(usable).tolist():
            first, last = int(self.first[u, v]), int(self.last[u, v])
            arcs[u, count + first] = links[first].bandwidth
            arcs[count + last, v] = links[last].bandwidth
            if first != last:
                arcs[count + first, count + last] = links[first].bandwidth
        tail, head = (indices(ends) for ends in zip(*arcs, strict=True))
        ends = (head, tail) if phase is Phase.REDUCE else (tail, head)
        graph = Graph(count + len(links), *ends, np.arange(count))
        shards = self.problem.operations[0].shards_or_equal
        return RateProblem(graph, [*arcs.values()], node_weights(graph.size, range(count), shards))
