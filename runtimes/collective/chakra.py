"""Chakra execution traces for ASTRA-sim: one for each rank, of sends, receives and additions.

A trace is a run of protobuf records, each after its length. The few fields are written directly.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

from tightcut.instances.collective.problem import Problem
from tightcut.instances.collective.timing import TimeModel
from tightcut.runtimes.collective.chunks import over_limit
from tightcut.schedules.collective.messages import Messages
from tightcut.schedules.collective.schedule import Schedule

MAX_TRANSFERS = 5_000_000  # All the traces are built in memory.
_USUAL_TRANSFERS = 200_000  # The most that the default number of chunks may make.

_COMPUTE, _SEND, _RECEIVE = 4, 5, 6  # Chakra's types of node.
_NAMES = {_COMPUTE: b"add", _SEND: b"send", _RECEIVE: b"recv"}
_DURATION = 7  # The field of a node's microseconds.
_INT32, _INT64, _STRING = 7, 9, 29  # The fields of an attribute's value.
_VALUE_FIELDS = {"comm_size": _INT64, "comm_type": _INT64, "schema": _STRING}
_SCHEMA = "1.0.2-chakra.0.0.4"


def usual_chunks(schedule: Schedule, wanted: int) -> int:
    """The default number of chunks: `wanted`, or fewer if that would make the traces huge."""
    return max(1, min(wanted, _USUAL_TRANSFERS // schedule.route_uses))


def to_traces(
    problem: Problem,
    schedule: Schedule,
    model: TimeModel,
    size: int,
    chunks: int,
    period: float,
    filling: float,
    on_step: Callable[[float], None],
) -> list[bytes]:
    """For a message of `size` bytes, pipelined in `chunks`. Each transfer has its own tag.

    ASTRA-sim ends a send only when it has arrived, so a chunk's send waits not for the last
    chunk's but for the one a window before, which covers the slowest route's delay. While the
    pipeline is `filling`, chunks enter `period` seconds apart, and then at the network's own pace.
    """
    messages, delays = Messages(problem, schedule), model.link_delays(problem.topology)
    routes = messages.links_by_path()
    window = max(  # Its switches store and forward, which takes up to a period for each link.
        len(links) + math.ceil(sum(delays[link] for link in links) / period) for links in routes
    )
    if (count := len(messages.parts) * chunks) > MAX_TRANSFERS:
        raise over_limit("transfers in a trace", count, MAX_TRANSFERS)
    rank_of = {node: rank for rank, node in enumerate(problem.topology.ranks)}
    ends = [(rank_of[path[0]], rank_of[path[-1]]) for path in messages.distinct_paths]
    rates = [  # In bytes a nanosecond, which are GB/s.
        [float(problem.topology.links[link].bandwidth) for link in links] for links in routes
    ]
    amounts = [
        _cut(round(part * size), chunks, min(rates[path]))
        for part, path in zip(messages.parts, messages.paths, strict=True)
    ]
    traces = [_Trace() for _ in rank_of]
    sends: dict[tuple[int, int], int] = {}
    for chunk in range(chunks):
        on_step(chunk / chunks)
        arrivals: dict[int, list[int]] = defaultdict(list)
        labels = []
        for message, stop in enumerate(messages.targets):
            sender, receiver = ends[messages.paths[message]]
            tag = chunk * len(messages.parts) + message
            labels.append({"comm_size": amounts[message][chunk], "comm_tag": tag})
            node = traces[receiver].add(_RECEIVE, [], {"comm_src": sender, **labels[-1]})
            if messages.adds[message]:
                node = traces[receiver].add(_COMPUTE, [node], {})
            arrivals[stop].append(node)
        for earlier, later in messages.follows:
            arrivals[later] += arrivals[earlier]
        for message, (stop, path) in enumerate(zip(messages.sources, messages.paths, strict=True)):
            sender, receiver = ends[path]
            slot = message, chunk % window
            needs = arrivals[stop] + ([sends[slot]] if slot in sends else [])
            if 0 < chunk * period <= filling and not arrivals[stop]:
                needs.append(traces[sender].timer(round(chunk * period * 1e9)))
            if not needs and amounts[message][chunk] <= rates[path][0]:
                needs.append(traces[sender].timer(1))  # An event at time 0 fails an assertion.
            sends[slot] = traces[sender].add(
                _SEND, needs, {"comm_dst": receiver, **labels[message]}
            )
    return [trace.finished() for trace in traces]


def _cut(total: int, chunks: int, rate: float) -> list[int]:
    """A message's chunks, as even as they can be if each takes whole nanoseconds at this `rate`.

    ASTRA-sim rounds each transfer's time down to those, so even chunks would overrun the link.
    """
    amounts, sent = [], 0
    for chunk in range(1, chunks):
        due = total * chunk // chunks - sent
        amounts.append(max(1, min(due, int(due // rate * rate) + 1)))
        sent += amounts[-1]
    return [*amounts, max(1, total - sent)]


class _Trace:
    def __init__(self) -> None:
        self._records = [_field(1, b"0.0.4") + _field(2, _attribute("schema", _SCHEMA.encode()))]
        self._ticks: list[int] = []
        self._timers: dict[int, int] = {}

    def timer(self, nanoseconds: int) -> int:
        """A node that ends at this time. One lasts whole microseconds, or with none 1 ns."""
        if nanoseconds not in self._timers:
            whole, rest = divmod(max(1, nanoseconds), 1000)
            while len(self._ticks) < rest:
                self._ticks.append(self.add(_COMPUTE, self._ticks[-1:], {}, b"wait"))
            before = self._ticks[max(0, rest - 1) : rest]
            if whole:
                before = [self.add(_COMPUTE, before, {}, b"wait")]
                self._records[-1] += _field(_DURATION, whole)
            (self._timers[nanoseconds],) = before
        return self._timers[nanoseconds]

    def add(
        self, kind: int, needs: Sequence[int], attributes: Mapping[str, int], name: bytes = b""
    ) -> int:
        """Add a node, and return its id."""
        number, name = len(self._records) - 1, name or _NAMES[kind]
        record = _field(1, number) + _field(2, name) + _field(3, kind)
        if needs:
            record += _field(5, b"".join(map(_varint, needs)))
        if kind != _COMPUTE:
            attributes = {**attributes, "comm_type": kind}
        for key, value in attributes.items():
            record += _node_attribute(key, value)
        self._records.append(record)
        return number

    def finished(self) -> bytes:
        if len(self._records) == 1:  # ASTRA-sim needs a node even of a rank with nothing to do.
            self.add(_COMPUTE, [], {})
        return b"".join(_varint(len(record)) + record for record in self._records)


@lru_cache(maxsize=1 << 16)
def _node_attribute(name: str, value: int) -> bytes:
    return _field(10, _attribute(name, value))


def _attribute(name: str, value: int | bytes) -> bytes:
    return _field(1, name.encode()) + _field(_VALUE_FIELDS.get(name, _INT32), value)


def _field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number * 8) + _varint(value)
    return _varint(number * 8 + 2) + _varint(len(value)) + value


def _varint(number: int) -> bytes:
    digits = bytearray()
    while number >= 128:
        digits.append(number & 127 | 128)
        number >>= 7
    return bytes([*digits, number])
