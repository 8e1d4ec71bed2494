"""`tightcut study`."""

import typer

commands = typer.Typer()
