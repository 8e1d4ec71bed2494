"""What needs a linear program, and every reference fabric of up to 32 GPUs. Proofs included."""

import json
import random
import tempfile
from pathlib import Path

from tightcut import load_topology

from generated import leaves_and_spines
from measure import Report, command, compile_kernels

SMALL_FABRICS = (
    *("dgx1", "dgx-a100:1", "dgx-a100:2", "dgx-a100:4", "dgx-h100:2", "mi250:1", "mi250:2"),
    *("torus:4x4", "fred-mesh", "fred-a", "fred-b", "fred-c", "fred-d"),
)
COLLECTIVES = ("allgather", "allreduce", "alltoall", "broadcast")


def slowed(preset: str, count: int) -> list[str]:
    """The preset, and options that halve the rate of random links."""
    topology = load_topology(preset)
    links = random.Random(0).sample([k for k in topology.links if k.source < k.target], count)
    names = topology.names
    return [preset, *(f"--set-link={names[k.source]},{names[k.target]}=50%" for k in links)]


def large_problems(report: Report, folder: Path) -> None:
    clos, demands, rng = folder / "clos.json", folder / "demands.json", random.Random(0)
    clos.write_text(json.dumps(leaves_and_spines(128, slow_cables=10)))
    demands.write_text(json.dumps([[rng.randint(1, 100) for _ in range(128)] for _ in range(128)]))
    cases = [
        *(
            ("allreduce", f"`{p}`, 10 slow links", slowed(p, 10))
            for p in ("dgx-a100:32", "mi250:16", "torus:16x16")
        ),
        *(("alltoall", f"`{p}`", [p]) for p in ("dgx-h100:16", "mi250:8", "torus:8x4x4")),
        ("alltoall", "leaves and spines, 10 slow cables", [str(clos)]),
        ("alltoall", "`dgx-h100:16`, random demands", ["dgx-h100:16", f"--demands={demands}"]),
    ]
    report.table("Collective", "Fabric", "GPUs", "Method", "Seconds", "MB", "Target")
    for collective, name, words in cases:
        seconds, megabytes, answer = command(
            "solve", *words, "--collective", collective, "-o", folder / "out.json", "--json"
        )
        target = report.target("60", seconds <= 60 and answer["status"] == "optimal")
        figures = answer["ranks"], answer["method"], seconds, f"{megabytes:,.0f}"
        report.row(collective, name, *figures, target)


def small_problems(report: Report) -> None:
    report.table("Collective", "Slowest fabric", "Seconds", "Target")
    for collective in COLLECTIVES:
        runs = {p: command("solve", p, "--collective", collective, "--json") for p in SMALL_FABRICS}
        slowest = max(runs, key=lambda preset: runs[preset].seconds)
        is_met = all(
            run.seconds <= 5 and run.answer["status"] == "optimal" for run in runs.values()
        )
        report.row(collective, f"`{slowest}`", runs[slowest].seconds, report.target("5", is_met))


def main() -> None:
    report = Report()
    compile_kernels()
    with tempfile.TemporaryDirectory() as folder:
        large_problems(report, Path(folder))
    small_problems(report)
    report.finish()


if __name__ == "__main__":
    main()
