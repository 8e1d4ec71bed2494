"""The commands under `tightcut jobs`."""

import typer

commands = typer.Typer(help="GPU job scheduling.")
