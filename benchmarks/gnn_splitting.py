"""Partitioning for split-parallel GNN training: small optima, real graphs and a large one.

`python benchmarks/gnn_splitting.py 10` makes the generated graph ten times smaller.
"""

import sys
import tempfile
import time
from fractions import Fraction
from importlib.util import find_spec
from itertools import islice, product
from pathlib import Path

import networkx as nx
import numpy as np

import tightcut
from tightcut.instances.gnn.generator import named_graph
from tightcut.instances.gnn.problem import Sampling
from tightcut.solvers.gnn.sampling.sampler import Lists, Sampler, Stream
from tightcut.solvers.gnn.sampling.splitting import Splitter

from measure import Report, command, compile_kernels

GRAPHS = Path(__file__).parent.parent.parent / "shared" / "data" / "graphs"
GAP_GOALS = {"cora.edges": 0.1, "pubmed.edges": 0.25, "musae_facebook_edges.csv.gz": 0.3}
SAMPLING = {"train": "10%", "batch_size": 256}


def small_optima(report, folder):
    report.table("Graph", "Parts", "METIS", "Cut", "auto, s", "milp and proof tree, s", "Targets")
    graphs = {
        "karate club": nx.karate_club_graph(),
        "Les Misérables": nx.les_miserables_graph(),
        "Davis southern women": nx.davis_southern_women_graph(),
    }
    files = {name: folder / f"small{index}.txt" for index, name in enumerate(graphs)}
    for name, graph in graphs.items():
        nx.write_edgelist(nx.convert_node_labels_to_integers(graph), files[name], data=False)
    cases = [(name, path, 2) for name, path in files.items()]
    cases.insert(1, ("karate club", files["karate club"], 4))
    if GRAPHS.exists():
        cases.append(("Chesapeake", GRAPHS / "chesapeake.mtx", 2))
    compile_kernels("gnn", "partition", files["karate club"], "--parts", 2)
    for name, path, parts in cases:
        words = ("gnn", "partition", path, "--parts", parts, "--weights", "unit", "--imbalance", 0)
        auto, milp = (command(*words, "--method", m, "--json") for m in ("auto", "milp"))
        metis = tightcut.gnn.partition(
            path, parts, weights="unit", imbalance=0, method="metis", bound="none"
        )
        is_proved = milp.answer["status"] == "optimal" and auto.answer["cut"] == milp.answer["cut"]
        met = report.target("10 s, 60 s", is_proved and auto.seconds < 10 and milp.seconds < 60)
        report.row(name, parts, metis.cut, auto.answer["cut"], auto.seconds, milp.seconds, met)


def pubmed(report, folder):
    report.table("PubMed, 4 parts, 10% training set", "Seconds", "Target")
    saved, total = folder / "pubmed.json", 0.0
    steps = {
        "read, pre-sample, partition, bound, check, save": (
            *("gnn", "partition", GRAPHS / "pubmed.edges"),
            *("--parts", 4, "--train", "10%", "-o", saved),
        ),
        "verify, plan, check the plans, run": ("run", saved),
    }
    command("gnn", "partition", folder / "small0.txt", "--parts", 2, "-o", saved)
    compile_kernels("run", saved)
    for name, words in steps.items():
        total += (seconds := command(*words).seconds)
        report.row(name, seconds, "")
    report.row("both", total, report.target("10 s", total < 10))


def real_graphs(report):
    """Each method's cut as a share of METIS's, on the same pre-sampled weights."""
    methods = ["auto", *(["kahip"] if find_spec("kahip") else [])]
    titles = ("Graph, 4 parts", "METIS cut", *(f"{m} / METIS" for m in methods))
    report.table(*titles, "Rows shuffled: auto / METIS", "Refined / METIS")
    for name in GAP_GOALS:
        graph = tightcut.gnn.load_graph(GRAPHS / name)

        def split(graph=graph, **options):
            return tightcut.gnn.partition(graph, 4, **SAMPLING, **options)

        metis = split(method="metis", bound="none")
        found = [split(method=m, objective="cut", bound="none") for m in methods]
        refined = split(objective="shuffle", bound="none")
        rows = (shuffled_rows(result) / shuffled_rows(metis) for result in (found[0], refined))
        ratios = (result.cut / metis.cut for result in found)
        report.row(name, f"{metis.cut:,}", *ratios, *rows)


