"""The command that mends a schedule after a fault."""

from typing import Annotated

import tightcut
from tightcut.cli.commands import Commands
from tightcut.cli.fabric_options import Remove, RemoveLink, SetLink
from tightcut.cli.options import Output, SolutionFile, TimeLimit, flag
from tightcut.cli.terminal import Terminal, check_outputs

commands = Commands()


@commands.add()
def repair(
    terminal: Terminal,
    file: SolutionFile,
    output: Output = None,
    *,
    remove: Remove = None,
    set_link: SetLink = None,
    remove_link: RemoveLink = None,
    max_height: Annotated[int | None, flag("H", "Hops in a row (default: two more).")] = None,
    max_peers: Annotated[int | None, flag("P", "A rank's peers (default: a quarter more).")] = None,
    time_limit: TimeLimit = None,
) -> None:
    """Mend a saved schedule after a fault, and prove it."""
    check_outputs([output], [file])
    terminal.answer(terminal.call(tightcut.repair, file), output)
