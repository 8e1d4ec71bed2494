"""Export with its check: the time at 64 GPUs, the cost in algbw, and where each target ends."""

import tempfile
from pathlib import Path

import tightcut

from measure import Report, command

TARGETS = ("msccl", "msccl-azure", "rccl", "mscclpp")
COLLECTIVES = ("allgather", "reduce-scatter", "allreduce", "broadcast", "reduce", "alltoall")
MOST_BOXES = 32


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


def gaps(report: Report, folder: Path) -> None:
    report.table("Fabric", "Collectives", *(f"`{target}`" for target in TARGETS), "Target")
    cases = {"dgx1": COLLECTIVES, "dgx-a100:2": COLLECTIVES}
    cases |= dict.fromkeys(("mi250:2", "dgx-a100:8"), ("allgather", "allreduce"))
    for preset, collectives in cases.items():
        results = [tightcut.solve(preset, collective) for collective in collectives]
        worst = [
            max(
                tightcut.export(result, target, folder / "out").gap
                for result in results
                if target != "mscclpp" or result.collective not in ("broadcast", "reduce")
            )
            for target in TARGETS
        ]
        which = "all" if collectives is COLLECTIVES else ", ".join(collectives)
        cells = (f"{float(gap):.1%}" for gap in worst)
        report.row(f"`{preset}`", which, *cells, report.target("10%", max(worst) <= 0.1))


def ends(report: Report, folder: Path) -> None:
    """The most GPUs of `dgx-a100` whose default schedule exports within 10% of the bound."""

    def fits(boxes: int, collective: str, target: str) -> bool:
        result = tightcut.solve(f"dgx-a100:{boxes}", collective)
        try:
            return tightcut.export(result, target, folder / "out").gap <= 0.1
        except tightcut.InputError:
            return False

    report.table("Most GPUs", *(f"`{target}`" for target in TARGETS))
    for collective in ("allgather", "allreduce", "alltoall"):
        cells = []
        for target in TARGETS:
            boxes = 1
            while boxes < MOST_BOXES and fits(2 * boxes, collective, target):
                boxes *= 2
            cells.append(f"{8 * boxes}{' or more' * (boxes == MOST_BOXES)}")
        report.row(collective, *cells)


def main() -> None:
    report = Report()
    with tempfile.TemporaryDirectory() as folder:
        for part in (times, gaps, ends):
            part(report, Path(folder))
    report.finish()


if __name__ == "__main__":
    main()
