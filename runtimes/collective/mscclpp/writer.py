"""From moves of chunks to an MSCCL++ execution plan.

Each level has a block on each GPU. Inside a pipeline it waits for what the level before has put,
adds what is to be added, puts its own chunks and signals. Blocks of one GPU therefore never wait
for each other. The chunks are dealt to as many independent lanes as it takes for blocks to fit.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from tightcut.runtimes.collective.chunks import (
    INPUT,
    OUTPUT,
    SCRATCH,
    ChunkProgram,
    Move,
    Place,
    over_limit,
)
from tightcut.runtimes.collective.msccl.writer import MAX_RESIDENT_BLOCKS
from tightcut.runtimes.collective.mscclpp.plan import (
    MAX_CHANNELS_IN_BLOCK,
    MAX_CHANNELS_IN_OPERATION,
    MAX_ENTRIES,
    MEMORY,
    PORT,
    exceeded_limit,
)

Item = TypeVar("Item")
Json = dict[str, Any]

_USUAL_BLOCKS = 32  # One block cannot fill a GPU's links.
_SLICE_BYTES = 1 << 19  # What a pipeline moves of each chunk in one turn.
_NOP = {"name": "nop"}


def to_plan(program: ChunkProgram, hosts: Sequence[int], lanes: int, header: Json) -> Json:
    """The plan for moves of single chunks. Ranks on different `hosts` use ports, others memory."""
    fans = Counter(
        (move.level, move.flow, rank, hosts[move.sender] == hosts[move.receiver], is_sender)
        for move in program.moves
        for is_sender, rank in enumerate((move.receiver, move.sender))
    )
    if (widest := max(fans.values())) > MAX_CHANNELS_IN_BLOCK:  # No lane can divide one chunk.
        raise over_limit("channels per block", widest, MAX_CHANNELS_IN_BLOCK, of_peers=True)
    usual = _USUAL_BLOCKS // (program.moves[-1].level + 2)
    lanes = max(lanes, 1 << max(0, min(usual, program.shape.chunks).bit_length() - 1))
    while True:
        plan = header | {"gpus": _Planner(program, hosts, lanes).gpus()}
        blocks = max(len(gpu["threadblocks"]) for gpu in plan["gpus"])
        if blocks > MAX_RESIDENT_BLOCKS:
            raise over_limit("resident blocks per GPU", blocks, MAX_RESIDENT_BLOCKS, of_peers=True)
        if not (broken := exceeded_limit(plan)):
            return plan
        if lanes >= program.shape.chunks:
            raise broken
        lanes *= 2


@dataclass
class _Stage:
    """What one block receives and sends, by peer."""

    inward: dict[int, list[Move]] = field(default_factory=lambda: defaultdict(list))
    outward: dict[int, list[Move]] = field(default_factory=lambda: defaultdict(list))


class _Planner:
    def __init__(self, program: ChunkProgram, hosts: Sequence[int], lanes: int) -> None:
        self.program, self.hosts = program, hosts
        self.scratch = defaultdict(int, program.scratch)
        self.stages: dict[int, dict[tuple[int, int], _Stage]] = defaultdict(
            lambda: defaultdict(_Stage)
        )
        self.landing: dict[Move, Place] = {}
        # Both ends list their channels in this order, which is how they are paired.
        self.channels: dict[tuple[int, str], dict[tuple[int, ...], int]] = defaultdict(dict)
        self.peers: dict[tuple[int, str], list[int]] = defaultdict(list)
        for move in program.moves:
            level, flow, sender, receiver, *_ = move
            # An all-to-all's flows count on from sender to sender; this deals each afresh.
            lane, kind = (flow + flow // program.shape.chunks) % lanes, self.kind(sender, receiver)
            self.stages[sender][level, lane].outward[receiver].append(move)
            self.stages[receiver][level + 1, lane].inward[sender].append(move)
            for rank, peer in ((sender, receiver), (receiver, sender)):
                if (level, lane, sender, receiver) not in (own := self.channels[rank, kind]):
                    own[level, lane, sender, receiver] = len(own)
                    self.peers[rank, kind].append(peer)
            self.landing[move] = move.target
            if move.addend is not None:
                self.landing[move] = Place(SCRATCH, self.scratch[receiver])
                self.scratch[receiver] += 1

    def kind(self, a: int, b: int) -> str:
        return MEMORY if self.hosts[a] == self.hosts[b] else PORT

    def gpus(self) -> list[Json]:
        shape, gpus = self.program.shape, []
        for rank in range(shape.ranks):
            remote: dict[tuple[int, str], int] = {}
            stages = sorted(self.stages[rank].items())
            blocks = [
                _Block(self, rank, *key, stage).written(number, len(stages), remote)
                for number, (key, stage) in enumerate(stages)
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
    def __init__(self, planner: _Planner, rank: int, level: int, lane: int, stage: _Stage) -> None:
        self.planner, self.rank, self.stage = planner, rank, stage
        self.channel_ids: dict[str, list[int]] = defaultdict(list)
        self.buffers: dict[str, dict[tuple[int, str], int]] = defaultdict(dict)
        self.inward = {p: self.own_channel(p, (level - 1, lane, p, rank)) for p in stage.inward}
        self.outward = {p: self.own_channel(p, (level, lane, rank, p)) for p in stage.outward}

    def own_channel(self, peer: int, key: tuple[int, ...]) -> tuple[str, int]:
        kind = self.planner.kind(self.rank, peer)
        self.channel_ids[kind].append(self.planner.channels[self.rank, kind][key])
        return kind, len(self.channel_ids[kind]) - 1

    def written(self, number: int, blocks: int, remote: dict[tuple[int, str], int]) -> Json:
        """The block as JSON. No put precedes its receiver's signal, and a port's are confirmed."""
        program, inward, outward = self.planner.program, self.inward, self.outward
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
        operations += [*_on("signal", inward), *_on("wait", outward), _NOP]
        steps = [[*_on("wait", inward)], *self.sums(), [*self.puts()]]
        inner = [operation for step in steps if step for operation in (*step, _NOP)]
        slicing = {"unit_size": _SLICE_BYTES, "num_chunks": 1}
        operations.append(
            {"name": "pipeline", "iter_context": slicing, "ops": [*inner, *_on("signal", outward)]}
        )
        operations += [*_on("signal", inward, [PORT]), *_on("wait", outward, [PORT])]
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

    def sums(self) -> list[list[Json]]:
        """Rounds of additions. A sum of more terms than an operation takes needs several."""
        by_flow: dict[int, list[Move]] = defaultdict(list)
        for move in sorted(move for moves in self.stage.inward.values() for move in moves):
            if move.addend is not None:
                by_flow[move.flow].append(move)
        rounds: dict[int, list[Json]] = defaultdict(list)
        for moves in by_flow.values():
            for turn, own in enumerate(_batches(moves, MAX_ENTRIES - 1)):
                so_far, total = own[0].addend or own[0].target, own[0].target
                terms = [_local(so_far), *(_local(self.planner.landing[move]) for move in own)]
                rounds[turn].append({"name": "re", "src_buff": terms, "dst_buff": [_local(total)]})
        return list(rounds.values())

    def puts(self) -> Iterator[Json]:
        alike: dict[tuple[str, str], list[Move]] = defaultdict(list)
        for peer, moves in self.stage.outward.items():
            for move in moves:
                alike[self.outward[peer][0], move.source.buffer].append(move)
        for (kind, _), moves in alike.items():
            known = self.buffers[kind]
            for own in _batches(moves, MAX_CHANNELS_IN_OPERATION if kind == PORT else MAX_ENTRIES):
                landings = [(move.receiver, *self.planner.landing[move]) for move in own]
                channels = [self.outward[move.receiver][1] for move in own]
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


def _on(
    name: str, channels: Mapping[int, tuple[str, int]], kinds: Sequence[str] = (MEMORY, PORT)
) -> Iterator[Json]:
    for kind in kinds:
        ids = [number for own_kind, number in channels.values() if own_kind == kind]
        for batch in _batches(ids, MAX_CHANNELS_IN_OPERATION):
            yield {"name": name, "channel_type": kind, "channel_ids": batch}


def _batches(items: list[Item], size: int) -> Iterator[list[Item]]:
    return (items[start : start + size] for start in range(0, len(items), size))
