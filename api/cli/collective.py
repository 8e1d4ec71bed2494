"""The commands for collectives. Each is a thin shell around the function of the same name."""

from typing import Annotated

import typer
from typer import Option

import tightcut
from tightcut.cli.options import AsJson, Output, Scenario, Solver, TimeLimit, with_scenario
from tightcut.cli.terminal import check_outputs, command
from tightcut.cli.timing import Latency, Overhead

commands = typer.Typer()

_METHODS = "auto, polynomial, flow-lp, cut-lp, column-generation or milp"


@commands.command()
@with_scenario
def solve(
    scenario: Scenario,
    output: Output = None,
    method: Annotated[str, Option(metavar="M", help=f"{_METHODS}.")] = "auto",
    shallow: Annotated[
        bool | None,
        Option(help="Spend bounded time, or none, on the least height.", show_default=False),
    ] = None,
    size: Annotated[
        str | None, Option(metavar="BYTES", help="The least simulated time for, say, 64MB.")
    ] = None,
    latency: Latency = None,
    overhead: Overhead = None,
    solver: Solver = "highs",
    time_limit: TimeLimit = None,
    write_model: Annotated[
        str | None, Option(metavar="FILE", help="Write the method's model, as .lp or .mps.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Find the schedule with the greatest throughput, and prove it."""
    with command(as_json) as terminal:
        check_outputs([output, write_model], scenario.inputs())
        result = terminal.work(
            lambda: tightcut.solve(
                scenario.fabric(),
                scenario.collective,
                method=method,
                shallow=shallow,
                size=size,
                latency=latency,
                overhead=overhead,
                solver=solver,
                time_limit=time_limit,
                write_model=write_model,
                progress=terminal.progress,
                **scenario.options(),
            )
        )
        terminal.answer(result, output)


@commands.command()
@with_scenario
def bound(scenario: Scenario, time_limit: TimeLimit = None, as_json: AsJson = False) -> None:
    """Prove the bound and name the bottleneck, without a schedule."""
    with command(as_json) as terminal:
        result = terminal.work(
            lambda: tightcut.bound(
                scenario.fabric(),
                scenario.collective,
                time_limit=time_limit,
                progress=terminal.progress,
                **scenario.options(),
            )
        )
        keys = ("bound", "ranks", "collective", "covers", "stop", "bottleneck", "assumptions")
        terminal.show(
            result.summary, lambda: {k: v for k, v in result.to_dict().items() if k in keys}
        )


@commands.command()
@with_scenario
def compare(
    scenario: Scenario,
    method: Annotated[
        list[str] | None, Option(metavar="M", help=f"Only this method; repeatable. {_METHODS}.")
    ] = None,
    solver: Solver = "highs",
    time_limit: Annotated[float, Option(metavar="S", help="Seconds for each method.")] = 60,
    as_json: AsJson = False,
) -> None:
    """Run every method that applies beside the usual baselines."""
    with command(as_json) as terminal:
        comparison = terminal.work(
            lambda: tightcut.compare(
                scenario.fabric(),
                scenario.collective,
                methods=method,
                solver=solver,
                time_limit=time_limit,
                progress=terminal.progress,
                **scenario.options(),
            )
        )
        terminal.show(comparison.summary, comparison.to_dict)
