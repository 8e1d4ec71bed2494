"""The time that an MSCCL program takes under its kernel's rules.

Each block runs its whole list of steps once for each slice of the chunks. A step goes as one
message or several, through a FIFO of few slots, and raises its flag only when all are done. A
Simple message is followed by a flag of its own, which costs the route's delay again; LL and LL128
carry their flags among the data, which costs bandwidth.
"""

from collections import defaultdict
from functools import lru_cache, partial
from itertools import count
from typing import NamedTuple

import numpy as np

from tightcut.runtimes.collective.msccl import program as msccl
from tightcut.runtimes.collective.msccl.program import Algorithm, Protocol
from tightcut.runtimes.collective.network import Fabric, Links, Pair
from tightcut.runtimes.long_work import watched
from tightcut.solvers.collective.exporting import scripts
from tightcut.solvers.collective.exporting.scripts import Passes, Script
from tightcut.solvers.kernel import Floats, Indices

_RECEIVES, _SENDS = 1, 2
_DIRECTIONS = {
    name: _RECEIVES * (name in msccl.RECEIVING) + _SENDS * (name in msccl.SENDING)
    for name in msccl.OPERATIONS
}


class _Steps(NamedTuple):
    """Of all GPUs, block after block. A step's flag has its number, and `awaited` is one or -1."""

    blocks: Indices
    directions: Indices
    lengths: Indices
    awaited: Indices


class _Blocks(NamedTuple):
    """The FIFOs that each one reads and writes, and the `way` of the latter."""

    inward: Indices
    outward: Indices
    way: Indices
    flag_delay: Floats
    fifos: int
    ways: list[list[Links]]


def passes_of(algorithm: Algorithm, fabric: Fabric) -> Passes:
    """For a program whose structure the interpreter has accepted."""
    protocol = msccl.PROTOCOLS[algorithm.attributes["proto"]]
    steps, chunks = _steps_of(algorithm), algorithm.number("nchunksperloop")
    blocks = _blocks_of(algorithm, steps, protocol, fabric)
    lengths = steps.lengths[steps.directions >= _SENDS]
    longest = int(lengths.max(initial=1))
    written = lru_cache(maxsize=1)(partial(_script, steps, blocks, protocol, chunks))

    def script(size: float) -> Script:
        return written(min(longest, protocol.chunks_per_message(size / chunks)))

    return Passes(fabric, protocol.payload * chunks, int(lengths.sum()), script)


def _steps_of(algorithm: Algorithm) -> _Steps:
    counts, directions, lengths, awaited = list[int](), list[int](), list[int](), list[int]()
    for gpu in watched(algorithm.gpus, 16):
        releasing, firsts = [*map(msccl.releasing_steps, gpu.blocks)], []
        for block in gpu.blocks:
            firsts.append(len(lengths))
            counts.append(len(block.steps))
            directions += [_DIRECTIONS[step.operation] for step in block.steps]
            lengths += [step.length for step in block.steps]
        awaited += [
            firsts[after[0]] + releasing[after[0]][max(0, after[1])] if after else -1
            for block in gpu.blocks
            for _, _, _, _, after, _ in block.steps
        ]
    owners = np.arange(len(counts)).repeat(counts)
    return _Steps(owners, *(np.array(own, np.int64) for own in (directions, lengths, awaited)))


def _blocks_of(algorithm: Algorithm, steps: _Steps, protocol: Protocol, fabric: Fabric) -> _Blocks:
    placed = [(rank, block) for rank, gpu in enumerate(algorithm.gpus) for block in gpu.blocks]
    fifos: dict[tuple[int, int, int], int] = defaultdict(count().__next__)
    pairs: dict[Pair, int] = defaultdict(count().__next__)
    inward, outward, way = np.zeros((3, len(placed)), np.int64)
    flag_delay = np.zeros(len(placed))
    for number in np.unique(steps.blocks[steps.directions & _RECEIVES > 0]).tolist():
        rank, block = placed[number]
        inward[number] = fifos[block.receive, rank, block.channel]
        flag_delay[number] = protocol.has_separate_flag * fabric.latency(block.receive, rank)
    for number in np.unique(steps.blocks[steps.directions & _SENDS > 0]).tolist():
        rank, block = placed[number]
        outward[number] = fifos[rank, block.send, block.channel]
        way[number] = pairs[rank, block.send]
    ways = [fabric.routes(*pair) for pair in pairs]
    return _Blocks(inward, outward, way, flag_delay, len(fifos), ways)


def _script(
    steps: _Steps, blocks: _Blocks, protocol: Protocol, chunks: int, at_once: int
) -> Script:
    """A step waits for a flag, moves its messages of up to `at_once` chunks, and raises its own.

    For each message it takes the data, takes a slot, sends, and frees the slot that it has read.
    Tallies and cursors are numbered alike: the FIFOs' messages, their free slots, then the steps.
    """
    fifos, owners = blocks.fifos, steps.blocks
    receives, sends = steps.directions & _RECEIVES, steps.directions // _SENDS
    waits, raises = steps.awaited >= 0, np.zeros(len(owners), np.bool_)
    raises[steps.awaited[waits]] = True
    messages = -(-steps.lengths // at_once) * (steps.directions > 0)
    each = 2 * (receives + sends)
    widths = waits + messages * each + raises
    ends = np.cumsum(widths) + owners  # Each block before has a last line, which repeats it.
    starts = np.zeros(len(blocks.way) + 1, np.int64)
    starts[1:] = np.cumsum(np.bincount(owners, widths, len(blocks.way)) + 1)
    code = np.zeros(starts[-1], scripts.INSTRUCTION)
    code["count"], code["part"], code["unit"] = 1, 1 / chunks, protocol.payload

    def put(lines: Indices, kind: int, **fields: Indices | Floats) -> None:
        for name, values in {"kind": kind, **fields}.items():
            code[name][lines] = values

    flags, begins = 2 * fifos + np.arange(len(owners)), ends - widths
    put(begins[waits], scripts.TAKE, tally=flags[steps.awaited[waits]], cursor=flags[waits])
    put(ends[raises] - 1, scripts.POST, tally=flags[raises])
    put(starts[1:] - 1, scripts.REPEAT, count=np.diff(starts) - 1)

    step = np.arange(len(owners)).repeat(messages)
    turn = np.arange(len(step)) - (np.cumsum(messages) - messages)[step]
    first = (begins + waits)[step] + turn * each[step]
    own = np.flatnonzero(receives[step])
    fifo, delay = blocks.inward[owners[step[own]]], blocks.flag_delay[owners[step[own]]]
    put(first[own], scripts.TAKE, tally=fifo, cursor=fifo, delay=delay)
    put(first[own] + each[step[own]] - 1, scripts.POST, tally=fifos + fifo)
    own = np.flatnonzero(sends[step])
    fifo, way = blocks.outward[owners[step[own]]], blocks.way[owners[step[own]]]
    lines = first[own] + receives[step[own]]
    factor = (
        np.minimum(at_once, steps.lengths[step[own]] - turn[own] * at_once) * protocol.inflation
    )
    put(lines, scripts.TAKE, tally=fifos + fifo, cursor=fifos + fifo)
    put(lines + 1, scripts.SEND, tally=fifo, way=way, factor=factor)

    cursors = np.zeros(2 * fifos + len(owners) + 1, np.int64)  # The last counts sends, unread.
    cursors[fifos : 2 * fifos], code["cursor"][lines + 1] = -protocol.slots, len(cursors) - 1
    return Script(code, starts, len(cursors), cursors, blocks.ways)
