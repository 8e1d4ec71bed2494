"""`tightcut pareto`."""

from typing import Annotated

import typer

import tightcut
from tightcut.cli.commands import Commands
from tightcut.cli.fabric_options import CollectiveOptions
from tightcut.cli.options import flag, output_flag
from tightcut.cli.terminal import EXIT_NO_ANSWER, Terminal
from tightcut.instances.files import check_folder

commands = Commands()


@commands.add()
def pareto(
    terminal: Terminal,
    problem: CollectiveOptions,
    output: Annotated[str | None, output_flag("FOLDER", "Save each point here.")] = None,
    *,
    chunks: Annotated[int | None, flag("C", "Ask about one budget: chunks a shard.")] = None,
    steps: Annotated[int | None, flag("S", "With --chunks: the most steps.")] = None,
    rounds: Annotated[int | None, flag("R", "With --chunks: the most rounds in all.")] = None,
    max_chunks: Annotated[int, flag("C", "The most chunks a shard to try.")] = 8,
    max_steps: Annotated[int | None, flag("S", "The most steps to try.")] = None,
    method: Annotated[str, flag("M", "auto, exact or breadth-first.")] = "auto",
    time_limit: Annotated[float | None, flag("S", "Seconds for the exact search.")] = None,
) -> None:
    """Find the best bandwidth for each number of steps, and prove it."""
    if output is not None:
        check_folder(output)
    found = problem.call(terminal, tightcut.pareto)
    has_answer = any(point.status != "unknown" for point in found.points)
    terminal.finish(found, output if has_answer else None)
    if not has_answer:
        raise typer.Exit(EXIT_NO_ANSWER)
