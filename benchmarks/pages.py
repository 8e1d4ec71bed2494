"""The time and size of `tightcut report`, beside `tightcut verify`, which is its first step."""

import tempfile
from pathlib import Path

from measure import Report, command

SOURCES = (
    "solve dgx-a100:2",
    "solve dgx-h100:16",
    "solve dgx-h100:128",
    "wafer strategy 3,3,2 --ports 20 --per-switch 4",
    "jobs simulate mixed:10000",
)


def main() -> None:
    report = Report()
    report.table("`report` of", "Seconds", "`verify`, seconds", "MB of memory", "Page, KB")
    with tempfile.TemporaryDirectory() as folder:
        solution, page = Path(folder, "solution.json"), Path(folder, "page.html")
        for source in SOURCES:
            command(*source.split(), "-o", solution)
            checked, made = command("verify", solution), command("report", solution, "-o", page)
            sizes = round(made.megabytes), page.stat().st_size // 1000
            report.row(f"`{source}`", made.seconds, checked.seconds, *sizes)
    report.finish()


if __name__ == "__main__":
    main()
