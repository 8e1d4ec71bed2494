"""A program for a GPU runtime, with what is needed to describe, check and write it."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tightcut.instances.collective.problem import Collective, Problem
from tightcut.instances.collective.timing import MAX_BYTES, size_text
from tightcut.instances.errors import CheckError, option
from tightcut.runtimes.collective.chunks import (
    ChunkProgram,
    LimitError,
    Shape,
    over_limit,
)
from tightcut.runtimes.collective.inspection import (
    Inspection,
    Program,
    inspect_algorithm,
    inspect_program,
)
from tightcut.runtimes.collective.msccl import program as msccl
from tightcut.runtimes.collective.msccl.loaders import exceeded_limit
from tightcut.runtimes.collective.msccl.writer import Wiring, to_msccl
from tightcut.runtimes.collective.mscclpp.interpreter import threads_needed
from tightcut.runtimes.collective.mscclpp.plan import MAX_MIN_SIZE, MAX_REPETITIONS
from tightcut.runtimes.collective.mscclpp.switched import Boxes, switched_gpus
from tightcut.runtimes.collective.mscclpp.writer import Json, Layout
from tightcut.runtimes.collective.symbolic import MAX_THREADS
from tightcut.runtimes.collective.targets import Target

# Blocks spin while they wait, so all must be resident at once. An A100 has this many SMs.
MAX_RESIDENT_BLOCKS = 108
PLAN_ALIGNMENT = 16  # Bytes; the executor's default.
_ELEMENT_BYTES = 4  # Of float32. What divides into those divides into shorter ones too.
MSCCL_MAX_BYTES = 1 << 30  # By default, since MSCCL sets scratch aside for the largest size.
_PLAN_OFFSET_BYTES = 1 << 32  # MSCCL++ keeps offsets in 32 bits.
_PLAN_BLOCKS = 16  # By default. The model lets one block fill any link, but no real block can.
_MOST_BYTES_READ_BACK = 16 << 20  # Larger XML is checked as the data from which it is printed.


@dataclass(frozen=True)
class Settings:
    """What a program must be. It is tuned for `sizes`, least first. `hosts` has each rank's."""

    target: Target
    in_place: bool
    sizes: Sequence[int]
    hosts: Sequence[int]
    instances: int = 1
    protocols: Sequence[str] = ("Simple",)
    min_size: int = 0
    max_size: int | None = None
    max_blocks: int | None = None

    @property
    def unit(self) -> int:
        """A chunk's bytes are a multiple of this."""
        return PLAN_ALIGNMENT if self.target is Target.MSCCLPP else _ELEMENT_BYTES

    @property
    def block_limit(self) -> tuple[str, int]:
        """The tightest limit on a GPU's blocks, with its name."""
        limits = {"resident blocks per GPU": MAX_RESIDENT_BLOCKS}
        if self.target in msccl.DIALECTS:
            limits["blocks per GPU"] = msccl.DIALECTS[self.target].blocks
        if self.max_blocks:
            limits[f"blocks per GPU ({option('max_blocks')})"] = self.max_blocks
        return min(limits.items(), key=lambda item: item[1])


@dataclass(frozen=True)
class Draft:
    """A program. `figures` are its chunks, and the most blocks, steps and so on of any GPU.

    `sizes` say in words which calls it is used for. `checked` reads it back and interprets it.
    `serving` gives the same program for another least and most size, up to its `capacity`.
    """

    protocol: str
    figures: dict[str, int]
    sizes: list[str]
    program: Program
    inspected: Callable[[int | None], tuple[str, Inspection]]
    serving: Callable[[int, int], "Draft"]
    capacity: int = MAX_BYTES

    def checked(self, problem: Problem, target: Target) -> tuple[str, Inspection]:
        """Its text and what that does. A fault here is one of tightcut's own."""
        (operation,) = problem.operations
        text, inspection = self.inspected(
            operation.root if operation.collective.is_rooted else None
        )
        if cause := inspection.fault or inspection.refusals.get(target):
            raise CheckError(f"the exported program fails its check, so it is not written: {cause}")
        return text, inspection


def switched_draft(boxes: Boxes, lanes: int, slice_bytes: int, settings: Settings) -> Draft:
    """An allreduce by switch channels, with so many chunks and blocks for each rank."""
    ranks = sum(map(len, boxes))
    shape = Shape(Collective.ALLREDUCE, ranks, ranks * lanes, settings.in_place)
    gpus = switched_gpus(shape, boxes, slice_bytes, settings.block_limit[0])
    layout = Layout(1, lanes, slice_bytes if len(boxes) > 1 else _PLAN_OFFSET_BYTES)
    return plan_draft(gpus, shape, layout, settings)


def usual_blocks(settings: Settings) -> int:
    """How many blocks a plan has, if nothing needs more."""
    return min(_PLAN_BLOCKS * settings.instances, settings.block_limit[1])


