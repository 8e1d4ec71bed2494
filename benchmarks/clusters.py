"""Bounds, failure rankings and upgrades on large clusters, as whole commands."""

import timeit
from functools import partial
from pathlib import Path

import tightcut

from measure import Report, command, compile_kernels

NDR = Path(__file__).resolve().parents[2] / "shared/data/topologies/ibnetdiscover"
NDR /= "ndr_two_level_40sw_582ca.txt"
MAX_MEGABYTES = 4000


def bounds(report: Report) -> None:
    report.table("`bound`, allgather", "GPUs", "GB/s", "Seconds", "MB", "Target")
    for fabric in (
        "dgx-h100:4096",
        "rail-optimised:4096",
        "rail-only:4096",
        "fat-tree:4096 --host dgx-h100 --oversubscription 3",
        "dragonfly:4096 --host dgx-h100",
        "torus:32x32x32",
    ):
        seconds, megabytes, answer = command("bound", *fabric.split(), "--json")
        target = report.target("30 s, 4 GB", seconds <= 30 and megabytes <= MAX_MEGABYTES)
        report.row(
            f"`{fabric}`", answer["ranks"], answer["bound"], seconds, round(megabytes), target
        )


def failures(report: Report) -> None:
    """The baseline is one `solve` of the whole fabric, times the number of failures."""
    titles = "GPUs", "Failures, all exact", "Seconds", "MB", "Solving each, estimated s", "Target"
    report.table("`failures`, allgather", *titles)
    for fabric in ("rail-optimised:32", "rail-only:32", "mi250:16", "torus:16x16"):
        seconds, megabytes, answer = command("failures", fabric, "--json")
        count, is_exact = len(answer["failures"]), all(f["is_exact"] for f in answer["failures"])
        baseline = round(
            count * min(timeit.repeat(partial(tightcut.solve, fabric), number=1, repeat=2))
        )
        is_met = is_exact and seconds <= 60 and megabytes <= MAX_MEGABYTES
        figures = answer["ranks"], count, seconds, round(megabytes), baseline
        report.row(f"`{fabric}`", *figures, report.target("60 s, 4 GB", is_met))


def real_fabric(report: Report) -> None:
    report.table("The 40-switch NDR fabric, 952 H100", "GB/s", "Seconds", "MB", "Target")
    for line in ("solve", "explain", "failures", "upgrade --budget 12", "upgrade --budget 250"):
        seconds, megabytes, answer = command(*line.split(), NDR, "--host", "dgx-h100", "--json")
        target = report.target("optimal", answer["status"] == "optimal")
        report.row(f"`{line}`", answer["algbw"], seconds, round(megabytes), target)


if __name__ == "__main__":
    report = Report()
    compile_kernels()
    bounds(report)
    failures(report)
    if NDR.exists():
        real_fabric(report)
    else:
        print("\nThe NDR fabric is not in ../shared/data, so it was skipped.")
    report.finish()
