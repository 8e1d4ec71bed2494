"""Export with its check: the time that it takes, and the rate that its programs reach."""

import tempfile
import time
from pathlib import Path

import tightcut

from measure import Report, command

TARGETS = ("msccl", "msccl-azure", "rccl", "mscclpp")
RATED = [
    *(("dgx1", name) for name in ("broadcast", "reduce", "allgather", "allreduce")),
    ("dgx-a100:2", "allgather"),
    ("dgx-a100:2", "allreduce"),
    ("mi250:2", "allreduce"),
]
LARGE = [
    ("dgx-a100:64", "allgather", "rccl"),
    ("dgx-a100:64", "allreduce", "rccl"),
    ("dgx-a100:16", "alltoall", "rccl"),
]


def times(report: Report, folder: Path) -> None:
    report.table("`dgx-a100:8`", "`solve`", *(f"`{t}`" for t in (*TARGETS, "chakra")), "Target")
    for collective in ("allgather", "allreduce"):
        solving = command(
            "solve", "dgx-a100:8", "--collective", collective, "-o", folder / "s.json"
        )
        seconds = [
            command("export", folder / "s.json", "--to", target, "-o", folder / "out").seconds
            for target in (*TARGETS, "chakra")
        ]
        report.row(collective, solving.seconds, *seconds, report.target("10", max(seconds) <= 10))


def rates(report: Report, folder: Path) -> None:
    """The written program's simulated algbw, as a part of the proved optimum."""
    report.table("`--to rccl`", "Optimum", "256 MiB", "Blocks", "1 GiB", "Blocks", "Target")
    for preset, collective in RATED:
        result = tightcut.solve(preset, collective)
        cells, is_met = [], True
        for size, least in (("256MB", 0.8), ("1GB", 0.9)):
            exported = tightcut.export(result, "rccl", folder / "out", size=size)
            part = exported.simulated_algbw / result.bound
            cells += [f"{part:.1%}", exported.figures["blocks"]]
            is_met &= part >= least
        optimum = f"{float(result.bound):.1f}"
        report.row(f"`{preset}` {collective}", optimum, *cells, report.target("80%, 90%", is_met))


def large(report: Report, folder: Path) -> None:
    report.table("At 1 GiB", "`--to`", "CPU seconds", "Of the optimum", "Blocks", "Target")
    for preset, collective, target in LARGE:
        result, start = tightcut.solve(preset, collective), time.process_time()
        exported = tightcut.export(result, target, folder / "out", size="1GB")
        seconds, part = time.process_time() - start, exported.simulated_algbw / result.bound
        cells = f"`{target}`", seconds, f"{part:.1%}", exported.figures["blocks"]
        report.row(f"`{preset}` {collective}", *cells, report.target("60", seconds <= 60))


def tuning(report: Report, folder: Path) -> None:
    """The three usual collectives, at 21 sizes each."""
    report.table("`tune --to rccl`", "CPU seconds", "Files", "Greatest gain", "Target")
    start = time.process_time()
    tuned = tightcut.tune("dgx-a100:8", "rccl", folder / "tuned")
    seconds = time.process_time() - start
    gain = max(timing.gain for own in tuned.ranges for timing in own.timings)
    cells = seconds, len(tuned.paths), f"{gain:.2f}x"
    report.row("`dgx-a100:8`", *cells, report.target("60", seconds <= 60))


def main() -> None:
    report = Report()
    with tempfile.TemporaryDirectory() as folder:
        for part in (times, rates, large, tuning):
            part(report, Path(folder))
    report.finish()


if __name__ == "__main__":
    main()
