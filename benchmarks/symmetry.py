"""Collectives by symmetry: the largest fabrics, and the growth from 16 ranks up."""

import random
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import tightcut
from tightcut.instances.collective.writing import write_topology
from tightcut.runtimes.collective.execution.compact_lowering import compact_program

from measure import Report, command, compile_kernels

COLLECTIVES = ("allgather", "reduce-scatter", "allreduce", "broadcast", "reduce", "alltoall")
LARGE = (
    "rail-optimised:4096",
    "rail-only:4096",
    "fat-tree:4096 --host dgx-h100 --oversubscription 4",
    "torus:32x32x32",
)
SMALL = (
    *(
        (f"{fabric} --collective {collective} --compact", 1.5)
        for fabric in ("dgx-a100:128", "mi250:64")
        for collective in ("allgather", "allreduce")
    ),
    ("torus:8x8x8", 2),
    *(
        (f"{fabric} --collective alltoall", 5)
        for fabric in ("torus:8x8x8", "rail-optimised:64", "dgx-h100:128")
    ),
)
MOST_MEGABYTES = 4000


def slowed(name: str, path: Path) -> None:
    """The fabric with 25 of its network cables, drawn at random, at half their rate."""
    topology = tightcut.load_topology(name)
    names, nvlink = topology.nodes, max(link.bandwidth for link in topology.links)
    cables = [k for k in topology.links if k.bandwidth < nvlink and k.source < k.target]
    for cable in random.Random(0).sample(cables, 25):
        topology = topology.with_bandwidth(
            names[cable.source].name, names[cable.target].name, "50%"
        )
    write_topology(topology, path)


def seconds_for_one_program(file: Path) -> float:
    schedule, start = tightcut.verify(file).solution.schedule, time.perf_counter()
    compact_program(schedule, 2**30, 1, 12345)
    return time.perf_counter() - start


def main() -> None:
    compile_kernels()
    report, folder = Report(), tempfile.TemporaryDirectory()
    file = Path(folder.name, "schedule.json")

    def row(words: str, target: float, *more: object) -> None:
        seconds, megabytes, answer = command(*words.split(), *more, "--json")
        is_met = seconds <= target and megabytes < MOST_MEGABYTES and answer["status"] == "optimal"
        name = words.replace(f"{folder.name}/", "")
        report.row(f"`{name}`", seconds, round(megabytes), report.target(str(target), is_met))

    report.table("Command", "Seconds", "MB", "Target")
    for words, target in SMALL:
        row(f"solve {words}", target)
    for fabric in ("dgx-h100", "rail-optimised"):
        slowed(f"{fabric}:128", faulty := Path(folder.name, f"slowed-{fabric}.json"))
        row(f"solve {faulty} --collective allreduce --compact", 10)
        row(f"solve {faulty} --collective allreduce", 10)
    row("solve rail-optimised:16384,radix=128", 120)
    for fabric in LARGE:
        for collective in COLLECTIVES:
            row(f"solve {fabric} --collective {collective}", 30, "-o", file)
            row(f"verify {file}", 30)
            if collective in ("allreduce", "alltoall"):
                with ProcessPoolExecutor(1) as pool:  # Later commands would inherit its memory.
                    seconds = pool.submit(seconds_for_one_program, file).result()
                report.row("One rank's program", seconds, "", report.target("5", seconds <= 5))

    report.table("GPUs of `rail-optimised`", "allgather", "allreduce", "alltoall")
    for hosts in (2, 8, 32, 128, 512, 2048, 4096):
        solving = ("solve", f"rail-optimised:{hosts}", "--compact", "--collective")
        times = (command(*solving, name).seconds for name in ("allgather", "allreduce", "alltoall"))
        report.row(f"{8 * hosts:,}", *times)
    report.finish()


if __name__ == "__main__":
    main()
