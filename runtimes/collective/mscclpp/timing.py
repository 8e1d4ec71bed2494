"""The time that an MSCCL++ plan takes under its executor's rules.

A block does one operation after another, a pipeline's once for each slice. What it writes to a peer
travels while it goes on, but it signals only when all of that has arrived. A read from a peer is a
request and a reply. Packets are twice as long as their data, and are awaited one chunk at a time.
Through a switch channel, the sum and the copies flow on all the links at once.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from functools import partial

from tightcut.runtimes.collective.mscclpp.plan import (
    PACKETS,
    Channels,
    Json,
    References,
    operations_of,
    packet_transfers,
    shape_of,
)
from tightcut.runtimes.collective.network import Fabric, Network, Passes, Process, Tally

_PACKET_INFLATION = 2  # Each word of data has a word of flag.


def passes_of(plan: Json, fabric: Fabric) -> Passes:
    """For a plan that the interpreter has accepted."""
    blocks = [block for gpu in plan["gpus"] for block in gpu["threadblocks"]]
    contexts = [op["iter_context"] for b in blocks for op in b["ops"] if op["name"] == "pipeline"]
    # Without a pipeline, any size is one pass.
    unit = max((own["unit_size"] for own in contexts), default=1 << 60)
    messages = sum(len(op.get("dst_buff", ())) for block in blocks for op in operations_of(block))
    return Passes(fabric, unit * shape_of(plan).chunks, messages, partial(_blocks, plan))


def _blocks(plan: Json, network: Network, size: float) -> list[Process]:
    chunk_bytes = size / shape_of(plan).chunks
    tallies: dict[Hashable, Tally] = defaultdict(lambda: Tally(network))
    taken: Counter[Hashable] = Counter()
    blocks = []
    for rank, gpu in enumerate(plan["gpus"]):
        channels = Channels(rank, gpu)
        for number, semaphore in enumerate(gpu.get("semaphores", ())):
            taken[rank, number] = -semaphore["init_value"]
        for block in gpu["threadblocks"]:
            own = _Block(network, References(channels, block), chunk_bytes, tallies, taken)
            blocks.append(own.execute(block["ops"]))
    return blocks


class _Block:
    """`tallies` are of signals, semaphores, barriers and packets; `taken` counts those used up."""

    def __init__(
        self,
        network: Network,
        references: References,
        chunk_bytes: float,
        tallies: dict[Hashable, Tally],
        taken: Counter[Hashable],
    ) -> None:
        self.network, self.references, self.rank = network, references, references.rank
        self.chunk_bytes, self.tallies, self.taken = chunk_bytes, tallies, taken
        self.now, self.sent, self.arrived = 0.0, 0, Tally(network)
        self.barriers: Counter[int] = Counter()

    def execute(self, operations: list[Json]) -> Iterator[Tally]:
        for operation in operations:
            if operation["name"] != "pipeline":
                yield from self.perform(operation, 0, math.inf)
                continue
            unit, length = (operation["iter_context"][key] for key in ("unit_size", "num_chunks"))
            for start in range(0, math.ceil(length * self.chunk_bytes), unit):
                for inner in operation["ops"]:
                    yield from self.perform(inner, start, unit)
        yield from self.wait(self.arrived, self.sent)
        self.network.ends.append(self.now)

    def wait(self, tally: Tally, posts: int) -> Iterator[Tally]:
        while len(tally.times) < posts:
            yield tally
        if posts > 0:
            self.now = max(self.now, tally.times[posts - 1])

    def take(self, key: Hashable) -> Iterator[Tally]:
        self.taken[key] += 1
        return self.wait(self.tallies[key], self.taken[key])

    def perform(self, operation: Json, start: int, unit: float) -> Iterator[Tally]:
        name = operation["name"]
        if name in PACKETS:
            yield from self.move_packets(operation)
        elif "src_buff" in operation:
            yield from self.move(operation, start, unit)
        if name in ("signal", "pws", "pwsf", "barrier", "sem_release", "flush"):
            yield from self.wait(self.arrived, self.sent)
        if name in ("signal", "rlxsignal", "pws", "pwsf"):
            for end in self.references.ends(operation):
                self.tallies[end].post(self.now + self.network.fabric.latency(*end[:2]))
        elif name in ("wait", "rlxwait"):
            for rank, peer, kind, number in self.references.ends(operation):
                yield from self.take((peer, rank, kind, number))
        elif name == "barrier":
            self.barriers[barrier := operation["barrier_id"]] += 1
            tally = self.tallies[self.rank, "barrier", barrier, self.barriers[barrier]]
            tally.post(self.now)
            yield from self.wait(tally, operation["num_threadblocks"])
        for number in operation.get("semaphore_ids", ()):
            if name == "sem_release":
                self.tallies[self.rank, number].post(self.now)
            else:
                yield from self.take((self.rank, number))

    def move(self, operation: Json, start: int, unit: float) -> Iterator[Tally]:
        network, group = self.network, operation.get("tbg_info", {}).get("tbg_size", 1)
        for side in ("src_buff", "dst_buff"):
            is_read, before = side == "src_buff", self.sent
            for entry in operation[side]:
                if "type" in entry:
                    continue
                size = max(0, min(unit, entry["size"] * self.chunk_bytes / group - start))
                ranks = self.references.locate(operation, entry)[1]
                if "switch_channel_id" in entry:
                    self.through_switch(ranks, size, is_read=is_read)
                    before = self.sent
                    continue
                pair = (ranks[0], self.rank) if is_read else (self.rank, ranks[0])
                asked = self.now + is_read * network.fabric.latency(self.rank, ranks[0])
                network.send(asked, next(network.routes(*pair)), size, self.arrived.post)
                self.sent += 1
            if is_read and self.sent > before:
                yield from self.wait(self.arrived, self.sent)

    def through_switch(self, ranks: list[int], size: float, *, is_read: bool) -> None:
        """A read goes up from all and down to this rank, and a write the other way."""
        fabric = self.network.fabric
        links = fabric.switch_links(ranks)
        self.now += fabric.delay[links[self.rank][0]] * (1 + 2 * is_read)  # To the last link.
        for link in (*(links[rank][not is_read] for rank in ranks), links[self.rank][is_read]):
            self.network.send(self.now, (link,), size, self.arrived.post)
            self.sent += 1

    def move_packets(self, operation: Json) -> Iterator[Tally]:
        network, group = self.network, operation.get("tbg_info", {"tb_id": 0, "tbg_size": 1})
        for sources, targets, plain, unpacked in packet_transfers(operation):
            for entry in sources[plain:]:
                for chunk in range(entry["index"], entry["index"] + entry["size"]):
                    yield from self.wait(self.tallies[self.rank, "packets", chunk], 1)
            for entry in targets[unpacked:]:
                size = entry["size"] * self.chunk_bytes * _PACKET_INFLATION / group["tbg_size"]
                ranks = self.references.locate(operation, entry)[1]
                if "switch_channel_id" in entry:
                    self.through_switch(ranks, size, is_read=False)
                    yield from self.wait(self.arrived, self.sent)
                for rank in ranks:
                    if rank == self.rank or len(ranks) > 1:
                        self.land(rank, entry, self.now)
                    else:
                        route = next(network.routes(self.rank, rank))
                        network.send(self.now, route, size, partial(self.land, rank, entry))

    def land(self, rank: int, entry: Json, time: float) -> None:
        for chunk in range(entry["index"], entry["index"] + entry["size"]):
            self.tallies[rank, "packets", chunk].post(time)
