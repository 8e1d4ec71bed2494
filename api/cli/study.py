"""`tightcut study`."""

from typing import Annotated

import typer
from typer import Argument, Option

import tightcut
from tightcut.cli.options import AsJson, text_option
from tightcut.cli.terminal import EXIT_NO_ANSWER, command, note

commands = typer.Typer()


@commands.command()
def study(
    file: Annotated[str, Argument(metavar="STUDY.toml", help="Instances, methods and limits.")],
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="FOLDER", help="For the results (default STUDY-results)."),
    ] = None,
    scheduler: Annotated[
        str | None, text_option("ADDRESS", "Run on this Dask cluster, and not on this machine.")
    ] = None,
    workers: Annotated[
        int | None, text_option("N", "Runs at once on this machine (default: one for each core).")
    ] = None,
    retry: Annotated[
        bool, Option("--retry", help="Repeat the stored runs that ended without an answer.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only check the file and count the runs.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Run instances times methods times solvers. The same command resumes."""
    with command(as_json) as terminal:
        results = terminal.work(
            lambda: tightcut.study(
                file,
                output,
                scheduler=scheduler,
                workers=workers,
                retry=retry,
                dry_run=dry_run,
                progress=terminal.progress,
            )
        )
        terminal.show(results.summary, results.to_dict)
    if not dry_run:
        note(f"saved {results.folder / 'results.csv'}")
    if results.disagreements or any(run.outcome == "check-failed" for run in results.runs):
        raise typer.Exit(EXIT_NO_ANSWER)
