"""The time that an MSCCL program takes under its kernel's rules.

Each block runs its whole list of steps once for each slice of the chunks. A step goes as one
message or several, through a FIFO of few slots, and raises its flag only when all are done. A
Simple message is followed by a flag of its own, which costs the route's delay again; LL and LL128
carry their flags among the data, which costs bandwidth.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from tightcut.runtimes.collective.msccl import program as msccl
from tightcut.runtimes.collective.msccl.program import Algorithm, Block, Protocol
from tightcut.runtimes.collective.network import Fabric, Network, Passes, Process, Tally


def passes_of(algorithm: Algorithm, fabric: Fabric) -> Passes:
    """For a program whose structure the interpreter has accepted."""
    protocol = msccl.PROTOCOLS[algorithm.attributes["proto"]]
    messages = sum(
        step.length
        for gpu in algorithm.gpus
        for block in gpu.blocks
        if block.send >= 0
        for step in block.steps
        if step.operation in msccl.SENDING
    )
    span = protocol.payload * algorithm.number("nchunksperloop")
    return Passes(fabric, span, messages, partial(_blocks, algorithm, protocol))


def _blocks(
    algorithm: Algorithm, protocol: Protocol, network: Network, size: float
) -> list[Process]:
    run = _Run(network, protocol, size / algorithm.number("nchunksperloop"))
    blocks: list[Process] = []
    for rank, gpu in enumerate(algorithm.gpus):
        flagged = [msccl.flagged_steps(block) for block in gpu.blocks]
        flags = [{position: Tally(network) for _, position in own} for own in flagged]
        for number, block in enumerate(gpu.blocks):
            awaited = [
                step.after and flags[step.after[0]][msccl.releasing_step(step.after, flagged)]
                for step in block.steps
            ]
            blocks.append(run.block(rank, block, awaited, flags[number]))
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
        self, rank: int, block: Block, awaited: list[Tally | None], flags: dict[int, Tally]
    ) -> Iterator[Tally]:
        network, protocol, at_once = self.network, self.protocol, self.at_once
        inward, emptied = self.fifos[block.receive, rank, block.channel]
        outward, room = self.fifos[rank, block.send, block.channel]
        now, received, sent, flag_delay = 0.0, 0, 0, 0.0
        if protocol.has_separate_flag and any(s.operation in msccl.RECEIVING for s in block.steps):
            flag_delay = network.fabric.latency(block.receive, rank)
        for turn, slice_bytes in enumerate(self.slices):
            for position, step in enumerate(block.steps):
                if flag := awaited[position]:
                    while len(flag.times) <= turn:
                        yield flag
                    now = max(now, flag.times[turn])
                receives, sends = step.operation in msccl.RECEIVING, step.operation in msccl.SENDING
                for start in range(0, step.length, at_once) if receives or sends else ():
                    if receives:
                        while len(inward.times) <= received:
                            yield inward
                        now = max(now, inward.times[received] + flag_delay)
                    if sends:
                        while len(room.times) <= sent:
                            yield room
                        now, sent = max(now, room.times[sent]), sent + 1
                        size = min(at_once, step.length - start) * slice_bytes * protocol.inflation
                        route = next(network.routes(rank, block.send))
                        network.send(now, route, size, outward.post)
                    if receives:
                        received += 1
                        emptied.post(now)
                if position in flags:
                    flags[position].post(now)
        network.ends.append(now)
