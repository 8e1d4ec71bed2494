"""An allreduce in one switch that adds and copies (NVLS), as an MSCCL++ plan.

Each block has one chunk. It loads the chunk's sum over all ranks from the switch, and stores that
through the switch to all ranks. The ranks meet before, so that every input is there, and after.
A rank's own term and own result also cross its link, so the algbw is ranks / (ranks + 1) of its
rate. The executor has no load without the store, so a switch cannot sum for one rank alone.
"""

from tightcut.runtimes.collective.chunks import INPUT, OUTPUT, Shape, over_limit
from tightcut.runtimes.collective.mscclpp.plan import MAX_CHANNELS_IN_BLOCK, MEMORY, SWITCH
from tightcut.runtimes.collective.mscclpp.writer import NOP, Json, on_channels


def switched_gpus(shape: Shape, limit_name: str) -> list[Json]:
    """A plan's GPUs, each with a block for each of its chunks."""
    if (needed := -(-(shape.ranks - 1) // MAX_CHANNELS_IN_BLOCK)) > shape.part:
        raise over_limit(limit_name, needed, shape.part)
    buffers, ranks = [INPUT] if shape.in_place else [INPUT, OUTPUT], list(range(shape.ranks))
    groups = [{"size": shape.chunks, "ranks": ranks}]
    return [
        {
            "id": rank,
            "input_chunks": shape.chunks,
            "output_chunks": shape.chunks,
            "scratch_chunks": 0,
            "channels": [
                {"channel_type": MEMORY, "connected_to": ranks[:rank] + ranks[rank + 1 :]},
                *(
                    {"channel_type": SWITCH, "buffer_type": b, "rank_groups": groups}
                    for b in buffers
                ),
            ],
            "remote_buffers": [],
            "semaphores": [],
            "threadblocks": [_block(shape, rank, n, len(buffers)) for n in range(shape.part)],
        }
        for rank in ranks
    ]


def _block(shape: Shape, rank: int, number: int, switches: int) -> Json:
    """The blocks of a GPU share out its peers, and then meet each other."""
    peers = list(range(number, shape.ranks - 1, shape.part))
    ends = {peer: (MEMORY, index) for index, peer in enumerate(peers)}
    exchange = [*on_channels("signal", ends), *on_channels("wait", ends)]
    barrier = {"name": "barrier", "barrier_id": 0, "num_threadblocks": shape.part}
    chunk = {"index": rank * shape.part + number, "size": 1}
    summing = {
        "name": "glres",
        "channel_type": SWITCH,
        "channel_ids": list(range(switches)),
        "src_buff": [{"switch_channel_id": 0, **chunk}],
        "dst_buff": [{"switch_channel_id": switches - 1, **chunk}],
    }
    return {
        "id": number,
        "channels": [
            {"channel_type": MEMORY, "channel_ids": peers},
            {"channel_type": SWITCH, "channel_ids": list(range(switches))},
        ],
        "ops": [*exchange, NOP, barrier, summing, NOP, barrier, *exchange],
    }
