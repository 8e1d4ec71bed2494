"""The commands under `tightcut gnn`. Each is a thin shell around the function of the same name."""

from typing import Annotated

import typer
from typer import Argument, Option

from tightcut import gnn
from tightcut.cli.commands import Commands
from tightcut.cli.options import MilpSolver, Output, TimeLimit, WriteMilp, flag, output_flag
from tightcut.cli.terminal import EXIT_NO_ANSWER, Terminal, check_outputs

commands = Commands("Split-parallel GNN training.")


PartitionFile = Annotated[str, Argument(metavar="FILE", help="A partition saved with -o.")]
Seed = Annotated[int, flag("N", "For the samples and the search.")]
Batches = Annotated[int, flag("N", "The fresh mini-batches to count on.")]
_CACHE = "The share of all vertices whose features one GPU caches."


@commands.add()
def partition(
    terminal: Terminal,
    graph: Annotated[
        str,
        Argument(
            metavar="GRAPH", help="An edge list, METIS, MatrixMarket, .npy, .npz, or OGB folder."
        ),
    ],
    parts: Annotated[int, flag("K", "The number of parts, one for each GPU.")],
    output: Output = None,
    *,
    weights: Annotated[
        str | None, flag("W", "gsplit (default), node, degree, unit or given.")
    ] = None,
    imbalance: Annotated[str, flag("E", "A part may weigh 1 + E times the even share.")] = "0.03",
    method: Annotated[
        str, flag("M", "auto, polynomial (or metis), kahip, mtkahypar, random or milp.")
    ] = "auto",
    assignment: Annotated[
        str | None, flag("FILE", "Judge this partition of your own instead of finding one.")
    ] = None,
    objective: Annotated[
        str | None, flag("O", "time, cut or shuffle. Small graphs, --weights, --method: cut.")
    ] = None,
    bound: Annotated[
        str, flag("B", "The proof: auto, flow, spectral, sdp, tree or none.")
    ] = "auto",
    roots: Annotated[int | None, flag("N", "The number of flows; more prove more.")] = None,
    train: Annotated[
        str | None, flag("FILE", "The training vertices, or a random share such as 10%.")
    ] = None,
    fanouts: Annotated[
        str | None, flag("A,B,...", "Neighbours drawn, from the targets down (15,15,15).")
    ] = None,
    batch_size: Annotated[int | None, flag("N", "Targets in a mini-batch (1024).")] = None,
    epochs: Annotated[int | None, flag("N", "Epochs to pre-sample (usually 10).")] = None,
    load: Annotated[str, flag("L", "Limit the sampled edges, vertices or time.")] = "edges",
    feature_width: Annotated[int | None, flag("N", "Numbers in a row of features (128).")] = None,
    hidden: Annotated[int | None, flag("N", "Numbers in a hidden row (256).")] = None,
    cache: Annotated[str | None, flag("SHARE", _CACHE)] = None,
    directed: Annotated[
        bool, Option("--directed", help="Messages pass only from source to target.")
    ] = False,
    format: Annotated[str | None, flag("F", "edges, metis or mtx, if not recognised.")] = None,
    vertices: Annotated[
        int | None, flag("N", "The vertices, with those that have no edge.")
    ] = None,
    solver: MilpSolver = "highs",
    time_limit: TimeLimit = None,
    write_model: WriteMilp = None,
    seed: Seed = 0,
) -> None:
    """Split a graph for the fastest training, with a proved bound on the cut."""
    check_outputs([output, write_model], [graph, train, assignment])
    terminal.answer(terminal.call(gnn.partition, graph, parts), output)


@commands.add()
def place(
    terminal: Terminal,
    file: PartitionFile,
    topology: Annotated[str, Argument(metavar="TOPOLOGY", help="A preset or a file.")],
    output: Output = None,
    *,
    row_bytes: Annotated[int, flag("N", "The bytes in a shuffled row.")] = 1024,
    batches: Batches = 20,
    time_limit: TimeLimit = None,
    seed: Seed = 0,
) -> None:
    """Map the parts to a fabric's GPUs, for the fastest shuffle."""
    check_outputs([output], [topology])  # It may replace FILE, all of which it keeps.
    terminal.answer(terminal.call(gnn.place, file, topology), output)


@commands.add()
def compare(
    terminal: Terminal,
    file: PartitionFile,
    *,
    batches: Batches = 20,
    cache: Annotated[str | None, flag("SHARE", _CACHE)] = None,
    feature_width: Annotated[int | None, flag("N", "Numbers in a row of features.")] = None,
    hidden: Annotated[int | None, flag("N", "Numbers in a hidden row.")] = None,
    host_rate: Annotated[str | None, flag("GB/S", "From the host to a GPU.")] = None,
    link_rate: Annotated[str | None, flag("GB/S", "From a GPU to its peers.")] = None,
    memory_rate: Annotated[str | None, flag("GB/S", "In a GPU's memory.")] = None,
    tflops: Annotated[str | None, flag("T", "A GPU's rate in matrix products.")] = None,
    latency: Annotated[str | None, flag("US", "To start an exchange between GPUs.")] = None,
    seed: Seed = 0,
) -> None:
    """Set a partition beside the baselines and three other designs."""
    terminal.show(terminal.call(gnn.compare, file))


@commands.add(correct=False)
def train(
    terminal: Terminal,
    file: PartitionFile,
    features: Annotated[str, flag("FILE", "A row for each vertex: .npy, .npz or text.")],
    labels: Annotated[str, flag("FILE", "A table of node, label and split, or .npy.")],
    output: Output = None,
    *,
    model: Annotated[str, flag("M", "sage or gat.")] = "sage",
    mode: Annotated[str, flag("M", "split, data-parallel or distributed-cache.")] = "split",
    epochs: Annotated[int, flag("N", "Passes over the training set.")] = 30,
    hidden: Annotated[int, flag("N", "Numbers in a hidden row.")] = 64,
    learning_rate: Annotated[str, flag("R", "Adam's step size.")] = "0.01",
    weight_decay: Annotated[str, flag("R", "Adam's L2 penalty.")] = "0.0005",
    dropout: Annotated[str, flag("SHARE", "Of each hidden row.")] = "0.5",
    cache: Annotated[str, flag("SHARE", _CACHE)] = "0.05",
    emulate: Annotated[str | None, flag("TOPOLOGY", "Send over this fabric, emulated.")] = None,
    scale: Annotated[str | None, flag("R", "Emulated rates over real ones (1e-4).")] = None,
    seed: Seed = 0,
) -> None:
    """Train GraphSAGE or GAT in PyTorch, one process for each part."""
    from tightcut.runtimes.processes import Backend, launched_rank

    check_outputs([output], [file, features, labels, emulate])
    training = terminal.call(gnn.train, file, features, labels)
    if not launched_rank(Backend.TORCH):  # Under torchrun, rank 0 speaks.
        terminal.finish(training, output)
    if not training.correct:
        raise typer.Exit(EXIT_NO_ANSWER)


@commands.add()
def export(
    terminal: Terminal,
    file: PartitionFile,
    to: Annotated[str, flag("FORMAT", "npy, metis, distdgl or csv.")],
    output: Annotated[str, output_flag("PATH", "A file, or for distdgl a folder.")],
    *,
    rows: Annotated[str, flag("R", "Rows go by id, or in ascending order; or auto.")] = "auto",
) -> None:
    """Write a partition for another system."""
    if "dgl" not in to.lower():
        check_outputs([output], [file])
    terminal.show(terminal.call(gnn.export, file, to, output))
