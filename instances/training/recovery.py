"""How a job goes on after it has lost GPUs: on spare ones, or else with fewer replicas.

The ranks of a host rely on its fast links. So a dead GPU gives way to an idle one in the same host,
or else all the job's ranks there move to another host together. Where neither can be done, the
replica is dropped, and its other GPUs become spares.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import NamedTuple

from tightcut.instances.collective.topology import Name, Topology
from tightcut.instances.errors import InputError, option, quoted
from tightcut.instances.training.layout import Layout


class Recovery(NamedTuple):
    """The job's ranks come first in `fabric`. `seats` has the GPU of each old rank that goes on."""

    layout: Layout
    fabric: Topology
    seats: Mapping[int, Name]


def recovered(layout: Layout, whole: Topology, faulty: Topology) -> Recovery:
    gpus, host_of = [whole.names[node] for node in whole.ranks], _hosts(whole)
    alive = [faulty.names[node] for node in faulty.ranks]
    seats, replicas, is_alive = dict(enumerate(gpus[: layout.ranks])), layout.replicas(), {*alive}
    while dead := [rank for rank, gpu in seats.items() if gpu not in is_alive]:
        idle, taken = defaultdict[Hashable, list[Name]](list), {*seats.values()}
        for gpu in alive:
            if gpu not in taken:
                idle[host_of[gpu]].append(gpu)
        host = host_of[seats[dead[0]]]
        there = [rank for rank, gpu in seats.items() if host_of[gpu] == host]
        roomy = [own for own in idle.values() if len(own) >= len(there)]
        if len(idle[host]) >= len(lost := [rank for rank in dead if rank in there]):
            seats.update(zip(lost, idle[host], strict=False))
        elif roomy:
            tightest = min(roomy, key=len)
            seats.update(zip(there, tightest, strict=False))
        elif len(replicas) > 1:
            replicas.remove(dropped := next(own for own in replicas if dead[0] in own))
            for rank in dropped:
                del seats[rank]
        else:
            raise InputError(
                f"the job has no spare for {quoted(seats[dead[0]])}, and no replica to drop; plan "
                f"it again with {option('remove')} and degrees that divide the GPUs that are left"
            )
    working = dict.fromkeys(seats.values())
    rank_of = {gpu: rank for rank, gpu in enumerate(alive)}
    order = [rank_of[gpu] for gpu in working | dict.fromkeys(alive)]
    fabric = faulty if order == sorted(order) else faulty.with_ranks(order)
    return Recovery(replace(layout, dp=len(replicas) * layout.ep), fabric, seats)


def _hosts(fabric: Topology) -> dict[Name, Hashable]:
    """By the names, or else by the links. A GPU whose links are all alike is a host by itself."""
    gpus = [fabric.names[node] for node in fabric.ranks]
    if all("/" in str(gpu) for gpu in gpus):
        return {gpu: str(gpu).partition("/")[0] for gpu in gpus}
    from tightcut.instances.collective.shared_memory import hosts_of  # It loads networkx.

    rates = defaultdict(set)
    for link in fabric.links:
        rates[link.source].add(link.bandwidth)
    joined = zip(gpus, fabric.ranks, hosts_of(fabric), strict=True)
    return {gpu: host if len(rates[node]) > 1 else (gpu,) for gpu, node, host in joined}
