"""The runtimes that a schedule can be exported to: their files, and how to put them to use."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

from tightcut.instances.collective.problem import Collective, Problem
from tightcut.instances.collective.timing import size_text
from tightcut.instances.errors import CheckError, InputError, option, quoted
from tightcut.runtimes.collective.chunks import (
    LimitError,
    Shape,
    in_chunks,
    least_chunks,
    over_limit,
)
from tightcut.runtimes.collective.inspection import inspect_program
from tightcut.runtimes.collective.msccl import program as msccl
from tightcut.runtimes.collective.msccl.loaders import exceeded_limit
from tightcut.runtimes.collective.msccl.writer import to_msccl
from tightcut.runtimes.collective.mscclpp.writer import to_plan
from tightcut.schedules.collective.schedule import Schedule

_MSCCL_MAX_BYTES = 1 << 30  # MSCCL sets scratch aside for this size when it starts.
_PLAN_OFFSET_BYTES = 1 << 32  # MSCCL++ keeps offsets in 32 bits.
_PLAN_ALIGNMENT = 16  # Bytes; the executor's default.
_ASTRA_NAMES = {
    Collective.ALLGATHER: "all-gather",
    Collective.REDUCE_SCATTER: "reduce-scatter",
    Collective.ALLREDUCE: "all-reduce",
    Collective.ALLTOALL: "all-to-all",
}


class Target(StrEnum):
    MSCCL = "msccl"
    AZURE = "msccl-azure"
    RCCL = "rccl"
    MSCCLPP = "mscclpp"
    CHAKRA = "chakra"
    FORESTCOLL = "forestcoll"


@dataclass(frozen=True)
class Settings:
    """How a program is to be written. `hosts` gives each rank's host, for MSCCL++."""

    in_place: bool
    instances: int = 1
    protocol: str = "Simple"
    min_size: int = 0
    max_size: int | None = None
    hosts: Sequence[int] = ()


@dataclass(frozen=True)
class Written:
    """A program's text, and its figures: chunks, and the most blocks, steps and so on."""

    text: str
    figures: dict[str, int]
    sizes: list[str] = field(default_factory=list)


def check_supported(problem: Problem, schedule: Schedule, target: Target) -> None:
    """Refuse what the target's format cannot say at any size."""
    nodes, operation = problem.topology.nodes, problem.whole_fabric
    for index in {index for tree in schedule.trees for index in tree.routes}:
        if not (start := nodes[schedule.routes[index][0]]).is_compute:
            raise LimitError(
                f"in-switch operations: the schedule copies or adds in {quoted(start.name)}, "
                "which this target cannot; solve with switches that only forward"
            )
    if target is Target.CHAKRA:
        return
    if operation is None:
        raise LimitError(
            f"collectives: a file holds one collective on all ranks, not {option('groups')}"
        )
    collective = operation.collective
    if operation.demands or (collective.is_divided and len(set(operation.shards_or_equal)) > 1):
        raise LimitError("equal parts: its collectives have no unequal shards or demands")
    if target is Target.FORESTCOLL and (collective.is_rooted or schedule.transfers):
        raise LimitError(f"collectives: its trees cannot describe {collective}")
    if target is Target.MSCCLPP and collective.is_rooted:
        raise LimitError(f"collectives: MSCCL++ plans have no {collective}")


def write_program(
    problem: Problem, schedule: Schedule, target: Target, settings: Settings
) -> Written:
    """For MSCCL in any dialect, or MSCCL++. Raises `LimitError` if the schedule does not fit."""
    chunks = least_chunks(problem, schedule) * settings.instances
    if chunks > msccl.MAX_OFFSET:
        raise over_limit("chunks in a buffer", chunks, msccl.MAX_OFFSET)
    collective, ranks = problem.operations[0].collective, len(problem.topology.ranks)
    shape = Shape(collective, ranks, chunks, settings.in_place)
    if target is Target.MSCCLPP:
        return _plan(problem, schedule, shape, settings)
    return _xml(problem, schedule, shape, msccl.DIALECTS[target], settings)


def check_written(text: str, problem: Problem, target: Target) -> None:
    """Read a program back and interpret it. A fault here is one of tightcut's own."""
    (operation,) = problem.operations
    root = operation.root if operation.collective.is_rooted else None
    inspection = inspect_program(text, operation.collective, root)
    if cause := inspection.fault or inspection.refusals.get(target):
        raise CheckError(f"the exported program fails its check, so it is not written: {cause}")


