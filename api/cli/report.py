"""`tightcut report`."""

from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

import tightcut
from tightcut.cli.options import AsJson, text_option
from tightcut.cli.terminal import check_outputs, command
from tightcut.cli.timing import Latency, Overhead
from tightcut.instances.errors import InputError

if TYPE_CHECKING:
    from tightcut.reports.pages.report import Report

commands = typer.Typer()

_OUTPUT = "The page (.html), a figure (.svg, .png) or tables (.md, .tex). Without it, list them."


@commands.command()
def report(
    file: Annotated[str, Argument(metavar="FILE", help="A saved solution, or a study's folder.")],
    output: Annotated[str | None, Option("--output", "-o", metavar="FILE", help=_OUTPUT)] = None,
    figure: Annotated[
        str | None, text_option("NAME", "Which figure; by default the first.")
    ] = None,
    table: Annotated[str | None, text_option("NAME", "Which table; by default all.")] = None,
    latency: Latency = None,
    overhead: Overhead = None,
    as_json: AsJson = False,
) -> None:
    """Make an offline page, a figure or a table of a solution or a study."""
    from tightcut.reports.pages.kit.formats import output_format

    with command(as_json) as terminal:
        if output is not None:
            output_format(output, figure, table)
        elif figure is not None or table is not None:
            raise InputError("--figure and --table need -o, the file to write")
        check_outputs([output], [file])

        def make() -> "Report":
            terminal.progress("checking", None)
            made = tightcut.report(
                file, latency=latency, overhead=overhead, progress=terminal.progress
            )
            if output is not None:
                terminal.progress("drawing", None)
                made.save(output, figure=figure, table=table)
            return made

        made = terminal.work(make)
        terminal.show(made.summary, made.to_dict)
