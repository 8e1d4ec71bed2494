"""MSCCL XML as data, and what its three runtimes allow."""

import math
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import starmap
from operator import itemgetter
from typing import NamedTuple

from tightcut.instances.collective.problem import Collective
from tightcut.instances.errors import InputError, quoted
from tightcut.instances.exact import whole
from tightcut.instances.markup import Element
from tightcut.runtimes.collective.chunks import Place
from tightcut.runtimes.long_work import watched

# The limits that all three runtimes have in their source.
MAX_COUNT = 71  # Chunks in one step.
MAX_OFFSET = 32_767  # A signed 16-bit field.
MAX_DEPENDED_BLOCK = 127  # A signed byte.
MAX_BLOCKS_PER_CHANNEL = 32
MAX_ELEMENTS = 4095  # Of the XML, as one rank keeps them.
MAX_CHILDREN = 1024  # Of one element, and so also the most GPUs.
MAX_FUSED_REDUCTIONS = 16  # In a row, into one place.

MSCCL_MAX_FILES = 4  # That the original loads for a communicator.

# The types of step by what they do. r is receive, s send, c copy, and a second r reduce.
SENDING = ("s", "rcs", "rrs", "rrcs")
RECEIVING = ("r", "rcs", "rrs", "rrc", "rrcs")
READING = ("s", "rrs", "rrc", "rrcs", "cpy", "re")
WRITING = ("r", "rcs", "rrc", "rrcs", "cpy", "re")
FUSED = ("rcs", "rrs", "rrc", "rrcs")
OPERATIONS = frozenset([*SENDING, *RECEIVING, *READING, "nop"])

_STEP_ATTRIBUTES = itemgetter(
    "type", "srcbuf", "dstbuf", "s", "srcoff", "dstoff", "cnt", "depid", "deps", "hasdep"
)