def activation(
    target: Target, path: Path, collective: Collective | None
) -> tuple[dict[str, str], list[str]]:
    """The environment variables that make the runtime use the file, and what else to know."""
    variables: dict[str, str] = {}
    notes = []
    if target is Target.MSCCL:
        variables = {"MSCCL_XML_FILES": str(path), "NCCL_ALGO": "MSCCL,RING,TREE"}
        notes.append("put MSCCL's libnccl first on LD_LIBRARY_PATH")
    elif target in (Target.AZURE, Target.RCCL):
        switch = "RCCL_MSCCL_FORCE_ENABLE" if target is Target.RCCL else "NCCL_MSCCL_ENABLE"
        variables = {"MSCCL_ALGO_DIR": str(path.parent), switch: "1"}
        notes.append("keep nothing but such files in that folder: the runtime parses every one")
    elif target is Target.MSCCLPP:
        variables = {"MSCCLPP_EXECUTION_PLAN_DIR": str(path.parent)}
        notes.append("that is for the NCCL shim of 0.8; otherwise use ExecutionPlan(path, rank)")
    elif target is Target.CHAKRA and collective in _ASTRA_NAMES:
        key = f"{_ASTRA_NAMES[collective]}-implementation-custom"
        notes.append(f'in the system JSON: "{key}": [{json.dumps(str(path))}]')
    elif target is Target.CHAKRA:
        notes.append(f"give it to ASTRA-sim as a workload: --workload-configuration={path}")
    if target in msccl.DIALECTS and collective and collective.is_rooted:
        notes.append("the runtime picks this file for any root; calls with another get wrong data")
    return variables, notes


def _xml(
    problem: Problem, schedule: Schedule, shape: Shape, dialect: msccl.Dialect, settings: Settings
) -> Written:
    longest = msccl.MAX_COUNT if settings.instances == 1 else 1
    largest = settings.max_size or (_MSCCL_MAX_BYTES if dialect.is_original else 0)
    if largest and settings.min_size > largest:
        raise InputError(
            f"{option('min_size')} is above {size_text(largest)}, the default "
            f"{option('max_size')}; give that too"
        )
    attributes = {
        "name": f"tightcut_{dialect.word_for(shape.collective)}",
        "proto": settings.protocol,
        "minBytes": str(settings.min_size),
        "maxBytes": str(largest + dialect.is_original),  # MSCCL alone leaves its upper end out.
    }
    program = in_chunks(problem, schedule, shape, longest)
    algorithm, stages = to_msccl(program, dialect, settings.instances, attributes)
    if limit := exceeded_limit(algorithm, shape, dialect):
        raise limit
    figures = {
        "chunks": shape.chunks,
        "stages": stages,
        "blocks": max(len(gpu.blocks) for gpu in algorithm.gpus),
        "steps": max(len(block.steps) for gpu in algorithm.gpus for block in gpu.blocks),
        "channels": algorithm.number("nchannels"),
    }
    only_copies = shape.collective in (Collective.ALLGATHER, Collective.BROADCAST)
    unit = "bytes" if dialect.is_original and only_copies else "elements"
    sizes = [_sizes(shape, settings.min_size, largest, f"{shape.chunks:,} {unit}")]
    if shape.collective.is_divided and not dialect.is_original:
        strict = "ROCm 5.6 to 6.2" if dialect.name == Target.RCCL else "Azure's scheduler plug-in"
        sizes.append(f"with {strict}, a multiple of {shape.chunks * shape.ranks:,} elements")
    return Written(msccl.write_xml(algorithm), figures, sizes)


def _plan(problem: Problem, schedule: Schedule, shape: Shape, settings: Settings) -> Written:
    header: dict[str, Any] = {
        "name": "",
        "collective": shape.collective.replace("-", ""),
        "protocol": "Simple",
        "inplace": shape.in_place,
        "reuse_resources": False,
        "buffer_alignment": _PLAN_ALIGNMENT,
        "min_message_size": settings.min_size,
        "max_message_size": 0,
    }
    program = in_chunks(problem, schedule, shape, 1)
    plan = to_plan(program, settings.hosts, settings.instances, header)
    longest = max(shape.chunks, plan["gpus"][0]["scratch_chunks"])
    most = (_PLAN_OFFSET_BYTES - 1) // longest // _PLAN_ALIGNMENT * _PLAN_ALIGNMENT * shape.chunks
    if max(settings.min_size, settings.max_size or 0) > most:
        raise LimitError(f"byte offsets: they end at 4 GiB, so sizes may be at most {most:,}")
    plan["max_message_size"] = largest = settings.max_size or most
    # The executor caches plans by name.
    digest = hashlib.sha256(json.dumps(plan).encode()).hexdigest()[:12]
    plan["name"] = f"tightcut_{plan['collective']}_{digest}"
    blocks = [block for gpu in plan["gpus"] for block in gpu["threadblocks"]]
    figures = {
        "chunks": shape.chunks,
        "stages": program.moves[-1].level + 1,
        "blocks": max(len(gpu["threadblocks"]) for gpu in plan["gpus"]),
        "steps": max(sum(1 + len(op.get("ops", ())) for op in block["ops"]) for block in blocks),
    }
    sizes = _sizes(shape, settings.min_size, largest, f"{shape.chunks * _PLAN_ALIGNMENT:,} bytes")
    return Written(json.dumps(plan) + "\n", figures, [sizes])


def _sizes(shape: Shape, least: int, most: int, multiple: str) -> str:
    """In words, the calls that a program is used for. A `least` or `most` of zero is no bound."""
    placement = "in-place" if shape.in_place else "out-of-place"
    text = f"{placement} calls whose whole message is a multiple of {multiple}"
    if least:
        text += f", from {size_text(least)}"
    if most:
        text += f", up to {size_text(most)}"
    return text
