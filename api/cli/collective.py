"""The commands for collectives. Each is a thin shell around the function of the same name."""

from typing import Annotated

from typer import Option

import tightcut
from tightcut.cli.commands import Commands
from tightcut.cli.fabric_options import ScheduleOptions
from tightcut.cli.options import Latency, Output, Overhead, ProfileFile, Solver, TimeLimit, flag
from tightcut.cli.terminal import Terminal, check_outputs

commands = Commands()

_METHODS = "auto, polynomial, flow-lp, cut-lp, column-generation or milp"


@commands.add()
def solve(
    terminal: Terminal,
    problem: ScheduleOptions,
    output: Output = None,
    *,
    method: Annotated[str, flag("M", f"{_METHODS}.")] = "auto",
    shallow: Annotated[
        bool | None,
        Option(help="Spend bounded time, or none, on the least height.", show_default=False),
    ] = None,
    compact: Annotated[bool, Option("--compact", help="Store the trees by symmetry.")] = False,
    size: Annotated[str | None, flag("BYTES", "The least simulated time for, say, 64MB.")] = None,
    latency: Latency = None,
    overhead: Overhead = None,
    profile: ProfileFile = None,
    solver: Solver = "highs",
    time_limit: TimeLimit = None,
    gap: Annotated[str, flag("G", "Stop an all-to-all within, say, 1% of its bound.")] = "0",
    write_model: Annotated[
        str | None, flag("FILE", "Write the method's model, as .lp or .mps.")
    ] = None,
) -> None:
    """Find the schedule with the greatest throughput, and prove it."""
    check_outputs([output, write_model], problem.inputs())
    terminal.answer(problem.call(terminal, tightcut.solve), output)


@commands.add()
def bound(terminal: Terminal, problem: ScheduleOptions, *, time_limit: TimeLimit = None) -> None:
    """Prove the bound and name the bottleneck, without a schedule."""
    result = problem.call(terminal, tightcut.bound)
    keys = ("bound", "ranks", "collective", "covers", "stop", "bottleneck", "assumptions")
    terminal.write(result.summary, lambda: {k: v for k, v in result.to_dict().items() if k in keys})


@commands.add()
def compare(
    terminal: Terminal,
    problem: ScheduleOptions,
    method: Annotated[
        list[str] | None, flag("M", f"Only this method; repeatable. {_METHODS}.")
    ] = None,
    *,
    solver: Solver = "highs",
    time_limit: Annotated[float, flag("S", "Seconds for each method.")] = 60,
) -> None:
    """Run every method that applies beside the usual baselines."""
    terminal.show(problem.call(terminal, tightcut.compare, methods=method))
