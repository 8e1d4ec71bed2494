"""Placement on the free GPUs with the best certified allreduce bandwidth.

A job has its own GPUs and every switch, and is rated as if it were alone on the fabric. The
candidates are taken in order of a cheap upper bound, and rated until none is left that could win.
"""

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import chain, combinations, islice, product

from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import InputError
from tightcut.instances.exact import common_scale
from tightcut.instances.jobs.cluster import Cluster, Request
from tightcut.instances.jobs.problem import Problem
from tightcut.solvers.jobs.online.placement import Placement, placer

# For each job: the sets of GPUs that are bounded, and the allreduces that are solved anew.
MAX_CANDIDATES, MAX_RATINGS_FOR_A_JOB = 20_000, 32
_CACHE_SIZE = 1 << 17

Gpus = tuple[int, ...]


class Fabric:
    """Rates sets of GPUs. `topology` is the whole cluster, or one node that stands for each."""

    def __init__(
        self, topology: Topology, cluster: Cluster, certify: Callable[[Topology], Fraction]
    ) -> None:
        if not cluster.has_one_size:
            raise InputError("placing by bandwidth needs nodes of one size")
        if len(topology.ranks) not in (cluster.gpus, cluster.gpus_per_node):
            raise InputError(
                f"the topology has {len(topology.ranks)} GPUs; it must be one node of "
                f"{cluster.gpus_per_node} or the whole cluster of {cluster.gpus}"
            )
        self.topology, self._certify = topology, certify
        self._ranks = len(topology.ranks)
        rates, self._scale = common_scale(link.bandwidth for link in topology.links)
        self._out: list[dict[int, int]] = [{} for _ in topology.nodes]
        self._into: list[dict[int, int]] = [{} for _ in topology.nodes]
        for link, rate in zip(topology.links, rates, strict=True):
            self._out[link.source][link.target] = self._into[link.target][link.source] = rate
        self._is_switch = [not node.is_compute for node in topology.nodes]
        self._has_smart_switch = any(node.reduce or node.multicast for node in topology.nodes)
        self._shapes: dict[object, int] = {}
        self._rates: dict[int, Fraction] = {}
        self._shape_of = lru_cache(_CACHE_SIZE)(self._shape)
        self._upper_bound_of = lru_cache(_CACHE_SIZE)(self._upper_bound)

    def covers(self, gpus: Sequence[int]) -> bool:
        """Whether the GPUs need an allreduce, and the topology says how they are joined."""
        return len(gpus) > 1 and min(gpus) // self._ranks == max(gpus) // self._ranks

    def is_known(self, gpus: Sequence[int]) -> bool:
        return self._shape_of(self._local(gpus)) in self._rates

    def rate(self, gpus: Sequence[int]) -> Fraction:
        """The certified algbw, which is 0 if some of the GPUs cannot reach each other."""
        ranks = self._local(gpus)
        if (shape := self._shape_of(ranks)) not in self._rates:
            self._rates[shape] = self._certify(self.topology.with_ranks(ranks))
        return self._rates[shape]

    def upper_bound(self, gpus: Sequence[int]) -> float:
        """An upper bound on `rate`, rounded to the nearest float."""
        return self._upper_bound_of(self._local(gpus))

    def _upper_bound(self, ranks: Gpus) -> float:
        """Each of k ranks sends and receives a whole message at least.

        Unless switches help, trees make them send 2 (k - 1) messages in all.
        """
        kept, is_switch = {self.topology.ranks[rank] for rank in ranks}, self._is_switch
        sent, received = (
            [sum([r for n, r in links[v].items() if n in kept or is_switch[n]]) for v in kept]
            for links in (self._out, self._into)
        )
        least = min(*sent, *received) / self._scale
        if self._has_smart_switch:
            return least
        return min(least, sum(sent) / (2 * (len(kept) - 1) * self._scale))

    def _local(self, gpus: Sequence[int]) -> Gpus:
        return tuple(sorted(gpu % self._ranks for gpu in gpus))

    def _shape(self, ranks: Gpus) -> int:
        """A number for the links that the ranks can use, whatever their nodes are called."""
        met = [self.topology.ranks[rank] for rank in ranks]
        numbers = {node: number for number, node in enumerate(met)}
        links = []
        for node in met:  # It grows as switches are met.
            for peer, rate in self._out[node].items():
                if self._is_switch[peer] and peer not in numbers:
                    numbers[peer] = len(met)
                    met.append(peer)
                if peer in numbers:
                    links.append((numbers[node], numbers[peer], rate))
        nodes = (self.topology.nodes[node] for node in met)
        kinds = tuple((node.is_compute, node.multicast, node.reduce) for node in nodes)
        return self._shapes.setdefault((frozenset(links), kinds), len(self._shapes))


class BandwidthPlacer:
    """A `Placer`. Among equals it chooses as best fit does. `cut_short` counts partial searches."""

    def __init__(self, fabric: Fabric, problem: Problem) -> None:
        self._fabric, self._per_node = fabric, problem.cluster.gpus_per_node
        self._best_fit = placer(problem, Placement.BEST_FIT)
        self.cut_short = 0

    def __call__(
        self, request: Request, room: list[int], free: Sequence[list[int]]
    ) -> Sequence[int]:
        fabric, best = self._fabric, self._best_fit(request, room, free)
        if not fabric.covers(best):
            return best
        candidates = list(islice(self._candidates(request, room, free), MAX_CANDIDATES + 1))
        is_partial, new_ratings = len(candidates) > MAX_CANDIDATES, 0
        bounds = [fabric.upper_bound(gpus) for gpus in candidates]
        highest, best_place = fabric.rate(best), -1
        for place in sorted(range(len(candidates)), key=lambda place: -bounds[place]):
            if (bounds[place], -place) < (float(highest), -best_place):
                break
            new_ratings += not fabric.is_known(candidates[place])
            if new_ratings > MAX_RATINGS_FOR_A_JOB:
                is_partial = True
                break
            rate = fabric.rate(candidates[place])
            if (rate, -place) > (highest, -best_place):
                best, highest, best_place = candidates[place], rate, place
        self.cut_short += is_partial
        return best

    def _candidates(
        self, request: Request, room: list[int], free: Sequence[list[int]]
    ) -> Iterator[Gpus]:
        """Every placement of the job's shape, those on the fullest nodes first."""
        if request.spread:
            each = request.gpus // request.spread
            roomy = sorted((n for n in request.hosts if room[n] >= each), key=room.__getitem__)
            for nodes in combinations(roomy, request.spread):
                parts = (islice(combinations(free[n], each), MAX_CANDIDATES + 1) for n in nodes)
                yield from (tuple(chain(*choice)) for choice in product(*parts))
            return
        whole, rest = divmod(request.gpus, self._per_node)
        empty = [node for node in request.hosts if room[node] == self._per_node]
        hosts = sorted((n for n in request.hosts if room[n] >= rest), key=room.__getitem__)
        for filled in combinations(empty, whole):
            base = tuple(chain(*(free[node] for node in filled)))
            if not rest:
                yield base
                continue
            for host in hosts:
                if host not in filled:
                    yield from (base + odd for odd in combinations(free[host], rest))
