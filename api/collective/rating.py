"""What an audited program attains on a fabric, beside the proved optimum."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction

from tightcut.collective.program_timing import native_algbw
from tightcut.collective.solving import bound, solve
from tightcut.instances.collective.timing import TimeModel
from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import quoted
from tightcut.reports.collective.programs import Audit
from tightcut.runtimes.collective.inspection import Inspection
from tightcut.runtimes.collective.network import Fabric
from tightcut.solvers.clock import Progress


def rated(
    judged: Audit, inspection: Inspection, fabric: Topology, progress: Progress | None
) -> Audit:
    best = bound(fabric, judged.collective, root=inspection.root, progress=progress)
    judged = replace(judged, bound=best.bound, covers=best.covers)
    if not judged.correct:
        return judged
    if inspection.switched:
        # Switch channels leave no choice of route, so the rest takes its native routes too.
        routes = Fabric(fabric, TimeModel(Fraction(0), Fraction(0)))
        return replace(judged, algbw=native_algbw(inspection, routes, fabric))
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
