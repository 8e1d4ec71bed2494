"""Messages on links, for kernels: the time model in which schedules are simulated.

A rank spends the overhead on each message, one at a time for each of its links. A link serves
messages in the order in which their heads reach it, and is busy for bytes / bandwidth with each.
Switches cut through. The messages of one `way` take its routes in turn.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tightcut.runtimes.collective.network import Fabric, Links
from tightcut.solvers.kernel import Floats, Indices, helper, subroutine

Records = NDArray[Any]

_LINK = [(name, np.float64) for name in ("pace", "delay", "overhead", "free", "sendable", "busy")]
# Its routes are those from `first` to below `last`, and `turn` is the next to be taken.
_WAY = [(name, np.int64) for name in ("first", "last", "turn")]
# Its head is at `path[at]`, of the links from `start` to below `end`. `owner` is the sender's.
_MESSAGE = [
    *((name, np.int32) for name in ("start", "at", "end", "owner")),
    *((name, np.float64) for name in ("size", "tail")),
]


class Traffic(NamedTuple):
    """One run's state. `times` and `heads` are a heap of the messages that are under way."""

    links: Records
    ways: Records
    starts: Indices
    path: Indices
    messages: Records
    times: Floats
    heads: Indices

    @classmethod
    def on(cls, fabric: Fabric, ways: Sequence[Sequence[Links]], messages: int) -> "Traffic":
        links = np.zeros(len(fabric.pace), _LINK)
        links["pace"], links["delay"], links["overhead"] = (
            fabric.pace,
            fabric.delay,
            fabric.overhead,
        )
        routes, table = [*chain.from_iterable(ways)], np.zeros(len(ways), _WAY)
        table["last"] = np.cumsum([*map(len, ways)])
        table["first"][1:] = table["turn"][1:] = table["last"][:-1]
        starts = np.cumsum([0, *map(len, routes)], dtype=np.int64)
        path = np.fromiter(chain.from_iterable(routes), np.int64)
        heap = np.zeros(messages), np.zeros(messages, np.int64)
        return cls(links, table, starts, path, np.zeros(messages, _MESSAGE), *heap)


@subroutine
def push(keys: Floats, items: Indices, base: int, length: int, key: float, item: int) -> None:
    """Add to the binary heap that has `length` entries from `base` on. Lesser items win ties."""
    while length:
        parent = base + (length - 1) // 2
        if keys[parent] < key or (keys[parent] == key and items[parent] < item):
            break
        keys[base + length], items[base + length] = keys[parent], items[parent]
        length = parent - base
    keys[base + length], items[base + length] = key, item


@subroutine
def replace_least(
    keys: Floats, items: Indices, base: int, length: int, key: float, item: int
) -> None:
    at, end = base, base + length
    while 2 * at - base + 1 < end:
        child = 2 * at - base + 1
        other = child + 1
        if other < end and (
            keys[other] < keys[child]
            or (keys[other] == keys[child] and items[other] < items[child])
        ):
            child = other
        if key < keys[child] or (key == keys[child] and item < items[child]):
            break
        keys[at], items[at] = keys[child], items[child]
        at = child
    keys[at], items[at] = key, item


@helper
def drop_least(keys: Floats, items: Indices, base: int, length: int) -> None:
    last = base + length - 1
    replace_least(keys, items, base, length - 1, keys[last], items[last])


@helper
def send(
    traffic: Traffic, under_way: int, number: int, owner: int, way: int, size: float, now: float
) -> None:
    """Start the message of this `number`, while so many others are `under_way`."""
    routes, message = traffic.ways[way], traffic.messages[number]
    message.start = message.at = traffic.starts[routes.turn]
    message.end = traffic.starts[routes.turn + 1]
    message.owner, message.size, message.tail = owner, size, now
    routes.turn = routes.turn + 1 if routes.turn + 1 < routes.last else routes.first
    push(traffic.times, traffic.heads, 0, under_way, now, number)


@helper
def cross(traffic: Traffic, under_way: int) -> bool:
    """Put the earliest message on its next link. If that is its last, it stays atop the heap."""
    head, number = traffic.times[0], traffic.heads[0]
    message = traffic.messages[number]
    link = traffic.links[traffic.path[message.at]]
    if message.at == message.start:
        head = link.sendable = max(head, link.sendable) + link.overhead
    head, held = max(head, link.free), message.size * link.pace
    link.busy += held
    link.free = head + held
    message.tail = max(message.tail, link.free) + link.delay
    message.at += 1
    if message.at == message.end:
        return True
    replace_least(traffic.times, traffic.heads, 0, under_way, head + link.delay, number)
    return False
