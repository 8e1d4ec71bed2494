"""The `tightcut` command."""

import atexit
import gc
import sys
from typing import Annotated

import typer

from tightcut.cli import (
    collective,
    fabric,
    files,
    gnn,
    jobs,
    programs,
    report,
    study,
    timing,
    wafer,
)
from tightcut.cli.terminal import EXIT_BAD_INPUT, fail

# Plain help text: Rich's takes longer to import than everything else here.
app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for module in (collective, files, programs, timing, fabric, study, report):
    for entry in module.commands.registered_commands:  # A short help is wrapped, and not cut off.
        entry.short_help = (entry.callback.__doc__ or "").partition("\n")[0]
    app.add_typer(module.commands)
for name, module in {"wafer": wafer, "gnn": gnn, "jobs": jobs}.items():
    app.add_typer(module.commands, name=name)


def _show_version(is_wanted: bool) -> None:
    if is_wanted:
        import tightcut

        print(f"tightcut {tightcut.__version__}")
        raise typer.Exit


@app.callback()
def _top_level(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Certified optimal schedules for the networks of large-scale training.

    Start with: tightcut solve dgx-a100:2 -o schedule.json
    """


def main() -> None:
    # Imports and schedules make millions of lasting objects, which the collector need not revisit.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    if "--json" not in sys.argv[1:]:
        app(args=sys.argv[1:] or ["--help"], prog_name="tightcut")
    try:
        sys.exit(app(prog_name="tightcut", standalone_mode=False))
    except typer.TyperException as error:  # Bad usage must give a JSON object too.
        sys.exit(fail(error.format_message(), EXIT_BAD_INPUT, as_json=True))
