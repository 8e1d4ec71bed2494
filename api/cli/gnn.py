"""The commands under `tightcut gnn`."""

import typer

commands = typer.Typer(help="Split-parallel GNN training.")
