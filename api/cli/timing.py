"""The commands that simulate collectives with latency."""

from typing import Annotated

import typer
from typer import Option

import tightcut
from tightcut.cli.options import AsJson, Scenario, SolutionFile, with_scenario
from tightcut.cli.terminal import command

commands = typer.Typer()

Latency = Annotated[
    str | None, Option(metavar="T", help="Delay of each link that has none given, such as 2us.")
]
Overhead = Annotated[str | None, Option(metavar="T", help="Time to send a message, such as 500ns.")]


@commands.command()
def simulate(
    file: SolutionFile,
    size: Annotated[str, Option(metavar="BYTES", help="The message, such as 64MB.")],
    chunks: Annotated[int | None, Option(metavar="N", help="By default the fastest.")] = None,
    latency: Latency = None,
    overhead: Overhead = None,
    as_json: AsJson = False,
) -> None:
    """Simulate a saved schedule at one message size, with latency."""
    with command(as_json) as terminal:
        terminal.progress("simulating", None)
        simulation = terminal.work(
            lambda: tightcut.simulate(file, size, chunks=chunks, latency=latency, overhead=overhead)
        )
        terminal.show(simulation.summary, simulation.to_dict)


@commands.command()
@with_scenario
def sweep(
    scenario: Scenario,
    min_size: Annotated[str, Option(metavar="BYTES", help="The first message size.")] = "1KB",
    max_size: Annotated[str, Option(metavar="BYTES", help="The last.")] = "16GB",
    factor: Annotated[int, Option(metavar="N", help="From one size to the next.")] = 2,
    latency: Latency = None,
    overhead: Overhead = None,
    time_limit: Annotated[
        float | None, Option(metavar="S", help="Seconds for finding schedules.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Simulate our schedules and the baselines over message sizes."""
    with command(as_json) as terminal:
        swept = terminal.work(
            lambda: tightcut.sweep(
                scenario.fabric(),
                scenario.collective,
                min_size=min_size,
                max_size=max_size,
                factor=factor,
                latency=latency,
                overhead=overhead,
                time_limit=time_limit,
                progress=terminal.progress,
                **scenario.options(),
            )
        )
        terminal.show(swept.summary, swept.to_dict)
