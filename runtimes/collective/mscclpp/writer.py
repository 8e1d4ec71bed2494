"""From moves of chunks to an MSCCL++ execution plan.

The levels are divided among stages, and each stage has a block on each GPU. Inside a pipeline, for
each of its levels, it waits for what the level before has put, adds what is to be added, puts its
own chunks and signals. Blocks of one GPU therefore never wait for each other. The chunks are dealt
to as many independent lanes as it takes for blocks to fit.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from tightcut.runtimes.collective.chunks import (
    INPUT,
    OUTPUT,
    SCRATCH,
    ChunkProgram,
    Move,
    Place,
    over_limit,
)
from tightcut.runtimes.collective.mscclpp.plan import (
    MAX_CHANNELS_IN_BLOCK,
    MAX_CHANNELS_IN_OPERATION,
    MAX_ENTRIES,
    MEMORY,
    PORT,
    exceeded_limit,
    too_many_ports,
)
from tightcut.runtimes.long_work import watched

Item = TypeVar("Item")
Json = dict[str, Any]

NOP = {"name": "nop"}


class Layout(NamedTuple):
    """A pipeline moves `slice_bytes` of each chunk in one turn."""

    stages: int
    lanes: int
    slice_bytes: int


def to_gpus(
    program: ChunkProgram, hosts: Sequence[int], layout: Layout, limit: tuple[str, int]
) -> tuple[list[Json], Layout]:
    """A plan's GPUs for moves of single chunks, within a named `limit` on blocks.

    Ranks on different `hosts` use ports, others memory. Lanes are added until the blocks fit the
    executor, and stages are given up to make room for them.
    """
    fans = Counter(
        (move.level, move.flow, rank, hosts[move.sender] == hosts[move.receiver], is_sender)
        for move in program.moves
        for is_sender, rank in enumerate((move.receiver, move.sender))
    )
    if (widest := max(fans.values())) > MAX_CHANNELS_IN_BLOCK:  # No lane can divide one chunk.
        raise over_limit("channels per block", widest, MAX_CHANNELS_IN_BLOCK)
    flows = len({move.flow for move in program.moves})
    stages = 1 if program.has_merged_flows else layout.stages
    lanes = min(layout.lanes, limit[1])
    while True:
        layout = Layout(min(stages, limit[1] // lanes), lanes, layout.slice_bytes)
        gpus = _Planner(program, hosts, layout).gpus()
        if not (broken := exceeded_limit({"gpus": gpus})):
            if broken := too_many_ports({"gpus": gpus}):  # More lanes would only add to them.
                raise broken
            return gpus, layout
        if lanes >= flows:
            raise broken
        if 2 * lanes * layout.stages > limit[1] and (layout.stages < stages or lanes == limit[1]):
            raise over_limit(limit[0], 2 * lanes * stages, limit[1])
        lanes = min(2 * lanes, limit[1])


def _lane_of(flow: int, lanes: int) -> int:
    """By the sum of its digits, so that flows at any regular stride are dealt evenly."""
    total = 0
    while flow and lanes > 1:
        flow, digit = divmod(flow, lanes)
        total += digit
    return total % lanes


@dataclass
class _Level:
    """What one block receives and then sends at one level, by channel."""

    inward: dict[Hashable, list[Move]] = field(default_factory=lambda: defaultdict(list))
    outward: dict[Hashable, list[Move]] = field(default_factory=lambda: defaultdict(list))


class _Planner:
    def __init__(self, program: ChunkProgram, hosts: Sequence[int], layout: Layout) -> None:
        self.program, self.hosts, self.layout = program, hosts, layout
        self.scratch = defaultdict(int, program.scratch)
        # By rank, then by stage and lane, then by level.
        self.blocks: dict[int, dict[tuple[int, int], dict[int, _Level]]] = defaultdict(
            lambda: defaultdict(lambda: defaultdict(_Level))
        )
        self.landing: dict[Move, Place] = {}
        # A channel joins two blocks. Both ends list theirs in this order, which pairs them.
        self.channels: dict[tuple[int, str], dict[Hashable, int]] = defaultdict(dict)
        self.peers: dict[tuple[int, str], list[int]] = defaultdict(list)
        levels = program.moves[-1].level + 2
        for move in watched(program.moves):
            level, flow, sender, receiver, *_ = move
            lane, kind = _lane_of(flow, layout.lanes), self.kind(sender, receiver)
            near, far = (own * layout.stages // levels for own in (level, level + 1))
            channel = lane, *sorted([(sender, near), (receiver, far)])
            self.blocks[sender][near, lane][level].outward[channel].append(move)
            self.blocks[receiver][far, lane][level + 1].inward[channel].append(move)
            for rank, peer in ((sender, receiver), (receiver, sender)):
                if channel not in (own := self.channels[rank, kind]):
                    own[channel] = len(own)
                    self.peers[rank, kind].append(peer)
            self.landing[move] = move.target
            if move.addend is not None:
                self.landing[move] = Place(SCRATCH, self.scratch[receiver])
                self.scratch[receiver] += 1

    def kind(self, a: int, b: int) -> str:
        return MEMORY if self.hosts[a] == self.hosts[b] else PORT

    def gpus(self) -> list[Json]:
        shape, gpus = self.program.shape, []
        for rank in watched(range(shape.ranks), 16):
            remote: dict[tuple[int, str], int] = {}
            own = sorted(self.blocks[rank].items())
            blocks = [
                _Block(self, rank, levels).written(number, len(own), remote)
                for number, (_, levels) in enumerate(own)
            ]
            gpus.append(
                {
                    "id": rank,
                    "input_chunks": shape.size(INPUT),
                    "output_chunks": shape.size(OUTPUT),
                    "scratch_chunks": max(self.scratch.values(), default=0),
                    "channels": [
                        {"channel_type": kind, "connected_to": self.peers[rank, kind]}
                        for kind in (MEMORY, PORT)
                        if self.peers[rank, kind]
                    ],
                    "remote_buffers": [
                        {
                            "rank": peer,
                            "type": buffer,
                            "access_channel_types": [self.kind(rank, peer)],
                        }
                        for peer, buffer in remote
                    ],
                    "semaphores": [],
                    "threadblocks": blocks,
                }
            )
        return gpus


class _Block:
    def __init__(self, planner: _Planner, rank: int, levels: Mapping[int, _Level]) -> None:
        self.planner, self.rank = planner, rank
        self.levels = [levels[number] for number in sorted(levels)]
        self.channel_ids: dict[str, list[int]] = defaultdict(list)
        self.buffers: dict[str, dict[tuple[int, str], int]] = defaultdict(dict)
        self.ends: dict[Hashable, tuple[str, int]] = {}  # The type, and the block's own index.
        for level in self.levels:
            for channel, (move, *_) in (*level.inward.items(), *level.outward.items()):
                if channel not in self.ends:
                    kind = planner.kind(move.sender, move.receiver)
                    self.ends[channel] = kind, len(self.channel_ids[kind])
                    self.channel_ids[kind].append(planner.channels[rank, kind][channel])

    def written(self, number: int, blocks: int, remote: dict[tuple[int, str], int]) -> Json:
        """The block as JSON. No put precedes its receiver's signal, and a port's are confirmed."""
        program, ends = self.planner.program, self.ends
        inward = {channel: ends[channel] for level in self.levels for channel in level.inward}
        outward = {channel: ends[channel] for level in self.levels for channel in level.outward}
        operations: list[Json] = [
            {
                "name": "copy",
                "src_buff": [_local(source, length)],
                "dst_buff": [_local(target, length)],
            }
            for rank, length, source, target in program.copies
            if rank == self.rank and number == 0
        ]
        if program.copies_come_first:
            operations.append({"name": "barrier", "barrier_id": 0, "num_threadblocks": blocks})
        operations += [*on_channels("signal", inward), *on_channels("wait", outward), NOP]
        inner: list[Json] = []
        for level in self.levels:
            waits = [*on_channels("wait", {channel: ends[channel] for channel in level.inward})]
            for step in (waits, *self.sums(level), [*self.puts(level)]):
                inner += [*step, NOP] if step else []
            inner += on_channels("signal", {channel: ends[channel] for channel in level.outward})
        slicing = {"unit_size": self.planner.layout.slice_bytes, "num_chunks": 1}
        operations.append({"name": "pipeline", "iter_context": slicing, "ops": inner})
        operations += [
            *on_channels("signal", inward, [PORT]),
            *on_channels("wait", outward, [PORT]),
        ]
        return {
            "id": number,
            "channels": [
                {"channel_type": k, "channel_ids": ids} for k, ids in self.channel_ids.items()
            ],
            "remote_buffer_refs": [
                {
                    "access_channel_type": kind,
                    "remote_buffer_ids": [remote.setdefault(key, len(remote)) for key in own],
                }
                for kind, own in self.buffers.items()
            ],
            "ops": operations,
        }

    def sums(self, level: _Level) -> list[list[Json]]:
        """Rounds of additions. A sum of more terms than an operation takes needs several."""
        by_target: dict[Place, list[Move]] = defaultdict(list)
        for move in (move for moves in level.inward.values() for move in moves):
            if move.addend is not None:  # The term that begins a sum goes first.
                own = by_target[move.target]
                own.insert(len(own) if move.addend == move.target else 0, move)
        rounds: dict[int, list[Json]] = defaultdict(list)
        for moves in by_target.values():
            for turn, own in enumerate(_batches(moves, MAX_ENTRIES - 1)):
                so_far, total = own[0].addend or own[0].target, own[0].target
                terms = [_local(so_far), *(_local(self.planner.landing[move]) for move in own)]
                rounds[turn].append({"name": "re", "src_buff": terms, "dst_buff": [_local(total)]})
        return list(rounds.values())

    def puts(self, level: _Level) -> Iterator[Json]:
        alike: dict[tuple[str, str], list[Move]] = defaultdict(list)
        index_of = {}
        for channel, moves in level.outward.items():
            kind, index_of[moves[0].receiver] = self.ends[channel]
            for move in moves:
                alike[kind, move.source.buffer].append(move)
        for (kind, _), moves in alike.items():
            known = self.buffers[kind]
            for own in _batches(moves, MAX_CHANNELS_IN_OPERATION if kind == PORT else MAX_ENTRIES):
                landings = [(move.receiver, *self.planner.landing[move]) for move in own]
                channels = [index_of[move.receiver] for move in own]
                yield {
                    "name": "put",
                    "channel_type": kind,
                    **({"channel_ids": channels} if kind == PORT else {}),
                    "src_buff": [_local(move.source) for move in own],
                    "dst_buff": [
                        {
                            "buffer_id": known.setdefault((peer, buffer), len(known)),
                            "index": chunk,
                            "size": 1,
                        }
                        for peer, buffer, chunk in landings
                    ],
                }


def _local(place: Place, length: int = 1) -> Json:
    return {"type": place.buffer, "index": place.chunk, "size": length}


def on_channels(
    name: str, channels: Mapping[Item, tuple[str, int]], kinds: Sequence[str] = (MEMORY, PORT)
) -> Iterator[Json]:
    for kind in kinds:
        ids = [number for own_kind, number in channels.values() if own_kind == kind]
        for batch in _batches(ids, MAX_CHANNELS_IN_OPERATION):
            yield {"name": name, "channel_type": kind, "channel_ids": batch}


def _batches(items: list[Item], size: int) -> Iterator[list[Item]]:
    return (items[start : start + size] for start in range(0, len(items), size))
