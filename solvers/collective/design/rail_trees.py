"""Optimal schedules for a rail cluster: a blend of two trees, one for each kind of link."""

from fractions import Fraction

from tightcut.certificates.collective.rails import Hop, SharedHops, hop_counts
from tightcut.instances.collective.problem import Collective
from tightcut.instances.collective.rails import RailCluster


def rail_trees(cluster: RailCluster, collective: Collective) -> list[SharedHops]:
    """Shift data from the network to the domains until both need equally long, or all is there."""
    sparing, lavish = _fewest_network_hops(cluster, collective), _most_network_hops(cluster)

    def lag(hops: list[Hop]) -> Fraction:
        inside, outside = hop_counts(cluster, collective, hops)
        return outside / cluster.link_rate - inside / cluster.domain_rate

    low, high = lag(sparing), lag(lavish)
    if not low < 0 < high:
        return [SharedHops(Fraction(1), sparing if low >= 0 else lavish)]
    return [SharedHops(high / (high - low), sparing), SharedHops(low / (low - high), lavish)]


def _fewest_network_hops(cluster: RailCluster, collective: Collective) -> list[Hop]:
    size, others = cluster.size, range(1, cluster.gpus)
    if collective is Collective.ALLTOALL and cluster.has_spines:
        return [(0, gpu, gpu >= size) for gpu in others]
    return [(gpu - gpu % size, gpu, False) if gpu % size else (0, gpu, True) for gpu in others]


def _most_network_hops(cluster: RailCluster) -> list[Hop]:
    size, others = cluster.size, range(1, cluster.gpus)
    if cluster.has_spines:
        return [(0, gpu, True) for gpu in others]
    return [(0, gpu, False) if gpu < size else (gpu % size, gpu, True) for gpu in others]
