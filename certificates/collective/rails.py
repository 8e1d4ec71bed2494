"""The throughput of a rail cluster of any size, checked by way of its symmetry.

Each GPU has one link to its domain's switch and one to a non-blocking network. Shifting domains
and rails cyclically takes any GPU to any other and keeps the fabric. So a schedule is given by
spanning trees from GPU 0 alone: every GPU uses the shifted copies for its own 1/N of the message.
The copies of one hop leave each GPU once and enter each once, so a hop puts 1/N on every link of
its kind. In an all-to-all a hop counts once for each GPU that is reached through it.

The bound counts the hops that no schedule can do without, of either kind and of both together.
"""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from tightcut.instances.collective.problem import Collective
from tightcut.instances.collective.rails import RailCluster
from tightcut.instances.errors import CheckError

# A sender, a receiver, and whether the hop crosses the network and not the domain's switch.
Hop = tuple[int, int, bool]


class SharedHops(NamedTuple):
    """A tree from GPU 0, parents first, and the part of that GPU's data which it carries."""

    share: Fraction
    hops: Sequence[Hop]


def hop_counts(cluster: RailCluster, collective: Collective, hops: Sequence[Hop]) -> list[int]:
    """How often a tree uses a domain's switch and the network, if it spans all the GPUs."""
    is_reached = [gpu == 0 for gpu in range(cluster.gpus)]
    for sender, receiver, by_network in hops:
        is_new = 0 <= min(sender, receiver) <= max(sender, receiver) < cluster.gpus
        if not (is_new and is_reached[sender] and not is_reached[receiver]):
            raise CheckError(f"the hop from {sender} to {receiver} does not extend its tree")
        is_reached[receiver] = True
        on_rail = cluster.has_spines or (sender - receiver) % cluster.size == 0
        if not (on_rail if by_network else sender // cluster.size == receiver // cluster.size):
            raise CheckError(f"there is no such way from {sender} to {receiver}")
    if not all(is_reached):
        raise CheckError(f"a tree does not reach GPU {is_reached.index(False)}")
    counts, served = [0, 0], [1] * cluster.gpus
    for sender, receiver, by_network in reversed(hops):
        counts[by_network] += served[receiver] if collective is Collective.ALLTOALL else 1
        served[sender] += served[receiver]
    return counts


def rail_algbw(
    cluster: RailCluster, collective: Collective, trees: Sequence[SharedHops]
) -> Fraction:
    if sum(tree.share for tree in trees) != 1 or any(tree.share <= 0 for tree in trees):
        raise CheckError("the shares of the trees must be above zero and add up to 1")
    counts = [(share, hop_counts(cluster, collective, hops)) for share, hops in trees]
    loads = [sum((share * count[kind] for share, count in counts), Fraction(0)) for kind in (0, 1)]
    return _pace(
        cluster, collective, [(cluster.domain_rate, loads[0]), (cluster.link_rate, loads[1])]
    )


def rail_bound(cluster: RailCluster, collective: Collective) -> Fraction:
    """An upper bound on algbw: for all schedules, but in an allreduce for tree schedules.

    Data must reach every other GPU, enter every other domain by the network, and without spines
    enter every other rail inside a domain. In an all-to-all that holds for each receiver's own.
    """
    is_personal = collective is Collective.ALLTOALL
    outside = (cluster.domains - 1) * (cluster.size if is_personal else 1)
    inside = (
        0 if cluster.has_spines else (cluster.size - 1) * (cluster.domains if is_personal else 1)
    )
    needs = [
        (cluster.domain_rate, Fraction(inside)),
        (cluster.link_rate, Fraction(outside)),
        (cluster.domain_rate + cluster.link_rate, Fraction(cluster.gpus - 1)),
    ]
    return _pace(cluster, collective, needs)


def _pace(
    cluster: RailCluster, collective: Collective, uses: Sequence[tuple[Fraction, Fraction]]
) -> Fraction:
    """The algbw at which the first kind of link is full, given each one's rate and its hops."""
    if collective.is_rooted:
        raise CheckError(f"{collective} is not the same from every GPU")
    passes = len(collective.phases) or 1
    return min(rate * cluster.gpus / (passes * hops) for rate, hops in uses if hops)
