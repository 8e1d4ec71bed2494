"""Two networks for GPUs in NVLink domains, and what they are made of.

A rail is the set of GPUs that have the same position in their domains. The rail-optimised network
is one non-blocking Clos over all GPUs; the rail-only network is one for each rail (Wang, Ghobadi,
Shakeri, Zhang and Hasani, HOTI 2024).
"""

from fractions import Fraction
from typing import NamedTuple

from tightcut.instances.errors import InputError, option

MAX_RAIL_GPUS = 1 << 20  # The checker walks trees that span them all.


class RailCluster(NamedTuple):
    """GPU g is in domain g // size and on rail g % size. Rates are for one GPU, in GB/s."""

    domains: int
    size: int
    domain_rate: Fraction
    link_rate: Fraction
    has_spines: bool

    @property
    def gpus(self) -> int:
        return self.domains * self.size


class Parts(NamedTuple):
    tiers: int
    switches: int
    transceivers: int


def count_parts(cluster: RailCluster, radix: int) -> Parts:
    """With T tiers a GPU needs 2T - 1 switch ports, and T cables with a transceiver at each end.

    Rails that are smaller than a switch share one.
    """
    endpoints, tiers = cluster.gpus if cluster.has_spines else cluster.domains, 1
    while radix * (radix // 2) ** (tiers - 1) < endpoints:
        tiers += 1
    if radix % 2:
        raise InputError(
            f"{option('radix')} must be even, since half of the ports lead up; not {radix}"
        )
    return Parts(tiers, -(-(2 * tiers - 1) * cluster.gpus // radix), 2 * tiers * cluster.gpus)


def two_step_slowdown(cluster: RailCluster) -> Fraction:
    """The extra time of an all-to-all that changes rail first, and only then crosses the network.

    It is a part of the time on the rail-optimised network, where both kinds of link work at once.
    """
    x, y, inside, outside = cluster.size, cluster.domains, cluster.domain_rate, cluster.link_rate
    with_spines = max((x - 1) / inside, x * (y - 1) / outside)
    return (y * (x - 1) / inside + x * (y - 1) / outside) / with_spines - 1
