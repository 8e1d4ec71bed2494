"""MSCCL++ execution plans (0.8 and later) as JSON data, and what the executor allows."""

from collections.abc import Iterator, Mapping
from typing import Any

from tightcut.instances.collective.problem import Collective
from tightcut.instances.errors import InputError, choose
from tightcut.instances.exact import whole
from tightcut.runtimes.collective.chunks import MAX_BUFFER_CHUNKS, LimitError, Shape, over_limit

MEMORY, PORT = "memory", "port"
# The sizes of the executor's arrays.
MAX_OPERATIONS = 64  # In a block.
MAX_CHANNELS_IN_BLOCK = 16
MAX_CHANNELS_IN_OPERATION = 8
MAX_ENTRIES = 10  # Buffers on either side of an operation.

Json = Mapping[str, Any]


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


def exceeded_limit(plan: Json) -> LimitError | None:
    """The first of the executor's limits that a plan exceeds. Most are not enforced at loading."""
    for block in (block for gpu in plan["gpus"] for block in gpu["threadblocks"]):
        for limit, needed, most, of_peers in _needs(block):
            if needed > most:
                return over_limit(limit, needed, most, of_peers=of_peers)
    return None


def _needs(block: Json) -> Iterator[tuple[str, int, int, bool]]:
    """Each limit's name, the block's need, the most allowed, and whether it counts peers."""
    operations = operations_of(block)
    yield "operations per block", len(operations), MAX_OPERATIONS, False
    for own in block["channels"]:
        yield "channels per block", len(own["channel_ids"]), MAX_CHANNELS_IN_BLOCK, True
    for own in block.get("remote_buffer_refs", ()):
        buffers = len(own["remote_buffer_ids"])
        yield "remote buffers per block", buffers, MAX_CHANNELS_IN_BLOCK, False
    for op in operations:
        channels = len(op.get("channel_ids", ()))
        yield "channels in an operation", channels, MAX_CHANNELS_IN_OPERATION, False
        for side in ("src_buff", "dst_buff"):
            yield "buffers in an operation", len(op.get(side, ())), MAX_ENTRIES, False
