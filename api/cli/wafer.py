"""The commands under `tightcut wafer`."""

import typer

commands = typer.Typer(help="In-switch reduction routing on wafers.")
