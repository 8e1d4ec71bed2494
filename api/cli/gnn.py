"""The commands under `tightcut gnn`. Each is a thin shell around the function of the same name."""

from typing import Annotated

import typer
from typer import Argument, Option

from tightcut import gnn
from tightcut.cli.options import AsJson, MilpSolver, Output, TimeLimit, WriteMilp, option
from tightcut.cli.terminal import EXIT_NO_ANSWER, check_outputs, command

commands = typer.Typer(help="Split-parallel GNN training.", no_args_is_help=True)


PartitionFile = Annotated[str, Argument(metavar="FILE", help="A partition saved with -o.")]
Seed = Annotated[int, option("N", "For the samples and the search.")]
Batches = Annotated[int, option("N", "The fresh mini-batches to count on.")]
_CACHE = "The share of all vertices whose features one GPU caches."


@commands.command()
def partition(
    graph: Annotated[
        str,
        Argument(metavar="GRAPH", help="An edge list, METIS, MatrixMarket, .npy or .npz file."),
    ],
    parts: Annotated[int, option("K", "The number of parts, one for each GPU.")],
    output: Output = None,
    weights: Annotated[
        str | None, option("W", "gsplit (default), node, degree, unit or given.")
    ] = None,
    imbalance: Annotated[str, option("E", "A part may weigh 1 + E times the even share.")] = "0.03",
    method: Annotated[
        str, option("M", "auto, polynomial (or metis), kahip, random or milp.")
    ] = "auto",
    assignment: Annotated[
        str | None, option("FILE", "Judge this partition of your own instead of finding one.")
    ] = None,
    objective: Annotated[str, option("O", "cut, or shuffle for the fewest rows sent.")] = "cut",
    bound: Annotated[str, option("B", "The proof: auto, flow, sdp, tree or none.")] = "auto",
    roots: Annotated[int | None, option("N", "The number of flows; more prove more.")] = None,
    train: Annotated[
        str | None, option("FILE", "The training vertices, or a random share such as 10%.")
    ] = None,
    fanouts: Annotated[
        str | None, option("A,B,...", "Neighbours drawn, from the targets down (15,15,15).")
    ] = None,
    batch_size: Annotated[int | None, option("N", "Targets in a mini-batch (1024).")] = None,
    epochs: Annotated[int | None, option("N", "Epochs to pre-sample (usually 10).")] = None,
    load: Annotated[str, option("L", "Balance the sampled edges, or vertices.")] = "edges",
    directed: Annotated[
        bool, Option("--directed", help="Messages pass only from source to target.")
    ] = False,
    format: Annotated[str | None, option("F", "edges, metis or mtx, if not recognised.")] = None,
    vertices: Annotated[int | None, option("N", "The vertices of an edge_index array.")] = None,
    solver: MilpSolver = "highs",
    time_limit: TimeLimit = None,
    write_model: WriteMilp = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Split a graph for the least traffic, with a proved bound."""
    with command(as_json) as terminal:
        check_outputs([output, write_model], [graph, train, assignment])
        result = terminal.work(
            lambda: gnn.partition(
                graph,
                parts,
                directed=directed,
                format=format,
                vertices=vertices,
                weights=weights,
                imbalance=imbalance,
                train=train,
                fanouts=fanouts,
                batch_size=batch_size,
                epochs=epochs,
                load=load,
                method=method,
                assignment=assignment,
                objective=objective,
                bound=bound,
                roots=roots,
                solver=solver,
                time_limit=time_limit,
                write_model=write_model,
                seed=seed,
                progress=terminal.progress,
            )
        )
        terminal.answer(result, output)


@commands.command()
def place(
    file: PartitionFile,
    topology: Annotated[str, Argument(metavar="TOPOLOGY", help="A preset or a file.")],
    output: Output = None,
    row_bytes: Annotated[int, option("N", "The bytes in a shuffled row.")] = 1024,
    batches: Batches = 20,
    time_limit: TimeLimit = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Map the parts to a fabric's GPUs, for the fastest shuffle."""
    with command(as_json) as terminal:
        check_outputs([output], [topology])  # It may replace FILE, all of which it keeps.
        result = terminal.work(
            lambda: gnn.place(
                file,
                topology,
                row_bytes=row_bytes,
                batches=batches,
                time_limit=time_limit,
                seed=seed,
                progress=terminal.progress,
            )
        )
        terminal.answer(result, output)


@commands.command()
def compare(
    file: PartitionFile,
    batches: Batches = 20,
    cache: Annotated[str | None, option("SHARE", _CACHE)] = None,
    feature_width: Annotated[int | None, option("N", "Numbers in a row of features.")] = None,
    hidden: Annotated[int | None, option("N", "Numbers in a hidden row.")] = None,
    host_rate: Annotated[str | None, option("GB/S", "From the host to a GPU.")] = None,
    link_rate: Annotated[str | None, option("GB/S", "From a GPU to its peers.")] = None,
    memory_rate: Annotated[str | None, option("GB/S", "In a GPU's memory.")] = None,
    tflops: Annotated[str | None, option("T", "A GPU's rate in matrix products.")] = None,
    latency: Annotated[str | None, option("US", "To start an exchange between GPUs.")] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Set a partition beside the baselines and three other designs."""
    with command(as_json) as terminal:
        comparison = terminal.work(
            lambda: gnn.compare(
                file,
                batches=batches,
                cache=cache,
                feature_width=feature_width,
                hidden=hidden,
                host_rate=host_rate,
                link_rate=link_rate,
                memory_rate=memory_rate,
                tflops=tflops,
                latency=latency,
                seed=seed,
                progress=terminal.progress,
            )
        )
        terminal.show(comparison.summary, comparison.to_dict)


@commands.command()
def train(
    file: PartitionFile,
    features: Annotated[str, option("FILE", "A row for each vertex: .npy, .npz or text.")],
    labels: Annotated[str, option("FILE", "A table of node, label and split, or .npy.")],
    output: Output = None,
    model: Annotated[str, option("M", "sage or gat.")] = "sage",
    epochs: Annotated[int, option("N", "Passes over the training set.")] = 30,
    hidden: Annotated[int, option("N", "Numbers in a hidden row.")] = 64,
    learning_rate: Annotated[str, option("R", "Adam's step size.")] = "0.01",
    weight_decay: Annotated[str, option("R", "Adam's L2 penalty.")] = "0.0005",
    dropout: Annotated[str, option("SHARE", "Of each hidden row.")] = "0.5",
    cache: Annotated[str, option("SHARE", _CACHE)] = "0.05",
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Train GraphSAGE or GAT in PyTorch, one process for each part."""
    from tightcut.runtimes.processes import Backend, launched_rank

    with command(as_json, correct=False) as terminal:
        check_outputs([output], [file, features, labels])
        training = terminal.work(
            lambda: gnn.train(
                file,
                features,
                labels,
                model=model,
                epochs=epochs,
                hidden=hidden,
                learning_rate=learning_rate,
                weight_decay=weight_decay,
                dropout=dropout,
                cache=cache,
                seed=seed,
                progress=terminal.progress,
            )
        )
        if not launched_rank(Backend.TORCH):  # One voice under torchrun.
            terminal.finish(training, output)
    if not training.correct:
        raise typer.Exit(EXIT_NO_ANSWER)


@commands.command()
def export(
    file: PartitionFile,
    to: Annotated[str, option("FORMAT", "npy, metis, distdgl or csv.")],
    output: Annotated[
        str, Option("--output", "-o", metavar="PATH", help="A file, or for distdgl a folder.")
    ],
    as_json: AsJson = False,
) -> None:
    """Write a partition for another system."""
    with command(as_json) as terminal:
        if "dgl" not in to.lower():
            check_outputs([output], [file])
        written = terminal.work(lambda: gnn.export(file, to, output))
        terminal.show(written.summary, written.to_dict)
