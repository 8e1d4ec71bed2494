"""An allreduce in switches that add and copy (NVLS), as an MSCCL++ plan.

Each block of a GPU has a chunk of its own. In one box, it loads the chunk's sum over all ranks from
the switch, and stores that through the switch to all ranks. A rank's own term and own result cross
its link too, so the algbw is ranks / (ranks + 1) of its rate.

Across boxes a block also serves the blocks that have its place in the other boxes. It sums their
chunks over its box, sends each sum along its rail, and spreads the totals that come back. The
executor loads a sum only to store it to a whole switch channel, so these partial sums go to the
smallest one there is: the GPU and a partner. In place, the owner adds them to its input, and the
sum over its box is then the total. With g GPUs in each of b boxes, a GPU's link then carries
1 + (3 - 2 / b) / g of the message, and out of place 1 + 3 / g.
"""

from collections.abc import Sequence

from tightcut.runtimes.collective.chunks import INPUT, OUTPUT, SCRATCH, Shape, over_limit
from tightcut.runtimes.collective.mscclpp.plan import (
    MAX_CHANNELS_IN_BLOCK,
    MAX_CHANNELS_IN_OPERATION,
    MEMORY,
    PORT,
    SWITCH,
)
from tightcut.runtimes.collective.mscclpp.writer import NOP, Json, on_channels

MAX_BOXES = MAX_CHANNELS_IN_OPERATION + 1  # One operation puts to all the others.

Boxes = Sequence[Sequence[int]]


