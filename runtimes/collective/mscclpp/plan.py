"""MSCCL++ execution plans (0.8 and later) as JSON data, and what the executor allows."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from tightcut.instances.collective.problem import Collective
from tightcut.instances.errors import InputError, choose, quoted
from tightcut.instances.exact import whole
from tightcut.runtimes.collective.chunks import MAX_BUFFER_CHUNKS, LimitError, Shape, over_limit

MEMORY, PORT, SWITCH = "memory", "port", "switch"
MAX_REPETITIONS = 65_535  # Of a pipeline.
MAX_MIN_SIZE = (1 << 31) - 1  # The loader reads min_message_size as an int.
MAX_MEMORY_IDS = 512  # A proxy's requests name a buffer in 9 bits.
MAX_SEMAPHORE_IDS = 1024  # And a port channel in 10.
# The sizes of the executor's arrays.
MAX_OPERATIONS = 64  # In a block.
MAX_CHANNELS_IN_BLOCK = 16
MAX_CHANNELS_IN_OPERATION = 8
MAX_ENTRIES = 10  # Buffers on either side of an operation.

SUMS = ("copy", "re", "res", "rre", "rres", "get", "glres", "gstore")
PUTS = ("put", "pws", "pwsf")
# For each operation on packets, from which source on and from which target on they are packets.
_NEVER = MAX_ENTRIES
PACKETS = {
    "ppkt": (_NEVER, 0),
    "cpkt": (_NEVER, 0),
    "rppkt": (0, 0),
    "gstorepkt": (0, 0),
    "upkt": (0, _NEVER),
    "repkt": (1, 1),
    "respkt": (1, 1),
    "recpkt": (1, 1),
    "recspkt": (1, 1),
}

Json = Mapping[str, Any]
# One end of a channel: this rank, the peer, the type, and which of their channels it is.
End = tuple[int, int, str, int]


class Channels:
    """A GPU's channels by id: `ends` by type, and for `switches` the buffer and the ranks."""

    def __init__(self, rank: int, gpu: Json) -> None:
        self.rank, self.gpu = rank, gpu
        self.ends: dict[str, list[End]] = defaultdict(list)
        self.switches: list[tuple[str, list[int]]] = []
        counts: Counter[tuple[int, str]] = Counter()
        for entry in gpu["channels"]:
            if (kind := entry["channel_type"]) == SWITCH:
                buffer = entry["buff"] if "buff" in entry else entry["buffer_type"]
                self.switches += [(buffer, group["ranks"]) for group in entry["rank_groups"]]
                continue
            if kind not in (MEMORY, PORT):
                raise InputError(f"there are no channels of type {quoted(kind)}")
            for peer in entry["connected_to"]:
                self.ends[kind].append((rank, peer, kind, counts[peer, kind]))
                counts[peer, kind] += 1


class References:
    """What the indices in one block's operations stand for."""

    def __init__(self, channels: Channels, block: Json) -> None:
        self.rank = channels.rank
        ids = {own["channel_type"]: own["channel_ids"] for own in block["channels"]}
        self._switches = [channels.switches[i] for i in ids.pop(SWITCH, ())]
        self._ends = {kind: [channels.ends[kind][i] for i in own] for kind, own in ids.items()}
        self._buffers = {
            own["access_channel_type"]: [
                channels.gpu["remote_buffers"][i] for i in own["remote_buffer_ids"]
            ]
            for own in block.get("remote_buffer_refs", ())
        }

    def ends(self, operation: Json) -> list[End]:
        if (kind := operation.get("channel_type", MEMORY)) == SWITCH:
            return []
        return [self._ends[kind][i] for i in operation.get("channel_ids", ())]

    def locate(self, operation: Json, entry: Json) -> tuple[str, list[int]]:
        """The buffer that an entry names, and the ranks: several, through a switch."""
        if "switch_channel_id" in entry:
            located: tuple[str, list[int]] = self._switches[int(entry["switch_channel_id"])]
            return located
        if "buffer_id" in entry:
            remote = self._buffers[operation.get("channel_type", MEMORY)][entry["buffer_id"]]
            return remote["type"], [remote["rank"]]
        return entry["type"], [self.rank]


