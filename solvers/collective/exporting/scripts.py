"""Times the blocks of a GPU program, whatever its format, as scripts of five instructions.

A *tally* counts what blocks wait for, such as messages, free slots or signals, and keeps the time
of each post. A *cursor* counts how many of those have been used up. Blocks keep their own time and
run ahead; only links are served in the order of time. Copying and adding within a GPU take no
time, and one block can fill any link.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tightcut.runtimes.collective.network import Fabric, Links
from tightcut.runtimes.collective.symbolic import ProgramFault
from tightcut.solvers.collective.exporting.links import Records, Traffic, cross, drop_least, send
from tightcut.solvers.kernel import Floats, Indices, helper, kernel

# Beyond this many messages the pipeline is taken to be full, and each further pass adds a period.
MAX_MESSAGES = 100_000
SEARCH_MESSAGES = 10_000  # The same while programs are compared, where less precision will do.
_ROUNDING_BYTES = 1e-3  # So little left over by floating point is no further slice.

TAKE = 0  # Move the `cursor` on by `count`, and wait until `delay` after that post of the `tally`.
POST = 1  # Post to the `tally`, `delay` from now.
SEND = 2  # Send a slice along a `way`, `delay` from now, and move the `cursor` on by one.
PAUSE = 3  # Wait for `delay`.
REPEAT = 4  # Go on to the next slice, and back by `count` instructions if there is one.

# A slice is the next `unit` bytes of a `part` of the message, and is `factor` times that on the
# wire. On arrival it posts to `count` tallies in a row.
INSTRUCTION = [
    *((name, np.int32) for name in ("kind", "tally", "cursor", "count", "way")),
    *((name, np.float64) for name in ("delay", "part", "unit", "factor")),
]
# Its posts lie from `first` on, and `waiter` heads the list of blocks that sleep on it.
_TALLY = [(name, np.int64) for name in ("first", "posts", "waiter")]
# `offset` is where its slice starts, and `next` the block after it in whichever list it is in.
_BLOCK = [
    *((name, np.int64) for name in ("at", "end", "next")),
    *((name, np.float64) for name in ("now", "offset")),
]


class Script(NamedTuple):
    """Block b has the `code` from `starts[b]` to the next start. `cursors` are their first values.

    A cursor that starts below zero has so many posts in hand, as a FIFO has free slots.
    """

    code: Records
    starts: Indices
    tallies: int
    cursors: Indices
    ways: Sequence[Sequence[Links]]

    def run(self, fabric: Fabric, size: int) -> tuple[float, float]:
        """When the last message arrives or the last block ends, and the busiest link's work."""
        code, kinds = self.code, self.code["kind"]
        loops, sends = code[kinds == REPEAT], kinds == SEND
        turns = int(np.ceil(loops["part"] * size / loops["unit"]).max(initial=1))
        posting = sends | (kinds == POST)
        firsts, counts = code["tally"][posting], code["count"][posting]
        changes = np.bincount(firsts, minlength=self.tallies + 1)
        changes -= np.bincount(firsts + counts, minlength=self.tallies + 1)
        ends = np.cumsum(np.cumsum(changes[:-1]) * turns)
        tallies, blocks = np.zeros(self.tallies, _TALLY), np.zeros(len(self.starts) - 1, _BLOCK)
        tallies["first"][1:], tallies["waiter"] = ends[:-1], -1
        blocks["at"], blocks["end"] = self.starts[:-1], self.starts[1:]
        blocks["next"][:-1], blocks["next"][-1:] = np.arange(1, len(blocks)), -1
        traffic = Traffic.on(fabric, self.ways, int(sends.sum()) * turns)
        posts, cursors = np.zeros(int(ends[-1])), self.cursors.copy()
        last = _execute(code, blocks, tallies, posts, cursors, traffic, float(size))
        if (blocks["at"] < blocks["end"]).any():
            raise ProgramFault("deadlock", "the program deadlocks at this size")
        return max(last, float(blocks["now"].max())), float(traffic.links["busy"].max())


@helper
def _post(
    tallies: Records, which: int, blocks: Records, posts: Floats, time: float, ready: int
) -> int:
    """No post overtakes the one before. Its waiters join the `ready` list, whose head returns."""
    tally = tallies[which]
    at = tally.first + tally.posts
    posts[at] = max(time, posts[at - 1]) if tally.posts else time
    tally.posts += 1
    while tally.waiter >= 0:
        woken = tally.waiter
        tally.waiter, blocks[woken].next = blocks[woken].next, ready
        ready = woken
    return ready