def switched_gpus(shape: Shape, boxes: Boxes, slice_bytes: int, limit_name: str) -> list[Json]:
    """The GPUs of equal `boxes`, each with a block for each of its chunks.

    Several boxes must have an even number of ranks each, and move `slice_bytes` of a chunk at once.
    """
    room = MAX_CHANNELS_IN_BLOCK - (len(boxes) > 1)
    if (needed := -(-(len(boxes[0]) - 1) // room)) > shape.part:
        raise over_limit(limit_name, needed, shape.part)
    gpus = [
        _Gpu(shape, boxes, box, seat).written(slice_bytes)
        for box in range(len(boxes))
        for seat in range(len(boxes[0]))
    ]
    return sorted(gpus, key=lambda gpu: gpu["id"])


class _Gpu:
    """The one at a `seat` of a `box`. Its rail has that seat in the `others`.

    For each lane and box, its scratch has a partial sum of each of the pair, and one that arrived.
    """

    def __init__(self, shape: Shape, boxes: Boxes, box: int, seat: int) -> None:
        self.shape, self.boxes, self.box, self.seat = shape, boxes, box, seat
        self.others = [other for other in range(len(boxes)) if other != box]
        self.scratch = 3 * shape.part * len(boxes) if self.others else 0
        self.result = INPUT if shape.in_place else OUTPUT
        self.groups = dict.fromkeys((INPUT, self.result), boxes[box])
        if self.others:
            self.groups[SCRATCH] = boxes[box][seat & ~1 :][:2]

    def written(self, slice_bytes: int) -> Json:
        shape, own, lanes = self.shape, self.boxes[self.box], range(self.shape.part)
        near = [*own[: self.seat], *own[self.seat + 1 :]]
        near += [own[self.seat ^ 1] for _ in lanes if self.others]
        rail = [self.boxes[other][self.seat] for other in self.others]
        channels: list[Json] = [{"channel_type": MEMORY, "connected_to": near}]
        if rail:
            channels.append({"channel_type": PORT, "connected_to": rail * shape.part})
        for buffer, ranks in self.groups.items():
            size = self.scratch if buffer == SCRATCH else shape.chunks
            groups = [{"size": size, "ranks": list(ranks)}]
            channels.append({"channel_type": SWITCH, "buffer_type": buffer, "rank_groups": groups})
        return {
            "id": own[self.seat],
            "input_chunks": shape.chunks,
            "output_chunks": shape.chunks,
            "scratch_chunks": self.scratch,
            "channels": channels,
            "remote_buffers": [
                {"rank": rank, "type": SCRATCH, "access_channel_types": [PORT]} for rank in rail
            ],
            "semaphores": [],
            "threadblocks": [self.block(lane, slice_bytes) for lane in lanes],
        }

    def block(self, lane: int, slice_bytes: int) -> Json:
        """A box's ranks meet first, so that every input is there, and last.

        The blocks of a GPU share out its peers for that, and meet each other.
        """
        peers, count = len(self.boxes[0]) - 1, len(self.others)
        ids = {
            MEMORY: list(range(lane, peers, self.shape.part)),
            SWITCH: [*range(len(self.groups))],
        }
        in_box = _exchange(MEMORY, range(len(ids[MEMORY])))
        barrier = {"name": "barrier", "barrier_id": 0, "num_threadblocks": self.shape.part}
        work, references = [self.summing(lane, self.box, self.result)], []
        if count:
            inner = self.across(lane, _exchange(MEMORY, [len(ids[MEMORY])]))
            slicing = {"unit_size": slice_bytes, "num_chunks": 1}
            pipeline = {"name": "pipeline", "iter_context": slicing, "ops": inner}
            on_rail = _exchange(PORT, range(count))
            work = [*on_rail, NOP, pipeline, *on_rail]
            ids[MEMORY].append(peers + lane)
            ids[PORT] = list(range(lane * count, (lane + 1) * count))
            references.append({"access_channel_type": PORT, "remote_buffer_ids": [*range(count)]})
        return {
            "id": lane,
            "channels": [{"channel_type": kind, "channel_ids": own} for kind, own in ids.items()],
            "remote_buffer_refs": references,
            "ops": [*in_box, NOP, barrier, *work, NOP, barrier, *in_box],
        }

    def across(self, lane: int, with_partner: list[Json]) -> list[Json]:
        """One turn of a block's pipeline."""
        box, others, in_place = self.box, self.others, self.shape.in_place
        # The switch and the GPU see each other's writes only after a signal, which publishes them.
        fence = [NOP, *with_partner, NOP]
        summed = others if in_place else range(len(self.boxes))
        total = {"type": INPUT, **self.chunk(lane, box)} if in_place else self.partial(lane, box)
        terms = [total, *(self.arrived(lane, other) for other in others)]
        return [
            *(self.summing(lane, owner, SCRATCH) for owner in summed),
            *fence,
            *self.swap([self.partial(lane, other) for other in others], self.arrived(lane, box)),
            {"name": "re", "src_buff": terms, "dst_buff": [total]},
            *([*fence, self.summing(lane, box, INPUT), *fence] if in_place else [NOP]),
            *self.swap([total] * len(others), self.partial(lane, box)),
            *(self.spreading(lane, owner) for owner in summed),
        ]

    def chunk(self, lane: int, owner: int) -> Json:
        return {"index": self.boxes[owner][self.seat] * self.shape.part + lane, "size": 1}

    def partial(self, lane: int, owner: int) -> Json:
        """Where this box's sum of an owner's chunk lies, and later its total."""
        return self.slot(self.seat % 2, lane, owner)

    def arrived(self, lane: int, sender: int) -> Json:
        return self.slot(2, lane, sender)

    def slot(self, third: int, lane: int, box: int) -> Json:
        index = (third * self.shape.part + lane) * len(self.boxes) + box
        return {"type": SCRATCH, "index": index, "size": 1}

    def switched(self, buffer: str, place: Json) -> Json:
        channel = [*self.groups].index(buffer)
        return {"switch_channel_id": channel, "index": place["index"], "size": 1}

    def summing(self, lane: int, owner: int, buffer: str) -> Json:
        """From the box's inputs to the same chunk of a buffer, or to a partial sum in scratch."""
        source = self.chunk(lane, owner)
        target = self.partial(lane, owner) if buffer == SCRATCH else source
        return {
            "name": "glres",
            "channel_type": SWITCH,
            "src_buff": [self.switched(INPUT, source)],
            "dst_buff": [self.switched(buffer, target)],
        }

    def spreading(self, lane: int, owner: int) -> Json:
        return {
            "name": "gstore",
            "channel_type": SWITCH,
            "src_buff": [self.partial(lane, owner)],
            "dst_buff": [self.switched(self.result, self.chunk(lane, owner))],
        }

    def swap(self, sources: list[Json], target: Json) -> list[Json]:
        """Put a source at `target` in each of the rail's other GPUs, and wait for theirs."""
        ports = list(range(len(sources)))
        put = {
            "name": "put",
            "channel_type": PORT,
            "channel_ids": ports,
            "src_buff": sources,
            "dst_buff": [{"buffer_id": n, "index": target["index"], "size": 1} for n in ports],
        }
        return [put, NOP, *_exchange(PORT, ports), NOP]


def _exchange(kind: str, channels: Sequence[int]) -> list[Json]:
    ends = {channel: (kind, channel) for channel in channels}
    return [*on_channels("signal", ends), *on_channels("wait", ends)]
