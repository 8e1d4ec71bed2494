"""The nodes of a cluster and its quotas, and what a job may ask of them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from tightcut.instances.errors import InputError
from tightcut.instances.exact import whole

MAX_GPUS = 1_000_000
ANYONE = "*"  # In a quota, each tenant or user that has none of its own.


class NodeGroup(NamedTuple):
    """Nodes that are alike. Without a `gpu_type` or `partitions` they take a job of any."""

    nodes: int
    gpus_per_node: int
    gpu_type: str = ""
    partitions: tuple[str, ...] = ()


@dataclass(frozen=True)
class Cluster:
    """GPUs are numbered from 0, node after node. `gpus_per_node` is that of the largest node.

    `groups` lists the nodes, unless they are equal and nameless. `quotas` has the most GPUs that
    may be held at once, under keys such as "tenant:vision", "user:ada" and "user:*".
    """

    nodes: int
    gpus_per_node: int
    groups: tuple[NodeGroup, ...] = ()
    quotas: Mapping[str, int] = field(default_factory=dict)
    assumptions: tuple[str, ...] = field(default=(), compare=False)

    @cached_property
    def group_of(self) -> Sequence[NodeGroup]:
        """The group of each node."""
        groups = self.groups or [NodeGroup(self.nodes, self.gpus_per_node)]
        return [group for group in groups for _ in range(group.nodes)]

    @cached_property
    def sizes(self) -> Sequence[int]:
        return [group.gpus_per_node for group in self.group_of]

    @cached_property
    def gpus(self) -> int:
        return sum(self.sizes)

    @cached_property
    def has_one_size(self) -> bool:
        return self.gpus == self.nodes * self.gpus_per_node

    @cached_property
    def gpus_of(self) -> Sequence[range]:
        """The GPUs of each node."""
        ends = accumulate(self.sizes)
        return [range(end - size, end) for end, size in zip(ends, self.sizes, strict=True)]

    @cached_property
    def node_of(self) -> Sequence[int]:
        """The node of each GPU."""
        return [node for node, size in enumerate(self.sizes) for _ in range(size)]

    def taken(self, gpus: Iterable[int]) -> Counter[int]:
        """How many of these GPUs each node has."""
        return Counter(map(self.node_of.__getitem__, gpus))

    def hosts(self, gpu_type: str, partition: str) -> tuple[int, ...]:
        """The nodes that have one of the types "a|b", and are in one of the partitions "p,q"."""
        types, partitions = set(gpu_type.lower().split("|")), set(partition.split(","))
        suitable = {
            group
            for group in set(self.group_of)
            if not (gpu_type and group.gpu_type) or group.gpu_type.lower() in types
            if not (partition and group.partitions) or partitions & {*group.partitions}
        }
        return tuple(node for node, group in enumerate(self.group_of) if group in suitable)

    def quota(self, holder: str) -> int | None:
        """The quota of "tenant:NAME" or "user:NAME"."""
        kind, _, name = holder.partition(":")
        return self.quotas.get(holder, self.quotas.get(f"{kind}:{ANYONE}")) if name else None


class Request(NamedTuple):
    """What a job asks of one cluster: `gpus` on some of `hosts`, within the quotas of `holders`.

    With a `spread` it has an equal part on each of that many nodes. Without, it fills all of its
    nodes but one.
    """

    gpus: int
    spread: int
    hosts: tuple[int, ...]
    holders: tuple[str, ...] = ()

    def fits(self, room: Sequence[int], sizes: Sequence[int]) -> bool:
        """Whether nodes of these `sizes`, with so many free GPUs, can take it. Quotas aside."""
        if self.spread:
            each = self.gpus // self.spread
            return sum([room[node] >= each for node in self.hosts]) >= self.spread
        return self.gpus <= self.widest(room, sizes)

    def widest(self, room: Sequence[int], sizes: Sequence[int]) -> int:
        """The GPUs of all its empty hosts, and of the roomiest other."""
        empty = sum([room[node] for node in self.hosts if room[node] == sizes[node]])
        return empty + max([room[n] for n in self.hosts if room[n] < sizes[n]], default=0)


def make_cluster(nodes: object, gpus_per_node: object) -> Cluster:
    count = whole(nodes, "the number of nodes", 1, MAX_GPUS)
    size = whole(gpus_per_node, "the number of GPUs per node", 1, MAX_GPUS)
    _require_within_limit(count * size)
    return Cluster(count, size)


def cluster_of(groups: Iterable[NodeGroup]) -> Cluster:
    """The nodes of `groups`, in that order."""
    checked = []
    for nodes, gpus_per_node, gpu_type, partitions in groups:
        own = make_cluster(nodes, gpus_per_node)
        names = partitions.split(",") if isinstance(partitions, str) else map(str, partitions)
        kept = tuple(filter(None, names))
        checked.append(NodeGroup(own.nodes, own.gpus_per_node, str(gpu_type), kept))
    if not checked:
        raise InputError("the cluster has no node with a GPU")
    _require_within_limit(sum(group.nodes * group.gpus_per_node for group in checked))
    largest = max(group.gpus_per_node for group in checked)
    return Cluster(sum(group.nodes for group in checked), largest, tuple(checked))


def _require_within_limit(gpus: int) -> None:
    if gpus > MAX_GPUS:
        raise InputError(f"the cluster has more than the limit of {MAX_GPUS:,} GPUs")
