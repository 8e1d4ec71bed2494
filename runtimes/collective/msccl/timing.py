"""The time that an MSCCL program takes under its kernel's rules.

Each block runs its whole list of steps once for each slice of the chunks. A step goes as one
message or several, through a FIFO of few slots, and raises its flag only when all are done. A
Simple message is followed by a flag of its own, which costs the route's delay again; LL and LL128
carry their flags among the data, which costs bandwidth.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from tightcut.runtimes.collective.msccl import program as msccl
from tightcut.runtimes.collective.msccl.program import Algorithm, Block, Gpu, Protocol
from tightcut.runtimes.collective.network import Fabric, Network, Passes, Process, Tally

# What a step is to the clock: the flag that it awaits, whether it receives and whether it sends,
# its chunks, and the flag that it raises. A GPU's flags are numbered from 1, and 0 is none.
_Step = tuple[int, bool, bool, int, int]


class _Gpu(NamedTuple):
    flags: int
    blocks: list[tuple[Block, list[_Step]]]


def passes_of(algorithm: Algorithm, fabric: Fabric) -> Passes:
    """For a program whose structure the interpreter has accepted."""
    protocol = msccl.PROTOCOLS[algorithm.attributes["proto"]]
    gpus, chunks = [*map(_for_timing, algorithm.gpus)], algorithm.number("nchunksperloop")
    messages = sum(
        length
        for gpu in gpus
        for block, steps in gpu.blocks
        if block.send >= 0
        for _, _, sends, length, _ in steps
        if sends
    )
    blocks = partial(_blocks, gpus, chunks, protocol)
    return Passes(fabric, protocol.payload * chunks, messages, blocks)


def _for_timing(gpu: Gpu) -> _Gpu:
    flagged = [msccl.flagged_steps(block) for block in gpu.blocks]
    raising = ((number, position) for number, own in enumerate(flagged) for _, position in own)
    flag_of = {step: flag for flag, step in enumerate(raising, 1)}
    blocks = []
    for number, block in enumerate(gpu.blocks):
        steps = [
            (
                flag_of[after[0], msccl.releasing_step(after, flagged)] if after else 0,
                operation in msccl.RECEIVING,
                operation in msccl.SENDING,
                length,
                flag_of.get((number, position), 0),
            )
            for position, (operation, _, _, length, after, _) in enumerate(block.steps)
        ]
        blocks.append((block, steps))
    return _Gpu(len(flag_of), blocks)


def _blocks(
    gpus: list[_Gpu], chunks: int, protocol: Protocol, network: Network, size: float
) -> list[Process]:
    run = _Run(network, protocol, size / chunks)
    blocks: list[Process] = []
    for rank, gpu in enumerate(gpus):
        flags = [Tally(network) for _ in range(gpu.flags + 1)]
        blocks += [run.block(rank, block, steps, flags) for block, steps in gpu.blocks]
    return blocks


class _Run:
    def __init__(self, network: Network, protocol: Protocol, chunk_bytes: float) -> None:
        self.network, self.protocol = network, protocol
        whole, rest = divmod(chunk_bytes, protocol.payload)
        self.slices = [float(protocol.payload)] * int(whole) + [rest] * bool(rest)
        self.at_once = protocol.chunks_per_message(chunk_bytes)
        # By sender, receiver and channel: the messages that have come, and the slots freed.
        self.fifos: dict[tuple[int, int, int], tuple[Tally, Tally]] = defaultdict(
            lambda: (Tally(network), Tally(network, protocol.slots))
        )

    def block(
        self, rank: int, block: Block, steps: list[_Step], flags: list[Tally]
    ) -> Iterator[Tally]:
        network, protocol, at_once = self.network, self.protocol, self.at_once
        inward, emptied = self.fifos[block.receive, rank, block.channel]
        outward, room = self.fifos[rank, block.send, block.channel]
        now, received, sent, flag_delay = 0.0, 0, 0, 0.0
        if protocol.has_separate_flag and any(step[1] for step in steps):
            flag_delay = network.fabric.latency(block.receive, rank)
        routes = network.routes(rank, block.send) if any(step[2] for step in steps) else iter(())
        for turn, slice_bytes in enumerate(self.slices):
            on_wire = slice_bytes * protocol.inflation
            for awaited, receives, sends, length, raised in steps:
                if awaited:
                    while len((flag := flags[awaited]).times) <= turn:
                        yield flag
                    if (time := flag.times[turn]) > now:
                        now = time
                left = length if receives or sends else 0
                while left > 0:
                    if receives:
                        while len(inward.times) <= received:
                            yield inward
                        if (time := inward.times[received] + flag_delay) > now:
                            now = time
                    if sends:
                        while len(room.times) <= sent:
                            yield room
                        if (time := room.times[sent]) > now:
                            now = time
                        sent, size = sent + 1, (left if left < at_once else at_once) * on_wire
                        network.send(now, next(routes), size, outward.post)
                    if receives:
                        received += 1
                        emptied.post(now)
                    left -= at_once
                if raised:
                    flags[raised].post(now)
        network.ends.append(now)
