"""Measured bandwidth on emulated fabrics and on loopback, beside the library's own collectives.

    python benchmarks/delivery.py [--backend mpi] [--scale X] [WORD ...]

Words pick the cases: fabrics ("boxes", "dgx1", "torus", "slowed", "loopback") and collectives.
On a busy machine lower the scale of the rates, so that the links stay the limit.
"""

import argparse
import sys

import networkx as nx

import tightcut

from measure import Report

COLLECTIVES = ("allgather", "reduce-scatter", "allreduce", "broadcast", "alltoall")
SIZE = "8MB"


def two_boxes() -> tightcut.Topology:
    """Two boxes of four GPUs, with 150 GB/s to the box's switch and 25 to the network."""
    graph = nx.Graph()
    graph.add_nodes_from([f"gpu{rank}" for rank in range(8)], kind="compute")
    graph.add_nodes_from(["box0", "box1", "network"], kind="switch")
    for rank in range(8):
        graph.add_edge(f"gpu{rank}", f"box{rank // 4}", bandwidth=150)
        graph.add_edge(f"gpu{rank}", "network", bandwidth=25)
    return tightcut.load_topology(graph)


def slowed() -> tightcut.Topology:
    """A DGX-1 whose link between its first two GPUs runs at a quarter of its rate."""
    fabric = tightcut.load_topology("dgx1")
    return fabric.with_bandwidth(*fabric.names[:2], "25%")


FABRICS = {
    "boxes": two_boxes,
    "dgx1": lambda: "dgx1",
    "torus": lambda: "torus:3x3",
    "slowed": slowed,
}


def emulated(
    report: Report, fabrics: list[str], collectives: list[str], backend: str, scale: float
) -> None:
    rates = "Certified", "Simulated", "Measured", "Of certified", "Library", "Speed-up"
    report.table("Fabric", "Collective", *rates)
    options = {"size": SIZE, "scale": scale, "repeats": 1, "backend": backend}
    for name in fabrics:
        results = [tightcut.solve(FABRICS[name](), own, native_routes=True) for own in collectives]
        measured = tightcut.bench(results, emulate=True, **options)
        for note in measured.notes:
            print(f"{name}: {note}", file=sys.stderr)
        for row in measured.rows:
            share, gain = row.algbw / row.certified_algbw, row.algbw / row.library_algbw
            report.row(
                *(name, report.target(row.name, row.correct)),
                *(row.certified_algbw, row.simulated_algbw, row.algbw),
                report.target(f"{share:.0%}", share >= 0.9),
                row.library_algbw,
                report.target(f"{gain:.2f}", gain >= 1),
            )


def loopback(report: Report, collectives: list[str], backend: str) -> None:
    report.table(
        "On loopback, 4 ranks", "MiB", "Ours, ms", "Library, ms", "Ours over the library's"
    )
    results = [tightcut.solve("switch:4", collective) for collective in collectives]
    for row in tightcut.bench(
        results, min_size="16MB", max_size="64MB", backend=backend, repeats=5
    ).rows:
        ratio = row.seconds / row.library_seconds
        report.row(
            *(report.target(row.name, row.correct), row.size >> 20),
            *(row.seconds * 1e3, row.library_seconds * 1e3),
            report.target(f"{ratio:.2f}", ratio <= 1.2),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--backend", choices=("torch", "mpi"), default="torch")
    parser.add_argument("--scale", type=float, default=3e-5)
    given = parser.parse_args()
    if unknown := set(given.words) - {*FABRICS, "loopback", *COLLECTIVES}:
        parser.error(f"no case is called {', '.join(sorted(unknown))}")
    places, collectives = (
        [word for word in known if word in given.words] or list(known)
        for known in ([*FABRICS, "loopback"], COLLECTIVES)
    )
    report = Report()
    if fabrics := [place for place in places if place in FABRICS]:
        emulated(report, fabrics, collectives, given.backend, given.scale)
    if "loopback" in places:
        loopback(report, collectives, given.backend)
    report.finish()


if __name__ == "__main__":
    main()