def packet_transfers(operation: Json) -> list[tuple[list[Json], list[Json], int, int]]:
    """Sources to be summed, their targets, and from which of each on they are packets."""
    name, sources, targets = operation["name"], operation["src_buff"], operation["dst_buff"]
    if name != "ppkt":
        return [(sources[:1] if name == "rppkt" else sources, targets, *PACKETS[name])]
    first = 0 if operation.get("channel_type") == PORT else _NEVER  # A proxy cannot pack them.
    return [([source], [target], first, 0) for source, target in zip(sources, targets, strict=True)]


def shape_of(plan: Json) -> Shape:
    collective = choose(Collective, plan["collective"], "collective")
    ranks, first = (
        whole(len(plan["gpus"]), "the number of GPUs", 2, MAX_BUFFER_CHUNKS),
        plan["gpus"][0],
    )
    larger = max(first["input_chunks"], first["output_chunks"])
    chunks = whole(larger, "the number of chunks", 1, MAX_BUFFER_CHUNKS)
    if collective.is_divided and chunks % ranks:
        raise InputError(f"the number of chunks, {chunks}, is no multiple of the {ranks} GPUs")
    return Shape(collective, ranks, chunks, bool(plan["inplace"]))


def operations_of(block: Json) -> list[Json]:
    """A block's operations, with those inside its pipelines."""
    return [op for outer in block["ops"] for op in (outer, *outer.get("ops", ()))]


def refusal(plan: Json) -> str | None:
    """Why the executor would not run a plan."""
    for gpu in plan["gpus"]:
        if not (gpu["input_chunks"] and gpu["output_chunks"]):
            return "its check of the size divides by input_chunks and output_chunks, and one is 0"
        if any(c["channel_type"] == SWITCH and "buffer_type" not in c for c in gpu["channels"]):
            return "a switch channel lacks buffer_type"
    if plan.get("min_message_size", 0) > MAX_MIN_SIZE:
        return "min_message_size is read as an int, so it must be below 2 GiB"
    return str(limit) if (limit := exceeded_limit(plan) or too_many_ports(plan)) else None


def memory_ids(plan: Json) -> int:
    """The most of a proxy's ids that one set of buffers takes: three, and one for each remote."""
    remote = max(
        sum(PORT in buffer["access_channel_types"] for buffer in gpu.get("remote_buffers", ()))
        for gpu in plan["gpus"]
    )
    return remote and remote + 3


def semaphore_ids(plan: Json) -> int:
    """The most of those that one set of buffers takes: one for each of a GPU's port channels."""
    return max(
        sum(len(own["connected_to"]) for own in gpu["channels"] if own["channel_type"] == PORT)
        for gpu in plan["gpus"]
    )


def too_many_ports(plan: Json) -> LimitError | None:
    if (needed := semaphore_ids(plan)) > MAX_SEMAPHORE_IDS:
        return over_limit("port channels per GPU", needed, MAX_SEMAPHORE_IDS)
    return None


def ports_that_put(channels: Channels) -> int:
    """How many of a GPU's port channels carry data."""
    used: set[End] = set()
    for block in channels.gpu["threadblocks"] if channels.ends[PORT] else ():
        references = References(channels, block)
        for op in operations_of(block):
            if op["name"] in PUTS and op.get("channel_type") == PORT:
                used.update(references.ends(op))
    return len(used)


def exceeded_limit(plan: Json) -> LimitError | None:
    """The first of the executor's limits that a plan exceeds. Most are not enforced at loading."""
    for block in (block for gpu in plan["gpus"] for block in gpu["threadblocks"]):
        for limit, needed, most in _needs(block):
            if needed > most:
                return over_limit(limit, needed, most)
    return None


def _needs(block: Json) -> Iterator[tuple[str, int, int]]:
    """Each limit's name, the block's need, and the most allowed."""
    operations = operations_of(block)
    yield "operations per block", len(operations), MAX_OPERATIONS
    for own in block["channels"]:
        yield "channels per block", len(own["channel_ids"]), MAX_CHANNELS_IN_BLOCK
    for own in block.get("remote_buffer_refs", ()):
        buffers = len(own["remote_buffer_ids"])
        yield "remote buffers per block", buffers, MAX_CHANNELS_IN_BLOCK
    for op in operations:
        channels = len(op.get("channel_ids", ()))
        yield "channels in an operation", channels, MAX_CHANNELS_IN_OPERATION
        for side in ("src_buff", "dst_buff"):
            yield "buffers in an operation", len(op.get(side, ())), MAX_ENTRIES
