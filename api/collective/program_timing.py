"""Timing a written program, for `export`, `audit` and `simulate`."""

from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction

from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import CheckError
from tightcut.reports.collective.programs import SizeTiming
from tightcut.runtimes.collective.inspection import Inspection
from tightcut.runtimes.collective.network import Fabric
from tightcut.runtimes.collective.symbolic import ProgramFault
from tightcut.solvers.clock import Progress
from tightcut.solvers.collective.exporting.scripts import Passes

_SHOWN_SIZES = 32 << 10, 1 << 20, 32 << 20, 256 << 20, 1 << 30


def sizes_to_show(least: int, most: int | None) -> list[int]:
    """Some round sizes of a range, with the last power of two in it if it ends early."""
    sizes = {size for size in _SHOWN_SIZES if least <= size <= (most or size)}
    if most and most < _SHOWN_SIZES[-1]:
        sizes.add(power if (power := 1 << most.bit_length() - 1) >= least else most)
    return sorted(sizes) or [least]


def timed(passes: Passes, sizes: Sequence[int], progress: Progress | None) -> list[SizeTiming]:
    timings: list[SizeTiming] = []
    for size in sizes:
        if progress:
            progress("timing the program", len(timings) / len(sizes))
        try:
            timings.append(SizeTiming.of(size, passes.seconds(size)))
        except ProgramFault:
            raise CheckError(f"the program deadlocks at {size:,} bytes") from None
    return timings


def native_algbw(inspection: Inspection, fabric: Fabric, rates: Topology) -> Fraction:
    """In steady state, on the fabric's routes and at the bandwidths of `rates`, with its links."""
    loads: dict[int, Fraction] = defaultdict(Fraction)
    for pair, part in inspection.traffic.items():
        for route in (routes := fabric.routes(*pair)):
            for link in route:
                loads[link] += part / len(routes)
    for (ranks, rank, is_up), part in inspection.switched.items():
        loads[fabric.switch_links(ranks)[rank][not is_up]] += part
    return min(rates.links[link].bandwidth / load for link, load in loads.items() if load)


def relay_notes(fabric: Fabric, inspection: Inspection) -> list[str]:
    if all(fabric.joins(*pair) for pair in inspection.traffic):
        return []
    return ["that ranks relay between those that no cable or switch joins"]
