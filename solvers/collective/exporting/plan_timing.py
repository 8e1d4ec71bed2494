"""The time that an MSCCL++ plan takes under its executor's rules.

A block does one operation after another, a pipeline's once for each slice. What it writes to a peer
travels while it goes on, but it signals only when all of that has arrived. A read from a peer is a
request and a reply. Packets are twice as long as their data, and are awaited one chunk at a time.
Through a switch channel, the sum and the copies flow on all the links at once.
"""

import math
from collections import defaultdict
from collections.abc import Hashable
from itertools import count

import numpy as np

from tightcut.runtimes.collective.mscclpp.plan import (
    PACKETS,
    Channels,
    Json,
    References,
    packet_transfers,
    shape_of,
)
from tightcut.runtimes.collective.network import Fabric, Links
from tightcut.runtimes.long_work import watched
from tightcut.solvers.collective.exporting import scripts
from tightcut.solvers.collective.exporting.scripts import Passes, Script

_PACKET_INFLATION = 2  # Each word of data has a word of flag.
_DRAINING = "signal", "pws", "pwsf", "barrier", "sem_release", "flush"


def passes_of(plan: Json, fabric: Fabric) -> Passes:
    """For a plan that the interpreter has accepted."""
    writer, starts = _Writer(plan, fabric), [0]
    for rank, gpu in enumerate(watched(plan["gpus"], 16)):
        channels = Channels(rank, gpu)
        for block in gpu["threadblocks"]:
            _Block(writer, References(channels, block), len(starts)).add_all(block["ops"])
            starts.append(len(writer.lines))
    in_hand = {
        writer.numbers[rank, "semaphore", number]: own["init_value"]
        for rank, gpu in enumerate(plan["gpus"])
        for number, own in enumerate(gpu.get("semaphores", ()))
    }
    cursors = np.zeros(writer.numbers["the end"], np.int64)
    cursors[[*in_hand]] = [-value for value in in_hand.values()]
    code = np.array(writer.lines, scripts.INSTRUCTION)
    script = Script(code, np.array(starts), len(cursors), cursors, [*writer.ways])
    units = code["unit"][code["kind"] == scripts.REPEAT]
    span = int(units.max()) if len(units) else 1 << 60  # Without a pipeline, any size is one pass.
    messages = int((code["kind"] == scripts.SEND).sum())
    return Passes(fabric, span * writer.chunks, messages, lambda _: script)


class _Writer:
    """Tallies and cursors have `numbers` by what they stand for, after those of the packets."""

    def __init__(self, plan: Json, fabric: Fabric) -> None:
        self.fabric, self.chunks = fabric, shape_of(plan).chunks
        has_packets = plan["protocol"] == "LL"
        self.scratch = has_packets * max(gpu["scratch_chunks"] for gpu in plan["gpus"])
        first = self.scratch * len(plan["gpus"])
        self.numbers: dict[Hashable, int] = defaultdict(count(first).__next__)
        self.ways: dict[tuple[Links, ...], int] = defaultdict(count().__next__)
        self.lines: list[tuple[float, ...]] = []

    def add(
        self,
        kind: int,
        tally: int = 0,
        cursor: int = 0,
        *,
        count: int = 1,
        way: int = 0,
        delay: float = 0,
        chunks: float = 0,
        unit: float = math.inf,
        factor: float = 1,
    ) -> None:
        self.lines.append(
            (kind, tally, cursor, count, way, delay, chunks / self.chunks, unit, factor)
        )

    def way(self, sender: int, receiver: int) -> int:
        return self.ways[tuple(self.fabric.routes(sender, receiver))]


