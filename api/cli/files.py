"""The commands that take a solution file of any family."""

from typing import Annotated

import typer

import tightcut
from tightcut.cli.commands import Commands
from tightcut.cli.options import SolutionFile, flag
from tightcut.cli.terminal import EXIT_NO_ANSWER, Terminal
from tightcut.instances.errors import choose

commands = Commands()


@commands.add(valid=False, status="unknown")
def verify(terminal: Terminal, file: SolutionFile) -> None:
    """Prove a saved solution again, from the file alone."""
    terminal.progress("checking", None)
    result = terminal.call(tightcut.verify, file)
    terminal.write(lambda: f"valid: {result}", lambda: {"valid": True, **result.to_dict()})


@commands.add(correct=False)
def run(
    terminal: Terminal,
    file: SolutionFile,
    *,
    backend: Annotated[
        str, flag("B", "local (one process), mpi or torch (one for each rank).")
    ] = "local",
    length: Annotated[int | None, flag("N", "Elements in the message.")] = None,
    dtype: Annotated[str | None, flag("TYPE", "A NumPy integer or float type.")] = None,
    chunks: Annotated[int | None, flag("N", "Pipeline in N chunks.")] = None,
    seed: Annotated[int | None, flag("N", "For the random inputs.")] = None,
) -> None:
    """Execute a saved solution on real arrays, and check the outputs."""
    from tightcut.runtimes.processes import Backend, launched_rank

    execution = terminal.call(tightcut.run, file)
    if not launched_rank(choose(Backend, backend, "back end")):  # Under a launcher, rank 0 speaks.
        terminal.write(execution.summary, execution.to_dict)
    if not execution.correct:
        raise typer.Exit(EXIT_NO_ANSWER)
