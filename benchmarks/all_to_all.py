"""All-to-all where no symmetry helps: to a gap, to the optimum, and against a time limit."""

import random
import statistics
import tempfile
import time
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import tightcut
from tightcut.instances.collective.writing import write_topology
from tightcut.solvers.kernel import always_compiling

from measure import Report, command, compile_kernels

# The fabric, further flags, the most seconds and the greatest gap.
CASES = (
    ("dgx-h100:32", "--gap 1%", 10, 0.01),
    ("dgx-h100:32", "", 60, 0),
    ("torus:8x8x4", "--gap 1%", 10, 0.01),
    ("torus:8x8x4", "--time-limit 60", 60, 0),
    ("dgx-h100:128", "--time-limit 5", 8, 1),
)


def at_own_rates(name: str) -> tightcut.Topology:
    """Each direction of each link at 80% to 100% of its rate, to two decimals."""
    topology, rng = tightcut.load_topology(name), random.Random(0)
    links = (
        link._replace(bandwidth=Fraction(round(link.bandwidth * rng.uniform(80, 100)), 100))
        for link in topology.links
    )
    return replace(topology, links=tuple(links))


def uneven_demands(report: Report) -> None:
    """The median of nine matrices, in one process that has its kernels loaded."""
    topology, rng, times, gaps = tightcut.load_topology("dgx-h100:8"), random.Random(0), [], []
    for _ in range(9):
        demands = [[rng.randint(0, 1000) for _ in range(64)] for _ in range(64)]
        start = time.perf_counter()
        with always_compiling():
            gaps.append(tightcut.solve(topology, "alltoall", demands=demands, gap=0.01).gap)
        times.append(time.perf_counter() - start)
    seconds, gap = statistics.median(times), float(max(gaps))
    target = report.target("0.05", seconds <= 0.05 and gap <= 0.01)
    report.row("`dgx-h100:8`, uneven demands, in process", seconds, "", f"{gap:.2%}", target)


def main() -> None:
    compile_kernels("solve", "mesh:2x3", "--collective", "alltoall", "--gap", "1%")
    report = Report()
    report.table("Case", "Seconds", "MB", "Gap", "Target")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "fabric.json")
        for name, flags, most_seconds, most_gap in CASES:
            write_topology(at_own_rates(name), file)
            words = f"--collective alltoall {flags} --json".split()
            seconds, megabytes, answer = command("solve", file, *words)
            left = float(Fraction(answer["gap"]))
            is_met = seconds <= most_seconds and left <= most_gap
            target = report.target(str(most_seconds), is_met)
            gap = "optimal" if answer["status"] == "optimal" else f"{left:.2%}"
            report.row(f"`{name} {flags}`", seconds, round(megabytes), gap, target)
    uneven_demands(report)
    report.finish()


if __name__ == "__main__":
    main()
