"""`tightcut bench`."""

from typing import Annotated

import typer
from typer import Argument, Option

import tightcut
from tightcut.cli.commands import Commands
from tightcut.cli.options import Output, flag
from tightcut.cli.terminal import EXIT_NO_ANSWER, Terminal, check_outputs

commands = Commands()


@commands.add(correct=False)
def bench(
    terminal: Terminal,
    file: Annotated[str, Argument(metavar="FILE", help="A saved solution, or a folder of them.")],
    output: Output = None,
    *,
    emulate: Annotated[
        bool, Option("--emulate", help="Build the fabric on this machine, at scaled rates.")
    ] = False,
    size: Annotated[str | None, flag("BYTES", "Just this message, such as 64MB.")] = None,
    min_size: Annotated[str | None, flag("BYTES", "The first message size.")] = None,
    max_size: Annotated[str | None, flag("BYTES", "The last.")] = None,
    factor: Annotated[int, flag("N", "From one size to the next.")] = 4,
    backend: Annotated[str | None, flag("B", "mpi or torch; by default the launcher's.")] = None,
    scale: Annotated[float | None, flag("X", "Emulated rates over the real ones.")] = None,
    dtype: Annotated[str, flag("TYPE", "A NumPy integer or float type.")] = "float32",
    chunks: Annotated[int | None, flag("N", "Pipeline in N chunks.")] = None,
    repeats: Annotated[int | None, flag("N", "Timed calls of each size.")] = None,
    timeout: Annotated[float, flag("S", "Fail after this long without progress.")] = 600,
) -> None:
    """Measure a saved schedule beside the library's own collective."""
    from tightcut.runtimes.processes import Backend, launched_rank

    check_outputs([output], [file])
    measured = terminal.call(tightcut.bench, file)
    if not any(map(launched_rank, Backend)):  # Under a launcher, rank 0 speaks.
        terminal.finish(measured, output)
    if not measured.correct:
        raise typer.Exit(EXIT_NO_ANSWER)