@kernel(
    compile_seconds=2,
    steps=lambda code, traffic: 300 * len(traffic.times) + 30 * len(code),
    indexes_only=True,
)
def _execute(
    code: Records,
    blocks: Records,
    tallies: Records,
    posts: Floats,
    cursors: Indices,
    traffic: Traffic,
    size: float,
) -> float:
    """Run until nothing can move, and return when the last message arrived."""
    ready, under_way, sent, last = 0, 0, 0, 0.0
    while ready >= 0 or under_way:
        if ready < 0:
            if cross(traffic, under_way):
                message = traffic.messages[traffic.heads[0]]
                drop_least(traffic.times, traffic.heads, 0, under_way)
                under_way, last, line = under_way - 1, max(last, message.tail), code[message.owner]
                for tally in range(line.tally, line.tally + line.count):
                    ready = _post(tallies, tally, blocks, posts, message.tail, ready)
            continue
        number, block = ready, blocks[ready]
        ready = block.next
        while block.at < block.end:
            line = code[block.at]
            if line.kind == TAKE:
                counted, needed = tallies[line.tally], cursors[line.cursor] + line.count
                if counted.posts < needed:
                    block.next, counted.waiter = counted.waiter, number
                    break
                cursors[line.cursor] = needed
                if needed > 0:
                    block.now = max(block.now, posts[counted.first + needed - 1] + line.delay)
            elif line.kind == POST:
                ready = _post(tallies, line.tally, blocks, posts, block.now + line.delay, ready)
            elif line.kind == SEND:
                amount = max(0.0, min(line.unit, line.part * size - block.offset)) * line.factor
                send(traffic, under_way, sent, block.at, line.way, amount, block.now + line.delay)
                under_way, sent = under_way + 1, sent + 1
                cursors[line.cursor] += 1
            elif line.kind == PAUSE:
                block.now += line.delay
            elif block.offset + line.unit + _ROUNDING_BYTES < line.part * size:
                block.offset += line.unit
                block.at -= line.count + 1
            else:
                block.offset = 0.0
            block.at += 1
    return last


@dataclass
class Passes:
    """A program that repeats itself for each `span` bytes of the message, in so many `messages`.

    `script` gives its blocks for a message of some size.
    """

    fabric: Fabric
    span: int
    messages: int
    script: Callable[[float], Script]
    _runs: dict[int, tuple[float, float]] = field(default_factory=dict)

    def seconds(self, size: int, most_messages: int = MAX_MESSAGES) -> float:
        """Simulate as many passes as may be, and carry on at the rate of the last of them."""
        passes = max(2, most_messages // max(1, self.messages))
        if size <= (passes + passes // 2) * self.span:
            return self._run(size)[0]
        (fewer, _), (more, busiest) = (self._run(n * self.span) for n in (passes // 2, passes))
        period = max((more - fewer) / (passes - passes // 2), busiest / passes)
        return more + (size / self.span - passes) * period

    def _run(self, size: int) -> tuple[float, float]:
        if size not in self._runs:
            self._runs[size] = self.script(size).run(self.fabric, size)
        return self._runs[size]


def together(programs: Sequence[tuple[Passes, float]]) -> Passes:
    """Programs on ranks of one topology that start at once, each with its part of the message."""

    def script(size: float) -> Script:
        codes, starts, cursors = [], [np.zeros(1, np.int64)], list[Indices]()
        ways, tallies, counted = list[Sequence[Links]](), 0, 0
        for passes, part in programs:
            own = passes.script(size * part)
            codes.append(code := own.code.copy())
            code["part"] *= part
            code["tally"] += tallies
            code["cursor"] += counted
            code["way"] += len(ways)
            starts.append(starts[-1][-1] + own.starts[1:])
            cursors.append(own.cursors)
            ways += own.ways
            tallies, counted = tallies + own.tallies, counted + len(own.cursors)
        joined = np.concatenate
        return Script(joined(codes), joined(starts), tallies, joined(cursors), ways)

    span = max(round(own.span / part) for own, part in programs)
    messages = sum(round(own.messages * span * part / own.span) for own, part in programs)
    return Passes(programs[0][0].fabric, span, messages, script)
