"""The commands that describe and explain fabrics."""

import typer

commands = typer.Typer()
