"""Split training beside data parallel and the distributed cache, measured, and the model's counts.

`python benchmarks/gnn_training.py 5` trains for five epochs in place of 20. It needs PyTorch.
The links are emulated, at 5 MB/s, unless `loopback` follows the number.
"""

import sys
from pathlib import Path

import networkx as nx

from tightcut import gnn

from measure import Report

GRAPHS = Path(__file__).parent.parent.parent / "shared" / "data" / "graphs"
DESIGNS = {"split": "split, this", "data-parallel": "data parallel", "distributed-cache": "distr"}
FABRIC = nx.complete_graph(4)
nx.set_edge_attributes(FABRIC, 50, "bandwidth")
nx.set_node_attributes(FABRIC, "compute", "kind")
FEATURES, HIDDEN = 1433, 64


def main():
    report, epochs = Report(), int((sys.argv[1:] or [20])[0])
    features, labels = GRAPHS / "cora.features.txt", GRAPHS / "cora.labels.csv"
    widths = {"feature_width": FEATURES, "hidden": HIDDEN}
    result = gnn.partition(GRAPHS / "cora.edges", 4, train=labels, bound="none", **widths)
    modelled = gnn.compare(result, batches=epochs, **widths).rows  # An epoch is one mini-batch.
    report.table(
        *("Cora, 4 processes", "Test accuracy", "Rows loaded", "From the host", "Edges"),
        *("MB of rows sent", "ms: sample, load, shuffle, compute, gradients", "Target"),
    )
    accuracies, links = [], {} if "loopback" in sys.argv else {"emulate": FABRIC}
    for mode, name in DESIGNS.items():
        run = gnn.train(result, features, labels, mode=mode, epochs=epochs, hidden=HIDDEN, **links)
        accuracies.append(run.test_accuracy)
        sent = run.bytes_sent["load"] + run.bytes_sent["shuffle"]
        counts = [n / run.batches for n in (run.rows_loaded, run.host_rows, run.edges, sent)]
        (row,) = (row for row in modelled if row.name.startswith(name))
        agrees = all(abs(a - b) <= 1e-9 * b for a, b in zip(counts, row[1:5], strict=True))
        is_met = run.correct and agrees and abs(accuracies[-1] - accuracies[0]) < 0.005
        report.row(
            *(
                mode,
                f"{run.test_accuracy:.1%}",
                *(f"{n:,.0f}" for n in counts[:3]),
                counts[3] / 1e6,
            ),
            ", ".join(f"{1e3 * seconds / run.batches:.0f}" for seconds in run.seconds.values()),
            report.target("the model's counts, equal accuracy", is_met),
        )
    report.finish()


if __name__ == "__main__":
    main()
