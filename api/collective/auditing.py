"""`audit`."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

from tightcut.collective.solving import bound, solve
from tightcut.instances.collective.loading import TopologySource, load_topology
from tightcut.instances.collective.problem import Collective
from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import InputError, choose, located, quoted
from tightcut.instances.files import FilePath, read_text
from tightcut.reports.collective.programs import Audit
from tightcut.runtimes.collective.inspection import MAX_PROGRAM_BYTES, Inspection, inspect_program
from tightcut.solvers.monitor import Progress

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
            raise InputError(f"{cause}; choose among them with --ranks" if has_spare else cause)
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
    return judged if fabric is None else _rated(judged, inspection, fabric, progress)


def _is_plain(path: FilePath) -> bool:
    if not Path(path).is_file():
        return True
    with Path(path).open("rb") as stream:
        return stream.read(2) not in _NOT_PLAIN


def _rated(
    judged: Audit, inspection: Inspection, fabric: Topology, progress: Progress | None
) -> Audit:
    best = bound(fabric, judged.collective, root=inspection.root, progress=progress)
    judged = replace(judged, bound=best.bound, covers=best.covers)
    if not judged.correct:
        return judged
    assumed, ranks = [], list(range(judged.ranks))
    if labels := inspection.labels:
        rank_of = {str(fabric.names[node]): rank for rank, node in enumerate(fabric.ranks)}
        if rank_of.keys() == set(labels):
            ranks = [rank_of[label] for label in labels]
        else:
            assumed.append(f"that the labels are the ranks in order, from {quoted(labels[0])} on")
    traffic = {(ranks[a], ranks[b]): part for (a, b), part in inspection.traffic.items()}
    if (algbw := _routed(fabric, traffic, 1, progress)) is None:
        assumed.append("that ranks relay between those that no cable or switch joins")
        algbw = _routed(fabric, traffic, None, progress)
    for assumption in assumed:
        logging.getLogger("tightcut").info("assuming %s", assumption)
    return replace(judged, algbw=algbw, assumptions=assumed)


def _routed(
    fabric: Topology,
    traffic: Mapping[tuple[int, int], Fraction],
    hops: int | None,
    progress: Progress | None,
) -> Fraction | None:
    """The formats record no routes, so the best are those of an all-to-all with this traffic."""
    ranks = range(len(fabric.ranks))
    demands = [[traffic.get((a, b), Fraction(0)) for b in ranks] for a in ranks]
    routed = solve(fabric, demands=demands, max_height=hops, shallow=False, progress=progress)
    return routed.algbw and routed.algbw / max(sum(row) for row in demands)
