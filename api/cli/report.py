"""`tightcut report`."""

from typing import Annotated

from typer import Argument

import tightcut
from tightcut.cli.commands import Commands
from tightcut.cli.options import Latency, Overhead, flag, output_flag
from tightcut.cli.terminal import Terminal, check_outputs
from tightcut.instances.errors import InputError

commands = Commands()

_OUTPUT = "The page (.html), a figure (.svg, .png) or tables (.md, .tex). Without it, list them."


@commands.add()
def report(
    terminal: Terminal,
    file: Annotated[
        str, Argument(metavar="FILE", help="A saved solution or bench, or a study's folder.")
    ],
    output: Annotated[str | None, output_flag("FILE", _OUTPUT)] = None,
    figure: Annotated[str | None, flag("NAME", "Which figure; by default the first.")] = None,
    table: Annotated[str | None, flag("NAME", "Which table; by default all.")] = None,
    *,
    latency: Latency = None,
    overhead: Overhead = None,
) -> None:
    """Make an offline page, a figure or a table of a solution or a study."""
    from tightcut.reports.pages.kit.formats import output_format

    if output is not None:
        output_format(output, figure, table)
    elif figure is not None or table is not None:
        raise InputError("--figure and --table need -o, the file to write")
    check_outputs([output], [file])
    terminal.progress("checking", None)
    made = terminal.call(tightcut.report, file)
    if output is not None:
        terminal.progress("drawing", None)
        terminal.work(lambda: made.save(output, figure=figure, table=table))
    terminal.show(made)
