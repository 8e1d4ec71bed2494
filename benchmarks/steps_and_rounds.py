"""SCCL's table for an allgather on the DGX-1, whole frontiers, and the breadth-first LP."""

import time
from typing import Any

import tightcut

from measure import Report

# Chunks, steps and rounds; whether there is a schedule; z3's CPU seconds in msccl-tools 030a750.
TABLE = (
    ((1, 2, 2), True, 0.4),
    ((2, 2, 3), True, 1.2),
    ((3, 2, 4), False, 1.8),
    ((6, 3, 7), True, 54),
    ((6, 7, 7), True, 61),
)
FRONTIERS = (
    ("dgx1", "allgather"),
    ("dgx1", "alltoall"),
    ("torus:4x4", "allgather"),
    ("torus:8x8", "allgather"),
)


def timed(*arguments: str, **options: Any) -> tuple[Any, float]:
    """The points, and the CPU seconds for finding and checking them."""
    start = time.process_time()
    return tightcut.pareto(*arguments, **options).points, time.process_time() - start


def table(report: Report) -> None:
    report.table("C, S, R", "Answer", "CPU seconds", "z3", "Target")
    for (chunks, steps, rounds), exists, z3 in TABLE:
        (point,), seconds = timed("dgx1", chunks=chunks, steps=steps, rounds=rounds)
        is_right = point.result.steps == steps if exists else point.status == "infeasible"
        most = max(1, z3 / 10)
        target = report.target(f"{most:g} s", is_right and seconds <= most)
        report.row(f"{chunks}, {steps}, {rounds}", str(point.status), seconds, z3, target)


def frontiers(report: Report) -> None:
    report.table("Fabric", "Collective", "C, S, R", "Status", "CPU seconds")
    for fabric, collective in FRONTIERS:
        points, seconds = timed(fabric, collective)
        budgets = "; ".join(f"{p.chunks}, {p.steps}, {p.rounds}" for p in points)
        statuses = ", ".join(dict.fromkeys(point.status for point in points))
        report.row(f"`{fabric}`", collective, budgets, statuses, seconds)


if __name__ == "__main__":
    print(f"Loading the libraries: {timed('ring:3', chunks=1, steps=1, rounds=1)[1]:.2f} CPU s")
    report = Report()
    table(report)
    frontiers(report)
    report.finish()
