"""Repairs at 512 GPUs: whole commands, which read, verify, mend, prove and write."""

import tempfile
from fractions import Fraction
from pathlib import Path

from measure import Report, command, compile_kernels

DEAD_AND_SLOW = "--remove gpu3 --set-link gpu100,network=50%"
CASES = (
    ("dgx-h100:64", DEAD_AND_SLOW),
    ("dgx-h100:64", "--remove host5"),
    ("dgx-h100:64 --collective allreduce", DEAD_AND_SLOW),
    ("rail-optimised:64", "--remove host0/gpu3 --remove-link leaf1,spine0"),
    ("torus:8x8x8", "--remove gpu100"),
)
SECONDS = 3


def main() -> None:
    compile_kernels()
    report, folder = Report(), tempfile.TemporaryDirectory()
    old, new = Path(folder.name, "old.json"), Path(folder.name, "new.json")
    report.table("Schedule", "Fault", "Gap", "Height", "Peers", "Kept", "Seconds", "Target")
    for fabric, fault in CASES:
        command("solve", *fabric.split(), "-o", old)
        seconds, _, after = command("repair", old, *fault.split(), "-o", new, "--json")
        before, gap = after["before"], Fraction(after["gap"])
        is_near = (
            after["height"] <= before["height"] + 2 and after["peers"] <= before["peers"] * 1.25
        )
        report.row(
            f"`{fabric}`",
            f"`{fault}`",
            f"{float(gap):.2%}",
            *(f"{before[key]} to {after[key]}" for key in ("height", "peers")),
            f"{float(Fraction(after['kept'] or 0)):.1%}",
            seconds,
            report.target(str(SECONDS), seconds <= SECONDS and gap <= 0.01 and is_near),
        )
    report.finish()


if __name__ == "__main__":
    main()
