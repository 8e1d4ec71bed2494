"""Plans for whole training jobs, proved and with their baselines, and the search among them."""

import tempfile
from pathlib import Path

from measure import Report, command, compile_kernels

PLANS = (
    ("rail-optimised:128 --tp 8 --pp 8", 10),
    ("rail-optimised:128 --tp 8 --pp 8 --sharding zero1 --together dp-reduce-scatter+pp", 10),
    ("fat-tree:128 --host dgx-h100 --oversubscription 4 --tp 8 --pp 8", 10),
    ("rail-optimised:2048 --tp 8 --pp 16", 60),
)


def main() -> None:
    compile_kernels()
    report, folder = Report(), tempfile.TemporaryDirectory()
    file = Path(folder.name, "plan.json")
    report.table("`plan ... --model gpt-3`", "GPUs", "Seconds", "MB", "`verify`", "Target")
    for words, target in PLANS:
        planning = ("plan", *words.split(), "--model", "gpt-3", "-o", file, "--json")
        seconds, megabytes, answer = command(*planning)
        met = report.target(str(target), seconds <= target and answer["status"] == "optimal")
        checking = command("verify", file).seconds
        report.row(f"`{words}`", f"{answer['ranks']:,}", seconds, round(megabytes), checking, met)

    report.table("`plan ... --model gpt-3 --search`", "Strategies that fit", "Seconds")
    seconds, _, answer = command(
        "plan", "rail-optimised:128", "--model=gpt-3", "--search", "--json"
    )
    report.row("`rail-optimised:128`", answer["fabrics"][0]["fitting"], seconds)
    report.finish()


if __name__ == "__main__":
    main()