def modelled_times(report):
    """The default partition beside the paper's and the other designs, on fresh mini-batches."""
    designs = ("Default", "GSplit", "Data parallel", "Distributed cache", "Push-pull")
    report.table("Modelled ms", "Features", *designs, "Default / GSplit", "Target")
    ratios = []
    for name in GAP_GOALS:
        result = tightcut.gnn.partition(GRAPHS / name, 4, bound="none", **SAMPLING)
        for width in (128, 1024):
            rows = tightcut.gnn.compare(result, feature_width=width, batches=100).rows
            times = [1e3 * row.modelled_seconds for row in (*rows[:2], *rows[-3:])]
            ratios.append(times[0] / times[1])
            report.row(name, width, *times, ratios[-1], report.target("1", ratios[-1] <= 1))
    mean = sum(ratios) / len(ratios)
    report.row("mean", *[""] * 6, mean, report.target("0.9", mean <= 0.9))


def proved_gaps(report, folder):
    report.table("Least cut", "Time limit, s", "Roots", "Gap", "File, MB", "Target")
    for (name, goal), limit in product(GAP_GOALS.items(), (None, 240)):
        options = {"objective": "cut", "time_limit": limit, **SAMPLING}
        result = tightcut.gnn.partition(GRAPHS / name, 4, **options)
        result.save(saved := folder / "gap.json")
        gap, size = float(result.gap), saved.stat().st_size / 1e6
        met = report.target(f"{goal:.0%}, 20 MB", gap <= goal and size < 20) if limit else ""
        roots = len(result.solution.certificate.flow.flows)
        report.row(name, limit or "none", roots, f"{gap:.0%}", size, met)


def shuffled_rows(result):
    return sum(
        layer.shuffle.send_counts.sum() - layer.shuffle.send_counts[part]
        for plans in tightcut.gnn.plans(result, 30)
        for part, plan in enumerate(plans)
        for layer in plan.layers
    )


def large_graph(report, folder, shrink):
    vertices, edges = 1_000_000 // shrink, 10_000_000 // shrink
    np.save(folder / "large.npy", named_graph(f"power-law:{vertices}x{edges}", seed=0))
    words = ("gnn", "partition", folder / "large.npy", "--parts", 4, "--train", "10%")
    seconds, megabytes, answer = command(*words, "--json")
    report.table(
        "Power-law graph", "Seconds", "MB, largest process", "Cut (random: 75%)", "Gap", "Target"
    )
    cut, gap = (f"{float(Fraction(answer[key])):.1%}" for key in ("cut_share", "gap"))
    met = report.target("60 s, 3 GB", seconds < 60 and megabytes < 3000)
    report.row(
        f"{vertices:,} vertices, {edges:,} edges", seconds, f"{megabytes:,.0f}", cut, gap, met
    )
    return tightcut.gnn.load_graph(folder / "large.npy")


def online_split(report, graphs):
    """The split looks up the owners of every frontier, here random ones, and groups by them."""
    report.table(
        "Graph",
        "Sampling, ms",
        "Online split, ms",
        "Share",
        "Whole plans, ms",
        "Beyond sampling",
        "Target",
    )
    for name, graph in graphs.items():
        sampler = Sampler(graph, Sampling((15, 15, 15), 1024), seed=0)
        owners = np.random.default_rng(0).integers(4, size=len(graph.ids))
        splitter, rows = Splitter(sampler, owners, [owners[:0]] * 4), []
        for batch in islice(sampler.batches(Stream.FRESH), 31):
            marks = [time.perf_counter()]
            sample = sampler.sample(batch)
            marks.append(time.perf_counter())
            for vertices in (batch.targets, *(block.mixed for block in sample)):
                splitter.split(Lists(vertices, np.array([0, len(vertices)])))
            marks.append(time.perf_counter())
            splitter.plans(batch)
            rows.append(1e3 * np.diff([*marks, time.perf_counter()]))
        sampling, split, plans = np.median(rows, axis=0).tolist()
        met = report.target("10%, 50%", split < sampling / 10 and plans < 1.5 * sampling)
        report.row(
            name,
            sampling,
            split,
            f"{split / sampling:.1%}",
            plans,
            f"{plans / sampling - 1:.0%}",
            met,
        )


def main():
    report, graphs = Report(), {}
    with tempfile.TemporaryDirectory() as name:
        small_optima(report, Path(name))
        if GRAPHS.exists():
            pubmed(report, Path(name))
            real_graphs(report)
            modelled_times(report)
            proved_gaps(report, Path(name))
            graphs["PubMed"] = tightcut.gnn.load_graph(GRAPHS / "pubmed.edges")
        graphs["power law"] = large_graph(report, Path(name), int((sys.argv[1:] or [1])[0]))
        online_split(report, graphs)
    report.finish()


if __name__ == "__main__":
    main()