class Protocol(NamedTuple):
    """A connection holds `slots` messages of at most `payload` bytes.

    Each byte of data is `inflation` bytes on the wire, since flags travel among the data.
    """

    slots: int
    payload: int
    inflation: float = 1

    @property
    def has_separate_flag(self) -> bool:
        return self.inflation == 1

    def chunks_per_message(self, chunk_bytes: float) -> int:
        return min(MAX_COUNT, max(1, self.payload // math.ceil(chunk_bytes)))


PROTOCOLS = {
    "Simple": Protocol(2, 2 << 20),
    "LL": Protocol(8, 32 << 10, 2),
    "LL128": Protocol(8, 576_000, 128 / 120),
}


class Dialect(NamedTuple):
    """The limits of a runtime: steps in a block, blocks on a GPU, channels."""

    name: str
    steps: int
    blocks: int
    channels: int
    has_fused: bool = True

    @property
    def is_original(self) -> bool:
        return self.name == "msccl"

    def word_for(self, collective: Collective) -> str:
        return collective.replace("-", "_" if self.is_original else "")


DIALECTS = {
    "msccl": Dialect("msccl", 256, 216, 32),
    "msccl-azure": Dialect("msccl-azure", 64, 1024, 32),
    "rccl": Dialect("rccl", 64, 64, 128, has_fused=False),
}


class Step(NamedTuple):
    """A step waits for `after` (block, position). If it `is_awaited`, it sets its block's flag."""

    operation: str
    source: Place
    target: Place
    length: int
    after: tuple[int, int] | None = None
    is_awaited: bool = False


class Block(NamedTuple):
    """`send` and `receive` are ranks, or -1."""

    send: int
    receive: int
    channel: int
    steps: list[Step]


class Gpu(NamedTuple):
    """`sizes` are those of the input, the output and the scratch, in chunks."""

    sizes: tuple[int, int, int]
    blocks: Sequence[Block]


class Algorithm(NamedTuple):
    attributes: Mapping[str, str]
    gpus: Sequence[Gpu]

    def number(self, name: str, default: int = 0) -> int:
        return c_integer(self.attributes[name]) if name in self.attributes else default


def releasing_steps(block: Block) -> list[int]:
    """Entry t is the position of the step whose flag ends a wait for step t, while there is one.

    A nop sets no flag, and the kernel does not count one that has no dependency.
    """
    releasing, counted = list[int](), 0
    for position, (operation, _, _, _, after, is_awaited) in enumerate(block.steps):
        if operation != "nop":
            counted += 1
            if is_awaited:
                releasing += [position] * (counted - len(releasing))
        elif after:
            counted += 1
    return releasing


def write_xml(algorithm: Algorithm) -> str:
    """In the narrow syntax that the runtimes read: no declaration, and spaces only."""
    attributes = " ".join(f'{name}="{value}"' for name, value in algorithm.attributes.items())
    lines = [f"<algo {attributes}>"]
    for rank, ((inputs, outputs, scratch), blocks) in enumerate(watched(algorithm.gpus, 16)):
        lines.append(
            f'  <gpu id="{rank}" i_chunks="{inputs}" o_chunks="{outputs}" s_chunks="{scratch}">'
        )
        for number, (send, receive, channel, steps) in enumerate(blocks):
            lines.append(f'    <tb id="{number}" send="{send}" recv="{receive}" chan="{channel}">')
            lines.append("".join(starmap(_step_xml, enumerate(steps))) + "    </tb>")
        lines.append("  </gpu>")
    return "\n".join([*lines, "</algo>", ""])


def _step_xml(position: int, step: Step) -> str:
    operation, (source, start), (target, end), length, after, is_awaited = step
    block, awaited = after or (-1, -1)
    return (
        f'      <step s="{position}" type="{operation}" srcbuf="{source}" srcoff="{start}" '
        f'dstbuf="{target}" dstoff="{end}" cnt="{length}" depid="{block}" deps="{awaited}" '
        f'hasdep="{1 if is_awaited else 0}"/>\n'
    )


@lru_cache(maxsize=1 << 12)
def c_integer(text: str) -> int:
    """As the runtimes read numbers: 010 is 8, 0x10 is 16, and other text is 0."""
    if text.isascii() and text.isdigit() and text[0] != "0" and len(text) < 19:
        return int(text)
    match = re.match(r"\s*([+-]?)(0[xX][0-9a-fA-F]{1,16}|0[0-7]{0,21}|[0-9]{1,19})", text)
    if not match:
        return 0
    base = 16 if match[2][:2].lower() == "0x" else 8 if match[2][0] == "0" else 10
    return int(match[1] + match[2], base)


def read_algorithm(root: Element) -> Algorithm:
    """The program in a parsed file. Raises `InputError` if no runtime could make one of it."""
    for name in ("proto", "nchannels", "nchunksperloop", "ngpus", "coll", "inplace"):
        root.required(name)
    gpus, count = [], whole(_number(root, "ngpus"), "ngpus", 2, MAX_CHILDREN)
    for gpu in watched(_numbered(root, "gpu", count), 16):
        blocks = [
            Block(
                _number(tb, "send"),
                _number(tb, "recv"),
                _number(tb, "chan"),
                [*map(_step, tb.tagged("step"))],
            )
            for tb in _numbered(gpu, "tb", len(gpu.tagged("tb")))
        ]
        sizes = _number(gpu, "i_chunks"), _number(gpu, "o_chunks"), _number(gpu, "s_chunks")
        gpus.append(Gpu(sizes, blocks))
    return Algorithm(root.attributes, gpus)


def _number(element: Element, name: str) -> int:
    return c_integer(element.required(name))


def _numbered(parent: Element, tag: str, count: int) -> list[Element]:
    children = sorted(parent.tagged(tag), key=lambda child: _number(child, "id"))
    if len(children) != count or any(_number(c, "id") != i for i, c in enumerate(children)):
        raise InputError(f"line {parent.line}: the <{tag}> ids must be 0 to {count - 1}, once each")
    return children


def _step(element: Element) -> Step:
    try:  # The runtimes demand `s`, and then go by the order in the file.
        operation, source, target, _, *numbers = _STEP_ATTRIBUTES(element.attributes)
    except KeyError as missing:
        element.required(missing.args[0])
        raise
    if operation not in OPERATIONS:
        raise InputError(
            f"line {element.line}: no runtime executes a step of type {quoted(operation)}"
        )
    for name, buffer in (("srcbuf", source), ("dstbuf", target)):
        if buffer not in ("i", "o", "s"):
            raise InputError(f"line {element.line}: {name} must be i, o or s, not {quoted(buffer)}")
    start, end, length, block, step, is_awaited = map(c_integer, numbers)
    after = (block, step) if block >= 0 else None
    return Step(operation, Place(source, start), Place(target, end), length, after, is_awaited != 0)
