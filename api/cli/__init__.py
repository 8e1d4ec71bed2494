"""The `tightcut` command."""

import atexit
import gc
import sys
from importlib import import_module
from typing import Annotated

import typer

from tightcut.cli.commands import Commands
from tightcut.cli.tasks import GroupedByTask
from tightcut.cli.terminal import EXIT_BAD_INPUT, fail, guarding_output

# The modules that have `commands`.
_MODULES = (
    "collective",
    "plan",
    "files",
    "proof",
    "programs",
    "timing",
    "pareto",
    "bench",
    "fabric",
    "repair",
    "study",
    "report",
)
_GROUPS = ("wafer", "gnn", "jobs")


def application(first_word: str = "") -> typer.Typer:
    """All the commands, or just what `first_word` names, which is much quicker to set up."""
    # Plain help text: Rich's takes longer to import than everything else here.
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.callback(cls=GroupedByTask)(_top_level)
    if first_word in _GROUPS:
        app.add_typer(_commands(first_word).as_typer(), name=first_word)
    elif owner := next((own for own in map(_commands, _MODULES) if first_word in own.bodies), None):
        app.add_typer(owner.as_typer(only=first_word))
    else:
        for name in (*_MODULES, *_GROUPS):
            app.add_typer(_commands(name).as_typer(), name=name if name in _GROUPS else None)
    return app


def _commands(module: str) -> Commands:
    commands: Commands = import_module(f"{__name__}.{module}").commands
    return commands


def __getattr__(name: str) -> typer.Typer:
    if name != "app":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return application()


def _show_version(is_wanted: bool) -> None:
    if is_wanted:
        import tightcut

        print(f"tightcut {tightcut.__version__}")
        raise typer.Exit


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
    with guarding_output():
        _run(sys.argv[1:] or ["--help"])


def _run(words: list[str]) -> None:
    app = application(words[0])
    if "--json" not in words:
        app(args=words, prog_name="tightcut")
    try:
        sys.exit(app(prog_name="tightcut", standalone_mode=False))
    except typer.TyperException as error:  # Bad usage must give a JSON object too.
        sys.exit(fail(error.format_message(), EXIT_BAD_INPUT, as_json=True))
