"""`--shallow` on fabrics with opaque names, beside the default, and the limits at 1,024 GPUs."""

import json
import tempfile
from pathlib import Path

from tightcut import load_topology
from tightcut.instances.collective.changes import with_slow_links

from generated import opaque
from measure import Report, command, compile_kernels

# A preset, how many of its links are slowed, and the height to reach.
CASES = (
    *(
        (name, 0, 2)
        for name in ("dgx1", "dgx-a100:2", "dgx-h100:4", "dgx-a100:128", "dgx-h100:128")
    ),
    ("mi250:1", 0, 5),
    ("mi250:2", 0, 8),
    ("mi250:2", 4, 8),
    *((f"mi250:{boxes}", 0, 6) for boxes in (4, 16, 64)),
    ("mesh:5x4", 0, 7),
    ("torus:8x8", 0, 8),
    ("torus:8x8x8", 0, 12),
)
LIMITS = (
    ("dgx-a100:2", "--max-height=1"),
    ("dgx-a100:2", "--max-peers=3"),
    ("mi250:2", "--max-height=4"),
    ("dgx-a100:128", "--max-peers=16"),
)


def shallow(report: Report, path: Path) -> None:
    report.table("Fabric", "Default height", "`--shallow`", "Proved least", "Seconds", "Target")
    for preset, slow, height in CASES:
        path.write_text(json.dumps(opaque(with_slow_links(load_topology(preset), slow, seed=0))))
        usual = command("solve", path, "--json").answer
        seconds, _, answer = command("solve", path, "--shallow", "--json")
        limit = 15 if answer["ranks"] <= 32 else 60
        is_met = answer["status"] == "optimal" and answer["height"] <= height and seconds <= limit
        report.row(
            f"`{preset}`" + f", {slow} slow links" * bool(slow),
            *(usual["height"], answer["height"], answer["height_bound"], seconds),
            report.target(f"{height} in {limit} s", is_met),
        )


def limits(report: Report) -> None:
    report.table("Fabric", "Limit", "Status", "algbw", "Bound", "Seconds")
    for preset, option in LIMITS:
        seconds, _, answer = command("solve", preset, option, "--json")
        figures = (answer[key] for key in ("status", "algbw", "bound"))
        report.row(f"`{preset}`", f"`{option}`", *figures, seconds)


def main() -> None:
    report = Report()
    compile_kernels()
    with tempfile.TemporaryDirectory() as folder:
        shallow(report, Path(folder, "fabric.json"))
    limits(report)
    report.finish()


if __name__ == "__main__":
    main()
