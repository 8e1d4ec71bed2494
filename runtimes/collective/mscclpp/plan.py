"""MSCCL++ execution plans (0.8 and later) as JSON data, and what the executor allows."""

from collections.abc import Iterator, Mapping
from typing import Any

from tightcut.instances.collective.problem import Collective
from tightcut.instances.errors import InputError, choose
from tightcut.instances.exact import whole
from tightcut.runtimes.collective.chunks import MAX_CHUNKS, Shape, over_limit

MEMORY, PORT = "memory", "port"
MAX_OPERATIONS = 64
MAX_CHANNELS_IN_BLOCK = 16
MAX_CHANNELS_IN_OPERATION = 8
MAX_ENTRIES = 10

Json = Mapping[str, Any]


def shape_of(plan: Json) -> Shape:
    collective = choose(Collective, plan["collective"], "collective")
    ranks, first = whole(len(plan["gpus"]), "the number of GPUs", 2, MAX_CHUNKS), plan["gpus"][0]
    larger = max(first["input_chunks"], first["output_chunks"])
    chunks = whole(larger, "the number of chunks", 1, MAX_CHUNKS)
    if collective.is_divided and chunks % ranks:
        raise InputError(f"the number of chunks, {chunks}, is no multiple of the {ranks} GPUs")
    return Shape(collective, ranks, chunks, bool(plan["inplace"]))


def operations_of(block: Json) -> list[Json]:
    """With those inside pipelines."""
    return [op for outer in block["ops"] for op in (outer, *outer.get("ops", ()))]


def limit_broken(plan: Json) -> str | None:
    """The first of the executor's limits that a plan exceeds. Most are not enforced at loading."""
    for gpu in plan["gpus"]:
        for block in gpu["threadblocks"]:
            for limit, needed, most in _needs(block):
                if needed > most:
                    return over_limit(limit, needed, most)
    return None


def _needs(block: Json) -> Iterator[tuple[str, int, int]]:
    operations = operations_of(block)
    yield "operations per block", len(operations), MAX_OPERATIONS
    for own in block["channels"]:
        yield "channels per block", len(own["channel_ids"]), MAX_CHANNELS_IN_BLOCK
    for own in block.get("remote_buffer_refs", ()):
        yield "remote buffers per block", len(own["remote_buffer_ids"]), MAX_CHANNELS_IN_BLOCK
    for op in operations:
        yield "channels in an operation", len(op.get("channel_ids", ())), MAX_CHANNELS_IN_OPERATION
        for side in ("src_buff", "dst_buff"):
            yield "buffers in an operation", len(op.get(side, ())), MAX_ENTRIES
