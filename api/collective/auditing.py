"""`audit`."""

from __future__ import annotations

from pathlib import Path

from tightcut.instances.collective.loading import TopologySource, load_topology
from tightcut.instances.collective.problem import Collective
from tightcut.instances.errors import InputError, choose, located, option
from tightcut.instances.files import FilePath, read_text
from tightcut.reports.collective.programs import Audit
from tightcut.runtimes.collective.inspection import MAX_PROGRAM_BYTES, inspect_program
from tightcut.solvers.clock import Progress

# How a file starts if it has a byte-order mark, is compressed, or is in UTF-16.
_NOT_PLAIN = (b"\xef\xbb", b"\xff\xfe", b"\xfe\xff", b"\x1f\x8b", b"<\0", b"\0<")


def audit(
    program: FilePath,
    topology: TopologySource | None = None,
    *,
    collective: str | None = None,
    root: int | None = None,
    progress: Progress | None = None,
) -> Audit:
    """Interpret anyone's MSCCL XML, MSCCL++ plan or ForestColl tree file, and rate it on a fabric.

    `collective` says what a tree file is used for; allgather by default. The `root` of a
    broadcast or reduce is found from the program unless it is given.
    """
    fabric = None if topology is None else load_topology(topology)
    stated = None if collective is None else choose(Collective, collective, "collective")
    with located(program):
        text = read_text(program, MAX_PROGRAM_BYTES)
        if progress:
            progress("interpreting", None)
        inspection = inspect_program(text, stated, root, is_plain=_is_plain(program))
        shape, fault = inspection.shape, inspection.fault
        if fabric and len(fabric.ranks) != shape.ranks:
            cause = f"the program has {shape.ranks} ranks and the topology {len(fabric.ranks)}"
            has_spare = len(fabric.ranks) > shape.ranks
            raise InputError(
                f"{cause}; choose among them with {option('ranks')}" if has_spare else cause
            )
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
    )
    if fabric is None:
        return judged
    from tightcut.collective.rating import rated  # Only this needs the solvers.

    return rated(judged, inspection, fabric, progress)


def _is_plain(path: FilePath) -> bool:
    if not Path(path).is_file():
        return True
    with Path(path).open("rb") as stream:
        return stream.read(2) not in _NOT_PLAIN
