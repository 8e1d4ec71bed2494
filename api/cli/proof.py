"""`tightcut proof`."""

from typing import Annotated

import tightcut
from tightcut.cli.commands import Commands
from tightcut.cli.options import SolutionFile, flag, output_flag
from tightcut.cli.terminal import Terminal

commands = Commands()


@commands.add()
def proof(
    terminal: Terminal,
    file: SolutionFile,
    output: Annotated[str, output_flag("FOLDER", "Write the files here.")],
    *,
    time_limit: Annotated[float | None, flag("S", "Seconds for finding a proof tree.")] = None,
) -> None:
    """Write a solution's proofs as VIPR, DRAT and LRAT, for public checkers."""
    terminal.show(terminal.call(tightcut.export_proof, file, output))
