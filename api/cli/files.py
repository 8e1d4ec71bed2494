"""The commands that take a solution file of any family."""

from typing import Annotated

import typer
from typer import Option

import tightcut
from tightcut.cli.options import AsJson, SolutionFile
from tightcut.cli.terminal import EXIT_NO_ANSWER, command
from tightcut.instances.errors import choose

commands = typer.Typer()


@commands.command()
def verify(file: SolutionFile, as_json: AsJson = False) -> None:
    """Prove a saved solution again, from the file alone."""
    with command(as_json, valid=False, status="unknown") as terminal:
        terminal.progress("checking", None)
        result = terminal.work(lambda: tightcut.verify(file))
        terminal.show(lambda: f"valid: {result}", lambda: {"valid": True, **result.to_dict()})


@commands.command()
def run(
    file: SolutionFile,
    backend: Annotated[
        str, Option(metavar="B", help="local (one process), mpi or torch (one for each rank).")
    ] = "local",
    length: Annotated[int | None, Option(metavar="N", help="Elements in the message.")] = None,
    dtype: Annotated[
        str | None, Option(metavar="TYPE", help="A NumPy integer or float type.")
    ] = None,
    chunks: Annotated[int | None, Option(metavar="N", help="Pipeline in N chunks.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="For the random inputs.")] = None,
    as_json: AsJson = False,
) -> None:
    """Execute a saved solution on real arrays, and check the outputs."""
    from tightcut.runtimes.processes import Backend, launched_rank

    with command(as_json, correct=False) as terminal:
        execution = terminal.work(
            lambda: tightcut.run(
                file,
                backend=backend,
                length=length,
                dtype=dtype,
                chunks=chunks,
                seed=seed,
                progress=terminal.progress,
            )
        )
        if not launched_rank(choose(Backend, backend, "back end")):  # One voice under a launcher.
            terminal.show(execution.summary, execution.to_dict)
    if not execution.correct:
        raise typer.Exit(EXIT_NO_ANSWER)
