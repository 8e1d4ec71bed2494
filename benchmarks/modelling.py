"""The CPU time to build each family's model, which should be linear in its size."""

import time
from pathlib import Path

import networkx as nx

import tightcut
from tightcut import gnn, jobs, wafer

from measure import Report

CORA = Path(__file__).parents[2] / "shared" / "data" / "graphs" / "cora.edges"
CORA_SECONDS = 2


def _ring(ports):
    flows = [{"inputs": [p], "outputs": [(p + 1) % ports]} for p in range(ports)]
    return {"ports": ports, "middles": 2, "flows": flows}


CASES = {
    "flow-lp, dgx-a100:{}": (lambda n: tightcut.formulate(f"dgx-a100:{n}"), (4, 8)),
    "splitting, grid of side {}": (
        lambda n: gnn.formulate(nx.grid_2d_graph(n, n), 4, weights="unit"),
        (30, 60),
    ),
    "link MILP, {} ports": (lambda n: wafer.formulate(_ring(n)), (32, 64)),
    "jobs, {} on 8 nodes": (
        lambda n: jobs.formulate([(str(j), j, 9, 4) for j in range(n)], nodes=8),
        (20, 40),
    ),
}


def main():
    report = Report()
    report.table("Model", "Variables and rows", "CPU seconds", "Microseconds for each", "Target")

    def measure(name, build, target=None):
        start = time.process_time()
        model = build().model
        seconds, size = time.process_time() - start, model.nvariables() + model.nconstraints()
        met = report.target(f"{target} s", seconds <= target) if target else ""
        report.row(name, f"{size:,}", seconds, 1e6 * seconds / size, met)

    for build, _ in CASES.values():
        build(2)  # Imports are not building.
    for name, (build, sizes) in CASES.items():
        for size in sizes:
            measure(name.format(size), lambda: build(size))  # noqa: B023
    if CORA.exists():
        measure("Cora in 4 parts", lambda: gnn.formulate(CORA, 4, weights="unit"), CORA_SECONDS)
    report.finish()


if __name__ == "__main__":
    main()