def xml_draft(
    program: ChunkProgram, dialect: msccl.Dialect, wiring: Wiring, protocol: str, settings: Settings
) -> Draft:
    shape, usual = program.shape, max(MSCCL_MAX_BYTES, settings.sizes[-1]) * dialect.is_original
    largest = settings.max_size or usual
    attributes = {
        "name": f"tightcut_{dialect.word_for(shape.collective)}",
        "proto": protocol,
        "minBytes": str(settings.min_size),
        "maxBytes": str(largest + dialect.is_original),  # MSCCL alone leaves its upper end out.
    }
    algorithm = to_msccl(program, dialect, wiring, attributes)
    if limit := exceeded_limit(algorithm, shape, dialect):
        raise limit
    figures = {
        "chunks": shape.chunks,
        "stages": wiring.stages,
        "blocks": max(len(gpu.blocks) for gpu in algorithm.gpus),
        "steps": max(len(block.steps) for gpu in algorithm.gpus for block in gpu.blocks),
        "channels": algorithm.number("nchannels"),
    }
    only_copies = shape.collective in (Collective.ALLGATHER, Collective.BROADCAST)
    unit = "bytes" if dialect.is_original and only_copies else "elements"
    sizes = [_sizes(shape, settings.min_size, largest, shape.chunks, unit)]
    if shape.collective.is_divided and not dialect.is_original:
        strict = "ROCm 5.6 to 6.2" if dialect.name == Target.RCCL else "Azure's scheduler plug-in"
        sizes.append(f"with {strict}, a multiple of {shape.chunks * shape.ranks:,} elements")

    def inspected(root: int | None) -> tuple[str, Inspection]:
        if len(text := msccl.write_xml(algorithm)) > _MOST_BYTES_READ_BACK:
            return text, inspect_algorithm(algorithm, root, {})
        return text, inspect_program(text, shape.collective, root)

    def serving(least: int, most: int) -> Draft:
        return xml_draft(
            program, dialect, wiring, protocol, replace(settings, min_size=least, max_size=most)
        )

    return Draft(protocol, figures, sizes, algorithm, inspected, serving)


def plan_draft(gpus: list[Json], shape: Shape, layout: Layout, settings: Settings) -> Draft:
    longest = max(shape.chunks, gpus[0]["scratch_chunks"])
    chunk = min((_PLAN_OFFSET_BYTES - 1) // longest, MAX_REPETITIONS * layout.slice_bytes)
    most = chunk // PLAN_ALIGNMENT * PLAN_ALIGNMENT * shape.chunks
    if max(settings.min_size, settings.max_size or 0, settings.sizes[0]) > most:
        raise LimitError(f"byte offsets: they end at 4 GiB, so sizes may be at most {most:,}")
    if settings.min_size > MAX_MIN_SIZE:
        raise LimitError(f"{option('min_size')}: the loader reads it as an int, below 2 GiB")
    plan: dict[str, Any] = {
        "name": "",
        "collective": shape.collective.replace("-", ""),
        "protocol": "Simple",
        "inplace": shape.in_place,
        "reuse_resources": False,
        "buffer_alignment": PLAN_ALIGNMENT,
        "min_message_size": settings.min_size,
        "max_message_size": (largest := settings.max_size or most),
        "gpus": gpus,
    }
    if (threads := threads_needed(plan)) > MAX_THREADS:
        limit = "blocks and proxies that the check can follow"
        raise over_limit(limit, threads, MAX_THREADS)
    blocks = [block for gpu in gpus for block in gpu["threadblocks"]]
    figures = {
        "chunks": shape.chunks,
        "stages": layout.stages,
        "blocks": max(len(gpu["threadblocks"]) for gpu in gpus),
        "steps": max(sum(1 + len(op.get("ops", ())) for op in block["ops"]) for block in blocks),
    }
    sizes = _sizes(shape, settings.min_size, largest, shape.chunks * PLAN_ALIGNMENT, "bytes")

    def inspected(root: int | None) -> tuple[str, Inspection]:
        digest = hashlib.sha256(json.dumps(plan).encode()).hexdigest()[:12]
        # The executor caches plans by name.
        text = json.dumps(plan | {"name": f"tightcut_{plan['collective']}_{digest}"}) + "\n"
        return text, inspect_program(text, shape.collective, root)

    def serving(least: int, most: int) -> Draft:
        return plan_draft(gpus, shape, layout, replace(settings, min_size=least, max_size=most))

    return Draft("Simple", figures, [sizes], plan, inspected, serving, capacity=most)


def _sizes(shape: Shape, least: int, most: int, multiple: int, unit: str) -> str:
    """In words, the calls that a program is used for. A `least` or `most` of zero is no bound."""
    placement = "in-place" if shape.in_place else "out-of-place"
    text = f"{placement} calls"
    if multiple > 1:
        text += f" whose whole message is a multiple of {multiple:,} {unit}"
    if least:
        text += f", from {size_text(least)}"
    if most:
        text += f", up to {size_text(most)}"
    return text