class _Block:
    """Its own tally, `arrived`, counts its messages that have arrived; its cursor, those sent."""

    def __init__(self, writer: _Writer, references: References, number: int) -> None:
        self.writer, self.references, self.rank = writer, references, references.rank
        self.arrived, self.unit = writer.numbers["block", number], math.inf

    def add_all(self, operations: list[Json]) -> None:
        writer = self.writer
        for operation in operations:
            if operation["name"] != "pipeline":
                self.perform(operation)
                continue
            first, context = len(writer.lines), operation["iter_context"]
            self.unit = context["unit_size"]
            for inner in operation["ops"]:
                self.perform(inner)
            back, chunks = len(writer.lines) - first, context["num_chunks"]
            writer.add(scripts.REPEAT, count=back, chunks=chunks, unit=self.unit)
            self.unit = math.inf
        self.drain()

    def drain(self) -> None:
        self.writer.add(scripts.TAKE, self.arrived, self.arrived, count=0)

    def take(self, key: Hashable) -> None:
        self.writer.add(scripts.TAKE, number := self.writer.numbers[key], number)

    def perform(self, operation: Json) -> None:
        name, writer, numbers = operation["name"], self.writer, self.writer.numbers
        if name in PACKETS:
            self.move_packets(operation)
        elif "src_buff" in operation:
            self.move(operation)
        if name in _DRAINING:
            self.drain()
        if name in ("signal", "rlxsignal", "pws", "pwsf"):
            for end in self.references.ends(operation):
                writer.add(scripts.POST, numbers[end], delay=writer.fabric.latency(*end[:2]))
        elif name in ("wait", "rlxwait"):
            for rank, peer, kind, number in self.references.ends(operation):
                self.take((peer, rank, kind, number))
        elif name == "barrier":
            tally = numbers[self.rank, "barrier", operation["barrier_id"]]
            writer.add(scripts.POST, tally)
            cursor = numbers["met", self.arrived, tally]
            writer.add(scripts.TAKE, tally, cursor, count=operation["num_threadblocks"])
        for number in operation.get("semaphore_ids", ()):
            if name == "sem_release":
                writer.add(scripts.POST, numbers[self.rank, "semaphore", number])
            else:
                self.take((self.rank, "semaphore", number))

    def send(self, way: int, chunks: float, delay: float = 0, factor: float = 1) -> None:
        sizes = {"chunks": chunks, "unit": self.unit, "factor": factor}
        own = self.arrived
        self.writer.add(scripts.SEND, own, own, count=1, way=way, delay=delay, **sizes)

    def move(self, operation: Json) -> None:
        writer, group = self.writer, operation.get("tbg_info", {}).get("tbg_size", 1)
        for side, is_read in (("src_buff", True), ("dst_buff", False)):
            awaits_replies = False
            for entry in operation[side]:
                if "type" in entry:
                    continue
                chunks, ranks = entry["size"] / group, self.references.locate(operation, entry)[1]
                if "switch_channel_id" in entry:
                    self.through_switch(ranks, chunks, is_read=is_read)
                elif is_read:
                    request = writer.fabric.latency(self.rank, ranks[0])
                    self.send(writer.way(ranks[0], self.rank), chunks, request)
                    awaits_replies = True
                else:
                    self.send(writer.way(self.rank, ranks[0]), chunks)
            if awaits_replies:
                self.drain()

    def through_switch(
        self, ranks: list[int], chunks: float, factor: float = 1, *, is_read: bool
    ) -> None:
        """A read goes up from all and down to this rank, and a write the other way."""
        writer = self.writer
        links = writer.fabric.switch_links(ranks)
        to_last_link = writer.fabric.delay[links[self.rank][0]] * (1 + 2 * is_read)
        writer.add(scripts.PAUSE, delay=to_last_link)
        for link in (*(links[rank][not is_read] for rank in ranks), links[self.rank][is_read]):
            self.send(writer.ways[((link,),)], chunks, factor=factor)

    def move_packets(self, operation: Json) -> None:
        writer, group = self.writer, operation.get("tbg_info", {}).get("tbg_size", 1)
        for sources, targets, plain, unpacked in packet_transfers(operation):
            for entry in sources[plain:]:
                for tally in self.packets(self.rank, entry):
                    writer.add(scripts.TAKE, tally, writer.numbers["line", len(writer.lines)])
            for entry in targets[unpacked:]:
                chunks, ranks = entry["size"] / group, self.references.locate(operation, entry)[1]
                if "switch_channel_id" in entry:
                    self.through_switch(ranks, chunks, _PACKET_INFLATION, is_read=False)
                    self.drain()
                for rank in ranks:
                    tallies = self.packets(rank, entry)
                    if rank == self.rank or len(ranks) > 1:
                        for tally in tallies:
                            writer.add(scripts.POST, tally)
                        continue
                    writer.add(
                        scripts.SEND,
                        tallies.start,
                        writer.numbers["never drained"],
                        count=len(tallies),
                        way=writer.way(self.rank, rank),
                        chunks=chunks,
                        factor=_PACKET_INFLATION,
                    )

    def packets(self, rank: int, entry: Json) -> range:
        """The tallies of these chunks of a rank's scratch."""
        first = rank * self.writer.scratch + entry["index"]
        return range(first, first + entry["size"])
