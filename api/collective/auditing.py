"""`audit`, and what `simulate` does with a program."""

from __future__ import annotations

import logging
import os
from dataclasses import replace
from pathlib import Path

from tightcut.collective.program_timing import relay_notes, sizes_to_show, timed
from tightcut.instances.collective.loading import TopologySource, load_topology
from tightcut.instances.collective.problem import Collective
from tightcut.instances.collective.profile import Profile, ProfileSource, load_profile
from tightcut.instances.collective.timing import TimeModel, parse_size
from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import CheckError, InputError, choose, located, option
from tightcut.instances.exact import Number
from tightcut.instances.files import FilePath, read_text
from tightcut.reports.collective.programs import Audit, ProgramSimulation
from tightcut.reports.collective.timings import Simulation
from tightcut.runtimes.collective.inspection import MAX_PROGRAM_BYTES, Inspection, inspect_program
from tightcut.runtimes.collective.network import Fabric
from tightcut.runtimes.long_work import uncollected
from tightcut.solvers.clock import Progress
from tightcut.solvers.collective.exporting.styles import passes_of

# How a file starts if it has a byte-order mark, is compressed, or is in UTF-16.
_NOT_PLAIN = (b"\xef\xbb", b"\xff\xfe", b"\xfe\xff", b"\x1f\x8b", b"<\0", b"\0<")

log = logging.getLogger("tightcut")


def audit(
    program: FilePath,
    topology: TopologySource | None = None,
    *,
    collective: str | None = None,
    root: int | None = None,
    size: Number | None = None,
    latency: Number | None = None,
    overhead: Number | None = None,
    progress: Progress | None = None,
) -> Audit:
    """Interpret anyone's MSCCL XML, MSCCL++ plan or ForestColl tree file, and rate it on a fabric.

    `collective` says what a tree file is used for; allgather by default. The `root` of a
    broadcast or reduce is found from the program unless it is given. On a `topology` it is timed
    at `size`, or at some of the sizes that it serves; `latency` and `overhead` are as for `solve`.
    """
    fabric = None if topology is None else load_topology(topology)
    for name, value in {"size": size, "latency": latency, "overhead": overhead}.items():
        if value is not None and fabric is None:
            raise InputError(f"{option(name)} needs a {option('topology')} to time the program on")
    stated = None if collective is None else choose(Collective, collective, "collective")
    size = None if size is None else parse_size(size)
    inspection = _inspected(program, fabric, stated, root, progress)
    shape, fault = inspection.shape, inspection.fault
    judged = Audit(
        inspection.format,
        str(shape.collective),
        shape.ranks,
        shape.chunks,
        inspection.root,
        correct=fault is None,
        fault_kind=fault.kind if fault else None,
        fault=str(fault) if fault else None,
        runtimes=inspection.refusals,
        blocks=inspection.blocks,
        deadlocks_from=inspection.deadlocks_from,
        conditions=inspection.conditions,
    )
    if fabric is None:
        return judged
    from tightcut.collective.rating import rated  # Only this needs the solvers.

    judged = rated(judged, inspection, fabric, progress)
    sizes = sizes_to_show(*inspection.sizes) if size is None else [size]
    if inspection.program is None or not (sizes := [s for s in sizes if _runs_at(inspection, s)]):
        return judged
    model = _time_model(fabric, latency, overhead)
    with located(program), uncollected():
        timings = timed(passes_of(inspection.program, Fabric(fabric, model)), sizes, progress)
    return replace(judged, timings=timings, assumptions=[*judged.assumptions, *model.assumptions])


def is_program(path: object) -> bool:
    """Whether a file is a runtime's, and no solution."""
    if not isinstance(path, str | os.PathLike) or not Path(path).is_file():
        return False
    with located(path):
        text = read_text(path)
    return text.lstrip().startswith("<") or '"threadblocks"' in text


def simulate_program(
    program: object,
    size: Number,
    topology: TopologySource | None,
    chunks: int | None,
    latency: Number | None,
    overhead: Number | None,
    profile: ProfileSource | None,
) -> Simulation:
    """What `simulate` does with MSCCL XML or an MSCCL++ plan."""
    if not isinstance(program, str | os.PathLike):
        raise InputError(f"{option('topology')} applies to a program; a result has its own")
    if chunks is not None:
        raise InputError(f"{option('chunks')} applies to a schedule; a program has its own")
    if topology is None:
        raise InputError(f"a program records no fabric; give a {option('topology')} to time it on")
    fabric, size = load_topology(topology), parse_size(size)
    inspection = _inspected(program, fabric, None, None, None)
    if inspection.program is None:
        raise InputError("no runtime reads a tree file, so it has no time; `audit` rates it")
    if not _runs_at(inspection, size):
        assert inspection.fault is not None
        raise CheckError(f"the program is wrong ({inspection.fault.kind}): {inspection.fault}")
    fitted = Profile() if profile is None else load_profile(profile)
    fabric = fabric if profile is None else fitted.applied_to(fabric)
    model, shape = _time_model(fabric, latency, overhead), inspection.shape
    network = Fabric(fabric, model)
    notes, (least, most) = relay_notes(network, inspection), inspection.sizes
    if not least <= size <= (most or size) or size % shape.chunks:
        notes.append("that the runtime uses the file, though its range or chunks rule the size out")
    for note in notes:
        log.info("assuming %s", note)
    with located(program), uncollected():
        (timing,) = timed(passes_of(inspection.program, network), [size], None)
    timing = timing.after(fitted.launch)
    busbw = timing.algbw * float(shape.collective.bus_factor(shape.ranks))
    figures = size, timing.seconds, shape.chunks, timing.algbw, busbw, 0, 0
    return ProgramSimulation(*figures, (*model.assumptions, *notes), format=inspection.format)


def _inspected(
    program: FilePath,
    fabric: Topology | None,
    collective: Collective | None,
    root: int | None,
    progress: Progress | None,
) -> Inspection:
    with located(program), uncollected():
        text = read_text(program, MAX_PROGRAM_BYTES)
        if progress:
            progress("interpreting", None)
        inspection = inspect_program(text, collective, root, is_plain=_is_plain(program))
        if fabric and len(fabric.ranks) != (ranks := inspection.shape.ranks):
            cause = f"the program has {ranks} ranks and the topology {len(fabric.ranks)}"
            has_spare = len(fabric.ranks) > ranks
            raise InputError(
                f"{cause}; choose among them with {option('ranks')}" if has_spare else cause
            )
    return inspection


def _runs_at(inspection: Inspection, size: int) -> bool:
    return inspection.fault is None or size < (inspection.deadlocks_from or 0) > inspection.sizes[0]


def _time_model(fabric: Topology, latency: Number | None, overhead: Number | None) -> TimeModel:
    model = TimeModel.of(fabric, latency, overhead)
    for assumption in model.assumptions:
        log.info("assuming %s", assumption)
    return model


def _is_plain(path: FilePath) -> bool:
    if not Path(path).is_file():
        return True
    with Path(path).open("rb") as stream:
        return stream.read(2) not in _NOT_PLAIN
