"""Measured bandwidth on emulated fabrics and on loopback, beside the library's own collectives.

    python benchmarks/delivery.py [--backend mpi] [WORD ...]

Words pick the cases: fabrics ("boxes", "dgx1", "torus", "slowed", "loopback") and collectives.
"""

import argparse

import networkx as nx

import tightcut

from measure import Report

COLLECTIVES = ("allgather", "reduce-scatter", "allreduce", "broadcast", "alltoall")
SECONDS = 1.5  # What an emulated call takes at the certified rate. Gloo's may take ten times that.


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


# Each with the scale of its rates, at which all ranks together receive about 40 MB/s.
FABRICS = {
    "boxes": (two_boxes, 3e-5),
    "dgx1": (lambda: "dgx1", 3e-5),
    "torus": (lambda: "torus:3x3", 2e-5),
    "slowed": (slowed, 3e-5),
}


def emulated(report: Report, fabrics: list[str], collectives: list[str], backend: str) -> None:
    report.table(
        *("Fabric", "Collective", "MB", "Certified", "Simulated", "Measured", "Of certified"),
        *("Library", "Speed-up"),
    )
    for name in fabrics:
        make, scale = FABRICS[name]
        for collective in collectives:
            result = tightcut.solve(make(), collective)
            size = round(float(result.algbw) * 1e9 * scale * SECONDS)
            options = {"size": size, "scale": scale, "repeats": 1, "backend": backend}
            (row,) = tightcut.bench(result, emulate=True, **options).rows
            share, gain = row.algbw / row.certified_algbw, row.algbw / row.library_algbw
            report.row(
                *(name, report.target(collective, row.correct), row.size / 1e6),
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
    for row in tightcut.bench(results, min_size="16MB", max_size="64MB", backend=backend).rows:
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
    given = parser.parse_args()
    if unknown := set(given.words) - {*FABRICS, "loopback", *COLLECTIVES}:
        parser.error(f"no case is called {', '.join(sorted(unknown))}")
    places, collectives = (
        [word for word in known if word in given.words] or list(known)
        for known in ([*FABRICS, "loopback"], COLLECTIVES)
    )
    report = Report()
    if fabrics := [place for place in places if place in FABRICS]:
        emulated(report, fabrics, collectives, given.backend)
    if "loopback" in places:
        loopback(report, collectives, given.backend)
    report.finish()


if __name__ == "__main__":
    main()
