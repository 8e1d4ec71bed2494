"""`tightcut study`."""

from typing import Annotated

import typer
from typer import Argument, Option

import tightcut
from tightcut.cli.commands import Commands
from tightcut.cli.options import flag, output_flag
from tightcut.cli.terminal import EXIT_NO_ANSWER, Terminal, note

commands = Commands()


@commands.add()
def study(
    terminal: Terminal,
    file: Annotated[str, Argument(metavar="STUDY.toml", help="Instances, methods and limits.")],
    output: Annotated[
        str | None,
        output_flag("FOLDER", "For the results (default STUDY-results)."),
    ] = None,
    *,
    scheduler: Annotated[
        str | None, flag("ADDRESS", "Run on this Dask cluster, and not on this machine.")
    ] = None,
    workers: Annotated[
        int | None, flag("N", "Runs at once on this machine (default: one for each core).")
    ] = None,
    retry: Annotated[
        bool, Option("--retry", help="Repeat the stored runs that ended without an answer.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only check the file and count the runs.")
    ] = False,
) -> None:
    """Run instances times methods times solvers. The same command resumes."""
    results = terminal.call(tightcut.study, file, output)
    terminal.show(results)
    if not dry_run:
        note(f"saved {results.folder / 'results.csv'}")
    if results.disagreements or any(run.outcome == "check-failed" for run in results.runs):
        raise typer.Exit(EXIT_NO_ANSWER)
