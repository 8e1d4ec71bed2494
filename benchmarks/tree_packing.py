"""Allgather by the default method: large fabrics, growth, and the peer."""

import argparse
import json
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import tightcut

from generated import leaves_and_spines
from measure import Report, command, compile_kernels

MAX_MEGABYTES = 2000

# The peer's topology for each preset, and how many times as fast we must be.
PEER_CASES = {
    "mi250:2": ("mi250_topology(2)", 300),
    "dgx-a100:4": ("a100_topology(4)", 300),
    "dgx-a100:8": ("a100_topology(8)", 3000),
}
PEER_PROGRAM = """
import time, topologies, pipeline_allgather
graph, gpus = topologies.{}
start = time.perf_counter()
(rate, trees), _ = pipeline_allgather.optimal_pipeline_spanning_trees(graph, compute_nodes=gpus)
print(time.perf_counter() - start, float(len(gpus) * trees / rate))
"""


def large_fabrics(report: Report, folder: Path) -> None:
    clos = folder / "clos.json"
    clos.write_text(json.dumps(leaves_and_spines(1024)))
    cases = [(f"dgx-a100:{boxes}", None) for boxes in (2, 8, 32, 64)]
    cases += [("dgx-a100:128", 10), ("dgx-a100:256", None), ("mi250:64", 45), ("torus:8x8x8", 45)]
    report.table("Fabric", "GPUs", "Trees", "Height", "Seconds", "MB", "`verify` s", "Target")
    for fabric, target in [*cases, (str(clos), 45)]:
        seconds, megabytes, answer = command("solve", fabric, "-o", folder / "out.json", "--json")
        is_met = seconds <= (target or 0) and megabytes < MAX_MEGABYTES
        report.row(
            "leaves and spines, 25 slow cables" if fabric == str(clos) else f"`{fabric}`",
            *(f"{answer[key]:,}" for key in ("ranks", "trees", "height")),
            seconds,
            f"{megabytes:,.0f}",
            command("verify", folder / "out.json").seconds,
            report.target(str(target), is_met and answer["status"] == "optimal") if target else "",
        )


def against_the_peer(report: Report, checkout: Path | None) -> None:
    report.table("Fabric", "Default, s", "`polynomial`, s", "ForestColl, s", "Ratio", "Target")
    for preset, (peer_topology, target) in PEER_CASES.items():
        topology = tightcut.load_topology(preset)
        algbw = float(tightcut.solve(topology).algbw or 0)
        ours, polynomial = (
            sorted(timeit.repeat(partial(tightcut.solve, topology, method=method), number=1))[2]
            for method in ("auto", "polynomial")
        )
        if checkout is None:
            report.row(f"`{preset}`", ours, polynomial, "", "", "")
            continue
        words = [sys.executable, "-c", PEER_PROGRAM.format(peer_topology)]
        output = subprocess.run(words, cwd=checkout, capture_output=True, text=True, check=True)
        theirs, their_algbw = map(float, output.stdout.split()[-2:])
        is_met = theirs / ours >= target and abs(their_algbw - algbw) < 1e-6
        ratio = f"{theirs / ours:,.0f}"
        report.row(
            f"`{preset}`", ours, polynomial, theirs, ratio, report.target(f"{target:,}", is_met)
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, help="a checkout of liangyuRain/ForestColl")
    options, report = parser.parse_args(), Report()
    compile_kernels()
    with tempfile.TemporaryDirectory() as folder:
        large_fabrics(report, Path(folder))
    against_the_peer(report, options.peer)
    report.finish()


if __name__ == "__main__":
    main()
