"""Per-layer workloads of ASTRA-sim: its text format, and one rank's Chakra execution trace.

Both give what a single NPU computes and sends under one strategy. Neither has a pipeline.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from tightcut.instances.errors import InputError, choose, located, quoted
from tightcut.instances.exact import exact, whole
from tightcut.instances.training.step import Exchange

_CYCLE = Fraction(1, 10**9)  # The text format counts cycles, which we take to be nanoseconds.
_COLUMNS = 12
_MAX_NUMBER = 10**18
_LOOPS = re.compile(r"(DATA|MODEL|MICRO|HYBRID_[A-Z_]+)\b", re.IGNORECASE)

# From Chakra's schema: kinds of node, collectives, and the numbers of fields.
_COMPUTE, _SEND, _RECEIVE, _COLLECTIVE = 4, 5, 6, 7
_COLLECTIVES = {
    0: Exchange.ALLREDUCE,
    2: Exchange.ALLGATHER,
    6: Exchange.ALLTOALL,
    7: Exchange.REDUCE_SCATTER,
}
_BARRIER = 9
_ID, _NAME, _KIND, _DEPENDENCIES, _MICROSECONDS, _ATTRIBUTE = 1, 2, 3, 5, 7, 10
_PLAIN_INTEGERS = (7, 9, 11, 13, 27)  # The fields of an attribute that hold one as it is.


class Call(NamedTuple):
    """One collective, of `size` bytes from each NPU. It is of weight gradients or activations."""

    exchange: Exchange
    size: int
    is_of_weights: bool


@dataclass(frozen=True)
class Profile:
    """One NPU's iteration: its seconds of `compute`, and its `calls`.

    `mp` is the size of a model-parallel group if the file states it, and 0 for the whole wafer.
    """

    name: str
    compute: Fraction
    calls: tuple[Call, ...]
    mp: int | None
    assumption: str


class _Layer(NamedTuple):
    """The forward pass, the input gradient and the weight gradient, and then the update."""

    cycles: tuple[Fraction, ...]
    calls: tuple[Call | None, ...]


def is_text_workload(text: str) -> bool:
    return bool(_LOOPS.match(next(_rows(text), (0, [""]))[1][0]))


def read_text_workload(name: str, text: str) -> Profile:
    """A line with the training loop, one with the number of layers, and one for each layer."""
    (_, header), *rows = _rows(text)
    if not rows or len(rows[0][1]) != 1:
        raise InputError("the second line must be the number of layers")
    count = whole(rows.pop(0)[1][0], "the number of layers", 1, 10**6)
    if len(rows) != count:
        raise InputError(f"the second line says {count:,} layers, but {len(rows):,} follow")
    layers = []
    for line, cells in rows:
        with located(f"line {line}"):
            layers.append(_layer(cells))
    loop = header[0].upper()
    mp = {"DATA": 1, "MICRO": 1, "MODEL": 0}.get(loop, 1 if "DLRM" in loop else None)
    if stated := _after(header, "model_parallel_NPU_group:"):
        mp = whole(stated[0], "model_parallel_NPU_group", 1, 10**6)
    again = [layers[index] for index in _recomputed(header, count)]
    cycles = sum(sum(one.cycles) for one in layers) + sum(one.cycles[0] for one in again)
    # A loop makes only its own kinds of call, whatever else the columns hold.
    used = {"DATA": slice(2, 3), "MICRO": slice(2, 3), "MODEL": slice(2)}.get(loop, slice(3))
    calls = [call for one in layers for call in one.calls[used]] + [one.calls[0] for one in again]
    compute = Fraction(0) if loop == "MICRO" else cycles * _CYCLE
    return Profile(name, compute, tuple(filter(None, calls)), mp, "a cycle takes 1 ns")


def _rows(text: str) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(text.splitlines(), 1):
        if (cells := line.split()) and not cells[0].startswith("#"):
            yield number, cells


def _layer(cells: Sequence[str]) -> _Layer:
    if len(cells) not in (_COLUMNS, _COLUMNS + 1):  # One loop adds each layer's own parallelism.
        raise InputError(f"a layer has {_COLUMNS} columns, and this has {len(cells)}")
    cycles = tuple(exact(cells[column], "a compute time") for column in (2, 5, 8, 11))
    if not all(0 <= count <= _MAX_NUMBER for count in cycles):
        raise InputError(f"a compute time must be from 0 to {_MAX_NUMBER:.0e} cycles")
    calls: list[Call | None] = []
    for column in (3, 6, 9):
        size = whole(cells[column + 1], "a size in bytes", 0, _MAX_NUMBER)
        if cells[column].upper() == "NONE":
            calls.append(None)
        elif (exchange := choose(Exchange, cells[column], "collective")) in _COLLECTIVES.values():
            calls.append(Call(exchange, size, is_of_weights=column == 9))
        else:
            raise InputError(f"{quoted(cells[column])} is not a collective")
    return _Layer(cycles, tuple(calls))


def _after(header: Sequence[str], key: str) -> Sequence[str]:
    return header[header.index(key) + 1 :] if key in header else []


def _recomputed(header: Sequence[str], layers: int) -> Iterator[int]:
    """At each initiating layer, the forward pass is repeated from the checkpoint before it."""

    def numbers(key: str) -> list[int]:
        count, *rest = _after(header, key) or ["0"]
        return [whole(one, key, 0, layers - 1) for one in rest[: whole(count, key, 0, layers)]]

    checkpoints = numbers("checkpoints:")
    for end in numbers("checkpoint_initiates:"):
        yield from range(max((start for start in checkpoints if start <= end), default=end), end)


def read_chakra_trace(name: str, data: bytes) -> Profile:
    """Protobuf records, each after its length: the metadata, and then the nodes.

    Chakra's converter names a weight gradient's node BWD_WG, and a collective that waits for one
    is of weights. Without such names, all collectives are taken to be among the replicas.
    """
    records, position = [], 0
    while position < len(data):
        record, position = _chunk(data, position)
        records.append(record)
    nodes = [_fields(record) for record in records[1:]]
    gradients = {
        _last(n, _ID) for n in nodes if any(b"BWD_WG" in _bytes(x) for x in n.get(_NAME, ()))
    }
    microseconds, calls = 0, []
    for node in nodes:
        attributes, kind = dict(map(_attribute, node.get(_ATTRIBUTE, ()))), _last(node, _KIND)
        if kind in (_SEND, _RECEIVE):
            raise InputError("the trace has sends or receives; only collectives are modelled")
        if attributes.get(b"is_cpu_op"):
            continue
        if kind == _COMPUTE:
            microseconds += _last(node, _MICROSECONDS)
        elif kind == _COLLECTIVE and (code := attributes.get(b"comm_type", 0)) != _BARRIER:
            if code not in _COLLECTIVES:
                known = ", ".join(_COLLECTIVES.values())
                raise InputError(f"node {_last(node, _ID)} is a collective other than {known}")
            is_of_weights = not gradients or not gradients.isdisjoint(_dependencies(node))
            calls.append(Call(_COLLECTIVES[code], attributes.get(b"comm_size", 0), is_of_weights))
    if not (microseconds or calls):
        raise InputError("the trace has neither compute times nor collectives")
    mp = 1 if all(call.is_of_weights for call in calls) else None
    assumption = "the trace is one iteration" + (
        "" if gradients else ", with only data parallelism"
    )
    return Profile(name, Fraction(microseconds, 10**6), tuple(calls), mp, assumption)


_Fields = dict[int, list[int | bytes]]


def _damaged() -> InputError:
    return InputError("this is not a whole Chakra trace; it is cut off, or in another format")


def _varint(data: bytes, position: int) -> tuple[int, int]:
    number = 0
    for count, byte in enumerate(data[position : position + 10]):
        number |= (byte & 127) << 7 * count
        if byte < 128:
            return number, position + count + 1
    raise _damaged()


def _chunk(data: bytes, position: int, length: int | None = None) -> tuple[bytes, int]:
    if length is None:
        length, position = _varint(data, position)
    if position + length > len(data):
        raise _damaged()
    return data[position : position + length], position + length


def _fields(record: bytes) -> _Fields:
    fields: _Fields = {}
    position = 0
    while position < len(record):
        tag, position = _varint(record, position)
        if tag & 7 not in (0, 1, 2, 5):
            raise _damaged()
        length = {1: 8, 5: 4}.get(tag & 7)
        found = _chunk(record, position, length) if tag & 7 else _varint(record, position)
        fields.setdefault(tag >> 3, []).append(found[0])
        position = found[1]
    return fields


def _last(fields: _Fields, number: int) -> int:
    if not isinstance(value := fields.get(number, [0])[-1], int):
        raise _damaged()
    return value


def _bytes(value: int | bytes) -> bytes:
    if isinstance(value, int):
        raise _damaged()
    return value


def _attribute(record: int | bytes) -> tuple[bytes, int]:
    fields = _fields(_bytes(record))
    return _bytes(fields.get(1, [b""])[-1]), max(_last(fields, one) for one in _PLAIN_INTEGERS)


def _dependencies(node: _Fields) -> Iterator[int]:
    for value in node.get(_DEPENDENCIES, ()):
        if isinstance(value, int):
            yield value
            continue
        position = 0
        while position < len(value):
            number, position = _varint(value, position)
            yield number
