"""Whether each runtime would load and launch an MSCCL file, by the rules in its source."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, pairwise

from tightcut.instances.collective.problem import Collective
from tightcut.instances.errors import quoted
from tightcut.instances.markup import Element
from tightcut.runtimes.collective.chunks import (
    INPUT,
    OUTPUT,
    SCRATCH,
    LimitError,
    Shape,
    over_limit,
)
from tightcut.runtimes.collective.msccl import program as msccl
from tightcut.runtimes.collective.msccl.program import DIALECTS, Algorithm, Dialect, Gpu
from tightcut.runtimes.long_work import watched

# A comment, or the start of other markup that is no element, inside which nothing can be trusted.
_NOT_ELEMENT = re.compile(r"<!--.*?-->|<\?|<!", re.DOTALL)
_DECLARATIONS = {"<?": "an XML declaration", "<!": "a DOCTYPE or CDATA"}
_TAG = re.compile(r'<(?:[^<>"\']++|"[^"]*+"|\'[^\']*+\')*+>')
_PLAIN_TAG = r'[^\s>]++(?: ++[^\s=>]++="[^"]*+")*+ *+/?>'
_OTHER_TAG = re.compile(f"<(?!{_PLAIN_TAG})")
_TAG_SYNTAX = {
    r"'": "a value in single quotes",
    r"\n[^=\n]*=": "a line break between attributes",
    r"\s=|=\s": "a space around =",
}
_MOST_ATTRIBUTES = 16  # The runtimes' reader has arrays of fixed size for these.
_LONGEST_VALUE = 254  # Likewise.

IN_PLACE_ALLTOALL = (
    "MSCCL never runs an all-to-all in place, and would take the file for out-of-place calls, "
    "whose results would be wrong"
)

_Reasons = Iterator[str | LimitError]


def refusals(
    text: str, root: Element, algorithm: Algorithm, shape: Shape, *, is_plain: bool = True
) -> dict[str, str | None]:
    """For each runtime, the first reason why it would not run the file, or None.

    A file `is_plain` unless it is compressed, has a byte-order mark or is not in UTF-8.
    """
    shared = next(_syntax(text, root, is_plain), None) or next(_any_dialect(algorithm, shape), None)
    reasons = {
        name: shared or next(_one_dialect(algorithm, shape, dialect), None)
        for name, dialect in DIALECTS.items()
    }
    return {name: str(reason) if reason else None for name, reason in reasons.items()}


def exceeded_limit(algorithm: Algorithm, shape: Shape, dialect: Dialect) -> LimitError | None:
    """The first reason why one runtime would not run the algorithm, however it is written."""
    reasons = chain(_one_dialect(algorithm, shape, dialect), _any_dialect(algorithm, shape))
    first = next(reasons, None)
    return LimitError(first) if isinstance(first, str) else first


def _over(limit: str, needed: int, most: int) -> _Reasons:
    if needed > most:
        yield over_limit(limit, needed, most)


def _syntax(text: str, root: Element, is_plain: bool) -> _Reasons:
    if not is_plain:
        yield "its reader takes plain text only, without a byte-order mark"
    for found in _NOT_ELEMENT.finditer(text):
        if found[0] in _DECLARATIONS:
            yield f"its reader refuses {_DECLARATIONS[found[0]]}"
            return
    for element in root.walk():
        if element.texts:
            yield f"line {element.line}: its reader refuses text between elements"
        if len(element.attributes) > _MOST_ATTRIBUTES:
            yield f"line {element.line}: its reader keeps only {_MOST_ATTRIBUTES} attributes"
    bare = _NOT_ELEMENT.sub("", text)
    if "\t" in bare:
        yield "its reader refuses a tab"
    for start in _OTHER_TAG.finditer(bare):
        tag = _TAG.match(bare, start.start())
        outside_values = re.sub('"[^"]*"', '""', tag[0] if tag else "")
        for mark, what in _TAG_SYNTAX.items():
            if re.search(mark, outside_values):
                yield f"its reader refuses {what}"
    longest = max(map(len, root.attributes.values()))
    yield from _over("characters in a value", longest, _LONGEST_VALUE)


def _any_dialect(algorithm: Algorithm, shape: Shape) -> _Reasons:
    for rank, gpu in enumerate(watched(algorithm.gpus, 16)):
        elements = 1 + shape.ranks + sum(1 + len(block.steps) for block in gpu.blocks)
        yield from _over("XML elements per GPU", elements, msccl.MAX_ELEMENTS)
        for peers in ([b.send for b in gpu.blocks], [b.receive for b in gpu.blocks]):
            pairs = zip(gpu.blocks, peers, strict=True)
            most = max(Counter(b.channel for b, peer in pairs if peer >= 0).values(), default=0)
            yield from _over("blocks per channel", most, msccl.MAX_BLOCKS_PER_CHANNEL)
        yield from _order_of_steps(rank, gpu)
    for rank, gpu in enumerate(watched(algorithm.gpus, 16)):
        yield from _fields_of_steps(rank, gpu)


def _fields_of_steps(rank: int, gpu: Gpu) -> _Reasons:
    sizes = dict(zip((INPUT, OUTPUT, SCRATCH), gpu.sizes, strict=True))
    for number, block in enumerate(gpu.blocks):
        for position, (operation, source, target, length, after, _) in enumerate(block.steps):
            if length > msccl.MAX_COUNT:
                yield over_limit("chunks in a step", length, msccl.MAX_COUNT)
            if after and after[0] > msccl.MAX_DEPENDED_BLOCK:
                cause = f"depid is over the limit of {msccl.MAX_DEPENDED_BLOCK}"
                yield f"{_where(rank, number, position)}: {cause}"
            for (buffer, chunk), users in ((source, msccl.READING), (target, msccl.WRITING)):
                if chunk > msccl.MAX_OFFSET and operation in users:
                    yield over_limit("chunks in a buffer", chunk, msccl.MAX_OFFSET)
                if not -1 <= chunk < sizes[buffer] and operation in users and operation != "rrc":
                    cause = "an offset lies outside the size that its gpu declares"
                    yield f"{_where(rank, number, position)}: {cause}"


def _where(rank: int, block: int, position: int) -> str:
    return f"gpu {rank} tb {block} step {position}"


def _order_of_steps(rank: int, gpu: Gpu) -> _Reasons:
    for number, block in enumerate(gpu.blocks):
        run = 1
        for position, (before, step) in enumerate(pairwise(block.steps), 1):
            if before.operation != "nop" and not before.operation == step.operation == "re":
                run = 1
                continue
            where = _where(rank, number, position)
            follows_wait = before.operation == "nop" and before.after
            if follows_wait and step.operation != "nop" and not step.after:
                yield f"{where}: a step after a nop needs a dependency of its own"
            is_fused = (
                before.operation == step.operation == "re"
                and (before.target, before.source.buffer) == (step.target, step.source.buffer)
                and not (step.after or before.is_awaited)
            )
            run = run + 1 if is_fused else 1
            if is_fused and before.length != step.length:
                yield f"{where}: fused reductions differ in cnt"
            yield from _over("reductions fused in a row", run, msccl.MAX_FUSED_REDUCTIONS)


def _one_dialect(algorithm: Algorithm, shape: Shape, dialect: Dialect) -> _Reasons:
    attributes = algorithm.attributes
    for name in ("name",) if dialect.is_original else ("outofplace", "minBytes", "maxBytes"):
        if name not in attributes:
            yield f"<algo> lacks the attribute {name}"
    if attributes["coll"] != (word := dialect.word_for(shape.collective)):
        yield f"coll must be spelt {quoted(word)}"
    blocks = [block for gpu in algorithm.gpus for block in gpu.blocks]
    most_steps = max((len(block.steps) for block in blocks), default=0)
    most_blocks = max(len(gpu.blocks) for gpu in algorithm.gpus)
    yield from _over("steps per block", most_steps, dialect.steps)
    yield from _over("blocks per GPU", most_blocks, dialect.blocks)
    yield from _over("channels", algorithm.number("nchannels"), dialect.channels)
    fused = {step.operation for block in blocks for step in block.steps} & {*msccl.FUSED}
    if fused and not dialect.has_fused:
        yield f"fused operations ({', '.join(sorted(fused))}) fail at launch from ROCm 6.1 on"
    if dialect.is_original:
        if shape.collective is Collective.ALLTOALL and shape.in_place:
            yield IN_PLACE_ALLTOALL
        for (inputs, outputs, _), _ in algorithm.gpus:
            if inputs not in (0, shape.size(INPUT)) or outputs not in (0, shape.size(OUTPUT)):
                yield "i_chunks or o_chunks does not agree with nchunksperloop"
        if algorithm.number("nthreads") % 32:
            yield "nthreads must be a multiple of 32"
        if algorithm.number("maxBytes", 1) == 0:
            yield "it loads, but a maxBytes of 0 matches no size"
    elif not (algorithm.number("inplace") or algorithm.number("outofplace")):
        yield "it loads, but allows neither in-place nor out-of-place calls"
